"""The backward loop: visit the tape newest first, and hand each gradient on to the op's inputs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np

from minigrad.autodiff import user_rules
from minigrad.autodiff.masking import Liveness
from minigrad.core import grad_slot
from minigrad.core.entry import Entry, Schedule
from minigrad.core.errors import ComplexGradientError, RuleError
from minigrad.core.events import Share, Step
from minigrad.core.op import Interceptor, Tensor
from minigrad.core.ownership import is_unshared
from minigrad.core.rule import OUT, Rule
from minigrad.core.state import current_mode
from minigrad.kernels import reduce
from minigrad.kernels.patches import Patches
from minigrad.kernels.types import Array

# Makes a Variable of an array, tracked if an entry is given.
Lift: TypeAlias = Callable[[Array, Entry | None], Tensor]


class BackwardPass:
    """One trip down `schedule`, from the gradients in `seeds` to those of the `targets`.

    With no `targets`, it is after every entry that has a `.grad`. With `lift`, the rules are given
    Variables, so the pass is itself recorded and can be differentiated again.
    """

    def __init__(
        self,
        schedule: Schedule,
        seeds: dict[Entry, Tensor],
        targets: Collection[Entry] | None = None,
        lift: Lift | None = None,
    ) -> None:
        self.schedule, self.seeds, self.lift = schedule, seeds, lift
        self.targets = (
            {e for e, _ in schedule if e.slot is not None} if targets is None else targets
        )
        self.results: dict[Entry, Tensor] = {}

    def _loop(self, liveness: Liveness | None, report: bool) -> Iterator[Step]:
        """The one backward loop. It yields after each entry if asked to `report`."""
        pending = dict(self.seeds)
        targets = self.targets
        for entry, edges in self.schedule:
            # The gradient is complete, since all who used this value are newer and have had a turn.
            g = pending.pop(entry)
            if edges and type(g) is Patches:
                g = g.dense()
            if entry in targets:
                self.results[entry] = g
            if report:
                shares, started = [], perf_counter()
            for parent, rule, saved in edges:
                try:
                    function = rule.function
                    if liveness is not None or not rule.builtin:
                        share = self._with_care(liveness, entry, parent, rule, g, saved)
                    elif not saved:  # spelling out the usual calls is quicker than unpacking
                        share = function(g)
                    else:
                        share = function(g, saved[0]) if len(saved) == 1 else function(g, *saved)
                except (RuleError, MemoryError):
                    raise
                except Exception as error:
                    if parent.dtype.kind == "c":
                        raise ComplexGradientError(rule.op_name) from None
                    message = f"{rule} raised {type(error).__name__}: {error}"
                    raise RuleError(message, rule.op_name) from error
                if share.shape != parent.shape or share.dtype is not parent.dtype:
                    share = _fit(share, parent)
                pending[parent] = pending[parent] + share if parent in pending else share
                if report:
                    shares.append((rule, parent, share, pending[parent]))
            if liveness is not None:
                liveness.forget(entry)
            if report:
                seconds = perf_counter() - started
                received = [Share(r, p, _plain(s), _plain(total)) for r, p, s, total in shares]
                yield Step(entry, _plain(g), received, seconds)

    def run(self) -> dict[Entry, Tensor]:
        """Go all the way, and return the gradient of each target that is reached."""
        if current_mode().observers:
            for _ in self.steps():
                pass
            return self.results
        with np.errstate(all="ignore"):
            # Discards matter only if they meet an infinity, and then a NaN comes out at the end. So
            # try without tracking them, unless a later derivative of this pass might meet one.
            if self.lift is None:
                next(self._loop(None, report=False), None)
                if not any(map(_has_nan, self.results.values())):
                    return self.results
            next(self._loop(Liveness(list(self.seeds)), report=False), None)
        return self.results

    def steps(self) -> Iterator[Step]:
        """Go one entry at a time, telling the observers of each."""
        observers = current_mode().observers
        for observer in observers:
            for root in self.seeds:
                observer.on_backward(root)
        loop = self._loop(Liveness(list(self.seeds)), report=True)
        while True:
            with np.errstate(all="ignore"):  # must not stay in force while the caller has control
                step = next(loop, None)
            if step is None:
                return
            for observer in observers:
                observer.on_step(step)
            yield step

    def commit(self, retain_graph: bool) -> None:
        """Add the results to `.grad` and free the tape. Before this, nothing has changed."""
        self.seeds = {}
        with grad_slot.LOCK:
            totals = [
                (entry.slot, [entry.slot.plus(self.results.pop(entry))])
                for entry in list(self.results)
                if entry.slot is not None
            ]
            for slot, holder in totals:
                shared = type(holder[0]) is not Patches and not is_unshared(holder)  # type: ignore[arg-type]
                slot.set(np.array(holder[0], order="C") if shared else holder[0])
        if not retain_graph:
            for entry, edges in self.schedule:
                if edges:
                    entry.edges = None

    def _with_care(
        self,
        liveness: Liveness | None,
        entry: Entry,
        parent: Entry,
        rule: Rule,
        g: Tensor,
        saved: Sequence[Any],
    ) -> Tensor:
        """Run a rule that is a user's, or is being recorded, or may meet discarded elements."""

        def run_plain(g: Array) -> Array:
            return (
                rule.function(g, *saved) if rule.builtin else user_rules.run_plain(rule, g, saved)
            )

        share = self._recorded(self.lift, entry, rule, g, saved) if self.lift else run_plain(g)
        return share if liveness is None else liveness.clear(entry, parent, share, run_plain)

    @staticmethod
    def _recorded(lift: Lift, entry: Entry, rule: Rule, g: Tensor, saved: Sequence[Any]) -> Tensor:
        """Run a rule on Variables that stand where the saved arrays stood on the tape."""
        makers = {edge_rule.position: parent for parent, edge_rule, _ in entry.edges or ()}
        makers[OUT] = entry
        sources = [g]

        def lifted(value: Any, position: int) -> Any:
            if position not in makers:
                return value
            sources.append(lift(value, makers[position]))
            return lift(value, makers[position])

        wished = list(saved)
        for index, (place, shape_only) in enumerate(rule.wishes):
            if isinstance(place, slice) and not shape_only:
                wished[index] = [lifted(v, p) for p, v in enumerate(saved[index], place.start)]
            elif isinstance(place, int) and not shape_only:
                wished[index] = lifted(saved[index], place)
        if rule.builtin:
            share = rule.function(g, *wished)
        else:
            try:
                share = user_rules.run_recorded(rule, lift(g._array, g._entry), wished)
            except user_rules.Unrecordable as cause:
                value = user_rules.run_plain(rule, g._array, saved)
                share = user_rules.unrecorded_rule(value, rule, str(cause), *sources)
        return share if isinstance(share, Interceptor) else lift(np.asarray(share), None)


def _fit(share: Tensor, parent: Entry) -> Tensor:
    """Undo the broadcasting and the promotion that an input went through on its way into an op."""
    if type(share) is Patches:
        if share.shape == parent.shape and share.dtype == parent.dtype:
            return share
        share = share.dense()
    if share.shape != parent.shape:
        if isinstance(share, Interceptor):
            recorded: Tensor = share
            axes = reduce.broadcast_axes(recorded.shape, parent.shape)
            share = recorded.sum(axes, True).reshape(parent.shape)
        else:
            share = reduce.sum_to_shape(share, parent.shape)
    return share if share.dtype == parent.dtype else share.astype(parent.dtype)


def _has_nan(gradient: Array | Patches) -> bool:
    if isinstance(gradient, Patches):
        return any(_has_nan(values) for _, values in gradient.parts())
    squares = np.vdot(gradient, gradient)  # one quick pass, with no temporary
    return bool(squares != squares)


def _plain(gradient: Tensor) -> Array:
    return gradient._frozen() if isinstance(gradient, Interceptor) else np.asarray(gradient)  # type: ignore[attr-defined]
