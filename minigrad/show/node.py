"""One value on a Tape: an input, or the result of an op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, cast

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.observers import Call
from minigrad.autodiff.variable import Variable
from minigrad.core.chains import chained
from minigrad.core.frames import SourceLine
from minigrad.core.ownership import read_only
from minigrad.kernels.types import Array, Shape
from minigrad.show import text
from minigrad.show.arguments import written_arguments
from minigrad.show.callers import Caller
from minigrad.show.gradient_log import GradientLog

# "earlier" is a tracked value that no op on this tape made.
Kind: TypeAlias = Literal["op", "parameter", "constant", "earlier"]


@chained("_inputs")
class Node:
    """A value as it was when an op made it or first read it. Its arrays are read-only."""

    def __init__(
        self, key: int, kind: Kind, array: Array, entry: Entry | None, log: GradientLog
    ) -> None:
        self.kind = kind
        self.number: int | None = None  # ops count from 1
        self._label, self._labelled_as = "", cast(str | None, "")  # and the name that it had then
        self._relabel: Callable[[], Any] = lambda: None  # a weak reference to the way to do it
        self._key, self._array, self._entry, self._log = key, array, entry, log
        self._call: Call | None = None
        self._inputs: dict[int, Node] = {}  # by argument position
        self._holder: Any = None  # the Variable or array that the user has it in
        self._given_name: str | None = None
        self._python_name: str | None = None
        self._role = ""  # the parameter that an input was first passed as
        self._callers: tuple[Caller, ...] = ()
        self._identifier = ""  # the label as a Python name, which is unique too
        self._last_reader = 0  # the number of the last op that read it
        self._tangent: Array | None = None

    @property
    def label(self) -> str:
        """The name, or a stand-in. It is unique on the tape."""
        if self.name != self._labelled_as and (relabel := self._relabel()):
            relabel()
        return self._label

    @property
    def name(self) -> str | None:
        """The Variable's `.name`; failing that, the Python variable that held it; or None."""
        given, holder = self._given_name, self._holder
        if isinstance(holder, Variable) and (holder._entry is self._entry or not given):
            given = holder.name  # unless `x += 1` has since made it another value
        if given and self._python_name and self._python_name.endswith(f".{given}"):
            return self._python_name  # "model[0].weight" says which "weight"
        return given or self._python_name

    @property
    def op(self) -> str | None:
        """The name of the op that made this value, or None for an input."""
        return self._call.op.name if self._call else None

    @property
    def inputs(self) -> list[Node]:
        """The nodes among the op's arguments, in order."""
        return list(self._inputs.values())

    @property
    def value(self) -> Array:
        """The values."""
        return read_only(self._array)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._array.shape

    @property
    def tracked(self) -> bool:
        """Whether a gradient can reach this value."""
        return self._entry is not None

    @property
    def _is_followed(self) -> bool:
        return self.tracked or self._tangent is not None

    @property
    def grad(self) -> Array | None:
        """The gradient from the latest backward pass that reached this value, or None."""
        return read_only(self._log.gradient(self._key))

    @property
    def tangent(self) -> Array | None:
        """The rate of change that `jvp` carried beside this value, or None."""
        return read_only(self._tangent)

    @property
    def module(self) -> str | None:
        """The path of the innermost module that the op ran in, such as "model.blocks[0]"."""
        return caller.path if (caller := self._module_call) else None

    @property
    def _module_call(self) -> Caller | None:
        return next((caller for caller in reversed(self._callers) if caller.path), None)

    @property
    def source(self) -> SourceLine | None:
        """The user's file and line that ran the op."""
        return self._call.source if self._call else None

    @property
    def arguments(self) -> str:
        """The op's arguments as text, without those that were left at their defaults."""
        if self._call is None:
            return ""
        labels = {position: node.label for position, node in self._inputs.items()}
        return written_arguments(self._call, labels)

    @property
    def formula(self) -> str:
        """Such as "mul(a, b)", or the kind of an input."""
        return f"{text.printable(self.op)}({self.arguments})" if self._call else self.kind

    def _role_of(self, position: int) -> str:
        assert self._call is not None
        return self._call.op.label(position).partition("[")[0]

    def __repr__(self) -> str:
        return f"<{self.label} = {self.formula}, shape {self.shape}>"
