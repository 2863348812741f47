"""Gradients as values, with `.grad` and the tape left as they are."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from minigrad.autodiff import leaks, passes
from minigrad.autodiff.entry import Entry, Schedule, leading_to, new_leaf, tape_behind
from minigrad.autodiff.missing_grad import why_untracked
from minigrad.autodiff.owner import Owner, constant, outlived
from minigrad.autodiff.reach import ancestors, is_followed, is_traced
from minigrad.autodiff.roots import across_layers, root_of, seed_for
from minigrad.autodiff.tape import TapeLayer
from minigrad.autodiff.variable import Variable
from minigrad.core import dtypes
from minigrad.core.errors import warn
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor, as_tensor
from minigrad.core.state import recorded
from minigrad.core.trees import leaves, rebuild, unspent
from minigrad.kernels.types import DType
from minigrad.ops.convert import stop_gradient
from minigrad.ops.joins import stack
from minigrad.ops.sparse import dense
from minigrad.transforms.calls import bare, own_value

_derivatives: WeakSet[Entry] = WeakSet()  # the results of `gradients`, which may well be constant


def schedule_between(roots: Collection[Entry], targets: Collection[Entry]) -> Schedule:
    """The part of the tape through which gradient goes from `roots` to `targets`."""
    return leading_to(targets, _tape_down_to(targets, roots))


def _tape_down_to(targets: Collection[Entry], roots: Collection[Entry]) -> Schedule:
    return tape_behind(roots, since=min((entry.number for entry in targets), default=0) + 1)


def pull_back(
    seeds: Sequence[tuple[Entry, Tensor]],
    targets: Sequence[tuple[Entry, DType]],
    tape: Owner | None = None,
    record: bool = False,
    marks: Mapping[Entry, Tensor] | None = None,
    constants: Collection[int] = (),
) -> list[Tensor]:
    """Carry each seed's gradient back to the targets on `tape`, and round it to their dtypes.

    With `record` the pass is itself put on the tape. `passes.gradients_of` has the other options.
    """
    tape, wanted = tape or Owner.base, {entry for entry, _ in targets}
    behind = _tape_down_to(wanted, [root for root, _ in seeds])
    schedule = leading_to(wanted, behind)
    scheduled = {entry for entry, _ in schedule}
    # A number that left the tape may be all that led from the rest to a target.
    leaks.check((turn for turn in behind if turn[0] not in scheduled), wanted)

    def pull() -> list[Tensor]:
        start: dict[Entry, Tensor] = {}
        for root, seed in seeds:
            seed = dtypes.cast(constant(seed) if record else bare(seed), root.dtype)
            if root in scheduled:
                start[root] = start[root] + seed if root in start else seed
        saved = [edge[2] for _, edges in schedule for edge in edges] if tape.level else []
        followed = is_followed([list(start.values()), saved])
        recorder = tape if record else None
        found = passes.gradients_of(schedule, start, wanted, recorder, followed, marks, constants)
        return [
            dtypes.cast(as_tensor(dense(found[entry])), dtype)
            if entry in found
            else np.zeros(entry.shape, dtype)
            for entry, dtype in targets
        ]

    return recorded(tape.level, pull) if record else pull()


def gradients(y: Variable, xs: Any, create_graph: bool = False, grad: Any = None) -> Any:
    """The gradient of `y` for each Variable in `xs`, as Variables nested like `xs`.

    `grad` is the gradient of `y` itself; it is needed unless `y` has one element. The results are
    tracked with `create_graph`, or inside a function that is being differentiated. No `.grad` is
    changed, and the tape is not freed.

    >>> x = mg.Variable(2.0)
    >>> slope = mg.gradients(x**3, x, create_graph=True)
    >>> slope.item(), mg.gradients(slope, x).item()
    (12.0, 12.0)
    """
    if not isinstance(y, Variable):
        raise TypeError(f"gradients: y must be a Variable, not {type(y).__name__}")
    if not isinstance(xs, Variable | np.ndarray | dict | list | tuple) and hasattr(xs, "__iter__"):
        xs = list(unspent(xs, "gradients"))
    if not y.requires_grad:
        root_of(y, "gradients")
    for number, x in enumerate(leaves(xs)):
        if not isinstance(x, Variable):
            raise TypeError(f"gradients: xs must hold Variables, not {type(x).__name__}")
        if not x.requires_grad:
            raise RuntimeError(
                f"gradients: x number {number} is not tracked, so it has no gradient. "
                + why_untracked(x)
            )
    seed = seed_for(y, "gradients", None) if grad is None else own_value("gradients", grad)
    if seed.shape != y.shape or (seed.dtype.kind == "c" and y.dtype.kind != "c"):
        raise ValueError(f"gradients: grad must be real, and of y's shape {y.shape}")
    found = _gradients(outlived(y), list(map(outlived, leaves(xs))), seed, create_graph)
    leaks.end_step(leaves(xs) if create_graph else None)
    return rebuild(xs, [constant(gradient)._frozen() for gradient in found])


def _gradients(y: Tensor, xs: list[Tensor], seed: Tensor, create_graph: bool) -> list[Tensor]:
    tape = y._layer
    if tape.hidden_axes:
        return _for_each_example(y, xs, seed, create_graph)
    if not isinstance(tape, TapeLayer):
        raise across_layers("gradients")
    root = root_of(y, "gradients", tape)
    entries = [_version_used(root_of(x, "gradients", tape), root) for x in xs]
    _check_connected(root, entries)
    record = create_graph or is_traced(y) or is_traced(seed)
    seed = stop_gradient(seed) if is_followed(seed) and not record else seed
    targets = [(entry, x.dtype) for entry, x in zip(entries, xs, strict=True)]
    found = pull_back([(root, seed)], targets, tape, record)
    if not create_graph:
        return found
    # A constant gradient must still differentiate, to zero.
    found = [g if getattr(g, "requires_grad", False) else _tracked(g, tape) for g in found]
    _derivatives.update(g._entry for g in found if g._entry)
    return found


def _tracked(value: Tensor, tape: Owner) -> Tensor:
    value = bare(value)
    above = isinstance(value, Traced) and value._layer.level > tape.level
    return value if above else tape.wrap(value, new_leaf(value))


def _for_each_example(
    y: Tensor, xs: list[Tensor], seed: Tensor, create_graph: bool
) -> list[Tensor]:
    """Inside vmap. One pass serves the mapped `xs`, and the others take a pass for each example."""
    batch = y._layer
    if any(x._layer.level > batch.level for x in xs):
        raise across_layers("gradients")
    ys, seeds = y._value, batch.stacked(seed)
    mapped, shared = [x._value for x in xs if batch.owns(x)], [x for x in xs if not batch.owns(x)]
    together = iter(_gradients(ys, mapped, seeds, create_graph) if mapped else ())
    examples = range(batch.size if shared else 0)
    rows = [_gradients(ys[i], shared, seeds[i], create_graph) for i in examples]
    apart = (
        stack([row[n] for row in rows]) if rows else np.zeros((0, *x.shape), x.dtype)
        for n, x in enumerate(shared)
    )
    return [batch.wrap(next(together if batch.owns(x) else apart)) for x in xs]


def _version_used(entry: Entry, root: Entry) -> Entry:
    """For a Variable that was changed in place, its latest entry that `root` depends on."""
    versions = [entry]
    while earlier := getattr(versions[-1], "replaces", None):
        versions.append(earlier)
    if len(versions) == 1:
        return entry
    behind = {used for used, _ in tape_behind([root], since=versions[-1].number + 1)}
    return next((version for version in versions if version in behind), entry)


def _check_connected(root: Entry, entries: list[Entry]) -> None:
    """Warn of zeros that are likelier a slip than an answer. One unused weight is not."""
    behind = ancestors(root, min((entry.number for entry in entries), default=0))
    unreached = [entry for entry in entries if entry not in behind]
    if not unreached:
        return
    behind = ancestors(root)
    offshoots = [e for e in unreached if not behind.isdisjoint(ancestors(e))]
    if behind.isdisjoint(_derivatives):
        offshoots += unreached if len(unreached) == len(entries) else []
    else:  # a higher derivative may well vanish, but not for a value that came too late for it
        offshoots = [entry for entry in offshoots if entry.number > root.number]
    if offshoots:
        warn(
            f"gradients: y was not computed from x number {entries.index(offshoots[0])}, so its "
            "gradient is zero. For a part of an input, take the whole gradient and index that: "
            "gradients(y, x)[:, 0], not gradients(y, x[:, 0])"
        )
