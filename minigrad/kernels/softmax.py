"""softmax and its logarithms, over checked axes. A row of -inf has no mass, and gives no NaN."""

import math
from collections.abc import Callable

import numpy as np

from minigrad.kernels import reduce
from minigrad.kernels.activations import quiet_exp
from minigrad.kernels.threads import BLOCK, in_blocks
from minigrad.kernels.types import Array

Kernel = Callable[[Array, tuple[int, ...], Array | None], Array]

_FEW = 2048  # elements, among which finding the least is quicker than entering np.errstate
_TAME = 30  # so few scores, all within this of 0, have powers and shares that float32 can hold
# The lowest and the largest finite value, and 1; as arrays, which NumPy need not convert.
_CONSTANTS = {
    np.dtype(t): [np.array(value, t) for value in (np.finfo(t).min, np.finfo(t).max, 1)]
    for t in (np.float32, np.float64)
}


def _peak(x: Array, axes: tuple[int, ...]) -> Array:
    """The shift that keeps exp from overflowing: the maximum, or a finite stand-in for it."""
    lowest, largest, _ = _CONSTANTS[x.dtype]
    if x.size >= 1024 and axes == (x.ndim - 1,) and x.flags.c_contiguous:
        # Unlike reduce, reduceat does not set up an iterator for each short row.
        peak = np.maximum.reduceat(x.reshape(-1), np.arange(0, x.size, x.shape[-1]))
        peak = np.maximum(peak, lowest).reshape(*x.shape[:-1], 1)
    else:
        peak = np.maximum.reduce(x, axes, keepdims=True, initial=lowest)
    return np.minimum(peak, largest)


def _shifted(x: Array, axes: tuple[int, ...]) -> Array:
    """`x` less its maximum. In the limit, the elements of +inf have all of their row's mass."""
    peak = _peak(x, axes)
    if peak.size and peak.item(peak.argmax()) < _CONSTANTS[x.dtype][1]:
        return x - peak
    infinite = x == np.inf
    others = np.where(infinite.any(axes, keepdims=True) & (x == x), -np.inf, x - peak)
    return np.where(infinite, 0, others)


def _sums(powers: Array, axes: tuple[int, ...]) -> Array:
    if powers.ndim == 2 and axes == (1,):  # scores for classes: BLAS sums short rows more quickly
        return reduce.sum_to_shape(powers.T, powers.shape[:1])[:, None]
    return np.asarray(reduce.sum(powers, axes, True))


def _mass(powers: Array, axes: tuple[int, ...]) -> Array:
    """The sum of shifted exponentials. It is at least 1, or 0 for a row of -inf, taken as 1."""
    return np.maximum(reduce.sum(powers, axes, True), _CONSTANTS[powers.dtype][2])


def _by_rows(kernel: Kernel, x: Array, axes: tuple[int, ...], reduces: bool = False) -> Array:
    """Run `kernel` on a block of rows at a time, if `x` is large and `axes` make rows of it."""
    if x.size <= BLOCK or not reduce.is_trailing(x, axes):
        return kernel(x, axes, None)
    rows = x.reshape(math.prod(x.shape[: x.ndim - len(axes)]), -1)
    out = np.empty((len(rows), 1) if reduces else rows.shape, x.dtype)
    in_blocks(lambda block: kernel(rows[block], (1,), out[block]), *rows.shape)
    return out.reshape(reduce.reduced_shape(x.shape, axes, True) if reduces else x.shape)


def _logsumexp(x: Array, axes: tuple[int, ...], out: Array | None) -> Array:
    peak = _peak(x, axes)
    return np.add(np.log(reduce.sum(quiet_exp(x - peak), axes, True)), peak, out=out)


def _softmax(x: Array, axes: tuple[int, ...], out: Array | None) -> Array:
    # The shift only guards against overflow and underflow, and moderate values do without it.
    if x.size and x.flags.c_contiguous and x.item(x.argmax()) < 50:
        powers = quiet_exp(x)
        mass = _sums(powers, axes)
        if mass.item(mass.argmin()) > 1e-6:
            return np.divide(powers, mass, out=out)
    powers = quiet_exp(_shifted(x, axes))
    return np.divide(powers, _mass(powers, axes), out=out)


def _log_softmax(x: Array, axes: tuple[int, ...], out: Array | None) -> Array:
    shifted = _shifted(x, axes)
    return np.subtract(shifted, np.log(_mass(quiet_exp(shifted), axes)), out=out)


@np.errstate(over="ignore", under="ignore", divide="ignore")
def logsumexp(x: Array, axes: tuple[int, ...]) -> Array:
    """log(sum(exp(x))), with `axes` kept at size 1."""
    return _by_rows(_logsumexp, x, axes, reduces=True)


def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """exp(x) / sum(exp(x))."""
    if 0 < x.size <= _FEW and x.item(x.argmin()) > -_TAME and x.item(x.argmax()) < _TAME:
        powers = np.exp(x)
        return powers / _sums(powers, axes)
    with np.errstate(over="ignore", under="ignore"):
        return _by_rows(_softmax, x, axes)


@np.errstate(over="ignore", under="ignore")
def log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """x - logsumexp(x)."""
    return _by_rows(_log_softmax, x, axes)
