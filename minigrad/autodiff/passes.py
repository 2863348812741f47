"""Running a backward pass with as much care as it needs: masks, recording, and reports."""

import cmath
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np

from minigrad.autodiff import early_stops, inner_passes, kinks, leaks, results
from minigrad.autodiff.backward import BackwardPass, fit, for_users
from minigrad.autodiff.entry import Edge, Entry, Schedule
from minigrad.autodiff.fused import unfused
from minigrad.autodiff.grad_slot import add_to_slots
from minigrad.autodiff.masking import MaskedPass
from minigrad.autodiff.observers import Observer, Share, Step
from minigrad.autodiff.owner import Owner, constant
from minigrad.core.layers import Traced, capturing, innermost, raw
from minigrad.core.op import Tensor
from minigrad.core.rule import OUT
from minigrad.core.state import unrecorded
from minigrad.core.watchers import unwatched, watchers, watching
from minigrad.kernels.types import Array
from minigrad.ops.sparse import Patches, dense


def gradients_of(
    schedule: Schedule,
    seeds: dict[Entry, Tensor],
    targets: Collection[Entry],
    tape: Owner | None = None,
    followed: bool = False,
    marks: Mapping[Entry, Tensor] | None = None,
    constants: Collection[int] = (),
) -> dict[Entry, Tensor]:
    """The gradient of each of the `targets` that is reached.

    With `tape`, the pass is recorded on it, though the entries numbered in `constants` count as
    such. `followed` says that an outer layer may differentiate it. `marks` discard seeds' elements.
    """
    leaks.check(schedule, targets)
    observers = watchers(Observer)
    with np.errstate(all="ignore"):
        # Discards matter only if they meet an infinity, and then a NaN comes out at the end. So
        # try without tracking them, unless a later derivative of this pass might meet one.
        capture = capturing()
        if not (tape or followed or observers) and (not capture or capture.expects_no_nan):
            is_mapped = innermost(seeds.values()) is not None
            quick = BackwardPass(unfused(schedule) if is_mapped else schedule, seeds)
            if capture and not quick.hooked:
                return capture.gradients(quick, targets, check=True)
            if not quick.hooked:  # which must be called once only
                found = quick.gradients(targets)
                if not any(map(has_nan, found.values())):
                    return found
        careful = CarefulPass(schedule, seeds, marks, tape, constants)
        if capture:
            return capture.gradients(careful, targets, check=False)
        if any(observer.wants_steps for observer in observers):
            for _ in careful.steps(targets):
                pass
            return careful.found
        careful.announce(observers)
        return careful.gradients(targets)


def commit(schedule: Schedule, gradients: dict[Entry, Tensor], retain_graph: bool) -> None:
    """Add `gradients` to `.grad` and free the tape. Before this, nothing has changed."""
    inner_passes.note_pass(schedule)
    add_to_slots(gradients)
    leaks.end_step()
    if not retain_graph:
        for entry, edges in schedule:
            if edges:
                entry.edges = None


