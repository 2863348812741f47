"""Reading a slope, and how far to trust it, off differences at a whole ladder of steps.

A step that is too long meets curvature, and one that is too short meets rounding. Between them
lies a plateau on which neighbouring rungs agree, and how well they agree is the error. Nothing
is assumed about the function's scale or precision, since the shorter steps show its noise.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.kernels.types import Array

RATIO = 4  # of one step to the next. Powers of two are added to a float without rounding
_PLATEAU = 4  # rungs, at the least
_SHARP = 1e-2  # the relative error up to which a rung has found a slope


class Reading(NamedTuple):
    """Each array has an element for each output."""

    slope: Array  # NaN where there is none to be had
    tolerance: Array
    kinked: Array  # there is a jump, or the slopes to the left and to the right differ
    left: Array
    right: Array


def steps_for(size: float, eps: float) -> Array:
    """The ladder for a value of this size and precision, longest step first."""
    longest, shortest = np.log2(max(size, 1)) // 1 - 2, np.log2(size * eps) // 1 + 1
    count = int(min((longest - shortest) / np.log2(RATIO) + 1, 48))
    return 2.0**shortest * float(RATIO) ** np.arange(count)[::-1]


def sampled(steps: Array) -> Array:
    """So few of the rungs that any plateau still has one among them."""
    return steps[::_PLATEAU]


def _over_windows(values: Array, before: int, after: int, reduce: np.ufunc) -> Array:
    padded = np.pad(values, ((before, after), (0, 0)), "edge")
    return reduce.reduce(sliding_window_view(padded, before + after + 1, 0), -1)


@np.errstate(all="ignore")
def read(
    steps: Array, left: Array, right: Array, noise: Array, expected: Array, slack: Array
) -> Reading:
    """Judge one-sided slopes, which have a row for each step. `noise` is the least in the values.

    A function may have two plateaus: one that rounds to float32 inside is a staircase from close
    by. So one that agrees with `expected`, give or take `slack`, is preferred.
    """
    middle, gap, h = (left + right) / 2, right - left, steps[1:, None]
    # Richardson's extrapolation takes out the first term of curvature.
    slopes = (RATIO**2 * middle[1:] - middle[:-1]) / (RATIO**2 - 1)
    kinks = (RATIO * gap[1:] - gap[:-1]) / (RATIO - 1)
    changes = np.maximum(abs(np.diff(slopes, axis=0)), abs(np.diff(kinks, axis=0)) / 4) * h[:-1]
    changes = np.where(np.isnan(changes), np.inf, changes)
    slopes, kinks, h = slopes[:-2], kinks[:-2], h[:-2]
    # Noise that a shorter step shows is there at every step, though a few may agree by chance.
    error = (np.maximum.accumulate(changes[::-1])[:0:-1] + noise) / h

    shows_kink = abs(kinks) > 30 * error + slack
    sharp = (error < _SHARP * abs(slopes)) & ~shows_kink
    is_flat = ((left == 0) & (right == 0))[1:-2]
    error = np.where(is_flat & np.logical_or.accumulate(sharp), np.inf, error)
    is_bottom = error <= _over_windows(error, 3, 3, np.minimum)
    best = np.where(
        sharp.any(0), np.where(sharp, error / abs(slopes), np.inf).argmin(0), error.argmin(0)
    )
    is_plateau = is_bottom & (sharp | (error <= error.min(0)) | (error <= slack))
    hits = is_plateau & np.isfinite(error) & (abs(slopes - expected) <= slack + 3 * error)
    rung = np.where(hits.any(0), np.where(hits, error, np.inf).argmin(0), best)
    rows = np.arange(len(expected))
    slope = np.where(np.isfinite(error[rung, rows]), slopes[rung, rows], np.nan)

    # The function may vary as fast as the rule says, within the gap between two floats.
    moves = np.nan_to_num(np.maximum(abs(left), abs(right)) * steps[:, None], posinf=0)
    largest, coarse = moves.max(0), np.median(moves[:4], 0)
    is_all_noise = error[rung, rows] * h[rung, 0] > 1e-3 * coarse
    reach = abs(expected) * steps[-1] * np.where(is_all_noise, 1e9, 1e5)
    too_steep = (reach > coarse) & (coarse > 1e3 * steps[-1])
    slope[too_steep & ~sharp.any(0) & ~hits.any(0)] = np.nan
    jumps = (moves[-1] > 0.1 * largest) & (moves[-1] > 1e3 * noise) & (moves[-1] > 1e3 * steps[-1])

    # A kink that is only nearby is seen to close at shorter steps.
    last = len(kinks) - 1 - shows_kink[::-1].argmax(0)
    is_shorter = np.arange(len(kinks))[:, None] > last
    closes = (is_shorter & (abs(kinks) + 30 * error < abs(kinks[last, rows]) / 3)).any(0)
    kinked = (shows_kink.any(0) & ~closes) | jumps
    at = np.where(shows_kink, error, np.inf).argmin(0)
    sides = [slopes[at, rows] + sign * kinks[at, rows] / 2 for sign in (-1, 1)]
    return Reading(slope, slack + 3 * error[rung, rows], kinked, *sides)
