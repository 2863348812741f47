"""Values that a user's kernel stores for its rule, as in `self.x = x` or `ctx["cos"] = cos(x)`.

The tape does not know of them. They are found by looking, before and after the kernel, at the names
that the rule's own code mentions.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

Holdings = dict[tuple[str, ...], Any]  # by a name in the rule, and perhaps a key or an attribute


class Stash(NamedTuple):
    """What one call of a kernel stored, and the arguments that it may have been made from."""

    holdings: Holdings
    arguments: list[Any]


def holdings(rule: Any, arguments: Mapping[str, Any]) -> Holdings:
    """The numbers that `rule` can read from outside, or from a field of one of the `arguments`."""
    code = getattr(rule, "__code__", None)
    if code is None:
        return {}
    words = _words(code)
    found: Holdings = {}
    for name, value in _outside(rule, code):
        if _holds_numbers(value):
            found[name,] = value
        found |= _fields(name, value, words)
    for name in code.co_varnames[: code.co_argcount]:
        found |= _fields(name, arguments.get(name), words)
    return found


def _outside(rule: Any, code: CodeType) -> Iterator[tuple[str, Any]]:
    yield from ((name, rule.__globals__.get(name)) for name in _words(code))
    for name, cell in zip(code.co_freevars, rule.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            yield name, cell.cell_contents
    if hasattr(rule, "__self__"):
        yield code.co_varnames[0], rule.__self__


def _fields(name: str, holder: Any, words: frozenset[str]) -> Holdings:
    fields = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
    if not fields:
        return {}
    return {(name, w): fields[w] for w in words if w in fields and _holds_numbers(fields[w])}


def _holds_numbers(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return bool(value) and (_holds_numbers(value[0]) or _holds_numbers(value[-1]))
    return isinstance(value, np.ndarray | np.generic | float)


@lru_cache(256)
def _words(code: CodeType) -> frozenset[str]:
    """The globals, attributes and string keys that `code` mentions."""
    inner = [_words(item) for item in code.co_consts if isinstance(item, CodeType)]
    return frozenset(code.co_names).union([c for c in code.co_consts if type(c) is str], *inner)
