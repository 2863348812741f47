"""What a value was computed from, and whether a running derivative passes through it."""

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from minigrad.autodiff.entry import Entry
from minigrad.core.layers import on_each_layer
from minigrad.core.state import is_recording, running_derivatives

# The number of an input that an entry leads to, so that asking at each step of a loop stays linear.
_input_behind: WeakKeyDictionary[Entry, int] = WeakKeyDictionary()


def entries_of(values: Iterable[Any]) -> list[Entry]:
    """Where `values` stand, on each of their tapes."""
    return [value._tag for value in on_each_layer(*values) if isinstance(value._tag, Entry)]


def behind(values: Iterable[Any], since: int) -> set[Entry]:
    """The `ancestors` of all of `values`."""
    return set(_walk_back(entries_of(values), since))


def ancestors(entry: Entry, since: int = 0) -> set[Entry]:
    """`entry`, and all that is left on the tape behind it, back to the number `since`."""
    return set(_walk_back([entry], since))


def _walk_back(entries: list[Entry], since: int) -> Iterator[Entry]:
    """Nearest first, so that a search can stop early."""
    found = set(entries)
    for entry in entries:  # which grows as it is read
        yield entry
        for parent, _, _ in entry.edges or ():
            if parent not in found and parent.number >= since:
                found.add(parent)
                entries.append(parent)


def is_traced(value: Any) -> bool:
    """Whether a running transform is taking a derivative that passes through `value`."""
    derivatives = running_derivatives()
    for part in on_each_layer(value) if derivatives else ():
        if part._tag is not None and is_recording(part._layer.level):
            if not isinstance(part._tag, Entry):
                return True
            inputs = {entry.number for running in derivatives for entry in running.inputs}
            if leads_to(inputs, part._tag, derivatives[-1].since or 0):
                return True
    return False


def leads_to(inputs: set[int], start: Entry, since: int) -> bool:
    """Whether an entry whose number is among `inputs` is behind `start`, back to `since`."""
    for entry in _walk_back([start], since):
        reached = _input_behind.get(entry) if entry.edges else None
        reached = entry.number if entry.number in inputs else reached
        if reached in inputs:
            _input_behind[start] = reached
            return True
    return False


def is_followed(value: Any) -> bool:
    """Whether `value`, or anything in its lists and tuples, is tracked."""
    if type(value) in (list, tuple):
        return any(map(is_followed, value))
    return getattr(value, "requires_grad", False)
