"""The methods that PyTorch's users reach for, where they can mean the same here."""

import builtins
import math
import sys
from typing import Any, NoReturn, Self

import numpy as np

from minigrad.core import bytecode
from minigrad.core.errors import warn
from minigrad.core.layers import Traced, read
from minigrad.core.op import as_tensor
from minigrad.core.state import is_recording
from minigrad.kernels.addressing import check_axis
from minigrad.kernels.types import Array, Shape
from minigrad.ops import complex_parts, convert, joins, logic, shape, slices
from minigrad.ops.settings import is_plainly


class Size(int):
    """The number of elements, as in NumPy. Called, it is PyTorch's `size`."""

    shape: Shape

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[check_axis(dim, len(self.shape))]

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        """Only a true int leaves a float32 array as that."""
        return getattr(ufunc, method)(*[int(x) if type(x) is Size else x for x in args], **options)

    def __reduce__(self) -> Any:
        return int, (int(self),)


def sizes(given: tuple[Any, ...]) -> Any:
    """Both f(2, 3) and f((2, 3)) mean (2, 3)."""
    return given[0] if len(given) == 1 else given


def check_device(device: Any) -> None:
    """Refuse any but the CPU."""
    if device is not None and str(device) != "cpu":
        raise ValueError(f"minigrad runs on the CPU alone, not on {device!r}")


def is_device(target: Any) -> bool:
    """Whether `target`, which is given to `to`, names a device rather than a dtype."""
    return isinstance(target, str) and target.startswith(("cpu", "cuda", "mps", "xpu", "meta"))


def two_axes(x: Any, first: int, second: int) -> Any:
    """`x.transpose(first, second)`: an order for a matrix, as in NumPy, and else an exchange."""
    if x.ndim != 2:
        return shape.swapaxes(x, first, second)
    if (first, second) in ((-2, -1), (0, -1), (-2, 1)):
        warn("on a matrix, transpose(-2, -1) is the order that its axes have already. Write x.mT")
    return shape.transpose(x, (first, second))


def merged(x: Any, start_dim: int, end_dim: int, caller: str = "flatten") -> Any:
    """`x` with the axes from `start_dim` to `end_dim` made one."""
    try:
        start, end = (check_axis(axis, max(x.ndim, 1)) for axis in (start_dim, end_dim))
    except ValueError:
        start, end = 1, 0
    if start > end:
        raise ValueError(f"{caller}: shape {x.shape} has no axes from {start_dim} to {end_dim}")
    size = math.prod(x.shape[start : end + 1])
    return shape.reshape(x, (*x.shape[:start], size, *x.shape[end + 1 :]))


def itself(x: Any) -> Any:
    """`x`, for a method that leaves it as it is. Under no_grad, that is an untracked view."""
    return x if is_recording() or not x.requires_grad else shape.reshape(x, x.shape)


def check_write_is_kept(what: str, instead: str) -> None:
    """The calling method gives a copy, where NumPy's or PyTorch's could be written through."""
    if bytecode.verdict(bytecode.is_assigned_into, sys._getframe(2)):
        warn(f"{what} gives a copy, so assigning into it changes nothing. {instead}")


