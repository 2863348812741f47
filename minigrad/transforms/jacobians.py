"""All the derivatives of a recorded run, by batched passes from its smaller side."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from minigrad.autodiff.entry import Entry, Schedule
from minigrad.autodiff.gradient_hooks import HOOKS
from minigrad.autodiff.tripwires import tripwire
from minigrad.core.errors import ComplexGradientError, RuleError
from minigrad.core.layers import capturing, raw
from minigrad.core.op import Tensor
from minigrad.core.state import recorded, scope, unrecorded
from minigrad.core.trees import rebuild
from minigrad.core.watchers import unwatched
from minigrad.ops.joins import concatenate
from minigrad.ops.shape import reshape, transpose
from minigrad.transforms.calls import bare
from minigrad.transforms.gradients import schedule_between
from minigrad.transforms.trace import Trace
from minigrad.transforms.vmap import vmap

MOST_ELEMENTS = 1 << 22  # of the gradients that one batch of passes has on their way at a time


def all_derivatives(trace: Trace) -> Any:
    """For each output, its derivatives for each input."""
    if any(y.dtype.kind == "c" for y in trace.outputs):
        raise ComplexGradientError(trace.name)
    blocks, is_real = None, all(x.dtype.kind != "c" for x in trace.inputs)
    if is_real and sum(x.size for x in trace.inputs) < sum(y.size for y in trace.outputs):
        with suppress(RuleError):  # a user's rule may work backward only
            blocks = _by_columns(trace)
    if blocks is None:
        blocks = _rows_of_each(trace, trace.outputs, trace.inputs)
    per_output = [
        rebuild(
            trace.input_tree,
            [
                trace.handed_out(reshape(block, y.shape + x.shape))
                for block, x in zip(row, trace.inputs, strict=True)
            ],
        )
        for row, y in zip(blocks, trace.outputs, strict=True)
    ]
    return rebuild(trace.output_tree, per_output)


def _by_columns(trace: Trace) -> list[list[Tensor]] | None:
    """Forward mode, along the tape: a pass for each element of the inputs."""
    entries = trace.on_the_way()
    if any(map(HOOKS.get, entries)):  # they act only on the way back
        return None
    if (has_users_rules := _has_users_rules(entries)) and capturing():
        cause = "must check the rule of an op of your own, for a Jacobian with more outputs"
        capturing().refuse(cause, "Take vmap of jvp or of vjp")
    pulled, probes = trace.transposed()
    if has_users_rules and _would_trip(trace, pulled, probes):
        return None
    columns = _rows_of_each(trace, pulled, probes)
    if has_users_rules and not unwatched(unrecorded, all, map(_adds_up, columns, pulled)):
        return None
    return [
        [
            transpose(column[number]).astype(x.dtype)
            for column, x in zip(columns, trace.inputs, strict=True)
        ]
        for number in range(len(probes))
    ]


def _has_users_rules(entries: list[Entry]) -> bool:
    return any(entry.op and not entry.op.builtin for entry in entries)


def _would_trip(trace: Trace, pulled: Sequence[Tensor], probes: Sequence[Tensor]) -> bool:
    schedule = schedule_between(trace.entries(pulled), trace.entries(probes))
    return any(entry.op is tripwire for entry, _ in schedule)


def _adds_up(blocks: list[Tensor], pulled: Tensor) -> bool:
    """Whether the columns sum to Jᵀ1. They do not if a rule clips `g`, or the like."""
    total, size = sum(b.sum(1) for b in blocks), sum(abs(b).sum(1) for b in blocks)
    return bool(raw(abs(total - pulled.reshape(-1)) <= 1e-5 * size).all())


def _rows_of_each(trace: Trace, ys: Sequence[Tensor], xs: Sequence[Tensor]) -> list[list[Tensor]]:
    """The `_rows` of each of `ys`. Many small ones, like a model's gradients, share passes."""
    ends = [0, *accumulate(y.size for y in ys)]
    if len(ys) > 2 and _may_share(trace, ys, xs, ends[-1]):
        whole = recorded(trace.tape.level, lambda: concatenate([reshape(y, y.size) for y in ys]))
        blocks = list(map(bare, _rows(trace, whole, xs)))
        # One result's infinite slope can spoil the rows of another.
        if all(type(block) is np.ndarray and np.isfinite(block).all() for block in blocks):
            return [[block[start:end] for block in blocks] for start, end in pairwise(ends)]
    return [_rows(trace, y, xs) for y in ys]


def _may_share(trace: Trace, ys: Sequence[Tensor], xs: Sequence[Tensor], rows: int) -> bool:
    """Each row would go through the ops of all of `ys`: they must be small, and keep 0 as 0."""
    if trace.has_outer_level or scope.get() or capturing():
        return False
    schedule = schedule_between(trace.entries(ys), trace.entries(xs))
    entries = [entry for entry, _ in schedule]
    if any(map(HOOKS.get, entries)) or _has_users_rules(entries):
        return False
    return rows * max(rows, _widest(schedule)) <= MOST_ELEMENTS * len(ys) // 16


def _rows(trace: Trace, y: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
    """For each of `xs`, a matrix with a row of derivatives for each element of `y`."""
    if not (y.size and xs):
        return [np.zeros((0, x.size), x.dtype) for x in xs]
    schedule = schedule_between(trace.entries([y]), trace.entries(xs))
    width = max(_widest(schedule), y.size, sum(x.size for x in xs))
    count = max(MOST_ELEMENTS // width, 1)

    def row(seed: Tensor) -> list[Tensor]:
        # The other elements are discarded, so their infinite slopes do no harm.
        found = trace.pull([y], [seed.reshape(y.shape)], xs, only_nonzero=True)
        return [reshape(gradient, gradient.size) for gradient in found]

    chunks = [
        vmap(row)(np.eye(min(count, y.size - start), y.size, start, np.float32))
        for start in range(0, y.size, count)
    ]
    return [
        parts[0] if len(parts) == 1 else concatenate(parts) for parts in zip(*chunks, strict=True)
    ]


def _widest(schedule: Schedule) -> int:
    """The most elements of gradient that are waiting at any point of one pass."""
    waiting, total, most = set(), 0, 0
    for entry, edges in schedule:
        for parent, _, _ in edges:
            if parent not in waiting:
                waiting.add(parent)
                total += math.prod(parent.shape)
        most = max(most, total)
        total -= math.prod(entry.shape) * (entry in waiting)
    return most
