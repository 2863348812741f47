"""Building kernels, and running lists of them on a crew of threads."""

from __future__ import annotations

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from minigrad.compiler.native.llvm import Function
from minigrad.kernels.threads import get_num_threads

_WORTH_SHARING = 60_000  # cycles
_SPINS = 40_000  # of a helper with nothing to do, before it sleeps: about a millisecond
_MOST_POINTERS = 256
_PAUSE = "call void @llvm.x86.sse2.pause()" if platform.machine() in ("x86_64", "AMD64") else ""

# A step is: its kernel, its tasks, the most threads that are worth it, and how many pointers it
# takes; then for each, a slot of the table, an offset, and how that grows with the strip and with
# the thread. The table is a Python list of arrays, and the slot -1 is for a plain number.
# `strips` is the kernel of a chain. It is given the table, the chain's steps, the number of strips
# and a count of those taken, and its first task tells one thread from another.
# The board is: parts not yet taken, parts done, and the kernel, pointers, tasks and parts.
_DRIVER = f"""
declare void @llvm.x86.sse2.pause()

define internal i1 @take_part(ptr %board) {{
  %left = load atomic i64, ptr %board monotonic, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %claim, label %none
claim:
  %less = sub i64 %left, 1
  %swap = cmpxchg ptr %board, i64 %left, i64 %less acquire monotonic
  %won = extractvalue {{i64, i1}} %swap, 1
  br i1 %won, label %work, label %none
work:
  call void @do_part(ptr %board, i64 %left)
  %done = getelementptr i64, ptr %board, i64 16
  atomicrmw add ptr %done, i64 1 release
  ret i1 1
none:
  {_PAUSE}
  ret i1 0
}}

define internal void @do_part(ptr %board, i64 %part) {{
  %at = getelementptr i64, ptr %board, i64 1
  %job = load {{ptr, ptr, i64, i64}}, ptr %at
  %kernel = extractvalue {{ptr, ptr, i64, i64}} %job, 0
  %pointers = extractvalue {{ptr, ptr, i64, i64}} %job, 1
  %tasks = extractvalue {{ptr, ptr, i64, i64}} %job, 2
  %parts = extractvalue {{ptr, ptr, i64, i64}} %job, 3
  %low = mul i64 %tasks, %part
  %high = add i64 %low, %tasks
  %first = udiv i64 %low, %parts
  %end = udiv i64 %high, %parts
  call void %kernel(ptr %pointers, i64 %first, i64 %end)
  ret void
}}

define void @help(ptr %board) {{
entry:
  br label %look
look:
  %idle = phi i64 [0, %entry], [%next, %look]
  %worked = call i1 @take_part(ptr %board)
  %more = add i64 %idle, 1
  %next = select i1 %worked, i64 0, i64 %more
  %bored = icmp sgt i64 %next, {_SPINS}
  br i1 %bored, label %leave, label %look
leave:
  ret void
}}

define void @strips(ptr %pointers, i64 %thread, i64 %end) {{
entry:
  %given = getelementptr ptr, ptr %pointers, i64 1
  %chain = load {{ptr, ptr, i64}}, ptr %given
  %table = extractvalue {{ptr, ptr, i64}} %chain, 0
  %steps = extractvalue {{ptr, ptr, i64}} %chain, 1
  %count = extractvalue {{ptr, ptr, i64}} %chain, 2
  %taken = getelementptr ptr, ptr %pointers, i64 4
  br label %claim
claim:
  %strip = atomicrmw add ptr %taken, i64 1 monotonic
  %any = icmp slt i64 %strip, %count
  br i1 %any, label %work, label %leave
work:
  call i64 @walk(ptr %table, ptr %steps, ptr null, i64 1, i64 %strip, i64 %thread)
  br label %claim
leave:
  ret void
}}

define i64 @run(ptr %table, ptr %steps, ptr %board, i64 %threads) {{
  %raised = call i64 @walk(ptr %table, ptr %steps, ptr %board, i64 %threads, i64 0, i64 0)
  ret i64 %raised
}}

define internal i64 @walk(
  ptr %table, ptr %steps, ptr %board, i64 %threads, i64 %strip, i64 %thread
) {{
entry:
  %pointers = alloca ptr, i64 {_MOST_POINTERS}
  %items.at = getelementptr i8, ptr %table, i64 {object.__basicsize__ + 8}
  %items = load ptr, ptr %items.at
  br label %step
step:
  %here = phi ptr [%steps, %entry], [%cursor.next, %check]
  %head = load {{ptr, i64, i64, i64}}, ptr %here
  %kernel = extractvalue {{ptr, i64, i64, i64}} %head, 0
  %tasks = extractvalue {{ptr, i64, i64, i64}} %head, 1
  %worth = extractvalue {{ptr, i64, i64, i64}} %head, 2
  %count = extractvalue {{ptr, i64, i64, i64}} %head, 3
  %list = getelementptr i64, ptr %here, i64 4
  %ended = icmp eq ptr %kernel, null
  br i1 %ended, label %good, label %address
address:
  %n = phi i64 [0, %step], [%n.next, %address]
  %cursor = phi ptr [%list, %step], [%cursor.next, %address]
  %where = load [4 x i64], ptr %cursor
  %slot = extractvalue [4 x i64] %where, 0
  %start = extractvalue [4 x i64] %where, 1
  %per.strip = extractvalue [4 x i64] %where, 2
  %per.thread = extractvalue [4 x i64] %where, 3
  %for.strip = mul i64 %per.strip, %strip
  %for.thread = mul i64 %per.thread, %thread
  %moved = add i64 %for.strip, %for.thread
  %offset = add i64 %start, %moved
  %is.number = icmp slt i64 %slot, 0
  %some.slot = select i1 %is.number, i64 0, i64 %slot
  %item.at = getelementptr ptr, ptr %items, i64 %some.slot
  %item = load ptr, ptr %item.at
  %data.at = getelementptr i8, ptr %item, i64 {object.__basicsize__}
  %data = load ptr, ptr %data.at
  %base = select i1 %is.number, ptr null, ptr %data
  %pointer = getelementptr i8, ptr %base, i64 %offset
  %to = getelementptr ptr, ptr %pointers, i64 %n
  store ptr %pointer, ptr %to
  %n.next = add i64 %n, 1
  %cursor.next = getelementptr i64, ptr %cursor, i64 4
  %again = icmp slt i64 %n.next, %count
  br i1 %again, label %address, label %launch
launch:
  %fewer = icmp slt i64 %worth, %threads
  %parts = select i1 %fewer, i64 %worth, i64 %threads
  %alone = icmp sle i64 %parts, 1
  br i1 %alone, label %direct, label %share
direct:
  call void %kernel(ptr %pointers, i64 0, i64 %tasks)
  br label %check
share:
  %job0 = insertvalue {{ptr, ptr, i64, i64}} poison, ptr %kernel, 0
  %job1 = insertvalue {{ptr, ptr, i64, i64}} %job0, ptr %pointers, 1
  %job2 = insertvalue {{ptr, ptr, i64, i64}} %job1, i64 %tasks, 2
  %job3 = insertvalue {{ptr, ptr, i64, i64}} %job2, i64 %parts, 3
  %job.at = getelementptr i64, ptr %board, i64 1
  store {{ptr, ptr, i64, i64}} %job3, ptr %job.at
  %done.at = getelementptr i64, ptr %board, i64 16
  store atomic i64 1, ptr %done.at monotonic, align 8
  %others = sub i64 %parts, 1
  store atomic i64 %others, ptr %board release, align 8
  call void @do_part(ptr %board, i64 0)
  br label %wait
wait:
  %done = load atomic i64, ptr %done.at acquire, align 8
  %all = icmp eq i64 %done, %parts
  br i1 %all, label %check, label %join
join:
  call i1 @take_part(ptr %board)
  br label %wait
check:
  %flag = load ptr, ptr %pointers
  %raised = load atomic i64, ptr %flag monotonic, align 8
  %fine = icmp eq i64 %raised, 0
  br i1 %fine, label %step, label %bad
bad:
  ret i64 1
good:
  ret i64 0
}}
"""


