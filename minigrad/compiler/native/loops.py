"""A kernel of elementwise jobs and reductions, as a nest of loops whose innermost is on vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.native.functions import COSTS, FUNCTIONS
from minigrad.compiler.native.llvm import Function, Pointer, Register, vector_of
from minigrad.compiler.native.plan import Kernel, reads_of
from minigrad.compiler.native.tensors import Job, Tensor

_LONGEST_RUN = 256  # terms that a lane adds up in float32; more are added in float64


class _Loop(NamedTuple):
    size: int
    axis: int  # of the axes that it has merged, the one whose strides it has
    is_reduced: bool


class Nest:
    """Writes the loops of `kernel` into `code`, for vectors of `width` bytes."""

    def __init__(self, kernel: Kernel, width: int) -> None:
        self.kernel, self.code = kernel, Function()
        self.reductions = [job for job in kernel.jobs if job.reduced]
        made = {
            job.out.buffer
            for job in kernel.jobs
            if job.out is not None and job not in kernel.stored
        }
        tensors = [t for job in kernel.jobs for t in [*reads_of(job), job.out] if t is not None]
        *self.outer, self.inner = _merged(
            kernel, [t for t in tensors if t.buffer not in made] or tensors
        )
        floats = [tensor.dtype.itemsize for tensor in tensors if tensor.dtype.kind == "f"]
        self.lanes = width // min(floats, default=4)
        cost = sum(COSTS.get(job.op, 1) for job in kernel.jobs) + 2
        # Wide vectors make LLVM interleave several registers, which hides each one's latency.
        if self.reductions and not self.inner.is_reduced and cost < 8:
            self.lanes *= 4
        elif cost < 64 and self.inner.size >= 4 * self.lanes:
            self.lanes *= 2
        self.code.work = cost * math.prod(kernel.jobs[0].shape) // (width // 4)
        self._is_outermost = kernel.jobs[0].op != "scatter"  # its tasks might write the same row

    def write(self) -> Function:
        kept = [loop for loop in self.outer if not loop.is_reduced]
        summed = [loop for loop in self.outer if loop.is_reduced]

        def along_rows(at: Any) -> None:
            self._is_outermost = False
            totals = self._nested(summed, at, self._starts(self.lanes), self._row)
            for job, total in zip(self.reductions, totals, strict=True):
                start = [self.code.constant(0, total.dtype)] * (job.op == "add")
                name = "vector.reduce.fadd" if job.op == "add" else "vector.reduce.fmaximum"
                self._store(job, at, self.code.intrinsic(name, 0, [*start, total]))

        def down_columns(at: Any, lanes: int) -> None:
            self._is_outermost = False
            totals = self._nested(
                summed, at, self._starts(lanes), lambda at, *totals: self._step(at, lanes, *totals)
            )
            for job, total in zip(self.reductions, totals, strict=True):
                self._store(job, at, total)

        if self.inner.is_reduced:
            self._nested(kept, [], [], along_rows)
        else:
            self._nested(kept, [], [], lambda at: self._vectors(at, [], down_columns))
        return self.code

    def _counted(self, count: int, body: Callable[..., Any], carried: list[Register]) -> Any:
        """A loop. The outermost is the one that threads share out."""
        if self._is_outermost:
            self._is_outermost, self.code.tasks = False, count
            return self.code.loop(self.code.first, self.code.end, body, carried)
        return self.code.loop(0, count, body, carried) if count > 1 else body(0, *carried) or []

    def _nested(self, loops: list[_Loop], at: Any, carried: Any, body: Callable[..., Any]) -> Any:
        if not loops:
            return body(at, *carried) or []
        (size, axis, _), *rest = loops
        return self._counted(
            size, lambda i, *carried: self._nested(rest, [*at, (i, axis)], carried, body), carried
        )

    def _vectors(self, at: Any, carried: Any, body: Callable[..., Any]) -> Any:
        """The inner loop: whole vectors, and then a shorter one for what is left."""
        whole, left = divmod(self.inner.size, self.lanes)
        is_shared, axis = self._is_outermost and whole > 0, self.inner.axis

        def rest() -> Any:
            return body([*at, (whole * self.lanes, axis)], left, *carried) or []

        if whole:
            carried = self._counted(
                whole, lambda i, *c: body([*at, (i * self.lanes, axis)], self.lanes, *c), carried
            )
        if left and is_shared:
            return self.code.branch(self.code.end == whole, rest)
        return rest() if left else carried

    def _row(self, at: Any, *totals: Register) -> Any:
        return self._vectors(at, list(totals), self._step)

    def _starts(self, lanes: int) -> list[Register]:
        shape, starts = self.kernel.jobs[0].shape, []
        run = math.prod(shape[axis] for axis in self.kernel.reduced or ())
        is_long = run > _LONGEST_RUN * (
            min(self.lanes, self.inner.size) if self.inner.is_reduced else 1
        )
        for job in self.reductions:
            dtype = np.dtype(np.float64) if is_long and job.op == "add" else job.args[0].dtype
            starts.append(self.code.constant(_identity(job), dtype, lanes))
        return starts

    def _step(self, at: Any, lanes: int, *totals: Register) -> list[Register]:
        """All the jobs, on one vector."""
        registers: dict[Any, Register] = {}
        new_totals: list[Register] = []
        troubles = []

        def get(arg: Any) -> Register:
            if not isinstance(arg, Tensor):
                return self.code.constant(arg, arg.dtype, lanes)
            if arg.place not in registers:
                registers[arg.place] = self._pointer(arg, at).load(lanes, self._stride(arg))
            return registers[arg.place]

        for job in self.kernel.jobs:
            if job.reduced:
                total = totals[len(new_totals)]
                part = get(job.args[0]).astype(total.dtype)
                if lanes < total.lanes:
                    picks = [min(lane, lanes) for lane in range(total.lanes)]
                    part = part.shuffled(part.like(_identity(job)), picks)
                new_totals.append(FUNCTIONS[job.op](total, part))
            elif job.out is None:
                troubles.append(get(job.args[0]) == 0)
            elif job.op == "scatter":
                self._scatter(job, at, get(job.args[0]))
            else:
                if job.op == "gather":
                    value = self._gather(job, at, lanes)
                elif job.op == "cast":
                    value = get(job.args[0]).astype(job.out.dtype)
                else:
                    value = FUNCTIONS[job.op](*map(get, job.args))
                registers[job.out.place] = value
                self._store(job, at, value)
        for trouble in troubles:
            anywhere = self.code.intrinsic("vector.reduce.or", 0, [trouble])
            self.code.branch(anywhere, lambda: self.code.lines.append("store i64 1, ptr %flag"))
        return new_totals

    def _rows(self, job: Job, table: Tensor, at: Any, lanes: int) -> list[Pointer]:
        """Where an index points: one place if the vector lies along a row, else one per lane."""
        picks, stride = job.args[1], self._stride(job.args[1])
        return [
            self._pointer(table, at).at(
                (self._pointer(picks, at).at((lane, stride)).load(), job.options["step"]),
                (lane, self._stride(table)),
            )
            for lane in range(lanes if stride else 1)
        ]

    def _gather(self, job: Job, at: Any, lanes: int) -> Register:
        rows = self._rows(job, job.args[0], at, lanes)
        if len(rows) == 1:
            return rows[0].load(lanes, self._stride(job.args[0]))
        return vector_of([row.load() for row in rows])

    def _scatter(self, job: Job, at: Any, values: Register) -> None:
        assert job.out is not None
        rows, stride = self._rows(job, job.out, at, values.lanes), self._stride(job.out)
        if len(rows) == 1 and stride:
            return rows[0].store(rows[0].load(values.lanes, stride) + values, stride)
        for lane in range(values.lanes):
            row = rows[lane % len(rows)]
            row.store(row.load() + values.lane(lane))
        return None

    def _store(self, job: Job, at: Any, value: Register) -> None:
        if job in self.kernel.stored and job.out is not None:
            self._pointer(job.out, at).store(value.astype(job.out.dtype), self._stride(job.out))

    def _pointer(self, tensor: Tensor, at: Any) -> Pointer:
        strides = (*tensor.strides, 0)
        return self.code.pointer(tensor).at(*[(index, strides[axis]) for index, axis in at])

    def _stride(self, tensor: Tensor) -> int:
        return (*tensor.strides, 0)[self.inner.axis]


def _identity(job: Job) -> float:
    return 0 if job.op == "add" else -math.inf


def _merged(kernel: Kernel, tensors: list[Tensor]) -> list[_Loop]:
    """The loops, with neighbours made one wherever every tensor runs straight through both."""
    shape = kernel.jobs[0].shape
    loops: list[_Loop] = []
    for axis in kernel.order:
        loop = _Loop(shape[axis], axis, axis in (kernel.reduced or ()))
        if (
            loops
            and loops[-1].is_reduced == loop.is_reduced
            and all(t.strides[loops[-1].axis] == t.strides[axis] * loop.size for t in tensors)
        ):
            loop = loop._replace(size=loop.size * loops.pop().size)
        loops.append(loop)
    return loops or [_Loop(1, -1, False)]
