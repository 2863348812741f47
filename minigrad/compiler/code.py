"""Following the code that runs in a rehearsal: whose it is, what it names, and what it calls."""

import dis
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from itertools import pairwise
from types import CodeType, FrameType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.frames import SourceLine

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PACKAGES = os.path.dirname(os.path.dirname(np.__file__)) + os.sep
_STANDARD = os.path.dirname(dis.__file__) + os.sep  # not where sysconfig says, if it is a zip
# Layers and optimizers have settings. The rest of minigrad holds nothing that a program leaves out.
_WITH_SETTINGS = (f"{_PACKAGE}nn{os.sep}", f"{_PACKAGE}optim{os.sep}")
_DYNAMIC = {"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "__reduce_ex__"}
_DYNAMIC |= {"__getattribute__", "globals", "eval"}
# Modules whose C functions give the same result for the same arguments, and do nothing else.
_PURE = {"builtins", "math", "cmath", "_operator", "operator", "functools", "_functools", "sys"}
_PURE |= {"itertools", "collections", "_collections", "_abc", "_contextvars", "re", "_sre"}
_PURE |= {"numpy", "scipy", "ml_dtypes", "_heapq", "_bisect", "_weakref", "_struct", "_typing"}
_TALKING = {"print", "input", "open", "breakpoint"}


class Names(NamedTuple):
    """The names in a piece of code, each with the line where it first comes."""

    attributes: dict[Any, SourceLine | None]  # "x", ("called", "x"), or ("ours", "x") for self.x
    globals: dict[str, SourceLine]
    cells: dict[str, SourceLine]
    stored: dict[str, SourceLine]
    imports: dict[str, SourceLine]
    is_dynamic: bool  # whether it may make up names as it runs


@lru_cache(1024)
def _origin_of(file: str) -> str:
    if file.startswith((_PACKAGE, "<frozen importlib")):
        return "ours"
    if file.startswith((f"{_PACKAGES}numpy{os.sep}", f"{_PACKAGES}scipy{os.sep}")):
        return "numeric"
    standard = file.startswith((_STANDARD, "<frozen "))
    return "library" if standard and "-packages" not in file else "user"


def origin(code: CodeType) -> str:
    """Whose code it is: "ours", "numeric" (NumPy or SciPy), "library" (Python's), or "user"."""
    return _origin_of(code.co_filename)


def module_origin(thing: ModuleType | type) -> str:
    """The same for a module or a class."""
    name = thing.__name__ if isinstance(thing, ModuleType) else str(thing.__module__)
    if file := vars(sys.modules.get(name, sys)).get("__file__"):
        return _origin_of(file)
    return "library" if name in sys.stdlib_module_names else "user"


def slots_of(cls: type) -> list[str]:
    """The attributes that `cls` keeps outside a dict."""
    members = vars(cls).items() if "__slots__" in vars(cls) else ()
    return [name for name, member in members if type(member) is MemberDescriptorType]


def names_in(code: CodeType) -> Names:
    """What `code` names."""
    return _names_in(code, code.co_filename)  # which equal code need not share


@lru_cache(1024)
def _names_in(code: CodeType, file: str) -> Names:
    if origin(code) == "ours":
        return _our_names(code)
    if origin(code) != "user":
        quiet = code.co_filename.endswith(("contextlib.py", "functools.py", "typing.py"))
        is_dynamic = not (quiet or _DYNAMIC.isdisjoint(code.co_names))
        return Names(dict.fromkeys(code.co_names), {}, {}, {}, {}, is_dynamic)
    names, steps = Names({}, {}, {}, {}, {}, False), list(dis.get_instructions(code))
    is_dynamic = any(type(c) is str and re.search(r"{\w*\.\w", c) for c in code.co_consts)
    for number, step in enumerate(steps):
        place = step.positions and step.positions.lineno
        line, name = SourceLine(file, place or code.co_firstlineno), step.argval
        if step.opname.endswith(("_GLOBAL", "_NAME")):
            (names.imports if "IMPORT" in step.opname else names.globals).setdefault(name, line)
        if step.opcode in dis.hasfree:
            names.cells.setdefault(name, line)
        elif step.opcode in dis.hasname and not step.opname.endswith("_GLOBAL"):
            is_call = step.opname == "LOAD_METHOD" or "NULL|self" in step.argrepr
            names.attributes.setdefault(("called", name) if is_call else name, line)
        if step.opname in ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF"):
            names.stored.setdefault(name, line)
        if step.opcode in dis.hasname and name in _DYNAMIC:
            spelled = name in ("getattr", "hasattr") and _spelled_out(
                steps[number + 1 : number + 9]
            )
            names.attributes.update({spelled: line} if spelled else {})
            is_dynamic |= not spelled
        is_dynamic |= step.opname == "MATCH_CLASS"
    return names._replace(is_dynamic=is_dynamic)


def _our_names(code: CodeType) -> Names:
    pairs = pairwise(dis.get_instructions(code))
    found = [b.argval for a, b in pairs if b.opcode in dis.hasname and "self" in str(a.argval)]
    return Names({("ours", name): None for name in found}, {}, {}, {}, {}, False)


def _spelled_out(steps: list[dis.Instruction]) -> str | None:
    """The name in `getattr(a.b, "name")` or `getattr(a, "name", c)`, given what follows getattr."""
    ops = " ".join(
        "TEXT" if s.opname == "LOAD_CONST" and type(s.argval) is str else s.opname for s in steps
    )
    if re.match(r"LOAD_\w+ (LOAD_ATTR )*TEXT (TEXT |LOAD_\w+ )?(PRE)?CALL\b", ops):
        return steps[ops.split().index("TEXT")].argval
    return None


@contextmanager
def following(
    on_code: Callable[[CodeType, dict[str, Any]], None],
    on_return: Callable[[FrameType, Any], None],
    refuse: Callable[..., Any],
) -> Iterator[None]:
    """Report code that is about to run, and refuse the user's calls to the world outside."""

    importing: FrameType | None = None

    def profile(frame: FrameType, event: str, called: Any) -> None:
        nonlocal importing
        code = frame.f_code
        whose = _origin_of(code.co_filename)
        if importing is not None:  # which happens once, so is no part of the function
            importing = None if event == "return" and frame is importing else importing
        elif whose == "ours":
            if event == "call" and code.co_filename.startswith(_WITH_SETTINGS):
                on_code(code, frame.f_globals)
            elif event == "call" and code.co_name == "_find_and_load":
                importing = frame
        elif _is_generated_for_us(frame) or (user := _on_behalf_of(frame)) is None:
            return
        elif event == "call" and whose != "numeric":
            on_code(code, frame.f_globals)
        elif event == "return" and whose == "user":
            on_return(frame, called)
        elif event == "c_call" and not _is_pure(called):
            line = SourceLine(user.f_code.co_filename, user.f_lineno)
            if "random" in f"{type(called.__self__).__module__} {called.__name__}":
                refuse("draws Python's random numbers", "Draw them outside and pass them in", line)
            refuse(f"calls {called.__name__}", "Do that outside", line)

    before = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)
        # cProfile's profiler is no function, and can be put back only by its own method.
        before.enable() if hasattr(before, "enable") else sys.setprofile(before)  # type: ignore[union-attr]


