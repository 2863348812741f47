"""Recording state. It lives in a context variable, so each thread and asyncio task has its own."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from minigrad.core.events import Observer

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


@contextmanager
def using(mode: Mode) -> Iterator[None]:
    """Run a block in `mode`."""
    token = active_mode.set(mode)
    try:
        yield
    finally:
        active_mode.reset(token)


def _recording(on: bool) -> AbstractContextManager[None]:
    mode = current_mode()
    return using(Mode(on, mode.observers, mode.exit_listeners))


@contextmanager
def no_grad() -> Iterator[None]:
    """Record nothing inside this block or decorated function.

    >>> x = mg.Variable(3.0)
    >>> with mg.no_grad():
    ...     (x * x).requires_grad
    False
    """
    with _recording(False):
        yield


@contextmanager
def enable_grad() -> Iterator[None]:
    """Record again, inside a `no_grad` block."""
    with _recording(True):
        yield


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
