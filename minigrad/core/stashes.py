"""Values that a user's kernel stores for its rule, as in `self.x = x` or `ctx["cos"] = cos(x)`.

The tape does not know of them. They are found by looking, before and after the kernel, at the
places that the rule's own code names.
"""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.bytecode import LOOKUPS, Path, paths_in
from minigrad.core.layers import Traced, is_mapped
from minigrad.core.trees import leaves
from minigrad.kernels.types import shared_zeros

Holdings = dict[Path, Any]


class Stash(NamedTuple):
    """What one call of a kernel stored. It keeps no plain array alive."""

    checksums: dict[Path, list[int]]
    is_of_one_example: bool  # though the call was for a batch
    sources: list[Any]  # the arguments, if it has floats; with zeros in place of plain values


def stash_between(before: Holdings, after: Holdings, kernel: Any, args: list[Any]) -> Stash | None:
    """The numbers that are new `after` the `kernel` has run on `args`."""
    new = {p: v for p, v in after.items() if v is not before.get(p) and _arrays_in(v)}
    if new and _is_python(kernel):
        for _, path in paths_in(kernel.__code__, before_storing=True):
            if before.get(path) is None:  # as in `if self.table is None`, which makes a constant
                new.pop(path, None)
    if not new:
        return None
    has_floats = any(array.dtype.kind in "fc" for array in _arrays_in(new))
    return Stash(
        {path: checksums(value) for path, value in new.items()},
        any(isinstance(x, Traced) and is_mapped(x) for x in args)
        and any(isinstance(x, np.ndarray | np.generic | float) for x in leaves(new)),
        list(map(_without_numbers, args)) if has_floats else [],
    )


def _without_numbers(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return shared_zeros(value.shape, value.dtype)
    return value if isinstance(value, Traced) else None


def checksums(value: Any) -> list[int]:
    """Of the numbers in a nest."""
    return [zlib.crc32(array.tobytes()) for array in _arrays_in(value)]


def _arrays_in(value: Any) -> list[Any]:
    numbers = np.ndarray | np.generic | int | float | complex
    return [np.asarray(leaf) for leaf in leaves(value) if issubclass(type(leaf), numbers)]


def holdings(rule: Any, arguments: Mapping[str, Any]) -> Holdings:
    """What `rule` would find outside itself, and in the objects among its `arguments`."""
    if not _is_python(rule):
        return {}
    code, names = rule.__code__, dict(arguments)
    for name, cell in zip(code.co_freevars, rule.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            names[name] = cell.cell_contents
    if type(rule) is MethodType:
        names[code.co_varnames[0]] = rule.__self__
    found: Holdings = {}
    for is_global, path in paths_in(code):
        value = (rule.__globals__ if is_global else names).get(path[0])
        if value is not None and type(value) is not ModuleType:
            path, value = _followed(value, path)
            found[path] = value
    return found


def _is_python(function: Any) -> bool:
    return type(getattr(function, "__func__", function)) is FunctionType


def _followed(value: Any, path: Path) -> tuple[Path, Any]:
    """As much of `path` as is held in plain fields, and what is there. No user's code is run."""
    for number, word in enumerate(path[1:], 1):
        if isinstance(value, np.ndarray) and word in ("shape", "ndim", "size"):
            return path[: number + 1], getattr(value, word)
        if type(value) is list and word == "pop":
            return path[:number], value[-1] if value else None
        if isinstance(value, dict) and word in LOOKUPS:
            continue
        fields = value if isinstance(value, dict) else {}
        with suppress(AttributeError):
            fields = fields or object.__getattribute__(value, "__dict__")
        if word not in fields:
            return path[:number], value
        value = fields[word]
    return path, value