def unfollowed(function: Callable[..., Any]) -> Callable[..., Any]:
    """For what runs kernels. Whatever a kernel reads and does, it will again in each replay."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        profile = sys.getprofile()
        if getattr(profile, "__module__", None) != __name__:
            return function(*args, **kwargs)
        sys.setprofile(None)
        try:
            return function(*args, **kwargs)
        finally:
            sys.setprofile(profile)

    return run


def _is_generated_for_us(frame: FrameType) -> bool:
    """Dataclasses and named tuples write methods that have no file to tell them by."""
    module = str(frame.f_globals.get("__name__"))
    return frame.f_code.co_filename == "<string>" and module.startswith(
        ("minigrad.", "namedtuple_")
    )


def _on_behalf_of(frame: FrameType | None) -> FrameType | None:
    """The user's frame that `frame` is working for, if it is not working for minigrad."""
    while frame is not None and origin(frame.f_code) in ("numeric", "library"):
        frame = frame.f_back
    return frame if frame is not None and origin(frame.f_code) == "user" else None


def _is_pure(function: Any) -> bool:
    owner, name = getattr(function, "__self__", None), function.__name__
    if owner is None or isinstance(owner, ModuleType):
        home = getattr(owner, "__name__", None) or function.__module__ or "builtins"
    else:
        classes = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
        home = next((cls.__module__ for cls in classes if name in vars(cls)), "builtins")
    return home.partition(".")[0] in _PURE and name not in _TALKING
