"""Recording state. It lives in a context variable, so each thread and asyncio task has its own."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

from minigrad.core.events import Observer

F = TypeVar("F", bound=Callable[..., Any])
# Told the Variable and the way out (".data", "float()", ...) whenever a value is read off one.
ExitListener: TypeAlias = Callable[[Any, str], None]


@dataclass(frozen=True, slots=True)
class Mode:
    """Whether ops are recorded, and who is watching them."""

    recording: bool = True
    observers: tuple[Observer, ...] = ()
    exit_listeners: tuple[ExitListener, ...] = ()


RECORDING, UNRECORDED = Mode(), Mode(recording=False)
active_mode: ContextVar[Mode] = ContextVar("minigrad_mode", default=RECORDING)
current_mode = active_mode.get
# Not kept on the no_grad object, which several threads may be inside at once.
_outer_modes: ContextVar[tuple[Mode, ...]] = ContextVar("minigrad_outer_modes", default=())


@contextmanager
def using(mode: Mode) -> Iterator[None]:
    """Run a block in `mode`."""
    token = active_mode.set(mode)
    try:
        yield
    finally:
        active_mode.reset(token)


class _Recording:
    """Turns recording on or off, as a context manager or a decorator."""

    on: bool

    def __enter__(self) -> None:
        mode = current_mode()
        watched = mode.observers or mode.exit_listeners
        plain = RECORDING if self.on else UNRECORDED
        _outer_modes.set((*_outer_modes.get(), mode))
        active_mode.set(replace(mode, recording=self.on) if watched else plain)

    def __exit__(self, *_: object) -> None:
        *outer, mode = _outer_modes.get()
        _outer_modes.set(tuple(outer))
        active_mode.set(mode)

    def __call__(self, function: F) -> F:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            steps, sent = function(*args, **kwargs), None
            with closing(steps):
                while True:
                    try:
                        with self:  # but not while the caller has control
                            item = steps.send(sent)
                    except StopIteration as stop:
                        return stop.value
                    sent = yield item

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


def observing(observer: Observer) -> AbstractContextManager[None]:
    """Report every op and backward step in a block to `observer`."""
    mode = current_mode()
    return using(Mode(mode.recording, (*mode.observers, observer), mode.exit_listeners))


def announce_change(target: Any) -> None:
    """Tell the observers that `target` may be about to change in place."""
    for observer in current_mode().observers:
        observer.on_change(target)


def listening(listener: ExitListener) -> AbstractContextManager[None]:
    """Report every value that is read off a Variable in a block to `listener`."""
    mode = current_mode()
    return using(Mode(mode.recording, mode.observers, (*mode.exit_listeners, listener)))
