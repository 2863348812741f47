"""What a function reads from outside: finding it, guarding it, and noticing if it is changed.

Just before a piece of code runs in a rehearsal, the names in it are learned. Whatever can be
reached from the function by learned names may have been read, so each replay first checks that it
is as it was. What no code names, such as a list of losses beside the model, is free to change.
"""

from __future__ import annotations

import array
import enum
import inspect
import numbers
import operator
import os
import pickle
import re
import sys
import threading
import traceback
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import _lru_cache_wrapper, partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from minigrad.compiler import code as codes
from minigrad.compiler.caches import Clearing
from minigrad.compiler.program import flattened
from minigrad.compiler.script import Script
from minigrad.core.frames import SourceLine
from minigrad.core.op import Op
from minigrad.core.ownership import IMMUTABLE
from minigrad.kernels.types import Symbol

MOST_OBJECTS = 20_000
_FEW = 16  # items, which are checked one by one
_DICTS = (dict, MappingProxyType)
_ABSENT = object()
_INERT: tuple[Any, ...] = (
    *(*IMMUTABLE, bytes, range, slice, numbers.Number, os.PathLike, re.Pattern),
    *(np.generic, np.dtype, np.ufunc, np.errstate, CodeType, Symbol, type(NotImplemented)),
)
_PLAIN: tuple[Any, ...] = (*IMMUTABLE, np.ndarray, np.generic)
_PARTS: dict[Any, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinFunctionType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    partial: ("func", "args", "keywords"),
}
DICE_MOVED = "draws NumPy's random numbers, or another thread did as it ran"
FILLS_A_CACHE = "fills a functools.cache"
_RETURN_IT = "Return the value, and keep it outside"


