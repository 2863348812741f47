"""The fast tier's back end: a program as native loops, built by LLVM for this CPU and these shapes.

`lowering` says what each op is in a few kinds of job, `plan` fuses the jobs into kernels, `strips`
cuts those along the batch, `loops` and `products` write each kernel, and `runtime` builds and runs
them. Any other op runs its own kernel. Native code handles only the usual case: at a bad index or
an unexpected infinity it gives up, and NumPy replays the call.
"""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from minigrad.compiler.program import Program


@cache
def load() -> Any:
    """The back end, or None if llvmlite is missing or too old, or MINIGRAD_FAST is 0."""
    if os.environ.get("MINIGRAD_FAST", "").strip() == "0":
        return None
    try:
        is_recent = import_module("llvmlite.binding").llvm_version_info >= (20,)
    except ImportError:
        return None
    return import_module("minigrad.compiler.native.translation") if is_recent else None


def replayer(program: Program) -> Callable[..., Any] | None:
    """A function from the program's inputs to its outputs, if native code has anything to offer."""
    return load() and load().replayer(program)
