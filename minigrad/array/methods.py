"""Variable's operators and methods.

Generated from the ops by `python -m tests.ops.generate`.
"""

import operator
from collections.abc import Sequence
from typing import Any, Self, Unpack

from minigrad.array.operands import FAMILIAR, is_data
from minigrad.core import spellings
from minigrad.core.layers import Traced, first_hook
from minigrad.core.spellings import ABSENT
from minigrad.kernels.types import Axes
from minigrad.ops import (
    activations,
    arithmetic,
    complex_parts,
    convert,
    coordinates,
    decompositions,
    elements,
    logic,
    order,
    products,
    reductions,
    scans,
    shape,
    slices,
    softmax,
    special,
    unary,
)


class OpMethods(Traced):
    """Each operator calls an op, and each function whose first argument is `x` is a method."""

    __slots__ = ()
    __hash__ = object.__hash__  # by identity, since == compares elements

    def __add__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.add, (self, other))
        return NotImplemented

    def __sub__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.sub, (self, other))
        return NotImplemented

    def __mul__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.mul, (self, other))
        return NotImplemented

    def __truediv__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.div, (self, other))
        return NotImplemented

    def __floordiv__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.floor_divide, (self, other))
        return NotImplemented

    def __mod__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.remainder, (self, other))
        return NotImplemented

    def __pow__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.pow, (self, other))
        return NotImplemented

    def __matmul__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return products.matmul(self, other)
        return NotImplemented

    def __and__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.bitwise_and, (self, other))
        return NotImplemented

    def __or__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.bitwise_or, (self, other))
        return NotImplemented

    def __xor__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.bitwise_xor, (self, other))
        return NotImplemented

    def __lt__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.less, (self, other))
        return (
            operator.lt(convert.stop_gradient(self), other)
            if self.requires_grad
            else NotImplemented
        )

    def __le__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.less_equal, (self, other))
        return (
            operator.le(convert.stop_gradient(self), other)
            if self.requires_grad
            else NotImplemented
        )

    def __gt__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.greater, (self, other))
        return (
            operator.gt(convert.stop_gradient(self), other)
            if self.requires_grad
            else NotImplemented
        )

    def __ge__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.greater_equal, (self, other))
        return (
            operator.ge(convert.stop_gradient(self), other)
            if self.requires_grad
            else NotImplemented
        )

    def __eq__(self, other: Any) -> Self:  # type: ignore[override]
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.equal, (self, other))
        return (
            operator.eq(convert.stop_gradient(self), other)
            if self.requires_grad
            else NotImplemented
        )

    def __ne__(self, other: Any) -> Self:  # type: ignore[override]
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.not_equal, (self, other))
        return (
            operator.ne(convert.stop_gradient(self), other)
            if self.requires_grad
            else NotImplemented
        )

    def __radd__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.add, (other, self))
        return NotImplemented

    def __rsub__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.sub, (other, self))
        return NotImplemented

    def __rmul__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.mul, (other, self))
        return NotImplemented

    def __rtruediv__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.div, (other, self))
        return NotImplemented

    def __rfloordiv__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.floor_divide, (other, self))
        return NotImplemented

    def __rmod__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.remainder, (other, self))
        return NotImplemented

    def __rpow__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(arithmetic.pow, (other, self))
        return NotImplemented

    def __rmatmul__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return products.matmul(other, self)
        return NotImplemented

    def __rand__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.bitwise_and, (other, self))
        return NotImplemented

    def __ror__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.bitwise_or, (other, self))
        return NotImplemented

    def __rxor__(self, other: Any) -> Self:
        if isinstance(other, FAMILIAR) or is_data(other):
            return first_hook().process(logic.bitwise_xor, (other, self))
        return NotImplemented

    def __neg__(self) -> Self:
        return first_hook().process(unary.neg, (self,))

    def __pos__(self) -> Self:
        return first_hook().process(convert.copy, (self,))

    def __abs__(self) -> Self:
        return first_hook().process(unary.abs, (self,))

    def __invert__(self) -> Self:
        return first_hook().process(logic.invert, (self,))

    def abs(self) -> Self:
        """See `mg.abs`."""
        return unary.abs(self)

    def acos(self) -> Self:
        """See `mg.acos`."""
        return unary.acos(self)

    def acosh(self) -> Self:
        """See `mg.acosh`."""
        return unary.acosh(self)

    def add(self, y: Any, /) -> Self:
        """See `mg.add`."""
        return arithmetic.add(self, y)

    def all(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.all`."""
        return (
            spellings.call(reductions.all, (self, axis, keepdims), others)
            if others
            else reductions.all(self, axis, keepdims)
        )

    def angle(self) -> Self:
        """See `mg.angle`."""
        return complex_parts.angle(self)

    def any(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.any`."""
        return (
            spellings.call(reductions.any, (self, axis, keepdims), others)
            if others
            else reductions.any(self, axis, keepdims)
        )

    def argmax(
        self, axis: int | None = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.argmax`."""
        return (
            spellings.call(reductions.argmax, (self, axis, keepdims), others)
            if others
            else reductions.argmax(self, axis, keepdims)
        )

    def argmin(
        self, axis: int | None = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.argmin`."""
        return (
            spellings.call(reductions.argmin, (self, axis, keepdims), others)
            if others
            else reductions.argmin(self, axis, keepdims)
        )

    def argsort(
        self, axis: int = -1, descending: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.argsort`."""
        return (
            spellings.call(order.argsort, (self, axis, descending), others)
            if others
            else order.argsort(self, axis, descending)
        )

    def asin(self) -> Self:
        """See `mg.asin`."""
        return unary.asin(self)

    def asinh(self) -> Self:
        """See `mg.asinh`."""
        return unary.asinh(self)

    def atan(self) -> Self:
        """See `mg.atan`."""
        return unary.atan(self)

    def atanh(self) -> Self:
        """See `mg.atanh`."""
        return unary.atanh(self)

    def cbrt(self) -> Self:
        """See `mg.cbrt`."""
        return unary.cbrt(self)

    def ceil(self) -> Self:
        """See `mg.ceil`."""
        return unary.ceil(self)

    def clamp(self, min: Any | None = None, max: Any | None = None) -> Self:
        """See `mg.clamp`."""
        return arithmetic.clamp(self, min, max)

    def conj(self) -> Self:
        """See `mg.conj`."""
        return complex_parts.conj(self)

    def cos(self) -> Self:
        """See `mg.cos`."""
        return unary.cos(self)

    def cosh(self) -> Self:
        """See `mg.cosh`."""
        return unary.cosh(self)

    def cumprod(self, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.cumprod`."""
        return (
            spellings.call(scans.cumprod, (self, axis), others)
            if others
            else scans.cumprod(self, axis)
        )

    def cumsum(self, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.cumsum`."""
        return (
            spellings.call(scans.cumsum, (self, axis), others)
            if others
            else scans.cumsum(self, axis)
        )

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        """See `mg.diagonal`."""
        return shape.diagonal(self, offset, axis1, axis2)

    def digamma(self) -> Self:
        """See `mg.digamma`."""
        return special.digamma(self)

    def div(self, y: Any, /) -> Self:
        """See `mg.div`."""
        return arithmetic.div(self, y)

    def elu(self, alpha: float = 1.0) -> Self:
        """See `mg.elu`."""
        return activations.elu(self, alpha)

    def erf(self) -> Self:
        """See `mg.erf`."""
        return unary.erf(self)

    def erfc(self) -> Self:
        """See `mg.erfc`."""
        return special.erfc(self)

    def erfinv(self) -> Self:
        """See `mg.erfinv`."""
        return special.erfinv(self)

    def exp(self) -> Self:
        """See `mg.exp`."""
        return unary.exp(self)

    def exp2(self) -> Self:
        """See `mg.exp2`."""
        return unary.exp2(self)

    def expand_dims(
        self, axis: int | tuple[int, ...] = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.expand_dims`."""
        return (
            spellings.call(shape.expand_dims, (self, axis), others)
            if others or axis is ABSENT
            else shape.expand_dims(self, axis)
        )

    def expm1(self) -> Self:
        """See `mg.expm1`."""
        return unary.expm1(self)

    def flip(self, axis: Axes = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.flip`."""
        return (
            spellings.call(shape.flip, (self, axis), others) if others else shape.flip(self, axis)
        )

    def floor(self) -> Self:
        """See `mg.floor`."""
        return unary.floor(self)

    def gammaln(self) -> Self:
        """See `mg.gammaln`."""
        return special.gammaln(self)

    def gather(
        self, axis: int = ABSENT, index: Any = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.gather`."""
        return (
            spellings.call(elements.gather, (self, axis, index), others)
            if others or index is ABSENT
            else elements.gather(self, axis, index)
        )

    def gather_nd(self, index: Any) -> Self:
        """See `mg.gather_nd`."""
        return coordinates.gather_nd(self, index)

    def gelu(self, approximate: str = "none") -> Self:
        """See `mg.gelu`."""
        return activations.gelu(self, approximate)

    def hypot(self, y: Any) -> Self:
        """See `mg.hypot`."""
        return special.hypot(self, y)

    def i0(self) -> Self:
        """See `mg.i0`."""
        return special.i0(self)

    def i1(self) -> Self:
        """See `mg.i1`."""
        return special.i1(self)

    def index_put(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.index_put`."""
        return (
            spellings.call(slices.index_put, (self, axis, index, values), others)
            if others or values is ABSENT
            else slices.index_put(self, axis, index, values)
        )

    def index_select(
        self, axis: int = ABSENT, index: Any = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.index_select`."""
        return (
            spellings.call(slices.index_select, (self, axis, index), others)
            if others or index is ABSENT
            else slices.index_select(self, axis, index)
        )

    def isinf(self) -> Self:
        """See `mg.isinf`."""
        return logic.isinf(self)

    def isnan(self) -> Self:
        """See `mg.isnan`."""
        return logic.isnan(self)

    def leaky_relu(self, negative_slope: float = 0.01) -> Self:
        """See `mg.leaky_relu`."""
        return activations.leaky_relu(self, negative_slope)

    def log(self) -> Self:
        """See `mg.log`."""
        return unary.log(self)

    def log10(self) -> Self:
        """See `mg.log10`."""
        return unary.log10(self)

    def log1p(self) -> Self:
        """See `mg.log1p`."""
        return unary.log1p(self)

    def log2(self) -> Self:
        """See `mg.log2`."""
        return unary.log2(self)

    def log_ndtr(self) -> Self:
        """See `mg.log_ndtr`."""
        return special.log_ndtr(self)

    def log_sigmoid(self) -> Self:
        """See `mg.log_sigmoid`."""
        return activations.log_sigmoid(self)

    def log_softmax(self, axis: Axes = -1, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.log_softmax`."""
        return (
            spellings.call(softmax.log_softmax, (self, axis), others)
            if others
            else softmax.log_softmax(self, axis)
        )

    def logaddexp(self, y: Any, /) -> Self:
        """See `mg.logaddexp`."""
        return arithmetic.logaddexp(self, y)

    def logcumsumexp(self, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.logcumsumexp`."""
        return (
            spellings.call(special.logcumsumexp, (self, axis), others)
            if others
            else special.logcumsumexp(self, axis)
        )

    def logit(self) -> Self:
        """See `mg.logit`."""
        return special.logit(self)

    def logsumexp(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.logsumexp`."""
        return (
            spellings.call(softmax.logsumexp, (self, axis, keepdims), others)
            if others
            else softmax.logsumexp(self, axis, keepdims)
        )

    def max(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.max`."""
        return (
            spellings.call(reductions.max, (self, axis, keepdims), others)
            if others
            else reductions.max(self, axis, keepdims)
        )

    def maximum(self, y: Any, /) -> Self:
        """See `mg.maximum`."""
        return arithmetic.maximum(self, y)

    def mean(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.mean`."""
        return (
            spellings.call(reductions.mean, (self, axis, keepdims), others)
            if others
            else reductions.mean(self, axis, keepdims)
        )

    def min(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.min`."""
        return (
            spellings.call(reductions.min, (self, axis, keepdims), others)
            if others
            else reductions.min(self, axis, keepdims)
        )

    def minimum(self, y: Any, /) -> Self:
        """See `mg.minimum`."""
        return arithmetic.minimum(self, y)

    def moveaxis(self, source: int | Sequence[int], destination: int | Sequence[int]) -> Self:
        """See `mg.moveaxis`."""
        return shape.moveaxis(self, source, destination)

    def mul(self, y: Any, /) -> Self:
        """See `mg.mul`."""
        return arithmetic.mul(self, y)

    def ndtr(self) -> Self:
        """See `mg.ndtr`."""
        return special.ndtr(self)

    def neg(self) -> Self:
        """See `mg.neg`."""
        return unary.neg(self)

    def norm(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.norm`."""
        return (
            spellings.call(reductions.norm, (self, axis, keepdims), others)
            if others
            else reductions.norm(self, axis, keepdims)
        )

    def pad(self, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Self:
        """See `mg.pad`."""
        return shape.pad(self, pad_width, mode, constant_values)

    def prod(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.prod`."""
        return (
            spellings.call(scans.prod, (self, axis, keepdims), others)
            if others
            else scans.prod(self, axis, keepdims)
        )

    def reciprocal(self) -> Self:
        """See `mg.reciprocal`."""
        return unary.reciprocal(self)

    def relu(self) -> Self:
        """See `mg.relu`."""
        return activations.relu(self)

    def repeat(
        self, repeats: Any, axis: int | None = None, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.repeat`."""
        return (
            spellings.call(shape.repeat, (self, repeats, axis), others)
            if others
            else shape.repeat(self, repeats, axis)
        )

    def roll(
        self, shift: int | Sequence[int], axis: Axes = None, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.roll`."""
        return (
            spellings.call(shape.roll, (self, shift, axis), others)
            if others
            else shape.roll(self, shift, axis)
        )

    def round(self) -> Self:
        """See `mg.round`."""
        return unary.round(self)

    def rsqrt(self) -> Self:
        """See `mg.rsqrt`."""
        return unary.rsqrt(self)

    def scatter(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.scatter`."""
        return (
            spellings.call(elements.scatter, (self, axis, index, values), others)
            if others or values is ABSENT
            else elements.scatter(self, axis, index, values)
        )

    def scatter_add(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.scatter_add`."""
        return (
            spellings.call(elements.scatter_add, (self, axis, index, values), others)
            if others or values is ABSENT
            else elements.scatter_add(self, axis, index, values)
        )

    def scatter_max(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.scatter_max`."""
        return (
            spellings.call(elements.scatter_max, (self, axis, index, values), others)
            if others or values is ABSENT
            else elements.scatter_max(self, axis, index, values)
        )

    def scatter_min(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.scatter_min`."""
        return (
            spellings.call(elements.scatter_min, (self, axis, index, values), others)
            if others or values is ABSENT
            else elements.scatter_min(self, axis, index, values)
        )

    def scatter_nd(self, index: Any, values: Any, reduce: str = "assign") -> Self:
        """See `mg.scatter_nd`."""
        return coordinates.scatter_nd(self, index, values, reduce)

    def scatter_or(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.scatter_or`."""
        return (
            spellings.call(elements.scatter_or, (self, axis, index, values), others)
            if others or values is ABSENT
            else elements.scatter_or(self, axis, index, values)
        )

    def select(
        self, axis: int = ABSENT, index: Any = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.select`."""
        return (
            spellings.call(slices.select, (self, axis, index), others)
            if others or index is ABSENT
            else slices.select(self, axis, index)
        )

    def select_add(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.select_add`."""
        return (
            spellings.call(slices.select_add, (self, axis, index, values), others)
            if others or values is ABSENT
            else slices.select_add(self, axis, index, values)
        )

    def sigmoid(self) -> Self:
        """See `mg.sigmoid`."""
        return activations.sigmoid(self)

    def sign(self) -> Self:
        """See `mg.sign`."""
        return unary.sign(self)

    def silu(self) -> Self:
        """See `mg.silu`."""
        return activations.silu(self)

    def sin(self) -> Self:
        """See `mg.sin`."""
        return unary.sin(self)

    def sinc(self) -> Self:
        """See `mg.sinc`."""
        return special.sinc(self)

    def sinh(self) -> Self:
        """See `mg.sinh`."""
        return unary.sinh(self)

    def softmax(self, axis: Axes = -1, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.softmax`."""
        return (
            spellings.call(softmax.softmax, (self, axis), others)
            if others
            else softmax.softmax(self, axis)
        )

    def softplus(self) -> Self:
        """See `mg.softplus`."""
        return activations.softplus(self)

    def sort(
        self, axis: int = -1, descending: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.sort`."""
        return (
            spellings.call(order.sort, (self, axis, descending), others)
            if others
            else order.sort(self, axis, descending)
        )

    def sort_with_indices(
        self, axis: int = -1, descending: bool = False, **others: Unpack[spellings.Words]
    ) -> tuple[Self, Self]:
        """See `mg.sort_with_indices`."""
        return (
            spellings.call(order.sort_with_indices, (self, axis, descending), others)
            if others
            else order.sort_with_indices(self, axis, descending)
        )

    def sqrt(self) -> Self:
        """See `mg.sqrt`."""
        return unary.sqrt(self)

    def square(self) -> Self:
        """See `mg.square`."""
        return unary.square(self)

    def squeeze(self, axis: Axes = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.squeeze`."""
        return (
            spellings.call(shape.squeeze, (self, axis), others)
            if others
            else shape.squeeze(self, axis)
        )

    def std(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        ddof: int = 0,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.std`."""
        return (
            spellings.call(reductions.std, (self, axis, keepdims, ddof), others)
            if others
            else reductions.std(self, axis, keepdims, ddof)
        )

    def sub(self, y: Any, /) -> Self:
        """See `mg.sub`."""
        return arithmetic.sub(self, y)

    def sum(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.sum`."""
        return (
            spellings.call(reductions.sum, (self, axis, keepdims), others)
            if others
            else reductions.sum(self, axis, keepdims)
        )

    def svdvals(self) -> Self:
        """See `mg.svdvals`."""
        return decompositions.svdvals(self)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """See `mg.swapaxes`."""
        return shape.swapaxes(self, axis1, axis2)

    def take(self, index: Any, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.take`."""
        return (
            spellings.call(slices.take, (self, index, axis), others)
            if others
            else slices.take(self, index, axis)
        )

    def tan(self) -> Self:
        """See `mg.tan`."""
        return unary.tan(self)

    def tanh(self) -> Self:
        """See `mg.tanh`."""
        return unary.tanh(self)

    def tile(self, reps: int | Sequence[int]) -> Self:
        """See `mg.tile`."""
        return shape.tile(self, reps)

    def topk(
        self,
        k: int,
        axis: int = -1,
        largest: bool = True,
        sorted: bool = True,
        **others: Unpack[spellings.Words],
    ) -> tuple[Self, Self]:
        """See `mg.topk`."""
        return (
            spellings.call(order.topk, (self, k, axis, largest, sorted), others)
            if others
            else order.topk(self, k, axis, largest, sorted)
        )

    def tril(self, k: int = 0, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.tril`."""
        return spellings.call(shape.tril, (self, k), others) if others else shape.tril(self, k)

    def triu(self, k: int = 0, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.triu`."""
        return spellings.call(shape.triu, (self, k), others) if others else shape.triu(self, k)

    def trunc(self) -> Self:
        """See `mg.trunc`."""
        return unary.trunc(self)

    def unique(self) -> Self:
        """See `mg.unique`."""
        return order.unique(self)

    def unique_with_counts(self) -> tuple[Self, Self, Self]:
        """See `mg.unique_with_counts`."""
        return order.unique_with_counts(self)

    def var(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        ddof: int = 0,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.var`."""
        return (
            spellings.call(reductions.var, (self, axis, keepdims, ddof), others)
            if others
            else reductions.var(self, axis, keepdims, ddof)
        )

    def xlogy(self, y: Any) -> Self:
        """See `mg.xlogy`."""
        return special.xlogy(self, y)