class Habits(Traced):
    """Each is another spelling of an op or of a method."""

    __slots__ = ()
    device = "cpu"

    def dim(self) -> int:
        """`ndim`."""
        return len(self.shape)

    def numel(self) -> int:
        """`size`."""
        return math.prod(self.shape)

    def numpy(self) -> Array:
        """A copy of the values, off the tape."""
        check_write_is_kept(".numpy()", "Assign into .data")
        return np.array(read(self, ".numpy()"))

    @property
    def real(self) -> Self:
        """See `mg.real`. A real Variable is its own real part, as an array is."""
        if self.dtype.kind != "c":
            return itself(self)
        check_write_is_kept(".real", "Write x[i] = v + 1j * x.imag[i]")
        return complex_parts.real(self)

    @property
    def imag(self) -> Self:
        """See `mg.imag`."""
        check_write_is_kept(".imag", "Write x[i] = x.real[i] + 1j * v")
        return complex_parts.imag(self)

    # Shapes

    def view(self, *new: Any) -> Self:
        """`reshape`."""
        return shape.reshape(self, sizes(new))

    def view_as(self, other: Any) -> Self:
        """`reshape` to the shape of `other`."""
        return shape.reshape(self, other.shape)

    def unsqueeze(self, dim: int) -> Self:
        """`expand_dims`."""
        return shape.expand_dims(self, dim)

    def permute(self, *dims: Any) -> Self:
        """`transpose`, with a whole order."""
        return shape.transpose(self, sizes(dims))

    def t(self) -> Self:
        """`T`, of at most two axes."""
        if self.dim() > 2:
            raise ValueError(f"t: shape {self.shape} has over two axes; use mT or permute")
        return shape.transpose(self, None)

    def expand(self, *new: Any) -> Self:
        """`broadcast_to`, where -1 keeps a size."""
        wanted = np.ravel(sizes(new)).tolist()
        own = (-1,) * (len(wanted) - self.dim()) + self.shape
        return shape.broadcast_to(
            self, [o if n == -1 else n for n, o in zip(wanted, own, strict=False)]
        )

    def expand_as(self, other: Any) -> Self:
        """`broadcast_to` the shape of `other`."""
        return shape.broadcast_to(self, other.shape)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Self, ...]:
        """At most `chunks` parts along `dim`, of which only the last may be smaller."""
        if chunks < 1:
            raise ValueError(f"chunk: chunks must be at least 1, not {chunks}")
        length = self.shape[check_axis(dim, self.dim())]
        step = max(-(-length // chunks), 1)
        return tuple(joins.split(self, list(range(step, length, step)), dim))

    def unbind(self, dim: int = 0) -> tuple[Self, ...]:
        """Each slice along `dim`."""
        return tuple(shape.moveaxis(self, dim, 0))

    def split(self, *args: Any, **kwargs: Any) -> NoReturn:
        """An error, since PyTorch and NumPy would read its argument differently."""
        raise TypeError(
            "split: PyTorch's takes the size of a part, and NumPy's their number. Write "
            "mg.split(x, x.shape[1] // size, axis=1), or x.chunk(count, dim=1)"
        )

    # Values

    def masked_fill(self, mask: Any, value: Any) -> Self:
        """`value` where `mask` holds, and else these values."""
        if as_tensor(mask).dtype != bool:
            raise TypeError(f"masked_fill: the mask must be bool, not {as_tensor(mask).dtype}")
        return logic.where(mask, value, self)

    def index_add(self, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Self:
        """`select_add`."""
        scaled = source if is_plainly(alpha, 1) else source * alpha
        return slices.select_add(self, dim, index, scaled)

    def clone(self) -> Self:
        """`copy`."""
        return convert.copy(self)

    def cpu(self) -> Self:
        """This Variable."""
        return self

    def to(self, *targets: Any, dtype: Any = None, device: Any = None) -> Self:
        """This Variable in a dtype, or in that of another. The only device is "cpu"."""
        for target in targets:
            device, dtype = (target, dtype) if is_device(target) else (device, target)
        check_device(device)
        dtype = dtype.dtype if isinstance(dtype, Traced | np.ndarray) else dtype
        return self if dtype is None or self.dtype == dtype else convert.astype(self, dtype)

    def requires_grad_(self: Any, requires_grad: builtins.bool = True) -> Any:
        """Set `requires_grad`, and return this Variable."""
        self.requires_grad = requires_grad
        return self

    def float(self) -> Self:
        """As float32."""
        return self.to(np.float32)

    def double(self) -> Self:
        """As float64."""
        return self.to(np.float64)

    def long(self) -> Self:
        """As int64."""
        return self.to(np.int64)

    def bool(self) -> Self:
        """Whether each element is nonzero."""
        return self.to(np.bool_)
