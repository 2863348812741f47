"""Reads and writes at checked indices. Unsigned indices spare Numba a test for negative ones."""

from numpy import uint64

from minigrad.kernels.fast.compiling import loop
from minigrad.kernels.types import Array


@loop
def gather(x: Array, index: Array, out: Array) -> None:
    """out[i, j] = x[i, index[i, j]]."""
    for i in range(index.shape[0]):
        row, picks, picked = x[i], index[i], out[i]
        for j in range(len(picks)):
            picked[j] = row[uint64(picks[j])]


@loop
def scatter_add(out: Array, index: Array, values: Array) -> None:
    """out[i, index[i, j]] += values[i, j]."""
    for i in range(index.shape[0]):
        for j in range(index.shape[1]):
            out[i, uint64(index[i, j])] += values[i, j]


@loop
def scatter_extreme(out: Array, index: Array, values: Array, largest: bool) -> None:
    """The same with the maximum or the minimum, where NaN wins."""
    sign = out.dtype.type(1 if largest else -1)
    for i in range(index.shape[0]):
        for j in range(index.shape[1]):
            place, new = uint64(index[i, j]), sign * values[i, j]
            old = sign * out[i, place]
            out[i, place] = sign * (new if new > old else old)  # one instruction, with no branch
        for j in range(index.shape[1]):
            if values[i, j] != values[i, j]:
                out[i, uint64(index[i, j])] = values[i, j]


@loop
def add_rows(out: Array, index: Array, rows: Array, scale: float) -> None:
    """out[index[i]] += scale · rows[i]."""
    for i in range(len(index)):
        target, row = out[uint64(index[i])], rows[i]
        for j in range(len(row)):
            target[j] += scale * row[j]
