"""Values that leave the tape unannounced, and when that deserves a warning.

`float(v)` is how `math.sin` reads a Variable, and also how a loss is logged. What tells them apart
is where the number goes. So it is followed through the user's statements, and an op that one of
those records is put in doubt. The warning comes when a derivative passes through such an op.
"""

import math
import sys
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType
from typing import Any, TypeAlias

from minigrad.array.plotting import is_drawing
from minigrad.autodiff.entry import Edges, Entry
from minigrad.autodiff.reach import ancestors, behind, entries_of, is_traced, leads_to
from minigrad.core.chains import chained
from minigrad.core.dtypes import is_inexact
from minigrad.core.errors import NeedsTheTape, warn
from minigrad.core.foreign import running_call
from minigrad.core.frames import SourceLine, user_frame, user_line
from minigrad.core.layers import Traced, hooks, innermost, on_each_layer, raw
from minigrad.core.op import Op, Tensor, as_tuple
from minigrad.core.state import is_recording, next_number, running_derivatives, scopes
from minigrad.core.watchers import Exits, Watcher, watchers

_MOST_FOLLOWED = 64  # places in the user's code


@chained("entry")
@dataclass(eq=False)
class Leak:
    """A tracked value that was read as a number."""

    how: str  # the way out that it took, and what to do
    line: SourceLine
    entry: Entry | None
    is_traced: bool  # whether a running derivative was passing through it
    number: int  # tape entries from this one on are newer than it
    is_current: Callable[[], bool]  # whether it came from a leaf that still has that value
    is_done_with: bool = False  # the derivative that it was lost to has told of it

    def warn(self) -> None:
        """Tell the user that it has cost a gradient."""
        self.is_done_with = self.is_traced
        warn(f"a tracked value left the tape through {self.how}", self.line)


Flows: TypeAlias = dict[Any, tuple[Any, Leak]]  # by where each starts, and its number did
_doubts: weakref.WeakKeyDictionary[Entry, set[Leak]] = weakref.WeakKeyDictionary()


class Follower(Watcher):
    """Stays in front of the hooks while a leaked number may still reach an op."""

    lingers = True

    def __init__(self) -> None:
        self.flows: Flows = {}

    @staticmethod
    def ready() -> "Follower | None":
        """The one that is in place, if any."""
        found = watchers(Follower)
        return found[0] if found else None

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        out = super().process(op, args)
        for leak in self.reaching(sys._getframe()) if self.flows and innermost(args) else ():
            uses_it = not op.builtin or any(map(_may_hold, args))
            for part in as_tuple(out) if uses_it else ():
                _put_in_doubt(part, leak)
        if not self.flows and hooks.get() is self:
            hooks.set(self.outer)
        return out

    def reaching(self, frame: FrameType | None) -> set[Leak]:
        """The leaks whose numbers the statements on the stack are using."""
        running: dict[Any, Leak] = {}
        found = set()
        while frame is not None:
            for key, (flow, leak) in self.flows.items():
                if flow.code is frame.f_code and not leak.is_done_with:
                    may_hold = partial(_may_hold, since=leak.number)
                    if flow.is_using(frame, leak in running.values(), may_hold):
                        found.add(leak)
                    running[key] = leak
            frame = frame.f_back
        self.flows = {key: self.flows[key] for key in running}
        return found


def _may_hold(value: Any, since: int = 0) -> bool:
    """Whether a number may be in `value`: in a leaf, only if that is numbered from `since` on.

    A result that the number went into is in doubt already.
    """
    if isinstance(value, Traced) and value.requires_grad:
        is_leaf: bool = value.is_leaf  # type: ignore[attr-defined]
        return is_leaf and getattr(value._tag, "number", 0) >= since
    return not (value is None or isinstance(value, int | str | slice))


def _put_in_doubt(result: Any, leak: Leak) -> None:
    for value in on_each_layer(result):
        if isinstance(value._tag, Entry):
            _doubts.setdefault(value._tag, set()).add(leak)
        elif value._tag is not None and value._layer.is_open and leak.is_traced:  # a tangent
            value._layer.doubt(value, leak)


def as_number(variable: Tensor, way_out: str) -> Any:
    """The only element of `variable`, which is followed from here on if it was tracked."""
    number = variable._only_element(way_out)
    entry = variable._entry
    spent = entry is not None and entry.edges is None
    # Whoever is listing the exits will report this one.
    if (
        spent
        or watchers(Exits)
        or not (variable.requires_grad and is_recording(variable._layer.level))
        or is_drawing()
    ):
        return number
    from minigrad.autodiff import dataflow  # it parses source, which most programs never need

    frame: FrameType = sys._getframe(2)  # whoever called for the number, or ran the C code that did
    if dataflow.is_assigning_item(frame):
        raise TypeError(
            "putting a tracked Variable into a NumPy array would lose its gradient. Assign "
            "into a Variable, build the array with mg.stack, or leave the tape with .item()"
        )
    if not dataflow.is_worth_following(frame):
        return number
    leaf = weakref.ref(variable) if variable.is_leaf else lambda: None
    leak = Leak(
        f"{way_out}, which the math module and np.float64 call too, and the number went on into "
        "the result; so part of the gradient is missing. Use minigrad's or NumPy's functions, or "
        ".item() if a constant is meant",
        user_line(),
        entry,
        is_traced(variable),
        next_number(),
        lambda: (v := leaf()) is not None and raw(v).item() == number,
    )
    last = _start_flows(frame, leak)
    if last.is_returned_by_a_kernel and (call := running_call.get()):
        how = (
            f"{way_out} in the kernel {last.code.co_name}, of which it is no argument; so part of "
            "the gradient is missing. Make it one, with a rule, or detach() it"
        )
        line = SourceLine(last.code.co_filename, last.code.co_firstlineno)
        for source in _sources(variable, call.start):
            in_kernel = replace(leak, how=how, line=line, entry=source)
            call.afterwards[source] = partial(_doubt_a_users_op, in_kernel)
    return number


