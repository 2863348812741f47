"""Telling when a `functools.cache` has dropped an entry, which it does not announce."""

import gc
import math
from itertools import islice
from typing import Any

_MOST_WATCHED = 16


class Clearing:
    """Called, it says whether the cache may no longer give what it gave before `note`."""

    def __init__(self, cache: Any) -> None:
        self._info, self._calls = cache.cache_info, 0.0
        self._misses_before = self._misses = self._info().misses
        dicts = [x for x in gc.get_referents(cache) if type(x) is dict and x is not vars(cache)]
        self._table = dicts[-1]  # which is no attribute
        self._entries: list[tuple[Any, Any]] = []

    def note(self) -> None:
        """Remember the cache as it is now."""
        self._misses = self._info().misses
        self()
        self._entries = list(islice(reversed(self._table.items()), _MOST_WATCHED))

    def __call__(self) -> bool:
        hits, misses, most, _ = self._info()
        if most is not None and misses > max(most, self._misses):
            # It has evicted. A function that a rehearsal could follow would give the same again.
            is_kept = self._misses > self._misses_before
        else:  # after a clearing its counts start from 0, but may have caught up
            is_kept = all(self._table.get(key, self) is held for key, held in self._entries)
        self._calls = hits + misses if hits + misses >= self._calls and is_kept else math.inf
        return self._calls == math.inf
