"""Watchers: layers that own no values, and so see every call in a block before the others do."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, TypeVar

from minigrad.core.frames import SourceLine, user_line
from minigrad.core.layers import UNWATCHED, Layer, Traced, hooks
from minigrad.core.op import Op
from minigrad.core.state import is_recording, setting
from minigrad.kernels.types import Array


class Watcher(Layer):
    """Override a hook, and pass the call on with `super()`."""

    outer: Layer
    lingers = False  # it puts itself in place, and stays when the block that it began in ends

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        return self.outer.process(op, args)

    def read(self, value: Traced, way_out: str) -> Array:
        return self.outer.read(value, way_out)

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        self.outer.write(op, args)


W = TypeVar("W", bound=Watcher)


@contextmanager
def watching(watcher: W, alone: bool = False) -> Iterator[W]:
    """Put `watcher` in front of the hooks for a block. If `alone`, the others see nothing."""
    before = hooks.get()
    watcher.outer = UNWATCHED if alone else before
    try:
        hooks.set(watcher)
        yield watcher
    finally:
        front = hooks.get()
        if isinstance(front, Watcher) and front.lingers and front.outer is watcher and not alone:
            front = copy(front)  # a task that began in the block keeps the chain that it has
            front.outer = before
            before = front
        hooks.set(before)


def unwatched(f: Callable[..., Any], /, *args: Any) -> Any:
    """`f(*args)`, with no watcher looking."""
    return setting(hooks, UNWATCHED, f, *args)


def watchers(kind: type[W]) -> list[W]:
    """The watchers of one kind that are in place, oldest first."""
    found, layer = [], hooks.get()
    while isinstance(layer, Watcher):
        if isinstance(layer, kind):
            found.append(layer)
        layer = layer.outer
    return found[::-1]


class Exits(Watcher):
    """Lists each place where a tracked value is dropped: how, and at which line."""

    def __init__(self) -> None:
        self.found: list[tuple[str, SourceLine]] = []

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        out = super().process(op, args)
        dropped = isinstance(out, Traced) and not out.requires_grad and out.dtype.kind not in "biu"
        if dropped and any(isinstance(arg, Traced) and arg.requires_grad for arg in args):
            if not op.differentiable:
                self.found.append((f"{op.name} (not differentiable)", user_line()))
            elif not is_recording():
                self.found.append((f"{op.name} under no_grad", user_line()))
        return out

    def read(self, value: Traced, way_out: str) -> Array:
        if value.requires_grad and way_out != "bool()":
            self.found.append((way_out, user_line()))
        return super().read(value, way_out)
