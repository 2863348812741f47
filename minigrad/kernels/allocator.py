"""The one process-wide setting that importing minigrad changes."""

import os

import numpy as np


def keep_freed_memory() -> None:
    """Have glibc keep up to 64 MiB of freed memory, unless MINIGRAD_KEEP_MEMORY is 0.

    It would give it back at once, and each training step would fault all its pages in again. Once
    it has seen a block of just under 32 MiB freed, it keeps up to twice that. The block is never
    touched, so this costs microseconds, and does nothing on other allocators.
    """
    if os.environ.get("MINIGRAD_KEEP_MEMORY", "").strip() != "0":
        np.empty(32 * 2**20 - 2**16, np.uint8)
