"""The tape as a matplotlib figure. All lengths are in points, and y grows downwards."""

import io
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from minigrad.kernels.types import Array
from minigrad.show import fonts, graph, text
from minigrad.show.graph import FAINT, GRADIENT, INK, Arrow, Look
from minigrad.show.layout import Point, arrange
from minigrad.show.node import Node

NAME_SIZE, TEXT_SIZE, SMALL_SIZE = 14.0, 11.0, 10.0
LINE, PAD, MARGIN, LEGEND = 15.0, 8.0, 14.0, 30.0
MOST_WITH_GRIDS = 40  # boxes; in a larger picture nobody could read the cells
_DASHES = (0, (3.5, 2.5))
_LONGEST_SIDE, _MOST_PIXELS = 30_000, 20e6


class TapeFigure(Figure):
    """A figure that shows in a notebook without pyplot, which would keep it alive."""

    def rendered(self, file_format: str) -> bytes:
        """The content of a file in that format."""
        buffer = io.BytesIO()
        self.savefig(buffer, format=file_format, dpi=self.dpi, facecolor="white")
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.rendered("png"), {"width": round(self.get_figwidth() * 80)}


class _Grid:
    """The values or the gradient in a box: all of a small array, or the range of a large one."""

    def __init__(self, array: Array, colour: str, in_full: bool) -> None:
        cells = graph.cells_of(array) if in_full or array.size == 1 else None
        self.colour = colour
        self.tints = graph.strengths(np.atleast_2d(array)) if cells and array.ndim else None
        self.size = SMALL_SIZE if array.ndim else NAME_SIZE - 1
        cells = cells or [[text.extent(array)]]
        self.cell = max(len(cell) for row in cells for cell in row)
        self.cells = cells

    @property
    def width(self) -> float:
        return graph.span(self.lines()[0]) * self.size + 10

    @property
    def height(self) -> float:
        return len(self.cells) * LINE + PAD

    def lines(self) -> list[str]:
        return ["  ".join(cell.rjust(self.cell) for cell in row) for row in self.cells]

    def draw(self, axes: Axes, middle: float, top: float) -> None:
        left = middle - graph.span(self.lines()[0]) * self.size / 2
        for row, line in enumerate(self.lines()):
            _write(axes, left, top + PAD / 2 + (row + 0.5) * LINE, line, self.size, self.colour)
        if self.tints is None:
            return
        space = graph.span(" ") * self.size
        pitch, squares, colours = space * (self.cell + 2), [], []
        for (row, column), strength in np.ndenumerate(self.tints):
            x, y = left - space + column * pitch, top + PAD / 2 + row * LINE
            squares.append([(x, y), (x + pitch, y), (x + pitch, y + LINE), (x, y + LINE)])
            is_gradient = self.colour == GRADIENT
            colours.append(to_rgba(self.colour, 0.03 + 0.24 * strength if is_gradient else 0.05))
        axes.add_collection(
            PolyCollection(squares, facecolors=colours, edgecolors="white", linewidths=1, zorder=3)
        )


class _Box:
    """A node: a coloured head with its name and formula, then its values, then its gradient."""

    def __init__(self, node: Node, in_full: bool) -> None:
        self.key, self.look = node._key, graph.LOOKS[graph.look_of(node)]
        self.name, self.shape = fonts.drawable(node.label), graph.shape_text(node)
        self.grids = [_Grid(node.value, INK, in_full)]
        if node.grad is not None:
            self.grids.append(_Grid(node.grad, GRADIENT, in_full))
        for grid in self.grids:  # so that each gradient is under its value
            if grid.tints is not None:
                grid.cell = max(other.cell for other in self.grids)
        shape_width = graph.span(f" {self.shape}") * SMALL_SIZE if self.shape else 0
        width = max(graph.span(self.name) * NAME_SIZE + shape_width, *(g.width for g in self.grids))
        length = max(24, int(width / graph.span(" ") / TEXT_SIZE))
        self.formula = graph.wrapped(fonts.drawable(node.formula), length) if node.op else []
        self.width = max([width, 44, *(graph.span(f) * TEXT_SIZE for f in self.formula)]) + 2 * PAD
        self.head = 24 + LINE * len(self.formula)
        self.height = self.head + sum(grid.height for grid in self.grids)

    def draw(self, axes: Axes, x: float, y: float) -> None:
        _outline(axes, x, y, self.width, self.height, self.look, fill="white", line=0)
        frame = _outline(axes, x, y, self.width, self.height, self.look, fill="none", line=1.3)
        frame.set(gid=f"node-{self.key}", zorder=4)
        right, neck = x + self.width, y + self.head
        band = Polygon([(x, y), (right, y), (right, neck), (x, neck)], fc=self.look.fill, lw=0)
        axes.add_artist(band).set(clip_path=frame, zorder=3)
        _write(axes, x + PAD, y + 13, self.name, NAME_SIZE, INK, bold=True)
        _write(axes, right - PAD, y + 13, self.shape, SMALL_SIZE, FAINT, ha="right")
        for row, line in enumerate(self.formula):
            _write(axes, x + PAD, y + 29 + row * LINE, line, TEXT_SIZE, INK)
        for grid in self.grids:
            if grid is not self.grids[0]:
                rule = Path([(x, neck), (right, neck)])
                axes.add_artist(PathPatch(rule, ec="#d5d9df", lw=0.7, zorder=3))
            grid.draw(axes, x + self.width / 2, neck)
            neck += grid.height


