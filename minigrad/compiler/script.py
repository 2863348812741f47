"""Writing Python functions that are only to be run, such as a program's guards."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.compiler.program import Later, Rows, Value, flattened
from minigrad.ops.sparse import Patches


class Script:
    """The lines of one function, and the objects that they refer to."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.objects: dict[str, Any] = {"np": np, "Patches": Patches}
        self.variables: dict[Value, str] = {}

    def add(self, line: str) -> None:
        """Add a line to the function's body."""
        self.lines.append(line)

    def refer(self, thing: Any) -> str:
        """A name for `thing` itself."""
        self.objects[name := f"c{id(thing):x}"] = thing
        return name

    def text(self, tree: Any) -> str:
        """An expression for `tree`, in which each Value is a variable."""
        kind = type(tree)
        if kind is Value:
            if tree.constant is not None:
                return self.refer(tree.constant)
            return self.variables.get(tree) or self.variables.setdefault(
                tree, f"v{len(self.variables)}"
            )
        if kind is Later:
            return f"{self.refer(tree.function)}({self.listed(tree.args)})"
        if kind is Rows:
            return f"Patches({self.listed(tree)})"
        if not any(type(leaf) in (Value, Later) for leaf in flattened(tree)):
            return self.refer(tree)
        if kind is dict:
            return "{" + ", ".join(f"{self.refer(k)}: {self.text(tree[k])}" for k in tree) + "}"
        if kind is slice:
            return f"slice({self.listed([tree.start, tree.stop, tree.step])})"
        if kind is list:
            return f"[{self.listed(tree)}]"
        return f"{'' if kind is tuple else self.refer(kind)}({self.listed(tree)})"

    def listed(self, items: Any) -> str:
        """Expressions for `items`, each followed by a comma."""
        return "".join([f"{self.text(item)}, " for item in items])

    def function(self, parameters: str) -> Callable[..., Any]:
        """The function, compiled."""
        body = "".join(f"    {line}\n" for line in self.lines or ["pass"])
        # A file in the package, so that a warning from a kernel points past it, at the user.
        exec(compile(f"def run({parameters}):\n{body}", f"{__file__}:run", "exec"), self.objects)
        return self.objects.pop("run")
