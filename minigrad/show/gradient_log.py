"""The gradient of each node of a Tape, from the latest backward pass that reached it.

A pass inside the `with` block reports every step. One that runs later reports nothing, so the
entries are given slots, as `retain_grad` does, and the inputs' gradients are worked out from what
arrives in those. A parameter's own `.grad` would not do: it adds up, and is cleared.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff.entry import Edges, Entry, Schedule
from minigrad.autodiff.grad_slot import LISTENERS, GradSlot
from minigrad.autodiff.observers import Step
from minigrad.autodiff.passes import CarefulPass, has_nan
from minigrad.core.op import Tensor
from minigrad.core.state import unrecorded
from minigrad.core.watchers import unwatched
from minigrad.kernels.types import Array, DType
from minigrad.ops.complex_parts import conjugated
from minigrad.ops.sparse import Patches


class _Tracked(NamedTuple):
    """A recorded op that has an entry. Nodes are known here by their keys."""

    key: int
    edges: Edges
    inputs: dict[int, int]  # by argument position, those that no op on the tape made


class GradientLog:
    """Gradients and backward times by node key, and the edges that can produce them again."""

    def __init__(self) -> None:
        self.ops: dict[Entry, _Tracked] = {}
        self.seconds: dict[int, float] = {}
        self._gradients: dict[int, Array] = {}
        self._latest: dict[Entry, Array] = {}  # the ops' gradients in the latest pass
        self._zeros_were_discards = False  # in that pass
        self.is_watching = False  # for passes that report no steps
        # Unsettled passes, by newest entry: the ops' gradients, and the leaves that got no NaN.
        self._late: dict[Entry, tuple[dict[Entry, Array], set[Entry]]] = {}
        self._watched: set[Entry] = set()
        # A weak reference to what adds the ops that were set aside, once a pass reaches them.
        self.reveal: Callable[[], Any] = lambda: None

    def add(self, entry: Entry, key: int, edges: Edges, inputs: dict[int, int]) -> None:
        """Keep the edges of an op that has been recorded."""
        self.ops[entry] = _Tracked(key, edges, inputs)

    def gradient(self, key: int) -> Array | None:
        """The gradient of a node, if any pass has reached it."""
        self._settle()
        return self._gradients.get(key)

    def has_had_a_pass(self) -> bool:
        """Whether any pass has reached the tape."""
        self._settle()
        return bool(self._latest)

    def note(self, step: Step, so_far: dict[int, Array]) -> None:
        """Take in one step. `so_far` starts empty for each pass, and collects its gradients."""
        op = self.ops.get(step.entry)
        if op is None:
            return
        if not so_far:
            self._settle()
            self._latest, self._zeros_were_discards = {}, False
        so_far[op.key] = self._gradients[op.key] = self._latest[step.entry] = step.gradient
        self.seconds[op.key] = step.seconds
        for key in self._add_shares(step, so_far):
            self._gradients[key] = so_far[key]

    def _add_shares(self, step: Step, totals: dict[int, Array]) -> list[int]:
        """Add to the totals of the inputs that `step` reaches, and return their keys."""
        # Not from a leaf's own step: one that was updated in place is a node for each value.
        keys = []
        for share in step.shares:
            key = self.ops[step.entry].inputs.get(share.rule.position)
            if key in totals:
                with np.errstate(all="ignore"):
                    totals[key] = np.asarray(totals[key] + share.gradient)
            elif key is not None:
                totals[key] = share.gradient
            else:
                continue
            keys.append(key)
        return keys

    def rehearse(self, root: Entry, seed: Array) -> Iterator[Step]:
        """The steps of the recorded ops behind `root`. Nothing is changed or told of them."""
        return _unobserved(CarefulPass(self._behind([root]), {root: seed}))

    def replay(self) -> Iterator[Step]:
        """The steps of the latest pass."""
        schedule = self._behind(self._latest)
        return _unobserved(_Replay(schedule, self._latest, self._zeros_were_discards))

    def untimed_steps(self) -> Iterator[Step]:
        """The steps of the ops that a pass has reached without reporting them."""
        untimed = self._gradients.keys() - self.seconds.keys()
        known = {e: self._gradients[op.key] for e, op in self.ops.items() if op.key in untimed}
        return _unobserved(_Replay([(e, self.ops[e].edges) for e in reversed(known)], known))

    def _behind(self, roots: Iterable[Entry]) -> Schedule:
        reached, schedule = set(roots), []
        for entry, op in reversed(self.ops.items()):
            if entry in reached:
                schedule.append((entry, op.edges))
                reached.update(edge[0] for edge in op.edges)
        return schedule

    # Passes that run after the block

    def watch(self, dtypes: Mapping[Entry, DType]) -> None:
        """Hear of the gradients that later passes give to these entries."""
        self.is_watching, listener = True, weakref.WeakMethod(self._hear)
        for entry in dtypes.keys() - self._watched:
            self._watched.add(entry)
            entry.slot = entry.slot or _QuietSlot(dtypes[entry])
            LISTENERS.setdefault(entry, []).append(listener)

    def _hear(self, gradients: Mapping[Entry, Array | Patches]) -> None:
        if not self.is_watching:
            return
        reached = [entry for entry in gradients if entry in self._watched]
        if reached and (reveal := self.reveal()):
            reveal(reached)
        arrived = {entry: np.asarray(gradients[entry]) for entry in reached if entry in self.ops}
        if arrived:
            with np.errstate(all="ignore"):
                sound = {e for e, g in gradients.items() if e not in self.ops and not has_nan(g)}
            self._late.pop(newest := next(iter(arrived)), None)
            self._late[newest] = arrived, sound

    def forget_late(self) -> None:
        """Drop what has been heard, because the same pass was noted step by step."""
        self._late.clear()

    def _settle(self) -> None:
        while self._late:
            arrived, sound = self._late.pop(next(iter(self._late)))
            self._latest, self._zeros_were_discards = arrived, False
            self._gradients.update({self.ops[entry].key: g for entry, g in arrived.items()})
            self._gradients.update(self._input_gradients(arrived, sound))

    def _input_gradients(self, arrived: dict[Entry, Array], sound: set[Entry]) -> dict[int, Array]:
        hops = self._last_hops(arrived)
        totals = self._totals(_unobserved(_Replay(hops, arrived)))
        if any(np.isnan(total).any() for total in totals.values()):
            # The NaN may be at a discarded element. A whole pass can tell, if the discard is on
            # the tape; and else only the inputs' own gradients can.
            self._zeros_were_discards = all(e[0] in sound for _, edges in hops for e in edges)
            totals = self._totals(self.replay())
        for entry in self._watched:
            if entry.slot is None and entry in self.ops:  # moved, so its inputs' sums lack a part
                for key in self.ops[entry].inputs.values():
                    totals.pop(key, None)
        return totals

    def _last_hops(self, arrived: Mapping[Entry, Array]) -> Schedule:
        """The edges that lead from the ops that a pass reached to the tape's inputs."""
        ops = [(entry, self.ops[entry]) for entry in arrived]
        hops = [
            (entry, [e for e in op.edges if e[1].position in op.inputs and e[0] not in self.ops])
            for entry, op in ops
        ]
        return [(entry, edges) for entry, edges in hops if edges]

    def _totals(self, steps: Iterable[Step]) -> dict[int, Array]:
        totals: dict[int, Array] = {}
        for step in steps:
            self._add_shares(step, totals)
        return totals


class _Replay(CarefulPass):
    """A pass over again. `known` gradients include what hooks did, and shares from off the tape."""

    def __init__(
        self, schedule: Schedule, known: dict[Entry, Array], zeros_are_discards: bool = False
    ) -> None:
        fed = {edge[0] for _, edges in schedule for edge in edges}
        super().__init__(schedule, {entry: g for entry, g in known.items() if entry not in fed})
        self.hooked, self._known, self._discards = set(known), known, zeros_are_discards

    def after_hooks(self, entry: Entry, g: Tensor) -> Tensor:
        g = self.replaced(entry, conjugated(self._known[entry]))
        if self._discards:
            self._marks[entry] = g != 0
        return g


def _unobserved(backward: CarefulPass) -> Iterator[Step]:
    steps = backward.steps()
    while True:
        step = unwatched(unrecorded, next, steps, None)
        if step is None:
            return
        yield step


class _QuietSlot(GradSlot):
    """It is there only for a Tape, so rounding to its dtype is nothing to warn of."""

    __slots__ = ()

    def plus(self, gradient: Array | Patches) -> Array | Patches:
        with np.errstate(over="ignore"):
            return super().plus(gradient)
