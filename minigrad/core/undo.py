"""Taking back what a function changed, for `gradcheck` and `jvp`, which run it more than once."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.core.op import Op
from minigrad.core.watchers import Watcher, watchers
from minigrad.kernels.types import Array


class Attributes:
    """Remembers the attributes that each module had before the first was set, while it lives."""

    def __init__(self) -> None:
        self.run = 0  # of the function, counted by whoever runs it again and again
        self._before: dict[int, tuple[Any, dict[str, Any], dict[str, set[int]]]] = {}

    def keep(self, module: Any, name: str) -> None:
        """Note that the attribute `name` is about to be set."""
        key, before = id(module), self._before
        if key not in before:
            before[key] = weakref.ref(module, lambda _: before.pop(key, 0)), dict(vars(module)), {}
        before[key][2].setdefault(name, set()).add(self.run)

    def undo(self) -> None:
        """Put them all back."""
        for module, before, _ in self._living():
            vars(module).clear()
            vars(module).update(before)

    def undo_repeated(self) -> None:
        """Put back those that several runs have set. One that is set once is a cache, and stays."""
        for module, before, runs in self._living():
            for name in [name for name in runs if len(runs[name]) > 1]:
                if name in before or hasattr(type(module), name):
                    vars(module)[name] = before.get(name, getattr(type(module), name, None))

    def _living(self) -> list[Any]:
        found = [(reference(), *rest) for reference, *rest in list(self._before.values())]
        return [row for row in found if row[0] is not None and row[1]]  # or it was being made


class Writes(Watcher):
    """Remembers what each array, or thing with a `_snapshot`, was before its first change."""

    def __init__(self, attributes: Attributes) -> None:
        self.attributes = attributes  # which modules tell of their changes
        self._before: dict[int, tuple[Any, Any]] = {}  # all but arrays only while they live

    def read(self, value: Traced, way_out: str) -> Array:
        if way_out == ".data":
            self.keep(value)
        return super().read(value, way_out)

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        self.keep(args[0])
        super().write(op, args)

    def keep(self, target: Any) -> None:
        """Remember `target` as it is now, unless that is done already."""
        key, before = id(target), self._before
        if key in before:
            return
        if isinstance(target, np.ndarray):
            before[key] = target, target.copy()
        else:
            before[key] = weakref.ref(target, lambda _: before.pop(key, None)), target._snapshot()

    def undo(self) -> None:
        """Make them that again, the latest first, since they may share memory."""
        for held, snapshot in reversed(list(self._before.values())):
            if isinstance(held, np.ndarray):
                held[...] = snapshot
            elif (target := held()) is not None:
                target._restore(snapshot)


def about_to_change(*things: Any) -> None:
    """Announce a change that no `write` shows, so that it too can be taken back."""
    for watcher in watchers(Writes):
        for thing in things:
            watcher.keep(thing)


class Restorable:
    """An object whose state is its attributes, and the dicts, lists and arrays in them."""

    def _snapshot(self) -> list[tuple[Any, Any]]:
        found: dict[int, tuple[Any, Any]] = {}
        parts = [vars(self)]
        for part in parts:  # which grows as it is read
            if isinstance(part, dict | list) and id(part) not in found:
                found[id(part)] = part, part.copy()
                parts += part.values() if isinstance(part, dict) else part
            elif isinstance(part, np.ndarray) and part.flags.writeable:
                found[id(part)] = part, part.copy()
        return list(found.values())

    def _restore(self, snapshot: list[tuple[Any, Any]]) -> None:
        for part, contents in snapshot:  # in place, since users hold on to a parameter group
            if isinstance(part, dict):
                part.clear()
                part.update(contents)
            else:
                part[slice(None) if isinstance(part, list) else ...] = contents
