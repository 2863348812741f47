"""A view of a tape: boxes and arrows, with each group either open or closed into one box."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from minigrad.show import text
from minigrad.show.groups import Group, Part, reach, result_of
from minigrad.show.node import Node

_MOST_APART = 6  # inputs that are used alike; more become one box
_MOST_OPENINGS = 12


@dataclass(eq=False)
class Box:
    """An input, an op or a closed group. It may stand for many: one from each round, say."""

    nodes: list[Node]  # of a group, its result in each round
    group: Group | None = None
    around: tuple[Group, ...] = ()  # the open groups that it is in
    reads: list[Node] = field(default_factory=list)  # what a group takes from outside
    is_input: bool = False  # to the view, though it may be an op of the tape

    @property
    def node(self) -> Node:
        """The node that speaks for the box."""
        return self.nodes[0]

    @property
    def label(self) -> str:
        """A name for the values."""
        others = len(self.nodes) - 1 if self.is_input else 0
        return self.node.label + f" and {others:,} more" * bool(others)


class Arrow(NamedTuple):
    """From one box to another, by their places. A derivative goes along it if `tracked`."""

    source: int
    target: int
    position: int  # of the argument, or -1 if it may stand for several
    tracked: bool
    carried: bool  # from one round to a later one


class View:
    """The ops in `root`, and before them the values that they take from outside.

    Of a repeat that is `opened`, one round stands for all. With None, every op has its own box.
    A closed group hides its modules' weights. In a `lean` view, so does an op.
    """

    def __init__(
        self, ops: Sequence[Node], root: Group, opened: Collection[Group] | None, lean: bool = False
    ) -> None:
        self._ops, self._root, self._opened = ops, root, opened
        self._lean = lean and opened is not None
        self._box_of: dict[Node, Box] = {}
        self._rounds: dict[Node, tuple[int, ...]] = {}  # that each op is in, outermost first
        made = list(self._place(root.parts, (root,), {0: ()}))
        self.boxes = [*self._inputs(), *made]
        self.arrows = self._arrows()

    @property
    def is_whole(self) -> bool:
        """Whether every value has a box of its own."""
        return self._opened is None

    def ending(self, repeat: Group, around: tuple[Group, ...]) -> Box:
        """A box for what the last round of an open repeat hands on."""
        return Box([result_of(repeat, self._ops)], None, around)

    def _place(
        self, parts: list[Part], around: tuple[Group, ...], shifts: dict[int, tuple[int, ...]]
    ) -> Iterator[Box]:
        """`shifts` lead from an op to its likes in other rounds, and say which rounds those are."""
        for part in parts:
            group = part if isinstance(part, Group) else None
            if group and self._opened is None:
                yield from self._place(group.parts, (*around, group), shifts)
            elif group and self._opened and group in self._opened:
                further = {
                    shift + one.start - group.start: (*rounds, group.start, number)
                    for shift, rounds in shifts.items()
                    for number, one in enumerate(group.rounds)
                }
                yield from self._place(group.rounds[0].parts, (*around, group), further)
            else:
                result = reach(result_of(part, self._ops)).start
                box = Box([self._ops[result + shift] for shift in shifts], group, around)
                for shift, rounds in shifts.items():
                    for index in reach(part):
                        self._box_of[self._ops[index + shift]] = box
                        self._rounds[self._ops[index + shift]] = rounds
                yield box

    def _inputs(self) -> Iterator[Box]:
        users: dict[Node, dict[tuple[Box, str], Node]] = defaultdict(dict)
        for node in self._ops[self._root.start : self._root.stop]:
            box = self._box_of[node]
            for position, source in node._inputs.items():
                if source not in self._box_of:
                    users[source].setdefault(
                        (box, "" if box.group else node._role_of(position)), node
                    )
        alike: dict[Hashable, list[Node]] = defaultdict(list)
        for source, uses in users.items():
            ((box, _), first), *others = uses.items()
            hides = box.group or (self._lean and first.module)
            if not (hides and not others and _is_private(source, first)):
                alike[source if self._opened is None else (source.kind, *uses)].append(source)
        boxes = []
        for sources in alike.values():
            is_stacked = any(len(box.nodes) > 1 for box, _ in users[sources[0]])
            is_one = is_stacked or len(sources) > _MOST_APART
            boxes += [
                Box(s, is_input=True) for s in ([sources] if is_one else [[s] for s in sources])
            ]
        for box in sorted(boxes, key=lambda box: box.node._key):
            self._box_of |= dict.fromkeys(box.nodes, box)
            yield box

    def _arrows(self) -> list[Arrow]:
        places = {box: place for place, box in enumerate(self.boxes)}
        found: dict[Hashable, Arrow] = {}
        for node in self._ops[self._root.start : self._root.stop]:
            target = self._box_of[node]
            for position, source in node._inputs.items():
                box = self._box_of.get(source)
                carried = _is_carried(self._rounds.get(source, ()), self._rounds[node])
                if box is None or (box is target and not carried):
                    continue
                is_bundle = target.group or box.group or len(box.nodes) > 1
                key = box, target, carried, None if is_bundle else position
                if key not in found and target.group and not carried:
                    target.reads.append(source)
                tracked = source._is_followed and node._is_followed
                tracked |= key in found and found[key].tracked
                slot = -1 if is_bundle else position
                found[key] = Arrow(places[box], places[target], slot, tracked, carried)
        return list(found.values())


def _is_private(source: Node, user: Node) -> bool:
    """Whether a value belongs inside the one group that uses it, as a layer's weights do."""
    if source.kind == "parameter":
        return user.module is not None
    call = user._module_call
    if call and any(source._holder is own for own in vars(call.module).values()):
        return True  # a buffer, or a frozen weight
    return source.kind == "constant" and source.name is None and source._key > 0


