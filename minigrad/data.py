"""Cutting data into batches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.core.op import Tensor, as_tensor
from minigrad.core.random import generator
from minigrad.core.trees import leaves, tree_map
from minigrad.ops.joins import stack

__all__ = ["Batches", "batches"]


@dataclass(frozen=True, eq=False)
class Batches:
    """What `batches` returns. It has a length, and each loop over it is a new epoch."""

    arrays: tuple[Tensor, ...]
    batch_size: int
    shuffle: bool
    drop_last: bool
    collate: Callable[[list[Any]], Any] | None = None

    def __len__(self) -> int:
        full, rest = divmod(_lengths(self.arrays[0])[0], self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        count = _lengths(self.arrays[0])[0]
        order = generator().permutation(count) if self.shuffle else np.arange(count)
        for start in range(0, len(self) * self.batch_size, self.batch_size):
            rows = order[start : start + self.batch_size]
            parts = tuple(self._rows_of(source, rows) for source in self.arrays)
            yield (
                parts[0]
                if len(parts) == 1 and (self.collate or not _is_array(self.arrays[0]))
                else parts
            )

    def _rows_of(self, source: Any, rows: Any) -> Any:
        if isinstance(source, dict):
            return {key: self._rows_of(part, rows) for key, part in source.items()}
        if _is_array(source) and self.collate is None:
            return source[rows]
        items = getattr(source, "iloc", source)  # pandas would take a row's number for a label
        return (self.collate or _stacked)([items[row] for row in rows.tolist()])


def _is_array(source: Any) -> bool:
    return isinstance(source, np.ndarray | Traced) or hasattr(source, "tocsr")


def _stacked(items: list[Any]) -> Any:
    """Items that are nested alike, as one with a batch for each leaf. Strings stay a list."""
    if len({len(leaves(item)) for item in items}) > 1:
        raise ValueError("batches: the items are not nested alike, or some have None; use collate")
    return tree_map(
        lambda *parts: list(parts) if isinstance(parts[0], str) else stack(parts), *items
    )


def _source(given: Any, is_collated: bool) -> Any:
    if isinstance(given, Mapping):
        return {key: _source(part, is_collated) for key, part in given.items()}
    if hasattr(given, "tocsr"):
        return given.tocsr()
    is_data = isinstance(given, list | tuple | range) or hasattr(given, "__array__")
    if isinstance(given, list | tuple) and given and isinstance(given[0], tuple):
        is_data = not is_collated and len(set(map(np.shape, given[0]))) < 2  # unlike (x, label)
    is_indexed = (
        hasattr(given, "__len__") and hasattr(given, "__getitem__") and not isinstance(given, str)
    )
    return given if is_indexed and (is_collated or not is_data) else as_tensor(given)


def _lengths(source: Any) -> list[Any]:
    if isinstance(source, dict):
        return [length for part in source.values() for length in _lengths(part)]
    return [source.shape[0] if source.shape else None] if _is_array(source) else [len(source)]


def batches(
    *arrays: Any,
    batch_size: int,
    shuffle: bool = True,
    drop_last: bool = False,
    collate: Callable[[list[Any]], Any] | None = None,
) -> Batches:
    """Tuples of `batch_size` matching rows, one part for each array, as `zip` gives.

    A dict of arrays gives dicts. Anything else with a length and an index gives its items stacked,
    or `collate` of a list of them. One such source alone comes with no tuple round it.

    The order follows `mg.seed`. The last batch may be smaller, unless `drop_last` leaves it out.

    >>> for x, y in mg.data.batches([1, 2, 3], [10, 20, 30], batch_size=2, shuffle=False):
    ...     print(x, y)
    [1 2] [10 20]
    [3] [30]
    """
    if isinstance(batch_size, bool) or not isinstance(batch_size, int | np.integer):
        raise TypeError(f"batches: batch_size must be an integer, not {batch_size!r}")
    if batch_size < 1:
        raise ValueError(f"batches: batch_size must be at least 1, not {batch_size}")
    sources = tuple(_source(given, collate is not None) for given in arrays)
    lengths = [length for source in sources for length in _lengths(source)]
    if len(set(lengths)) != 1 or None in lengths:
        shapes = [getattr(x, "shape", None) or _lengths(x) for x in sources]
        raise ValueError(f"batches: expected arrays with equally many rows, not shapes {shapes}")
    return Batches(sources, int(batch_size), shuffle, drop_last, collate)
