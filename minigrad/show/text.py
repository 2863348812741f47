"""Numbers, arrays, arguments and names as short, single lines of text."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.layers import raw
from minigrad.kernels.types import Array
from minigrad.kernels.windows import Window

LONGEST_NAME = 60
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RUN = re.compile(f"[{_RIGHT_TO_LEFT}](?: *[{_RIGHT_TO_LEFT}]|\\w)*")


def printable(name: object) -> str:
    """`name` on one line of limited length, with control characters spelled out."""
    text = str(name)[: LONGEST_NAME + 1]
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return clipped(text, LONGEST_NAME)


def in_order(text: str) -> str:
    """`text`, marked so that names in Hebrew or Arabic do not change places when it is drawn."""
    return text if text.isascii() else _RUN.sub("\u200e\\g<0>\u200e", text)


def clipped(text: str, length: int) -> str:
    """`text`, cut short with dots if it has more than `length` characters."""
    return text if len(text) <= length else text[: length - 3] + "..."


def columns(text: str) -> int:
    """How many columns of a terminal `text` takes."""
    if text.isascii():
        return len(text)
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)


def number(value: Any, digits: int = 4) -> str:
    """One element, to `digits` significant digits. Small whole numbers are given in full."""
    if isinstance(value, bool | int | np.bool_ | np.integer):
        return str(value)
    if isinstance(value, complex | np.complexfloating):
        return f"{complex(value):.{digits}g}"
    value = float(value) + 0.0  # turns -0 into 0
    text = f"{value:.0f}" if 10**digits <= abs(value) < 1e6 else f"{value:.{digits}g}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def inline(array: Array, length: int = 32, digits: int = 4) -> str:
    """An array as nested lists. After about `length` characters it breaks off with dots."""
    if array.size == 0:
        return "[]"
    text = fitting = ""
    for piece in _pieces(array, digits):
        text += piece
        if len(text) > length and fitting:
            return fitting + "..." + "]" * (fitting.count("[") - fitting.count("]"))
        if piece == ", " and (not fitting or len(text) + 3 + array.ndim <= length):
            fitting = text
    return text


def _pieces(array: Any, digits: int) -> Iterator[str]:
    if np.ndim(array) == 0:
        yield number(array[()], digits)
        return
    yield "["
    for position, part in enumerate(array):
        if position:
            yield ", "
        yield from _pieces(part, digits)
    yield "]"


def extent(array: Array) -> str:
    """The range of an array that is too large to show."""
    if array.size == 0 or array.dtype.kind == "c":
        return inline(array, 20, 3)
    if array.dtype.kind == "b":
        return f"{np.count_nonzero(array)} of {array.size} True"
    array = dtypes.cast(array, dtypes.working_dtype(array.dtype))
    low, high = number(array.min(), 3), number(array.max(), 3)
    if low == "nan":
        return f"{np.count_nonzero(np.isnan(array))} of {array.size} nan"
    if low != high:
        return f"{low} to {high}"
    return f"all {low}" if array.min() == array.max() else f"about {low}"


def literal(value: Any) -> str:
    """An argument that is no node of the tape, much as it would be typed."""
    value = raw(value)
    if isinstance(value, np.ndarray) and dtypes.kind_of(value.dtype):
        return inline(value, 20)
    if isinstance(value, float | complex | np.number | np.bool_):
        return number(value)
    if isinstance(value, slice):
        bounds = ["" if b is None else str(b) for b in (value.start, value.stop, value.step)]
        return ":".join(bounds).removesuffix(":")
    if type(value) in (tuple, list):
        items = ", ".join([*map(literal, value[:6]), *["..."] * (len(value) > 6)])
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, Window):
        return "{}×{} by {}×{}".format(*value.size, *value.stride)
    if isinstance(value, np.dtype):
        return value.name
    if value is None or isinstance(value, int | str):
        return printable(repr(value))
    if value is ...:
        return "..."
    return printable(getattr(value, "__name__", f"<{type(value).__name__}>"))


def count(amount: int, noun: str) -> str:
    """Such as "1 op" or "1,200 ops"."""
    return f"{amount:,} {noun}{'s' * (amount != 1)}"
