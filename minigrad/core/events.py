"""What the engine tells those who watch it: a Call per forward op, a Step per backward one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from minigrad.core.entry import Edge, Entry
from minigrad.core.frames import user_frame
from minigrad.core.op import Op
from minigrad.core.rule import Rule
from minigrad.kernels.types import Array


class SourceLine(NamedTuple):
    """A place in the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        import linecache  # slow to import, and needed for messages only

        text = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}" + (f": {text}" if text else "")


def user_line() -> SourceLine:
    """The innermost line on the call stack that is not minigrad's own."""
    frame, _ = user_frame()
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


@dataclass(slots=True, eq=False)
class Call:
    """One op run on Variables, tracked or not. Its arrays never change afterwards."""

    op: Op
    args: tuple[Any, ...]  # as passed, Variables included, in the order of `op.label`
    values: tuple[Any, ...]  # the same, with each Variable replaced by its array
    result: Any  # the Variable that was returned
    out: Array
    entry: Entry | None  # None if the result is untracked
    edges: list[Edge]  # the entry's edges, which a backward pass takes from the entry itself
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


class Observer:
    """Override what you need, and attach it with `state.observing`."""

    def rewrite(self, op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments that an op is to run with."""
        return args

    def on_change(self, target: Any) -> None:
        """A Variable, or an array of running statistics, may be about to change in place."""

    def on_call(self, call: Call) -> None:
        """An op has run."""

    def on_backward(self, root: Entry) -> None:
        """A backward pass from `root` is about to start."""

    def on_step(self, step: Step) -> None:
        """The backward loop has taken a turn."""
