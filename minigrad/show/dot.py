"""The tape in Graphviz's language."""

from minigrad.kernels.types import Array
from minigrad.show import graph, text
from minigrad.show.view import View


def to_dot(view: View) -> str:
    """A digraph with a box for each node."""
    lines = [
        "rankdir=LR",
        'node [shape=box, fontname="monospace", fontsize=11, margin="0.14,0.08"]',
    ]
    for place, box in enumerate(view.boxes):
        node, look = box.node, graph.LOOKS[graph.look_of(box)]
        style = "filled" + ",rounded" * look.rounded + ",dashed" * look.dashed
        caption = [f"{node.label}  {graph.shape_text(node)}".rstrip(), node.formula]
        caption += _rows("value", node.value) + _rows("tang.", node.tangent)
        caption += _rows("grad ", node.grad)
        label = "".join(_escaped(text.in_order(line)) + r"\l" for line in caption)
        lines.append(
            f'n{place} [label="{label}", style="{style}", '
            f'fillcolor="{look.fill}", color="{look.edge}"]'
        )
    lines += [
        f"n{a.source} -> n{a.target}" + " [style=dashed]" * (not a.tracked) for a in view.arrows
    ]
    return "digraph tape {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _rows(title: str, array: Array | None) -> list[str]:
    if array is None:
        return []
    cells = graph.cells_of(array) or [[text.extent(array)]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = ["  ".join(map(str.rjust, row, widths)) for row in cells]
    return [f"{title if place == 0 else '':5} {row}" for place, row in enumerate(rows)]


def _escaped(line: str) -> str:
    """Graphviz reads backslashes and character entities even in a quoted string."""
    return line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
