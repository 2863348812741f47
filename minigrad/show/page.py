"""The tape as one HTML page. This file works out every frame, and page.js shows them."""

import base64
import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from importlib import resources
from string import Template
from typing import Any, TypeAlias

import numpy as np

from minigrad.kernels.types import Array
from minigrad.show import graph, text
from minigrad.show.graph import Arrow
from minigrad.show.layout import arrange
from minigrad.show.node import Node
from minigrad.show.rule_source import rule_source
from minigrad.show.steps import Share, Step

Json: TypeAlias = dict[str, Any]

MOST_ROWS, MOST_COLUMNS = 10, 8  # of a grid
_LARGEST_TRACED = 100_000  # elements, in an array whose moves are followed cell by cell


def page(nodes: Sequence[Node], arrows: Sequence[Arrow], steps: Iterable[Step]) -> str:
    """The whole page, for a backward pass that takes `steps`."""
    backward = [frame for step in steps for frame in _backward_frames(step)]
    gradients = [(frame["receiver"], frame["total"]["brief"]) for frame in backward]
    gradients += [(frame["node"], frame["g"]["brief"]) for frame in backward]
    widest: dict[int, str] = {}
    for key, brief in gradients:
        widest[key] = max(brief, widest.get(key, ""), key=len)
    boxes = [_box(node, widest.get(node._key, "")) for node in nodes]
    layout = arrange([box["size"] for box in boxes], [(a.source, a.target) for a in arrows])
    data = {
        "size": [layout.width, layout.height],
        "looks": {key: look._asdict() for key, look in graph.LOOKS.items()},
        "nodes": [box | {"corner": at} for box, at in zip(boxes, layout.corners, strict=True)],
        "arrows": [
            arrow._asdict() | {"route": np.round(route, 1).tolist()}
            for arrow, route in zip(arrows, layout.routes, strict=True)
        ],
        "forward": [_forward_frame(node) for node in nodes if node.op],
        "backward": backward,
    }
    html, css, script = (
        resources.files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, nothing in the data can end its <script> element.
    safe = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template(html).substitute(css=css, script=script, digest=digest, data=safe)


def _box(node: Node, gradient: str) -> Json:
    value, shape = _grid(node.value), graph.shape_text(node)
    lines = graph.wrapped(node.formula, 24) if node.op else []
    widths = [graph.span(line) * 12 for line in [*lines, value["brief"], gradient]]
    width = max(graph.span(node.label) * 15 + graph.span(f" {shape}") * 11, 48, *widths) + 18
    head = 25 + 15 * len(lines)
    return {
        "label": node.label,
        "look": graph.look_of(node),
        "shape": shape,
        "formula": node.formula,
        "lines": lines,
        "value": value,
        "head": head,
        "size": (width, head + 6 + 17 * (1 + bool(gradient))),
    }


def _forward_frame(node: Node) -> Json:
    assert node._call is not None
    op, source = node._call.op, node._call.source
    code = str(source).removeprefix(f"{source.file}:{source.line}").removeprefix(": ")
    ran = {rule.input.partition("[")[0]: rule.function for _, rule, _ in node._call.edges}
    moved = [(p, _origins(node, p)) for p in list(node._inputs)[:8] if p in op.operands(p + 1)]
    return {
        "node": node._key,
        "code": code and f"line {source.line}:  {text.clipped(code, 120)}",
        "inputs": list(dict.fromkeys(source._key for source in node.inputs)),
        "rules": [[name, rule_source(function)] for name, function in ran.items()],
        "links": next(
            (
                {"input": node._inputs[p]._key, "origins": _shown(origins)}
                for p, origins in moved
                if origins is not None
            ),
            None,
        ),
    }


def _backward_frames(step: Step) -> Iterable[Json]:
    """A frame for each input, so that there is one rule on the screen at a time."""
    for share in step.shares:
        rows = _rows_of_interest(share.gradient)
        origins = _checked_origins(step, share)
        yield {
            "node": step.node._key,
            "receiver": share.node._key,
            "position": share._rule.position,
            "input": share.input,
            "signature": _signature(step.node),
            "rule": share.rule,
            "g": _grid(step.gradient),
            "saved": [
                {"name": name, "node": node._key}
                if node
                else {"name": name, "text": text.literal(value)}
                for name, node, value in share.bindings()
            ],
            "summed": share.summed_from and f"{share.summed_from} to {share.node.shape}",
            "share": _grid(share.gradient, rows),
            "before": None if share.before is None else _grid(share.before, rows),
            "total": _grid(share.total, rows),
            "origins": None if origins is None else _shown(origins),
            "landings": None if origins is None else _landings(origins, share.gradient, rows),
        }


def _signature(node: Node) -> str:
    """The op with its own names for its arguments, which are the names that its rules use."""
    assert node._call is not None
    parameters = node._call.op.parameters
    names = [*parameters.names, *([f"*{parameters.variadic}"] if parameters.variadic else [])]
    return f"{text.printable(node.op)}({', '.join(names)})"


def _matrix(array: Array) -> Array:
    """`array` with all of its axes but the last as rows."""
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1] if array.ndim else 1)


