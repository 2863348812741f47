"""The backward pass of max pooling, on (channel, pixel, batch) arrays.

`sees[window, cell]` is the pixel under each cell of each window, or -1 for padding.
"""

from minigrad.kernels.fast.compiling import loop
from minigrad.kernels.types import Array


@loop
def first_maxima(x: Array, maxima: Array, sees: Array, out: Array) -> None:
    """The first cell of each window that holds its maximum, or a NaN."""
    for channel in range(len(x)):
        for window in range(len(sees)):
            best, winners = maxima[channel, window], out[channel, window]
            winners[:] = sees.shape[1]
            for cell in range(sees.shape[1] - 1, -1, -1):
                if sees[window, cell] >= 0:
                    values, label = x[channel, sees[window, cell]], out.dtype.type(cell)
                    for n in range(len(best)):
                        wins = (values[n] == best[n]) | (values[n] != values[n])
                        winners[n] += (label - winners[n]) * wins  # arithmetic, so it vectorises


@loop
def to_cells(values: Array, cells: Array, sees: Array, image: Array) -> None:
    """Fill `image` with each window's value, added to the pixel under its cell."""
    zero = image.dtype.type(0)
    for channel in range(len(values)):
        image[channel] = zero
        for window in range(len(sees)):
            given, chosen = values[channel, window], cells[channel, window]
            for cell in range(sees.shape[1]):
                if sees[window, cell] >= 0:
                    target, label = image[channel, sees[window, cell]], cells.dtype.type(cell)
                    for n in range(len(given)):
                        value, so_far = given[n], target[n]
                        target[n] = so_far + (value if chosen[n] == label else zero)