def draw(nodes: Sequence[Node], arrows: Sequence[Arrow]) -> TapeFigure:
    """A figure just large enough for the graph and its legend."""
    boxes = [_Box(node, len(nodes) <= MOST_WITH_GRIDS) for node in nodes]
    layout = arrange([(b.width, b.height) for b in boxes], [(a.source, a.target) for a in arrows])
    legend = _legend(nodes)
    width = max(layout.width, sum(room for *_, room in legend)) + 2 * MARGIN
    height = layout.height + LEGEND + 2 * MARGIN
    dpi = 72 * min(
        2.0, _LONGEST_SIDE / max(width, height), math.sqrt(_MOST_PIXELS / width / height)
    )
    figure = TapeFigure((width / 72, height / 72), dpi, facecolor="white")
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(-MARGIN, width - MARGIN), ylim=(height - MARGIN, -MARGIN))
    axes.set_axis_off()
    for arrow, route in zip(arrows, layout.routes, strict=True):
        _arrow(axes, route, arrow.tracked)
    for box, corner in zip(boxes, layout.corners, strict=True):
        box.draw(axes, *corner)
    x, y = 0.0, layout.height + LEGEND - 5
    for title, look, colour, room in legend:
        if look:
            _outline(axes, x, y - 6, 20, 12, look, look.fill, line=1.1)
        _write(axes, x + 26 * bool(look), y, title, TEXT_SIZE, colour)
        x += room
    return figure


def _legend(nodes: Sequence[Node]) -> list[tuple[str, Look | None, str, float]]:
    present = set(map(graph.look_of, nodes))
    keys: list[tuple[str, Look | None, str]] = [
        (look.title, look, FAINT) for key, look in graph.LOOKS.items() if key in present
    ]
    keys.append(("value" if nodes else "no ops were run on Variables", None, INK))
    if any(node.grad is not None for node in nodes):
        keys.append(("gradient", None, GRADIENT))
    return [(*key, graph.span(key[0]) * TEXT_SIZE + (44 if key[1] else 14)) for key in keys]


def _outline(
    axes: Axes, x: float, y: float, width: float, height: float, look: Look, fill: str, line: float
) -> FancyBboxPatch:
    style = f"round,pad=0,rounding_size={min(9, height / 2)}" if look.rounded else "square,pad=0"
    patch = FancyBboxPatch((x, y), width, height, style, fc=fill, ec=look.edge, lw=line, zorder=2)
    patch.set_linestyle(_DASHES if look.dashed and line else "solid")
    axes.add_artist(patch)
    return patch


def _arrow(axes: Axes, route: list[Point], tracked: bool) -> None:
    x, y = route[-1]
    points = [route[0]]
    for (x0, y0), (x1, y1) in pairwise([*route[:-1], (x - 6, y)]):
        points += [((x0 + x1) / 2, y0), ((x0 + x1) / 2, y1), (x1, y1)]
    path = Path(points, [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)])
    colour, dashes = ("#3d4756", "solid") if tracked else ("#8a93a0", _DASHES)
    axes.add_artist(PathPatch(path, fc="none", ec=colour, lw=1.3, ls=dashes, zorder=1))
    axes.add_artist(Polygon([(x, y), (x - 8, y - 3.5), (x - 8, y + 3.5)], fc=colour, lw=0))


def _write(
    axes: Axes, x: float, y: float, line: str, size: float, colour: str, **options: Any
) -> None:
    """Put `line` with its middle at the height `y`. It is never read as mathematics or TeX."""
    families = fonts.families(line)
    bold = options.pop("bold", False) and len(families) == 1  # other fonts may have no bold
    options |= {"family": families, "size": size, "weight": "bold" if bold else "normal"}
    if line:
        axes.text(
            x, y + 0.35 * size, line, color=colour, parse_math=False, usetex=False, **options
        ).set_zorder(5)
