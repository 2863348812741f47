"""Users' rules that stop as soon as their answer is good enough, as iterative solvers do.

Recording such a rule keeps the steps that it took for this `g`, and a second derivative sends other
vectors through those same steps. That is sound unless `g` was an easy case: 0 needs no steps, and
an eigenvector needs one. So the same steps are tried on a vector that is not special.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff.backward import BackwardPass
from minigrad.autodiff.entry import Edge, Entry
from minigrad.autodiff.owner import constant
from minigrad.core.errors import RuleError
from minigrad.core.layers import Traced, raw
from minigrad.core.op import Op, Tensor
from minigrad.core.watchers import Watcher, watching
from minigrad.kernels.types import Array, DType, Shape, glimpsed
from minigrad.ops.complex_parts import real
from minigrad.ops.logic import where
from minigrad.ops.notices import alarm

_MOST_BRANCHES = 10_000  # more than were recorded, or a trial is given up


def generic(shape: Shape, dtype: DType) -> Array:
    """Numbers from 1 up to 2, with no pattern for a solver to profit by."""
    squares = np.arange(math.prod(shape), dtype=float) ** 2
    return (1 + squares * math.sqrt(2) % 1).astype(dtype).reshape(shape)


class Branches(Watcher):
    """Lists the way that each `if` and `while` on a Variable goes, after `forcing` the first."""

    def __init__(self, forcing: Sequence[bool] = (), most: float = math.inf) -> None:
        self.taken: list[bool] = []
        self.tests_tracked = False  # if not, the steps work on constants, and no derivative is lost
        self._forcing, self._most = forcing, most

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        out = super().process(op, args)
        if isinstance(out, Traced) and out.dtype == bool:
            self.tests_tracked |= any(getattr(arg, "requires_grad", False) for arg in args)
        return out

    def read(self, value: Traced, way_out: str) -> Array:
        array, number = super().read(value, way_out), len(self.taken)
        if way_out != "bool()":
            return array
        if number >= self._most:
            raise RuleError("the rule does not end")  # any other would have it run on arrays
        self.tests_tracked |= value.requires_grad
        is_forced = number < len(self._forcing)
        self.taken.append(self._forcing[number] if is_forced else bool(glimpsed(array).item()))
        return np.array(self.taken[-1]) if is_forced else array


def watched(entry: Entry, edge: Edge, g: Tensor, branches: Branches, share: Tensor) -> Tensor:
    """`share`, made to warn if it is differentiated and its `branches` suit this `g` alone."""
    if not (branches.taken and branches.tests_tracked):
        return share
    size = np.abs(glimpsed(raw(g))).max(initial=0)
    if not (size or getattr(g, "requires_grad", False)):
        return share
    probe = generic(g.shape, g.dtype)

    def trial(factor: float, forcing: Sequence[bool] = ()) -> tuple[Array, list[bool]]:
        given = probe * (factor * max(size, 1))
        given = constant(given) if isinstance(g, Traced) else given
        with watching(Branches(forcing, len(branches.taken) + _MOST_BRANCHES), alone=True) as seen:
            found = BackwardPass([], {}).share(entry, edge, given)
        return glimpsed(raw(found)) / factor, seen.taken

    if not _falls_short(trial, branches.taken):
        return share
    source = (g * probe).sum() + (share if size else 0)
    return share + real(cut_short(source, _CUT_SHORT.format(edge[1])))


def _falls_short(trial: Callable[..., tuple[Array, list[bool]]], taken: list[bool]) -> bool:
    try:
        right, needed = trial(1)
        if needed == taken:
            return False
        margin = 0.01 * np.abs(right).max(initial=0)
        is_wrong = (np.abs(trial(1, taken)[0] - right) > margin).any()
        # A rule that clips `g` or looks at its sign is not linear, and means its branches.
        return bool(is_wrong and (np.abs(trial(-2)[0] - right) <= margin).all())
    except (RuleError, Warning):  # a rule need not work on more than it is really given
        return False


_CUT_SHORT = (
    "{} stopped early, because its g was an easy case such as 0, and a derivative of so few "
    "steps may be wrong. Make the solver an op with rules of its own, and call that in the rule"
)


@Op.declare(elementwise=True)
def cut_short(x: Array, message: str) -> Array:
    """Zeros that depend on `x`, so that a derivative for `x` must pass through them."""
    return np.zeros_like(x)


# As at a kink, a NaN may yet prove to be discarded, and the zeros must not undo a discard.
cut_short.backward(x=lambda g, message: where(g != g, g, 0) + alarm(abs(g) > 0, message))
cut_short.rules.uses["x"] = lambda: np.False_
