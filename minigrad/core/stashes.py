"""Values that a user's kernel stores for its rule, as in `self.x = x` or `ctx["cos"] = cos(x)`.

The tape does not know of them. They are found by looking, before and after the kernel, at the
places that the rule's own code names.
"""

import dis
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, takewhile
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.layers import Traced, is_mapped
from minigrad.core.trees import leaves

Path = tuple[str, ...]  # a name, and the attributes and keys that follow it
Holdings = dict[Path, Any]
_LOOKUPS = ("get", "pop")
_STORING = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF")


class Stash(NamedTuple):
    """What one call of a kernel stored. It keeps no plain array alive."""

    checksums: dict[Path, list[int]]
    is_of_one_example: bool  # though the call was for a batch
    sources: list[Any]  # the arguments, if it has floats; with zeros in place of plain values


def stash_between(before: Holdings, after: Holdings, kernel: Any, args: list[Any]) -> Stash | None:
    """The numbers that are new `after` the `kernel` has run on `args`."""
    new = {p: v for p, v in after.items() if v is not before.get(p) and _arrays_in(v)}
    for _, path in _paths(kernel.__code__, _STORING) if new and _is_python(kernel) else ():
        if before.get(path) is None:  # as in `if self.table is None`, which makes a constant once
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
        return np.broadcast_to(np.zeros((), value.dtype), value.shape)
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
    for is_global, path in _paths(code):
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
        if isinstance(value, dict) and word in _LOOKUPS:
            continue
        fields = value if isinstance(value, dict) else {}
        with suppress(AttributeError):
            fields = fields or object.__getattribute__(value, "__dict__")
        if word not in fields:
            return path[:number], value
        value = fields[word]
    return path, value


@lru_cache(256)
def _paths(code: CodeType, until: tuple[str, ...] = ()) -> list[tuple[bool, Path]]:
    """Each name that `code` loads: whether it is a global, and what the code takes from it."""
    found: list[tuple[bool, Path]] = []
    is_open = False
    steps = takewhile(lambda step: step.opname not in until, dis.get_instructions(code))
    for step, following in pairwise(steps):
        is_global = step.opname == "LOAD_GLOBAL"
        if is_global or "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
            both = step.argval if type(step.argval) is tuple else (step.argval,)  # from Python 3.13
            found, is_open = found + [(is_global, (name,)) for name in both], True
        elif is_open and not _is_subscript(step):
            is_key = _is_subscript(following) or found[-1][1][-1] in _LOOKUPS
            taking = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")[: 2 + is_key]
            if is_open := step.opname in taking and type(step.argval) is str:
                found[-1] = found[-1][0], (*found[-1][1], step.argval)
    inner = [_paths(item) for item in code.co_consts if isinstance(item, CodeType)]
    return list(dict.fromkeys(sum(inner, found)))


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")
