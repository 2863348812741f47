"""Variable's operators and methods. Each one only calls an op."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from minigrad.autodiff.storage import Storage
from minigrad.kernels.types import Axes
from minigrad.ops import (
    activations,
    arithmetic,
    convert,
    elements,
    logic,
    order,
    products,
    reductions,
    scans,
    shape,
    slices,
    softmax,
    subscript,
    unary,
)


def _sizes(given: tuple[Any, ...]) -> Any:
    """Both f(2, 3) and f((2, 3)) mean (2, 3)."""
    return given[0] if len(given) == 1 else given


class ArrayMethods(Storage):
    """The usual functions, as methods."""

    __slots__ = ()
    __hash__ = object.__hash__  # by identity, since == compares elements

    def __add__(self, other: Any) -> Self:
        return self._intercept(arithmetic.add, (self, other))

    def __radd__(self, other: Any) -> Self:
        return self._intercept(arithmetic.add, (other, self))

    def __sub__(self, other: Any) -> Self:
        return self._intercept(arithmetic.sub, (self, other))

    def __rsub__(self, other: Any) -> Self:
        return self._intercept(arithmetic.sub, (other, self))

    def __mul__(self, other: Any) -> Self:
        return self._intercept(arithmetic.mul, (self, other))

    def __rmul__(self, other: Any) -> Self:
        return self._intercept(arithmetic.mul, (other, self))

    def __truediv__(self, other: Any) -> Self:
        return self._intercept(arithmetic.div, (self, other))

    def __rtruediv__(self, other: Any) -> Self:
        return self._intercept(arithmetic.div, (other, self))

    def __floordiv__(self, other: Any) -> Self:
        return self._intercept(arithmetic.floor_divide, (self, other))

    def __rfloordiv__(self, other: Any) -> Self:
        return self._intercept(arithmetic.floor_divide, (other, self))

    def __mod__(self, other: Any) -> Self:
        return self._intercept(arithmetic.remainder, (self, other))

    def __rmod__(self, other: Any) -> Self:
        return self._intercept(arithmetic.remainder, (other, self))

    def __pow__(self, other: Any) -> Self:
        return self._intercept(arithmetic.pow, (self, other))

    def __rpow__(self, other: Any) -> Self:
        return self._intercept(arithmetic.pow, (other, self))

    def __matmul__(self, other: Any) -> Self:
        return self._intercept(products.matmul, (self, other))

    def __rmatmul__(self, other: Any) -> Self:
        return self._intercept(products.matmul, (other, self))

    def __and__(self, other: Any) -> Self:
        return self._intercept(logic.bitwise_and, (self, other))

    def __rand__(self, other: Any) -> Self:
        return self._intercept(logic.bitwise_and, (other, self))

    def __or__(self, other: Any) -> Self:
        return self._intercept(logic.bitwise_or, (self, other))

    def __ror__(self, other: Any) -> Self:
        return self._intercept(logic.bitwise_or, (other, self))

    def __xor__(self, other: Any) -> Self:
        return self._intercept(logic.bitwise_xor, (self, other))

    def __rxor__(self, other: Any) -> Self:
        return self._intercept(logic.bitwise_xor, (other, self))

    def __lt__(self, other: Any) -> Self:
        return self._intercept(logic.less, (self, other))

    def __le__(self, other: Any) -> Self:
        return self._intercept(logic.less_equal, (self, other))

    def __gt__(self, other: Any) -> Self:
        return self._intercept(logic.greater, (self, other))

    def __ge__(self, other: Any) -> Self:
        return self._intercept(logic.greater_equal, (self, other))

    def __eq__(self, other: Any) -> Self:  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return self._intercept(logic.equal, (self, other))

    def __ne__(self, other: Any) -> Self:  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return self._intercept(logic.not_equal, (self, other))

    def __neg__(self) -> Self:
        return self._intercept(unary.neg, (self,))

    def __pos__(self) -> Self:
        return self._intercept(convert.copy, (self,))

    def __abs__(self) -> Self:
        return self._intercept(unary.abs, (self,))

    def __invert__(self) -> Self:
        return self._intercept(logic.invert, (self,))

    def __getitem__(self, key: Any) -> Self:
        return self._intercept(subscript.getitem, (self, key))

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(reductions.any(self == value))

    @property
    def T(self) -> Self:
        """The axes reversed."""
        return shape.transpose(self, None)

    @property
    def mT(self) -> Self:
        """The last two axes exchanged."""
        return shape.swapaxes(self, -1, -2)

    def reshape(self, *sizes: int | Sequence[int]) -> Self:
        """See `mg.reshape`."""
        return shape.reshape(self, _sizes(sizes))

    def transpose(self, *axes: int | Sequence[int] | None) -> Self:
        """See `mg.transpose`. As in NumPy, `axes` is a whole order; `swapaxes` exchanges two."""
        return shape.transpose(self, _sizes(axes) if axes else None)

    def flatten(self) -> Self:
        """The elements along one axis, as a copy."""
        return self.ravel().copy()

    def ravel(self) -> Self:
        """The elements along one axis."""
        return shape.reshape(self, -1)

    def astype(self, dtype: Any) -> Self:
        """The values converted to `dtype`. An integer or bool result is untracked."""
        return convert.astype(self, dtype)

    def copy(self) -> Self:
        """A copy that is on the tape, and can be assigned to without changing this Variable."""
        return convert.copy(self)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """See `mg.swapaxes`."""
        return shape.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axes = None) -> Self:
        """See `mg.squeeze`."""
        return shape.squeeze(self, axis)

    def expand_dims(self, axis: int) -> Self:
        """See `mg.expand_dims`."""
        return shape.expand_dims(self, axis)

    def broadcast_to(self, sizes: Sequence[int]) -> Self:
        """See `mg.broadcast_to`."""
        return shape.broadcast_to(self, sizes)

    def flip(self, axis: Axes = None) -> Self:
        """See `mg.flip`."""
        return shape.flip(self, axis)

    def repeat(self, repeats: Any, axis: int | None = None) -> Self:
        """See `mg.repeat`."""
        return shape.repeat(self, repeats, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        """See `mg.diagonal`."""
        return shape.diagonal(self, offset, axis1, axis2)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.sum`."""
        return reductions.sum(self, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.mean`."""
        return reductions.mean(self, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.max`."""
        return reductions.max(self, axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.min`."""
        return reductions.min(self, axis, keepdims)

    def norm(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.norm`."""
        return reductions.norm(self, axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.any`."""
        return reductions.any(self, axis, keepdims)

    def all(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.all`."""
        return reductions.all(self, axis, keepdims)

    def var(self, axis: Axes = None, keepdims: bool = False, ddof: int = 0) -> Self:
        """See `mg.var`."""
        return reductions.var(self, axis, keepdims, ddof)

    def std(self, axis: Axes = None, keepdims: bool = False, ddof: int = 0) -> Self:
        """See `mg.std`."""
        return reductions.std(self, axis, keepdims, ddof)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Self:
        """See `mg.argmax`."""
        return reductions.argmax(self, axis, keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Self:
        """See `mg.argmin`."""
        return reductions.argmin(self, axis, keepdims)

    def prod(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.prod`."""
        return scans.prod(self, axis, keepdims)

    def logsumexp(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """See `mg.logsumexp`."""
        return softmax.logsumexp(self, axis, keepdims)

    def cumsum(self, axis: int | None = None) -> Self:
        """See `mg.cumsum`."""
        return scans.cumsum(self, axis)

    def cumprod(self, axis: int | None = None) -> Self:
        """See `mg.cumprod`."""
        return scans.cumprod(self, axis)

    def softmax(self, axis: Axes = -1) -> Self:
        """See `mg.softmax`."""
        return softmax.softmax(self, axis)

    def log_softmax(self, axis: Axes = -1) -> Self:
        """See `mg.log_softmax`."""
        return softmax.log_softmax(self, axis)

    def abs(self) -> Self:
        """See `mg.abs`."""
        return unary.abs(self)

    def sign(self) -> Self:
        """See `mg.sign`."""
        return unary.sign(self)

    def square(self) -> Self:
        """See `mg.square`."""
        return unary.square(self)

    def sqrt(self) -> Self:
        """See `mg.sqrt`."""
        return unary.sqrt(self)

    def rsqrt(self) -> Self:
        """See `mg.rsqrt`."""
        return unary.rsqrt(self)

    def exp(self) -> Self:
        """See `mg.exp`."""
        return unary.exp(self)

    def expm1(self) -> Self:
        """See `mg.expm1`."""
        return unary.expm1(self)

    def log(self) -> Self:
        """See `mg.log`."""
        return unary.log(self)

    def log1p(self) -> Self:
        """See `mg.log1p`."""
        return unary.log1p(self)

    def sin(self) -> Self:
        """See `mg.sin`."""
        return unary.sin(self)

    def cos(self) -> Self:
        """See `mg.cos`."""
        return unary.cos(self)

    def tanh(self) -> Self:
        """See `mg.tanh`."""
        return unary.tanh(self)

    def floor(self) -> Self:
        """See `mg.floor`."""
        return unary.floor(self)

    def ceil(self) -> Self:
        """See `mg.ceil`."""
        return unary.ceil(self)

    def round(self) -> Self:
        """See `mg.round`."""
        return unary.round(self)

    def relu(self) -> Self:
        """See `mg.relu`."""
        return activations.relu(self)

    def sigmoid(self) -> Self:
        """See `mg.sigmoid`."""
        return activations.sigmoid(self)

    def silu(self) -> Self:
        """See `mg.silu`."""
        return activations.silu(self)

    def softplus(self) -> Self:
        """See `mg.softplus`."""
        return activations.softplus(self)

    def gelu(self, approximate: str = "none") -> Self:
        """See `mg.gelu`."""
        return activations.gelu(self, approximate)

    def pow(self, exponent: Any) -> Self:
        """See `mg.pow`."""
        return arithmetic.pow(self, exponent)

    def clamp(self, min: Any = None, max: Any = None) -> Self:
        """See `mg.clamp`."""
        return arithmetic.clamp(self, min, max)

    def matmul(self, other: Any) -> Self:
        """See `mg.matmul`."""
        return products.matmul(self, other)

    def take(self, index: Any, axis: int | None = None) -> Self:
        """See `mg.take`."""
        return slices.take(self, index, axis)

    def select(self, axis: int, index: Any) -> Self:
        """See `mg.select`."""
        return slices.select(self, axis, index)

    def select_add(self, axis: int, index: Any, values: Any) -> Self:
        """See `mg.select_add`."""
        return slices.select_add(self, axis, index, values)

    def gather(self, axis: int, index: Any) -> Self:
        """See `mg.gather`."""
        return elements.gather(self, axis, index)

    def scatter(self, axis: int, index: Any, values: Any) -> Self:
        """See `mg.scatter`."""
        return elements.scatter(self, axis, index, values)

    def scatter_add(self, axis: int, index: Any, values: Any) -> Self:
        """See `mg.scatter_add`."""
        return elements.scatter_add(self, axis, index, values)

    def sort(self, axis: int = -1, descending: bool = False) -> Self:
        """See `mg.sort`."""
        return order.sort(self, axis, descending)

    def argsort(self, axis: int = -1, descending: bool = False) -> Self:
        """See `mg.argsort`."""
        return order.argsort(self, axis, descending)

    def topk(
        self, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
    ) -> tuple[Self, Self]:
        """See `mg.topk`."""
        return order.topk(self, k, axis, largest, sorted)
