"""Placing the boxes of a graph in columns, left to right, with few crossings and no overlaps.

This is Sugiyama's method: choose columns, order each column, then choose heights. An arrow that
skips columns gets a lane through each, so it never passes behind a box. Arrows from one box share
their lanes. y grows downwards.
"""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]

COLUMN_GAP = 34.0
ROW_GAP = 14.0
_SWEEPS = 8


class Layout(NamedTuple):
    """Each box's top left corner, and each arrow as points to be joined by level S-curves."""

    corners: list[Point]
    routes: list[list[Point]]
    width: float
    height: float


@dataclass(eq=False)
class _Item:
    """A box, or a lane, which has no size."""

    width: float = 0.0
    height: float = 0.0
    column: int = 0
    rank: int = 0
    y: float = 0.0  # of the middle
    left: list[_Item] = field(default_factory=list)
    right: list[_Item] = field(default_factory=list)


def arrange(sizes: Sequence[Point], arrows: Sequence[tuple[int, int]]) -> Layout:
    """Lay out boxes of `sizes`. Each arrow goes from a box to a later one, in argument order."""
    boxes = [_Item(width, height) for width, height in sizes]
    _choose_columns(boxes, arrows)
    chains = _add_lanes(boxes, arrows)
    columns = _first_order(boxes)
    _reduce_crossings(columns)
    height = _choose_heights(columns)

    spans, x = [], 0.0
    for column, following in zip(columns, [*columns[1:], []], strict=False):
        width = max(item.width for item in column)
        spans.append((x, x + width))
        climb = max(
            (abs(item.y - source.y) for item in following for source in item.left), default=0
        )
        x += width + COLUMN_GAP + min(climb / 8, 2 * COLUMN_GAP)  # steep arrows need more room
    corners = [(fmean(spans[b.column]) - b.width / 2, b.y - b.height / 2) for b in boxes]
    return Layout(corners, _routes(chains, spans), spans[-1][1] if spans else 0.0, height)


def _choose_columns(boxes: list[_Item], arrows: Sequence[tuple[int, int]]) -> None:
    """Put each box after its inputs; then move it as far right as its users allow."""
    users: list[list[int]] = [[] for _ in boxes]
    for source, target in sorted(arrows):
        boxes[target].column = max(boxes[target].column, boxes[source].column + 1)
        users[source].append(target)
    for box, targets in zip(reversed(boxes), reversed(users), strict=True):
        if targets:
            box.column = min(boxes[target].column for target in targets) - 1


def _add_lanes(boxes: list[_Item], arrows: Sequence[tuple[int, int]]) -> list[list[_Item]]:
    """Link neighbouring columns, and return the items that each arrow passes."""
    trunks = [[box] for box in boxes]
    chains = []
    for source, target in arrows:
        trunk, length = trunks[source], boxes[target].column - boxes[source].column
        while len(trunk) < length:
            trunk.append(_Item(column=trunk[-1].column + 1))
            _link(trunk[-2], trunk[-1])
        _link(trunk[length - 1], boxes[target])
        chains.append([*trunk[:length], boxes[target]])
    return chains


def _link(left: _Item, right: _Item) -> None:
    if right not in left.right:
        left.right.append(right)
        right.left.append(left)


def _first_order(boxes: list[_Item]) -> list[list[_Item]]:
    """Depth first from the results: a tree gets no crossing, and first arguments are on top."""
    columns: list[list[_Item]] = [[] for _ in range(max((b.column + 1 for b in boxes), default=0))]
    waiting, seen = [box for box in reversed(boxes) if not box.right], set()
    while waiting:
        item = waiting.pop()
        if item not in seen:
            seen.add(item)
            item.rank = len(columns[item.column])
            columns[item.column].append(item)
            waiting += reversed(item.left)
    return columns


