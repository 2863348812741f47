"""Replay on NumPy: one Python function that calls each kernel in turn, with nothing between."""

import operator
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from minigrad.compiler import merging
from minigrad.compiler.program import (
    Failed,
    Later,
    Method,
    Node,
    Program,
    ShapeChanged,
    Value,
)
from minigrad.compiler.script import Script
from minigrad.core.op import Op
from minigrad.kernels.activations import relu
from minigrad.kernels.blocks import LARGE
from minigrad.ops import activations, arithmetic, unary

# These can write their result over an argument that nothing needs any more.
_UFUNCS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([operator.add, arithmetic.add], np.add),
    **dict.fromkeys([operator.sub, arithmetic.sub], np.subtract),
    **dict.fromkeys([operator.mul, arithmetic.mul], np.multiply),
    **dict.fromkeys([operator.truediv, arithmetic.div], np.divide),
    **dict.fromkeys([operator.neg, unary.neg], np.negative),
    unary.square: np.square,
    unary.sqrt: np.sqrt,
    activations.relu: relu,
}
_UFUNCS_WHEN_SMALL = {unary.tanh: np.tanh, unary.exp: np.exp}
_FRESH = ("matmul", "linear", "convolve", "to_cells", "gelu_slope")  # always a new array


def replayer(program: Program) -> Callable[..., Any]:
    """A function from the program's inputs to its outputs."""
    script, body = Script(), merging.with_dot_products(program)
    body = merging.with_joint_losses(body)
    parameters = script.listed(program.inputs)
    last_use: dict[Value, Node | None] = {}
    for node in body:
        for value in (*node.reads, *node.results):
            last_use[value] = last_use[value.root] = node
    for value in program.outputs + [v for node in program.updates for v in node.reads]:
        last_use[value] = last_use[value.root] = None
    ending: dict[Node | None, list[Value]] = {}
    for value, user in last_use.items():
        if value.node:
            ending.setdefault(user, []).append(value)

    steps = []
    for node in body:
        dead = ending.get(node, [])
        lines = statements(script, node, dead)
        # Freed at once, its memory is still in the cache when the next result needs some.
        large = [value for value in dead if value.size > 1024]
        steps.append((node, [*lines, f"del {script.listed(large)}"] if large else lines))
    guarded(script, with_error_states(steps))
    groups = merging.adam_groups(program.updates)
    for group in groups:
        *columns, options = map(list, zip(*[node.args for node in group], strict=True))
        script.add(
            f"{script.refer(merging.JointAdam(group))}({script.listed([*columns, options[0]])})"
        )
    alone = [node for node in program.updates if not any(node in group for group in groups)]
    script.lines += with_error_states([(node, [update(script, node)]) for node in alone])
    script.add(f"return ({script.listed(program.outputs)})")
    return script.function(parameters)


def guarded(script: Script, body: list[str]) -> None:
    """Add the lines of a program's body. If they raise, optimizers' state is put back."""
    script.lines += ["undo = []", "try:", *[f"    {line}" for line in body or ["pass"]]]
    script.add("except Exception as error:")
    script.add(f"    raise {script.refer(_undone)}(undo) from error")


def with_error_states(steps: list[tuple[Node, list[str]]]) -> list[str]:
    """The lines of each node, under the `np.errstate` that it ran in."""
    found = []
    for errors, run in groupby(steps, lambda step: step[0].errors):
        lines = [line for _, own in run for line in own]
        if errors:
            lines = [f"with np.errstate(**{errors!r}):", *[f"    {line}" for line in lines]]
        found += lines
    return found


def update(script: Script, node: Node) -> str:
    """The line that runs an update in place."""
    return f"{script.refer(node.function.in_place)}({script.listed(node.args)})"


def statements(script: Script, node: Node, dead: list[Value]) -> list[str]:
    """The lines that run a node of the body. It is the last to need the values that are `dead`."""
    function, out = node.function, node.out
    if out is None:
        return [f"{script.refer(function)}({script.listed(node.args)})"]
    lines = []
    if node.is_update and len(node.args) > 2 and type(node.args[2]) is Later:
        lines.append(f"undo.append({script.refer(_saved)}({script.text(node.args[2])}))")
    if ufunc := _ufunc_for(node):
        args = script.listed(_typed(arg, out.dtype) for arg in node.args)
        spare = [v for v in node.args if type(v) is Value and v in dead and _fits(v, node)]
        return [f"{script.text(out)} = {script.refer(ufunc)}({args}{script.listed(spare[:1])})"]
    args = script.listed(node.args)
    args += "".join(f"{key}={script.text(value)}, " for key, value in node.kwargs.items())
    if type(function) is Method:
        call = f"{script.text(node.args[0])}.{function.name}({args.partition(', ')[2]})"
    else:
        call = f"{script.refer(function.kernel if isinstance(function, Op) else function)}({args})"
    lines.append(f"{script.text(out)} = {call}")
    for value in node.results:
        name = script.text(value)
        if value.is_array and not value.shape:
            lines.append(f"{name} = np.asarray({name})")
        if node.may_vary:
            failure = f"{script.refer(ShapeChanged)}({script.refer(node.line)})"
            outline = f"np.shape({name}), np.result_type({name})"
            lines.append(f"if ({outline}) != {script.refer((value.shape, value.dtype))}:")
            lines.append(f"    raise {failure}")
    return lines


def _ufunc_for(node: Node) -> Callable[..., Any] | None:
    out = node.out
    if type(out) is not Value or not out.shape or out.dtype.char not in "fd":
        return None
    small = _UFUNCS_WHEN_SMALL if out.size < LARGE else {}
    plain = all(type(arg) in (Value, int, float) for arg in node.args)
    return (_UFUNCS.get(node.function) or small.get(node.function)) if plain else None


def _typed(arg: Any, dtype: Any) -> Any:
    """NumPy converts a Python number at each use, which takes as long as a small op."""
    return arg if type(arg) is Value else np.array(arg, dtype)


def _fits(value: Value, node: Node) -> bool:
    """Whether `value` is a fresh array that `node` may overwrite with its result."""
    out, maker = node.out, value.node
    assert maker is not None
    fresh = _ufunc_for(maker) or maker.name in _FRESH
    unseen = all(other is value or other.root is not value for other in node.reads)
    same = (value.shape, value.dtype, value.strides) == (out.shape, out.dtype, out.strides)
    return bool(fresh and not maker.is_users and value.root is value and unseen and same)


def _saved(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    return state, {name: np.copy(v) if name != "step" else v for name, v in state.items()}


def _undone(undo: list[tuple[dict[str, Any], dict[str, Any]]]) -> Failed:
    for state, before in reversed(undo):
        state.clear()
        state.update(before)
    return Failed()
