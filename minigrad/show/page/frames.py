"""What the page shows at each step: one op going forward, or one input's share going back."""

from collections.abc import Iterable

import numpy as np

from minigrad.kernels.types import Array
from minigrad.show import text
from minigrad.show.node import Node
from minigrad.show.page.grids import Grids, Json, Window, brief
from minigrad.show.rule_source import rule_source
from minigrad.show.step_code import code_name
from minigrad.show.steps import Share, Step

_MOST_OPERANDS = 8  # of one op, that are shown
_SPARSE = 0.25  # the part of its cells that a gradient fills, below which they are sought out


def described(node: Node, grids: Grids) -> Json:
    """A node, apart from any step."""
    return {
        "label": node.label,
        "formula": node.formula,
        "number": node.number,
        "module": text.printable(node.module or ""),
        "within": " ".join(text.printable(caller.title) for caller in node._callers),
        "value": grids.add(node.value),
        "tangent": "" if node.tangent is None else brief(node.tangent),
    }


def forward(node: Node, grids: Grids) -> Json:
    """The op's operands and result, and the rules that it leaves for later."""
    assert node._call is not None
    op, source = node._call.op, node._call.source
    code = str(source).removeprefix(f"{source.file}:{source.line}").removeprefix(": ")
    ran = {rule.input.partition("[")[0]: rule.function for _, rule, _ in node._call.edges}
    inputs = list(dict.fromkeys(node.inputs))
    shown = [*inputs[:_MOST_OPERANDS], node]
    window = Window(array for n in shown for array in (n.value, n.tangent) if array is not None)
    links = None
    for position, operand in list(node._inputs.items())[:_MOST_OPERANDS]:
        if position in op.operands(position + 1):
            if (origins := _origins(node, position)) is not None:
                window.favour(operand.value, window.cut(origins).of(origins).ravel())
                links = {"input": operand._key, "origins": window.cut(origins).of(origins).tolist()}
            break
    return {
        "node": node._key,
        "code": code and f"line {source.line}:  {text.clipped(code, 120)}",
        "values": [
            {
                "node": n._key,
                "value": grids.add(n.value, window),
                "tangent": None if n.tangent is None else grids.add(n.tangent, window),
            }
            for n in shown
        ],
        "more": len(inputs) + 1 - len(shown),
        "rules": [[name, rule_source(function)] for name, function in ran.items()],
        "links": links,
    }


def backward(steps: Iterable[Step], grids: Grids) -> tuple[list[Json], list[Json]]:
    """A frame for each share, and the gradients that the tape's inputs end with."""
    frames, totals = [], {}
    for step in steps:
        for share in step.shares:
            frames.append(_share(step, share, grids))
            if share.node.kind != "op":
                totals[share.node] = share.total
    results = []
    for node, total in sorted(totals.items(), key=lambda item: item[0]._key):
        window = Window([total])
        window.favour(total, total != 0)
        results.append({"node": node._key, "grid": grids.add(total, window)})
    return frames, results


def _share(step: Step, share: Share, grids: Grids) -> Json:
    bindings = list(share.bindings())
    window = Window(
        [step.gradient, share.gradient, share.total, *(n.value for _, n, _ in bindings if n)]
    )
    origins = _checked_origins(step, share)
    for array in step.gradient, share.gradient, share.total:
        is_moved = origins is not None and array is not step.gradient and not array.all()
        if is_moved or np.count_nonzero(array) <= _SPARSE * array.size:
            window.favour(array, array != 0)
    landings = None
    if origins is not None:
        counts = np.bincount(origins.ravel() + 1, minlength=share.gradient.size + 1)[1:]
        landings = window.cut(share.gradient).of(counts.reshape(share.gradient.shape)).tolist()
    return {
        "node": step.node._key,
        "receiver": share.node._key,
        "position": share._rule.position,
        "input": share.input,
        "signature": _signature(step.node),
        "code": share.code,
        "rule": share.rule,
        "g": grids.add(step.gradient, window),
        "saved": [
            {"label": node.label, "grid": grids.add(node.value, window)}
            for node in dict.fromkeys(node for _, node, _ in bindings if node)
            if code_name(node) in share.code
        ],
        "summed": share.summed_from and f"{share.summed_from} to {share.node.shape}",
        "share": grids.add(share.gradient, window),
        "before": None if share.before is None else grids.add(share.before, window),
        "total": grids.add(share.total, window),
        "origins": None if origins is None else window.cut(origins).of(origins).tolist(),
        "landings": landings,
    }


def _signature(node: Node) -> str:
    """The op with its own names for its arguments, which are the names that its rules use."""
    assert node._call is not None
    parameters = node._call.op.parameters
    names = [*parameters.names, *([f"*{parameters.variadic}"] if parameters.variadic else [])]
    return f"{text.printable(node.op)}({', '.join(names)})"


def _origins(node: Node, position: int) -> Array | None:
    """For an op that only moves values: where in an input each result is from, or -1.

    They are found by running the op on the positions themselves.
    """
    assert node._call is not None
    op, values, source = node._call.op, list(node._call.values), node._inputs[position].value
    if not (op.builtin and op.exact and op.routes and source.size and node.value.size):
        return None
    for other in op.operands(len(values)):
        values[other] = np.zeros(np.shape(values[other]))
    values[position] = np.arange(1.0, source.size + 1).reshape(source.shape)
    return np.asarray(op.run(values).astype(np.intp) - 1)


def _checked_origins(step: Step, share: Share) -> Array | None:
    """Where each element of g lands, if adding them up there is indeed all that happened."""
    size = share.gradient.size
    origins = _origins(step.node, share._rule.position)
    if origins is None and share.summed_from and step.gradient.size:
        origins = np.broadcast_to(np.arange(size).reshape(share.node.shape), share.summed_from)
    if origins is None or step.gradient.dtype.kind == "c":
        return None
    with np.errstate(all="ignore"):
        sums = np.bincount(origins.ravel() + 1, step.gradient.ravel(), size + 1)[1:]
        return origins if np.allclose(sums, share.gradient.ravel(), 1e-4, 1e-7) else None
