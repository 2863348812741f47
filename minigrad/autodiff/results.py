"""Recording the less usual results of an op: untracked, not float32 or float64, or several."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from minigrad.autodiff.entry import Edges, Entry, new_entry
from minigrad.autodiff.owner import Owner, constant
from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor, as_tuple
from minigrad.core.rule import Outline
from minigrad.kernels.types import Array, Shape
from minigrad.ops.subscript import add_into_zeros_at
from minigrad.ops.traits import move


def of_any_kind(tape: Owner, op: Op, edges: Edges, out: Any) -> Any:
    """The Variable or Variables for `out`. Integers and bools are never tracked."""
    if not edges or not has_gradient(op, out):
        return constant(out)
    parts = as_tuple(out)
    if not isinstance(out, tuple):
        return tape.wrap(out, new_entry(op, edges, out.shape, out.dtype))
    floats = [part for part in parts if is_inexact(part)]
    dtype = np.result_type(*[dtypes.working_dtype(part.dtype) for part in floats])
    return parts_of(tape, new_entry(op, edges, (sum(p.size for p in floats),), dtype), out)


def is_inexact(value: Tensor | Outline) -> bool:
    """Whether `value` holds floats or complex numbers."""
    return dtypes.is_inexact(value.dtype)


def has_gradient(op: Op, out: Any) -> bool:
    """Whether any result can be tracked. If none can, a user's rule must not go unused."""
    parts = as_tuple(out)
    if any(map(is_inexact, parts)):
        return True
    if not op.builtin and (op.rule_functions or op.rules.joint):
        raise TypeError(
            f"{op.name} has a backward rule, but its kernel returned {parts[0].dtype}, which "
            "cannot be tracked; return floats"
        )
    return False


# Several results share one entry, as if they were joined in one flat array and then cut apart. So
# their gradients meet there, and the backward loop needs to know nothing of tuples.


@move
def result(whole: Array, start: int, shape: Shape) -> Array:
    """One of an op's several results."""
    return whole[start : start + math.prod(shape)].reshape(shape).copy()


result.backward(
    whole=lambda g, whole_shape, start: add_into_zeros_at(
        whole_shape, slice(start, start + g.size), g.reshape(-1)
    )
)


def starts(parts: Any) -> list[int | None]:
    """Where each result starts in the flat array, or None if it has no gradient."""
    ends = accumulate((math.prod(part.shape) for part in parts if is_inexact(part)), initial=0)
    return [next(ends) if is_inexact(part) else None for part in parts]


def parts_of(tape: Owner, whole: Entry, parts: tuple[Tensor, ...]) -> tuple[Any, ...]:
    """A Variable for each of the results that share the entry `whole`."""
    rule = result.rules[0]

    def tracked(part: Tensor, start: int) -> Any:
        edge = whole, rule, rule.pick([whole, start, part.shape, part])
        return tape.wrap(part, new_entry(result, [edge], part.shape, part.dtype))

    pairs = zip(parts, starts(parts), strict=True)
    return tuple(constant(p) if start is None else tracked(p, start) for p, start in pairs)


def cut_apart(g: Tensor, outlines: list[Outline]) -> tuple[Tensor, ...]:
    """The gradient of the flat array, as one for each result. It is zero for an integer result."""
    return tuple(
        np.zeros(shape, g.dtype) if start is None else _as(result(g, start, shape), dtype)
        for (shape, dtype), start in zip(outlines, starts(outlines), strict=True)
    )


def _as(g: Tensor, dtype: Any) -> Tensor:
    return (g.real if g.dtype.kind == "c" and np.dtype(dtype).kind != "c" else g).astype(dtype)