class CarefulPass(MaskedPass):
    """A masked pass that can be recorded on `tape`, and can report its steps."""

    def __init__(
        self,
        schedule: Schedule,
        seeds: dict[Entry, Tensor],
        marks: Mapping[Entry, Tensor] | None = None,
        tape: Owner | None = None,
        constants: Collection[int] = (),
    ) -> None:
        super().__init__(unfused(schedule), seeds, dict(marks or {}))
        self._tape, self._constants = tape, constants
        self._shares: list[tuple[Edge, Tensor, Tensor]] | None = None
        self._loop_tests: dict[Entry, early_stops.LoopTests] = {}
        self.found: dict[Entry, Tensor] = {}

    def unmasked(self, entry: Entry, edge: Edge, g: Tensor) -> Tensor:
        parent, rule, saved = edge
        if self._tape is not None:
            saved, g = self._as_variables(self._tape, entry, edge), constant(g)
        edge = parent, rule, saved
        assert entry.op is not None
        if rule.builtin:
            share = super().unmasked(entry, edge, g)
            return kinks.watched(rule, entry.op, saved, g, self._marks[entry], share)
        with watching(early_stops.LoopTests()) as tests:
            share = super().unmasked(entry, edge, g)
        if rule.joint:  # it has run for its first input only
            tests = self._loop_tests.setdefault(entry, tests)
        return early_stops.watched(entry, edge, g, self._marks[entry], tests, share)

    def _as_variables(self, tape: Owner, entry: Entry, edge: Edge) -> list[Any]:
        """What the rule saved, with Variables standing where its arrays stood on the tape."""
        makers = {rule.position: parent for parent, rule, _ in entry.edges or ()} | {OUT: entry}

        def lifted(value: Any, position: int) -> Any:
            if position not in makers:
                return value
            if makers[position].number in self._constants:
                return constant(value)
            if isinstance(value, tuple):
                return results.parts_of(tape, entry, value)
            return tape.wrap(value, makers[position])

        wished = list(edge[2])
        for index, (place, shape_only) in enumerate(edge[1].wishes):
            if isinstance(place, slice) and not shape_only:
                wished[index] = [lifted(v, p) for p, v in enumerate(wished[index], place.start)]
            elif isinstance(place, int) and not shape_only:
                wished[index] = lifted(wished[index], place)
        if not edge[1].trusted and (stash := wished[-1].stash):
            sources = list(map(lifted, stash.sources, count()))
            wished[-1] = wished[-1]._replace(stash=stash._replace(sources=sources))
        return wished

    def share(self, entry: Entry, edge: Edge, g: Tensor) -> Tensor:
        share = fit(super().share(entry, edge, g), edge[0])
        if self._shares is not None:
            self._shares.append((edge, share, self.pending.get(edge[0])))
        return share

    def announce(self, observers: Sequence[Observer]) -> None:
        """Tell the observers where the pass starts."""
        for observer in observers:
            for root in self.seeds:
                observer.on_backward(root)

    def steps(self, targets: Collection[Entry] = ()) -> Iterator[Step]:
        """Go one entry at a time, telling the observers of each. `found` collects the targets."""
        self.announce(observers := watchers(Observer))
        turns = self.turns()
        while True:
            self._shares, started = [], perf_counter()
            with np.errstate(all="ignore"):  # must not stay in force while the caller has control
                entry, g = next(turns, (None, None))
                if entry is None:
                    return
                step = _step(entry, g, self._shares, perf_counter() - started)
            if entry in targets:
                self.found[entry] = for_users(g)
            for observer in observers:
                if observer.wants_batched_steps or not step.is_batched:
                    observer.on_step(step)
            if not step.is_batched:
                yield step


def _step(entry: Entry, g: Tensor, shares: Sequence[Any], seconds: float) -> Step:
    """The report of one turn."""
    received, is_batched = [], (g := _plain(g)).shape != entry.shape
    for (parent, rule, _), share, before in shares:
        share, before = _plain(share), None if before is None else _plain(before)
        is_batched |= share.shape != parent.shape or getattr(before, "ndim", 0) > share.ndim
        total = share if before is None or is_batched else np.asarray(before + share)
        received.append(Share(rule, parent, share, total))
    return Step(entry, g, received, seconds, is_batched)


def _plain(gradient: Tensor) -> Array:
    if type(gradient) is Patches:
        gradient = unwatched(unrecorded, dense, gradient)
    array = np.asarray(raw(gradient._frozen() if isinstance(gradient, Traced) else gradient))
    return np.asarray(array.conj()) if array.dtype.kind == "c" else array


def has_nan(gradient: Tensor | Patches) -> bool:
    if type(gradient) is Patches:
        return any(has_nan(values) for _, values in gradient.parts())
    flat = (gradient if type(gradient) is np.ndarray else raw(gradient)).ravel("K")
    return cmath.isnan(flat.dot(flat))  # one quick pass, with no temporary