def _is_carried(source: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether two ops are in different rounds of one repeat. Each has (repeat, round) in turn."""
    differences = (k for k, (a, b) in enumerate(zip(source, target, strict=False)) if a != b)
    return next(differences, 0) % 2 == 1


def fitted(
    ops: Sequence[Node], root: Group, fits: Callable[[View], bool], most: int, lean: bool = False
) -> View:
    """The most open view that `fits`. It has at most `most` boxes, unless no view has so few."""
    if len(ops) <= most and len((whole := View(ops, root, None)).boxes) <= most and fits(whole):
        return whole
    opened: set[Group] = set()
    view = View(ops, root, opened, lean)
    for _ in range(_MOST_OPENINGS):
        for groups in _next_to_open(view, root):
            is_small = sum(len(g.rounds[0].parts) - 1 for g in groups) + len(view.boxes) <= most
            wider = View(ops, root, opened | groups, lean) if is_small else None
            if wider and len(wider.boxes) <= most and fits(wider):
                view, opened = wider, opened | groups
                break
        else:
            break
    return view


def _next_to_open(view: View, root: Group) -> Iterator[set[Group]]:
    """A whole level, so that like things look alike; failing that, the bulk, or the first span."""
    closed = {b.group: 1 if _is_stock(b.group) else len(b.nodes) for b in view.boxes if b.group}
    bulk = [group for group, rounds in closed.items() if 2 * rounds * group.size > root.size]
    spans = [group for group in closed if group.kind == "span"]
    level = [group for group in closed if group in bulk or not _is_stock(group)]
    for groups in dict.fromkeys([tuple(level), tuple(bulk), tuple(spans[:1])]):
        if groups:
            yield set(groups)


def _is_stock(group: Group) -> bool:
    """Whether it is one of minigrad's plain layers or functions, whose name says enough."""
    module = group.caller.module if group.caller else None
    if module is None:
        return group.kind == "composite"
    return type(module).__module__.startswith("minigrad.") and len(list(module._walk())) == 1


def at_depth(caller: str, ops: Sequence[Node], root: Group, depth: int, lean: bool = False) -> View:
    """The view with `depth` levels of groups open. One past the last unrolls the repeats."""
    if isinstance(depth, bool) or not hasattr(depth, "__index__"):
        raise TypeError(f"{caller}: depth must be None or an int, not {type(depth).__name__}")
    if depth < 0:
        raise ValueError(f"{caller}: depth must be None or at least 0, not {depth}")

    def levels(group: Group, level: int) -> Iterator[tuple[Group, int]]:
        for part in group.rounds[0].parts:
            if isinstance(part, Group):
                inner = level + (part.kind != "span")
                yield part, inner
                yield from levels(part, inner)

    found = dict(levels(root, 0))
    if depth > max(found.values(), default=0):
        return View(ops, root, None)
    return View(ops, root, {group for group, level in found.items() if level <= depth}, lean)


def check_size(caller: str, values: int, arrows: int, limit: int, way_out: str) -> None:
    """Refuse more values than `limit`, or too many arrows."""
    if values > limit or arrows > 3 * limit:
        raise ValueError(
            f"{caller}: that would show {text.count(values, 'value')} and {arrows:,} arrows, and "
            f"the limit is {limit:,} values and {3 * limit:,} arrows. {way_out}"
        )
