"""`backward()` inside a function that is being differentiated.

It leaves arrays in `.grad`, which the derivative around it cannot follow. That costs a gradient
only if those arrays depend on the function's input, and are used before its result is computed.
"""

from collections.abc import Collection, Iterable
from typing import Any

from minigrad.autodiff.entry import Entry, Schedule
from minigrad.core.errors import warn
from minigrad.core.frames import SourceLine, user_line
from minigrad.core.layers import on_each_layer
from minigrad.core.rule import OUT
from minigrad.core.state import next_number, running_derivatives, scope


class InnerPasses:
    """What one call of a derivative knows of the backward passes in its function."""

    def __init__(self) -> None:
        self.dependent: set[Entry] = set()  # those whose gradient varies with the function's input
        self.first_use: tuple[int, SourceLine] | None = None

    def check(self, name: str, results: Iterable[Any]) -> None:
        """Warn unless all the `results` had been computed when such a gradient was first used."""
        if self.first_use and not all(_is_made_before(self.first_use[0], y) for y in results):
            warn(
                f"{name}: this uses a gradient from backward() that depends on the function's "
                "input, and .grad is a plain array, so part of the derivative is missing. Take "
                "it with mg.gradients or mg.grad, and write the update as w - lr * gradient; or "
                "detach() the input if a constant is meant",
                self.first_use[1],
            )


def note_pass(schedule: Schedule) -> None:
    """Note which gradients of a pass down `schedule` depend on a running derivative's input."""
    for running in running_derivatives() if scope.get() else ():
        running.passes.dependent |= _with_dependent_gradients(schedule, running.inputs)


def note_use(entry: Entry | None) -> None:
    """Note that the gradient which is kept at `entry` is being read."""
    for running in running_derivatives() if scope.get() else ():
        if entry in running.passes.dependent and not running.passes.first_use:
            running.passes.first_use = next_number(), user_line()


def _with_dependent_gradients(schedule: Schedule, inputs: Collection[Entry]) -> set[Entry]:
    varying, found = set(inputs), set()
    for entry, edges in reversed(schedule):
        if any(parent in varying for parent, _, _ in edges):
            varying.add(entry)
    for entry, edges in schedule:
        places = [OUT, *(rule.position for parent, rule, _ in edges if parent in varying)]
        for parent, rule, _ in edges:
            read = [wish.place for wish in rule.wishes if not wish.shape_only and entry in varying]
            if entry in found or any(isinstance(p, slice) or p in places for p in read):
                found.add(parent)
    return found


def _is_made_before(number: int, result: Any) -> bool:
    entries = [value._tag for value in on_each_layer(result) if type(value._tag) is Entry]
    return bool(entries) and all(entry.op and entry.number < number for entry in entries)
