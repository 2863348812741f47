"""Gradients that are zero but for a few patches. This is why a lookup costs only what it reads."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.chains import chained
from minigrad.core.layers import Traced, capturing
from minigrad.core.op import Tensor
from minigrad.kernels import scatter
from minigrad.kernels.types import Array, DType, Shape
from minigrad.ops.traits import accumulate, internal

# Checked row numbers as a 1-D array, or a key of integers and slices.
Place: TypeAlias = Array | tuple[Any, ...]
_BOOKKEEPING = 64  # what a patch costs besides its values, counted in elements


@internal
@accumulate
def assemble(shape: Shape, places: tuple[Any, ...], *values: Array) -> Array:
    """Zeros of `shape`, with each of `values` added at its key: slices, then at most one index."""
    return scatter.into_zeros(shape, places, values)


assemble.backward(values=lambda g, places, position: _part(g, places[position]))


def _part(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """`x[key]` as an op, which a compiled program can follow even if `x` is a constant."""
    from minigrad.ops.subscript import getitem  # here, as its own rule needs this module

    return getitem(x, key)


@chained("_rest")
class Patches:
    """The sum of some values, each placed in zeros of `shape`. It is never changed once made."""

    __slots__ = ("_held", "_part", "_rest", "_rows", "dtype", "is_rows", "shape")
    __array_ufunc__ = None  # makes `array + patches` call __radd__

    def __init__(self, shape: Shape, place: Place, values: Tensor, rest: Patches | None = None):
        self.shape = shape
        self.dtype: DType = values.dtype
        plain_rows = isinstance(place, np.ndarray) and not isinstance(values, Traced)
        self.is_rows: bool = plain_rows and (rest is None or rest.is_rows)
        # A linked list, newest first, so that adding a patch copies nothing.
        self._part, self._rest = (place, values), rest
        self._held: int = values.size + _BOOKKEEPING + (rest._held if rest else 0)
        self._rows: tuple[Array, Array] | None = None
        if rest:
            rest._rows = None  # or each link could keep a sum of all before it

    def parts(self) -> list[tuple[Place, Tensor]]:
        """Each place with its values, oldest first."""
        parts = []
        link: Patches | None = self
        while link:
            parts.append(link._part)
            link = link._rest
        return parts[::-1]

    def raw_rows(self) -> tuple[Array, Array]:
        """If `is_rows`: the row numbers, repeats included, and the values for each."""
        places, values = zip(*self.parts(), strict=True)
        if len(places) == 1:
            return places[0], values[0]
        return np.concatenate(places), np.concatenate(values)

    def rows(self) -> tuple[Array, Array]:
        """If `is_rows`: the distinct row numbers in order, and the sum of the values for each."""
        self._rows = rows = self._rows or scatter.sum_repeated_rows(*self.raw_rows())
        return rows

    def compact(self) -> tuple[Array, Array]:
        """`rows`; or in a rehearsal `raw_rows`, whose shapes are the same in every replay."""
        return self.raw_rows() if capturing() else self.rows()

    def dense(self) -> Tensor:
        """A new array with the zeros filled in."""
        places, values = zip(*self.parts(), strict=True)
        keys = tuple([place if isinstance(place, tuple) else (place,) for place in places])
        return assemble(self.shape, keys, *values)

    def __add__(self, other: Patches | Tensor) -> Patches | Tensor:
        total = self
        for place, values in other.parts() if isinstance(other, Patches) else [((...,), other)]:
            total = Patches(self.shape, place, values, total)
        # Merging costs the whole size, so it waits until twice that has come in.
        if total._held <= 2 * (math.prod(self.shape) + _BOOKKEEPING):
            return total
        return Patches(self.shape, *total.compact()) if total.is_rows else total.dense()

    __radd__ = __add__

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.dense(), dtype)


def dense(gradient: Patches | Tensor) -> Tensor:
    """`gradient` with any zeros filled in."""
    return gradient.dense() if type(gradient) is Patches else gradient
