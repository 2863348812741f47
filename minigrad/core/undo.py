"""Taking back what a function changed, when `gradcheck` or `jvp` reruns it or `compile` fails."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.layers import UNWATCHED, Traced, first_hook
from minigrad.core.op import Op
from minigrad.core.watchers import Watcher, watchers
from minigrad.kernels.types import Array


class ById(dict[int, Any]):
    """A row for each of some objects, by its `id`."""

    def reference(self, target: Any) -> weakref.ref[Any]:
        """A weak reference to `target`, whose row goes when it does."""
        weakly: Any = weakref.ref(self)  # in a cycle, the rows would outlive their use
        key = id(target)
        return weakref.ref(target, lambda _: (weakly() or {}).pop(key, None))


class Attributes:
    """Remembers the attributes that each module had before the first was set, while it lives."""

    def __init__(self) -> None:
        self.run = 0  # of the function, counted by whoever runs it again and again
        self._before = ById()  # the module, its attributes, and the runs that have set each

    def keep(self, module: Any, name: str) -> None:
        """Note that the attribute `name` is about to be set."""
        key, before = id(module), self._before
        if key not in before:
            before[key] = before.reference(module), dict(vars(module)), {}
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
    """Remembers what each thing was before its first change."""

    def __init__(self, attributes: Attributes) -> None:
        self.attributes = attributes  # which modules tell of their changes
        self._before, self._new = ById(), ById()
        self._made = ById()  # all the Variables that were new, set up or not

    def read(self, value: Traced, way_out: str) -> Array:
        if way_out == ".data":
            self.keep(value)
        return super().read(value, way_out)

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        if self._new:  # rarely, and every op under jvp comes this way
            self._note_use(op, args)
        return super().process(op, args)

    def _note_use(self, op: Op, args: Sequence[Any]) -> None:
        """A new Variable is set up once an op reads it. Later changes are in doubt."""
        for arg in args[op.name == "setitem" :]:
            self._new.pop(id(arg), None)

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        if op is not None and self._new:
            self._note_use(op, args)
        self.keep(args[0])
        super().write(op, args)

    def keep(self, target: Any) -> None:
        """Remember a nest of arrays; or something with a `_snapshot`, for as long as it lives."""
        key, before = id(target), self._before
        if key in before or key in self._new:
            return
        if not isinstance(target, np.ndarray | dict | list):
            before[key] = before.reference(target), target._snapshot()
            return
        before[key] = target, target.copy()
        if not isinstance(target, np.ndarray):
            for part in target.values() if isinstance(target, dict) else target:
                if isinstance(part, dict | list) or is_writable(part):
                    self.keep(part)

    def spare(self, variable: Any) -> None:
        """Let the setting up of a new Variable stand, since a cache may keep it."""
        for rows in (self._new, self._made):
            rows[id(variable)] = rows.reference(variable)

    def in_doubt(self) -> list[tuple[Any, Any, Any]]:
        """Each new Variable that was read and then changed, with snapshots from before and now."""
        rows = [(row[0](), row[1]) for key, row in list(self._before.items()) if key in self._made]
        return [
            (made, then, made._snapshot())
            for made, then in rows
            if made is not None and made._differs_from(then)
        ]

    def undo(self) -> None:
        """Make them that again, the latest first, since they may share memory."""
        for key, (held, snapshot) in reversed(list(self._before.items())):
            if key in self._made:
                continue
            if isinstance(held, np.ndarray):
                held[...] = snapshot
            elif isinstance(held, list):
                held[:] = snapshot
            elif isinstance(held, dict):
                held.clear()
                held.update(snapshot)
            elif (target := held()) is not None:
                target._restore(snapshot)


def about_to_change(*things: Any) -> None:
    """Announce a change that no `write` shows, so that it too can be taken back."""
    if first_hook() is not UNWATCHED:  # rarely, and a step calls this thrice for each weight
        for watcher in watchers(Writes):
            for thing in things:
                watcher.keep(thing)


def just_made(variable: Any) -> None:
    """Announce a Variable that has no earlier state to go back to."""
    if first_hook() is not UNWATCHED:
        for watcher in watchers(Writes):
            watcher.spare(variable)


def is_writable(value: Any) -> bool:
    """Whether it is a plain array that could be changed in place."""
    return type(value) is np.ndarray and value.flags.writeable
