"""The text of a backward rule, as its author wrote it."""

import ast
import inspect
import linecache
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

_Definition: TypeAlias = ast.Lambda | ast.FunctionDef


def rule_source(function: Callable[..., Any]) -> str:
    """The source of a lambda or a def, dedented; or its signature, if there is no source.

    >>> rule_source(mg.mul.rule_functions["y"])
    'lambda g, x: g * x'
    """
    code = getattr(inspect.unwrap(function), "__code__", None)
    if isinstance(code, CodeType):
        lines = linecache.getlines(code.co_filename, getattr(function, "__globals__", None))
        definition = _definition_of(code, "".join(lines))
        if definition is not None:
            return _text_of(definition, lines)
    return _signature_only(function)


@lru_cache(maxsize=64)
def _definitions_by_line(source: str) -> dict[int, list[_Definition]]:
    """Every function in `source`, outermost first, under the line that its code object names."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    found: dict[int, list[_Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda | ast.FunctionDef):
            first = [*getattr(node, "decorator_list", []), node][0]
            found.setdefault(first.lineno, []).append(node)
    return found


def _definition_of(code: CodeType, source: str) -> _Definition | None:
    candidates = [
        node
        for node in _definitions_by_line(source).get(code.co_firstlineno, [])
        if getattr(node, "name", "<lambda>") == code.co_name
        and tuple(a.arg for a in node.args.posonlyargs + node.args.args)
        == code.co_varnames[: code.co_argcount]
    ]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    # Lambdas that share a line: take the innermost of those that hold the most instructions.
    best = max(reversed(candidates), key=lambda node: _instructions_within(node, code))
    return best if _instructions_within(best, code) else None


def _instructions_within(node: _Definition, code: CodeType) -> int:
    body = node.body if isinstance(node, ast.Lambda) else node
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return sum(
        start <= (line, column) < (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column is not None
    )


def _text_of(node: _Definition, lines: list[str]) -> str:
    own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]  # offsets are bytes
    indent = own[0][: len(own[0]) - len(own[0].lstrip())]
    own[-1] = own[-1][: node.end_col_offset]
    own = [own[0][node.col_offset :], *(line.removeprefix(indent) for line in own[1:])]
    return b"".join(own).decode()


def _signature_only(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    try:
        parameters = ", ".join(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        parameters = "..."
    head = f"lambda {parameters}" if name == "<lambda>" else f"def {name}({parameters})"
    return f"{head}: ...  # source not available"
