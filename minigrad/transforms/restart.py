"""Trying a function in forward mode, and taking back what it did if it needs the tape after all."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from minigrad.core import random
from minigrad.core.errors import NeedsTheTape, warn
from minigrad.core.undo import Attributes, Writes
from minigrad.core.watchers import watching


def tried(attempt: Callable[[], Any]) -> Any:
    """What `attempt` gives; or None, and nothing has changed, if it runs a backward pass."""
    dice = random.rewinder()
    with suppress(NeedsTheTape), watching(first := Writes(Attributes())):
        return attempt()
    _take_back(first, dice)

    def ending_otherwise(rows: list[Any]) -> list[Any]:
        if rows:
            with suppress(NeedsTheTape), watching(again := Writes(Attributes())):
                attempt()
            rows = [(made, then, now) for made, then, now in rows if made._differs_from(now)]
            _take_back(again, dice)
        return rows

    # What is made on first use outlives the attempt. If it was being set up, that must stand, but
    # an update must not. Only an update happens again, and from the same start gives the same.
    updated = ending_otherwise(first.in_doubt())
    for made, then, _ in updated:
        made._restore(then)
    for made, _, now in ending_otherwise(updated):
        made._restore(now)
        warn(
            "jvp ran the function again, as it has a backward pass, so a Variable that it sets up "
            "on first use and then updates was updated twice. Set that up before the call"
        )
    return None


def _take_back(writes: Writes, dice: Callable[[], None]) -> None:
    dice()
    writes.undo()
    writes.attributes.undo()
