"""The arguments of a recorded op, written much as the user typed them."""

import inspect
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from minigrad.autodiff.observers import Call
from minigrad.core.op import Op
from minigrad.core.ownership import IMMUTABLE
from minigrad.show.text import literal

MOST_VARIADIC = 8  # values of *args that are written out


def written_arguments(call: Call, labels: Mapping[int, str]) -> str:
    """Such as "h, axis=1". `labels` stand for the arguments that are nodes, by position."""
    op, values, defaults = call.op, call.values, _defaults(call.op)
    named = len(op.parameters.names)
    # Whatever comes before an array is written without its name, as Python would have it.
    arrays = [p for p in op.operands(named) if op.label(p) not in defaults]
    last_array = max([*arrays, *(p for p in range(named) if p in labels)], default=-1)
    options = []
    for position, (name, value) in enumerate(zip(op.parameters.names, values, strict=False)):
        if position in labels:
            options.append(labels[position])
        elif position <= last_array:
            options.append(literal(value))
        elif not (name in defaults and type(value) in IMMUTABLE and value == defaults[name]):
            options.append(f"{name}={literal(value)}")
    end = min(len(values), named + MOST_VARIADIC)
    rest = [labels.get(position) or literal(values[position]) for position in range(named, end)]
    rest += [f"{len(values) - end:,} more"] * (end < len(values))
    # The built-in ops take their options first only so that *args can follow.
    return ", ".join(rest + options if op.builtin else options + rest)


@lru_cache(maxsize=512)
def _defaults(op: Op) -> dict[str, Any]:
    """The kernel's defaults and, for a private op, those of the public function that calls it."""
    public = getattr(sys.modules.get(op.__module__), op.name, op) if op.builtin else op
    return {
        name: declared.default
        for function in (public, op)
        for declared in inspect.signature(function).parameters.values()
        for name in op.parameters.names
        if f"_{declared.name}".endswith(f"_{name}") and type(declared.default) in IMMUTABLE
    }
