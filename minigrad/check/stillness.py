"""Holding the world still, so that a function gives the same answer each time it is run."""

import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core import dtypes
from minigrad.core.events import Call, Observer, SourceLine, Step, user_line
from minigrad.core.grad_slot import GradSlot
from minigrad.core.op import Op
from minigrad.core.random import generator
from minigrad.core.state import Mode, using
from minigrad.ops.convert import astype

_FIELDS = ("_array", "_entry", "_grad_entry", "_lent")


class Sandbox(Observer):
    """Watches one run: keeps its ops, keeps it in float64, and can undo what it changed."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.exits: list[tuple[str, SourceLine]] = []
        self._gradients: dict[GradSlot, tuple[Any, Any, Any]] = {}
        self._before: dict[int, tuple[Any, list[Any], Any]] = {}

    def rewrite(self, op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
        narrows = op is astype and dtypes.is_float(np.dtype(args[1]))
        return (args[0], np.float64) if narrows else args

    def on_call(self, call: Call) -> None:
        self.calls.append(call)
        tracked = any(isinstance(arg, Variable) and arg.requires_grad for arg in call.args)
        if tracked and call.entry is None and dtypes.is_float(call.out.dtype):
            why = "under no_grad" if call.op.differentiable else "(not differentiable)"
            self.exits.append((f"{call.op.name} {why}", call.source))

    def on_exit(self, variable: Variable, way_out: str) -> None:
        """A value is being read off a Variable."""
        if variable.requires_grad:
            self.exits.append((way_out, user_line()))

    def on_change(self, target: Any) -> None:
        if id(target) in self._before:
            return
        if isinstance(target, Variable):
            # Holding the array makes a later write go to a copy, unless it is already lent out.
            contents = target._array.copy() if target._still_lent() else None
            self._before[id(target)] = target, [getattr(target, f) for f in _FIELDS], contents
        else:
            self._before[id(target)] = target, [], target.copy()

    def on_step(self, step: Step) -> None:
        if (slot := step.entry.slot) and slot not in self._gradients:  # the function ran backward
            self._gradients[slot] = slot.value, slot.rows_used, slot.used_by
            slot.used_by = None

    def undo(self) -> None:
        """Put back every Variable, array and gradient that was changed."""
        for target, fields, contents in self._before.values():
            for field, value in zip(_FIELDS, fields, strict=False):
                setattr(target, field, value)
            if contents is not None:
                (target._array if fields else target)[...] = contents
        for slot, held in self._gradients.items():
            slot.value, slot.rows_used, slot.used_by = held


class Dice(NamedTuple):
    """A source of random numbers that can be rewound."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], None]


def dice_of(f: Callable[..., Any]) -> list[Dice]:
    """minigrad's, NumPy's and Python's shared generators, and any that `f` refers to by name."""
    named = [generator(), *getattr(f, "__dict__", {}).values()]
    if inspect.isfunction(f):
        found = inspect.getclosurevars(f)
        named += [*found.nonlocals.values(), *found.globals.values()]
    own = [value.bit_generator for value in named if isinstance(value, np.random.Generator)]
    legacy: list[Any] = [value for value in named if isinstance(value, np.random.RandomState)]
    builtin: list[Any] = [value for value in named if type(value) is random.Random]
    return [
        *(Dice(source.get_state, source.set_state) for source in [np.random, *legacy]),
        *(Dice(source.getstate, source.setstate) for source in [random, *builtin]),
        *(Dice(partial(getattr, bits, "state"), partial(setattr, bits, "state")) for bits in own),
    ]


@contextmanager
def held_still(dice: list[Dice]) -> Iterator[Sandbox]:
    """Run a block in a Sandbox, then undo its changes and rewind the dice."""
    states = [die.get_state() for die in dice]
    sandbox = Sandbox()
    try:
        with using(Mode(True, (sandbox,), (sandbox.on_exit,))), np.errstate(all="ignore"):
            yield sandbox
    finally:
        sandbox.undo()
        for die, state in zip(dice, states, strict=True):
            die.set_state(state)
