"""Observers: watchers that are told of each op on the tape, and of each backward step."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff import results
from minigrad.autodiff.entry import Edges, Entry
from minigrad.autodiff.owner import Owner
from minigrad.core.frames import SourceLine, user_line
from minigrad.core.layers import innermost, raw
from minigrad.core.op import Op, Tensor
from minigrad.core.ownership import snapshot
from minigrad.core.rule import Rule
from minigrad.core.watchers import Watcher, watchers
from minigrad.kernels.types import Array


@dataclass(slots=True, eq=False)
class Call:
    """One op run on Variables, tracked or not. Its arrays never change afterwards."""

    op: Op
    args: tuple[Any, ...]  # as passed, Variables included, in the order of `op.label`
    values: tuple[Any, ...]  # the same, with each Variable replaced by its array
    result: Any  # the Variable that was returned
    out: Array
    entry: Entry | None  # None if the result is untracked
    edges: Edges  # the entry's edges, which a backward pass takes from the entry itself
    source: SourceLine
    seconds: float


class Share(NamedTuple):
    """What one input of an op receives in a backward step."""

    rule: Rule
    parent: Entry
    gradient: Array
    total: Array  # of all that `parent` has received so far


@dataclass(slots=True, eq=False)
class Step:
    """One turn of the backward loop. A leaf takes a turn too, with no shares."""

    entry: Entry
    gradient: Array
    shares: list[Share]
    seconds: float
    is_batched: bool = False  # it is under `vmap`, so has a gradient per example, and no totals


class Observer(Watcher):
    """Override the `on_` methods that you need. Of a transform, it sees what reaches the tape."""

    wants_steps = True  # which take time to report
    wants_batched_steps = False

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        if innermost(args) is not Owner.base:
            return super().process(op, args)
        values = tuple(raw(snapshot(arg)) for arg in args)
        started = perf_counter()
        out = super().process(op, args)
        seconds = perf_counter() - started
        if not isinstance(out, tuple):
            self._report(op, args, values, out, seconds)
        elif parts := list(filter(results.is_inexact, out)):
            shared = parts[0]._tag and parts[0]._tag.edges[0][0]
            whole = Owner.base.wrap(np.concatenate([p._value.ravel() for p in parts]), shared)
            self._report(op, args, values, whole, seconds)
            for part, start in zip(parts, results.starts(parts), strict=True):
                place = start, part.shape
                self._report(results.result, (whole, *place), (whole._value, *place), part, 0.0)
        return out

    def _report(
        self, op: Op, args: Sequence[Any], values: tuple[Any, ...], out: Any, seconds: float
    ) -> None:
        entry = out._tag
        edges = entry.edges if entry else []
        call = Call(op, tuple(args), values, out, out._value, entry, edges, user_line(), seconds)
        self.on_call(call)

    def on_call(self, call: Call) -> None:
        """An op has run."""

    def on_backward(self, root: Entry) -> None:
        """A backward pass from `root` is about to start."""

    def on_step(self, step: Step) -> None:
        """The backward loop has taken a turn."""


def visible(value: Tensor) -> Tensor:
    """`value`, for a layer to wrap. An array becomes a Variable if an observer is looking."""
    return Owner.base.wrap(value) if type(value) is np.ndarray and watchers(Observer) else value
