"""Holding the world still, so that a function gives the same answer each time it is run."""

import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.observers import Call, Observer
from minigrad.autodiff.reach import ancestors
from minigrad.core import dtypes
from minigrad.core.frames import SourceLine
from minigrad.core.layers import UNWATCHED, hooks
from minigrad.core.op import Op
from minigrad.core.random import generator
from minigrad.core.state import recorded, setting
from minigrad.core.undo import Attributes, Writes
from minigrad.core.watchers import Exits
from minigrad.kernels.types import DType
from minigrad.ops.convert import astype
from minigrad.ops.slices import embedding

R = TypeVar("R")


class Sandbox(Observer, Writes):
    """Watches one run: keeps its ops, keeps it in its dtype, and can undo what it changed."""

    wants_steps = False

    def __init__(
        self, dtype: DType, attributes: Attributes, on_op: Callable[[], None] | None = None
    ) -> None:
        """Only with `on_op`, which is called before each op, are the ops and exits kept."""
        super().__init__(attributes)
        self._dtype, self.on_op, self.has_padding = dtype, on_op, False
        self.calls: list[Call] = []
        self.exits: list[tuple[str, SourceLine]] = []

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        if self.on_op:
            self.on_op()
        if op is astype and dtypes.is_float(np.dtype(args[1])):
            args = args[0], np.promote_types(dtypes.working_dtype(np.dtype(args[1])), self._dtype)
        if op is embedding and args[2] is not None:  # its gradient is not meant to be the slope
            args, self.has_padding = (*args[:2], None), True
        return super().process(op, args) if self.on_op else Writes.process(self, op, args)

    def on_call(self, call: Call) -> None:
        self.calls.append(call)

    def on_backward(self, root: Entry) -> None:
        for entry in ancestors(root):
            if entry.slot:  # what the run adds is taken back, so it calls for no zero_grad()
                self.keep(entry.slot)
                entry.slot.used_by = None


# Each puts a source of random numbers back to where it was when the check began.
Dice: TypeAlias = list[Callable[[], None]]


def named_by(f: Callable[..., Any]) -> list[Any]:
    """What `f` refers to directly: its attributes, its object, and its closure and globals."""
    named = [getattr(f, "__self__", None), *getattr(f, "__dict__", {}).values()]
    if inspect.isfunction(f):
        found = inspect.getclosurevars(f)
        named += [*found.nonlocals.values(), *found.globals.values()]
    return named


def dice_of(f: Callable[..., Any]) -> Dice:
    """minigrad's, NumPy's and Python's shared generators, and any that `f` refers to by name."""
    named = [generator(), *named_by(f)]
    own = [value.bit_generator for value in named if isinstance(value, np.random.Generator)]
    legacy: list[Any] = [value for value in named if isinstance(value, np.random.RandomState)]
    builtin: list[Any] = [value for value in named if type(value) is random.Random]
    return [
        *(partial(source.set_state, _legacy_state(source)) for source in [np.random, *legacy]),
        *(partial(source.setstate, source.getstate()) for source in [random, *builtin]),
        *(partial(setattr, bits, "state", bits.state) for bits in own),
    ]


def _legacy_state(source: Any) -> dict[str, Any]:
    state = source.get_state(legacy=False)
    if state["bit_generator"] == "MT19937":  # NumPy sets it from a list in a twentieth of the time
        state["state"]["key"] = state["state"]["key"].tolist()
    return state


@contextmanager
def rewinding(dice: Dice) -> Iterator[None]:
    """Run a block with NumPy quiet, and with the dice rewound before and after."""
    for rewind in dice:
        rewind()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        for rewind in dice:
            rewind()


def held_still(sandbox: Sandbox, dice: Dice, f: Callable[[], R]) -> R:
    """`f()`, recorded, with only `sandbox` watching. Then its changes and its draws are undone."""
    exits = Exits()
    exits.found, exits.outer, sandbox.outer = sandbox.exits, sandbox, UNWATCHED
    try:
        with rewinding(dice):
            return setting(hooks, exits if sandbox.on_op else sandbox, recorded, 0, f)
    finally:
        sandbox.undo()
