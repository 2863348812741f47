"""Cutting a large batch into strips, each of which goes through a whole chain of kernels.

Kernel by kernel, every array would leave the cache before its next use, and the threads would meet
after each. A strip stays in one core's cache from the first kernel of its chain to the last.
The number of strips depends on shapes alone, so the results do not depend on the threads.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

from minigrad.compiler.native.plan import Chain, Kernel, reads_of, writes_of
from minigrad.compiler.native.tensors import Buffer, Job, Tensor

_STRIP = 1 << 15  # elements of the largest array in a strip
_LEAST_BATCH = 1 << 17  # elements of the largest array: a smaller one fits the cache whole
_LEAST_ROWS = 96  # of a product, among which the packing of its other factor is shared
_ROWS, _TERMS = -2, -1  # of a product's first factor
_IN_TURN = {"python", "gather", "scatter"}  # these count on the checks before them


def chained(kernels: list[Kernel]) -> list[Chain]:
    """The same work, with each kernel in the earliest chain that has what it needs."""
    count = _count_for(kernels)
    if count == 1:
        return [Chain(kernels)]
    chains: list[Chain] = []  # whole ones at even places, and ones in strips between
    uses: dict[Buffer, list[tuple[int, bool, bool]]] = defaultdict(list)
    floor = 0
    for kernel in [piece for whole in kernels for piece in _pieces(whole, count)]:
        touched = [(t, False) for job in kernel.jobs for t in reads_of(job)]
        touched += [(t, True) for job in kernel.jobs for t in writes_of(job)]
        is_in_turn = any(job.op in _IN_TURN for job in kernel.jobs)
        place = max(len(chains) - 1, floor) if is_in_turn else floor
        for tensor, writes in touched:
            for theirs, wrote, was_own in uses[tensor.buffer]:
                if writes or wrote:
                    is_in_step = theirs % 2 == 0 or (was_own and tensor.is_own_strip(count))
                    place = max(place, theirs + (not is_in_step))
        place += place % 2 != any(tensor.step for tensor, _ in touched)
        chains += [Chain([], count if n % 2 else 1) for n in range(len(chains), place + 1)]
        chains[place].kernels.append(kernel)
        floor = place if kernel.jobs[0].op == "python" else floor
        for tensor, writes in touched:
            uses[tensor.buffer].append((place, writes, tensor.is_own_strip(count)))
    return [chain for chain in chains if chain.kernels]


def _count_for(kernels: list[Kernel]) -> int:
    """The number of strips that cuts the most work, and comes nearest to the best size."""
    sizes = {kernel: math.prod(kernel.jobs[0].shape) for kernel in kernels}
    largest = max(sizes.values(), default=0)
    if largest < _LEAST_BATCH:
        return 1
    sizes = {kernel: size for kernel, size in sizes.items() if 64 * size >= largest}
    best = min(max(largest / _STRIP, 4), 32)

    def merit(count: int) -> float:
        cut = sum(size for kernel, size in sizes.items() if _axis_to_cut(kernel, count) is not None)
        evenness = count / (count + count % 2)
        return cut * evenness / (1 + abs(math.log(count / best)) / 8)

    return max(range(2, 65), key=merit)


def _axis_to_cut(kernel: Kernel, count: int) -> int | None:
    """The axis that the batch seems to lie along, if it divides evenly."""
    job = kernel.jobs[0]
    if any(job.op in _IN_TURN for job in kernel.jobs):
        return None
    if job.op != "matmul":
        axis = next(iter(kernel.order), None)
        return None if axis is None or job.shape[axis] % count else axis
    x, y, *start = job.args
    if x.ndim > 2 and x.shape[0] > 1:
        return None if x.shape[0] % count else 0
    is_long = not start and count * math.prod(job.shape) <= x.size + y.size
    axis = _TERMS if is_long and x.shape[_TERMS] > x.shape[_ROWS] else _ROWS
    return None if x.shape[axis] % count or x.shape[axis] < count * _LEAST_ROWS else axis


def _pieces(kernel: Kernel, count: int) -> list[Kernel]:
    """`kernel` for one strip, then any that combine the strips' totals; or else `kernel` itself."""
    axis = _axis_to_cut(kernel, count)
    if axis is None:
        return [kernel]
    strip, combiners = Kernel(reduced=kernel.reduced), []
    for job in kernel.jobs:
        axes: list[int | None] = [axis] * len(job.args)
        if job.op == "matmul" and axis:
            axes[1] = _ROWS if axis == _TERMS else None
        args = [_cut(arg, a, count) for arg, a in zip(job.args, axes, strict=True)]
        is_total = axis == _TERMS or axis in (job.reduced or ())
        out = _cut(job.out, None if axis == _TERMS else axis, count)
        if is_total:
            out, combiner = _partial(out, count, "add" if job.op == "matmul" else job.op)
            combiners += [combiner] * (job in kernel.stored)
        shape = (args[0] if out is None else out).shape
        strip.jobs.append(replace(job, args=args, out=out, shape=shape))
        if job in kernel.stored:
            strip.stored.add(strip.jobs[-1])
            if not out.is_own_strip(count):
                return [kernel]
    return [strip, *combiners]


def _cut(tensor: Any, axis: int | None, count: int) -> Any:
    """The first strip of `tensor`, with the step to the next."""
    if not isinstance(tensor, Tensor) or axis is None:
        return tensor
    shape = list(tensor.shape)
    shape[axis] //= count
    return replace(tensor, shape=tuple(shape), step=shape[axis] * tensor.strides[axis])


def _partial(total: Tensor, count: int, op: str) -> tuple[Tensor, Kernel]:
    """Where a strip puts its part of `total`, which fills its buffer, and what combines them."""
    size = total.buffer.nbytes // total.dtype.itemsize
    parts = total.new((count, size))
    job = Job(op, [parts], total.view(parts.shape, (0, 1)), parts.shape, (0,))
    return replace(total, buffer=parts.buffer, step=size), Kernel([job], (0,), {job})
