"""Where a tape's time and memory go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.show import text
from minigrad.show.node import Node
from minigrad.show.table import Table


class Cost(NamedTuple):
    """What all the calls of one op cost. Times are in seconds."""

    op: str
    calls: int
    forward: float
    backward: float
    saved_bytes: int


class Profile:
    """A `Cost` for each op in `rows`, slowest first, and their `total`. It prints as a table."""

    def __init__(self, ops: Sequence[Node], backward_seconds: Mapping[int, float]) -> None:
        groups = defaultdict(list)
        for node in ops:
            groups[str(node.op)].append(node)
        costs = (_cost(name, nodes, backward_seconds) for name, nodes in groups.items())
        self.rows = sorted(costs, key=lambda cost: -(cost.forward + cost.backward))
        self.total = _cost("total", ops, backward_seconds)

    def _table(self) -> Table:
        whole = (self.total.forward + self.total.backward) or 1.0
        rows = [
            [
                text.printable(cost.op),
                f"{cost.calls:,}",
                f"{1000 * cost.forward:,.3f}",
                f"{1000 * cost.backward:,.3f}",
                f"{(cost.forward + cost.backward) / whole:.0%}",
                f"{cost.saved_bytes:,}",
            ]
            for cost in [*self.rows, self.total]
        ]
        header = ["op", "calls", "forward ms", "backward ms", "time", "saved bytes"]
        return Table(header, rows, right_aligned=range(1, 6))

    def __repr__(self) -> str:
        return self._table().as_text()

    def _repr_html_(self) -> str:
        return self._table().as_html()


def _cost(name: str, nodes: Sequence[Node], backward_seconds: Mapping[int, float]) -> Cost:
    calls = [node._call for node in nodes if node._call]
    saved = _arrays(saved for call in calls for _, _, saved in call.edges)
    return Cost(
        name,
        len(calls),
        sum(call.seconds for call in calls),
        sum(backward_seconds.get(node._key, 0.0) for node in nodes),
        sum({id(array): array.nbytes for array in saved}.values()),
    )


def _arrays(values: Iterable[Any]) -> Iterator[Any]:
    """The arrays that `values` keep alive: for a view, that is the one that owns the memory."""
    for value in values:
        if isinstance(value, np.ndarray):
            yield value.base if isinstance(value.base, np.ndarray) else value
        elif isinstance(value, list | tuple):
            yield from _arrays(value)
