"""Why a `.grad` is None, told only to those who were counting on a gradient.

None cannot speak for itself, and right programs read it all the time. So there is an error only
where the reader is about to fail on it, and a warning only for a value that has taken the place of
a weight, as `w = w - lr * w.grad` makes one.
"""

from collections.abc import Collection
from types import FrameType
from weakref import WeakSet, ref

from minigrad.autodiff import inner_passes
from minigrad.autodiff.entry import UPDATE_IN_PLACE, Entry, Schedule
from minigrad.core import bytecode, dtypes
from minigrad.core.errors import warn_once
from minigrad.core.op import Tensor

_successors: WeakSet[Entry] = WeakSet()


def explain(variable: Tensor, reader: FrameType) -> None:
    """Say why `variable` has no gradient, if its `reader` needs to know."""
    if error := bytecode.verdict(bytecode.error_from_none, reader, "grad"):
        raise error(f".grad is None, because {_cause(variable)}")
    if variable._grad_entry is None and variable._entry and variable._entry in _successors:
        warn_once(f".grad is None, because {_cause(variable)}")


def note_read(variable: Tensor, reader: FrameType) -> None:
    """Remember whose gradient this is, and warn if its `reader` throws the update away."""
    inner_passes.note_read([variable], reader)
    variable._slot.owner = ref(variable)
    if name := bytecode.verdict(bytecode.wasted_update, reader, "grad"):
        warn_once(
            f"assigning to the loop's variable {name} changes no weight, so nothing is learned. "
            f"Write `{name}.data -= lr * {name}.grad` and then `{name}.grad = None`"
        )


def note_successors(schedule: Schedule, targets: Collection[Entry]) -> None:
    """Mark what was made only of weights whose gradient was once read, and that are now gone."""
    gone = {e for e in targets if e.slot and e.slot.owner and e.slot.owner() is None}
    if gone:
        shapes = {entry.shape for entry in gone}
        for entry, edges in reversed(schedule):
            if edges and all(parent in gone for parent, _, _ in edges):
                gone.add(entry)
                if entry.shape in shapes:
                    _successors.add(entry)


def _cause(variable: Tensor) -> str:
    if not variable.requires_grad:
        return f"this Variable is not tracked. {why_untracked(variable)}"
    if variable.is_leaf or variable._slot:
        return (
            "no backward() has reached this Variable since it was made or its gradient was "
            "cleared. Call loss.backward() first, on a loss that was computed from it"
        )
    maker = variable._entry.name if variable._entry else "an op"
    return (
        f"this Variable is the result of {maker}, and only a leaf keeps its gradient. "
        f"{UPDATE_IN_PLACE}. To scale a new weight, do the arithmetic inside: "
        "mg.Variable(0.01 * values). For a result's gradient, call its retain_grad() first"
    )


def why_untracked(variable: Tensor) -> str:
    """How `variable` may have come to be untracked, and the ways out."""
    if not dtypes.is_inexact(variable.dtype):
        return only_floats(variable)
    return (
        "It was made under no_grad, or only from untracked values: integers (write 1.0 for 1), "
        "complex numbers, detach(), .data, or mg.tensor and its kin without requires_grad=True. "
        f"{UPDATE_IN_PLACE}, even under no_grad"
    )


def only_floats(variable: Tensor) -> str:
    """What to do about weights that are integers or bools."""
    return (
        f"Its dtype is {variable.dtype}, and only floats have gradients. Make the weights of "
        "floats: write [1.0, 2.0] for [1, 2], or pass dtype=float"
    )
