"""Where a number goes in the user's code: the statements that use it, by the names that hold it."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

from minigrad.core.frames import is_ours

Position = tuple[int, int]  # line and column


class _Statement(NamedTuple):
    """A simple statement, or the head of a compound one."""

    start: Position
    end: Position
    reads: frozenset[str]
    writes: frozenset[str]
    returns: bool
    items_assigned: tuple[Position, ...]  # where each `a[i]` of an `a[i] = ...` starts


class Flow(NamedTuple):
    """The path of a number through one function."""

    code: CodeType
    start: _Statement | None  # None if there is no source, so that the whole function is suspect
    holders: frozenset[str]
    is_returned_to_minigrad: bool

    def is_using(self, frame: FrameType) -> bool:
        """Whether the statement that `frame` is running may be using the number."""
        running = _statement_at(frame.f_code, frame.f_lasti)
        if self.start is None or running is None or running is self.start:
            return True
        names = running.reads & self.holders
        # A tracked value is not the number, though the same statement made both.
        return any(not getattr(frame.f_locals.get(n), "requires_grad", False) for n in names)


def flows_from(frame: FrameType | None) -> Iterator[Flow]:
    """The flow of a number that the running statement has made, and on through those who get it."""
    if frame is not None and is_ours(frame):  # the transform's function is itself math.sin, say
        yield Flow(
            frame.f_code, None, frozenset(), frame.f_code.co_filename.count("transforms") > 0
        )
        return
    while frame is not None:
        start = _statement_at(frame.f_code, frame.f_lasti)
        holders, returned = _followed(frame.f_code, start)
        caller = frame.f_back
        to_minigrad = returned and caller is not None and is_ours(caller)
        yield Flow(frame.f_code, start, holders, to_minigrad)
        while caller is not None and is_ours(caller):
            caller = caller.f_back if "__call__" in caller.f_code.co_name else None  # a module's
        frame = caller if returned else None


def is_assigning_item(frame: FrameType) -> bool:
    """Whether `frame` is in the middle of `array[i] = v`, for which NumPy offers no hook."""
    statement = _statement_at(frame.f_code, frame.f_lasti)
    return bool(statement and _position(frame.f_code, frame.f_lasti) in statement.items_assigned)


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
            for line in range(node.lineno, statement.end[0] + 1):
                by_line.setdefault(line, []).append(statement)
    return by_line


def _described(node: ast.stmt) -> _Statement:
    own = [c for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr | ast.withitem)]
    parts = [part for child in own for part in ast.walk(child)]
    counted = [p.args[0] for p in parts if isinstance(p, ast.Call) and _is_len(p)]
    parts = [part for part in parts if part not in counted]  # a log's length says nothing of it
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
    end = node.end_lineno or node.lineno, node.end_col_offset or 0
    return _Statement(
        (node.lineno, node.col_offset), end, frozenset(reads), frozenset(writes), returns, (*items,)
    )


def _is_len(call: ast.Call) -> bool:
    return getattr(call.func, "id", "") == "len" and bool(call.args)
