"""What each elementwise job does to vectors. No branch is taken, and no library is called."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.compiler.native.llvm import Register
from minigrad.kernels import normal

_LN2 = 0.693359375, -2.121944400546905827679e-4  # in two parts, the first of few bits


def _integers(x: Register) -> Any:
    return np.dtype(f"i{x.dtype.itemsize}")


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.times_plus(x, coefficient)
    return total


def _split(x: Register) -> tuple[Register, Register]:
    """The integer n and the small m for which exp(x) = 2ⁿ·(1 + m)."""
    rounder = x.like(1.5 * 2 ** np.finfo(x.dtype).nmant)  # adding it leaves n in the low bits
    rounded = x.times_plus(1 / math.log(2), rounder)
    n = rounded - rounder
    r = n.times_plus(-_LN2[1], n.times_plus(-_LN2[0], x))
    series = [1 / math.factorial(k) for k in range(7 if x.dtype.itemsize == 4 else 13, 1, -1)]
    whole = rounded.reinterpret(_integers(x)) - rounder.reinterpret(_integers(x))
    return whole, (r * r).times_plus(_polynomial(r, series), r)


def _two_to(n: Register, dtype: Any) -> Register:
    limits = np.finfo(dtype)
    return ((n + (limits.maxexp - 1)) << limits.nmant).reinterpret(dtype)


def _exp(x: Register) -> Register:
    low, high = (-104, 89) if x.dtype.itemsize == 4 else (-746, 710)
    vanishes = x < low  # working that out through the subnormals would be slow
    n, m = _split(vanishes.choose(0, (x > high).choose(high, x)))
    half = n >> 1  # 2ⁿ in two factors reaches infinity and the subnormals
    return vanishes.choose(0, (m + 1) * _two_to(half, x.dtype) * _two_to(n - half, x.dtype))


def _tanh(x: Register) -> Register:
    """expm1(2x) / (expm1(2x) + 2), which stays accurate near 0."""
    size = abs(x)
    n, m = _split((size > 20).choose(40, size + size))
    scale = _two_to(n, x.dtype)
    rise = scale.times_plus(m, scale - 1)
    return (rise / (rise + 2)).call("copysign", x)


def _log(x: Register) -> Register:
    """With x = 2ⁿ·m and m near 1, log(m) is the series of 2·atanh((m - 1) / (m + 1))."""
    limits, integers = np.finfo(x.dtype), _integers(x)
    is_tiny = x < limits.tiny
    bits = is_tiny.choose(x * 2.0**60, x).reinterpret(integers)
    whole = (bits - x.like(math.sqrt(0.5)).reinterpret(integers)) >> limits.nmant
    m = (bits - (whole << limits.nmant)).reinterpret(x.dtype)
    n = whole.astype(np.dtype(np.int32)).astype(x.dtype) - is_tiny.choose(x.like(60), 0)
    s = (m - 1) / (m + 1)
    series = [2 / k for k in range(9 if x.dtype.itemsize == 4 else 21, 0, -2)]
    out = n.times_plus(_LN2[0], n.times_plus(_LN2[1], s * _polynomial(s * s, series)))
    unusual = (x == 0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(out, unusual)


def _tail_factors(x: Register) -> tuple[Register, Register, Register]:
    """As `kernels.normal.tail_factors`."""
    u = (abs(x) > normal.LIMIT).choose(normal.LIMIT, abs(x))
    ratio = _polynomial(u, normal.NUMERATOR) / _polynomial(u, normal.DENOMINATOR)
    return u, _exp(u * u * -0.5), ratio


def _gelu(x: Register) -> Register:
    u, bell, tail = _tail_factors(x)
    return (x > 0).choose(x, 0) - u * tail * bell


def _gelu_slope(x: Register) -> Register:
    u, bell, tail = _tail_factors(x)
    on_the_left = bell * u.times_plus(-normal.PEAK_DENSITY, tail)
    return (x > 0).choose(1 - on_the_left, on_the_left)


_OPERATORS = ("add", "sub", "mul", "neg", "abs", "lt", "le", "gt", "ge", "eq", "ne", "and", "or")
FUNCTIONS: dict[str, Callable[..., Register]] = {
    **{name: getattr(operator, f"__{name}__") for name in (*_OPERATORS, "xor")},
    "div": operator.truediv,
    "copy": lambda x: x,
    "where": Register.choose,
    "maximum": lambda x, y: ((x > y) | (x != x)).choose(x, y),
    "minimum": lambda x, y: ((x < y) | (x != x)).choose(x, y),
    "sqrt": lambda x: x.call("sqrt"),
    "exp": _exp,
    "tanh": _tanh,
    "log": _log,
    "gelu": _gelu,
    "gelu_slope": _gelu_slope,
}
COSTS = {"div": 4, "sqrt": 6, "exp": 10, "tanh": 14, "log": 16, "gelu": 20, "gelu_slope": 20}
