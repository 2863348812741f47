"""Values that a user's kernel stores for its rule, as in `self.x = x` or `ctx["cos"] = cos(x)`.

The tape does not know of them. They are found by looking, before and after the kernel, at the names
that the rule's own code mentions.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

Holdings = dict[tuple[str, ...], Any]  # by a name in the rule, and perhaps a key or an attribute


class Stash(NamedTuple):
    """What one call of a kernel stored, and the arguments that it may have been made from."""

    holdings: Holdings
    arguments: list[Any]


def holdings(rule: Any, arguments: Mapping[str, Any]) -> Holdings:
    """The numbers that `rule` can read from outside, or from the objects among its `arguments`."""
    if type(getattr(rule, "__func__", rule)) is not FunctionType:
        return {}
    words = _words(code := rule.__code__)
    found: Holdings = {}
    outside = {word: rule.__globals__[word] for word in words if word in rule.__globals__}
    for name, cell in zip(code.co_freevars, rule.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            outside[name] = cell.cell_contents
    if type(rule) is MethodType:
        outside[code.co_varnames[0]] = rule.__self__
    for name, value in (*outside.items(), *arguments.items()):
        if type(value) is ModuleType:
            continue
        if _holds_numbers(value):
            found[name,] = value
        else:
            fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            found |= {(name, w): fields[w] for w in words if _holds_numbers(fields.get(w))}
    return found


def _holds_numbers(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return bool(value) and (_holds_numbers(value[0]) or _holds_numbers(value[-1]))
    return isinstance(value, (np.ndarray, np.generic, float))


@lru_cache(256)
def _words(code: CodeType) -> frozenset[str]:
    """The globals, attributes and string keys that `code` mentions."""
    inner = [_words(item) for item in code.co_consts if isinstance(item, CodeType)]
    return frozenset(code.co_names).union([c for c in code.co_consts if type(c) is str], *inner)
