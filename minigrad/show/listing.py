"""The tape as a table: its inputs, and then a line for each op or closed group."""

from collections.abc import Iterator

from minigrad.show import graph, text
from minigrad.show.groups import Group
from minigrad.show.table import Table
from minigrad.show.view import Box, View

MOST_LINES = 60
_MOST_READS = 3  # that the line of a group names


def listing(view: View) -> Table:
    """A table of `view`. Each open module or repeat has a heading, and its ops are indented."""
    nodes = [box.node for box in view.boxes]
    extras = [e for e in ("tangent", "grad") if any(getattr(n, e) is not None for n in nodes)]
    rows = [
        line if isinstance(line, str) else _cells(line, view, extras) for line in lines_of(view)
    ]
    header = ["#", "name", "op", "inputs", "shape", "value", *extras]
    return Table(header, rows or ["(no ops were run on Variables)"], right_aligned={0})


def lines_of(view: View) -> Iterator[Box | str]:
    """The boxes, with headings between them, and the result of each repeat after it."""
    before: list[Group] = []
    for box in [*view.boxes, Box([])]:
        now = _headed(box, view)
        for level, group in reversed(list(enumerate(before))):
            if group.kind == "repeat" and group not in now:
                yield f"{'  ' * level}Round {len(group.rounds):,} gives:"
                yield view.ending(group, tuple(before[: level + 1]))
        for level, group in enumerate(now):
            if group not in before:
                rest = ". The first round" * (group.kind == "repeat")
                yield f"{'  ' * level}{group.heading} ({text.count(group.size, 'op')}){rest}:"
        yield from [box] if box.nodes else []
        before = now


def _headed(box: Box, view: View) -> list[Group]:
    kinds = ("module",) if view.is_whole else ("module", "function", "composite", "repeat")
    return [group for group in box.around if group.kind in kinds]


def _cells(box: Box, view: View, extras: list[str]) -> list[str]:
    node, group = box.node, box.group
    if group:
        reads = [source.label for source in box.reads]
        reads[_MOST_READS:] = [f"{len(reads) - _MOST_READS} more"] * (len(reads) > _MOST_READS)
        number, op, inputs = f"{group.start + 1}-{group.stop}", group.heading, ", ".join(reads)
    else:
        number, op, inputs = str(node.number or ""), node.op or node.kind, node.arguments
        if (
            any(group.kind == "module" and group.path == node.module for group in box.around)
            or not view.is_whole
        ):
            inputs = graph.shortened(inputs, node)
    arrays = [getattr(node, name) for name in ("value", *extras)]
    return [
        number,
        "  " * len(_headed(box, view)) + box.label,
        text.printable(op),
        inputs,
        str(node.shape),
        *["" if array is None else text.inline(array) for array in arrays],
    ]
