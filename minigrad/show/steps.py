"""The backward pass, one op at a time, in the user's own names."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minigrad.autodiff import observers
from minigrad.autodiff.entry import Edge, Entry
from minigrad.compiler.program import flattened
from minigrad.core.errors import Unreplayable
from minigrad.core.ownership import read_only
from minigrad.core.rule import OUT, Rule
from minigrad.kernels.types import Array, Shape
from minigrad.show import text
from minigrad.show.node import Node
from minigrad.show.rule_source import rule_source
from minigrad.show.step_code import code_name, code_of

MOST_SHARES = 12  # that a step prints


@dataclass(frozen=True, eq=False, repr=False)
class Share:
    """What one input of an op receives in a step."""

    node: Node
    input: str  # the op's own name for that input
    gradient: Array
    before: Array | None  # what the node had received already, if it is used more than once
    total: Array
    _op: Node
    _edge: Edge
    _g: Array

    @property
    def _rule(self) -> Rule:
        return self._edge[1]

    @property
    def name(self) -> str:
        """The label of the node that receives."""
        return self.node.label

    @property
    def rule(self) -> str:
        """The rule that gave `gradient`, as it is written in the source."""
        return rule_source(self._rule.function)

    @cached_property
    def code(self) -> str:
        """What the rule ran for these shapes, in the tape's names: `grad_W = h.T @ g`."""
        op, entry = self._op, self._op._entry
        assert entry is not None

        def named(place: Any) -> Any:
            if isinstance(place, slice):
                return [named(p) for p in range(place.start, len(op._call.args))]  # type: ignore[union-attr]
            node = op if place == OUT else op._inputs.get(place)
            return node and code_name(node)

        names = [None if only_shape else named(place) for place, only_shape in self._rule.wishes]
        g = f"grad_{op._identifier}" if "g" in flattened(names) else "g"
        target, adds = f"grad_{self.node._identifier}", self.before is not None
        try:
            return code_of(entry, self._edge, self._g, [g, *names], target, adds, self.gradient)
        except (Exception, Unreplayable):  # a rule that looks at the numbers has no one line
            given = [a if isinstance(a, str) else b for a, b in zip(names, self.saved, strict=True)]
            call = f"{self._rule_name}({', '.join([g, *given])})"
            return f"{target} {'+=' if adds else '='} {call}"

    @property
    def _rule_name(self) -> str:
        name = getattr(self._rule.function, "__name__", "")
        return name if name.isidentifier() else "rule"

    @property
    def saved(self) -> dict[str, Any]:
        """What the tape kept for the rule, by the names of the rule's parameters."""
        _, rule, kept = self._edge
        names = list(inspect.signature(rule.function).parameters)[1:]
        return dict(zip(names, map(read_only, kept), strict=False))

    @property
    def summed_from(self) -> Shape | None:
        """The shape that the input was broadcast to, if the engine had to undo that."""
        assert self._op._call is not None
        if self._op.shape == self.node.shape:
            return None
        keeps_shape = self._op._call.op.elementwise or self.rule == "lambda g: g"
        return self._op.shape if keeps_shape else None

    def bindings(self) -> Iterator[tuple[str, Node | None, Any]]:
        """Each of the rule's parameters after g, with the node that it stands for and its value."""
        for (name, value), wish in zip(self.saved.items(), self._rule.wishes, strict=True):
            node = None
            if isinstance(wish.place, int) and not wish.shape_only:
                node = self._op if wish.place == OUT else self._op._inputs.get(wish.place)
            yield name, node, value

    def __repr__(self) -> str:
        here = "" if self.input == self.name else f" (here {self.name})"
        rule = self._rule_name if "\n" in self.rule else self.rule
        lines = [f"rule for {self.input}{here}: {rule}"]
        given = [
            f"{name} = {text.literal(value)}"
            if node is None or node.label == name
            else f"{name} = {text.literal(value)} (from {node.label})"
            for name, node, value in self.bindings()
        ]
        if given:
            lines.append(f"  with {', '.join(given)}")
        lines += [f"  {line}" for line in self.code.splitlines()]
        if self.summed_from is not None:
            lines.append(f"  summed from shape {self.summed_from} to {self.node.shape}")
        lines += _hanging(f"  {self.name} receives ", _in_full(self.gradient))
        if self.before is not None and self.total.ndim == 0:
            before, added = _in_full(self.before), _in_full(self.gradient)
            added = f"- {added[1:]}" if added.startswith("-") else f"+ {added}"
            lines.append(f"  {self.name} now has {before} {added} = {_in_full(self.total)}")
        elif self.before is not None:
            lines += _hanging(f"  {self.name} now has ", _in_full(self.total))
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One op's turn: `gradient` comes in, and each tracked input gets a share."""

    node: Node
    gradient: Array
    shares: list[Share]

    @property
    def op(self) -> str:
        """The name of the op."""
        return str(self.node.op)

    @property
    def rule(self) -> str:
        """The rules that ran, as they are written in the source, each after its input's name."""
        return "\n".join(f"{share.input}: {share.rule}" for share in self.shares)

    @property
    def code(self) -> str:
        """The lines that ran, in the tape's names."""
        return "\n".join(share.code for share in self.shares)

    def __repr__(self) -> str:
        head = f"#{self.node.number} {self.node.label} = {self.node.formula}"
        body = _hanging("g = ", _in_full(self.gradient))
        body += [line for share in self.shares[:MOST_SHARES] for line in repr(share).splitlines()]
        if len(self.shares) > MOST_SHARES:
            body.append(f"... and {text.count(len(self.shares) - MOST_SHARES, 'more input')}")
        return "\n".join([head, *(f"  {line}".rstrip() for line in body)])


def named_steps(steps: Iterable[observers.Step], made_by: Mapping[Entry, Node]) -> Iterator[Step]:
    """The engine's steps for the ops in `made_by`. The others are run and passed over."""
    totals: dict[Entry, Array] = {}
    for step in steps:
        totals.pop(step.entry, None)
        node, shares = made_by.get(step.entry), []
        for place, share in enumerate(step.shares):
            before, totals[share.parent] = totals.get(share.parent), share.total
            if node is not None and node._call is not None:
                rule, edge = share.rule, node._call.edges[place]
                receiver = node._inputs[rule.position]
                gradient, before, total = map(read_only, (share.gradient, before, share.total))
                own = node, edge, step.gradient
                shares.append(Share(receiver, rule.input, gradient, before, total, *own))
        if node is not None:
            yield Step(node, read_only(step.gradient), shares)


def _in_full(array: Array) -> str:
    """A small matrix as aligned rows, and anything else on one line."""
    if array.ndim != 2 or not 0 < array.size <= 100 or max(array.shape) > 12:
        return text.inline(array, 64)
    cells = [[text.number(value) for value in row] for row in array]
    widths = np.vectorize(len)(cells).max(axis=0).tolist()
    rows = (", ".join(map(str.rjust, row, widths)) for row in cells)
    return "[[" + "],\n [".join(rows) + "]]"


def _hanging(head: str, body: str) -> list[str]:
    first, *rest = body.splitlines()
    return [head + first, *(" " * text.columns(head) + line for line in rest)]
