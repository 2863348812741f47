"""The tail of the normal distribution in float32, where SciPy's is slow.

For u ≥ 0, Φ(-u) = exp(-u²/2)·R(u). R is a minimax fit on [0, LIMIT], with a relative error under
1e-7·(1 + u²/4). NumPy takes it as a continued fraction, which has the fewest passes over memory,
and native code as a ratio of polynomials, which has one division.
"""

import math
from itertools import pairwise

import numpy as np

from minigrad.kernels import powers
from minigrad.kernels.types import Array

LIMIT = 15.0  # past it, the tail is 0 in float32
PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# From the innermost level out, each is b / (u + a + the one before).
_LEVELS = (
    (17.8669841, 1.03812845),
    (-9.88912897, 4.41919281),
    (1.20654232, 1.94915569),
    (0.398838576, -0.0110190819),
)


def _as_ratio() -> tuple[list[float], list[float]]:
    """The coefficients of R's numerator and denominator, highest power first."""
    top, bottom = np.zeros(0), np.ones(1)
    for b, a in _LEVELS:
        top, bottom = b * bottom, np.convolve(bottom, [1, a]) + np.concatenate([[0, 0], top])
    return top.tolist(), bottom.tolist()


NUMERATOR, DENOMINATOR = _as_ratio()


def bell_of(squares: Array) -> Array:
    """exp(-squares / 2), written over them."""
    power, scale = powers.quickest(squares.dtype)
    squares *= -0.5 * scale
    return power(squares, out=squares)


def tail_factors(x: Array, sign: int = 1) -> tuple[Array, Array, Array]:
    """u = |x| held to LIMIT, exp(-u²/2) and sign·R(u), each as a new array."""
    u = np.abs(x)
    if not u.max() <= LIMIT:
        u.clip(0, LIMIT, u)
    ratio = u + _LEVELS[0][1]
    for (b, _), (_, a) in pairwise(_LEVELS):
        np.divide(b, ratio, out=ratio)
        ratio += u
        ratio += a
    return u, bell_of(np.square(u)), np.divide(sign * _LEVELS[-1][0], ratio, out=ratio)
