"""Where a number goes in the user's code: the statements that use it, by the names that hold it."""

import ast
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from minigrad.core.foreign import run_kernel
from minigrad.core.frames import as_callback, is_ours

Position = tuple[int, int]  # line and column
Holders = dict[str, frozenset[str]]  # by each name that first gets a number, all that it passes to
# Their results move in steps or not at all, so a number that goes into one has no gradient to lose.
_STEPWISE = {"len", "int", "bool", "range", "floor", "ceil", "trunc", "isfinite", "isnan", "isinf"}
# Functions that write into their first argument.
_WRITERS = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
_WRITERS |= {"heappush", "insort"}
_UNKNOWN = object()


class _Statement(NamedTuple):
    """A simple statement, the head of a compound one, or one item of the `a, b` that it makes."""

    start: Position
    end: Position
    reads: frozenset[str]
    writes: frozenset[str]
    receivers: frozenset[str]  # as in `terms.append(x)`, which may write to `terms`
    captures: frozenset[str]  # what the function that it defines reads from outside
    returns: bool
    items_assigned: tuple[Position, ...]  # where each `a[i]` of an `a[i] = ...` starts
    stepwise: tuple[tuple[Position, Position], ...]  # the spans of comparisons and the like
    entries: tuple[tuple[str, Any], ...]  # the name and key of each read such as `out["loss"]`
    updates_a_name: bool  # as `y += v` does, and `x[i] += v` does not


