"""`backward()` inside a function that is being differentiated.

It leaves arrays in `.grad`, which the derivative around it cannot follow. That costs a gradient
only if such an array depends on the function's input, and reaches the result: directly, as a number
from `float()` does, or through a weight that is changed once the array has been read.
"""

from collections.abc import Collection, Iterable
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff import leaks
from minigrad.autodiff.entry import Entry, Schedule
from minigrad.autodiff.reach import behind, entries_of
from minigrad.core.frames import user_line
from minigrad.core.layers import raw
from minigrad.core.op import Tensor
from minigrad.core.rule import OUT
from minigrad.core.state import next_number, running_derivatives, scope
from minigrad.kernels.types import Array

_HOW = (
    "backward(): its gradient depends on the input of the derivative around it, but .grad is a "
    "plain array, so part of that derivative is missing. Take it with mg.gradients or mg.grad, and "
    "write an update as w - lr * gradient; or detach() the input if a constant is meant"
)


class _Read(NamedTuple):
    """The first use of a weight's gradient, and the weight as it was then."""

    leak: leaks.Leak
    weight: Tensor
    values: Array


class InnerPasses:
    """What one call of a derivative knows of the backward passes in its function."""

    def __init__(self) -> None:
        self.dependent: set[Entry] = set()  # those whose gradient varies with the function's input
        self.reads: dict[Entry, _Read] = {}

    def check(self, results: list[Any], since: int) -> None:
        """Warn if `results` were computed from a weight that such a gradient had changed."""
        if not self.reads:
            return
        last_use = dict.fromkeys(entries_of(results), np.inf)
        for entry in behind(results, since):
            for parent, _, _ in entry.edges or ():
                last_use[parent] = max(last_use.get(parent, 0), entry.number)
        for entry, (leak, weight, values) in self.reads.items():
            if last_use.get(entry, 0) > leak.number and not np.array_equal(values, raw(weight)):
                leak.warn()
                return


def note_pass(schedule: Schedule) -> None:
    """Note which gradients of a pass down `schedule` depend on a running derivative's input."""
    for running in running_derivatives() if scope.get() else ():
        running.passes.dependent = set(filter(_is_uncleared, running.passes.dependent))
        running.passes.dependent |= _with_dependent_gradients(schedule, running.inputs)


def note_read(weights: Iterable[Tensor], reader: FrameType | None = None) -> None:
    """Note that the gradients of `weights` are used together, and follow what `reader` gets."""
    for running in running_derivatives() if scope.get() else ():
        held = {w._grad_entry: w for w in weights if w._grad_entry and _is_uncleared(w._grad_entry)}
        if not running.passes.dependent.isdisjoint(held):
            leak = leaks.Leak(_HOW, user_line(), None, True, next_number(), lambda: False)
            running.passes.dependent.update(held)
            for entry in held.keys() - running.passes.reads.keys():
                running.passes.reads[entry] = _Read(leak, held[entry], np.array(raw(held[entry])))
            if reader:
                leaks.follow(reader, leak)


def _is_uncleared(entry: Entry) -> bool:
    slot = entry.slot
    return slot is not None and slot.value is not None and slot.origin not in ("zero_grad", "user")


def _with_dependent_gradients(schedule: Schedule, inputs: Collection[Entry]) -> set[Entry]:
    varying, found = set(inputs), set()
    for entry, edges in reversed(schedule):
        if any(parent in varying for parent, _, _ in edges):
            varying.add(entry)
    for entry, edges in schedule:
        # What an op that routes reads decides only where the gradient goes.
        matters = entry in varying and not (entry.op and entry.op.routes)
        places = [OUT, *(rule.position for parent, rule, _ in edges if parent in varying)]
        for parent, rule, _ in edges:
            read = [wish.place for wish in rule.wishes if matters and not wish.shape_only]
            if entry in found or any(isinstance(p, slice) or p in places for p in read):
                found.add(parent)
    return found
