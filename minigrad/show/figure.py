"""The tape as a matplotlib figure. All lengths are in points, and y grows downwards."""

import io
import math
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
from minigrad.show.graph import CARRIED, FAINT, GRADIENT, INK, TANGENT, Look
from minigrad.show.layout import Point, arrange, curve
from minigrad.show.view import Arrow, Box, View

NAME_SIZE, TEXT_SIZE, SMALL_SIZE = 14.0, 11.0, 10.0
LINE, PAD, MARGIN, LEGEND = 15.0, 8.0, 14.0, 30.0
MOST_WITH_GRIDS = 40  # boxes; in a larger picture nobody could read the cells
SLIDE = 1152.0, 648.0  # 1920 by 1080 pixels at 120 dpi
_STACKED = 7.0  # the room that the boxes behind a box take
_COLOURS = {"value": INK, "tangent": TANGENT, "grad": GRADIENT}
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

    def __init__(self, arrays: list[Array], colour: str, in_full: bool) -> None:
        array = arrays[0] if len(arrays) == 1 else np.concatenate([a.ravel() for a in arrays])
        cells = graph.cells_of(array) if (in_full and len(arrays) == 1) or array.size == 1 else None
        self.colour = colour
        self.tints = graph.strengths(np.atleast_2d(array)) if cells and array.ndim else None
        self.size = SMALL_SIZE if array.ndim else NAME_SIZE - 1
        cells = cells or [[text.extent(array)]]
        self.pad = PAD if in_full else PAD / 4
        self.cell = max(len(cell) for row in cells for cell in row)
        self.cells = cells

    @property
    def width(self) -> float:
        return graph.span(self.lines()[0]) * self.size + 10

    @property
    def height(self) -> float:
        return len(self.cells) * LINE + self.pad

    def lines(self) -> list[str]:
        return ["  ".join(cell.rjust(self.cell) for cell in row) for row in self.cells]

    def draw(self, axes: Axes, middle: float, top: float) -> None:
        left = middle - graph.span(self.lines()[0]) * self.size / 2
        for row, line in enumerate(self.lines()):
            _write(
                axes, left, top + self.pad / 2 + (row + 0.5) * LINE, line, self.size, self.colour
            )
        if self.tints is None:
            return
        space = graph.span(" ") * self.size
        pitch, squares, colours = space * (self.cell + 2), [], []
        for (row, column), strength in np.ndenumerate(self.tints):
            x, y = left - space + column * pitch, top + self.pad / 2 + row * LINE
            squares.append([(x, y), (x + pitch, y), (x + pitch, y + LINE), (x, y + LINE)])
            is_gradient = self.colour != INK
            colours.append(to_rgba(self.colour, 0.03 + 0.24 * strength if is_gradient else 0.05))
        axes.add_collection(
            PolyCollection(squares, facecolors=colours, edgecolors="white", linewidths=1, zorder=3)
        )


class _Box:
    """A coloured head with a name and a formula, then values, tangent and gradient."""

    def __init__(self, box: Box, in_full: bool) -> None:
        self.key, self.look = box.node._key, graph.LOOKS[graph.look_of(box)]
        self.grids = []
        for name, colour in _COLOURS.items():
            arrays = [array for node in box.nodes if (array := getattr(node, name)) is not None]
            self.grids += [_Grid(arrays, colour, in_full)] if arrays else []
        ends = [graph.shape_text(node) for node in (box.node, box.nodes[-1])]
        is_alike = all(node.shape == box.node.shape for node in box.nodes)
        self.shape = ends[0] if is_alike else " … ".join(ends)
        self.badge = f"× {len(box.nodes):,}" * (len(box.nodes) > 1 and not box.is_input)
        self.behind = _STACKED * (graph.copies(box) > 1)
        for grid in self.grids:  # so that each gradient is under its value
            if grid.tints is not None:
                grid.cell = max(other.cell for other in self.grids)
        room = max(grid.width for grid in self.grids) / graph.span(" ") / TEXT_SIZE
        name, lines, owner = graph.caption(box, max(24, int(room)))
        self.name, self.owner, *self.formula = map(fonts.drawable, [name, owner, *lines])
        shape_width = graph.span(f" {self.shape}") * SMALL_SIZE if self.shape else 0
        widths = [
            graph.span(self.name) * NAME_SIZE + shape_width,
            graph.span(self.owner) * SMALL_SIZE + graph.span(f" {self.badge}") * TEXT_SIZE,
            *[graph.span(line) * TEXT_SIZE for line in self.formula],
            *[grid.width for grid in self.grids],
        ]
        self.width = max(44, *widths) + 2 * PAD
        self.head = 24 + LINE * (len(self.formula) + bool(self.owner or self.badge))
        self.height = self.head + sum(grid.height for grid in self.grids)

    def draw(self, axes: Axes, x: float, y: float) -> None:
        for offset in (self.behind, self.behind / 2) if self.behind else ():
            _outline(axes, x + offset, y + offset, self.width, self.height, self.look, "white", 0.9)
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
        _write(axes, x + PAD, neck - 10, self.owner, SMALL_SIZE, FAINT)
        _write(axes, right - PAD, neck - 10, self.badge, TEXT_SIZE, CARRIED, bold=True, ha="right")
        for grid in self.grids:
            if grid is not self.grids[0]:
                rule = Path([(x, neck), (right, neck)])
                axes.add_artist(PathPatch(rule, ec="#d5d9df", lw=0.7, zorder=3))
            grid.draw(axes, x + self.width / 2, neck)
            neck += grid.height