@cache
def _cpu() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def vector_bytes() -> int:
    """The width of this CPU's vector registers."""
    features = _cpu()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def _new_machine() -> Any:
    return llvm.Target.from_default_triple().create_target_machine(*_cpu(), 2, jit=True)


# One that has generated code holds 0.7 MB of tables, so the engines do not use their own.
_generator = cache(_new_machine)


def _built(text: str) -> Any:
    """Machine code, which lasts as long as the result. The text needs no optimiser."""
    generator = _generator()
    module = llvm.parse_assembly(text)
    module.data_layout = str(generator.target_data)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(generator.emit_object(module)))
    engine.finalize_object()
    return engine


@cache
def _driver() -> tuple[Any, Any, Any]:
    engine, pointer, number = _built(_DRIVER), ctypes.c_void_p, ctypes.c_int64
    run = ctypes.CFUNCTYPE(number, ctypes.py_object, pointer, pointer, number)
    serve = ctypes.CFUNCTYPE(None, pointer)
    return (
        run(engine.get_function_address("run")),
        serve(engine.get_function_address("help")),
        engine,
    )


class _Crew:
    """Helpers that wait for work in native code, since waking one takes as long as a kernel."""

    def __init__(self) -> None:
        self.board = np.zeros(32, np.int64)
        self.address, self.lock = self.board.ctypes.data, threading.Lock()
        self._sleepers: list[threading.Lock] = []
        self._size = 0

    def ready(self, helpers: int) -> None:
        """Have `helpers` looking at the board. The caller does whatever they do not take."""
        while self._size < helpers:
            try:
                threading.Thread(target=self._help, name="minigrad", daemon=True).start()
            except RuntimeError:  # there are no threads to be had
                break
            self._size += 1
        while self._size - len(self._sleepers) < helpers and self._sleepers:
            self._sleepers.pop().release()

    def _help(self) -> None:
        bed = threading.Lock()
        bed.acquire()
        while True:
            _driver()[1](self.address)
            self._sleepers.append(bed)
            bed.acquire()


