"""Tape entries. The tape behind a value is the entries that it can reach, newest first."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

from minigrad.autodiff.grad_slot import GradSlot
from minigrad.core.chains import chained
from minigrad.core.dtypes import working_dtype
from minigrad.core.op import Op
from minigrad.core.rule import Rule
from minigrad.core.state import next_number
from minigrad.kernels.types import DType, Shape

# A tracked input: the entry that made it, the rule for it, and the values that the rule asked for.
Edge: TypeAlias = tuple["Entry", Rule, Sequence[Any]]
Edges: TypeAlias = Sequence[Edge]
Schedule: TypeAlias = list[tuple["Entry", Edges]]

UPDATE_IN_PLACE = (
    "To update a weight, write `w.data -= lr * w.grad` and then `w.grad = None`, since "
    "`w = w - lr * w.grad` makes a new Variable"
)


@chained("edges", "replaces")
class Entry:
    """The record of one tracked value. It points at older entries only, so there are no cycles."""

    __slots__ = ("__weakref__", "dtype", "edges", "number", "op", "replaces", "shape", "slot")
    op: Op | None  # None for a leaf
    edges: Edges | None  # None once a backward pass has freed them
    shape: Shape
    dtype: DType  # of the gradient on its way, so at least float32
    number: int
    slot: GradSlot | None  # where `.grad` goes, if anyone wants it
    replaces: Entry | None  # set only by a change in place: the entry that the Variable had before

    @property
    def name(self) -> str:
        """The op's name, or "leaf"."""
        return self.op.name if self.op else "leaf"


def new_entry(op: Op | None, edges: Edges, shape: Shape, dtype: DType) -> Entry:
    """The newest entry on the tape."""
    entry = Entry()
    entry.op, entry.edges, entry.slot = op, edges, None
    entry.shape, entry.dtype, entry.number = shape, working_dtype(dtype), next_number()
    return entry


def new_leaf(value: Any) -> Entry:
    """An entry for `value` with nothing behind it."""
    return new_entry(None, (), value.shape, value.dtype)


def tape_behind(
    roots: Collection[Entry], since: int = 0, kept: Mapping[Entry, Edges] | None = None
) -> Schedule:
    """The entries that `roots` depend on, newest first, each with its edges.

    Entries numbered below `since` end the walk. `kept` supplies edges that have been freed.
    """
    found: dict[int, tuple[Entry, Edges]] = {}
    reached = list(roots)
    for entry in reached:  # which grows as it is read
        if (number := entry.number) not in found:
            edges = entry.edges if number >= since else ()
            if edges is None:
                if kept is None or entry not in kept:
                    raise _freed(entry)
                edges = kept[entry]
            found[number] = entry, edges
            for edge in edges:
                reached.append(edge[0])
    return [found[number] for number in sorted(found, reverse=True)]


def _freed(entry: Entry) -> Exception:
    return RuntimeError(
        f"the tape behind this {entry.name} was freed by an earlier backward(). "
        "Pass retain_graph=True to that call, compute the value again, "
        "or detach() it if it is carried over from an earlier step"
        + f". {UPDATE_IN_PLACE}"
        * (entry.name in ("add", "sub"))
    )


def leading_to(targets: Collection[Entry], schedule: Schedule) -> Schedule:
    """The part of `schedule` through which gradient reaches `targets`."""
    useful = set(targets)
    pruned: Schedule = []
    for entry, edges in reversed(schedule):
        edges = [edge for edge in edges if edge[0] in useful]
        if edges or entry in useful:
            useful.add(entry)
            pruned.append((entry, edges))
    return pruned[::-1]
