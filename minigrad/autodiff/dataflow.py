"""Where a number goes in the user's code: the statements that use it, by the names that hold it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any

from minigrad.autodiff.statements import Statement, position_at, spans_of, statement_at
from minigrad.core.foreign import run_kernel
from minigrad.core.frames import as_callback, is_ours, user_frame

Holders = dict[str, frozenset[str]]  # by each name that first gets a number, all that it passes to
_UNKNOWN = object()


@dataclass(eq=False)
class Flow:
    """The path of a number through one function."""

    code: CodeType
    offset: int  # of the instruction that made the number, or was given it by a call
    start: Statement | None  # None if there is no source, so that the whole function is suspect
    holders: Holders
    is_returned_to_minigrad: bool
    is_returned_by_a_kernel: bool
    has_moved_on: bool = False  # so if that instruction runs again, it is for another number
    is_sorted_out: bool = False

    def is_using(self, frame: FrameType, is_awaited: bool, may_hold: Callable[[Any], bool]) -> bool:
        """Whether the statement that `frame` is running may be using the number.

        It `is_awaited` while a call that is to return it is still running.
        """
        running, spans = statement_at(self.code, frame.f_lasti), spans_of(self.code)
        if self.start is None or running is None:
            return True
        is_there = spans[frame.f_lasti // 2] == spans[self.offset // 2]
        self.has_moved_on |= not is_there
        has_it = not self.has_moved_on if is_there else frame.f_lasti > self.offset
        if running is self.start and has_it and not is_awaited:
            return True
        if len(self.holders) > 1 and not self.is_sorted_out and running.writes != self.start.writes:
            self.is_sorted_out = True  # of the `loss, log` that were assigned, which is the number
            kept = [name for name in self.holders if any(map(may_hold, _read(frame, name)))]
            self.holders = {name: self.holders[name] for name in kept}
        names = running.reads & frozenset().union(*self.holders.values())
        return any(may_hold(value) for name in names for value in _read(frame, name, running))


def _read(frame: FrameType, name: str, statement: Statement | None = None) -> list[Any]:
    """What `statement` reads of `name`: all of it, or some entries."""
    value = frame.f_locals.get(name, _UNKNOWN)
    keys = [key for holder, key in statement.entries if holder == name] if statement else []
    if keys and type(value) in (dict, list, tuple):
        with suppress(LookupError, TypeError):
            return [value[key] for key in keys]
    return [value]


def flows_from(frame: FrameType | None) -> Iterator[Flow]:
    """The flow of a number that the running statement has made, and on through those who get it.

    What a function returns to minigrad, as a module's `forward` or one in `tree_map` does, is taken
    to be handed on to whoever called minigrad. What a callback or a kernel returns is not.
    """
    while frame is not None:
        code, start, holders, returned = frame.f_code, None, Holders(), True
        if not is_ours(frame):  # or the function that minigrad calls is itself math.sin, say
            start = statement_at(code, frame.f_lasti)
            holders, returned = _followed(code, start, _modules_in(frame))
        ours, caller = [code] * is_ours(frame), frame.f_back if returned else None
        while caller is not None and is_ours(caller):
            ours, caller = [*ours, caller.f_code], caller.f_back
        by_callback, by_kernel = (f.__code__ in ours for f in (as_callback, run_kernel))
        is_handed_on = not (by_callback or by_kernel)
        yield Flow(code, frame.f_lasti, start, holders, bool(ours) and is_handed_on, by_kernel)
        frame = caller if is_handed_on else None


def _modules_in(frame: FrameType) -> frozenset[str]:
    named = {name: frame.f_globals.get(name) for name in frame.f_code.co_names} | frame.f_locals
    return frozenset(name for name, value in named.items() if type(value) is ModuleType)


def is_assigning_item(frame: FrameType) -> bool:
    """Whether `frame` is in the middle of `array[i] = v`, for which NumPy offers no hook."""
    statement = statement_at(frame.f_code, frame.f_lasti)
    return bool(statement and position_at(frame.f_code, frame.f_lasti) in statement.items_assigned)


def is_updating_a_name() -> bool:
    """Whether the user's statement is known to be `y += v`, which assigns no item afterwards."""
    frame, _ = user_frame()
    statement = statement_at(frame.f_code, frame.f_lasti)
    return bool(statement and statement.updates_a_name)


def is_worth_following(frame: FrameType) -> bool:
    """Whether the number that `frame` is reading could cost a gradient."""
    return not (_is_stepwise(frame) or _is_own_conversion(frame))


def _is_own_conversion(frame: FrameType) -> bool:
    """Whether minigrad itself wants the number, rather than a function that it was given."""
    return is_ours(frame) and not {"float", "math"}.isdisjoint(frame.f_code.co_names)


def _is_stepwise(frame: FrameType) -> bool:
    """Whether the number that `frame` is reading goes straight into a comparison or the like."""
    statement, here = (
        statement_at(frame.f_code, frame.f_lasti),
        position_at(frame.f_code, frame.f_lasti),
    )
    return bool(statement and any(start <= here < end for start, end in statement.stepwise))


@lru_cache(256)
def _followed(
    code: CodeType, start: Statement | None, modules: frozenset[str]
) -> tuple[Holders, bool]:
    """The names that come to hold the number, and whether it may be returned."""
    is_function = code.co_name != "<module>"
    if start is None:
        return {}, is_function
    offsets = range(0, len(code.co_code), 2)
    statements = {found for offset in offsets if (found := statement_at(code, offset))}

    def written_by(statement: Statement) -> frozenset[str]:
        kept = {name for name in statement.receivers if name.partition(".")[0] not in modules}
        return statement.writes | kept

    holders, returned = {}, start.returns or (is_function and code.co_name.startswith("<"))
    for first in written_by(start):
        names, using = frozenset([first]), set[Statement]()
        while more := {
            s for s in statements - using if s.reads & names or (is_function and s.captures & names)
        }:
            using |= more
            names = names.union(*map(written_by, more))
        holders[first], returned = names, returned or any(s.returns for s in using)
    return holders, returned
