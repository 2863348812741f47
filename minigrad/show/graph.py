"""What the picture, the DOT text and the page have in common: colours and captions."""

from typing import NamedTuple

import numpy as np

from minigrad.kernels.types import Array
from minigrad.show import text
from minigrad.show.groups import path_range
from minigrad.show.node import Node
from minigrad.show.view import Box


class Look(NamedTuple):
    """How a sort of node is drawn. Outlines differ too, for print and for colour-blind eyes."""

    title: str
    fill: str
    edge: str
    rounded: bool
    dashed: bool


LOOKS = {
    "parameter": Look("parameter", "#d6e8fb", "#1f63b0", rounded=False, dashed=False),
    "constant": Look("constant", "#eceef1", "#7b8491", rounded=False, dashed=True),
    "earlier": Look("made earlier", "#e9e0f7", "#6f4fb0", rounded=False, dashed=False),
    "op": Look("op", "#fdf0c8", "#8a6a12", rounded=True, dashed=False),
    "untracked": Look("untracked op", "#eceef1", "#7b8491", rounded=True, dashed=True),
    "group": Look("group of ops", "#d5efdf", "#22744a", rounded=True, dashed=False),
}
INK, FAINT, GRADIENT = "#1b2330", "#5d6775", "#b8321a"
TANGENT, CARRIED = "#0b6e8a", "#8b3fb5"
LARGEST_GRID = (8, 6)  # rows and columns


def look_of(box: Box) -> str:
    """The key of a box in `LOOKS`."""
    if box.group:
        return "group"
    if box.is_input and box.node.kind == "op":
        return "earlier"
    is_followed = any(node._is_followed for node in box.nodes)
    return "untracked" if box.node.kind == "op" and not is_followed else box.node.kind


def caption(box: Box, length: int) -> tuple[str, list[str], str]:
    """A box's name, the lines of about `length` characters under it, and the module it is in."""
    node, group = box.node, box.group
    if group:
        lines = [group.title] * bool(group.path)
        result = f"{text.count(group.size, 'op')} → {node.label}"
        for outer in reversed(box.around):
            if group.path.startswith(f"{outer.rounds[0].path}."):
                return group.path[len(outer.rounds[0].path) :], [*lines, result], outer.path
        path = group.path
        if len(box.nodes) > 1 and path == node.module:  # it may differ from round to round
            path = path_range(path, box.nodes[-1].module or "")
        return path or group.title, [*lines, result], ""
    if box.is_input:
        return box.label, [], ""
    owner = path_range(node.module or "", box.nodes[-1].module or "")
    return box.label, wrapped(shortened(node.formula, node), length), owner


def shortened(arguments: str, node: Node) -> str:
    """`arguments`, with ".weight" for "model[0].weight" if the op ran in "model[0]"."""
    return arguments.replace(f", {node.module}.", ", .") if node.module else arguments


def copies(box: Box) -> int:
    """How many like things a box stands for."""
    return max(len(box.nodes), len(box.group.rounds) if box.group else 1)


def shape_text(node: Node) -> str:
    """Such as "4×3". A scalar has none."""
    return "×".join(map(str, node.shape)) if len(node.shape) != 1 else f"({node.shape[0]},)"


def cells_of(array: Array) -> list[list[str]] | None:
    """The rows of a small array, or None if only its range fits in a box."""
    rows = np.atleast_2d(array)
    if rows.ndim > 2 or rows.size == 0 or any(np.greater(rows.shape, LARGEST_GRID)):
        return None
    return [[text.number(value, 3 if array.ndim else 4) for value in row] for row in rows]


def strengths(array: Array) -> Array:
    """How strongly to tint each element, from 0 for zero to 1 for the largest."""
    with np.errstate(all="ignore"):
        sizes = np.abs(array.astype(complex))
        finite = np.isfinite(sizes)
        return np.where(finite, sizes / (sizes[finite].max(initial=0) or 1), 1)


def span(line: str) -> float:
    """The width of monospaced text, in ems. A glyph from another font may be twice as wide."""
    return 0.605 * sum(1 if char < "\u0530" else 2 for char in line)


def wrapped(formula: str, length: int) -> list[str]:
    """A formula in lines of about `length` characters, broken between arguments."""
    if len(formula) <= length:
        return [formula]
    lines: list[str] = []
    for word in formula.replace(", ", ",\n").replace("(", "(\n", 1).split("\n"):
        space = "" if not lines or lines[-1].endswith("(") else " "
        if space and len(lines[-1] + space + word) <= length:
            lines[-1] += space + word
        else:
            lines.append(" " * bool(lines) + word)
    return lines
