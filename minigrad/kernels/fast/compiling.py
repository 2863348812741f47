"""How the loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Fused multiply-adds are the one liberty taken: NaN and infinities keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def loop(function: Callable[..., Any]) -> Any:
    """Compile at first use, and keep the result on disk if that works."""
    uncached = numba.njit(function, **_OPTIONS)
    try:
        compiled = numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # there is nowhere to write it
        return uncached

    def run(*args: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*args)
        except Exception:  # the loops raise nothing, so the cache is damaged, or cannot be written
            compiled = uncached
        return uncached(*args)

    return run


def inlined(function: Callable[..., Any]) -> Any:
    """Compile into each loop that calls it, so that the loop can be vectorised."""
    return numba.njit(function, inline="always", **_OPTIONS)
