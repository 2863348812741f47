"""The one thread pool, which shares out the blocks of large arrays.

Blocks are cut by size alone, never by the number of threads, so results do not depend on it.
"""

from __future__ import annotations

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

BLOCK = 1 << 17  # elements: temporaries stay in cache, and threads seldom wait for the GIL
_WORTH_SHARING = 1 << 18  # elements: below this, waking a thread costs more than it saves

_wanted: int | None = None
_pool: ThreadPoolExecutor | None = None
_lock = threading.Lock()


def set_num_threads(n: int) -> None:
    """Let minigrad's kernels use up to `n` threads. Matrix products use BLAS's own threads.

    The default is MINIGRAD_NUM_THREADS, or else every CPU that the process may run on.
    """
    global _wanted
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"set_num_threads: expected an integer, got {n!r}")
    if n < 1:
        raise ValueError(f"set_num_threads: expected at least 1, got {n}")
    _wanted = int(n)


def get_num_threads() -> int:
    """How many threads minigrad's kernels may use: never more than the process has CPUs."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if _wanted is not None:
        return min(_wanted, cpus)
    setting = os.environ.get("MINIGRAD_NUM_THREADS", "").strip() or str(cpus)
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"MINIGRAD_NUM_THREADS must be a whole number from 1 up, not {setting!r}")
    return min(int(setting), cpus)


def _forget_pool() -> None:
    global _pool, _lock
    _pool, _lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)  # a child has none of its parent's threads


def _start_helpers(task: Callable[[], None], count: int) -> list[Future[None]]:
    global _pool
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    helpers = []
    with _lock:
        try:
            _pool = _pool or ThreadPoolExecutor(os.cpu_count(), "minigrad")
            for _ in range(count):  # the copied context carries np.errstate
                helpers.append(_pool.submit(contextvars.copy_context().run, task))
        except RuntimeError:  # there are no threads to be had, so the caller does all the work
            _pool = None
    return helpers


def even_slices(length: int, count: int) -> list[slice]:
    """`range(length)`, cut into `count` pieces whose sizes differ by one at most."""
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def in_blocks(
    work: Callable[[slice], object], length: int, width: int = 1, is_brief: bool = False
) -> None:
    """Call `work` on slices that cover `range(length)`, where each item is `width` elements.

    If it `is_brief` in each of its many NumPy calls, threads spend much of it passing the GIL.
    """
    count = min(length, -(-length * width // BLOCK))
    # Without the GIL, an iterator could give two threads the same block. A deque cannot.
    blocks = deque(even_slices(length, count))

    def drain() -> None:
        while True:
            try:
                block = blocks.popleft()
            except IndexError:
                return
            work(block)

    is_shared = length * width >= _WORTH_SHARING * (4 if is_brief else 1)
    threads = min(get_num_threads(), count) if is_shared else 1
    helpers = _start_helpers(drain, threads - 1) if threads > 1 else []
    try:
        drain()
    finally:
        blocks.clear()  # after an error, leave the helpers nothing more to start on
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
