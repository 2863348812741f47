"""Which elements a `where`, a mask or an index has discarded.

The chain rule multiplies a discarded element's 0 by derivatives that may be infinite, which gives
NaN. Clearing every NaN that meets a 0 would be wrong, as cbrt(x)**3 at 0 shows. So the elements
that still matter, the *live* ones, are followed down the tape, and only the others are cleared.
"""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from minigrad.autodiff.backward import BackwardPass, fit
from minigrad.autodiff.entry import Edge, Entry, Schedule
from minigrad.core.layers import surely_all
from minigrad.core.op import Tensor
from minigrad.core.state import unrecorded
from minigrad.ops.logic import where
from minigrad.ops.notices import alarm, doubted
from minigrad.ops.shape import broadcast_to
from minigrad.ops.sparse import dense


def live_elements(marks: Tensor | None) -> Tensor | None:
    """Where `marks` are not zero, or None if that is everywhere."""
    if marks is None:
        return None
    live = dense(marks) if marks.dtype == bool else dense(marks) != 0
    return None if surely_all(live) else live


def as_marks(live: Tensor | None, like: Any) -> Tensor:
    """Ones at the live elements, and zeros at the others, in the shape and dtype of `like`."""
    if live is None:
        return np.ones(like.shape, like.dtype)
    return broadcast_to(live, like.shape).astype(like.dtype)


class MaskedPass(BackwardPass):
    """A pass that sends marks down beside the gradients. What gets no mark is discarded."""

    def __init__(
        self, schedule: Schedule, seeds: dict[Entry, Tensor], marks: dict[Entry, Tensor]
    ) -> None:
        super().__init__(schedule, seeds)
        self._marks: dict[Entry, Tensor | None] = dict.fromkeys(seeds) | marks  # None for all
        self._live: dict[Entry, Tensor | None] = {}  # of the entry whose turn it is

    def turns(self, stops: Container[Entry] | None = None) -> Iterator[tuple[Entry, Tensor]]:
        for entry, g in super().turns():
            self._marks.pop(entry, None)
            self._live.clear()
            if stops is None or entry in stops:
                yield entry, g

    def share(self, entry: Entry, edge: Edge, g: Tensor) -> Tensor:
        parent, rule, saved = edge
        assert entry.op is not None
        if entry.op is doubted:
            live, (doubtful, message) = live_elements(self._marks[entry]), saved
            share = g + alarm(doubtful if live is None else live & doubtful, message)
        else:
            share = self.unmasked(entry, (parent, rule, saved := list(saved)), g)
        if entry.op.exact and parent.op is None:
            return share  # moving values makes no NaN, and a leaf has nothing behind
        marks = unrecorded(self._marks_for, entry, (parent, rule, saved), share)
        if not entry.op.exact:
            live = live_elements(marks)
            share, marks = (share, None) if live is None else (where(live, dense(share), 0), marks)
        if marks is None or self._marks.get(parent, 0) is None:
            self._marks[parent] = None
        elif parent.op is not None:
            marks = fit(marks, parent)
            self._marks[parent] = self._marks[parent] + marks if parent in self._marks else marks
        return share

    def after_hooks(self, entry: Entry, g: Tensor) -> Tensor:
        return self.replaced(entry, super().after_hooks(entry, g))

    def replaced(self, entry: Entry, g: Tensor) -> Tensor:
        """`g`, in place of what `entry` received. It may give gradient to what was discarded."""
        if (marks := self._marks.get(entry)) is not None:
            self._marks[entry] = abs(dense(marks)) + (g != 0)
        return g

    def unmasked(self, entry: Entry, edge: Edge, g: Tensor) -> Tensor:
        """The share before anything is cleared."""
        return super().share(entry, edge, g)

    def _marks_for(self, entry: Entry, edge: Edge, share: Tensor) -> Tensor | None:
        """The marks that go with `share`, in its shape."""
        op, (_, rule, saved) = entry.op, edge
        assert op is not None
        if uses := op.rules.uses.get(rule.input):
            return as_marks(rule.ask(uses, saved), share)
        if not (op.routes or op.elementwise):
            return None
        if entry not in self._live:
            self._live[entry] = live_elements(self._marks[entry])
        live = self._live[entry]
        if not op.routes:
            return None if live is None or live.shape != share.shape else live
        marks = BackwardPass.share(self, entry, edge, as_marks(live, entry))
        return marks if op.exact else abs(marks)  # the rule itself shows where gradient can go
