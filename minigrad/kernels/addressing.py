"""The one index check, and the one way of addressing elements.

Every indexing op comes down to a checked 1-D int64 index into one axis. Ops that pick single
elements use *addresses*: positions in the array's C-order flattening.
"""

import math
import operator
from itertools import accumulate
from typing import Any

import numpy as np

from minigrad.kernels.threads import BLOCK, in_blocks
from minigrad.kernels.types import Array, Axes, Shape, as_array


class IndexTypeError(TypeError, IndexError):
    """An index is not made of integers: a fault of dtype, which NumPy calls an IndexError."""


def check_axis(axis: Any, ndim: int) -> int:
    """`axis` counted from the front."""
    if type(axis) is not int:
        if isinstance(axis, bool) or not hasattr(axis, "__index__"):
            raise TypeError(f"an axis must be an integer, not {axis!r}")
        axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for {ndim} dimensions")
    return axis % ndim


def check_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """The axes that `axis` names, counted from the front. As in NumPy, 0-d allows 0 and -1."""
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, tuple | list):
        return () if ndim == 0 and axis in (0, -1) else (check_axis(axis, ndim),)
    axes = tuple(check_axis(one, ndim) for one in axis)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis {axis} names an axis twice")
    return axes


def as_index(index: Any) -> Array:
    """`index` as an array; an empty list counts as integers."""
    array = as_array(index)
    return array.astype(np.int64) if array.size == 0 and isinstance(index, list | tuple) else array


def as_intp(numbers: Array) -> Array:
    """int64 `numbers` for NumPy's `repeat`, which may refuse them on a 32-bit machine."""
    narrow = numbers.astype(np.intp, copy=False)
    if narrow.itemsize < numbers.itemsize and (narrow != numbers).any():
        raise ValueError(f"{numbers[narrow != numbers][0]} is too large for a 32-bit machine")
    return narrow


def _unsigned_max(index: Array) -> int:
    """Read as unsigned, a negative int64 is huge, so one maximum checks both ends of a range."""
    unsigned = index.view(np.uint64)
    if index.size <= 1024:
        return int(unsigned.item(unsigned.argmax()))  # a reduction takes longer to set up
    if index.size <= BLOCK or not index.flags.c_contiguous:
        return int(np.maximum.reduce(unsigned, None))
    flat, maxima = unsigned.reshape(-1), []
    in_blocks(lambda block: maxima.append(int(flat[block].max())), flat.size)
    return max(maxima)


