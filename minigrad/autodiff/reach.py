"""What a value was computed from, and whether a running derivative passes through it."""

from collections.abc import Iterable
from typing import Any

from minigrad.autodiff.entry import Entry
from minigrad.core.layers import Traced, on_each_layer
from minigrad.core.state import is_recording, running_derivatives


def entries_of(values: Iterable[Any]) -> list[Entry]:
    """Where `values` stand, on each of their tapes."""
    return [value._tag for value in on_each_layer(*values) if isinstance(value._tag, Entry)]


def behind(values: Iterable[Any], since: int) -> set[Entry]:
    """The `ancestors` of all of `values`."""
    return set().union(*[ancestors(entry, since) for entry in entries_of(values)])


def ancestors(entry: Entry, since: int = 0) -> set[Entry]:
    """`entry`, and all that is left on the tape behind it, back to the number `since`."""
    found, waiting = {entry}, [entry]
    while waiting:
        for parent, _, _ in waiting.pop().edges or ():
            if parent not in found and parent.number >= since:
                found.add(parent)
                waiting.append(parent)
    return found


def is_traced(value: Any) -> bool:
    """Whether a running transform is taking a derivative that passes through `value`."""
    derivatives = running_derivatives()
    while derivatives and isinstance(value, Traced):
        if value._tag is not None and is_recording(value._layer.level):
            if not isinstance(value._tag, Entry):
                return True
            found = ancestors(value._tag, derivatives[-1].since or 0)
            if any(not found.isdisjoint(s.inputs) for s in derivatives):
                return True
        value = value._value
    return False
