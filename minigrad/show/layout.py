"""Placing the boxes of a graph in columns, left to right, with few crossings and no overlaps.

This is Sugiyama's method: choose columns, order each column, then choose heights. An arrow that
skips columns gets a lane through each, so it never passes behind a box. Arrows from one box share
their lanes. A graph that is too wide is broken into bands, like lines of text. y grows downwards.
"""

from __future__ import annotations

import math
from bisect import bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]

COLUMN_GAP = 34.0
ROW_GAP = 14.0
_BAND_GAP, _CHANNEL_PITCH, _TURN = 18.0, 7.0, 14.0
_SWEEPS = 8


class Layout(NamedTuple):
    """Each box's top left corner, and each arrow as points for `curve` to join."""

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
    is_loose: bool = False  # nothing holds it at any height
    left: list[_Item] = field(default_factory=list)
    right: list[_Item] = field(default_factory=list)


def arrange(
    sizes: Sequence[Point], arrows: Sequence[tuple[int, int]], widest: float = math.inf
) -> Layout:
    """Lay out boxes of `sizes`. An arrow to a box that is not later in the list loops back."""
    boxes = [_Item(width, height) for width, height in sizes]
    _choose_columns(boxes, [(source, target) for source, target in arrows if source < target])
    chains = _add_lanes(boxes, arrows)
    lanes = dict.fromkeys(item for chain in chains for item in chain if item.is_loose)
    columns = _first_order([*boxes, *lanes])
    _reduce_crossings(columns)
    spans = _choose_spans(columns, _TURN + 6 if lanes else 0.0)
    turns: dict[_Item, list[Point]] = {}
    height, first = 0.0, 0
    while first < len(columns):
        stop = _band_end(columns, spans, first, widest)
        height = _place_band(columns, first, stop, height, spans, turns)
        first = stop
    corners = [(fmean(spans[b.column]) - b.width / 2, b.y - b.height / 2) for b in boxes]
    ends = [(boxes[source], boxes[target]) for source, target in arrows]
    routes = _routes(ends, chains, spans, turns)
    outermost = [x for route in routes for x, _ in curve(route)] + [end for _, end in spans]
    return Layout(corners, routes, max(outermost, default=0.0), height)


def curve(route: list[Point]) -> list[Point]:
    """The points of cubic Béziers along `route`: level S-curves, and U-turns where it drops."""
    points, heading = [route[0]], 1.0
    for (x0, y0), (x1, y1) in pairwise(route):
        if abs(x1 - x0) > 0.01 or y0 == y1:
            heading = math.copysign(1, x1 - x0) if abs(x1 - x0) > 0.01 else heading
            points += [((x0 + x1) / 2, y0), ((x0 + x1) / 2, y1), (x1, y1)]
        else:
            x, corner = x0 + heading * _TURN, math.copysign(min(_TURN, abs(y1 - y0) / 2), y1 - y0)
            points += [(x, y0), (x, y0), (x, y0 + corner), *[(x, y1 - corner)] * 3]
            points += [(x, y1), (x, y1), (x1, y1)]
            heading = -heading
    return points


def _choose_spans(columns: list[list[_Item]], x: float) -> list[Point]:
    """The left and right of each column, as if there were one band."""
    _choose_heights(columns)
    spans = []
    for column, following in zip(columns, [*columns[1:], []], strict=False):
        width = max(item.width for item in column)
        spans.append((x, x + width))
        climbs = (abs(item.y - source.y) for item in following for source in item.left)
        x += width + COLUMN_GAP + min(max(climbs, default=0) / 8, 2 * COLUMN_GAP)  # room to climb
    return spans


def _band_end(columns: list[list[_Item]], spans: list[Point], first: int, widest: float) -> int:
    """The column after the last that fits in the band that starts at `first`."""
    shift = _indent(columns, first) - spans[first][0] if first else 0.0
    fitting = [
        stop
        for stop in range(first + 1, len(columns) + 1)
        if spans[stop - 1][1] + shift + _turning_room(columns[stop - 1]) <= widest
    ]
    return max(fitting, default=first + 1)


def _turning_room(column: list[_Item]) -> float:
    """The width that the arrows out of `column` need, to turn side by side."""
    return _TURN + _CHANNEL_PITCH * sum(bool(item.right) for item in column)


