"""float32 functions that are built on exp, written without branches so that they vectorise."""

from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32

from minigrad.kernels import normal
from minigrad.kernels.fast.compiling import inlined, loop
from minigrad.kernels.types import Array

_ROUNDER = f32(1.5 * 2**23)  # adding it rounds to an integer, which is left in the low bits
_ROUNDER_BITS = _ROUNDER.view(i32)
# (expm1(r) - r) / r² on |r| ≤ ln(2)/2, a minimax fit, from r⁴ down.
_SERIES = tuple(map(f32, (1.3882532e-3, 8.3665237e-3, 4.16672e-2, 0.16666544, 0.49999998)))
_NUMERATOR, _DENOMINATOR = tuple(map(f32, normal.NUMERATOR)), tuple(map(f32, normal.DENOMINATOR))
_LIMIT, _PEAK_DENSITY = f32(normal.LIMIT), f32(normal.PEAK_DENSITY)


@inlined
def _split(x: Any) -> Any:
    """The integer n and the small m for which exp(x) = 2ⁿ·(1 + m)."""
    rounded = f32(x * f32(1.44269504) + _ROUNDER)
    n = rounded - _ROUNDER
    r = x - n * f32(0.693359375) + n * f32(2.12194440e-4)  # ln(2) in two parts, the first exact
    a, b, c, d, e = _SERIES
    return i32(rounded.view(i32) - _ROUNDER_BITS), r + r * r * (
        (((a * r + b) * r + c) * r + d) * r + e
    )


@inlined
def _two_to(n: Any) -> Any:
    return i32((n + 127) << 23).view(f32)


@inlined
def _exp(x: Any) -> Any:
    vanishes = x < f32(-104)
    n, m = _split(f32(0) if vanishes else f32(89) if x > f32(89) else x)
    half = i32(n >> 1)  # 2ⁿ in two factors reaches infinity and the subnormals
    return f32(0) if vanishes else (f32(1) + m) * _two_to(half) * _two_to(i32(n - half))


@loop
def exp(x: Array, out: Array) -> bool:
    """Fill `out`, and say whether every result was clear of overflow and underflow."""
    extreme = False
    for i in range(len(x)):
        out[i] = _exp(x[i])
        extreme |= abs(x[i]) > f32(87)
    return not extreme


@loop
def sigmoid(x: Array, out: Array) -> None:
    """1 / (1 + exp(-x))."""
    for i in range(len(x)):
        out[i] = f32(1) / (f32(1) + _exp(-x[i]))


@loop
def tanh(x: Array, out: Array) -> None:
    """expm1(2x) / (expm1(2x) + 2), which stays accurate near 0."""
    for i in range(len(x)):
        size = abs(x[i])
        n, m = _split(f32(20) if size > f32(10) else size + size)
        scale = _two_to(n)
        rise = scale * m + (scale - f32(1))
        out[i] = np.copysign(rise / (rise + f32(2)), x[i])


@inlined
def _tail_factors(x: Any) -> Any:
    u = _LIMIT if abs(x) > _LIMIT else abs(x)
    (a, b, c, d), (_, e, f, g, h) = _NUMERATOR, _DENOMINATOR
    ratio = (((a * u + b) * u + c) * u + d) / ((((u + e) * u + f) * u + g) * u + h)
    return u, _exp(f32(-0.5) * u * u), ratio


@loop
def gelu(x: Array, out: Array) -> None:
    """x·Φ(x)."""
    for i in range(len(x)):
        u, bell, ratio = _tail_factors(x[i])
        out[i] = (x[i] if x[i] > 0 else f32(0)) - u * ratio * bell


@loop
def gelu_slope(x: Array, out: Array) -> None:
    """Φ(x) + x·Φ'(x)."""
    for i in range(len(x)):
        u, bell, ratio = _tail_factors(x[i])
        on_the_left = bell * (ratio - u * _PEAK_DENSITY)
        out[i] = f32(1) - on_the_left if x[i] > 0 else on_the_left
