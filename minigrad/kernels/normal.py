"""The tail of the normal distribution in float32, where SciPy's is slow.

For u ≥ 0, Φ(-u) = exp(-u²/2)·P(t), with t = 1 / (SHIFT + u). P is a minimax fit on [0, LIMIT],
with a relative error under 6e-8·(1 + u²/4).
"""

import math

import numpy as np

from minigrad.kernels.types import Array

SHIFT, LIMIT = 3.5, 15.0  # past LIMIT, the tail is 0 in float32
# Of t⁸ down to t.
COEFFICIENTS = (
    775.17339,
    -1146.30121,
    537.050667,
    -69.8351879,
    25.6603875,
    3.54460073,
    1.43425618,
    0.398306128,
)
PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)


def tail_factors(x: Array) -> tuple[Array, Array, Array]:
    """u = |x| held to LIMIT, exp(-u²/2) and P(t), each as a new array."""
    u = np.abs(x)
    u.clip(0, LIMIT, u)
    t = u + SHIFT
    np.divide(1, t, out=t)
    polynomial = t * COEFFICIENTS[0]
    for coefficient in COEFFICIENTS[1:]:
        polynomial += coefficient
        polynomial *= t
    bell = np.square(u, out=t)
    bell *= -0.5
    return u, np.exp(bell, out=bell), polynomial
