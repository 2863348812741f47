"""Values that one call of a derivative makes from its inputs, and that a later call uses.

To the later call they are constants, so a cache would silently lose it a part of its gradient.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from minigrad.autodiff.entry import Entry, Schedule, next_number
from minigrad.autodiff.leaks import ancestors
from minigrad.core.errors import warn
from minigrad.core.layers import Traced
from minigrad.core.state import Scope, latest_derivative
from minigrad.core.trees import leaves


class _Call(NamedTuple):
    made: range  # the numbers of its entries
    returned: frozenset[int]


_ended: WeakKeyDictionary[Entry, _Call] = WeakKeyDictionary()  # by its inputs, while they live


def check(running: Scope, result: Any, arguments: Any) -> None:
    """Warn if `result` depends on such a value, unless that is one of the call's `arguments`."""
    since = running.since or 0
    tracked = list(_tracked(result))
    if any(_has_ended(value, since) for value in tracked):
        is_carried = not any(_has_ended(value, since) for value in _tracked(arguments))
    else:
        is_carried = bool(_ended) and _is_made_inside(
            _older_entries(_entries(result), since, running.inputs) - _entries(arguments)
        )
    if is_carried:
        warn(
            f"{running.name}: the result depends on a value that an earlier derivative's function "
            "made from its input and kept, so it counts as a constant now. Compute it again in "
            "each call, or detach() it if it is carried over on purpose"
        )


def note_end(running: Scope, result: Any) -> None:
    """Remember the call that has just returned `result`."""
    returned = frozenset(entry.number for entry in _entries(result))
    call = _Call(range(running.since or 0, next_number()), returned)
    for entry in running.inputs:
        _ended[entry] = call


def note_pass(schedule: Schedule) -> None:
    """Forget the calls that a later one sends a gradient back through, as with a pullback."""
    if _ended and (since := latest_derivative()):
        for entry, _ in schedule:
            if entry.number < since:
                _ended.pop(entry, None)


def _tracked(tree: Any) -> Iterator[Any]:
    for value in leaves(tree):
        while isinstance(value, Traced):
            if value._tag is not None:
                yield value
            value = value._value


def _entries(tree: Any) -> set[Entry]:
    return {value._tag for value in _tracked(tree) if type(value._tag) is Entry}


def _has_ended(value: Any, number: int) -> bool:
    return not value._layer.is_open and value._layer.ended < number


def _older_entries(roots: set[Entry], since: int, inputs: Collection[Entry]) -> set[Entry]:
    """Where the tape behind `roots` leaves a call, other than through its `inputs`."""
    found, waiting = {*roots, *inputs}, list(roots.difference(inputs))
    for entry in waiting:  # which grows as it is read
        for parent, _, _ in (entry.edges or ()) if entry.number >= since else ():
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
    return {entry for entry in found if entry.number < since}


def _is_made_inside(entries: set[Entry]) -> bool:
    inputs = (reference() for reference in _ended.keyrefs()) if entries else ()
    calls = {call for entry in inputs if entry and (call := _ended.get(entry))}
    return any(
        _ended.get(earlier) is call
        for call in calls
        for entry in entries
        if entry.number in call.made and entry.number not in call.returned
        for earlier in ancestors(entry, call.made.start)
    )
