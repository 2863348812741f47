"""The less usual parts of recording an op. `Variable._record` has the usual ones."""

from typing import Any, NoReturn

import numpy as np

from minigrad.core import dtypes
from minigrad.core.entry import Edge, Entry, new_entry
from minigrad.core.errors import ComplexGradientError
from minigrad.core.op import Op, Tensor
from minigrad.core.ownership import snapshot
from minigrad.core.rule import Rule
from minigrad.kernels.types import Array


def protect_saved(
    values: list[Any], writable: list[int], parents: list[tuple[Entry, Rule]]
) -> None:
    """Replace each argument that the user could still change with a copy, if a rule needs it."""
    for position in writable:
        for _, rule in parents:
            if rule.needs(position):
                values[position] = snapshot(values[position])
                break


def part_from_inputs(out: Array, values: list[Any], writable: list[int]) -> tuple[Array, bool]:
    """`out`, copied if it must not share an input's memory; and whether NumPy made it a view."""
    for position, value in enumerate(values[:-1]):
        if type(value) is np.ndarray and np.may_share_memory(out, value):
            # A small view would keep all of a large array alive, and stop it changing in place.
            if position in writable or 2 * out.size <= value.size:
                out = values[-1] = out.copy(order="K")
            return out, True
    return out, False


def entry_of_other_dtype(op: Op, edges: list[Edge], out: Array) -> Entry | None:
    """The entry for a result that is not float32 or float64. Integers and bools get none."""
    kind = dtypes.kind_of(out.dtype)
    if kind in "biu" and not op.builtin and op.rule_functions:
        raise TypeError(
            f"{op.name} has a backward rule, but its kernel returned {out.dtype}, which cannot be "
            "tracked; return floats"
        )
    if kind == "c":

        def refuse(g: Tensor) -> NoReturn:
            raise ComplexGradientError(op.name)

        edges = [(p, Rule(op.parameters, rule.position, refuse, True), ()) for p, rule, _ in edges]
    return (
        new_entry(op, edges, out.shape, dtypes.working_dtype(out.dtype)) if kind in "fc" else None
    )
