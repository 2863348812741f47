"""How large the activations and the gradients are, from layer to layer or step to step."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minigrad.core import dtypes
from minigrad.kernels import reduce
from minigrad.kernels.types import Array
from minigrad.nn.parameter import Parameter
from minigrad.show import graph, text
from minigrad.show.groups import Group, Part, carried, is_layer, outline, reach, result_of
from minigrad.show.node import Node

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from minigrad.show.figure import TapeFigure

_MOST_TICKS = 20
# A loss, a reshape or an unnamed product between the layers would hide the trend.
_TELLING: list[Callable[[Node], object]] = [
    lambda node: node.value.size > 1,
    lambda node: is_layer(node) or not (node._call and node._call.op.exact),
    lambda node: node.name or is_layer(node),
]


class Stage(NamedTuple):
    """A layer or a time step. Each size is a root mean square, or None with no such array."""

    label: str
    activation: float | None
    gradient: float | None
    weights: float | None  # of the gradient of the parameters that only this stage uses


def stages(ops: Sequence[Node], root: Group, grad: Callable[[Node], Array | None]) -> list[Stage]:
    """The sizes of what each part of the outline hands on."""
    penalties = _of_weights_alone(ops)
    parts = outline(root, ops, len(penalties) + bool(penalties))  # and the op that adds them on
    found = [
        (label, part, node)
        for label, part, node in _labelled(parts, ops)
        if dtypes.is_inexact(node.value.dtype) and node not in penalties
    ]
    for is_telling in _TELLING:
        telling = [
            (label, part, node)
            for label, part, node in found
            if isinstance(part, Group) or is_telling(node)
        ]
        found = telling if len(telling) > 1 else found
    weights, start = [], 0
    for _, part, _ in found:  # a lone op answers for those before it that were passed over
        own = ops[part.start if isinstance(part, Group) else start : (start := reach(part).stop)]
        weights.append({x for node in own for x in node.inputs if x.kind == "parameter"})
    users = Counter(source for own in weights for source in own)
    return [
        Stage(
            label or node.label,
            _size([node.value]),
            _size([grad(node)]),
            _size([grad(source) for source in own if users[source] == 1]),
        )
        for (label, _, node), own in zip(found, weights, strict=True)
    ]


def _of_weights_alone(ops: Sequence[Node]) -> set[Node]:
    """The ops outside any module that no data reaches, as in an L2 penalty; unless all are so."""
    found: set[Node] = set()
    for node in ops:
        is_blind = all(x in found or isinstance(x._holder, Parameter) for x in node.inputs)
        if is_blind and node.module is None:
            found.add(node)
    for node in reversed(ops):  # a penalty joins the rest as one number
        if node not in found:
            found -= {x for x in node.inputs if x.value.size > 1}
    return set() if ops and ops[-1] in found else found


def _labelled(parts: Iterable[Part], ops: Sequence[Node]) -> Iterator[tuple[str, Part, Node]]:
    for part in parts:
        if isinstance(part, Node):
            yield text.printable(part.module) if is_layer(part) else "", part, part
        elif part.kind != "repeat":
            yield part.path or part.title, part, result_of(part, ops)
        else:
            offset = reach(_state_of(part, ops)).start - part.start
            nodes = [ops[one.start + offset] for one in part.rounds]
            paths = [o.path or n.module or "" for o, n in zip(part.rounds, nodes, strict=True)]
            is_stack = len(set(paths)) == len(paths)  # and not one module that is used again
            for k, (one, node, path) in enumerate(zip(part.rounds, nodes, paths, strict=True), 1):
                yield text.printable(path) if is_stack else f"step {k}", one, node


def _state_of(repeat: Group, ops: Sequence[Node]) -> Node:
    """The value in the first round that the repeat is about: not its loss, nor a passing result."""
    first, handed_on = repeat.rounds[0], carried(repeat, ops)
    return max(
        ops[first.start : first.stop][::-1],
        key=lambda node: (
            dtypes.is_inexact(node.value.dtype),
            node.value.size > 1,
            node in handed_on,
            node._last_reader > first.stop,
            node.name is not None,
            node.value.size > 1 or node.op != "add",
        ),
    )


def _size(arrays: list[Array | None]) -> float | None:
    parts = [abs(array.astype(complex)).ravel() for array in arrays if array is not None]
    sizes = np.concatenate(parts) if parts else np.zeros(0)
    with np.errstate(all="ignore"):
        return (
            float(reduce.norm(sizes / math.sqrt(sizes.size), (0,), False)) if sizes.size else None
        )


def plot(found: Sequence[Stage]) -> "TapeFigure":
    """Activations above and gradients below, each on a log scale."""
    from minigrad.show import fonts
    from minigrad.show.figure import TapeFigure

    figure = TapeFigure((9.6, 5.4), 150, facecolor="white", layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    _panel(above, "forward →", [("activation", graph.INK, [s.activation for s in found])])
    gradients = [
        ("gradient of the activation", graph.GRADIENT, [s.gradient for s in found]),
        ("gradient of the weights", graph.LOOKS["parameter"].edge, [s.weights for s in found]),
    ]
    _panel(below, "← backward", gradients)
    places = range(0, len(found), math.ceil(len(found) / _MOST_TICKS))
    labels = [fonts.drawable(found[place].label) for place in places]
    style = {"family": fonts.families("".join(labels)), "parse_math": False, "usetex": False}
    below.set_xticks(places, map(text.in_order, labels), rotation=40, ha="right", size=9, **style)
    return figure


def _panel(axes: "Axes", title: str, series: list[tuple[str, str, list[float | None]]]) -> None:
    """The line is of the exponent, since a log axis cannot span all that a float can."""
    from matplotlib.ticker import MaxNLocator

    for name, colour, sizes in series:
        x = np.array([place for place, size in enumerate(sizes) if size is not None], int)
        y = np.array([sizes[place] for place in x], float)
        is_usual = np.isfinite(y) & (y > 0)
        if is_usual.any():
            exponents = np.log10(y, out=np.full(len(y), np.nan), where=is_usual)
            axes.plot(x, exponents, "o-", color=colour, ms=4 if len(x) < 80 else 1.5, label=name)
        for odd, height, mark, what in (
            (y == 0, 0.03, "v", "0"),
            (~np.isfinite(y), 0.97, "X", "inf or nan"),
        ):
            if odd.any():
                where: dict[str, Any] = {
                    "transform": axes.get_xaxis_transform(),
                    "label": f"{name} is {what}",
                }
                axes.plot(x[odd], np.full(odd.sum(), height), mark, color=colour, **where)
    low, high = axes.get_ylim()
    axes.set_ylim(np.floor(low), max(np.ceil(high), np.floor(low) + 1))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(lambda e, _: f"1e{e:.0f}" if abs(e) > 2 else f"{10**e:g}")
    axes.set_ylabel("root mean square")
    axes.set_title(title, loc="left", size=11)
    axes.grid(color="#e3e6ea")
    axes.spines[["top", "right"]].set_visible(False)
    if axes.lines:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False)
