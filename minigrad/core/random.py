"""The one random generator behind initialisation, dropout and shuffling."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np


@cache
def generator() -> np.random.Generator:
    """minigrad's generator, made at first use because `numpy.random` is slow to import."""
    return np.random.default_rng()


def seed(n: int) -> None:
    """Make all of minigrad's later random draws repeatable. NumPy's own are left alone."""
    if isinstance(n, bool) or not isinstance(n, int | np.integer):
        raise TypeError(f"seed: expected an integer, got {n!r}")
    if n < 0:
        raise ValueError(f"seed: expected a non-negative integer, got {n}")
    set_rng_state(dict(np.random.PCG64(n).state))


def get_rng_state() -> dict[str, Any]:
    """The random generator's state, to be saved with a checkpoint."""
    return dict(generator().bit_generator.state)


def set_rng_state(state: dict[str, Any]) -> None:
    """Put the random generator back to what `get_rng_state` returned."""
    trial = np.random.PCG64()
    try:
        trial.state = state  # type: ignore[assignment]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError("set_rng_state: expected what get_rng_state() returned") from error
    generator().bit_generator.state = trial.state
