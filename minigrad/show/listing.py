"""The tape as a table: its inputs, and then a line for each op."""

from collections.abc import Sequence

from minigrad.show import text
from minigrad.show.node import Node
from minigrad.show.table import Table

MOST_LINES = 200


def listing(nodes: Sequence[Node], limit: int | None = MOST_LINES) -> Table:
    """A table of `nodes`. With more than `limit` of them, the middle is folded away."""
    inputs = [node for node in nodes if node.kind != "op"]
    ops = [node for node in nodes if node.kind == "op"]
    shown: list[Node | str] = [*inputs, *ops]
    if limit is not None and len(nodes) > limit:
        shown = [*_folded(inputs, limit // 20, "input"), *_folded(ops, limit // 10, "op")]
    has_gradients = any(not isinstance(node, str) and node.grad is not None for node in shown)
    header = ["#", "name", "op", "inputs", "shape", "value", "grad"][: 6 + has_gradients]
    rows = [node if isinstance(node, str) else _cells(node)[: len(header)] for node in shown]
    return Table(header, rows or ["(no ops were run on Variables)"], right_aligned={0})


def _folded(nodes: list[Node], ends: int, noun: str) -> Sequence[Node | str]:
    hidden = len(nodes) - 2 * ends
    if hidden < 2:
        return nodes
    remark = f"... {text.count(hidden, f'more {noun}')}; listing(limit=None) has them all ..."
    return [*nodes[:ends], remark, *nodes[len(nodes) - ends :]]


def _cells(node: Node) -> list[str]:
    return [
        str(node.number or ""),
        node.label,
        text.printable(node.op or node.kind),
        node.arguments,
        str(node.shape),
        text.inline(node.value),
        "" if node.grad is None else text.inline(node.grad),
    ]
