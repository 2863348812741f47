"""The function under test, seen as a map from float64 arrays to one flat vector."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from minigrad.autodiff.entry import Entry, new_leaf
from minigrad.autodiff.observers import Call, Observer, Step
from minigrad.autodiff.owner import outlived
from minigrad.autodiff.variable import Variable, lift
from minigrad.check.stillness import Dice, Sandbox, dice_of, held_still
from minigrad.core.dtypes import FLOAT64, cast, is_float
from minigrad.core.layers import apply, raw
from minigrad.core.op import Tensor
from minigrad.core.state import recorded
from minigrad.core.trees import leaves
from minigrad.core.undo import Attributes
from minigrad.core.watchers import unwatched, watching
from minigrad.kernels.types import Array, DType, Shape
from minigrad.ops.traits import move
from minigrad.transforms.gradients import pull_back

# Takes tracked float64 Variables and a function to call before changing anything in place.
Body = Callable[[list[Variable], Callable[[Any], None]], Any]


# The checker has ops of its own, so that a fault in a built-in one cannot mislead it.
@move
def _keep(x: Array, mask: Array) -> Array:
    return x[mask]


@move
def _put_back(values: Array, mask: Array) -> Array:
    out = np.zeros(mask.shape, values.dtype)
    out[mask] = values
    return out


_keep.backward(x=lambda g, mask: _put_back(g, mask))
_put_back.backward(values=lambda g, mask: _keep(g, mask))


def _seeds(outputs: list[Variable], weights: Tensor, used: Array) -> list[tuple[Entry, Tensor]]:
    """Seeds for `weights` · the `used` elements. The rest are discarded, steep or not."""
    owners = np.repeat(np.arange(len(outputs)), [y.size for y in outputs])
    seeds = []
    for number, y in enumerate(outputs):
        kept = _keep(y, used[owners == number].reshape(y.shape))
        if kept._entry and kept.size:
            seeds.append((kept._entry, _keep(weights, owners[used] == number)))
    return seeds


class Run:
    """One evaluation, with its tape."""

    has_padding = False

    def __init__(self, inputs: list[tuple[Entry, Array]], result: Any, sandbox: Sandbox) -> None:
        self.inputs, self.calls, self.exits = inputs, sandbox.calls, sandbox.exits
        self.result, self.has_padding = result, sandbox.has_padding
        self._take(_float_results(result))

    def _take(self, outputs: list[Any]) -> None:
        self.outputs = outputs
        self.values = np.concatenate([cast(raw(y), FLOAT64).reshape(-1) for y in outputs])

    def row(self, weights: Array) -> tuple[list[Array], float]:
        """The gradient of `weights` · values by the rules, and the rounding error of that sum."""
        used = weights != 0
        rounding = _Rounding(dict(self.inputs) | {c.entry: c.out for c in self.calls if c.entry})
        seeds = unwatched(recorded, 0, _seeds, self.outputs, weights[used], used)
        with watching(rounding, alone=True):
            found = pull_back(seeds, [(entry, entry.dtype) for entry, _ in self.inputs])
        found = list(map(as_reals, found))
        own = float(np.abs(weights[used] * self.values[used]).sum() * np.finfo(FLOAT64).eps)
        return found, rounding.total + own

    def element_name(self, number: int) -> str:
        """Which result, and which element of it, is element `number` of `values`."""
        for result, y in enumerate(self.outputs):
            if number < y.size:
                return f"out{result if len(self.outputs) > 1 else ''}{subscript(number, y.shape)}"
            number -= y.size
        raise IndexError(number)


class _Rounding(Observer):
    """Adds up how far rounding each value can move the output: eps · |value · gradient|."""

    def __init__(self, values: dict[Entry, Array]) -> None:
        self.values, self.total = values, 0.0

    def on_step(self, step: Step) -> None:
        if (value := self.values.get(step.entry)) is not None:
            with np.errstate(all="ignore"):
                effects = np.abs(value).astype(FLOAT64) * np.abs(step.gradient)
            eps = np.finfo(value.dtype).eps if value.dtype.kind in "fc" else 2.0**-7
            if step.entry.op and not step.entry.op.builtin:
                eps = max(eps, precision_of(as_reals(value)))
            self.total += float(eps) * float(np.sum(effects, where=np.isfinite(effects)))


def as_reals(array: Array) -> Array:
    """In float64, with the parts of complex numbers along a last axis."""
    parts = np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
    return np.array(cast(parts, FLOAT64))


def precision_of(values: Array) -> float:
    """float32's eps if these look as if they were rounded to that, and else float64's."""
    wide = values[np.isfinite(values)].astype(FLOAT64)
    with np.errstate(all="ignore"):
        narrow = wide.astype(np.float32)
    # Round numbers such as 0.75 fit in any dtype, so they say nothing.
    is_narrow = (narrow == wide).all() and (narrow.view(np.uint32) & 0xFF).any()
    return float(np.finfo(np.float32 if is_narrow else np.float64).eps)


def subscript(flat_index: int, shape: Shape) -> str:
    """A flat position written as "[i, j]"."""
    return str([int(i) for i in np.unravel_index(flat_index, shape)]) if shape else ""


@dataclass
class Subject:
    """A function, the point at which it is checked, and the names of its inputs."""

    body: Body
    point: list[Array]
    names: list[str]
    dice: Dice
    dtype: DType = FLOAT64  # in which it is run; the point is kept in float64
    notes: list[str] = field(default_factory=list)
    complex_inputs: Sequence[int] = ()  # in the point, their parts lie along a last axis
    arguments: Sequence[Any] = ()  # as the user gave them
    defects: dict[int, str] = field(default_factory=dict)  # gradients that cannot be compared
    attributes: Attributes = field(default_factory=Attributes)

    def run(self, point: Sequence[Array], on_op: Callable[[], Any] | None = tuple) -> Run:
        """Evaluate at `point`, leaving every value as it was. With no `on_op`, for values only."""
        self.attributes.run += 1
        arrays = [cast(array, self.dtype) for array in point]
        for n in self.complex_inputs:
            arrays[n] = np.asarray(arrays[n][..., 0] + 1j * arrays[n][..., 1])
        inputs = [(new_leaf(array), array) for array in arrays]
        variables = [lift(x, entry) for entry, x in inputs]
        sandbox = Sandbox(self.dtype, self.attributes, on_op)
        return held_still(
            sandbox, self.dice, lambda: Run(inputs, self.body(variables, sandbox.keep), sandbox)
        )

    def at(self, point: list[Array]) -> "Subject":
        """The same function at another point."""
        return replace(self, point=[cast(cast(x, self.dtype), FLOAT64) for x in point])

    def derivative(self) -> "Subject":
        """The gradient of weights · output, as a function of the inputs and the weights."""
        used = np.isfinite(self.run(self.point).values)

        def gradient(variables: list[Variable], on_change: Callable[[Any], None]) -> Any:
            *inputs, weights = variables
            targets = [(x._entry, x.dtype) for x in inputs if x._entry]
            outputs = _float_results(self.body(inputs, on_change))
            return pull_back(_seeds(outputs, weights, used), targets, record=True)

        weights = np.random.default_rng(1).uniform(0.5, 1.5, np.count_nonzero(used))
        return replace(self, body=gradient, names=[*self.names, "g"]).at([*self.point, weights])


def _float_results(result: Any) -> list[Variable]:
    parts = [
        outlived(x)._frozen() if isinstance(x, Variable) else lift(np.asarray(x).copy(), None)
        for x in leaves(result)
    ]
    parts = [p for x in parts for p in ([x.real, x.imag] if x.dtype.kind == "c" else [x])]
    if floats := [part for part in parts if is_float(part.dtype)]:
        return floats
    raise TypeError("gradcheck: the function must return at least one float result")


def op_alone(call: Call, values: Sequence[Any], dtype: DType = FLOAT64) -> Subject:
    """The op of `call` on `values`, as a function of the inputs that were tracked."""
    positions = [rule.position for _, rule, _ in call.edges]

    def body(variables: list[Variable], _: Callable[[Any], None]) -> Any:
        args = list(values)
        for position, variable in zip(positions, variables, strict=True):
            args[position] = variable
        return apply(call.op, args)

    point = [as_reals(values[position]) for position in positions]
    names = [call.op.label(position) for position in positions]
    dice = [] if call.op.builtin else dice_of(inspect.unwrap(call.op))
    is_complex = [n for n, p in enumerate(positions) if values[p].dtype.kind == "c"]
    return Subject(body, point, names, dice, dtype, complex_inputs=is_complex)
