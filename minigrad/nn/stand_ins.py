"""Putting other Variables in the places of a module's own, for the length of a call."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from minigrad.autodiff.in_place import ARRAY
from minigrad.autodiff.variable import Variable
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor
from minigrad.core.watchers import Writes, watchers
from minigrad.nn.module import Module

_SEARCHED = (Variable, dict, list, tuple)


class StandIns:
    """Variables with the `values` that a module is to have for its own.

    Each is a new object, so one that is returned or kept holds on to its value. The module's own
    takes the value too, for a closure that reaches it by another way than an attribute.
    """

    def __init__(self, module: Module, values: Mapping[Variable, Variable]) -> None:
        self._values, self._stand_ins = values, {own: _like(own, x) for own, x in values.items()}
        self._fields = {own: own._fields() for own in values}
        self._inside = list(module._walk())
        self._buffers = {
            prefix + name: (vars(inner), name, own)
            for prefix, inner in self._inside
            for name in inner._buffers
            if (own := vars(inner).get(name)) in values
        }
        self._swaps: list[tuple[Any, Any, Any, Any]] = []  # a holder, a key, the old and the new

    def put_in(self) -> None:
        """Give them to the module."""
        for watcher in watchers(Writes):  # or it would take the stand-ins for what to go back to
            for own in self._values:
                watcher.keep(own)
            for _, inner in self._inside:
                watcher.attributes.keep(inner)
        for own, stand_in in self._stand_ins.items():
            own._set_fields(stand_in._fields())
        for _, inner in self._inside:
            self._swapped(vars(inner), ())

    def take_out(self) -> None:
        """Make the module what it was."""
        for holder, key, old, new in self._swaps:
            with suppress(LookupError):  # the call may have changed the holder
                if holder[key] is new:
                    holder[key] = old
        for attributes, name, own in self._buffers.values():
            attributes[name] = own
        for own, fields in self._fields.items():
            own._set_fields(fields)

    def update_of(self, name: str, own: Variable) -> Variable | None:
        """What the module now has under `name`: the very value given, if that is unchanged."""
        given = self._values[own]
        now: Variable | None = self._stand_ins[own]
        if name in self._buffers:  # which `self.mean = self.mean + step` replaces
            attributes, attribute, _ = self._buffers[name]
            now = attributes.get(attribute)
        for found in (now, own):
            if not _is_same(found, given):
                return None if found is None else found._frozen()
        return given

    def _swapped(self, held: Any, above: tuple[int, ...]) -> Any:
        """What to hold instead. A list or a dict is itself changed, and a tuple is made anew."""
        if isinstance(held, Variable):
            return self._stand_ins.get(held, held)
        changes, above = {}, (*above, id(held))
        for key, item in held.items() if isinstance(held, dict) else enumerate(held):
            is_searched = isinstance(item, _SEARCHED) and id(item) not in above
            if is_searched and (new := self._swapped(item, above)) is not item:
                changes[key] = new
        if changes and isinstance(held, tuple):
            items = [changes.get(key, item) for key, item in enumerate(held)]
            return getattr(held, "_make", type(held))(items)
        for key, new in changes.items():
            self._swaps.append((held, key, held[key], new))
            held[key] = new
        return held


def _like(own: Tensor, value: Variable) -> Variable:
    stand_in = object.__new__(type(own))
    stand_in._set_fields(value._fields())
    stand_in._source, stand_in.name = ARRAY, own.name
    if hasattr(own, "__dict__"):
        stand_in.__dict__ = own.__dict__
    return stand_in


def _is_same(a: Tensor, b: Tensor) -> bool:
    """In numbers, and on every layer. Reading `.data` makes a copy, but no change."""
    if isinstance(a, Traced) and isinstance(b, Traced):
        return a._layer is b._layer and a._tag is b._tag and _is_same(a._value, b._value)
    return a is b or (type(a) is type(b) is np.ndarray and np.array_equal(a, b, equal_nan=True))
