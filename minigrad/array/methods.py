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
from minigrad.ops import arithmetic, convert, logic, products, unary
from minigrad.ops.index import find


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
        return find("abs")(self)

    def acos(self) -> Self:
        """See `mg.acos`."""
        return find("acos")(self)

    def acosh(self) -> Self:
        """See `mg.acosh`."""
        return find("acosh")(self)

    def add(self, y: Any, /) -> Self:
        """See `mg.add`."""
        return find("add")(self, y)

    def all(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.all`."""
        return (
            spellings.call(find("all"), (self, axis, keepdims), others)
            if others
            else find("all")(self, axis, keepdims)
        )

    def angle(self) -> Self:
        """See `mg.angle`."""
        return find("angle")(self)

    def any(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.any`."""
        return (
            spellings.call(find("any"), (self, axis, keepdims), others)
            if others
            else find("any")(self, axis, keepdims)
        )

    def argmax(
        self, axis: int | None = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.argmax`."""
        return (
            spellings.call(find("argmax"), (self, axis, keepdims), others)
            if others
            else find("argmax")(self, axis, keepdims)
        )

    def argmin(
        self, axis: int | None = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.argmin`."""
        return (
            spellings.call(find("argmin"), (self, axis, keepdims), others)
            if others
            else find("argmin")(self, axis, keepdims)
        )

    def argsort(
        self, axis: int = -1, descending: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.argsort`."""
        return (
            spellings.call(find("argsort"), (self, axis, descending), others)
            if others
            else find("argsort")(self, axis, descending)
        )

    def asin(self) -> Self:
        """See `mg.asin`."""
        return find("asin")(self)

    def asinh(self) -> Self:
        """See `mg.asinh`."""
        return find("asinh")(self)

    def atan(self) -> Self:
        """See `mg.atan`."""
        return find("atan")(self)

    def atanh(self) -> Self:
        """See `mg.atanh`."""
        return find("atanh")(self)

    def cbrt(self) -> Self:
        """See `mg.cbrt`."""
        return find("cbrt")(self)

    def ceil(self) -> Self:
        """See `mg.ceil`."""
        return find("ceil")(self)

    def clamp(self, min: Any | None = None, max: Any | None = None) -> Self:
        """See `mg.clamp`."""
        return find("clamp")(self, min, max)

    def cos(self) -> Self:
        """See `mg.cos`."""
        return find("cos")(self)

    def cosh(self) -> Self:
        """See `mg.cosh`."""
        return find("cosh")(self)

    def cumprod(self, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.cumprod`."""
        return (
            spellings.call(find("cumprod"), (self, axis), others)
            if others
            else find("cumprod")(self, axis)
        )

    def cumsum(self, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.cumsum`."""
        return (
            spellings.call(find("cumsum"), (self, axis), others)
            if others
            else find("cumsum")(self, axis)
        )

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        """See `mg.diagonal`."""
        return find("diagonal")(self, offset, axis1, axis2)

    def digamma(self) -> Self:
        """See `mg.digamma`."""
        return find("digamma")(self)

    def div(self, y: Any, /) -> Self:
        """See `mg.div`."""
        return find("div")(self, y)

    def elu(self, alpha: float = 1.0) -> Self:
        """See `mg.elu`."""
        return find("elu")(self, alpha)

    def erf(self) -> Self:
        """See `mg.erf`."""
        return find("erf")(self)

    def erfc(self) -> Self:
        """See `mg.erfc`."""
        return find("erfc")(self)

    def erfinv(self) -> Self:
        """See `mg.erfinv`."""
        return find("erfinv")(self)

    def exp(self) -> Self:
        """See `mg.exp`."""
        return find("exp")(self)

    def exp2(self) -> Self:
        """See `mg.exp2`."""
        return find("exp2")(self)

    def expand_dims(
        self, axis: int | tuple[int, ...] = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.expand_dims`."""
        return (
            spellings.call(find("expand_dims"), (self, axis), others)
            if others or axis is ABSENT
            else find("expand_dims")(self, axis)
        )

    def expm1(self) -> Self:
        """See `mg.expm1`."""
        return find("expm1")(self)

    def flip(self, axis: Axes = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.flip`."""
        return (
            spellings.call(find("flip"), (self, axis), others)
            if others
            else find("flip")(self, axis)
        )

    def floor(self) -> Self:
        """See `mg.floor`."""
        return find("floor")(self)

    def gammaln(self) -> Self:
        """See `mg.gammaln`."""
        return find("gammaln")(self)

    def gather(
        self, axis: int = ABSENT, index: Any = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.gather`."""
        return (
            spellings.call(find("gather"), (self, axis, index), others)
            if others or index is ABSENT
            else find("gather")(self, axis, index)
        )

    def gather_nd(self, index: Any) -> Self:
        """See `mg.gather_nd`."""
        return find("gather_nd")(self, index)

    def gelu(self, approximate: str = "none") -> Self:
        """See `mg.gelu`."""
        return find("gelu")(self, approximate)

    def hypot(self, y: Any) -> Self:
        """See `mg.hypot`."""
        return find("hypot")(self, y)

    def i0(self) -> Self:
        """See `mg.i0`."""
        return find("i0")(self)

    def i1(self) -> Self:
        """See `mg.i1`."""
        return find("i1")(self)

    def index_put(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.index_put`."""
        return (
            spellings.call(find("index_put"), (self, axis, index, values), others)
            if others or values is ABSENT
            else find("index_put")(self, axis, index, values)
        )

    def index_select(
        self, axis: int = ABSENT, index: Any = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.index_select`."""
        return (
            spellings.call(find("index_select"), (self, axis, index), others)
            if others or index is ABSENT
            else find("index_select")(self, axis, index)
        )

    def isinf(self) -> Self:
        """See `mg.isinf`."""
        return find("isinf")(self)

    def isnan(self) -> Self:
        """See `mg.isnan`."""
        return find("isnan")(self)

    def leaky_relu(self, negative_slope: float = 0.01) -> Self:
        """See `mg.leaky_relu`."""
        return find("leaky_relu")(self, negative_slope)

    def log(self) -> Self:
        """See `mg.log`."""
        return find("log")(self)

    def log10(self) -> Self:
        """See `mg.log10`."""
        return find("log10")(self)

    def log1p(self) -> Self:
        """See `mg.log1p`."""
        return find("log1p")(self)

    def log2(self) -> Self:
        """See `mg.log2`."""
        return find("log2")(self)

    def log_ndtr(self) -> Self:
        """See `mg.log_ndtr`."""
        return find("log_ndtr")(self)

    def log_sigmoid(self) -> Self:
        """See `mg.log_sigmoid`."""
        return find("log_sigmoid")(self)

    def log_softmax(self, axis: Axes = -1, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.log_softmax`."""
        return (
            spellings.call(find("log_softmax"), (self, axis), others)
            if others
            else find("log_softmax")(self, axis)
        )

    def logaddexp(self, y: Any, /) -> Self:
        """See `mg.logaddexp`."""
        return find("logaddexp")(self, y)

    def logcumsumexp(self, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.logcumsumexp`."""
        return (
            spellings.call(find("logcumsumexp"), (self, axis), others)
            if others
            else find("logcumsumexp")(self, axis)
        )

    def logit(self) -> Self:
        """See `mg.logit`."""
        return find("logit")(self)

    def logsumexp(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.logsumexp`."""
        return (
            spellings.call(find("logsumexp"), (self, axis, keepdims), others)
            if others
            else find("logsumexp")(self, axis, keepdims)
        )

    def max(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.max`."""
        return (
            spellings.call(find("max"), (self, axis, keepdims), others)
            if others
            else find("max")(self, axis, keepdims)
        )

    def maximum(self, y: Any, /) -> Self:
        """See `mg.maximum`."""
        return find("maximum")(self, y)

    def mean(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.mean`."""
        return (
            spellings.call(find("mean"), (self, axis, keepdims), others)
            if others
            else find("mean")(self, axis, keepdims)
        )

    def min(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.min`."""
        return (
            spellings.call(find("min"), (self, axis, keepdims), others)
            if others
            else find("min")(self, axis, keepdims)
        )

    def minimum(self, y: Any, /) -> Self:
        """See `mg.minimum`."""
        return find("minimum")(self, y)

    def moveaxis(self, source: int | Sequence[int], destination: int | Sequence[int]) -> Self:
        """See `mg.moveaxis`."""
        return find("moveaxis")(self, source, destination)

    def mul(self, y: Any, /) -> Self:
        """See `mg.mul`."""
        return find("mul")(self, y)

    def ndtr(self) -> Self:
        """See `mg.ndtr`."""
        return find("ndtr")(self)

    def neg(self) -> Self:
        """See `mg.neg`."""
        return find("neg")(self)

    def norm(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.norm`."""
        return (
            spellings.call(find("norm"), (self, axis, keepdims), others)
            if others
            else find("norm")(self, axis, keepdims)
        )

    def pad(self, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Self:
        """See `mg.pad`."""
        return find("pad")(self, pad_width, mode, constant_values)

    def prod(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.prod`."""
        return (
            spellings.call(find("prod"), (self, axis, keepdims), others)
            if others
            else find("prod")(self, axis, keepdims)
        )

    def reciprocal(self) -> Self:
        """See `mg.reciprocal`."""
        return find("reciprocal")(self)

    def relu(self) -> Self:
        """See `mg.relu`."""
        return find("relu")(self)

    def repeat(
        self, repeats: Any, axis: int | None = None, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.repeat`."""
        return (
            spellings.call(find("repeat"), (self, repeats, axis), others)
            if others
            else find("repeat")(self, repeats, axis)
        )

    def roll(
        self, shift: int | Sequence[int], axis: Axes = None, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.roll`."""
        return (
            spellings.call(find("roll"), (self, shift, axis), others)
            if others
            else find("roll")(self, shift, axis)
        )

    def round(self) -> Self:
        """See `mg.round`."""
        return find("round")(self)

    def rsqrt(self) -> Self:
        """See `mg.rsqrt`."""
        return find("rsqrt")(self)

    def scatter(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.scatter`."""
        return (
            spellings.call(find("scatter"), (self, axis, index, values), others)
            if others or values is ABSENT
            else find("scatter")(self, axis, index, values)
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
            spellings.call(find("scatter_add"), (self, axis, index, values), others)
            if others or values is ABSENT
            else find("scatter_add")(self, axis, index, values)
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
            spellings.call(find("scatter_max"), (self, axis, index, values), others)
            if others or values is ABSENT
            else find("scatter_max")(self, axis, index, values)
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
            spellings.call(find("scatter_min"), (self, axis, index, values), others)
            if others or values is ABSENT
            else find("scatter_min")(self, axis, index, values)
        )

    def scatter_nd(self, index: Any, values: Any, reduce: str = "assign") -> Self:
        """See `mg.scatter_nd`."""
        return find("scatter_nd")(self, index, values, reduce)

    def scatter_or(
        self,
        axis: int = ABSENT,
        index: Any = ABSENT,
        values: Any = ABSENT,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.scatter_or`."""
        return (
            spellings.call(find("scatter_or"), (self, axis, index, values), others)
            if others or values is ABSENT
            else find("scatter_or")(self, axis, index, values)
        )

    def select(
        self, axis: int = ABSENT, index: Any = ABSENT, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.select`."""
        return (
            spellings.call(find("select"), (self, axis, index), others)
            if others or index is ABSENT
            else find("select")(self, axis, index)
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
            spellings.call(find("select_add"), (self, axis, index, values), others)
            if others or values is ABSENT
            else find("select_add")(self, axis, index, values)
        )

    def sigmoid(self) -> Self:
        """See `mg.sigmoid`."""
        return find("sigmoid")(self)

    def sign(self) -> Self:
        """See `mg.sign`."""
        return find("sign")(self)

    def silu(self) -> Self:
        """See `mg.silu`."""
        return find("silu")(self)

    def sin(self) -> Self:
        """See `mg.sin`."""
        return find("sin")(self)

    def sinc(self) -> Self:
        """See `mg.sinc`."""
        return find("sinc")(self)

    def sinh(self) -> Self:
        """See `mg.sinh`."""
        return find("sinh")(self)

    def softmax(self, axis: Axes = -1, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.softmax`."""
        return (
            spellings.call(find("softmax"), (self, axis), others)
            if others
            else find("softmax")(self, axis)
        )

    def softplus(self) -> Self:
        """See `mg.softplus`."""
        return find("softplus")(self)

    def sort_with_indices(
        self, axis: int = -1, descending: bool = False, **others: Unpack[spellings.Words]
    ) -> tuple[Self, Self]:
        """See `mg.sort_with_indices`."""
        return (
            spellings.call(find("sort_with_indices"), (self, axis, descending), others)
            if others
            else find("sort_with_indices")(self, axis, descending)
        )

    def sqrt(self) -> Self:
        """See `mg.sqrt`."""
        return find("sqrt")(self)

    def square(self) -> Self:
        """See `mg.square`."""
        return find("square")(self)

    def squeeze(self, axis: Axes = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.squeeze`."""
        return (
            spellings.call(find("squeeze"), (self, axis), others)
            if others
            else find("squeeze")(self, axis)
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
            spellings.call(find("std"), (self, axis, keepdims, ddof), others)
            if others
            else find("std")(self, axis, keepdims, ddof)
        )

    def sub(self, y: Any, /) -> Self:
        """See `mg.sub`."""
        return find("sub")(self, y)

    def sum(
        self, axis: Axes = None, keepdims: bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.sum`."""
        return (
            spellings.call(find("sum"), (self, axis, keepdims), others)
            if others
            else find("sum")(self, axis, keepdims)
        )

    def svdvals(self) -> Self:
        """See `mg.svdvals`."""
        return find("svdvals")(self)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """See `mg.swapaxes`."""
        return find("swapaxes")(self, axis1, axis2)

    def take(self, index: Any, axis: int | None = None, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.take`."""
        return (
            spellings.call(find("take"), (self, index, axis), others)
            if others
            else find("take")(self, index, axis)
        )

    def tan(self) -> Self:
        """See `mg.tan`."""
        return find("tan")(self)

    def tanh(self) -> Self:
        """See `mg.tanh`."""
        return find("tanh")(self)

    def tile(self, reps: int | Sequence[int]) -> Self:
        """See `mg.tile`."""
        return find("tile")(self, reps)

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
            spellings.call(find("topk"), (self, k, axis, largest, sorted), others)
            if others
            else find("topk")(self, k, axis, largest, sorted)
        )

    def tril(self, k: int = 0, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.tril`."""
        return spellings.call(find("tril"), (self, k), others) if others else find("tril")(self, k)

    def triu(self, k: int = 0, **others: Unpack[spellings.Words]) -> Self:
        """See `mg.triu`."""
        return spellings.call(find("triu"), (self, k), others) if others else find("triu")(self, k)

    def trunc(self) -> Self:
        """See `mg.trunc`."""
        return find("trunc")(self)

    def unique(self) -> Self:
        """See `mg.unique`."""
        return find("unique")(self)

    def unique_with_counts(self) -> tuple[Self, Self, Self]:
        """See `mg.unique_with_counts`."""
        return find("unique_with_counts")(self)

    def var(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        ddof: int = 0,
        **others: Unpack[spellings.Words],
    ) -> Self:
        """See `mg.var`."""
        return (
            spellings.call(find("var"), (self, axis, keepdims, ddof), others)
            if others
            else find("var")(self, axis, keepdims, ddof)
        )

    def xlogy(self, y: Any) -> Self:
        """See `mg.xlogy`."""
        return find("xlogy")(self, y)
