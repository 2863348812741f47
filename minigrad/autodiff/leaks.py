"""Values that leave the tape unannounced, and when that deserves a warning.

`float(v)` is how `math.sin` reads a Variable, and also how a loss is logged. What tells them apart
is where the number goes. So it is followed through the user's statements, and an op that one of
those records is put in doubt. The warning comes when a derivative passes through such an op.
"""

import sys
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeAlias

from minigrad.array.plotting import is_drawing
from minigrad.autodiff.entry import Entry, Schedule
from minigrad.core.chains import chained
from minigrad.core.errors import warn
from minigrad.core.foreign import kernel_start
from minigrad.core.frames import SourceLine, user_line
from minigrad.core.layers import Traced, hooks, innermost, on_each_layer, raw
from minigrad.core.op import Op, Tensor, as_tuple
from minigrad.core.state import is_recording, running_derivatives, scope, scopes
from minigrad.core.trees import leaves
from minigrad.core.watchers import Exits, Watcher, watchers
from minigrad.kernels.types import Array

_MOST_FOLLOWED = 64  # places in the user's code


@chained("entry")
@dataclass(eq=False)
class Leak:
    """A tracked value that was read as a number."""

    way_out: str
    line: SourceLine
    entry: Entry | None
    is_current: Callable[[], bool]  # whether it came from a leaf that still has that value

    def warn(self) -> None:
        """Tell the user that it has cost a gradient."""
        warn(
            f"a tracked value left the tape through {self.way_out}, which the math module and "
            "np.float64 call too, and the number went on into the result; so part of the gradient "
            "is missing. Use minigrad's or NumPy's functions, or .item() if a constant is meant",
            self.line,
        )


Flows: TypeAlias = dict[Any, tuple[Any, Leak]]  # by the place where each starts
_doubts: weakref.WeakKeyDictionary[Entry, Leak] = weakref.WeakKeyDictionary()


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
        if self.flows and innermost(args) and (leak := self.reaching(sys._getframe())):
            for part in as_tuple(out):
                _put_in_doubt(part, leak)
        if not self.flows and hooks.get() is self:
            hooks.set(self.outer)
        return out

    def reaching(self, frame: FrameType | None) -> Leak | None:
        """The leak, if any, whose number the statements on the stack are using."""
        running: dict[Any, Leak] = {}
        while frame is not None:
            for key, (flow, leak) in self.flows.items():
                if flow.code is frame.f_code:
                    if flow.is_using(frame, leak in running.values()):
                        return leak
                    running[key] = leak
            frame = frame.f_back
        self.flows = {key: self.flows[key] for key in running}
        return None


def _put_in_doubt(result: Any, leak: Leak) -> None:
    for value in on_each_layer(result):
        if isinstance(value._tag, Entry):
            _doubts[value._tag] = leak
        elif value._tag is not None and value._layer.is_open:  # a tangent that is being taken now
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
    if dataflow.is_stepwise(frame):
        return number
    flows = list(dataflow.flows_from(frame))
    if (last := flows[-1]).is_returned_by_a_kernel:
        if _comes_from_before(kernel_start.get(), variable):
            warn(
                f"the kernel {last.code.co_name} reads a tracked Variable that is not one of its "
                "own arguments, so that gets no gradient. Make it one, with a rule, or detach() it",
                SourceLine(last.code.co_filename, last.code.co_firstlineno),
            )
        return number
    follower = Follower.ready()
    if follower is None:
        follower = Follower()
        follower.outer = hooks.get()
        hooks.set(follower)
    leaf = weakref.ref(variable) if variable.is_leaf else lambda: None
    leak = Leak(
        way_out, user_line(), entry, lambda: (v := leaf()) is not None and raw(v).item() == number
    )
    for flow in flows:
        follower.flows[flow.code, flow.start] = flow, leak
    if len(follower.flows) > _MOST_FOLLOWED:
        del follower.flows[next(iter(follower.flows))]
    return number


def _comes_from_before(number: int, variable: Tensor) -> bool:
    """Whether `variable` depends on anything tracked that is older than the entry `number`."""
    for value in on_each_layer(variable):
        if isinstance(value._tag, Entry):
            edges = [edge for entry in ancestors(value._tag, number) for edge in entry.edges or ()]
            if any(entry.number < number for entry in (value._tag, *(edge[0] for edge in edges))):
                return True
        elif value._tag is not None:
            return True
    return False


def check(schedule: Schedule, targets: Collection[Entry]) -> None:
    """Warn if a pass goes through an op in doubt, and what leaked is being differentiated."""
    follower = Follower.ready()
    if follower and not running_derivatives():
        follower.flows = {
            key: (flow, leak)
            for key, (flow, leak) in follower.flows.items()
            if flow.holders and leak.is_current()
        }
    if _doubts:
        targets = {*targets, *(entry for running in scopes() for entry in running.inputs)}
        for leak in {_doubts[entry] for entry, _ in schedule if entry in _doubts}:
            if leak.entry is None or any(e in targets for e in ancestors(leak.entry)):
                leak.warn()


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


def follow_out(flows: Flows, results: list[Any], since: int | None) -> None:
    """Go on following the numbers that a transform's `results` may hold.

    A derivative, whose own entries start at `since`, hands a number on only through an op in doubt.
    """
    if since is not None:
        returned = [leak for flow, leak in flows.values() if flow.is_returned_to_minigrad]
        if returned and not all(getattr(y, "requires_grad", False) for y in results):
            return returned[0].warn()
        tags = [y._tag for y in on_each_layer(*results) if isinstance(y._tag, Entry)]
        if not any(entry in _doubts for tag in tags for entry in ancestors(tag, since)):
            return None
    from traceback import walk_stack

    running = {frame.f_code for frame, _ in walk_stack(sys._getframe())}
    if follower := Follower.ready():
        follower.flows |= {key: pair for key, pair in flows.items() if pair[0].code in running}
    return None


def ancestors(entry: Entry, since: int = 0) -> set[Entry]:
    """`entry`, and all that is left on the tape behind it, back to the number `since`."""
    found, waiting = {entry}, [entry]
    while waiting:
        for parent, _, _ in waiting.pop().edges or ():
            if parent not in found and parent.number >= since:
                found.add(parent)
                waiting.append(parent)
    return found


def is_traced(value: Any) -> bool:
    """Whether a running transform is taking a derivative that passes through `value`."""
    derivatives = running_derivatives()
    while derivatives and isinstance(value, Traced):
        if value._tag is not None and is_recording(value._layer.level):
            if not isinstance(value._tag, Entry):
                return True
            behind = ancestors(value._tag, derivatives[-1].since or 0)
            if any(not behind.isdisjoint(s.inputs) for s in derivatives):
                return True
        value = value._value
    return False


def check_constant(what: str, tree: Any) -> None:
    """Warn if any of `tree`, which `what` will use unrecorded, is being differentiated."""
    if scope.get() and any(map(is_traced, leaves(tree))):
        warn(
            f"{what} is not recorded, so a value that is being differentiated gets no gradient "
            "from it. Compute the new weights with ops, as w - lr * mg.grad(loss)(w), and run a "
            "module on them with mg.functional_call; if a constant is meant, detach() it"
        )


def copied_out(variable: Tensor, into: str) -> Array:
    """The numbers of `variable`, on their way `into` something that a transform cannot follow."""
    if is_traced(variable):
        warn(
            f"a value that is being differentiated is copied into {into}, so no gradient comes "
            "back from there. To run a module on such values, use mg.functional_call(module, "
            "state, args); if a constant is meant, detach() it"
        )
    return variable._numbers()
