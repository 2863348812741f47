"""Taking back what a function changed, for `gradcheck` and `jvp`, which run it more than once."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.core.op import Op
from minigrad.core.watchers import Watcher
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
    """Remembers what each Variable and array was before its first change in place."""

    def __init__(self, attributes: Attributes) -> None:
        self.attributes = attributes  # which modules tell of their changes
        self._variables: dict[int, tuple[Any, Any]] = {}  # only while they live
        self._arrays: dict[int, tuple[Array, Array]] = {}

    def read(self, value: Traced, way_out: str) -> Array:
        if way_out == ".data":
            self.keep(value)
        return super().read(value, way_out)

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        self.keep(args[0])
        super().write(op, args)

    def keep(self, target: Any) -> None:
        """Remember a Variable or an array as it is now, unless that is done already."""
        key, variables = id(target), self._variables
        if key in variables or key in self._arrays:
            return
        if isinstance(target, np.ndarray):
            self._arrays[key] = target, target.copy()
        else:
            reference = weakref.ref(target, lambda _: variables.pop(key, None))
            variables[key] = reference, target._snapshot()

    def undo(self) -> None:
        """Make them that again."""
        for reference, snapshot in list(self._variables.values()):
            if (variable := reference()) is not None:
                variable._restore(snapshot)
        for array, contents in reversed(self._arrays.values()):  # views may overlap
            array[...] = contents
