"""A program's inputs: the arguments, and the Variables, gradients and rates that it reaches.

For a rehearsal each is swapped for a stand-in, and afterwards it is put back.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff import views
from minigrad.autodiff.entry import Entry
from minigrad.autodiff.grad_slot import GradSlot
from minigrad.autodiff.gradient_hooks import HOOKS
from minigrad.autodiff.owner import Owner
from minigrad.autodiff.variable import Variable
from minigrad.compiler.capture import Capture
from minigrad.compiler.program import Value
from minigrad.compiler.script import Script
from minigrad.compiler.symbols import StandIn
from minigrad.core.layers import capturing
from minigrad.core.watchers import unwatched
from minigrad.optim.optimizer import Optimizer

_SCHEDULED = ("lr", "momentum", "betas")


class Held(NamedTuple):
    """A Variable that is an input."""

    variable: Variable
    expression: str  # for it, in a guard
    value: Value
    tag: Any
    grad_entry: Entry | None
    slot: LazySlot | None


class LazySlot(GradSlot):
    """A gradient that becomes an input only if it is read before it is set."""

    def __init__(self, real: GradSlot, load: Callable[[LazySlot], None]) -> None:
        self.dtype, self.real, self._load = real.dtype, real, load
        self.incoming: Value | None = None
        self.array: Any = None  # the stand-in for the array that it came in, which a user may hold
        self.owner = real.owner

    def __getattr__(self, name: str) -> Any:
        if name not in GradSlot.__slots__:
            raise AttributeError(name)
        unwatched(self._load, self)  # which is no change
        return getattr(self, name)

    def dense(self) -> Any:
        """Always a stand-in, since the reader may change a constant gradient too."""
        if type(gradient := super().dense()) is np.ndarray and capturing():
            self.value = capturing().new_constant(gradient)
        return self.value

    @property
    def is_changed_in_place(self) -> bool:
        """Whether the array that it came in has been written to."""
        return self.array is not None and self.array._value is not self.incoming

    @property
    def is_touched(self) -> bool:
        """Whether it has been read or set."""
        try:
            object.__getattribute__(self, "origin")
        except AttributeError:
            return False
        return True


class _Unreadable:
    """In place of an optimizer's state, which only its updates may use."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture

    def __getattr__(self, name: Any) -> Any:
        self.capture.refuse("reads an optimizer's state", "Do that outside")

    __getitem__ = __contains__ = __getattr__

    def __iter__(self) -> Any:
        return self.__getattr__("")

    def _snapshot(self) -> None:
        """There is nothing to keep, as the updates have only been written down."""

    def _restore(self, _: None) -> None:
        self.capture.refuse("takes back an optimizer's step")


