"""The one random generator behind initialisation, dropout and shuffling."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from minigrad.core.layers import capturing
from minigrad.core.state import setting

R = TypeVar("R")
_stand_in: ContextVar[np.random.Generator | None] = ContextVar("minigrad_generator", default=None)


@cache
def _shared() -> np.random.Generator:
    return np.random.default_rng()  # at first use, because `numpy.random` is slow to import


def generator() -> np.random.Generator:
    """minigrad's generator."""
    if capturing():
        capturing().refuse(
            "uses minigrad's random generator other than through an op",
            "Seed, shuffle and make layers outside it",
        )
    return _stand_in.get() or _shared()


def rewinder() -> Callable[[], None]:
    """A function that puts the generator back to where it is now."""
    if capturing():
        return capturing().rewinder()
    if not _shared.cache_info().currsize:
        return lambda: None  # it is unseeded, so one state is as good as another
    return partial(set_rng_state, get_rng_state())


def drawing_again(state: dict[str, Any], f: Callable[..., R], /, *args: Any) -> R:
    """`f(*args)`, with the draws that followed `state`. The shared generator does not move."""
    stand_in = np.random.Generator(np.random.PCG64(0))
    stand_in.bit_generator.state = state
    return setting(_stand_in, stand_in, f, *args)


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
