"""One recorded run of a function, from which its derivatives are read.

Each run gets fresh entries for its inputs, and differentiates with respect to those alone. That is
all it takes to keep nested derivatives apart: to an inner run, an outer one's values are just older
entries on the tape, and meeting one tells it to record its own backward pass.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from minigrad.autodiff.entry import Entry, new_leaf
from minigrad.autodiff.gradient_hooks import HOOKS
from minigrad.autodiff.leaks import end_step
from minigrad.autodiff.owner import constant
from minigrad.autodiff.reach import is_traced
from minigrad.core import dtypes
from minigrad.core.errors import ComplexGradientError
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor
from minigrad.core.state import is_recording, next_number
from minigrad.core.trees import leaves, rebuild, tree_map
from minigrad.ops.convert import astype
from minigrad.transforms import calls, carried_over
from minigrad.transforms.gradients import pull_back, schedule_between


def differentiable(name: str, value: Any) -> Tensor:
    """An input of a derivative, as floats that the user cannot change."""
    x = calls.own_value(name, value)
    return calls.bare(x if dtypes.is_inexact(x.dtype) else astype(x, np.float64))


def matched(name: str, tree: Any, like: Any, values: Sequence[Tensor]) -> list[Tensor]:
    """The leaves of `tree`, which must be nested like `like` and shaped like `values`."""
    try:
        vectors = [calls.own_value(name, leaf) for leaf in leaves(tree, like)]
    except ValueError as error:
        raise ValueError(f"{name}: the vector is nested wrongly: {error}") from None
    for vector, value in zip(vectors, values, strict=True):
        if vector.shape != value.shape:
            raise ValueError(
                f"{name}: a vector of shape {vector.shape} was given for a value of "
                f"shape {value.shape}"
            )
        if vector.dtype.kind == "c" and value.dtype.kind != "c":
            raise ComplexGradientError(name)
    return vectors


class Trace:
    """The run `f(inputs)`, where the inputs and the result may be nested."""

    def __init__(
        self,
        name: str,
        f: Callable[[Any], Any],
        inputs: Any,
        has_aux: bool = False,
        others: Any = None,
    ) -> None:
        self.name, self.input_tree, self.tape = name, inputs, calls.current_tape()
        self._since, given = next_number(), leaves(inputs)
        self._takes_variables = calls.has_variables(inputs)
        self.inputs = [self.fresh(leaf) for leaf in given]
        passed = [calls.stand_in(x._frozen(), g) for x, g in zip(self.inputs, given, strict=True)]
        call, starts = partial(f, rebuild(inputs, passed)), [x._tag for x in self.inputs]
        self.output_tree = calls.run(name, call, inputs, None, has_aux, others, self._since, starts)
        calls.check_unshared(name, given, zip(passed, self.inputs, strict=True), others)
        if has_aux:
            (self.output_tree, self._aux), self._others = self.output_tree, others
        self.outputs = [calls.own_value(name, leaf) for leaf in leaves(self.output_tree)]
        if any(isinstance(y, Traced) and y._layer.level > self.tape.level for y in self.outputs):
            raise RuntimeError(f"{name}: call it in the thread of the vmap or jvp around it")
        self._own_entries = range(self._since, next_number())
        self.has_outer_level = calls.reaches_before(self._since, self.entries(self.outputs))
        if not self.has_outer_level:
            carried_over.note(self, starts)
        self._met_a_hook = False

    def fresh(self, value: Any) -> Tensor:
        """`value` at a new entry."""
        x = differentiable(self.name, value)
        if self.entries([x]) and is_recording(self.tape.level):
            return copy.copy(x)
        return self.tape.wrap(x._value if self.tape.owns(x) else x, new_leaf(x))

    def entries(self, values: Sequence[Tensor]) -> list[Entry]:
        """The entries of those `values` that are on this run's tape."""
        return [v._tag for v in values if self.tape.owns(v) and v._tag is not None]

    def value(self) -> Any:
        """What the function returned."""
        return rebuild(self.output_tree, map(self.handed_out, self.outputs))

    def aux(self) -> Any:
        """What the function returned besides. Only its Variables are touched."""
        # An untracked argument, such as a buffer, stays a Variable.
        lent = {id(x) for x in leaves(self._others) if not getattr(x, "requires_grad", False)}

        def out(x: Any) -> Any:
            if not isinstance(x, Traced):
                return x
            if id(x) in lent:
                return x._frozen()
            # An outer derivative may pass through it, though not through the scalar.
            if self.tape.owns(x) and not (self.has_outer_level or is_traced(x)):
                x = constant(x._contents())  # type: ignore[attr-defined]
            return calls.handed_out(x, self._takes_variables, self._since)

        return tree_map(out, self._aux)

    def gradient(self) -> Any:
        """The gradient of a scalar result, nested like the inputs."""
        if isinstance(self.output_tree, dict | list | tuple) or self.outputs[0].size != 1:
            raise ValueError(
                f"{self.name}: the function must return a scalar, not "
                f"{rebuild(self.output_tree, [y.shape for y in self.outputs])}; "
                "sum it, pass has_aux=True for a pair (scalar, other), or use jacobian or vjp"
            )
        if self.outputs[0].dtype.kind == "c":
            raise ComplexGradientError(self.name)
        return self.pullback(np.ones(self.outputs[0].shape))

    def pullback(self, cotangents: Any) -> Any:
        """The gradients for the inputs, given those of the outputs."""
        seeds = matched(self.name, cotangents, self.output_tree, self.outputs)
        found = self.pull(self.outputs, seeds, self.inputs)
        return rebuild(self.input_tree, [self.handed_out(x, cotangents) for x in found])

    def transposed(self) -> tuple[list[Tensor], list[Tensor]]:
        """Jᵀu and u, on the tape. A pass from the first to the second, at any u, is v ↦ Jv."""
        probes = [self.fresh(np.ones(y.shape, y.dtype)) for y in self.outputs]
        hooks = {e: HOOKS.pop(e) for e in self.on_the_way() if e in HOOKS} if HOOKS else {}
        try:  # a hook is for gradients, and need not be linear
            return self.pull(self.outputs, probes, self.inputs, record=True), probes
        finally:
            HOOKS.update(hooks)

    def on_the_way(self) -> list[Entry]:
        """The entries between the inputs and the outputs."""
        ends = self.entries(self.outputs), self.entries(self.inputs)
        return [entry for entry, _ in schedule_between(*ends)]

    def pull(
        self,
        outputs: Sequence[Tensor],
        seeds: Sequence[Tensor],
        inputs: Sequence[Tensor],
        record: bool = False,
        only_nonzero: bool = False,
    ) -> list[Tensor]:
        """One backward pass. With `only_nonzero`, the outputs whose seed is zero are discarded."""
        # What a hook closes over may be of an outer level, which only a recorded pass can tell.
        if HOOKS and not (self.has_outer_level or self._met_a_hook):
            self._met_a_hook = any(map(HOOKS.get, self.on_the_way()))
        outer = self.has_outer_level or self._met_a_hook or bool(self.entries(seeds))
        record |= outer and is_recording(self.tape.level)
        start = [
            (y._tag, seed) for y, seed in zip(outputs, seeds, strict=True) if self.entries([y])
        ]
        if not record:
            start = [(e, seed._value if self.tape.owns(seed) else seed) for e, seed in start]
        # With no outer level, nobody can ask for derivatives of this run's own values.
        constants = () if self.has_outer_level else self._own_entries
        targets = [(x._tag, x.dtype) for x in inputs]
        marks = dict(start) if only_nonzero else None
        end_step(leaves(self.input_tree), self._since)
        return pull_back(start, targets, self.tape, record, marks, constants)

    def handed_out(self, result: Tensor, vectors: Any = None) -> Tensor:
        """`result` as the caller should see it, given the `vectors` that went into it."""
        variables = [leaf for leaf in leaves(vectors) if isinstance(leaf, Traced)]
        as_variable = self._takes_variables or bool(variables)
        if any(variable.requires_grad for variable in variables):
            return calls.handed_out(result, as_variable)
        if self.tape.owns(result) and not (self.has_outer_level or self._met_a_hook):
            result = constant(result._contents())
        return calls.handed_out(result, as_variable, self._since)
