"""Values that one call of a derivative makes from its inputs, and that a later call uses.

To the later call they are constants, so a cache would silently lose it a part of its gradient.
"""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary, ref

from minigrad.autodiff.entry import Entry
from minigrad.core.errors import warn
from minigrad.core.layers import Traced
from minigrad.core.state import scopes
from minigrad.core.trees import leaves

_calls: WeakKeyDictionary[Entry, ref[Any]] = WeakKeyDictionary()  # by their inputs


def note(call: Any, inputs: Iterable[Entry]) -> None:
    """Note a call that hands out nothing tracked, so that only a kept value can lead to it."""
    _calls.update(dict.fromkeys(inputs, ref(call)))


def check(name: str, outputs: Iterable[Entry], inputs: Iterable[Entry], others: Any) -> None:
    """Warn if `outputs` lead to a call that is over, other than through an argument."""
    if not _calls:
        return
    arguments = leaves([others, *(running.others for running in scopes())])
    seen = {*inputs, *(x._entry for x in arguments if isinstance(x, Traced))}  # type: ignore[attr-defined]
    reached = list(outputs)
    for entry in reached:  # which grows as it is read
        if entry in seen:
            continue
        if entry in _calls and _calls[entry]() is None:
            return warn(
                f"{name}: the result depends on a value that an earlier derivative's function "
                "made from its input and kept, so it counts as a constant now. Compute it again "
                "in each call, or detach() it if it is carried over on purpose"
            )
        seen.add(entry)
        reached += [parent for parent, _, _ in entry.edges or ()]
