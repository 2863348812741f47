"""Lending other values to a module's Variables, for the length of a call.

The Variables stay the same objects, so closures, caches and dicts that know them still hold. One
that is to keep the value that it has at some moment must therefore be frozen.
"""

import copy
from collections import deque
from collections.abc import Collection, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from minigrad.autodiff.storage import is_assignable
from minigrad.autodiff.variable import Variable
from minigrad.autodiff.views import ARRAY, root_of
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor
from minigrad.core.undo import about_to_change
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter

_DEEPEST = 6  # levels of containers and objects, which may well go round in a circle


class Loan:
    """The `values` that a module is to have in its own Variables."""

    def __init__(self, module: Module, values: Mapping[Variable, Variable]) -> None:
        self._values, self._fields = values, {own: own._fields() for own in values}
        has_buffers = not all(isinstance(own, Parameter) for own in values)
        self._buffers: dict[str, tuple[Module, str, Tensor]] = {
            prefix + name: (inner, name, vars(inner).get(name))
            for prefix, inner in (module._walk() if has_buffers else ())
            for name in inner._buffers
        }

    def begin(self) -> None:
        """Give them to the module."""
        about_to_change(*self._values)  # or these values would be taken for what to go back to
        for own, value in self._values.items():
            own._set_fields(value._fields())
            own._source = ARRAY

    def update_of(self, name: str, own: Variable) -> Variable | None:
        """What the module now has under `name`: the very value lent, if that is unchanged."""
        now = getattr(*self._buffers[name][:2], None) if name in self._buffers else own
        if _is_same(now, self._values[own]):
            return self._values[own]
        return None if now is None else now._frozen()

    def end(self) -> None:
        """Take them back, also from a buffer that `self.mean = self.mean + step` has replaced."""
        for inner, name, own in self._buffers.values():
            now: Tensor = vars(inner).get(name)
            if own in self._values and fits(now, self._values[own]):
                vars(inner)[name] = own
            elif now in self._values:
                vars(inner)[name] = now._frozen()
        for own, fields in self._fields.items():
            own._set_fields(fields)


def fits(new: Tensor, old: Tensor) -> bool:
    """Whether `new` is an update of `old`, rather than another thing, as a cache that grew is."""
    return new is not None and new.shape == old.shape and is_assignable(new.dtype, old.dtype)


def with_frozen(thing: Any, lent: Collection[Variable], in_objects: bool, depth: int = 0) -> Any:
    """`thing`, with the `lent` Variables in it and their views frozen. Their holders are copied."""
    if isinstance(thing, Variable):
        return thing._frozen() if root_of(thing) in lent else thing
    is_nest = isinstance(thing, dict | list | tuple | deque)
    if depth == _DEEPEST or not (is_nest or in_objects):
        return thing
    changes = {
        key: new
        for key, item in _items(thing)
        if (new := with_frozen(item, lent, in_objects, depth + 1)) is not item
    }
    if not changes:
        return thing
    if isinstance(thing, tuple):
        return getattr(thing, "_make", tuple)(changes.get(*item) for item in enumerate(thing))
    twin = copy.copy(thing)
    for key, new in changes.items():
        if is_nest:
            twin[key] = new
        else:
            object.__setattr__(twin, key, new)  # which a frozen dataclass allows
    return twin


def _items(thing: Any) -> Any:
    if isinstance(thing, dict | list | tuple | deque):
        return thing.items() if isinstance(thing, dict) else enumerate(thing)
    if isinstance(thing, Module | type | ModuleType | FunctionType):
        return ()
    fields = getattr(type(thing), "__dataclass_fields__", None) or getattr(thing, "__slots__", ())
    names = getattr(thing, "__dict__", None) or fields
    return [(name, getattr(thing, name, None)) for name in names]


def _is_same(a: Tensor, b: Tensor) -> bool:
    """In numbers, and on every layer. Reading `.data` makes a copy, but no change."""
    if isinstance(a, Traced) and isinstance(b, Traced):
        return a._layer is b._layer and a._tag is b._tag and _is_same(a._value, b._value)
    return a is b or (type(a) is type(b) is np.ndarray and np.array_equal(a, b, equal_nan=True))
