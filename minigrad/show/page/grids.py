"""Arrays as grids on the page, and which rows and columns of a large one are worth showing."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.kernels.types import Array
from minigrad.show import text

Json: TypeAlias = dict[str, Any]

MOST_ROWS, MOST_COLUMNS = 10, 8


def matrix(array: Array) -> Array:
    """`array` with all of its axes but the last as rows."""
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1] if array.ndim else 1)


def trouble(array: Array) -> str:
    """ "nan" or "inf" if the array has any, or else ""."""
    return "" if np.isfinite(array).all() else "nan" if np.isnan(array).any() else "inf"


def brief(array: Array) -> str:
    """All of a tiny array, or else its range."""
    whole = text.inline(array, 20, 3 if array.ndim else 4)
    return text.extent(array) if "..." in whole else whole


class Cut(NamedTuple):
    """Rows and columns, the most telling first. On a small screen the page takes fewer."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]

    def of(self, array: Array) -> Array:
        """Those cells of `array`."""
        return matrix(array)[np.ix_(np.array(self.rows, int), np.array(self.columns, int))]


class Window:
    """The cuts of arrays that stand side by side. Axes of one length show the same places."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        self._rows: dict[int, list[int]] = defaultdict(list)
        self._columns: dict[int, list[int]] = defaultdict(list)
        self._sparse: set[int] = set()  # heights at which the other rows hold nothing
        for array in sorted(arrays, key=trouble, reverse=True):
            if kind := trouble(array):
                self.favour(array, np.isnan(array) if kind == "nan" else np.isinf(array), False)

    def favour(self, array: Array, cells: Array, alone: bool = True) -> None:
        """Show `cells`, a mask or flat positions. If `alone`, a tall array shows no other rows."""
        height, width = matrix(array).shape
        if cells.dtype == bool:
            marked = matrix(cells)
            rows = np.flatnonzero(marked.any(axis=1))[:MOST_ROWS]
            # The first of each row, so that no row looks empty, and then the rest.
            columns = marked[rows].argmax(axis=1) if width else rows
            columns = np.concatenate(
                [columns, np.flatnonzero(marked[rows].any(axis=0))[:MOST_COLUMNS]]
            )
        else:
            rows, columns = np.divmod(cells[cells >= 0], width or 1)
        self._rows[height] += rows.tolist()
        self._columns[width] += columns.tolist()
        self._sparse |= {height} if alone and rows.size and height > MOST_ROWS else set()

    def cut(self, array: Array) -> Cut:
        """What to show of `array`."""
        height, width = matrix(array).shape
        rows = _filled(self._rows[height], 0 if height in self._sparse else height, MOST_ROWS)
        return Cut(rows, _filled(self._columns[width], width, MOST_COLUMNS))


def _filled(favoured: list[int], length: int, most: int) -> tuple[int, ...]:
    return tuple(islice(dict.fromkeys(chain(favoured, range(min(length, most)))), most))


class Grids:
    """Each cut of each array, written once. Frames refer to them by number."""

    def __init__(self) -> None:
        self.made: list[Json] = []
        self._numbers: dict[Hashable, int] = {}

    def add(self, array: Array, window: Window | None = None) -> int:
        """The number of the grid of `array`."""
        cut = (window or Window([array])).cut(array)
        cells, short = cut.of(array), brief(array)
        key = array.shape, array.dtype, cut, short, cells.tobytes()
        if key not in self._numbers:
            self._numbers[key] = len(self.made)
            digits, leading = 3 if array.ndim else 4, array.shape[:-1]
            labels = (
                [np.unravel_index(row, leading) for row in cut.rows] if len(leading) > 1 else []
            )
            self.made.append(
                {
                    "brief": short,
                    "range": text.extent(array),
                    "trouble": trouble(array),
                    "ndim": array.ndim,
                    "size": matrix(array).shape,
                    "rows": cut.rows,
                    "columns": cut.columns,
                    "rowLabels": [",".join(map(str, label)) for label in labels],
                    "cells": [" ".join(text.number(x, digits) for x in row) for row in cells],
                }
            )
        return self._numbers[key]
