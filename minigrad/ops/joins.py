"""Ops that join arrays or split one."""

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.addressing import check_axis
from minigrad.kernels.types import Array
from minigrad.ops.shape import reshape
from minigrad.ops.subscript import getitem
from minigrad.ops.traits import composite, move


def along(axis: int, part: int | slice) -> tuple[int | slice, ...]:
    """The key that picks `part` of a non-negative `axis`."""
    return (*[slice(None)] * axis, part)


def _listed(arrays: Iterable[Tensor]) -> list[Tensor]:
    arrays = list(arrays)
    if not arrays:
        raise ValueError("there must be at least one array")
    return arrays


@move
def _concatenate(axis: int, edges: tuple[int, ...], *xs: Array) -> Array:
    """`xs` joined along `axis`, where they start and end at `edges`."""
    return np.concatenate(xs, axis)


_concatenate.backward(
    xs=lambda g, axis, edges, position: g[along(axis, slice(edges[position], edges[position + 1]))]
)


@composite
def concatenate(arrays: Iterable[Tensor], axis: int | None = 0) -> Tensor:
    """The arrays joined along an existing axis, or flattened if `axis` is None."""
    xs = _listed(arrays)
    if axis is None:
        xs, axis = [reshape(x, -1) for x in xs], 0
    shapes = [as_tensor(x).shape for x in xs]
    axis = check_axis(axis, len(shapes[0]))
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError(
            f"shapes {list(dict.fromkeys(shapes))} differ on an axis other than {axis}"
        )
    return _concatenate(axis, (0, *accumulate(shape[axis] for shape in shapes)), *xs)


@move
def _stack(axis: int, *xs: Array) -> Array:
    """`xs` joined along a new `axis`."""
    return np.stack(xs, axis)


_stack.backward(xs=lambda g, axis, position: g[along(axis, position)])


@composite
def stack(arrays: Iterable[Tensor], axis: int = 0) -> Tensor:
    """Arrays of one shape, joined along a new axis."""
    xs = _listed(arrays)
    shapes = list(dict.fromkeys(as_tensor(x).shape for x in xs))
    if len(shapes) > 1:
        raise ValueError(f"the arrays must have one shape, not {shapes}")
    return _stack(check_axis(axis, len(shapes[0]) + 1), *xs)


@composite
def split(x: Tensor, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """`x` cut into a number of equal parts, or at the given positions, as `np.split`."""
    x = as_tensor(x)
    axis = check_axis(axis, x.ndim)
    size = x.shape[axis]
    if np.ndim(indices_or_sections):
        cuts = [operator.index(cut) for cut in np.asarray(indices_or_sections)]
    else:
        count = operator.index(indices_or_sections)  # type: ignore[arg-type]
        if count < 1 or size % count:
            raise ValueError(f"axis {axis} of size {size} has no {count} equal parts")
        cuts = [part * size // count for part in range(1, count)]
    return [getitem(x, along(axis, slice(*ends))) for ends in pairwise([0, *cuts, size])]
