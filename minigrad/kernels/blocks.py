"""Elementwise work on large arrays, done a cache-sized block at a time."""

from collections.abc import Callable

import numpy as np

from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array

LARGE = 1 << 15  # elements: smaller arrays take the plain path, which has less overhead


def _flat_like(model: Array, x: Array) -> Array:
    """The elements of `x`, in the order that those of the new array `model` have in memory."""
    if x.strides != model.strides:  # `x` has gaps, repeats, or axes in another order
        arranged = np.empty_like(model, x.dtype)
        arranged[...] = x
        x = arranged
    return x.ravel("K")


def blockwise(kernel: Callable[..., object], *inputs: Array, is_brief: bool = False) -> Array:
    """An array like the inputs, filled by `kernel(*their blocks, its block)`, all 1-D."""
    out = np.empty_like(inputs[0])
    arrays = [_flat_like(out, x) for x in (*inputs, out)]
    in_blocks(lambda block: kernel(*[array[block] for array in arrays]), out.size, 1, is_brief)
    return out


def masked(mask: Array, x: Array, out: Array | None = None) -> Array:
    """`x` where `mask` is true, and 0 elsewhere, even for a NaN. `x` has 8 bytes at most."""
    bits = f"u{x.itemsize}"
    return np.multiply(x.view(bits), mask, None if out is None else out.view(bits)).view(x.dtype)


def choose(mask: Array, x: Array, y: Array) -> Array:
    """`np.where` for `x` and `y` of one dtype. Arithmetic on their bits avoids its branches."""
    if max(x.size, y.size) < 2048 or x.itemsize > 8 or mask.dtype != bool:
        return np.where(mask, x, y)
    bits = f"u{x.itemsize}"
    x_bits, y_bits = x.view(bits), y.view(bits)
    if y.ndim == 0 and y_bits == 0:
        return masked(mask, x)
    chosen = (x_bits ^ y_bits) * mask
    chosen ^= y_bits
    return chosen.view(x.dtype)
