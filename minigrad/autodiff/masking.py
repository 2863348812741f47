"""Which elements a `where`, a mask or an index has discarded.

The chain rule multiplies a discarded element's 0 by derivatives that may be infinite, which gives
NaN. Clearing every NaN that meets a 0 would be wrong, as cbrt(x)**3 at 0 shows. So the elements
that still matter, the *live* ones, are followed down the tape, and only the others are cleared.
"""

from collections.abc import Callable

import numpy as np

from minigrad.core.entry import Entry
from minigrad.core.op import Tensor
from minigrad.kernels.reduce import sum_to_shape
from minigrad.kernels.types import Array
from minigrad.ops.logic import where


class Liveness:
    """The live elements of each entry that a backward pass has reached. None stands for all."""

    def __init__(self, roots: list[Entry]) -> None:
        self._live: dict[Entry, Array | None] = dict.fromkeys(roots)

    def clear(
        self, entry: Entry, parent: Entry, share: Tensor, run_rule: Callable[[Array], Array]
    ) -> Tensor:
        """`share`, on its way from `entry` to `parent`, with zeros at the discarded elements."""
        op, live = entry.op, self._live[entry]
        assert op is not None
        if op.exact and parent.op is None:
            return share  # moving values makes no NaN, and a leaf has nothing behind it
        if op.routes:  # the rule itself shows where gradient can go
            marks = np.ones(entry.shape, entry.dtype) if live is None else live.astype(entry.dtype)
            live = np.asarray(run_rule(marks)) != 0
        elif not op.elementwise:
            live = None
        if live is None or live.all() or live.shape != share.shape:
            self._live[parent] = None
            return share
        earlier = self._live.get(parent, False)
        if earlier is not None:
            self._live[parent] = np.asarray(earlier | (sum_to_shape(live, parent.shape) != 0))
        return share if op.exact else where(live, share, 0)

    def forget(self, entry: Entry) -> None:
        """Drop the mask of an entry that has had its turn."""
        self._live.pop(entry, None)
