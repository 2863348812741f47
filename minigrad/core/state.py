"""Recording state. It lives in context variables, so each thread and asyncio task has its own."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from functools import wraps
from itertools import count
from threading import get_ident
from typing import Any, NamedTuple, TypeVar, cast

from minigrad.core.frames import SourceLine, user_line

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

next_level = count(1).__next__
next_number = count().__next__  # for a tape entry, or to tell later which entries are older


def setting(variable: ContextVar[Any], value: Any, f: Callable[..., R], /, *args: Any) -> R:
    """`f(*args)`, with `variable` set to `value`. Ctrl-C cannot leave it so."""
    before = variable.get()
    try:
        variable.set(value)
        return f(*args)
    finally:
        variable.set(before)


class _Pause(NamedTuple):
    """Layers up to `level` record nothing. A transform that starts later has a higher level."""

    level: float
    thread: int = 0
    block: object = None  # the no_grad or enable_grad that set it
    line: SourceLine | None = None
    outer: _Pause | None = None


_UNPAUSED = _Pause(-1)
_pause: ContextVar[_Pause] = ContextVar("minigrad_pause", default=_UNPAUSED)


def _own_pause() -> _Pause:
    pause = _pause.get()
    return pause if pause.thread == get_ident() else _UNPAUSED


# Without the GIL, a new thread starts with a copy of its parent's context.
current_pause = _own_pause if getattr(sys.flags, "thread_inherit_context", 0) else _pause.get


def is_recording(level: float = 0) -> bool:
    """Whether a layer at `level` records ops."""
    return level > current_pause().level


def paused_at(level: float, f: Callable[..., R], /, *args: Any) -> R:
    """`f(*args)`, with only the layers above `level` recording."""
    return setting(_pause, _Pause(level, get_ident()), f, *args)


def unrecorded(f: Callable[..., R], /, *args: Any) -> R:
    """`f(*args)` under `no_grad`."""
    return paused_at(next_level(), f, *args)


def recorded(level: float, f: Callable[..., R], /, *args: Any) -> R:
    """`f(*args)`, with the layers from `level` up recording, whatever `no_grad` says."""
    return paused_at(min(current_pause().level, level - 1), f, *args)


class _Recording:
    """Turns recording on or off, as a context manager or a decorator."""

    on: bool

    def __enter__(self) -> None:
        level = _UNPAUSED.level if self.on else next_level()
        _pause.set(_Pause(level, get_ident(), self, user_line(), current_pause()))

    def __exit__(self, *_: object) -> None:
        pause = _pause.get()
        while pause.outer and pause.block is not self:  # an inner block that Ctrl-C left open
            pause = pause.outer
        _pause.set(pause.outer or pause)

    def __call__(self, function: F) -> F:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            steps = function(*args, **kwargs)
            resume, given = steps.send, None
            while True:
                try:
                    with self:  # but not while the caller has control
                        item = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = steps.send, (yield item)
                except BaseException as error:  # which is also how it is closed
                    resume, given = steps.throw, error

        if inspect.isgeneratorfunction(function):
            return cast(F, wraps(function)(generator))
        return cast(
            F, wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain)
        )


class no_grad(_Recording):
    """Record nothing inside this block or decorated function.

    >>> x = mg.Variable(3.0)
    >>> with mg.no_grad():
    ...     (x * x).requires_grad
    False
    """

    on = False


class enable_grad(_Recording):
    """Record again, inside a `no_grad` block."""

    on = True


class Scope(NamedTuple):
    """A transform whose function is running."""

    name: str
    tape: Any  # the TapeLayer on which `grad` and its kin record, inside this transform
    layer: Any = None  # the transform's own layer, if it has one
    since: int | None = None  # for a derivative, the number of the first entry that is its own
    inputs: Collection[Any] = ()  # the entries that it differentiates for
    arguments: Any = None  # all that the function was given
    passes: Any = None  # what is known of the backward passes that the function runs itself
    like_numpy: bool = False  # the function was given plain values, which Variables stand in for
    outer: Scope | None = None


scope: ContextVar[Scope | None] = ContextVar("minigrad_scope", default=None)


def scopes() -> Iterator[Scope]:
    """The transforms that are running, innermost first."""
    found = scope.get()
    while found is not None:
        yield found
        found = found.outer


def is_like_numpy() -> bool:
    """Whether Variables are standing in for the plain values that a transform was given."""
    running = scope.get()
    return running is not None and running.like_numpy


def running_derivatives() -> list[Scope]:
    """Those of the running transforms that take a derivative, innermost first."""
    return [running for running in scopes() if running.since is not None]
