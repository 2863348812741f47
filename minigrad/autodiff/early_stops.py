"""Users' rules that loop until their answer is good enough, as iterative solvers do.

Recording such a rule keeps the steps that it took, and a second derivative sends other vectors
through those same steps. That is sound unless it met an easy case: a `g` of 0 needs no steps, and
an eigenvector or an identity matrix needs one.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minigrad.autodiff.backward import BackwardPass
from minigrad.autodiff.entry import Edge, Entry
from minigrad.autodiff.masking import live_elements
from minigrad.autodiff.owner import constant
from minigrad.autodiff.reach import is_followed
from minigrad.autodiff.tripwires import generic, mixed, tripwire
from minigrad.core import random
from minigrad.core.errors import RuleError
from minigrad.core.frames import is_ours, user_frame
from minigrad.core.layers import Traced, raw
from minigrad.core.op import Op, Tensor
from minigrad.core.watchers import Watcher, watching
from minigrad.kernels.types import Array, glimpsed
from minigrad.ops.logic import where


class LoopTests(Watcher):
    """Counts how often a rule reads a Variable to decide whether to leave a loop."""

    def __init__(self, most: float = math.inf) -> None:
        self.count, self._most = 0, most
        self.compares_tracked = False  # if not, the steps work on constants, and nothing is lost

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        out = super().process(op, args)
        self.compares_tracked |= getattr(out, "dtype", None) == np.bool_ and is_followed(args)
        return out

    def read(self, value: Traced, way_out: str) -> Array:
        from minigrad.autodiff.statements import may_end_a_loop  # most programs never need it

        array = super().read(value, way_out)  # first, as vmap or compile may refuse
        frame: Any = user_frame()[0]
        while frame and not is_ours(frame) and not may_end_a_loop(frame.f_code, frame.f_lineno):
            frame = frame.f_back
        self.count += bool(frame) and not is_ours(frame)
        if self.count > self._most:
            raise RuleError("the trial is over")  # any other error would have it run on arrays
        return array


def watched(
    entry: Entry, edge: Edge, g: Tensor, marks: Any, tests: LoopTests, share: Tensor
) -> Tensor:
    """`share`, made to warn if it is differentiated after too few steps."""
    if not tests.compares_tracked:
        return share
    size = np.linalg.norm(glimpsed(raw(g)))
    if not tests.count and (size or is_followed(share)):  # but `if not g.any(): return 0` counts
        return share
    live = live_elements(marks)
    probe = generic(g.shape, g.dtype)
    probe = probe if live is None else where(live, probe, 0)
    probe_size = np.linalg.norm(glimpsed(raw(probe)))
    if not (probe_size and (size or is_followed(g))):
        return share
    # One step is enough only for the matrix that it was taken with, and that may move too.
    at_once = tests.count <= (2 if is_followed(edge[2]) else 1)
    like_g = probe * float(size / probe_size)
    if not (at_once or _needs_more(entry, edge, like_g, 1 + 1.5 * (tests.count - 1))):
        return share
    source = mixed(g) + (share if size else 0)
    return share + tripwire(source, _CUT_SHORT.format(edge[1]))


def _needs_more(entry: Entry, edge: Edge, g: Tensor, most: float) -> bool:
    """Whether the rule, tried on `g`, is still looping after `most` tests."""
    rewind = random.rewinder()
    with suppress(RuleError), watching(LoopTests(most), alone=True) as tests:
        BackwardPass([], {}).share(entry, edge, constant(g))
    rewind()
    return tests.count > most


_CUT_SHORT = (
    "{} stopped early, as a solver does at a g of 0 or another easy case, and a derivative of so "
    "few steps may be wrong. Make the solver an op with rules of its own, and call that in the rule"
)
