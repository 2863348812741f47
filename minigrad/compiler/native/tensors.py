"""Tensors: strided windows onto buffers. Computing with them lists jobs, and runs nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from minigrad.kernels.types import DType, Shape

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class Unsupported(Exception):
    """An op, with these arguments, is left to its own kernel."""


@dataclass(eq=False)
class Buffer:
    """Memory: an array in the table that each call fills in, or else a part of the arena."""

    nbytes: int
    slot: int = 0  # the arena's own
    start: int = 0
    is_passing: bool = False  # no strip outlives its turn, so each thread reuses one strip's room
    constant: Any = None  # an array that has yet to be given its slot


@dataclass(eq=False)
class Job:
    """`out = op(*args)` for each index in `shape`, to which the tensors are all broadcast."""

    op: str
    args: Sequence[Any]
    out: Tensor | None
    shape: Shape
    reduced: tuple[int, ...] | None = None  # the axes, along which `out` has the stride 0
    is_apart: bool = False  # it overlaps no earlier write to its buffer
    options: dict[str, Any] = field(default_factory=dict)


def dense_strides(shape: Shape, like: Sequence[int] | None = None) -> tuple[int, ...]:
    """Strides with no gaps: in C order, or with the axes in the order of the strides `like`."""
    order = sorted(range(len(shape)), key=lambda axis: (like[axis] if like else 0, -axis))
    strides, step = [0] * len(shape), 1
    for axis in order:
        strides[axis], step = step if shape[axis] > 1 else 0, step * shape[axis]
    return tuple(strides)


def _binary(op: str, reflected: bool = False) -> Any:
    return lambda self, other: apply(op, *((other, self) if reflected else (self, other)))


@dataclass(eq=False)
class Tensor:
    """Strides and the offset count elements. An axis of size 1 has the stride 0."""

    jobs: list[Job]
    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    step: int = 0  # if it is the first of several strips, how far it is to the next
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def place(self) -> tuple[Any, ...]:
        """What two tensors share if they are the same elements in the same order."""
        return self.buffer, self.offset, self.shape, self.strides

    def is_own_strip(self, count: int) -> bool:
        """Whether, of `count` strips, each lies within its own equal share of the buffer."""
        reaches = [(size - 1) * s for size, s in zip(self.shape, self.strides, strict=True)]
        low, high = (self.offset + sum(side(reach, 0) for reach in reaches) for side in (min, max))
        fills = count * self.step * self.dtype.itemsize == self.buffer.nbytes
        return fills and 0 <= low <= high < self.step

    def new(self, shape: Shape, dtype: Any = None, like: Sequence[int] | None = None) -> Tensor:
        """A tensor in a buffer of its own, yet to be written."""
        dtype = np.dtype(dtype or self.dtype)
        buffer = Buffer(math.prod(shape) * dtype.itemsize)
        return Tensor(self.jobs, buffer, dtype, tuple(shape), dense_strides(shape, like))

    def counting(self, size: int) -> Tensor:
        """0, 1, 2 and so on."""
        buffer = Buffer(0, -1, constant=np.arange(size, dtype=INDEX))
        return Tensor(self.jobs, buffer, INDEX, (size,), dense_strides((size,)))

    def view(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> Tensor:
        strides = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=self.offset + shift)

    def viewed(self, rearrange: Any) -> Tensor:
        """The view that the NumPy function `rearrange` makes. No memory is touched."""
        model = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), self.shape, self.strides)
        made = rearrange(model)
        return self.view(made.shape, made.strides, made.ctypes.data - model.ctypes.data)

    def __getitem__(self, key: Any) -> Tensor:
        key = key if type(key) is tuple else (key,)
        return self.viewed(lambda model: model[key if ... in key else (*key, ...)])

    def transpose(self, *axes: int) -> Tensor:
        return self.view([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    @property
    def mT(self) -> Tensor:
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def broadcast_to(self, shape: Shape) -> Tensor:
        if shape == self.shape:
            return self
        return self.view(shape, (0,) * (len(shape) - self.ndim) + self.strides)

    def reshape(self, *shape: int) -> Tensor:
        if [size for size in shape if size > 1] == [size for size in self.shape if size > 1]:
            strides = (s for s, size in zip(self.strides, self.shape, strict=True) if size > 1)
            return self.view(shape, [next(strides) if size > 1 else 0 for size in shape])
        whole = self if self.strides == dense_strides(self.shape) else self.copy()
        return whole.view(shape, dense_strides(shape))

    def copy(self, like: Sequence[int] | None = None) -> Tensor:
        return self.new(self.shape, like=like).assign(self)

    def assign(self, values: Any, is_apart: bool = False) -> Tensor:
        """Write `values` into this window."""
        given = operand(values, self.dtype, self.shape)
        self.jobs.append(Job("copy", [given], self, self.shape, is_apart=is_apart))
        return self

    def astype(self, dtype: Any) -> Tensor:
        if self.dtype == dtype:
            return self
        if not is_supported(np.dtype(dtype)) or (
            self.dtype.kind == "f" and np.dtype(dtype).kind in "iu"
        ):
            raise Unsupported
        return self._mapped("cast", [self], np.dtype(dtype))

    def _mapped(self, op: str, args: list[Any], dtype: DType, **options: Any) -> Tensor:
        out = self.new(self.shape, dtype, _layout_of(args, self.shape))
        self.jobs.append(Job(op, args, out, self.shape, options=options))
        return out

    def reduce(self, op: str, axes: tuple[int, ...]) -> Tensor:
        """The "add" or "maximum" of the floats along `axes`, which are kept at size 1."""
        axes = tuple(sorted(axis % self.ndim for axis in axes if self.shape[axis] > 1))
        if not axes:
            return self
        if self.dtype.kind != "f":
            raise Unsupported
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(self.shape))
        out = self.new(kept, like=self.strides)
        self.jobs.append(Job(op, [self], out.broadcast_to(self.shape), self.shape, axes))
        return out

    def sum(self, axes: tuple[int, ...]) -> Tensor:
        return self.reduce("add", axes)

    def mean(self, axes: tuple[int, ...]) -> Tensor:
        return self.sum(axes) / math.prod(self.shape[axis] for axis in axes)

    def require(self) -> None:
        """Give up on the call unless every one of these bools is true."""
        self.jobs.append(Job("require", [self], None, self.shape))

    def rows_at(self, index: Tensor) -> Tensor:
        """`self[index]`, for a checked index."""
        first, picks = self._row_and_picks(index)
        return picks._mapped("gather", [first, picks], self.dtype, step=self.strides[0])

    def add_rows(self, index: Tensor, rows: Tensor) -> None:
        """`self[index] += rows` for a checked index, repeats included."""
        first, picks = self._row_and_picks(index)
        args = [operand(rows, self.dtype, first.shape), picks]
        self.jobs.append(
            Job("scatter", args, first, first.shape, options={"step": self.strides[0]})
        )

    def _row_and_picks(self, index: Tensor) -> tuple[Tensor, Tensor]:
        shape = index.shape + self.shape[1:]
        picks = index.view(shape, index.strides + (0,) * (self.ndim - 1))
        return self[0].broadcast_to(shape), picks

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_binary, COMPARISONS)
    __and__, __or__, __xor__ = map(_binary, ("and", "or", "xor"))
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return apply("neg", self)

    def __abs__(self) -> Tensor:
        return apply("abs", self)

    def __invert__(self) -> Tensor:
        return self == 0

    def __bool__(self) -> bool:
        raise Unsupported  # a setting that varies from call to call

    __float__ = __index__ = __bool__


def is_supported(dtype: DType) -> bool:
    """Whether native code can hold this dtype."""
    return dtype.isnative and dtype.char in "?bBhHiIlqfd"


def operand(value: Any, dtype: DType, shape: Shape) -> Any:
    """A tensor of this dtype and shape, or a NumPy scalar."""
    if isinstance(value, Tensor):
        return value.astype(dtype).broadcast_to(shape)
    if not isinstance(value, int | float | np.generic):
        raise Unsupported
    with np.errstate(over="ignore"):
        try:
            return dtype.type(value)
        except OverflowError:
            raise Unsupported from None


def apply(op: str, *args: Any) -> Tensor:
    """An elementwise `op`, with NumPy's promotion. The first argument of "where" is a mask."""
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
    if not tensors or any(isinstance(arg, list | tuple | range) for arg in args):
        raise Unsupported
    shape = np.broadcast_shapes(*{tensor.shape for tensor in tensors})
    masks, values = (args[:1], args[1:]) if op == "where" else ((), args)
    dtype = np.result_type(*[v.dtype if isinstance(v, Tensor) else v for v in values])
    on_any = op in (*COMPARISONS, "where", "and", "or", "xor")
    on_numbers = op in ("add", "sub", "mul") and dtype != BOOL
    if not is_supported(dtype) or not (on_any or on_numbers or dtype.kind == "f"):
        raise Unsupported
    given = [operand(m, BOOL, shape) for m in masks] + [operand(v, dtype, shape) for v in values]
    return tensors[0].broadcast_to(shape)._mapped(op, given, BOOL if op in COMPARISONS else dtype)