def check_index(index: Any, size: int, axis: int) -> Array:
    """`index` as int64 in `range(size)`, with negative entries counted from the end."""
    index = as_index(index)
    huge = index.dtype == object and all(isinstance(item, int) for item in index.flat)
    if index.dtype.kind not in "iu" and not huge:
        raise IndexTypeError(f"an index must have an integer dtype, not {index.dtype}")
    if index.size == 0:
        return index.astype(np.int64)
    if index.dtype == np.int64 and _unsigned_max(index) < size:
        return index
    low, high = int(index.min()), int(index.max())
    if low < -size or high >= size:
        culprit = high if high >= size else low
        raise IndexError(f"index {culprit} is out of range for axis {axis} of size {size}")
    index = index.astype(np.int64)
    return np.where(index < 0, index + size, index) if low < 0 else index


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """`shape` as three sizes: all before `axis`, `axis` itself, and all after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def check_element_shapes(shape: Shape, axis: int, index: Any) -> tuple[int, Array]:
    """Check the axis of a gather or scatter into an array of `shape`, and its index's shape.

    The entries are left to the kernels, which check each block while it is in cache.
    """
    axis, index = check_axis(axis, len(shape)), as_index(index)
    others = [a for a in range(len(shape)) if a != axis]
    if index.ndim != len(shape) or any(index.shape[a] != shape[a] for a in others):
        raise ValueError(
            f"index of shape {index.shape} must have the rank of x, of shape {shape}, "
            f"and its size on every axis but {axis}"
        )
    return axis, index


def element_addresses(shape: Shape, axis: int, index: Array) -> Array:
    """The addresses, flat, of the elements that a checked `index` picks along `axis`."""
    outer, size, inner = around(shape, axis)
    addresses = index.reshape(outer, index.shape[axis], inner)
    if inner != 1:
        addresses = addresses * inner
        addresses += np.arange(inner)
    if outer != 1:
        starts = np.arange(outer).reshape(outer, 1, 1) * (size * inner)
        addresses = np.add(addresses, starts, out=addresses if inner != 1 else None)
    return addresses.reshape(-1)


def coordinate_rows(shape: Shape, index: Any) -> tuple[Array, Shape, Shape]:
    """Check coordinates into the leading axes of `shape`, which are then seen as one axis of rows.

    Returns the flat row numbers, the shape with those axes merged, and the shape of what is picked.
    """
    index = as_index(index)
    if index.ndim == 0 or index.shape[-1] > len(shape):
        raise ValueError(
            f"the last axis of index, of shape {index.shape}, must hold at most "
            f"{len(shape)} coordinates for x of shape {shape}"
        )
    depth = index.shape[-1]
    rows = np.zeros(index.shape[:-1], np.int64)
    check_index(index[..., :0], 0, 0)  # the dtype, even if there are no coordinates
    for axis in range(depth):
        rows = rows * shape[axis] + check_index(index[..., axis], shape[axis], axis)
    slab = shape[depth:]
    return rows.reshape(-1), (math.prod(shape[:depth]), *slab), index.shape[:-1] + slab


def check_key(key: Any, shape: Shape) -> tuple[tuple[Any, ...], bool]:
    """Check the key of `x[key]`. Returns it as a tuple, and whether it has no arrays in it."""
    parts = [
        part if part is None or part is ... or type(part) in (slice, int) else as_index(part)
        for part in (key if isinstance(key, tuple) else (key,))
    ]
    spans = [_axes_spanned(part) for part in parts]
    if sum(spans) > len(shape):
        raise IndexError(f"{sum(spans)} indices are too many for shape {shape}")
    axis, basic = 0, True
    for place, (part, span) in enumerate(zip(parts, spans, strict=True)):
        if isinstance(part, np.ndarray) and part.dtype == bool:
            basic = False
        elif isinstance(part, np.ndarray | int) and not _plainly_inside(part, shape, axis):
            checked = check_index(part, shape[min(axis, len(shape) - 1)], axis)
            parts[place] = checked if checked.ndim else int(checked)
            basic &= checked.ndim == 0
        axis += len(shape) - sum(spans) if part is ... else span
    return tuple(parts), basic


def first_axes(key: list[Any], ndim: int) -> list[int]:
    """For each part of a key, the first axis that it indexes."""
    parts = [p if p is None or p is ... or type(p) is slice else as_index(p) for p in key]
    hidden = ndim - sum(map(_axes_spanned, parts))
    return [0, *accumulate(hidden if part is ... else _axes_spanned(part) for part in parts)]


def _plainly_inside(part: Array | int, shape: Shape, axis: int) -> bool:
    return isinstance(part, int) and axis < len(shape) and 0 <= part < shape[axis]


def _axes_spanned(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if isinstance(part, np.ndarray) and part.dtype == bool else 1


def key_addresses(shape: Shape, key: tuple[Any, ...]) -> Array:
    """The address of each element of `x[key]`, without making an array the size of `x`."""
    addresses = np.array(np.broadcast_to(np.int64(0), shape)[key], order="C")
    for axis, size in enumerate(shape):
        offsets = np.arange(size).reshape(size, *[1] * (len(shape) - axis - 1))
        addresses += np.broadcast_to(offsets * math.prod(shape[axis + 1 :]), shape)[key]
    return addresses


def check_labels(labels: Any, classes: int | None) -> Array:
    """Class labels as int64. Unlike an index, a label does not count from the end."""
    labels = as_index(labels)
    if labels.dtype.kind not in "iu":
        raise IndexTypeError(f"class labels must have an integer dtype, not {labels.dtype}")
    limit = 2**63 if classes is None else classes
    wide = labels.astype(np.int64, copy=False)
    if wide.size and _unsigned_max(wide) >= limit:
        culprit = labels.min() if labels.min() < 0 else labels.max()
        allowed = (
            "from 0 up" if classes is None else f"from 0 to {classes - 1} for {classes} classes"
        )
        raise IndexError(f"label {culprit} is out of range: labels run {allowed}")
    return wide
