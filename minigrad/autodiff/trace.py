"""One recorded run of a function, from which its derivatives are read.

Each run gets fresh entries for its inputs, and differentiates with respect to those alone. That is
all it takes to keep nested derivatives apart: to an inner run, an outer one's values are just older
entries on the tape, and meeting one tells it to record its own backward pass.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff.gradients import pull_back
from minigrad.autodiff.tracking import new_leaf
from minigrad.autodiff.trees import leaves, rebuild
from minigrad.autodiff.variable import Variable, lift
from minigrad.core import dtypes
from minigrad.core.entry import Entry, next_number, tape_behind
from minigrad.core.errors import ComplexGradientError
from minigrad.core.op import Tensor
from minigrad.core.state import current_mode, enable_grad, listening
from minigrad.kernels.types import Array, DType
from minigrad.ops.joins import stack


def _as_variable(name: str, value: Any) -> Variable:
    """`value` as a Variable that is this run's own, on the same place of the tape if it has one."""
    if isinstance(value, Variable):
        return lift(value._frozen(), value._entry)
    array = np.array(value)
    if not dtypes.kind_of(array.dtype):
        raise TypeError(
            f"{name}: expected numbers, arrays or Variables, not {type(value).__name__}"
        )
    return lift(array, None)


def _places(variables: Sequence[Variable]) -> list[tuple[Entry, DType]]:
    return [(v._entry, v.dtype) for v in variables if v._entry is not None]


