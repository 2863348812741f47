"""An array that is zero but for a few patches, kept without its zeros."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from minigrad.kernels import scatter
from minigrad.kernels.types import Array, DType, Shape

# Checked row numbers as a 1-D array, or a key of integers and slices.
Place: TypeAlias = Array | tuple[Any, ...]
# A linked list, newest first, so that adding a patch copies nothing.
_Chain: TypeAlias = tuple[Place, Array, "_Chain | None"]


class Patches:
    """The sum of some values, each placed in zeros of `shape`. It is never changed once made."""

    __slots__ = ("_chain", "_rows", "dtype", "is_rows", "shape")
    __array_ufunc__ = None  # makes `array + patches` call __radd__

    def __init__(self, shape: Shape, place: Place, values: Array, rest: Patches | None = None):
        self.shape = shape
        self.dtype: DType = values.dtype
        self.is_rows: bool = isinstance(place, np.ndarray) and (rest is None or rest.is_rows)
        self._chain: _Chain = (place, values, rest._chain if rest else None)
        self._rows: tuple[Array, Array] | None = None

    def parts(self) -> list[tuple[Place, Array]]:
        """Each place with its values, oldest first."""
        parts = []
        link: _Chain | None = self._chain
        while link:
            place, values, link = link
            parts.append((place, values))
        return parts[::-1]

    def raw_rows(self) -> tuple[Array, Array]:
        """If `is_rows`: the row numbers, repeats included, and the values for each."""
        places, values = zip(*self.parts(), strict=True)
        if len(places) == 1:
            return places[0], values[0]
        return np.concatenate(places), np.concatenate(values)

    def rows(self) -> tuple[Array, Array]:
        """If `is_rows`: the distinct row numbers in order, and the sum of the values for each."""
        if self._rows is None:
            self._rows = scatter.sum_repeated_rows(*self.raw_rows())
        return self._rows

    def scaled(self, factor: float) -> Patches:
        """If `is_rows`: these patches times `factor`."""
        index, values = self.rows()
        return Patches(self.shape, index, values * factor)

    def dense(self) -> Array:
        """A new array with the zeros filled in."""
        return self._added_to(np.zeros(self.shape, self.dtype))

    def _added_to(self, out: Array) -> Array:
        for place, values in self.parts():
            if isinstance(place, tuple):
                out[place] += values
            else:
                scatter.combine_into(np.add, out, 0, place, values)
        return out

    def __add__(self, other: Patches | Array) -> Patches | Array:
        if not isinstance(other, Patches):
            return self._added_to(np.array(other, order="C"))
        total = self
        for place, values in other.parts():
            total = Patches(self.shape, place, values, total)
        return total

    __radd__ = __add__

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.dense(), dtype)
