"""Running sums, and the derivatives of running products along the last axis.

Those only slice, multiply and add, so they also run on `Wide` arrays, through `with_room`.
"""

from functools import reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np

from minigrad.kernels import fast
from minigrad.kernels.addressing import around
from minigrad.kernels.blocks import LARGE
from minigrad.kernels.threads import BLOCK, in_blocks
from minigrad.kernels.types import Array

Floats: TypeAlias = Any  # an Array or a Wide


def cumsum(x: Array, axis: int) -> Array:
    """Running sums along a checked axis."""
    if x.size < LARGE or x.dtype.kind != "f" or not x.flags.c_contiguous:
        return np.cumsum(x, axis)
    outer, length, inner = around(x.shape, axis)
    source = x.reshape(outer, length, inner)
    out = np.empty_like(source)
    loops = fast.loops_for(x.size, x.dtype)
    if loops and inner > 1:
        in_blocks(lambda block: loops.cumsum_down(source[block], out[block]), outer, length * inner)
    elif loops:
        rows, sums = x.reshape(outer, length), out.reshape(outer, length)
        in_blocks(lambda block: loops.cumsum(rows[block], sums[block]), outer, length)
    elif inner >= 8 and outer * inner >= 256:  # NumPy would walk down one column at a time
        layers, totals = source.swapaxes(0, 1), out.swapaxes(0, 1)
        totals[0] = layers[0]
        for before, layer, total in zip(totals, layers[1:], totals[1:], strict=False):
            np.add(before, layer, total)
    else:
        # cumsum lets go of the GIL only for more than 500 rows, so ask for blocks that tall.
        width = min(length * inner, BLOCK // 512)
        in_blocks(lambda block: source[block].cumsum(1, None, out[block]), outer, width)
    return out.reshape(x.shape)


def _shifted(x: Floats, fill: float) -> Floats:
    """`x` moved one place to the right, with `fill` in the gap."""
    out = x.copy()
    out[..., 1:], out[..., :1] = x[..., :-1], fill
    return out


def _recurrence(a: Floats, b: Floats) -> Floats:
    """Solve h[i] = a[i]·h[i-1] + b[i], with h[0] = b[0].

    Neighbouring steps are merged in pairs and the half-length problem is solved first, so the work
    is linear and the number of NumPy calls logarithmic.
    """
    h = b.copy()
    if b.shape[-1] > 1:
        a_odd = a[..., 1::2]
        h[..., 1::2] = _recurrence(a_odd * a[..., :-1:2], a_odd * b[..., :-1:2] + b[..., 1::2])
        h[..., 2::2] = a[..., 2::2] * h[..., 1:-1:2] + b[..., 2::2]
    return h


def _cumprod(x: Floats) -> Floats:
    if isinstance(x, np.ndarray):
        return np.cumprod(x, -1)
    out = x.copy()
    if x.shape[-1] > 1:  # in pairs, as in _recurrence
        out[..., 1::2] = _cumprod(x[..., :-1:2] * x[..., 1::2])
        out[..., 2::2] = out[..., 1:-1:2] * x[..., 2::2]
    return out


def other_products(x: Floats) -> Floats:
    """For each element, the product of all the others."""
    return _cumprod(_shifted(x, 1)) * _cumprod(_shifted(x[..., ::-1], 1))[..., ::-1]


def _derivatives(h: Floats, start: float, x: Floats, *directions: Floats) -> list[Floats]:
    """Differentiate h[i] = x[i]·h[i-1] + constant, where h[-1] is `start`, by the product rule.

    Entry `s` of the result is the derivative along each direction whose bit is set in `s`.
    """
    found = [h]
    for subset in range(1, 2 ** len(directions)):
        terms = (
            direction * _shifted(found[subset - 2**bit], start if subset == 2**bit else 0)
            for bit, direction in enumerate(directions)
            if subset & 2**bit
        )
        found.append(_recurrence(x, reduce(add, terms)))
    return found


def cumprod_derivative(x: Floats, *directions: Floats) -> Floats:
    """cumprod(x), differentiated once along each of `directions`."""
    return _derivatives(_cumprod(x), 1, x, *directions)[-1]


def cumprod_gradient(x: Floats, weights: Floats, *directions: Floats) -> Floats:
    """The gradient of sum(weights · cumprod(x)), differentiated once along each of `directions`.

    It is the product of the factors before an element, times a weighted sum of those after it.
    """
    up_to = _derivatives(_cumprod(x), 1, x, *directions)
    backwards = [_shifted(array[..., ::-1], 0) for array in (x, *directions)]
    after = _derivatives(_recurrence(backwards[0], weights[..., ::-1]), 0, *backwards)
    terms = (  # each direction acts on the part before or on the part after
        _shifted(up_to[subset], 0 if subset else 1) * after[-1 - subset][..., ::-1]
        for subset in range(len(up_to))
    )
    return reduce(add, terms)
