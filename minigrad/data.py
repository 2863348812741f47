"""Cutting arrays into batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.core.op import Tensor, as_tensor
from minigrad.core.random import generator

__all__ = ["Batches", "batches"]


@dataclass(frozen=True, eq=False)
class Batches:
    """What `batches` returns. It has a length, and each loop over it is a new epoch."""

    arrays: tuple[Tensor, ...]
    batch_size: int
    shuffle: bool
    drop_last: bool

    def __len__(self) -> int:
        full, rest = divmod(len(self.arrays[0]), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        count = len(self.arrays[0])
        order = generator().permutation(count) if self.shuffle else np.arange(count)
        for start in range(0, len(self) * self.batch_size, self.batch_size):
            rows = order[start : start + self.batch_size]
            yield tuple(array[rows] for array in self.arrays)


def batches(
    *arrays: Any, batch_size: int, shuffle: bool = True, drop_last: bool = False
) -> Batches:
    """Tuples of `batch_size` matching rows, one part for each array, as `zip` gives.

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
    tensors = tuple(map(as_tensor, arrays))
    shapes = [tensor.shape for tensor in tensors]
    if len({shape[:1] for shape in shapes}) != 1 or () in shapes:
        raise ValueError(f"batches: expected arrays with equally many rows, not shapes {shapes}")
    return Batches(tensors, int(batch_size), shuffle, drop_last)
