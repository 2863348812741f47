"""Gradients as values, with `.grad` and the tape left as they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.autodiff.backward import BackwardPass, Lift
from minigrad.autodiff.tracking import new_leaf
from minigrad.autodiff.trees import leaves, rebuild
from minigrad.autodiff.variable import Variable, lift
from minigrad.core import dtypes
from minigrad.core.entry import Entry, leading_to, tape_behind
from minigrad.core.op import Tensor
from minigrad.core.state import enable_grad
from minigrad.kernels.types import DType


def pull_back(
    seeds: Sequence[tuple[Entry, Tensor]],
    targets: Sequence[tuple[Entry, DType]],
    recorder: Lift | None = None,
) -> list[Variable]:
    """Carry each seed's gradient back to the targets, and round it to their dtypes.

    With a `recorder`, which makes Variables of what the tape saved, the pass is itself recorded.
    """
    wanted = {entry for entry, _ in targets}
    oldest = min((entry.number for entry in wanted), default=0)
    schedule = leading_to(wanted, tape_behind([root for root, _ in seeds], since=oldest + 1))
    scheduled = {entry for entry, _ in schedule}
    with enable_grad():
        start: dict[Entry, Tensor] = {}
        for root, seed in seeds:
            if recorder and not isinstance(seed, Variable):
                seed = lift(seed, None)
            if root in scheduled:
                start[root] = start[root] + seed if root in start else seed
        found = BackwardPass(schedule, start, wanted, recorder).run()
        results = []
        for entry, dtype in targets:
            gradient = found[entry] if entry in found else np.zeros(entry.shape, dtype)
            if not isinstance(gradient, Variable):
                results.append(lift(dtypes.cast(np.asarray(gradient), dtype), None))
            elif gradient.dtype != dtype:
                results.append(gradient.astype(dtype))
            else:  # a Variable of its own, since two targets may have been sent the same one
                results.append(lift(gradient._frozen(), gradient._entry))
    return results


def _version_used(entry: Entry, root: Entry) -> Entry:
    """For a Variable that was changed in place, its latest entry that `root` depends on."""
    versions = [entry]
    while earlier := getattr(versions[-1], "replaces", None):
        versions.append(earlier)
    if len(versions) == 1:
        return entry
    behind = {used for used, _ in tape_behind([root], since=versions[-1].number + 1)}
    return next((version for version in versions if version in behind), entry)


def gradients(y: Variable, xs: Any, create_graph: bool = False) -> Any:
    """The gradient of the scalar `y` for each Variable in `xs`, as Variables nested like `xs`.

    With `create_graph` they are tracked, so they can be differentiated again. An `x` that `y` does
    not depend on gets zeros. No `.grad` is changed, and the tape is not freed.

    >>> x = mg.Variable(2.0)
    >>> slope = mg.gradients(x**3, x, create_graph=True)
    >>> slope.item(), mg.gradients(slope, x).item()
    (12.0, 12.0)
    """
    if not isinstance(y, Variable):
        raise TypeError(f"gradients: y must be a Variable, not {type(y).__name__}")
    if not isinstance(xs, Variable | np.ndarray | dict | list | tuple) and hasattr(xs, "__iter__"):
        xs = list(xs)
    root, targets = y._root("gradients"), []
    for number, x in enumerate(leaves(xs)):
        if not isinstance(x, Variable):
            raise TypeError(f"gradients: xs must hold Variables, not {type(x).__name__}")
        if x._entry is None:
            raise RuntimeError(
                f"gradients: x number {number} is not tracked, so it has no gradient"
            )
        targets.append((_version_used(x._entry, root), x.dtype))
    seed = root, y._seed("gradients", None)
    results = pull_back([seed], targets, lift if create_graph else None)
    if create_graph:
        for result in results:  # a constant gradient must still differentiate, to zero
            result._entry = result._entry or new_leaf(result._array)
    return rebuild(xs, results)
