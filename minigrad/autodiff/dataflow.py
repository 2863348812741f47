"""Where a number goes in the user's code: the statements that use it, by the names that hold it."""

import ast
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from minigrad.core.foreign import run_kernel
from minigrad.core.frames import is_ours

Position = tuple[int, int]  # line and column
# Their results move in steps or not at all, so a number that goes into one has no gradient to lose.
_STEPWISE = {"len", "int", "bool", "range", "floor", "ceil", "trunc", "isfinite", "isnan", "isinf"}


class _Statement(NamedTuple):
    """A simple statement, or the head of a compound one."""

    start: Position
    end: Position
    reads: frozenset[str]
    writes: frozenset[str]
    returns: bool
    items_assigned: tuple[Position, ...]  # where each `a[i]` of an `a[i] = ...` starts
    stepwise: tuple[tuple[Position, Position], ...]  # the spans of comparisons and the like
    entries: tuple[tuple[str, Any], ...]  # the name and key of each read such as `out["loss"]`
    updates_a_name: bool  # as `y += v` does, and `x[i] += v` does not


class Flow(NamedTuple):
    """The path of a number through one function."""

    code: CodeType
    start: _Statement | None  # None if there is no source, so that the whole function is suspect
    holders: frozenset[str]
    is_returned_to_minigrad: bool
    is_returned_by_a_kernel: bool = False

    def is_using(self, frame: FrameType, is_awaited: bool) -> bool:
        """Whether the statement that `frame` is running may be using the number.

        It `is_awaited` while a call that is to return it is still running.
        """
        running = _statement_at(frame.f_code, frame.f_lasti)
        if self.start is None or running is None or (running is self.start and not is_awaited):
            return True
        for name in running.reads & self.holders:
            values: list[Any] = [frame.f_locals.get(name)]
            keys = [key for holder, key in running.entries if holder == name]
            if keys and type(values[0]) in (dict, list, tuple):
                with suppress(LookupError, TypeError):
                    values = [values[0][key] for key in keys]
            # A tracked value is not the number, though the same statement made both.
            if not all(getattr(value, "requires_grad", False) for value in values):
                return True
        return False


def flows_from(frame: FrameType | None) -> Iterator[Flow]:
    """The flow of a number that the running statement has made, and on through those who get it.

    What a function returns to minigrad, as a module's `forward` or one in `tree_map` does, is taken
    to be handed on to whoever called minigrad.
    """
    while frame is not None:
        if is_ours(frame):  # the function that minigrad calls is itself math.sin, say
            start, holders, returned = None, frozenset[str](), True
        else:
            start = _statement_at(frame.f_code, frame.f_lasti)
            holders, returned = _followed(frame.f_code, start)
        ours, caller = [frame.f_code] * is_ours(frame), frame.f_back if returned else None
        while caller is not None and is_ours(caller):
            ours, caller = [*ours, caller.f_code], caller.f_back
        by_kernel = run_kernel.__code__ in ours
        yield Flow(frame.f_code, start, holders, bool(ours), by_kernel)
        frame = None if by_kernel else caller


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


def is_stepwise(frame: FrameType) -> bool:
    """Whether the number that `frame` is reading goes straight into a comparison or the like."""
    statement, here = (
        _statement_at(frame.f_code, frame.f_lasti),
        _position(frame.f_code, frame.f_lasti),
    )
    return bool(statement and any(start <= here < end for start, end in statement.stepwise))


@lru_cache(256)
def _followed(code: CodeType, start: _Statement | None) -> tuple[frozenset[str], bool]:
    """The names that come to hold the number, and whether it may be returned."""
    if start is None:
        return frozenset(), code.co_name != "<module>"
    offsets = range(0, len(code.co_code), 2)
    statements = {found for offset in offsets if (found := _statement_at(code, offset))}
    holders, using = start.writes, {start}
    while more := {s for s in statements - using if s.reads & holders}:
        using |= more
        holders = holders.union(*[s.writes for s in more])
    expression = code.co_name.startswith("<") and code.co_name != "<module>"  # a lambda, say
    return holders, expression or any(s.returns for s in using)


@lru_cache(64)
def _positions(code: CodeType) -> list[Position]:
    return [(line or 0, column or 0) for line, _, column, _ in code.co_positions()]


def _position(code: CodeType, offset: int) -> Position:
    return _positions(code)[offset // 2]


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
            statement = _described(node)
            for line in range(statement.start[0], statement.end[0] + 1):
                by_line.setdefault(line, []).append(statement)
    return by_line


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
            writes.add(ast.unparse(part.value))
            items += [(part.lineno, part.col_offset)] * isinstance(node, ast.Assign)
    match node:
        case ast.Expr(ast.Call(ast.Attribute(receiver))):  # `terms.append(x)`, `array.fill(x)`
            writes.add(ast.unparse(receiver))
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
        case ast.Compare():
            return node
        case ast.IfExp(test):
            return test
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in _STEPWISE:
            return node
    return None
