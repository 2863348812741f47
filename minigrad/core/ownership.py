"""Who else can reach an array's memory?

The tape must keep only arrays that nobody can write to, and copying everything would be slow.
CPython's reference counts settle it: every alias, view or buffer of an array holds a reference to
the array that owns the memory, so an owner with one reference has no other reader or writer.
"""

import copy
import gc
import operator
from contextlib import suppress
from sys import getrefcount
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.kernels.types import Array, Symbol
from minigrad.kernels.windows import Window

IMMUTABLE = frozenset({bool, int, float, complex, str, type(None), type(...)})
_WHOLE = (type, FunctionType, np.ndarray, Traced)  # never the cause when a deep copy fails


def _references(holder: list[Any]) -> int:
    return getrefcount(holder[-1])


# Measured, because the count includes references that the interpreter takes for the call.
_HELD_ONCE = _references([object()])


def is_unshared(holder: list[Array], known: int = 0) -> bool:
    """Whether only the list `holder` and `known` other references lead to its array's memory.

    The array must also be fit to hand out: writeable, and in C order.
    """
    if getrefcount(holder[-1]) != _HELD_ONCE + known:
        return False
    flags = holder[-1].flags
    if not (flags.writeable and flags.c_contiguous):
        return False
    return flags.owndata or (
        type(holder[-1].base) is np.ndarray
        and holder[-1].base.flags.owndata
        and getrefcount(holder[-1].base) == _HELD_ONCE
    )


def snapshot(value: Any) -> Any:
    """`value` as it is now, safe from later writes to it or to what it contains."""
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    if isinstance(value, Traced):
        return value._frozen()
    if kind is tuple or kind is list:
        return kind([snapshot(item) for item in value])
    if kind is slice:
        bounds = (value.start, value.stop, value.step)
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    if kind is memoryview:
        return np.array(value)
    if isinstance(value, np.generic | np.dtype | MethodType | Window):
        return value
    with suppress(TypeError):
        return copy.deepcopy(value)
    with suppress(TypeError):
        return copy.deepcopy(value, _uncopyable_in(value))
    return value


def _uncopyable_in(value: Any) -> dict[int, Any]:
    """Each file, lock or module in `value`, by id. A copy may share them: they are no data."""
    found, seen, reached = {}, set(), [value]
    for part in reached:  # which grows as it is read
        if id(part) not in seen and not isinstance(part, _WHOLE):
            seen.add(id(part))
            try:
                copy.copy(part)
                reached += gc.get_referents(part)
            except TypeError:
                found[id(part)] = part
    return found


def read_only(value: Any) -> Any:
    """`value`, with each array or Variable in it replaced by one through which it cannot change."""
    if isinstance(value, Traced):
        return value._frozen()
    if type(value) in (list, tuple):
        return type(value)(map(read_only, value))
    if isinstance(value, Symbol):
        return copy.copy(value)
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
