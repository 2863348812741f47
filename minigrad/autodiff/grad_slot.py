"""Where a Variable's gradient is kept between backward passes."""

import os
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from minigrad.core.dtypes import cast, working_dtype
from minigrad.core.errors import warn
from minigrad.core.layers import capturing
from minigrad.core.ownership import is_unshared
from minigrad.core.undo import about_to_change, is_writable
from minigrad.kernels.types import Array, DType, Symbol, as_array, new_array
from minigrad.ops.sparse import Patches

LOCK = threading.RLock()  # held while a gradient is read and replaced, so that none is lost
if hasattr(os, "register_at_fork"):  # or a child could inherit it from a thread that it lacks
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

# By entry, weak references to what is shown all the gradients of each pass that reaches it.
LISTENERS: WeakKeyDictionary[Any, list[Callable[[], Any]]] = WeakKeyDictionary()


class ZeroGradReminder:
    """Warns, once, that a gradient is being added to after an optimizer has used it."""

    def __init__(self) -> None:
        self.given = False

    def give(self) -> None:
        """Warn."""
        self.given = True
        warn(
            "backward() is adding to a gradient that step() has already used; "
            "call zero_grad() between steps"
        )


class GradSlot:
    """A gradient: None, a dense array, or the rows that a lookup touched."""

    __slots__ = ("__weakref__", "dtype", "origin", "owner", "rows_used", "used_by", "value")

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.owner: Callable[[], Any] | None = None  # weakly, the Variable, once `.grad` is read
        self.value: Array | Patches | None = None
        self.origin = "backward"  # or "zero_grad", "user", or "spent" if it includes a used one
        self.rows_used: Array | None = None  # of a row-sparse gradient that `dense` has filled in
        self.used_by: ZeroGradReminder | None = None

    def set(self, value: Array | Patches | None, origin: str = "backward") -> None:
        """Replace the gradient with `value`, which nobody else may hold."""
        about_to_change(self)
        self.value, self.origin = value, origin
        self.rows_used = self.used_by = None

    def _snapshot(self) -> tuple[Any, ...]:
        contents = np.array(self.value) if is_writable(self.value) else None
        return self.value, self.origin, self.rows_used, self.used_by, contents

    def _restore(self, snapshot: tuple[Any, ...]) -> None:
        self.value, self.origin, self.rows_used, self.used_by, contents = snapshot
        if contents is not None:
            snapshot[0][...] = contents

    def dense(self) -> Array | None:
        """The gradient as an array. It stays that array, since the reader may write to it."""
        about_to_change(self)
        with LOCK:
            if isinstance(self.value, Patches):
                self.rows_used = self.value.compact()[0]
                self.value = cast(self.value.dense(), self.dtype)
            return self.value

    def is_spent(self) -> bool:
        """Whether it holds a gradient that a step has used, and nobody has been told of that."""
        held, reminder = self.value, self.used_by
        if held is None or reminder is None or reminder.given:
            return False
        return isinstance(held, Patches | Symbol) or bool(np.any(held))

    def plus(self, gradient: Array | Patches) -> Array | Patches:
        """What the slot should hold after `gradient` is added. The slot itself is not changed."""
        held = self.value
        if held is None and type(gradient) is np.ndarray and gradient.dtype is self.dtype:
            return gradient
        if held is not None:
            if not isinstance(held, Patches):
                held = cast(held, working_dtype(self.dtype))
            gradient = held + gradient
        if isinstance(gradient, Patches):
            if gradient.is_rows:
                return gradient
            gradient = gradient.dense()
        return cast(as_array(gradient), self.dtype)


def add_to_slots(gradients: dict[Any, Array | Patches]) -> None:
    """Add each gradient to its entry's slot: all of them, or none. `gradients` is used up."""
    with LOCK:
        slots = [entry.slot for entry in gradients if entry.slot is not None]
        spent = {slot: slot.used_by for slot in slots if slot.used_by and slot.is_spent()}
        # If other weights start afresh, as a GAN's generator does, these may yet be cleared.
        if spent and all(slot.value is not None and slot.origin != "zero_grad" for slot in slots):
            if capturing():
                capturing().refuse("adds to a gradient that a step has used")
            spent.popitem()[1].give()
        if LISTENERS:
            living = {held() for entry in gradients for held in LISTENERS.get(entry, ())}
            for listener in filter(None, living):
                listener(gradients)
        totals: list[tuple[GradSlot, list[Any]]] = [
            (entry.slot, [entry.slot.plus(gradients.pop(entry))])
            for entry in list(gradients)
            if entry.slot is not None
        ]
        for slot, holder in totals:
            shared = type(holder[0]) is not Patches and not is_unshared(holder)
            slot.set(new_array(holder[0], order="C") if shared else holder[0])
            if slot in spent:
                slot.origin, slot.used_by = "spent", spent[slot]
