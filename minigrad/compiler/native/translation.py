"""From a program to a function that runs it: native kernels, with Python between where needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from minigrad.compiler import flat
from minigrad.compiler.native import lowering, plan, runtime, strips, updates
from minigrad.compiler.native.loops import Nest
from minigrad.compiler.native.products import Product
from minigrad.compiler.native.tensors import (
    Buffer,
    Job,
    Tensor,
    Unsupported,
    dense_strides,
    is_supported,
)
from minigrad.compiler.program import Node, Program, Value, compact
from minigrad.compiler.script import Script


class GaveUp(Exception):
    """Native code met something that it was not built for."""


def replayer(program: Program) -> Callable[..., Any] | None:
    """A function from the program's inputs to its outputs, or None if nothing in it is native."""
    if any(v.offset is None for node in program.body for v in node.results):
        return None  # a view that moves from call to call could not be followed through the arena
    return _Translation(program).function()


class _Translation:
    def __init__(self, program: Program) -> None:
        self.program, self.script = program, Script()
        self.jobs: list[Job] = []
        self.table: list[Any] = [None]  # the arena, then the other arrays that kernels use
        self.tensors: dict[Value, Tensor] = {}
        self.in_python: dict[Value, Buffer] = {}  # what Python makes, with the slot it may go in
        self.fresh: list[str] = []  # the lines that make the outputs' arrays
        for value in program.inputs:
            self._from_python(value)
        for node in program.body:
            self._node(node)
        self._updates()

    # From nodes to jobs

    def _node(self, node: Node) -> None:
        if node.results and all(value.root is not value for value in node.results):
            return  # a view is only another way to look at its root
        start = len(self.jobs)
        try:
            if type(node.out) is tuple or (node.out and node.out.floats is not None):
                raise Unsupported
            made = lowering.lowered(node, self._argument)
            if node.out is not None:
                self._bind(node.out, made, start)
        except Unsupported:
            del self.jobs[start:]
            self._python(node.reads, node.results, lambda: self._statements(node))

    def _updates(self) -> None:
        self.jobs.append(Job("python", [], None, (), options={"lines": None}))
        self.jobs.append(Job("barrier", [], None, ()))
        counts, kernels = Counter(node.args[0] for node in self.program.updates), []
        for node in self.program.updates:
            start, lines = len(self.jobs), list[str]()
            try:
                if counts[node.args[0]] > 1:
                    raise Unsupported
                updates.lower(node, self._argument, self._supplier(node, lines))
                kernels += self.jobs[start:]
                del self.jobs[start:]
                self._python([], [], lines.copy)
            except Unsupported:
                del self.jobs[start:]
                self._python(node.reads, [], lambda node=node: self._update(node))  # type: ignore[misc]
        self.jobs += [Job("barrier", [], None, ()), *kernels]

    def _supplier(self, node: Node, lines: list[str]) -> Callable[..., list[Tensor]]:
        def supply(function: Any, *shapes: tuple[int, ...]) -> list[Tensor]:
            """Tensors for the arrays that `function(weights, state, options)` gives each call."""
            weights, buffers = node.args[0], [self._slot() for _ in shapes]
            targets = "".join(f"table[{buffer.slot}], " for buffer in buffers)
            given = self.script.listed([weights, *node.args[2:4]])
            lines.append(f"{targets}= {self.script.refer(function)}({given})")
            pairs = zip(buffers, shapes, strict=True)
            return [Tensor(self.jobs, b, weights.dtype, s, dense_strides(s)) for b, s in pairs]

        return supply

    def _argument(self, leaf: Any, as_tensor: bool = False) -> Any:
        """A Value as a tensor; or if it is one constant number, as that."""
        if type(leaf) is not Value:
            return leaf
        if not (is_supported(leaf.dtype) and leaf.size and leaf.kind not in (int, bool)):
            raise Unsupported
        if leaf.constant is not None and compact(leaf.constant).size == 1 and not as_tensor:
            return compact(leaf.constant).reshape(())[()]
        if leaf.root not in self.tensors:
            if leaf.root.constant is None:
                raise Unsupported
            self.tensors[leaf.root] = self._laid_over(
                Buffer(0, -1, constant=leaf.root.constant), leaf.root
            )
        root, size = self.tensors[leaf.root], leaf.dtype.itemsize
        return root.view(leaf.shape, _strides_of(leaf), (leaf.offset or 0) // size)

    def _bind(self, value: Value, made: Tensor, start: int) -> None:
        """Have `value` be `made`, in the layout that the views of `value` count on."""
        strides = _strides_of(value)
        is_dense = strides == dense_strides(value.shape, strides)
        if not (is_dense and is_supported(value.dtype) and value.size and isinstance(made, Tensor)):
            raise Unsupported
        made = made.astype(value.dtype)
        fits = made.size == value.size and made.ndim != len(value.shape)
        made = made.reshape(*value.shape) if fits else made.broadcast_to(value.shape)
        is_new = any(
            job.out is not None and job.out.buffer is made.buffer for job in self.jobs[start:]
        )
        is_whole = made.buffer.nbytes == value.size * value.dtype.itemsize
        if not (made.strides == strides and is_new and is_whole):
            made = made.copy(strides)
        self.tensors[value] = made
        if value in self.program.outputs:
            made.buffer.slot = self._slot().slot
            outline = f"{value.shape}, {self.script.refer(value.dtype)}"
            if strides == dense_strides(value.shape):
                array = f"np.empty({outline})"
            else:
                array = f"np.ndarray({outline}, strides={value.strides})"
            self.fresh.append(f"table[{made.buffer.slot}] = {array}")

    def _slot(self, array: Any = None) -> Buffer:
        self.table.append(array)
        return Buffer(0, len(self.table) - 1)

    def _laid_over(self, buffer: Buffer, value: Value) -> Tensor:
        tensor = Tensor(self.jobs, buffer, value.dtype, (), ())
        return tensor.view(value.shape, _strides_of(value))

    def _from_python(self, value: Value) -> Tensor:
        self.in_python[value] = self._slot()
        self.tensors[value] = self._laid_over(self.in_python[value], value)
        return self.tensors[value]

    def _python(self, reads: Any, results: Any, lines: Callable[[], list[str]]) -> None:
        tensors = [self.tensors[value.root] for value in reads if value.root in self.tensors]
        made = [self._from_python(value) for value in results]
        options = {"lines": lines, "results": made, "values": results}
        self.jobs.append(Job("python", tensors, None, (), options=options))

    # From jobs to a function

    def function(self) -> Callable[..., Any] | None:
        script, chains = self.script, strips.chained(plan.fused(plan.useful(self.jobs)))
        width = runtime.vector_bytes()
        written = {
            kernel: (Product(job, width) if job.op == "matmul" else Nest(kernel, width)).write()
            for chain in chains
            for kernel in chain.kernels
            if (job := kernel.jobs[0]).op != "python"
        }
        if not written:
            return None
        memory = np.zeros(plan.allocate(chains) + 64, np.uint8)
        self.table[0] = memory[-memory.ctypes.data % 64 :]
        self.used = {t.buffer for function in written.values() for t in function.tensors}
        for buffer in self.used:
            if buffer.constant is not None:
                buffer.slot = self._slot(buffer.constant).slot
        self.named: set[Value] = set(self.in_python)
        library = runtime.Library(list(written.values()))
        idle = self.table.copy()
        script.objects["table"] = self.table

        lines = self._into_table(self.program.inputs) + self.fresh
        steps = [
            plan.Chain(run, count)
            for kernels, count in chains
            for run in ([kernels] if count > 1 else [[kernel] for kernel in kernels])
        ]
        for is_native, run in groupby(steps, lambda step: step.kernels[0] in written):
            if is_native:
                functions = [([written[k] for k in kernels], count) for kernels, count in run]
                runner = library.runner(functions, self.table)
                lines.append(f"if {script.refer(runner)}(): raise {script.refer(GaveUp)}")
                continue
            for (kernel,), _ in run:
                options = kernel.jobs[0].options
                if options["lines"] is None:  # the end of the body
                    flat.guarded(script, lines)
                    lines = []
                else:
                    lines += options["lines"]() + self._into_table(options["values"])
        lines += self._named(self.program.outputs)
        lines.append(f"return ({script.listed(self.program.outputs)})")
        # An array that stayed in the table would look shared, and be copied before its next update.
        inside = [f"    {line}" for line in script.lines + lines]
        script.lines = ["try:", *inside, "finally:", f"    table[:] = {script.refer(idle)}"]
        return script.function(script.listed(self.program.inputs))

    def _into_table(self, values: Any) -> list[str]:
        lines = []
        for value in values:
            if (buffer := self.in_python[value]) in self.used:
                name = self.script.text(value)
                if value.node is not None and value.is_array:
                    outline = self.script.refer((value.shape, value.dtype, _strides_of(value)))
                    lines.append(f"{self.script.refer(_check_layout)}({name}, {outline})")
                lines.append(
                    f"table[{buffer.slot}] = {name if value.is_array else f'np.asarray({name})'}"
                )
        return lines

    def _statements(self, node: Node) -> list[str]:
        own = flat.with_error_states([(node, flat.statements(self.script, node, []))])
        return self._named(node.reads) + own

    def _update(self, node: Node) -> list[str]:
        return [*self._named(node.reads), flat.update(self.script, node)]

    def _named(self, values: list[Value]) -> list[str]:
        """The lines that give Python an array for each of `values`."""
        lines = []
        for value in values:
            if value.constant is not None or value in self.named:
                continue
            self.named.add(value)
            if value.root is not value:
                assert value.node is not None
                lines += self._statements(value.node)
                continue
            buffer = self.tensors[value].buffer
            array = f"table[{buffer.slot}]"
            if not buffer.slot:
                window = np.ndarray(
                    value.shape, value.dtype, self.table[0], buffer.start, value.strides
                )
                array = self.script.refer(window)
            lines.append(f"{self.script.text(value)} = {array}{'' if value.is_array else '[()]'}")
        return lines


def _strides_of(array: Any) -> tuple[int, ...]:
    pairs = zip(array.strides, array.shape, strict=True)
    return tuple([stride // array.dtype.itemsize if size > 1 else 0 for stride, size in pairs])


def _check_layout(array: Any, outline: Any) -> None:
    if (array.shape, array.dtype, _strides_of(array)) != outline:
        raise GaveUp