@dataclass(eq=False)
class Flow:
    """The path of a number through one function."""

    code: CodeType
    offset: int  # of the instruction that made the number, or was given it by a call
    start: _Statement | None  # None if there is no source, so that the whole function is suspect
    holders: Holders
    is_returned_to_minigrad: bool
    is_returned_by_a_kernel: bool
    has_moved_on: bool = False  # so if that instruction runs again, it is for another number
    is_sorted_out: bool = False

    def is_using(self, frame: FrameType, is_awaited: bool, may_hold: Callable[[Any], bool]) -> bool:
        """Whether the statement that `frame` is running may be using the number.

        It `is_awaited` while a call that is to return it is still running.
        """
        running, spans = _statement_at(self.code, frame.f_lasti), _spans(self.code)
        if self.start is None or running is None:
            return True
        is_there = spans[frame.f_lasti // 2] == spans[self.offset // 2]
        self.has_moved_on |= not is_there
        has_it = not self.has_moved_on if is_there else frame.f_lasti > self.offset
        if running is self.start and has_it and not is_awaited:
            return True
        if len(self.holders) > 1 and not self.is_sorted_out and running.writes != self.start.writes:
            self.is_sorted_out = True  # of the `loss, log` that were assigned, which is the number
            kept = [name for name in self.holders if any(map(may_hold, _read(frame, name)))]
            self.holders = {name: self.holders[name] for name in kept}
        names = running.reads & frozenset().union(*self.holders.values())
        return any(may_hold(value) for name in names for value in _read(frame, name, running))


def _read(frame: FrameType, name: str, statement: _Statement | None = None) -> list[Any]:
    """What `statement` reads of `name`: all of it, or some entries."""
    value = frame.f_locals.get(name, _UNKNOWN)
    keys = [key for holder, key in statement.entries if holder == name] if statement else []
    if keys and type(value) in (dict, list, tuple):
        with suppress(LookupError, TypeError):
            return [value[key] for key in keys]
    return [value]


def flows_from(frame: FrameType | None) -> Iterator[Flow]:
    """The flow of a number that the running statement has made, and on through those who get it.

    What a function returns to minigrad, as a module's `forward` or one in `tree_map` does, is taken
    to be handed on to whoever called minigrad. What a hook or a kernel returns is not.
    """
    while frame is not None:
        code, start, holders, returned = frame.f_code, None, Holders(), True
        if not is_ours(frame):  # or the function that minigrad calls is itself math.sin, say
            start = _statement_at(code, frame.f_lasti)
            holders, returned = _followed(code, start, _modules_in(frame))
        ours, caller = [code] * is_ours(frame), frame.f_back if returned else None
        while caller is not None and is_ours(caller):
            ours, caller = [*ours, caller.f_code], caller.f_back
        by_hook, by_kernel = (f.__code__ in ours for f in (as_callback, run_kernel))
        is_handed_on = not (by_hook or by_kernel)
        yield Flow(code, frame.f_lasti, start, holders, bool(ours) and is_handed_on, by_kernel)
        frame = caller if is_handed_on else None


def _modules_in(frame: FrameType) -> frozenset[str]:
    named = {name: frame.f_globals.get(name) for name in frame.f_code.co_names} | frame.f_locals
    return frozenset(name for name, value in named.items() if type(value) is ModuleType)


def is_assigning_item(frame: FrameType) -> bool:
    """Whether `frame` is in the middle of `array[i] = v`, for which NumPy offers no hook."""
    statement = _statement_at(frame.f_code, frame.f_lasti)
    return bool(statement and _position(frame.f_code, frame.f_lasti) in statement.items_assigned)


def is_updating_a_name() -> bool:
    """Whether the user's statement is known to be `y += v`, which assigns no item afterwards."""
    frame = sys._getframe()
    while is_ours(frame) and frame.f_back:
        frame = frame.f_back
    statement = _statement_at(frame.f_code, frame.f_lasti)
    return bool(statement and statement.updates_a_name)


def is_own_conversion(frame: FrameType) -> bool:
    """Whether minigrad itself wants the number, rather than a function that it was given."""
    return is_ours(frame) and not {"float", "math"}.isdisjoint(frame.f_code.co_names)


def is_stepwise(frame: FrameType) -> bool:
    """Whether the number that `frame` is reading goes straight into a comparison or the like."""
    statement, here = (
        _statement_at(frame.f_code, frame.f_lasti),
        _position(frame.f_code, frame.f_lasti),
    )
    return bool(statement and any(start <= here < end for start, end in statement.stepwise))


@lru_cache(256)
def _followed(
    code: CodeType, start: _Statement | None, modules: frozenset[str]
) -> tuple[Holders, bool]:
    """The names that come to hold the number, and whether it may be returned."""
    is_function = code.co_name != "<module>"
    if start is None:
        return {}, is_function
    offsets = range(0, len(code.co_code), 2)
    statements = {found for offset in offsets if (found := _statement_at(code, offset))}

    def written_by(statement: _Statement) -> frozenset[str]:
        kept = {name for name in statement.receivers if name.partition(".")[0] not in modules}
        return statement.writes | kept

    holders, returned = {}, start.returns or (is_function and code.co_name.startswith("<"))
    for first in written_by(start):
        names, using = frozenset([first]), set[_Statement]()
        while more := {
            s for s in statements - using if s.reads & names or (is_function and s.captures & names)
        }:
            using |= more
            names = names.union(*map(written_by, more))
        holders[first], returned = names, returned or any(s.returns for s in using)
    return holders, returned


@lru_cache(64)
def _spans(code: CodeType) -> list[tuple[Any, ...]]:
    return list(code.co_positions())


def _position(code: CodeType, offset: int) -> Position:
    line, _, column, _ = _spans(code)[offset // 2]
    return line or 0, column or 0


@lru_cache(4096)
def _statement_at(code: CodeType, offset: int) -> _Statement | None:
    here = _position(code, offset)
    by_line = _statements("".join(linecache.getlines(code.co_filename)))
    return next((s for s in reversed(by_line.get(here[0], ())) if s.start <= here < s.end), None)


@lru_cache(16)
def _statements(source: str) -> dict[int, list[_Statement]]:
    """By line, the statements that span it, outermost first."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    by_line: dict[int, list[_Statement]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            whole = _described(node)
            for statement in (whole, *_items_of(getattr(node, "value", None), whole)):
                for line in range(statement.start[0], statement.end[0] + 1):
                    by_line.setdefault(line, []).append(statement)
    return by_line


def _items_of(value: ast.AST | None, whole: _Statement) -> Iterator[_Statement]:
    """In `return loss, log`, the ops of one item do not use what the other reads."""
    is_display = isinstance(value, ast.Tuple | ast.List | ast.Dict)
    for item in ast.iter_child_nodes(value) if value and is_display else ():
        if isinstance(item, ast.expr):
            start, end = _span(item)
            reads = _described(ast.copy_location(ast.Expr(item), item)).reads
            yield whole._replace(start=start, end=end, reads=reads)
            yield from _items_of(item, whole)


def _is_field(node: ast.AST) -> bool:
    """Whether `node` is like `run["history"]`, which is as good as a name of its own."""
    return isinstance(node, ast.Subscript) and type(getattr(node.slice, "value", None)) is str


def _container(node: ast.expr) -> str:
    """The name of what `rows[0]` or `array.flat` is a part of."""
    while (isinstance(node, ast.Subscript) and not _is_field(node)) or (
        isinstance(node, ast.Attribute) and node.attr in ("flat", "T")
    ):
        node = node.value
    return ast.unparse(node)


def _captured(node: ast.FunctionDef) -> frozenset[str]:
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    own |= {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    defaults = {part.id for part in ast.walk(node.args) if isinstance(part, ast.Name)}
    # A bare call, as to log or to print, passes nothing on.
    inner = [part for part in ast.walk(node) if isinstance(part, ast.stmt) and part is not node]
    reads = [_described(part).reads for part in inner if not isinstance(part, ast.Expr)]
    return (frozenset[str]().union(*reads) - own) | defaults


def _described(node: ast.stmt) -> _Statement:
    own = [c for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr | ast.withitem)]
    parts = [part for child in own for part in ast.walk(child)]
    steps = [step for part in parts if (step := _stepwise_part(part))]
    inside = {part for step in steps for part in ast.walk(step)}
    parts = [p for p in parts if p not in inside or isinstance(getattr(p, "ctx", None), ast.Store)]
    reads: set[str] = set()
    writes: set[str] = set()
    items = []
    for part in parts:
        if isinstance(part, ast.Name | ast.Attribute):
            (reads if isinstance(part.ctx, ast.Load) else writes).add(ast.unparse(part))
        elif isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
            writes.add(_container(part.value))
            items += [(part.lineno, part.col_offset)] * isinstance(node, ast.Assign)
        elif _is_field(part):
            reads.add(ast.unparse(part))
    receivers = captures = frozenset[str]()
    match node:
        case ast.Expr(ast.Call(ast.Attribute(receiver, name), args, keywords)):
            outs = [keyword.value for keyword in keywords if keyword.arg == "out"]
            receivers = frozenset(map(_container, [receiver, *outs, *args[: name in _WRITERS]]))
        case ast.FunctionDef(name):
            captures, writes = _captured(node), {name}
        case ast.Match(cases=cases):
            patterns = [part for case in cases for part in ast.walk(case.pattern)]
            writes |= {p.name for p in patterns if isinstance(p, ast.MatchAs) and p.name}
    if isinstance(node, ast.AugAssign):
        reads |= writes
    returns = isinstance(node, ast.Return) or any(isinstance(p, ast.Yield) for p in parts)
    keyed = {
        p.value: (p.value.id, p.slice.value)
        for p in parts
        if isinstance(p, ast.Subscript)
        and isinstance(p.value, ast.Name)
        and isinstance(p.slice, ast.Constant)
    }
    whole = {p.id for p in parts if isinstance(p, ast.Name) and p not in keyed}
    entries = tuple(entry for entry in keyed.values() if entry[0] not in whole)
    spans = tuple(map(_span, steps))
    return _Statement(
        *_span(node),
        frozenset(reads),
        frozenset(writes),
        receivers,
        captures,
        returns,
        (*items,),
        spans,
        entries,
        isinstance(node, ast.AugAssign) and not isinstance(node.target, ast.Subscript),
    )


def _span(node: ast.stmt | ast.expr) -> tuple[Position, Position]:
    line = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    return (line, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def _stepwise_part(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Compare() | ast.Call(ast.Attribute(ast.Name("np" | "numpy"), "sign")):
            return node
        case ast.IfExp(test):
            return test
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in _STEPWISE:
            return node
    return None
