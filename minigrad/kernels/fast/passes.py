"""Jobs that are one pass in a loop, and several in NumPy."""

import numpy as np

from minigrad.kernels.fast.compiling import loop
from minigrad.kernels.types import Array


@loop
def cumsum(x: Array, out: Array) -> None:
    """Running sums along each row."""
    for i in range(x.shape[0]):
        total = out[i, 0] = x[i, 0]
        row, sums = x[i, 1:], out[i, 1:]
        for j in range(len(row)):
            total += row[j]
            sums[j] = total


@loop
def cumsum_down(x: Array, out: Array) -> None:
    """Running sums along the middle of three axes."""
    for i in range(x.shape[0]):
        for k in range(x.shape[2]):  # Numba takes seconds to compile the assignment of a row
            out[i, 0, k] = x[i, 0, k]
        for j in range(1, x.shape[1]):
            before, row, sums = out[i, j - 1], x[i, j], out[i, j]
            for k in range(len(row)):
                sums[k] = before[k] + row[k]


@loop
def top_indices(x: Array, largest: bool, out: Array) -> bool:
    """The positions of each row's best values, by insertion. It gives up if it meets a NaN."""
    k = out.shape[1]
    best, sign = np.empty(k, x.dtype), x.dtype.type(1 if largest else -1)
    for i in range(x.shape[0]):
        row, positions, to_beat = x[i], out[i], x.dtype.type(np.nan)
        for j in range(len(row)):
            value = sign * row[j]
            if value <= to_beat:
                continue
            if value != value:
                return False
            place = min(j, k - 1)
            while place > 0 and best[place - 1] < value:
                best[place], positions[place] = best[place - 1], positions[place - 1]
                place -= 1
            best[place], positions[place] = value, j
            if j >= k - 1:
                to_beat = best[k - 1]
    return True


@loop
def adam(weights: Array, grad: Array, mean: Array, square: Array, constants: Array) -> None:
    """One Adam step on flat arrays."""
    gain1, beta2, gain2, rate, eps, shrink = constants
    for i in range(len(weights)):
        g = grad[i]
        mean[i] = m = mean[i] + gain1 * (g - mean[i])
        square[i] = s = beta2 * square[i] + gain2 * g * g
        weights[i] = shrink * weights[i] - rate * m / (np.sqrt(s) + eps)
