"""The graphs on the page: one for the inside of each group, with the groups in it closed."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from minigrad.show import graph
from minigrad.show.groups import Group, outline, reach
from minigrad.show.layout import Layout, Point, arrange, curve
from minigrad.show.node import Node
from minigrad.show.page.grids import Json, brief
from minigrad.show.view import Box, View

_MOST_UNGROUPED = 12  # ops


def views(ops: Sequence[Node], root: Group, gradients: Mapping[int, str]) -> list[Json]:
    """The whole tape's view, then the others. `gradients` are the longest texts that boxes get."""
    made: list[Json] = []

    def add(group: Group, parent: int | None, title: str, opened: tuple[()] | None = ()) -> int:
        number, view = len(made), View(ops, group, opened)
        modules = {box.node.module for box in view.boxes if not (box.is_input or box.group)}
        names_modules = len(modules) > 1
        boxes = [_box(box, gradients, names_modules) for box in view.boxes]
        links = tuple((arrow.source, arrow.target) for arrow in view.arrows)
        layout = _arranged(tuple(box["size"] for box in boxes), links)
        made.append(
            {
                "title": title,
                "parent": parent,
                "ops": [group.start, group.stop],
                "size": _rounded((layout.width, layout.height)),
                "boxes": boxes,
                "arrows": [
                    [arrow.source, arrow.target, arrow.position, arrow.tracked, _path(route)]
                    for arrow, route in zip(view.arrows, layout.routes, strict=True)
                ],
            }
        )
        for box, drawn, corner in zip(view.boxes, boxes, layout.corners, strict=True):
            drawn["corner"] = _rounded(corner)
            if box.group:
                drawn["opens"] = [add(one, number, one.heading) for one in box.group.rounds]
        return number

    if len(ops) <= _MOST_UNGROUPED:
        add(root, None, "tape", None)
        return made
    while len(root.parts) == 1 and isinstance(root.parts[0], Group) and root.parts[0].caller:
        root = root.parts[0]
    add(root, None, root.heading)
    return made


def overview(ops: Sequence[Node], root: Group) -> list[tuple[int, int, str]]:
    """The ops of each layer or time step, with its heading."""
    groups = [one for part in outline(root, ops) if isinstance(part, Group) for one in part.rounds]
    return [(group.start, group.stop, group.heading) for group in groups]


def _box(box: Box, gradients: Mapping[int, str], names_module: bool) -> Json:
    node, group = box.node, box.group
    name, lines, owner = graph.caption(box, 24)
    lines += [owner] * bool(owner and names_module)
    rows = [brief(array) for array in (node.value, node.tangent) if array is not None]
    rows += [gradients[node._key]] if node._key in gradients else []
    shape = graph.shape_text(node)
    widths = [graph.span(line) * 12 for line in [*lines, *rows]]
    width = max(graph.span(name) * 15 + graph.span(f" {shape}") * 12, 48, *widths) + 18
    head = 25 + 15 * len(lines)
    return {
        "node": node._key,
        "others": [other._key for other in box.nodes[1:]],
        "ops": None if box.is_input else (reach(group or node).start, reach(group or node).stop),
        "name": name,
        "look": graph.look_of(box),
        "stacked": graph.copies(box) > 1,
        "shape": shape,
        "lines": lines,
        "head": head,
        "size": (round(width), head + 6 + 17 * len(rows)),
    }


@lru_cache(maxsize=64)  # the rounds of a repeat are much alike
def _arranged(sizes: tuple[Point, ...], links: tuple[tuple[int, int], ...]) -> Layout:
    return arrange(sizes, links)


def _rounded(point: Point) -> list[int]:
    return [round(point[0]), round(point[1])]


def _path(route: list[Point]) -> list[int]:
    """The coordinates of Béziers, which stop short to leave room for the head."""
    x, y = route[-1]
    return [length for point in curve([*route[:-1], (x - 6, y)]) for length in _rounded(point)]