class Picture:
    """A view, measured and laid out. Small arrays are in full, if it then still fits a slide."""

    def __init__(self, view: View) -> None:
        self._view, self._legend = view, _legend(view)
        links = [(arrow.source, arrow.target) for arrow in view.arrows]
        for in_full in (True, False) if len(view.boxes) <= MOST_WITH_GRIDS else (False,):
            self._boxes = [_Box(box, in_full) for box in view.boxes]
            sizes = [(box.width, box.height + box.behind) for box in self._boxes]
            self._layout = arrange(sizes, links, SLIDE[0] - 2 * MARGIN - _STACKED)
            widths = self._layout.width + _STACKED, sum(room for *_, room in self._legend)
            self.size = max(widths) + 2 * MARGIN, self._layout.height + LEGEND + 2 * MARGIN
            if self.fits_a_slide:
                break

    @property
    def fits_a_slide(self) -> bool:
        """Whether it does at its natural size."""
        return self.size[0] <= SLIDE[0] and self.size[1] <= SLIDE[1]

    def figure(self) -> TapeFigure:
        """A figure just large enough for the graph and its legend."""
        (width, height), layout = self.size, self._layout
        zoom = min(2.0, 1920 / width, 1080 / height) if self.fits_a_slide else 120 / 72
        zoom = min(zoom, _LONGEST_SIDE / max(self.size), math.sqrt(_MOST_PIXELS / width / height))
        figure = TapeFigure((width / 72, height / 72), 72 * zoom, facecolor="white")
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set(xlim=(-MARGIN, width - MARGIN), ylim=(height - MARGIN, -MARGIN))
        axes.set_axis_off()
        for arrow, route in zip(self._view.arrows, layout.routes, strict=True):
            _arrow(axes, route, arrow)
        for box, corner in zip(self._boxes, layout.corners, strict=True):
            box.draw(axes, *corner)
        x, y = 0.0, layout.height + LEGEND - 5
        for title, look, colour, room in self._legend:
            if look:
                _outline(axes, x, y - 6, 20, 12, look, look.fill, line=1.1)
            _write(axes, x + 26 * bool(look), y, title, TEXT_SIZE, colour)
            x += room
        return figure


def _legend(view: View) -> list[tuple[str, Look | None, str, float]]:
    present, nodes = set(map(graph.look_of, view.boxes)), [box.node for box in view.boxes]
    keys: list[tuple[str, Look | None, str]] = [
        (look.title, look, FAINT) for key, look in graph.LOOKS.items() if key in present
    ]
    keys.append(("value" if nodes else "no ops were run on Variables", None, INK))
    if any(node.tangent is not None for node in nodes):
        keys.append(("tangent", None, TANGENT))
    if any(node.grad is not None for node in nodes):
        keys.append(("gradient", None, GRADIENT))
    if any(arrow.carried for arrow in view.arrows):
        keys.append(("→ to the next round", None, CARRIED))
    return [(*key, graph.span(key[0]) * TEXT_SIZE + (44 if key[1] else 14)) for key in keys]


def _outline(
    axes: Axes, x: float, y: float, width: float, height: float, look: Look, fill: str, line: float
) -> FancyBboxPatch:
    style = f"round,pad=0,rounding_size={min(9, height / 2)}" if look.rounded else "square,pad=0"
    patch = FancyBboxPatch((x, y), width, height, style, fc=fill, ec=look.edge, lw=line, zorder=2)
    patch.set_linestyle(_DASHES if look.dashed and line else "solid")
    axes.add_artist(patch)
    return patch


def _arrow(axes: Axes, route: list[Point], arrow: Arrow) -> None:
    x, y = route[-1]
    points = curve([*route[:-1], (x - 6, y)])
    path = Path(points, [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)])
    colour, dashes = ("#3d4756", "solid") if arrow.tracked else ("#8a93a0", _DASHES)
    colour = CARRIED if arrow.carried else colour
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
            x,
            y + 0.35 * size,
            text.in_order(line),
            color=colour,
            parse_math=False,
            usetex=False,
            **options,
        ).set_zorder(5)
