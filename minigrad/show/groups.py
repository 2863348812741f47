"""The ops of a tape as a tree: calls of modules and functions, and steps that repeat."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import TypeAlias, cast

from minigrad.show import text
from minigrad.show.callers import Caller
from minigrad.show.node import Node

FEWEST_REPEATED = 12  # ops, in all the rounds together; fewer read better written out
MOST_PARTS = 16  # of a group; more are cut into spans
_FEW_ROUNDS = 6
_MOST_PERIODS = 32  # that are tried from one place


@dataclass(eq=False)
class Group:
    """The ops from index `start` up to `stop`. The parts of a repeat are its rounds."""

    kind: str  # a Caller's kind, or "tape", "repeat", "round" or "span"
    parts: list[Part]
    start: int
    stop: int
    caller: Caller | None = None

    @property
    def size(self) -> int:
        """The number of ops."""
        return self.stop - self.start

    @property
    def rounds(self) -> list[Group]:
        """The rounds of a repeat, or else the group alone."""
        return self.parts if self.kind == "repeat" else [self]  # type: ignore[return-value]

    @property
    def title(self) -> str:
        """What sort of thing it is, such as "Block", "Block × 4" or "step × 40"."""
        if self.kind == "repeat":
            return f"{self.rounds[0].title} × {len(self.parts):,}"
        if self.caller:
            return text.printable(self.caller.title)
        if self.kind == "round":
            return "pass" if any(map(_has_repeat, self.parts)) else "step"
        return f"ops {self.start + 1}–{self.stop}" if self.kind == "span" else "tape"

    @property
    def path(self) -> str:
        """For a module, or a repeat of modules, where it is in the model."""
        first, last = (r.caller.path if r.caller else "" for r in (self.rounds[0], self.rounds[-1]))
        return "" if first == last == self.rounds[0].title else path_range(first, last)

    @property
    def heading(self) -> str:
        """The path and the title."""
        return f"{self.path}: {self.title}" if self.path else self.title


Part: TypeAlias = Group | Node


def reach(part: Part) -> range:
    """The indices of the ops in `part`."""
    if isinstance(part, Group):
        return range(part.start, part.stop)
    assert part.number is not None
    return range(part.number - 1, part.number)


def path_range(first: str, last: str) -> str:
    """Such as "net[0…3].norm" for "net[0].norm" and "net[3].norm"."""
    pairs = list(zip(re.split(r"(\d+)", first), re.split(r"(\d+)", last), strict=False))
    if re.sub(r"\d+", "", first) != re.sub(r"\d+", "", last):
        return text.printable(f"{first} … {last}")
    return text.printable("".join(a if a == b else f"{a}…{b}" for a, b in pairs))


def result_of(part: Part, ops: Sequence[Node]) -> Node:
    """The value that speaks for `part`: the largest that later ops read, or else its last."""
    if isinstance(part, Node):
        return part
    last = part.rounds[-1]
    made = ops[last.start : last.stop][::-1]
    handed_on = [node for node in made if node._last_reader > part.stop] or made[:1]
    return max(handed_on, key=lambda node: (node.tracked, node.value.size))


def tree_of(ops: Sequence[Node]) -> Group:
    """The group of all the `ops`."""
    return Group("tape", _Grower(ops).parts(ops, 0), 0, len(ops))


def carried(repeat: Group, ops: Sequence[Node]) -> set[Node]:
    """The values of the first round that the second reads."""
    first, second = repeat.rounds[:2]
    read = {source for node in ops[second.start : second.stop] for source in node.inputs}
    return read.intersection(ops[first.start : first.stop])


def outline(root: Group, ops: Sequence[Node], beside: int = 0) -> Iterator[Part]:
    """The layers, and the repeats whose rounds are layers or time steps.

    A call that holds most of the ops is opened. `beside` is how many of them do not count.
    """

    def is_mere_frame(repeat: Group) -> bool:
        """Whether it is a few rounds around the true steps, as the layers of an LSTM are."""
        first, count = repeat.rounds[0], len(repeat.rounds)
        if not first.caller and count < _FEW_ROUNDS and all(map(is_layer, first.parts)):
            return True
        inner = [part for part in outline(first, ops) if _is_repeat(part)]
        return any(
            2 * part.size > first.size and len(part.rounds) > count and carried(part, ops)
            for part in cast(list[Group], inner)
        )

    def within(part: Part) -> Iterator[Part]:
        if isinstance(part, Node) or (_is_repeat(part) and not is_mere_frame(part)):
            yield part
        elif not part.caller or 2 * part.size > root.size - beside or _has_repeat(part):
            for inner in part.parts:
                yield from within(inner)
        else:
            yield part

    return within(root)


def is_layer(part: Part) -> bool:
    """Whether it is a call of a module: a group, or the one op that the module ran."""
    if isinstance(part, Group):
        return part.kind == "module"
    return any(caller.path and caller.ops == 1 for caller in part._callers)


def _is_repeat(part: Part) -> bool:
    return isinstance(part, Group) and part.kind == "repeat"


def _has_repeat(part: Part) -> bool:
    return isinstance(part, Group) and (_is_repeat(part) or any(map(_has_repeat, part.parts)))


class _Grower:
    def __init__(self, ops: Sequence[Node]) -> None:
        self._names = [node.op for node in ops]

    def parts(self, ops: Sequence[Node], level: int) -> list[Part]:
        """The parts of a call that has `level` callers around it."""
        parts: list[Part] = []
        for callers, run in groupby(ops, lambda node: node._callers[level : level + 1]):
            own = list(run)
            if not callers or len(own) == 1:
                parts += own
                continue
            (caller,), inner = callers, self.parts(own, level + 1)
            only = inner[0]
            if len(inner) == 1 and isinstance(only, Group) and only.caller:  # a mere wrapper
                inner = only.parts
                caller = only.caller if only.kind == "module" != caller.kind else caller
            parts.append(_joined(caller.kind, inner, caller))
        return self._arranged(parts)

    def _arranged(self, parts: list[Part]) -> list[Part]:
        while len(folded := self._folded(parts)) < len(parts):  # again, for a loop of loops
            parts = folded
        while len(parts) > MOST_PARTS:
            count = math.ceil(len(parts) / (MOST_PARTS // 2))
            ends = [len(parts) * k // count for k in range(count + 1)]
            parts = [_joined("span", parts[ends[k] : ends[k + 1]]) for k in range(count)]
        return parts

    def _folded(self, parts: list[Part]) -> list[Part]:
        """`parts`, with a repeat in the place of each run of like rounds."""
        before = [0, *accumulate(len(reach(part)) for part in parts)]
        if before[-1] < FEWEST_REPEATED:
            return parts
        numbers: dict[Hashable, int] = {}
        signs = [numbers.setdefault(self._signature(part), len(numbers)) for part in parts]
        places = defaultdict(list)
        for place, sign in enumerate(signs):
            places[sign].append(place)
        folded: list[Part] = []
        start = 0
        while start < len(parts):
            later = places[signs[start]]
            after = bisect_right(later, start)
            periods = [place - start for place in later[after : after + _MOST_PERIODS]]
            period, stop = _longest_run(signs, start, periods)
            if before[stop] - before[start] < FEWEST_REPEATED:
                folded.append(parts[start])
                start += 1
                continue
            rounds = [self._round(parts[at : at + period]) for at in range(start, stop, period)]
            folded.append(_joined("repeat", rounds))
            start = stop
        return folded

    def _round(self, parts: list[Part]) -> Part:
        if len(parts) > 1:
            return _joined("round", self._arranged(parts))
        is_call = isinstance(parts[0], Group) and parts[0].caller
        return parts[0] if is_call else _joined("round", parts)

    def _signature(self, part: Part) -> Hashable:
        """What two rounds share. Shapes may differ, as they do from layer to layer."""
        if isinstance(part, Node):
            return part.op, None if part.module else part.source
        return part.title, *self._names[part.start : part.stop]


def _longest_run(signs: list[int], start: int, periods: list[int]) -> tuple[int, int]:
    """The period whose rounds reach furthest from `start`, and where they stop."""
    best = 1, start
    for period in periods:
        stop = start + period
        if start + 2 * period > len(signs) or best[1] == len(signs):
            break
        if signs[stop - 1] != signs[stop + period - 1]:  # most fail here, before any copy is made
            continue
        while signs[stop - period : stop] == signs[stop : stop + period]:
            stop += period
        if stop > max(best[1], start + period):
            best = period, stop
    return best


def _joined(kind: str, parts: list[Part], caller: Caller | None = None) -> Group:
    return Group(kind, parts, reach(parts[0]).start, reach(parts[-1]).stop, caller)
