"""Telling when a `functools.cache` has been cleared, which it does not announce."""

import gc
import math
from itertools import islice
from typing import Any

_MOST_WATCHED = 16


class Clearing:
    """Called, it says whether the cache has been cleared since `note`."""

    def __init__(self, cache: Any) -> None:
        self._info, self._calls = cache.cache_info, 0.0
        dicts = [x for x in gc.get_referents(cache) if type(x) is dict and x is not vars(cache)]
        self._table = dicts[-1]  # which is no attribute
        self._entries: list[tuple[Any, Any]] = []

    def note(self) -> None:
        """Remember the cache as it is now."""
        self()
        self._entries = list(islice(reversed(self._table.items()), _MOST_WATCHED))

    def __call__(self) -> bool:
        hits, misses, most, _ = self._info()
        # Its counts start again from 0, but may have caught up. Then its entries are new ones.
        has_evicted = most is not None and misses > most
        is_kept = has_evicted or all(self._table.get(k, self) is held for k, held in self._entries)
        self._calls = hits + misses if hits + misses >= self._calls and is_kept else math.inf
        return self._calls == math.inf
