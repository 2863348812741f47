"""Telling when a `functools.cache` has dropped an entry, which it does not announce."""

import gc
import math
from itertools import islice
from typing import Any

_MOST_WATCHED = 16


class Clearing:
    """Called, it says whether the cache has been cleared, or has evicted, since `note`."""

    def __init__(self, cache: Any) -> None:
        self._info, self._calls, self._misses = cache.cache_info, 0.0, math.inf
        dicts = [x for x in gc.get_referents(cache) if type(x) is dict and x is not vars(cache)]
        self._table = dicts[-1]  # which is no attribute
        self._entries: list[tuple[Any, Any]] = []

    def note(self) -> None:
        """Remember the cache as it is now."""
        self()
        self._misses = self._info().misses
        self._entries = list(islice(reversed(self._table.items()), _MOST_WATCHED))

    def __call__(self) -> bool:
        hits, misses, most, _ = self._info()
        has_evicted = most is not None and misses > max(most, self._misses)
        # After a clearing its counts start from 0, but may have caught up. Its entries are new.
        is_kept = not has_evicted and all(self._table.get(k, self) is v for k, v in self._entries)
        self._calls = hits + misses if hits + misses >= self._calls and is_kept else math.inf
        return self._calls == math.inf
