"""The statements of the user's source: the names that each reads and writes, and where it is."""

import ast
import linecache
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

Position = tuple[int, int]  # line and column
# Their results move in steps or not at all, so a number that goes into one has no gradient to lose.
_STEPWISE = {"len", "int", "bool", "range", "floor", "ceil", "trunc", "isfinite", "isnan", "isinf"}
# Functions that write into their first argument.
_WRITERS = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
_WRITERS |= {"heappush", "insort"}


class Statement(NamedTuple):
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


@lru_cache(64)
def spans_of(code: CodeType) -> list[tuple[Any, ...]]:
    """The lines and columns that each instruction covers."""
    return list(code.co_positions())


def position_at(code: CodeType, offset: int) -> Position:
    """Where an instruction starts."""
    line, _, column, _ = spans_of(code)[offset // 2]
    return line or 0, column or 0


@lru_cache(4096)
def statement_at(code: CodeType, offset: int) -> Statement | None:
    """The innermost statement that an instruction is a part of; None if there is no source."""
    here = position_at(code, offset)
    by_line = _statements("".join(linecache.getlines(code.co_filename)))
    return next((s for s in reversed(by_line.get(here[0], ())) if s.start <= here < s.end), None)


@lru_cache(4096)
def may_end_a_loop(code: CodeType, line: int) -> bool:
    """Whether `line` is in the test of a `while`, or of an `if` that leaves a loop."""
    return line in _loop_tests("".join(linecache.getlines(code.co_filename)))


@lru_cache(16)
def _loop_tests(source: str) -> set[int]:
    loops = [node for node in _nodes(source) if isinstance(node, ast.While | ast.For)]
    exits = [
        node
        for loop in loops
        for node in ast.walk(loop)
        if isinstance(node, ast.If)
        and any(isinstance(part, ast.Break | ast.Return) for part in ast.walk(node))
    ]
    tests = [node.test for node in (*loops, *exits) if not isinstance(node, ast.For)]
    return {line for test in tests for line in range(test.lineno, (test.end_lineno or 0) + 1)}


def _nodes(source: str) -> Iterable[ast.AST]:
    try:
        return ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return ()


@lru_cache(16)
def _statements(source: str) -> dict[int, list[Statement]]:
    """By line, the statements that span it, outermost first."""
    by_line: dict[int, list[Statement]] = {}
    for node in _nodes(source):
        if isinstance(node, ast.stmt):
            whole = _described(node)
            for statement in (whole, *_items_of(getattr(node, "value", None), whole)):
                for line in range(statement.start[0], statement.end[0] + 1):
                    by_line.setdefault(line, []).append(statement)
    return by_line


def _items_of(value: ast.AST | None, whole: Statement) -> Iterator[Statement]:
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


def _described(node: ast.stmt) -> Statement:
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
    return Statement(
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
