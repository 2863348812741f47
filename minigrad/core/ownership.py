"""Who else can reach an array's memory?

The tape must keep only arrays that nobody can write to, and copying everything would be slow.
CPython's reference counts settle it: every alias, view or buffer of an array holds a reference to
the array that owns the memory, so an owner with one reference has no other reader or writer.
"""

import copy
import operator
from dataclasses import is_dataclass
from sys import getrefcount
from types import MethodType
from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.kernels.types import Array, Symbol
from minigrad.kernels.windows import Window

IMMUTABLE = frozenset({bool, int, float, complex, str, type(None), type(...)})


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
    try:
        return copy.deepcopy(value)
    except TypeError:  # a file, a lock or a module is no data, but a record of one may have some
        return _field_by_field(value, {})


def _field_by_field(value: Any, twins: dict[int, Any]) -> Any:
    if id(value) in twins:
        return twins[id(value)]
    if isinstance(value, np.ndarray | Traced):
        return snapshot(value)
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        items = [_field_by_field(item, twins) for item in value]
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, dict):
        twin = twins[id(value)] = copy.copy(value)
        twin.update({key: _field_by_field(part, twins) for key, part in value.items()})
        return twin
    kind = type(value)
    is_record = is_dataclass(kind) or kind.__name__.endswith("Namespace")
    if not is_record or hasattr(kind, "__del__"):  # a twin would close what the two share
        return value
    twin = twins[id(value)] = copy.copy(value)
    for name in {*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())}:
        if not name.startswith("__") and hasattr(value, name):
            object.__setattr__(twin, name, _field_by_field(getattr(value, name), twins))
    return twin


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
