"""Special functions, with SciPy's kernels."""

import math
from typing import Any

import numpy as np

from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.addressing import check_axis
from minigrad.kernels.packages import needed
from minigrad.kernels.types import Array
from minigrad.ops.arithmetic import logaddexp
from minigrad.ops.convert import rounds_once
from minigrad.ops.joins import along, concatenate
from minigrad.ops.logic import isinf, where
from minigrad.ops.traits import composite, internal, real_function
from minigrad.ops.unary import exp, log, log1p, sign

_ROOT_PI = math.sqrt(math.pi)


def _scipy(name: str, *args: Any) -> Array:
    return np.asarray(getattr(needed("scipy.special"), name)(*args), args[-1].dtype)


@real_function
def gammaln(x: Array) -> Array:
    """log |Γ(x)|."""
    return _scipy("gammaln", x)


gammaln.backward(x=lambda g, x: g * digamma(x))


@real_function
def digamma(x: Array) -> Array:
    """The derivative of `gammaln`."""
    return _scipy("psi", x)


digamma.backward(x=lambda g, x: g * polygamma(1, x))


@real_function
def polygamma(n: int, x: Array) -> Array:
    """The `n`th derivative of `digamma`."""
    if np.any(np.asarray(n) < 0) or np.asarray(n).dtype.kind not in "iu":
        raise ValueError(f"n must be a whole number from 0 up, not {n}")
    return _scipy("polygamma", np.asarray(n, np.int64), x)


polygamma.backward(x=lambda g, n, x: g * polygamma(np.add(n, 1), x))


@real_function
def betaln(a: Array, b: Array) -> Array:
    """log |B(a, b)|."""
    return _scipy("betaln", a, b)


betaln.backward(
    a=lambda g, a, b: g * (digamma(a) - digamma(a + b)),
    b=lambda g, a, b: g * (digamma(b) - digamma(a + b)),
)


@internal
@real_function
def gamma(x: Array) -> Array:
    """Γ(x)."""
    return _scipy("gamma", x)


gamma.backward(x=lambda g, x, out: g * out * digamma(x))


@internal
@real_function
def gammainc(a: Array, x: Array, upper: bool = False) -> Array:
    """The regularised incomplete gamma function, below `x` or above it. Only `x` has a rule."""
    return _scipy("gammaincc" if upper else "gammainc", a, x)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return where(isinf(x) | isinf(a), 0, exp(xlogy(a - 1, x) - x - gammaln(a * 1.0)))


gammainc.backward(x=lambda g, a, x, upper: (-g if upper else g) * _gamma_density(a, x))


@internal
@real_function
def betainc(a: Array, b: Array, x: Array) -> Array:
    """The regularised incomplete beta function. Only `x` has a rule."""
    return _scipy("betainc", a, b, x)


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    logs = xlogy(a - 1, x) + (b - 1) * log1p(-where(b == 1, 0, x))
    return where(isinf(a) | isinf(b), 0, exp(logs - betaln(a, b)))


betainc.backward(x=lambda g, a, b, x: g * _beta_density(a, b, x))


@real_function
def erfc(x: Array) -> Array:
    """1 - erf(x), accurate where that is small."""
    return _scipy("erfc", x)


erfc.backward(x=lambda g, x: g * exp(-x * x) * (-2 / _ROOT_PI))


@internal
@real_function
def erfcx(x: Array, order: int = 0) -> Array:
    """exp(x²)·erfc(x), or its derivative of that `order`."""
    y = x.astype(np.float64)
    before, found = np.asarray(-1 / _ROOT_PI), _scipy("erfcx", y)
    with np.errstate(all="ignore"):
        for n in range(order):
            before, found = found, np.asarray(2 * y * found + 2 * max(n, 1) * before)
        if order:  # far out, that recurrence cancels, so use the asymptotic series
            terms = [math.perm(2 * k + order, k + order) / (-4) ** k for k in range(20)]
            far = -1 / y[y > 10]
            found[y > 10] = np.polyval(terms[::-1], far * far) * far ** (order + 1) / -_ROOT_PI
    return found.astype(x.dtype)


erfcx.backward(x=lambda g, x, order: g * erfcx(x, order + 1))


@real_function
def erfinv(x: Array) -> Array:
    """The inverse of `erf`."""
    return _scipy("erfinv", x)


erfinv.backward(x=lambda g, out: g * exp(out * out) * (_ROOT_PI / 2))


@internal
@real_function
def erfcinv(x: Array) -> Array:
    """The inverse of `erfc`."""
    return _scipy("erfcinv", x)


erfcinv.backward(x=lambda g, out: g * exp(out * out) * (-_ROOT_PI / 2))


@real_function
def ndtr(x: Array) -> Array:
    """Φ(x), the normal distribution function."""
    return _scipy("ndtr", x)


