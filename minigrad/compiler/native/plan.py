"""Fusing jobs into kernels, and giving their buffers places in one arena."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from minigrad.compiler.native.tensors import Buffer, Job, Tensor

_MOST_JOBS = 48  # in a kernel: more would only spill registers, and take longer to build
_SMALL = 4096  # elements: they stay in cache, so the order of the loops hardly matters
_ALONE = ("python", "matmul", "scatter")
ARENA_START = 64  # the flag that says a call has given up comes first


@dataclass(eq=False)
class Kernel:
    """Jobs of one shape that share a nest of loops."""

    jobs: list[Job] = field(default_factory=list)
    reduced: tuple[int, ...] | None = None
    stored: set[Job] = field(default_factory=set)  # the others' results live in registers alone

    @property
    def order(self) -> list[int]:
        """The axes that have a loop, outermost first: the order of the first job's memory."""
        return order_of(self.jobs[0])

    def accepts(self, job: Job) -> bool:
        """Whether `job` could join without making the loops worse."""
        first = self.jobs[0]
        if job.shape != first.shape or job.op in _ALONE or first.op in _ALONE:
            return False
        axes = job.reduced or self.reduced
        if len(self.jobs) >= _MOST_JOBS or self.reduced not in (None, axes):
            return False
        if math.prod(job.shape) <= _SMALL:
            return True
        order = self.order
        by_rows = not axes or (order[-1] in axes and order[0] not in axes)
        return order_of(job) == order and (by_rows or bool(job.reduced and first.reduced))


class Chain(NamedTuple):
    """Kernels that run in turn: once, or for each of several strips."""

    kernels: list[Kernel]
    strips: int = 1


def order_of(job: Job) -> list[int]:
    """The axes of `job` from the largest stride down. One that is only repeated goes outside."""
    model = job.args[0] if job.reduced or job.out is None or job.op == "scatter" else job.out
    strides = (model if isinstance(model, Tensor) else job.args[-1]).strides
    axes = [axis for axis, size in enumerate(job.shape) if size > 1]
    return sorted(axes, key=lambda axis: -abs(strides[axis] or math.inf))


def reads_of(job: Job) -> list[Tensor]:
    """The tensors that `job` reads."""
    tensors = [arg for arg in job.args if isinstance(arg, Tensor)]
    return [*tensors, job.out] if job.op == "scatter" and job.out is not None else tensors


def writes_of(job: Job) -> list[Tensor]:
    """The tensors that `job` writes."""
    return job.options.get("results", []) if job.out is None else [job.out]


def useful(jobs: list[Job]) -> list[Job]:
    """The jobs whose work can be seen from outside the arena."""
    wanted: set[Buffer] = set()
    found = []
    for job in reversed(jobs):
        if job.out is None or job.out.buffer.slot or job.out.buffer in wanted:
            wanted.update(tensor.buffer for tensor in reads_of(job))
            found.append(job)
    return found[::-1]


def fused(jobs: list[Job]) -> list[Kernel]:
    """Put each job in the kernel that makes its last input, where that can be done."""
    kernels: list[Kernel] = []
    home: dict[Job, int] = {}
    writers: dict[Buffer, list[Job]] = defaultdict(list)
    readers: dict[Buffer, list[tuple[Job, Tensor]]] = defaultdict(list)
    floor = 0

    def after(earlier: Job, theirs: Any, job: Job, ours: Tensor) -> int:
        """Two jobs may share a kernel if each index touches the same element in both."""
        in_step = theirs is not None and theirs.place == ours.place and not earlier.reduced
        looks_up = job.op == "gather" or (earlier.op == "gather" and theirs is not earlier.out)
        return home[earlier] + (looks_up or not in_step)

    for job in jobs:
        if job.op == "barrier":
            floor = len(kernels)
            continue
        reads, writes = reads_of(job), writes_of(job)
        limits = [floor]
        for tensor in reads + ([] if job.is_apart else writes):
            limits += [after(w, w.out, job, tensor) for w in writers[tensor.buffer]]
        for tensor in writes:
            limits += [after(r, seen, job, tensor) for r, seen in readers[tensor.buffer]]
        earliest = max(limits)
        nearby = range(len(kernels) - 1, max(earliest, len(kernels) - 4), -1)
        options = [earliest] * (earliest < len(kernels) and len(limits) > 1) + [*nearby]
        home[job] = next((n for n in options if kernels[n].accepts(job)), len(kernels))
        if home[job] == len(kernels):
            kernels.append(Kernel())
        kernel = kernels[home[job]]
        kernel.jobs.append(job)
        kernel.reduced = kernel.reduced or job.reduced
        for tensor in reads:
            readers[tensor.buffer].append((job, tensor))
            for writer in writers[tensor.buffer]:
                if home[writer] != home[job]:
                    kernels[home[writer]].stored.add(writer)
        for tensor in writes:
            writers[tensor.buffer].append(job)
            if tensor.buffer.slot or job.op in _ALONE:
                kernel.stored.add(job)
    return kernels


def allocate(chains: list[Chain]) -> int:
    """Give each buffer of the arena a start, and return its size. Dead buffers are reused."""
    spans: dict[Buffer, list[tuple[int, int]]] = {}  # the chain and kernel of its first, last use
    shared: set[tuple[Buffer, int]] = set()  # in that chain, several strips read the same part
    for place, (kernels, strips) in enumerate(chains):
        for number, kernel in enumerate(kernels):
            made = {t.buffer for j in kernel.jobs if j not in kernel.stored for t in writes_of(j)}
            for job in kernel.jobs:
                tensors = [t for t in reads_of(job) if t.buffer in spans or t.buffer not in made]
                for tensor in tensors + (writes_of(job) if job in kernel.stored else []):
                    if not tensor.buffer.slot:
                        spans.setdefault(tensor.buffer, [(place, number)] * 2)[1] = place, number
                    if strips > 1 and not tensor.is_own_strip(strips):
                        shared.add((tensor.buffer, place))

    def is_done(old: Buffer, new: Buffer) -> bool:
        """Strips get through a chain at their own pace, so there the two must be cut alike."""
        last, first = spans[old][1], spans[new][0]
        if last[0] != first[0] or chains[last[0]].strips == 1:
            return last < first
        alike = (old.nbytes, old.is_passing) == (new.nbytes, new.is_passing)
        return last < first and alike and (old, last[0]) not in shared

    end = ARENA_START
    blocks: dict[Buffer, int] = {}  # the size of each, by its latest tenant
    for buffer, (first, last) in spans.items():
        buffer.is_passing = first[0] == last[0] and chains[first[0]].strips > 1
        least, most = buffer.nbytes, 4 * buffer.nbytes + 128
        free = [
            old for old, size in blocks.items() if least <= size <= most and is_done(old, buffer)
        ]
        if free:
            old = max(free, key=lambda old: spans[old][1])  # the likeliest to be in cache
            buffer.start, blocks[buffer] = old.start, blocks.pop(old)
        else:
            # An odd number of cache lines, so that like buffers do not compete for the same ones.
            buffer.start, blocks[buffer] = end, (-(-buffer.nbytes // 64) | 1) * 64
            end += blocks[buffer]
    return end