class Inputs:
    """Swaps things for stand-ins, and writes into `script` the guards on their outlines."""

    def __init__(self, capture: Capture, script: Script, swaps: ExitStack) -> None:
        self.capture, self.script, self._swaps = capture, script, swaps
        self.expressions: dict[Value, str] = {}  # where a call finds each input
        self.held: dict[Variable, Held] = {}
        self.by_entry: dict[Entry, Held] = {}
        self.optimizers: list[Optimizer] = []

    def stand_in(self, sample: Any, expression: str, is_shared: bool = False) -> StandIn:
        """A stand-in for `sample`, which a call finds by `expression`."""
        symbol = self.capture.new_input(sample, is_shared)
        self.expressions[symbol._value] = expression
        return symbol

    def variable(self, variable: Variable, name: str) -> None:
        """Make `variable` an input. In a guard it is called `name`."""
        refer, require = self.script.refer, self._require
        if variable in self.held:
            return require(f"{name} is {self.held[variable].expression}")
        tag, entry, array = variable._tag, variable._grad_entry, variable._value
        shared = tag is not None and tag in self.by_entry
        if variable._layer is not Owner.base or type(array) is not np.ndarray or shared:
            self.capture.refuse("uses a value of a transform")
        require(f"type({name}._value) is np.ndarray and {name}._layer is {refer(Owner.base)}")
        require(
            f"{name}._value.shape == {array.shape} and {name}._value.dtype == {refer(array.dtype)}"
        )
        require(f"{name}._tag is {'None' if tag is None else 'not None'}")
        require(f"{name}._grad_entry is {'None' if entry is None else 'not None'}")
        if tag is not None and HOOKS.get(tag):
            self.capture.refuse("uses a Variable that has a hook", "Register the hook inside it")
        if tag is not None:
            require(f"not ({refer(HOOKS.data)} and {refer(HOOKS)}.get({name}._tag))")  # type: ignore[attr-defined]
            same = tag is entry
            require(f"{name}._tag is {'' if same else 'not '}{name}._grad_entry")
            absent = not tag.op, not tag.slot
            require(f"({name}._tag.op is None, {name}._tag.slot is None) == {absent}")

        self._swaps.callback(variable._set_fields, variable._fields())
        variable._value, variable._lent = self.stand_in(array, f"{name}._value"), False
        variable._views = variable._views and views.Views(variable._views)
        slot = None
        if entry is not None and entry.slot is not None:
            self._swaps.callback(setattr, entry, "slot", entry.slot)
            slot = entry.slot = LazySlot(entry.slot, lambda lazy: self._load(lazy, name))
            self.capture.known.add(entry)
        held = self.held[variable] = Held(variable, name, variable._value._value, tag, entry, slot)
        self.capture.known.add(variable)
        if tag is not None:
            self.by_entry[tag], self.capture.made_by[tag.number] = held, held.value
        return None

    def optimizer(self, optimizer: Optimizer) -> None:
        """Make inputs of what schedules move. Its updates look up their state for themselves."""
        refer = self.script.refer
        self.optimizers.append(optimizer)
        self._swaps.callback(vars(optimizer).__setitem__, "state", optimizer.state)
        vars(optimizer)["state"] = _Unreadable(self.capture)
        for group in optimizer.param_groups:
            if _is_float(group.get("lr")):
                moving = [key for key in _SCHEDULED if _is_float(group.get(key))]
                others = {key: group[key] for key in group if key not in (*moving, "params")}
                self._require(f"{refer(group)}['params'] is {refer(group['params'])}")
                self._require(f"{refer(others.items())} <= {refer(group)}.items()")
                if "momentum" in moving:  # with none, the update is another
                    self._require(f"bool({refer(group)}['momentum']) is {bool(group['momentum'])}")
                for key in moving:
                    self._swaps.callback(group.__setitem__, key, group[key])
                    group[key] = self._option(group[key], f"{refer(group)}[{key!r}]", key)
            self.capture.options[id(group)] = dict(group)

    def _option(self, value: Any, expression: str, name: str) -> Any:
        self._require(f"type({expression}) is {self.script.refer(type(value))}")
        if type(value) is tuple:
            self._require(f"len({expression}) == {len(value)}")
            return tuple(self._option(x, f"{expression}[{n}]", name) for n, x in enumerate(value))
        symbol = self.stand_in(value, expression)
        symbol._value.name = name
        return symbol

    def _load(self, slot: LazySlot, name: str) -> None:
        real, there = slot.real, f"{name}._grad_entry.slot"
        if real.value is None:
            self._require(f"{there}.value is None")
            return slot.set(None, real.origin)
        if type(real.value) is not np.ndarray or real.rows_used is not None:
            self.capture.refuse("adds to a row-sparse gradient, whose size varies")
        self._require(f"type({there}.value) is np.ndarray and {there}.rows_used is None")
        self._require(f"{there}.origin == {real.origin!r}")
        self._require(f"{there}.used_by is {self.script.refer(real.used_by)}")
        symbol: Any = self.stand_in(real.value, f"{there}.value")
        slot.set(symbol, real.origin)
        slot.used_by, slot.incoming, slot.array = real.used_by, symbol._value, symbol
        symbol._value.gradient_of = self.held_as(name).value
        return None

    def held_as(self, name: str) -> Held:
        """The input that a guard calls `name`."""
        return next(held for held in self.held.values() if held.expression == name)

    def _require(self, condition: str) -> None:
        self.script.add(f"if not ({condition}): return")


def _is_float(option: Any) -> bool:
    """Whether it is a float, or a tuple of them."""
    parts = option if type(option) is tuple else [option]
    return all(type(part) is float or isinstance(part, np.floating) for part in parts)