def matmul(x: Tensor, y: Tensor, start: Tensor | None = None) -> Tensor:
    """`start + x @ y`."""
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        raise Unsupported
    if x.dtype != y.dtype or x.dtype.kind != "f":
        raise Unsupported
    if x.ndim == 1 or y.ndim == 1:
        wide = matmul(x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y, start)
        return wide[..., 0 if x.ndim == 1 else slice(None), 0 if y.ndim == 1 else slice(None)]
    if y.ndim == 2 and x.ndim > 2:
        rows = x.reshape(x.size // x.shape[-1], x.shape[-1])
        return matmul(rows, y, start).reshape(*x.shape[:-1], y.shape[1])
    if x.shape[-1] == 1:
        return x * y if start is None else x * y + start
    stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    out = x.new((*stack, x.shape[-2], y.shape[-1]))
    args = [x.broadcast_to(stack + x.shape[-2:]), y.broadcast_to(stack + y.shape[-2:])]
    args += [] if start is None else [operand(start, out.dtype, out.shape)]
    x.jobs.append(Job("matmul", args, out, out.shape))
    return out


def _layout_of(args: Sequence[Any], shape: Shape) -> Sequence[int] | None:
    """The strides of the first argument that is not broadcast, whose order a result follows."""
    for arg in args:
        if isinstance(arg, Tensor) and arg.strides.count(0) == shape.count(1):
            return [abs(stride) for stride in arg.strides]
    return None