_crew = cache(_Crew)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_crew.cache_clear)


@lru_cache(256)
def _builds_of(text: str) -> list[tuple[int, Any]]:
    """The address of a recent kernel, with the engine that holds it. Threads may each add one."""
    return []


class Library:
    """The machine code of some kernels. Those with the same text share it, across programs too."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._builds = {text: _builds_of(text) for text in dict.fromkeys(f.text for f in functions)}
        new = {f"k{n}": text for n, text in enumerate(self._builds) if not self._builds[text]}
        if not new:
            return
        lines = sorted({line for function in functions for line in function.declarations})
        lines += [f"define void @{name}{text}" for name, text in new.items()]
        lines.append(
            f'attributes #0 = {{nounwind "min-legal-vector-width"="{8 * vector_bytes()}"}}'
        )
        engine = _built("\n".join(lines))
        for name, text in new.items():
            self._builds[text].append((engine.get_function_address(name), engine))

    def runner(
        self, chains: Sequence[tuple[list[Function], int]], table: list[Any]
    ) -> Callable[[], int]:
        """A function that runs kernels in turn, and returns 1 if one of them gave up.

        They come in chains, each with its number of strips. One that is not cut is one kernel.
        """
        steps, inner = [], []
        for functions, strips in chains:
            own = [self._step(function) for function in functions]
            if strips > 1:
                inner.append(_packed(own))
                given = [(-1, n, 0, 0) for n in (id(table), inner[-1].ctypes.data, strips, 0)]
                work = strips * sum(function.work for function in functions)
                own = [_step(_driver()[2].get_function_address("strips"), strips, work, given)]
            steps += own
        packed, drive, most = _packed(steps), _driver()[0], max(1, *[step[2] for step in steps])
        address, flag = packed.ctypes.data, table[0][:8].view(np.int64).data

        def run(kept: Any = (self, packed, inner)) -> int:
            flag[0] = 0
            if most == 1 or not (crew := _crew()).lock.acquire(blocking=False):
                return drive(table, address, None, 1)
            try:
                crew.ready((threads := min(most, get_num_threads())) - 1)
                return drive(table, address, crew.address, threads)
            finally:
                crew.lock.release()

        return run

    def _step(self, function: Function) -> list[int]:
        pointers = []
        for tensor in function.tensors:
            buffer, size = tensor.buffer, tensor.dtype.itemsize
            steps = (0, tensor.step * size) if buffer.is_passing else (tensor.step * size, 0)
            pointers.append((buffer.slot, buffer.start + tensor.offset * size, *steps))
        address, _ = self._builds[function.text][0]
        return _step(address, function.tasks, function.work, pointers)


def _step(address: int, tasks: int, work: int, pointers: Sequence[Sequence[int]]) -> list[int]:
    head = [address, tasks, min(tasks, 2 * work // _WORTH_SHARING), len(pointers) + 1]
    return head + [number for pointer in [(0, 0, 0, 0), *pointers] for number in pointer]


def _packed(steps: list[list[int]]) -> Any:
    return np.array([number for step in [*steps, [0] * 4] for number in step], np.int64)