def _indent(columns: list[list[_Item]], first: int) -> float:
    return _turning_room(columns[first - 1]) + _TURN + 6


def _place_band(
    columns: list[list[_Item]],
    first: int,
    stop: int,
    top: float,
    spans: list[Point],
    turns: dict[_Item, list[Point]],
) -> float:
    """Put some columns under `top`, and return their bottom. `turns` get the ways onward."""
    band = columns[first:stop]
    shift = _indent(columns, first) - spans[first][0] if first else 0.0
    spans[first:stop] = [(start + shift, end + shift) for start, end in spans[first:stop]]
    bottom = top + _choose_heights(band)
    for column in band:
        for item in column:
            item.y += top
    if stop == len(columns):
        return bottom
    bottom += _BAND_GAP - _CHANNEL_PITCH
    leaving = [item for item in reversed(band[-1]) if item.right]
    for place, item in enumerate(leaving):  # the lowest turns first, so that no two cross
        bottom += _CHANNEL_PITCH
        right, left = (
            spans[stop - 1][1] + _CHANNEL_PITCH * (place + 1),
            _TURN + _CHANNEL_PITCH * place,
        )
        turns[item] = [(right, item.y), (right, bottom), (left, bottom)]
    return bottom + _BAND_GAP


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
    returns: dict[tuple[int, int], _Item] = {}
    chains = []
    for source, target in arrows:
        first, last = boxes[target].column, boxes[source].column
        if first <= last:  # a loop turns into a lane beside its source, and out beside its target
            places = range(first, last + 1)
            lanes = [_Item(column=column, is_loose=True) for column in places]
            chains.append([returns.setdefault((source, lane.column), lane) for lane in lanes])
            for left, right in pairwise(chains[-1]):
                _link(left, right)
            continue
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
    items = dict.fromkeys(item for column in columns for item in column)

    def middle(item: _Item, neighbours: list[_Item]) -> float:
        return fmean([n.y for n in neighbours if n in items] or [item.y])

    for column in columns:
        _settle(column, [0.0] * len(column))
    for _ in range(_SWEEPS):
        for column in [*columns, *columns[::-1]]:
            _settle(column, [middle(item, item.left + item.right) for item in column])
    for column in columns:  # last, straighten what has a single way in
        _settle(column, [middle(item, item.left) for item in column])
    for column in columns:
        for upper, lower in pairwise(column):
            if lower.is_loose or not any(n in items for n in lower.left + lower.right):
                lower.y = upper.y + (upper.height + lower.height) / 2 + ROW_GAP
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


def _routes(
    ends: list[tuple[_Item, _Item]],
    chains: list[list[_Item]],
    spans: list[Point],
    turns: dict[_Item, list[Point]],
) -> list[list[Point]]:
    arriving: dict[_Item, list[tuple[float, int]]] = {}
    for number, ((_, target), chain) in enumerate(zip(ends, chains, strict=True)):
        last = chain[-2] if chain[-1] is target else chain[0]
        arriving.setdefault(target, []).append((last.y, number))
    ports = {}
    for target, group in arriving.items():  # fan the heads out, in the order that they come from
        pitch = min(14.0, target.height / (len(group) + 1))
        for place, (_, number) in enumerate(sorted(group)):
            ports[number] = target.y + pitch * (place - (len(group) - 1) / 2)
    routes = []
    for number, ((source, target), chain) in enumerate(zip(ends, chains, strict=True)):
        points: list[Point] = []
        for item, before in zip(chain, [None, *chain], strict=False):
            y = ports[number] if item is target else item.y
            if before in turns:
                points += [*turns[before], (turns[before][-1][0], y)]
            points += [(x, y) for x in spans[item.column]]
        start, end = spans[source.column], spans[target.column]
        if chain[-1] is target:
            points = points[1:-2]
        else:
            points = [(start[1], source.y), *points[::-1], (end[0] - 6, chain[0].y)]
        head = [(end[0] - 6, ports[number]), (fmean(end) - target.width / 2, ports[number])]
        routes.append([(fmean(start) + source.width / 2, source.y), *points, *head])
    return routes