class Reads:
    """Writes a guard into `script` for each thing reached. `claims` may take over an object."""

    def __init__(
        self, script: Script, claims: Callable[[Any, SourceLine], bool], refuse: Callable[..., Any]
    ) -> None:
        self.script, self._claims, self._refuse = script, claims, refuse
        self.seen: dict[int, Any] = {}
        self.names: dict[int, str] = {}  # what the user calls each thing
        self.arrays: list[Any] = []
        self._lines: dict[Any, SourceLine | None] = {}  # where the user has each learned name
        self._waiting: dict[Any, list[Callable[[], None]]] = defaultdict(list)  # by name or code
        self._learned: set[Any] = set()
        self._reachable: set[CodeType] = set()
        self._cached: set[CodeType | None] = set()  # the functions behind `functools.cache`
        self._witnesses: list[Callable[[], Iterator[tuple[str, str, SourceLine]]]] = []
        self._stores: dict[str, SourceLine] = {}
        self._imports: dict[str, SourceLine] = {}
        self._dice: dict[int, SourceLine] = {}
        self._dice_checks: list[Callable[[], bool]] = []
        self._endings: list[Callable[[], bool]] = []
        self.settings: list[Callable[[], None]] = []  # such as train(), which a replay repeats

    def learn(self, code: CodeType, scope: dict[str, Any]) -> None:
        """`code` is about to run, with `scope` for its globals."""
        if (code, id(scope)) in self._learned:
            return
        self._learned.add((code, id(scope)))
        names = codes.names_in(code)
        if codes.origin(code) == "user":
            if code.co_freevars and code not in self._reachable:
                self._refuse(
                    f"calls {code.co_name}, whose closure it cannot see", "Call it by name"
                )
            self._reachable.update(c for c in code.co_consts if type(c) is CodeType)
            if "type" in names.globals and {"float", "ndarray"} & {*code.co_names}:
                self._refuse(
                    "may ask for the type() of a value", "Use isinstance", names.globals["type"]
                )
            self._stores |= names.stored
            self._imports |= names.imports
            self.reach_imports()
            for name, line in names.globals.items():
                self._entry(scope, name, line)
        for name, place in names.attributes.items():
            self.name(name, place)
        for follow in self._waiting.pop(code, ()):
            follow()
        if names.is_dynamic:
            self.name(_ABSENT, None)  # which stands for any

    def check_cache(self, frame: FrameType, result: Any) -> None:
        """`frame` is returning. A cache may keep plain numbers, but nothing of the rehearsal's."""
        if frame.f_code in self._cached:
            is_plain = all(issubclass(type(x), _PLAIN) for x in flattened(result))
            has_drawn = any(has_moved() for has_moved in self._dice_checks)  # which is rewound
            has_symbols = any(isinstance(x, Symbol) for x in frame.f_locals.values())
            if has_drawn or has_symbols or not is_plain:
                self._refuse(FILLS_A_CACHE)

    def refuse_call(self, *why: Any) -> None:
        """Refuse a call to the outside. One that fills a cache will not be made again."""
        frames = traceback.walk_stack(sys._getframe())
        is_for_cache = any(frame.f_code in self._cached for frame, _ in frames)
        self._refuse(FILLS_A_CACHE) if is_for_cache else self._refuse(*why)

    def reach_imports(self) -> None:
        """Guard the modules that the code imports as it runs, as far as they exist yet."""
        for name, line in self._imports.items():
            for module in filter(None, map(sys.modules.get, (name, name.partition(".")[0]))):
                self.reach(module, line)

    def name(self, name: Any, line: SourceLine | None) -> None:
        """Follow this attribute of every object."""
        self._lines[name] = self._lines.get(name) or line
        for follow in self._waiting.pop(name, ()):
            follow()

    def ignore(self, own: Mapping[str, Any], *names: str) -> None:
        """Leave these attributes to the caller."""
        self._learned.update((id(own), name) for name in names)

    def reach(self, thing: Any, line: SourceLine) -> None:
        """Guard what is inside `thing`, which the user's `line` leads to."""
        kind = type(thing)
        if isinstance(thing, np.random.Generator | np.random.RandomState):
            self.seen[id(thing)] = thing
            return self.watch_dice(thing, line)
        if kind in IMMUTABLE or id(thing) in self.seen:
            return None
        self.seen[id(thing)] = thing
        if len(self.seen) > MOST_OBJECTS:
            self._refuse("reaches too many objects to watch", "Pass in what it needs", line)
        if isinstance(thing, _INERT) or self._claims(thing, line):
            return None
        if isinstance(thing, _lru_cache_wrapper):
            self._watch_cache(thing)
        if isinstance(thing, np.ndarray | bytearray | array.array):
            return self._buffer(thing, line)
        if isinstance(thing, (*_DICTS, list, tuple, set, frozenset, deque)):
            self._container(thing, line)
        elif isinstance(thing, Op):
            return self.reach(() if thing.builtin else _rules_of(thing), line)
        elif kind is FunctionType:
            self._function(thing, line)
        elif kind is ContextVar:
            return self.reach(self._guard(f"{self.script.refer(thing)}.get(None)"), line)
        elif kind is weakref.ref or isinstance(thing, enum.Enum):
            return self.reach(thing() if kind is weakref.ref else thing.value, line)
        elif kind in _PARTS:
            return self.reach([getattr(thing, part) for part in _PARTS[kind]], line)
        elif isinstance(thing, Iterator):
            self._refuse("may take items from an iterator", "Pass them in as arguments", line)
        elif not (
            kind is object
            or callable(thing)
            or any(hasattr(thing, name) for name in ("__dict__", "__slots__", "__get__"))
        ):
            self._refuse(f"uses a {kind.__name__}", "Pass in what it needs from that", line)
        return self.attributes(thing, line)

    def attributes(self, thing: Any, line: SourceLine, surely: Any = ()) -> None:
        """Guard the attributes of `thing` that code names, and those that are `surely` read."""
        if isinstance(thing, ModuleType | type):
            if codes.module_origin(thing) in ("user", "library" * isinstance(thing, ModuleType)):
                is_shut = codes.module_origin(thing) == "user" and thing.__name__ != "__main__"
                self._by_name(thing, line, (), is_shut or isinstance(thing, type))
            for parent in getattr(thing, "__bases__", ()) if isinstance(thing, type) else ():
                self.reach(parent, line)
            return
        self.reach(type(thing), line)
        if type(own := getattr(thing, "__dict__", None)) is dict:
            self._guard(f"{self.script.refer(thing)}.__dict__")
            numeric = codes.module_origin(type(thing)) == "numeric"  # its code is not learned
            self._by_name(thing, line, own if numeric else surely, True)
        if codes.module_origin(type(thing)) != "ours":
            for name in [n for cls in type(thing).__mro__ for n in codes.slots_of(cls)]:
                self.slot(thing, name, line)

    def slot(self, thing: Any, name: str, line: SourceLine) -> None:
        """Guard an attribute that is kept outside a dict, if code names it."""
        self._when([name, ("called", name), _ABSENT], partial(self._slot, thing, name, line))

    def watch_dice(self, dice: Any, line: SourceLine) -> None:
        """Notice if numbers are drawn from one of NumPy's generators."""
        holder = getattr(dice, "bit_generator", dice)

        def state() -> Any:
            return holder.state if holder is not dice else dice.get_state(legacy=False)

        def has_moved(before: Any) -> bool:
            return pickle.dumps(state()) != pickle.dumps(before)

        def witness(before: Any) -> Iterator[tuple[str, str, SourceLine]]:
            if not has_moved(before):
                return
            place = self._dice[id(dice)]
            if not self._may_draw_from(dice) and any(map(_is_another_users, threading.enumerate())):
                cure = "Draw them outside and pass them in, or give that thread its own generator"
                yield DICE_MOVED, cure, place  # with no rewinding, which would repeat its draws
            else:
                dice.set_state(before) if holder is dice else setattr(holder, "state", before)
                if dice is np.random.mtrand._rand:
                    place = self._lines.get("random") or place
                cure = "Draw them outside and pass them in, or use minigrad's, such as dropout"
                yield "draws NumPy's random numbers", cure, place

        if id(dice) not in self._dice:
            self._witnesses.append(partial(witness, before := state()))
            self._dice_checks.append(partial(has_moved, before))
        self._dice[id(dice)] = line

    def _watch_cache(self, cache: Any) -> None:
        """A program holds what the cache gave it, so it ends when that may be gone."""
        self._cached.add(getattr(inspect.unwrap(cache), "__code__", None))
        cleared = Clearing(cache)

        def witness() -> Iterator[tuple[str, str, SourceLine]]:
            cleared.note()  # once the rehearsal has filled it
            return iter(())

        self._witnesses.append(witness)
        self._endings.append(cleared)
        self.script.add(f"if {self.script.refer(cleared)}(): return")

    def has_ended(self) -> bool:
        """Whether a guard will never hold again."""
        return any(has_come() for has_come in self._endings)

    def _may_draw_from(self, dice: Any) -> bool:
        modules = [x.__name__ for x in self.seen.values() if isinstance(x, ModuleType)]
        uses_one = any(name.startswith(("numpy.random", "scipy")) for name in modules)
        return uses_one or id(dice) in self.seen or "random" in self._lines

    def undo(self) -> list[tuple[str, str, SourceLine]]:
        """Put back all that the function changed. Each change has a cause, a cure and a line."""
        return [change for witness in self._witnesses for change in witness()]

    # One kind of thing each

    def _by_name(self, thing: Any, line: SourceLine, surely: Any, is_shut: bool) -> None:
        own = vars(thing)
        if is_shut:  # a new attribute might hide one of the class, or a default
            self.script.add(f"if len({self.script.refer(own)}) != {len(own)}: return")
        if is_shut and type(own) is dict:
            self._witnesses.append(partial(self._changed_entries, own, dict(own), line))
        classes = thing.__mro__ if isinstance(thing, type) else type(thing).__mro__
        is_ours = any(codes.module_origin(cls) == "ours" for cls in classes)
        is_library = isinstance(thing, ModuleType) and codes.module_origin(thing) != "user"
        for name, held in list(own.items()):
            follow = partial(self._attribute, own, name, line)
            is_special = str(name).startswith(("__", "_abc_"))
            if (
                name in surely
                or name == "__wrapped__"
                or (is_special and type(held) is FunctionType)
            ):
                follow()
                continue
            # A number named `step` was not read by `optimizer.step()`. And whatever is looked up
            # by a made-up name, it is not another library.
            uses: list[Any] = [name, *[("ours", name)] * is_ours]
            uses += [("called", name)] * (callable(held) or hasattr(type(held), "__get__"))
            uses += [_ABSENT] * (not (is_special or is_library or isinstance(held, ModuleType)))
            self._when(uses, follow)

    def _when(self, uses: list[Any], follow: Callable[[], None]) -> None:
        if any(use in self._lines for use in uses):
            return follow()
        for use in uses:
            self._waiting[use].append(follow)
        return None

    def _attribute(self, own: Mapping[str, Any], name: str, line: SourceLine) -> None:
        self._entry(own, name, self._lines.get(name) or self._lines.get(("called", name)) or line)

    def _entry(self, own: Mapping[str, Any], name: str, line: SourceLine) -> None:
        if (key := (id(own), name)) in self._learned:
            return
        self._learned.add(key)
        refer = self.script.refer
        held = self._guard(f"{refer(own)}.get({refer(name)}, {refer(_ABSENT)})")

        def put(value: Any) -> None:
            if not isinstance(own, dict):
                owner = next(
                    c for c in self.seen.values() if isinstance(c, type) and vars(c) == own
                )
                setattr(owner, name, value)
            else:
                own.pop(name, None) if value is _ABSENT else own.__setitem__(name, value)

        self._place(name, held, lambda: own.get(name, _ABSENT), put, line)

    def _slot(self, thing: Any, name: str, line: SourceLine) -> None:
        refer, get = self.script.refer, partial(getattr, thing, name, _ABSENT)
        put = partial(object.__setattr__, thing, name)
        self._place(name, self._guard(f"{refer(get)}()"), get, put, line)

    def _cell(self, name: str, cell: CellType, line: SourceLine) -> None:
        try:
            held = self._guard(f"{self.script.refer(cell)}.cell_contents")
        except ValueError:  # it has not been assigned yet
            return self.script.add(
                f"if {self.script.refer(cell)} != {self.script.refer(CellType())}: return"
            )
        put = partial(setattr, cell, "cell_contents")
        return self._place(name, held, lambda: cell.cell_contents, put, line)

    def _place(
        self, name: str, held: Any, get: Callable[[], Any], put: Any, line: SourceLine
    ) -> None:
        def witness() -> Iterator[tuple[str, str, SourceLine]]:
            new = get()
            if new is not held and not _same(new, held):
                put(held)
                if type(new) in (bool, str, type(None)):
                    self.settings.append(partial(put, new))
                else:
                    yield self._assignment(name, line)

        self._witnesses.insert(0, witness)
        self.names.setdefault(id(held), name)
        self.reach(held, line)

    def _assignment(self, name: str, line: SourceLine) -> tuple[str, str, SourceLine]:
        cure = f"{_RETURN_IT}; or hold it in a Variable, and change that in place"
        return f"assigns to {name}", cure, self._stores.get(name, line)

    def _changed_entries(
        self, own: dict[str, Any], before: dict[str, Any], line: SourceLine
    ) -> Iterator[tuple[str, str, SourceLine]]:
        for name in [name for name in {**own, **before} if name not in own or name not in before]:
            if isinstance(own.get(name), ModuleType) or name == "__warningregistry__":
                continue
            new = own.pop(name, _ABSENT)
            own.update({name: before[name]} if name in before else {})
            if type(new) in (bool, str, type(None)):
                self.settings.append(partial(own.__setitem__, name, new))
            else:
                yield self._assignment(name, line)

    def _function(self, function: FunctionType, line: SourceLine) -> None:
        code = function.__code__
        self._reachable.add(code)

        def follow() -> None:
            lines = codes.names_in(code).cells
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                self._cell(name, cell, lines.get(name) or line)
            if codes.origin(code) == "user":
                for part in ("__code__", "__defaults__", "__kwdefaults__"):
                    self.reach(self._guard(f"{self.script.refer(function)}.{part}"), line)

        if codes.origin(code) != "user" or (code, id(function.__globals__)) in self._learned:
            return follow()
        return self._waiting[code].append(follow)

    def _container(self, container: Any, line: SourceLine) -> None:
        name, before = self.script.refer(container), _items(container)
        is_dict = isinstance(container, _DICTS)
        if isinstance(container, tuple | frozenset) or any(isinstance(x, Symbol) for x in before):
            pass  # it cannot change; or whoever put the stand-ins there guards it
        elif type(container) is list and len(container) <= _FEW:
            self.script.add(f"if len({name}) != {len(container)}: return")
            for position in range(len(container)):
                self._guard(f"{name}[{position}]")
        else:
            test = f"{self.script.refer(_holds)}({name}, {self.script.refer(before)})"
            self.script.add(f"if not {test}: return")

        def witness() -> Iterator[tuple[str, str, SourceLine]]:
            if not _holds(container, before):
                container.clear()
                half = len(before) // 2
                refill = getattr(container, "extend", None) or container.update
                refill(dict(zip(before[:half], before[half:], strict=True)) if is_dict else before)
                yield f"changes a {type(container).__name__} from outside", _RETURN_IT, line

        self._witnesses.append(witness)
        for key, item in container.items() if is_dict else ():
            self.names.setdefault(id(item), str(key))
        for item in before:
            self.reach(item, line)

    def _buffer(self, buffer: Any, line: SourceLine) -> None:
        values = np.asarray(buffer if isinstance(buffer, np.ndarray) else memoryview(buffer))
        if hasattr(buffer, "_mask"):
            self.reach(self._guard(f"{self.script.refer(buffer)}._mask"), line)
        if values.dtype.hasobject:
            holds, now, then = map(self.script.refer, (_holds, values, list(values.flat)))
            self.script.add(f"if not {holds}({now}.flat, {then}): return")
            return self.reach(values.tolist(), line)
        before = np.array(values)
        self.arrays.append(values)
        same, now, then = map(self.script.refer, (_same_bits, values, before))
        self.script.add(f"if not {same}({now}, {then}): return")

        def witness() -> Iterator[tuple[str, str, SourceLine]]:
            if not _same_bits(values, before):
                values[...] = before
                yield "writes into an array from outside", "Keep the values in a Variable", line

        return self._witnesses.append(witness)

    def _guard(self, expression: str) -> Any:
        """Guard that `expression` stays what it is, and return that."""
        held = eval(expression, self.script.objects)
        if not isinstance(held, Symbol):
            name = self.script.refer(held)
            test = f"(found := {expression}) is not {name}"
            equal = f" and not {self.script.refer(_same)}(found, {name})"
            self.script.add(f"if {test}{equal * (type(held) in (*IMMUTABLE, tuple))}: return")
        return held


def _is_another_users(thread: threading.Thread) -> bool:
    return thread is not threading.current_thread() and not thread.name.startswith("minigrad")


def _rules_of(op: Op) -> tuple[Any, ...]:
    """Its kernel runs in each replay, so only its rules can go stale."""
    return op.rule_functions, op.rules.joint


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, _DICTS) else [*container]


def _holds(container: Any, items: list[Any]) -> bool:
    now = _items(container)
    return len(now) == len(items) and (
        all(map(operator.is_, now, items)) or all(map(_same, now, items))
    )


def _same(new: Any, old: Any) -> bool:
    if type(new) is tuple and type(old) is tuple:
        return _holds(new, list(old))
    plain = type(new) is type(old) and type(new) in IMMUTABLE
    return new is old or (plain and repr(new) == repr(old))


def _same_bits(new: Any, old: Any) -> bool:
    if new.shape != old.shape or new.dtype != old.dtype:
        return False
    if new.size < 4096 or new.itemsize not in (1, 2, 4, 8):
        return new.tobytes() == old.tobytes()
    return np.array_equal(np.asarray(new).view(f"u{new.itemsize}"), old.view(f"u{new.itemsize}"))
