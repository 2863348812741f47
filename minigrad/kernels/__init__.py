"""Tuned array code: arrays in, arrays out. Nothing here knows about gradients."""

import numpy as np

# glibc gives freed memory back to the system at once, so each training step would fault all its
# pages in again. Once it has seen a block of just under 32 MiB freed, it keeps up to twice that.
# The block is never touched, so this costs microseconds, and does nothing on other allocators.
np.empty(32 * 2**20 - 2**16, np.uint8)
