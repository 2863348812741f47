"""Ops that rearrange one array. Each rule puts the gradient back where the values came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels.addressing import as_index, as_intp, check_axes, check_axis
from minigrad.kernels.types import Array, Axes, Shape
from minigrad.ops.convert import astype
from minigrad.ops.slices import take
from minigrad.ops.subscript import add_at, setitem
from minigrad.ops.traits import composite, internal, move, view


@view
def reshape(x: Array, shape: int | Sequence[int]) -> Array:
    """The elements of `x`, in C order, in a new shape. One size may be -1."""
    return x.reshape(shape)


reshape.backward(x=lambda g, x_shape: g.reshape(x_shape))


@view
def transpose(x: Array, axes: Sequence[int] | None = None) -> Array:
    """`x` with its axes in the order `axes`, by default reversed."""
    return x.transpose(axes)


def _inverse_order(axes: Sequence[int] | None) -> list[int] | None:
    if axes is None:
        return None
    order = np.ravel(axes).tolist()  # NumPy takes a lone integer too
    return sorted(range(len(order)), key=lambda i: order[i] % len(order))


transpose.backward(x=lambda g, axes: transpose(g, _inverse_order(axes)))


@view
def swapaxes(x: Array, axis1: int, axis2: int) -> Array:
    """`x` with two axes exchanged."""
    return x.swapaxes(axis1, axis2)


swapaxes.backward(x=lambda g, axis1, axis2: g.swapaxes(axis1, axis2))


@view
def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """`x` with the axes `source` moved to `destination`."""
    return np.moveaxis(x, source, destination)


moveaxis.backward(x=lambda g, source, destination: moveaxis(g, destination, source))


@view
def squeeze(x: Array, axis: Axes = None) -> Array:
    """`x` without the given axes of size 1, by default all of them."""
    return x.squeeze(axis)


squeeze.backward(x=lambda g, x_shape: g.reshape(x_shape))


@view
def expand_dims(x: Array, axis: int | tuple[int, ...]) -> Array:
    """`x` with new axes of size 1."""
    return np.expand_dims(x, axis)


expand_dims.backward(x=lambda g, x_shape: g.reshape(x_shape))


@view
def broadcast_to(x: Array, shape: int | Sequence[int]) -> Array:
    """`x` repeated to fill `shape`."""
    return np.broadcast_to(x, shape)


broadcast_to.backward(x=lambda g: g)  # the engine sums over what was broadcast


def restore_axes(reduced: Tensor, shape: Shape, axis: Axes) -> Tensor:
    """The result of a reduction over `axis` of `shape`, with those axes back at size 1."""
    axes = check_axes(axis, len(shape))
    return reduced.reshape(tuple([1 if a in axes else size for a, size in enumerate(shape)]))


@view
def flip(x: Array, axis: Axes = None) -> Array:
    """`x` reversed along the given axes, by default all."""
    return np.flip(x, axis)


flip.backward(x=lambda g, axis: flip(g, axis))


@move
def roll(x: Array, shift: int | Sequence[int], axis: Axes = None) -> Array:
    """`x` shifted along `axis`, wrapping round. With no axis it is shifted as if flat."""
    return np.roll(x, _whole_numbers("shift", shift), axis)


roll.backward(x=lambda g, shift, axis: roll(g, -astype(shift, np.int64), axis))


def _whole_numbers(name: str, value: Any) -> Array:
    array = as_index(value)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be made of integers, not {array.dtype}")
    return array.astype(np.int64)


def _pad_widths(pad_width: Any, ndim: int) -> list[list[int]]:
    widths = _whole_numbers("pad_width", pad_width)
    if (widths < 0).any():
        raise ValueError(f"pad_width {pad_width} must not be negative")
    return np.broadcast_to(widths, (ndim, 2)).tolist()


def _interior(shape: Shape, widths: list[list[int]]) -> tuple[slice, ...]:
    return tuple(slice(w[0], w[0] + size) for size, w in zip(shape, widths, strict=True))


@move
def _pad(x: Array, widths: list[list[int]], value: Array) -> Array:
    """`x` inside a border of `value`."""
    if value.ndim:
        raise ValueError("constant_values must be one number")
    out = np.full([size + sum(w) for size, w in zip(x.shape, widths, strict=True)], value)
    out[_interior(x.shape, widths)] = x
    return out


_pad.backward(
    x=lambda g, x_shape, widths: g[_interior(x_shape, widths)],
    value=lambda g, x_shape, widths: setitem(g, _interior(x_shape, widths), 0),
)


@composite
def pad(x: Tensor, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    """`x` with a border, as `np.pad`: constant (0 by default), edge, reflect, symmetric or wrap."""
    x = as_tensor(x)
    widths = _pad_widths(pad_width, x.ndim)
    if mode == "constant":
        # False is a zero that promotes no dtype, not even bool.
        return _pad(x, widths, False if constant_values is None else constant_values)
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"mode must be constant, edge, reflect, symmetric or wrap, not {mode!r}")
    if constant_values is not None:
        raise ValueError(f"constant_values has no meaning with mode {mode!r}")
    for axis, width in enumerate(widths):
        if any(width) or axis == x.ndim - 1:  # one take at least, so that the result is new
            x = take(x, np.pad(np.arange(x.shape[axis]), width, mode), axis)  # type: ignore[call-overload]
    return x


@move
def tile(x: Array, reps: int | Sequence[int]) -> Array:
    """Copies of `x` side by side, `reps` times along each axis."""
    return np.tile(x, _whole_numbers("reps", reps).tolist())


def _sum_of_tiles(g: Tensor, x_shape: Shape, reps: int | Sequence[int]) -> Tensor:
    counts = [1] * g.ndim + np.ravel(reps).tolist()
    sizes = [1] * g.ndim + list(x_shape)
    pairs = [n for axis in range(-g.ndim, 0) for n in (counts[axis], sizes[axis])]
    return g.reshape(pairs).sum(tuple(range(0, len(pairs), 2))).reshape(x_shape)


tile.backward(x=_sum_of_tiles)


@internal
@Op
def repeat_index(size: int, repeats: Any) -> Array:
    """Each number below `size`, `repeats` times in a row."""
    return np.repeat(np.arange(size), as_intp(_whole_numbers("repeats", repeats)))


repeat_index.not_differentiable()


@composite
def repeat(x: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    """Each element of `x` `repeats` times in a row, along `axis` or flattened."""
    x = as_tensor(x)
    if axis is None or x.ndim == 0:
        x, axis = reshape(x, -1), axis or 0
    size = x.shape[check_axis(axis, x.ndim)]
    return take(x, repeat_index(size, repeats), axis)


def _check_matrix(x: Array) -> Array:
    if x.ndim == 0:
        raise ValueError("x must have at least one axis")
    return x


@move
def tril(x: Array, k: int = 0) -> Array:
    """`x` with zeros above diagonal `k` of its last two axes."""
    return np.tril(_check_matrix(x), int(_whole_numbers("k", k)))


tril.backward(x=lambda g, k: tril(g, k))


@move
def triu(x: Array, k: int = 0) -> Array:
    """`x` with zeros below diagonal `k` of its last two axes."""
    return np.triu(_check_matrix(x), int(_whole_numbers("k", k)))


triu.backward(x=lambda g, k: triu(g, k))


@view
def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The diagonal of two axes of `x`, as a new last axis."""
    return x.diagonal(offset, axis1, axis2)


def _onto_diagonal(g: Tensor, x_shape: Shape, offset: int, axis1: int, axis2: int) -> Tensor:
    axes = check_axes((axis1, axis2), len(x_shape))
    shape = (*g.shape[:-1], x_shape[axis1], x_shape[axis2])
    steps = np.arange(g.shape[-1])
    key = (..., steps + max(-int(offset), 0), steps + max(int(offset), 0))
    return moveaxis(add_at(np.zeros(shape, g.dtype), key, g), (-2, -1), axes)


diagonal.backward(x=_onto_diagonal)