ndtr.backward(x=lambda g, x: g * exp(-0.5 * x * x) / math.sqrt(2 * math.pi))


@real_function
def log_ndtr(x: Array) -> Array:
    """log Φ(x), accurate far into the tail."""
    return _scipy("log_ndtr", x)


def _normal_hazard(x: Tensor) -> Tensor:
    """Φ'(x) / Φ(x). Each form is kept from where it would overflow."""
    left, right = where(x < 0, x, 0), where(x < 0, 0, x)
    on_the_right = exp(-0.5 * right * right) / (2 * ndtr(right))
    return where(x < 0, 1 / erfcx(left * -math.sqrt(0.5)), on_the_right) * math.sqrt(2 / math.pi)


log_ndtr.backward(x=lambda g, x: g * _normal_hazard(x))


@real_function
def logit(x: Array) -> Array:
    """log(x / (1 - x)), the inverse of `sigmoid`."""
    return _scipy("logit", x)


logit.backward(x=lambda g, x: g / (x * (1 - x)))


@real_function
def xlogy(x: Array, y: Array) -> Array:
    """x·log(y), and 0 where `x` is 0."""
    return _scipy("xlogy", x, y)


xlogy.backward(
    x=lambda g, y: g * log(y), y=lambda g, x, y: g * x / where((x == 0) & (y == 0), 1, y)
)


@internal
@real_function
def bessel(kind: str, order: float, x: Array) -> Array:
    """The Bessel function "jv", "yv" or "iv"; or "ive", which is "iv" over exp(|x|)."""
    return _scipy(kind, order, x)


def _bessel_slope(kind: str, order: float, x: Tensor) -> Tensor:
    below, above = bessel(kind, order - 1.0, x), bessel(kind, order + 1.0, x)
    slope = 0.5 * (below + above if kind.startswith("iv") else below - above)
    return slope - sign(x) * bessel(kind, order, x) if kind == "ive" else slope


bessel.backward(x=lambda g, kind, order, x: g * _bessel_slope(kind, order, x))


@composite
def i0(x: Tensor) -> Tensor:
    """The modified Bessel function of order 0."""
    return bessel("iv", 0, x)


@composite
def i1(x: Tensor) -> Tensor:
    """The modified Bessel function of order 1."""
    return bessel("iv", 1, x)


@real_function
def hypot(x: Array, y: Array) -> Array:
    """sqrt(x² + y²), without overflow. The gradient at the origin is 0."""
    return np.hypot(x, y)


hypot.backward(
    x=lambda g, x, out: g * (x / where(out == 0, np.inf, out)),
    y=lambda g, y, out: g * (y / where(out == 0, np.inf, out)),
)
hypot.rules.kinks = dict.fromkeys("xy", lambda out: out == 0)
hypot.rules.is_flat_on_kinks = True


@real_function
def atan2(y: Array, x: Array) -> Array:
    """The angle of the point (x, y)."""
    return np.arctan2(y, x)


atan2.backward(
    y=lambda g, y, x: g * (x / hypot(x, y)) / hypot(x, y),
    x=lambda g, y, x: -g * (y / hypot(x, y)) / hypot(x, y),
)


@internal
@real_function
def sinc_derivative(x: Array, order: int) -> Array:
    """A derivative of `sinc`. Near 0 the closed form cancels, so there it is a series."""
    y = np.pi * x.astype(np.float64)
    near, far = np.where(abs(y) < 2, y, 0), np.where(abs(y) < 2, 2, y)
    closed = np.sin(far) / far
    for n in range(1, order + 1):
        closed = ((np.sin, np.cos)[n % 2](far) * (-1) ** (n // 2) - n * closed) / far
    terms = range(order + order % 2, order + 30, 2)
    series = sum(
        near ** (k - order) * ((-1) ** (k // 2) / (k + 1) / math.factorial(k - order))
        for k in terms
    )
    return (np.pi**order * np.where(abs(y) < 2, series, closed)).astype(x.dtype)


sinc_derivative.backward(x=lambda g, x, order: g * sinc_derivative(x, order + 1))


@composite
def sinc(x: Tensor) -> Tensor:
    """sin(πx) / (πx), and 1 at 0."""
    return sinc_derivative(x, 0)


@composite
@rounds_once
def logcumsumexp(x: Tensor, axis: int | None = None) -> Tensor:
    """log(cumsum(exp(x))) along `axis`, or of `x` flattened, without overflow."""
    x = logaddexp(as_tensor(x), -np.inf)
    x, axis = (x.reshape(-1), 0) if axis is None or not x.ndim else (x, check_axis(axis, x.ndim))
    reach = 1
    while reach < x.shape[axis]:  # each round doubles the run that an element has summed
        later = logaddexp(x[along(axis, slice(reach, None))], x[along(axis, slice(-reach))])
        x, reach = concatenate([x[along(axis, slice(reach))], later], axis), 2 * reach
    return x