class Trace:
    """The run `f(inputs)`, where the inputs and the result may be nested."""

    def __init__(self, name: str, f: Callable[[Any], Any], inputs: Any) -> None:
        self._name, self._input_tree = name, inputs
        self._since = next_number()
        self._takes_variables = any(isinstance(leaf, Variable) for leaf in leaves(inputs))
        self._inputs = [self._fresh(leaf) for leaf in leaves(inputs)]
        exits = []
        with enable_grad(), listening(lambda v, way: exits.append((way, v.requires_grad))):
            self._output_tree = f(rebuild(inputs, [_as_variable(name, x) for x in self._inputs]))
        if self._output_tree is None:
            raise TypeError(f"{name}: the function returned None")
        self._outputs = [_as_variable(name, leaf) for leaf in leaves(self._output_tree)]
        self._own_entries = range(self._since, next_number())
        self._has_outer_level = self._reaches_outer_level(self._outputs)
        if ("float()", True) in exits and not _places(self._outputs):
            warnings.warn(
                f"{name}: the result is not tracked, so its derivative is 0. A value left the tape "
                "through float(), as in the math module; use minigrad's or NumPy's functions",
                stacklevel=4,
            )

    def value(self) -> Any:
        """What the function returned."""
        return rebuild(self._output_tree, [self._handed_out(y) for y in self._outputs])

    def gradient(self) -> Any:
        """The gradient of a scalar result, nested like the inputs."""
        if isinstance(self._output_tree, dict | list | tuple) or self._outputs[0].size != 1:
            raise ValueError(
                f"{self._name}: the function must return a scalar, not "
                f"{rebuild(self._output_tree, [y.shape for y in self._outputs])}; "
                "sum it, or use jacobian or vjp"
            )
        return self.pullback(np.ones(self._outputs[0].shape))

    def pullback(self, cotangents: Any) -> Any:
        """The gradients for the inputs, given those of the outputs."""
        seeds = self._matched(cotangents, self._output_tree, self._outputs)
        found = self._pull(self._outputs, seeds, self._inputs)
        return rebuild(self._input_tree, [self._handed_out(x, cotangents) for x in found])

    def push_forward(self, tangents: Any) -> Any:
        """The outputs' rates of change, given those of the inputs."""
        seeds = self._matched(tangents, self._input_tree, self._inputs)
        # The pullback is u ↦ Jᵀu. Its own pullback, at any u, is v ↦ Jv.
        probes = [self._fresh(np.ones(y.shape, y.dtype)) for y in self._outputs]
        pulled = self._pull(self._outputs, probes, self._inputs, record=True)
        found = self._pull(pulled, seeds, probes)
        return rebuild(self._output_tree, [self._handed_out(y, tangents) for y in found])

    def jacobian(self) -> Any:
        """For each output, its derivatives for each input."""
        blocks = []
        for y in self._outputs:
            with enable_grad():
                # Indexing discards the other elements, so their infinite slopes do no harm.
                elements = list(y.reshape(-1))
            rows = [self._pull([e], [lift(np.ones(()), None)], self._inputs) for e in elements]
            per_input = []
            for number, x in enumerate(self._inputs):
                column = [row[number] for row in rows]
                block = stack(column) if rows else lift(np.zeros(0, x.dtype), None)
                per_input.append(self._handed_out(block.reshape(y.shape + x.shape)))
            blocks.append(rebuild(self._input_tree, per_input))
        return rebuild(self._output_tree, blocks)

    def _fresh(self, value: Any) -> Variable:
        x = _as_variable(self._name, value)
        if x.dtype.kind == "c":
            raise ComplexGradientError(self._name)
        if x._entry is not None and current_mode().recording:
            return x.copy()
        array = x._array if dtypes.is_float(x.dtype) else x._array.astype(np.float64)
        return lift(array, new_leaf(array))

    def _matched(self, tree: Any, like: Any, variables: Sequence[Variable]) -> list[Variable]:
        """The leaves of `tree`, which must be nested like `like` and shaped like `variables`."""
        try:
            matched = [_as_variable(self._name, leaf) for leaf in leaves(tree, like)]
        except ValueError as error:
            raise ValueError(f"{self._name}: the vector is nested wrongly: {error}") from None
        for vector, variable in zip(matched, variables, strict=True):
            if vector.shape != variable.shape:
                raise ValueError(
                    f"{self._name}: a vector of shape {vector.shape} was given for a value of "
                    f"shape {variable.shape}"
                )
        return matched

    def _pull(
        self,
        outputs: Sequence[Variable],
        seeds: Sequence[Variable],
        inputs: Sequence[Variable],
        record: bool = False,
    ) -> list[Variable]:
        if any(y.dtype.kind == "c" for y in (*outputs, *seeds)):
            raise ComplexGradientError(self._name)
        record |= current_mode().recording and (self._has_outer_level or bool(_places(seeds)))
        start: list[tuple[Entry, Tensor]] = []
        for y, seed in zip(outputs, seeds, strict=True):
            if y._entry is not None and record:
                with enable_grad():
                    start.append((y._entry, seed.astype(y._entry.dtype)))
            elif y._entry is not None:
                start.append((y._entry, dtypes.cast(seed._array, y._entry.dtype)))
        return pull_back(start, _places(inputs), self._lift if record else None)

    def _lift(self, array: Array, entry: Entry | None) -> Variable:
        """With no outer level, nobody can ask for derivatives of this run's own values."""
        constant = entry and not self._has_outer_level and entry.number in self._own_entries
        return lift(array, None if constant else entry)

    def _reaches_outer_level(self, variables: Sequence[Variable]) -> bool:
        behind = tape_behind([entry for entry, _ in _places(variables)], self._since)
        return bool(behind) and behind[-1][0].number < self._since

    def _handed_out(self, result: Variable, vectors: Any = None) -> Tensor:
        """`result` as the caller should see it: tracked only if an outer level has a part in it."""
        given = [leaf for leaf in leaves(vectors) if isinstance(leaf, Variable)]
        outer = _places(given) or (self._has_outer_level and self._reaches_outer_level([result]))
        if outer and current_mode().recording:
            return lift(result._array, result._entry)
        if self._takes_variables or given:
            return lift(result._array, None)
        return np.array(result._array)[()]