def _reduce_crossings(columns: list[list[_Item]]) -> None:
    best, fewest = [list(column) for column in columns], _crossings(columns)
    for sweep in range(_SWEEPS):
        if not fewest:
            break
        for column in columns[::-1] if sweep % 2 else columns:
            sides = {item: item.right if sweep % 2 else item.left for item in column}
            # An item with no neighbour on that side keeps its place.
            middles = {i: fmean(n.rank for n in side) for i, side in sides.items() if side}
            movers = iter(sorted(middles, key=middles.__getitem__))
            _reorder(column, [next(movers) if item in middles else item for item in column])
        for column in [*columns, *columns[::-1]]:
            _swap_neighbours(column, on_ties=sweep % 4 > 1)
        if (found := _crossings(columns)) < fewest:
            best, fewest = [list(column) for column in columns], found
    for column, order in zip(columns, best, strict=True):
        _reorder(column, order)


def _reorder(column: list[_Item], order: list[_Item]) -> None:
    column[:] = order
    for rank, item in enumerate(column):
        item.rank = rank


def _swap_neighbours(column: list[_Item], on_ties: bool) -> None:
    for rank in range(len(column) - 1):
        upper, lower = column[rank : rank + 2]
        now, swapped = _tangles(upper, lower), _tangles(lower, upper)
        if swapped < now or (on_ties and swapped == now > 0):
            column[rank : rank + 2] = lower, upper
            lower.rank, upper.rank = rank, rank + 1


def _tangles(upper: _Item, lower: _Item) -> int:
    sides = ((upper.left, lower.left), (upper.right, lower.right))
    return sum(a.rank > b.rank for above, below in sides for a in above for b in below)


def _crossings(columns: list[list[_Item]]) -> int:
    total = 0
    for column in columns:
        ends: list[int] = []
        for item in column:
            for rank in sorted(target.rank for target in item.right):
                total += len(ends) - bisect_right(ends, rank)
                insort(ends, rank)
    return total


def _choose_heights(columns: list[list[_Item]]) -> float:
    """Draw each item towards its neighbours, and return the height of the whole."""
    for column in columns:
        _settle(column, [0.0] * len(column))
    for _ in range(_SWEEPS):
        for column in [*columns, *columns[::-1]]:
            _settle(column, [fmean(n.y for n in i.left + i.right or [i]) for i in column])
    for column in columns:  # last, straighten what has a single way in
        _settle(column, [fmean(n.y for n in item.left or [item]) for item in column])
    items = [item for column in columns for item in column]
    top = min((item.y - item.height / 2 for item in items), default=0.0)
    for item in items:
        item.y -= top
    return max((item.y + item.height / 2 for item in items), default=0.0)


def _settle(column: list[_Item], wishes: list[float]) -> None:
    """Put items as near to their wishes as their order and sizes allow (isotonic regression)."""
    offsets = [0.0]
    for upper, lower in pairwise(column):
        offsets.append(offsets[-1] + (upper.height + lower.height) / 2 + ROW_GAP)
    runs: list[tuple[float, int]] = []  # of items that touch: their summed wishes, and how many
    for wish, offset in zip(wishes, offsets, strict=True):
        total, size = wish - offset, 1
        while runs and runs[-1][0] / runs[-1][1] > total / size:
            total, size = total + runs[-1][0], size + runs.pop()[1]
        runs.append((total, size))
    starts = [total / size for total, size in runs for _ in range(size)]
    for item, start, offset in zip(column, starts, offsets, strict=True):
        item.y = start + offset


def _routes(chains: list[list[_Item]], spans: list[Point]) -> list[list[Point]]:
    arriving: dict[_Item, list[list[_Item]]] = {}
    for chain in chains:
        arriving.setdefault(chain[-1], []).append(chain)
    ports = {}
    for target, group in arriving.items():  # fan the heads out, in the order that they come from
        pitch = min(14.0, target.height / (len(group) + 1))
        for place, chain in enumerate(sorted(group, key=lambda chain: chain[-2].y)):
            ports[id(chain)] = target.y + pitch * (place - (len(group) - 1) / 2)
    routes = []
    for chain in chains:
        source, *lanes, target = chain
        start, end, port = spans[source.column], spans[target.column], ports[id(chain)]
        points = [(fmean(start) + source.width / 2, source.y), (start[1], source.y)]
        points += [(x, lane.y) for lane in lanes for x in spans[lane.column]]
        routes.append([*points, (end[0] - 6, port), (fmean(end) - target.width / 2, port)])
    return routes