def _rows_of_interest(gradient: Array) -> list[int] | None:
    """In a tall array, the rows that have gradient, as after a lookup in a large table."""
    matrix = _matrix(gradient)
    if len(matrix) <= MOST_ROWS:
        return None
    return np.flatnonzero(matrix.any(axis=1))[:MOST_ROWS].tolist() or None


def _corner(array: Array, rows: list[int] | None = None) -> Array:
    return _matrix(array)[rows or slice(MOST_ROWS), :MOST_COLUMNS]


def _shown(array: Array) -> list[list[int]]:
    return _corner(array).tolist()


def _grid(array: Array, rows: list[int] | None = None) -> Json:
    height, width = _matrix(array).shape
    corner = _corner(array, rows)
    rows = rows or list(range(len(corner)))
    whole = text.inline(array, 20, 3 if array.ndim else 4)
    return {
        "brief": text.extent(array) if "..." in whole else whole,
        "ndim": array.ndim,
        "width": width,
        "rows": rows,
        "rowLabels": [
            ",".join(map(str, np.unravel_index(row, array.shape[:-1]))) if array.ndim > 1 else ""
            for row in rows
        ],
        "cells": [[text.number(value, 3 if array.ndim else 4) for value in row] for row in corner],
        "tints": graph.strengths(corner).round(2).tolist(),
        "note": ""
        if corner.shape == (height, width)
        else f"{corner.size:,} of {array.size:,} shown; {text.extent(array)}",
    }


def _origins(node: Node, position: int) -> Array | None:
    """For an op that only moves values: where in an input each result is from, or -1.

    They are found by running the op on the positions themselves.
    """
    assert node._call is not None
    op, values, source = node._call.op, list(node._call.values), node._inputs[position].value
    small = (
        0
        < min(source.size, node.value.size)
        <= max(source.size, node.value.size)
        <= _LARGEST_TRACED
    )
    if not (op.builtin and op.exact and op.routes and small):
        return None
    for other in op.operands(len(values)):
        values[other] = np.zeros(np.shape(values[other]))
    values[position] = np.arange(1.0, source.size + 1).reshape(source.shape)
    return op.run(values).astype(np.int64) - 1


def _checked_origins(step: Step, share: Share) -> Array | None:
    """Where each element of g lands, if adding them up there is indeed all that happened."""
    size = share.gradient.size
    origins = _origins(step.node, share._rule.position)
    if origins is None and share.summed_from and 0 < step.gradient.size <= _LARGEST_TRACED:
        origins = np.broadcast_to(np.arange(size).reshape(share.node.shape), share.summed_from)
    if origins is None or step.gradient.dtype.kind == "c":
        return None
    with np.errstate(all="ignore"):
        sums = np.bincount(origins.ravel() + 1, step.gradient.ravel(), size + 1)[1:]
        return origins if np.allclose(sums, share.gradient.ravel(), 1e-4, 1e-7) else None


def _landings(origins: Array, gradient: Array, rows: list[int] | None) -> list[list[int]]:
    """How many elements of g land on each cell that is shown."""
    counts = np.bincount(origins.ravel() + 1, minlength=gradient.size + 1)[1:]
    return _corner(counts.reshape(gradient.shape), rows).tolist()