def follow(frame: FrameType, leak: Leak) -> None:
    """Follow what the statement that `frame` is running has been given, if it may matter."""
    from minigrad.autodiff import dataflow

    if dataflow.is_worth_following(frame):
        _start_flows(frame, leak)


def _start_flows(frame: FrameType, leak: Leak) -> Any:
    """Returns the outermost of them."""
    from minigrad.autodiff import dataflow

    follower = Follower.ready()
    if follower is None:
        follower = Follower()
        follower.outer = hooks.get()
        hooks.set(follower)
    for flow in dataflow.flows_from(frame):
        follower.flows[flow.code, flow.start, frame.f_code, frame.f_lasti] = flow, leak
    while len(follower.flows) > _MOST_FOLLOWED:
        del follower.flows[next(iter(follower.flows))]
    return flow


def _sources(variable: Tensor, since: int) -> Collection[Entry | None]:
    """The entries older than `since` that `variable` is made from; or None, for such a tangent."""
    outside = [running.layer for running in running_derivatives() if (running.since or 0) < since]
    if any(value._tag and value._layer in outside for value in on_each_layer(variable)):
        return [None]
    found = behind([variable], since)
    parents = {edge[0] for entry in found if entry.number >= since for edge in entry.edges or ()}
    return {entry for entry in found | parents if entry.number < since}


def _doubt_a_users_op(leak: Leak, args: Sequence[Any], out: Any) -> None:
    """If what its kernel read was an argument too, the rule for that answers for it."""
    if leak.entry is None:
        raise NeedsTheTape  # a tangent does not say where it came from
    if leak.entry not in entries_of(args):
        for part in as_tuple(out):
            _put_in_doubt(part, leak)
            if is_inexact(part.dtype) and not getattr(part, "requires_grad", False):
                follow(user_frame()[0], leak)


def check(schedule: Iterable[tuple[Entry, Edges]], targets: Collection[Entry]) -> None:
    """Warn if a pass goes through an op in doubt, and what leaked is being differentiated."""
    if _doubts:
        targets = {*targets, *(entry for running in scopes() for entry in running.inputs)}
        for leak in {leak for entry, _ in schedule for leak in _doubts.get(entry, ())}:
            if leak.entry is None or any(e in targets for e in ancestors(leak.entry)):
                leak.warn()


def end_step(inputs: Iterable[Any] | None = None, since: float = math.inf) -> None:
    """After a backward pass, a number is of no more interest, unless it is a leaf's own value.

    One that may be part of a larger loss settles only the numbers that came from its `inputs`.
    Those that a derivative took from the entry `since` on may still be in what it hands out.
    """
    follower = Follower.ready()
    if follower and not running_derivatives():
        ends = None if inputs is None else {entry.number for entry in entries_of(inputs)}

        def is_settled(leak: Leak) -> bool:
            if ends is None or leak.entry is None:
                return True
            return bool(ends) and leads_to(ends, leak.entry, min(ends))

        follower.flows = {
            key: (flow, leak)
            for key, (flow, leak) in follower.flows.items()
            if leak.number > since or (flow.holders and leak.is_current()) or not is_settled(leak)
        }


def watching(f: Callable[[], Any]) -> tuple[Any, Flows]:
    """Call a transform's function. Also returns the flows that began in it, which are paused."""
    follower = Follower.ready()
    earlier = dict(follower.flows) if follower else {}
    try:
        result = f()
    finally:
        follower = Follower.ready()
        flows = follower.flows if follower else {}
        new = {key: flows.pop(key) for key in list(flows) if flows[key] is not earlier.get(key)}
    return result, new


def call_hook(hook: Callable[..., Any], *args: Any) -> Any:
    """Call a module's hook. One that only logs returns None, and so hands no number on."""
    result, flows = watching(partial(hook, *args))
    if flows and result is not None:
        follow_out(flows, [], None)
    return result


def follow_out(flows: Flows, results: list[Any], since: int | None) -> None:
    """Go on following the numbers that a transform's `results` may hold.

    A derivative, whose own entries start at `since`, hands a number on only through an op in doubt.
    """
    from traceback import walk_stack

    if since is not None:
        used = {leak for entry in behind(results, since) for leak in _doubts.get(entry, ())}
        lost = [leak for leak in used if leak.entry is None]  # which no pass will look for
        returned = [leak for flow, leak in flows.values() if flow.is_returned_to_minigrad]
        if has_constants := not all(getattr(y, "requires_grad", False) for y in results):
            lost += [leak for leak in returned if leak.is_traced]
        if has_constants or not entries_of(results):  # no op in doubt shows which were used
            used.update(returned)
        if lost:
            lost[0].warn()
        flows = {key: pair for key, pair in flows.items() if pair[1] in used and not lost}
    running = {frame.f_code for frame, _ in walk_stack(sys._getframe())}
    if follower := Follower.ready():
        follower.flows |= {key: pair for key, pair in flows.items() if pair[0].code in running}
