"""Steps of training that change an array in place: optimizers, clipping and running statistics.

An optimizer's op also advances `state`, the dict that it keeps for those weights, and reads its
`options` afresh each time. The gradient may be row-sparse.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.dtypes import FLOAT64, cast, working_dtype
from minigrad.core.op import Op
from minigrad.kernels import reduce, scatter, updates
from minigrad.kernels.types import Array
from minigrad.ops.sparse import Patches
from minigrad.ops.traits import internal, update

Options: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Any]  # the arrays, and "step", which counts from 1
Formula: TypeAlias = Callable[[Array, Array, State, Options], None]


def _step(
    formula: Formula,
    buffers: dict[str, float],
    by_rows: bool,
    weights: Array,
    grad: Any,
    state: State,
    options: Options,
) -> None:
    """Run `formula` in at least float32; if `by_rows`, on a sparse gradient's rows alone."""
    rows = grad.rows() if by_rows and type(grad) is Patches else None
    index, grad = rows or (..., np.asarray(grad))
    if weights.dtype.kind == "c":  # each part is a weight of its own, along a last axis
        grad = cast(grad, weights.dtype)
        weights, grad = (x[..., None].view(weights.real.dtype) for x in (weights, grad))
    dtype = weights.dtype if weights.itemsize >= 4 else working_dtype(weights.dtype)
    for name in buffers:
        if name not in state:  # np.zeros costs nothing for the rows that are never touched
            shape, start = weights.shape, buffers[name]
            state[name] = np.full(shape, start, dtype) if start else np.zeros(shape, dtype)
    state["step"] += 1
    if rows is None and weights.dtype is dtype:
        return formula(weights, np.asarray(grad, dtype), state, options)
    wide, part = cast(weights[index], dtype), {name: state[name][index] for name in buffers}
    formula(wide, cast(grad, dtype), state | part, options)
    weights[index] = wide
    for name in buffers:
        state[name][index] = part[name]
    return None


def _descent(weights: Array, grad: Array, options: Options) -> Array:
    """`grad` after the options `maximize` and `weight_decay`."""
    grad = -grad if options["maximize"] else grad
    return grad + float(options["weight_decay"]) * weights if options["weight_decay"] else grad


def _sgd(weights: Array, grad: Array, state: State, options: Options) -> None:
    direction = _descent(weights, grad, options)
    if momentum := float(options["momentum"]):
        velocity = state["momentum_buffer"]
        velocity *= momentum
        velocity += (1 - options["dampening"]) * direction if options["dampening"] else direction
        direction = direction + momentum * velocity if options["nesterov"] else velocity
    weights -= float(options["lr"]) * direction


@update
def sgd_update(weights: Array, grad: Any, state: State, options: Options) -> None:
    """One step of gradient descent, with momentum and weight decay if they are set."""
    linear = not (options["momentum"] or options["weight_decay"])
    if linear and type(grad) is Patches and grad.dtype == weights.dtype:
        rate = float(options["lr"])  # repeated rows need not be summed first
        scatter.add_rows(weights, *grad.raw_rows(), rate if options["maximize"] else -rate)
        state["step"] += 1
    else:
        buffers = {"momentum_buffer": 0.0} if options["momentum"] else {}
        if options["dampening"] and "momentum_buffer" not in state:  # it starts as the gradient
            options = options | {"dampening": 0}
        _step(_sgd, buffers, linear, weights, grad, state, options)


_MOMENTS = {"exp_avg": 0.0, "exp_avg_sq": 0.0}
_WITH_PEAK = _MOMENTS | {"max_exp_avg_sq": 0.0}


def adam_constants(step: int, options: Options, decay: str | None) -> tuple[float, ...]:
    """What `kernels.updates.adam` takes. The bias corrections are folded into the rate and eps."""
    (beta1, beta2), rate = options["betas"], float(options["lr"])
    shrink = float(1 - rate * options["weight_decay"]) if decay == "weights" else 1
    root = math.sqrt(1 - beta2**step)
    eps = options["eps"] * (root if decay else 1)  # PyTorch's SparseAdam does not correct it
    return 1 - beta1, beta2, 1 - beta2, rate * root / (1 - beta1**step), eps, shrink


def _adam(
    weights: Array, grad: Array, state: State, options: Options, decay: str | None = "gradient"
) -> None:
    grad = -grad if options["maximize"] else grad
    if decay == "gradient" and options["weight_decay"]:
        grad = grad + float(options["weight_decay"]) * weights
    mean, square = state["exp_avg"], state["exp_avg_sq"]
    peak = state["max_exp_avg_sq"] if options.get("amsgrad") else None
    updates.adam(weights, grad, mean, square, peak, adam_constants(state["step"], options, decay))


_adamw, _sparse_adam = partial(_adam, decay="weights"), partial(_adam, decay=None)


@update
def adam_update(weights: Array, grad: Any, state: State, options: Options) -> None:
    """One step of Adam, whose weight decay adds to the gradient."""
    buffers = _WITH_PEAK if options["amsgrad"] else _MOMENTS
    _step(_adam, buffers, False, weights, grad, state, options)


@update
def adamw_update(weights: Array, grad: Any, state: State, options: Options) -> None:
    """One step of AdamW, whose weight decay shrinks the weights directly."""
    buffers = _WITH_PEAK if options["amsgrad"] else _MOMENTS
    _step(_adamw, buffers, False, weights, grad, state, options)


@update
def sparse_adam_update(
    weights: Array, grad: Any, state: State, options: Options, rows_used: Array | None = None
) -> None:
    """One step of Adam on a sparse gradient's rows, or a dense one's nonzero and `rows_used`."""
    if isinstance(grad, np.ndarray) and grad.ndim:
        used = np.asarray((grad != 0).any(tuple(range(1, grad.ndim))))
        if rows_used is not None:
            used[rows_used] = True
        grad = Patches(grad.shape, np.flatnonzero(used), grad[used])
    _step(_sparse_adam, _MOMENTS, True, weights, grad, state, options)


def _adagrad(weights: Array, grad: Array, state: State, options: Options) -> None:
    grad = _descent(weights, grad, options)
    state["sum"] += grad * grad
    rate = float(options["lr"] / (1 + (state["step"] - 1) * options["lr_decay"]))
    weights -= rate * (grad / (np.sqrt(state["sum"]) + options["eps"]))


@update
def adagrad_update(weights: Array, grad: Any, state: State, options: Options) -> None:
    """One step of Adagrad."""
    buffers = {"sum": options["initial_accumulator_value"]}
    _step(_adagrad, buffers, not options["weight_decay"], weights, grad, state, options)


def _rmsprop(weights: Array, grad: Array, state: State, options: Options) -> None:
    grad, alpha = _descent(weights, grad, options), options["alpha"]
    spread = state["square_avg"]
    spread *= alpha
    spread += (1 - alpha) * grad * grad
    if options["centered"]:
        state["grad_avg"] += (1 - alpha) * (grad - state["grad_avg"])
        spread = np.maximum(spread - state["grad_avg"] ** 2, 0)  # rounding can go below 0
    direction = grad / (np.sqrt(spread) + options["eps"])
    if options["momentum"]:
        state["momentum_buffer"] *= options["momentum"]
        state["momentum_buffer"] += direction
        direction = state["momentum_buffer"]
    weights -= float(options["lr"]) * direction


@update
def rmsprop_update(weights: Array, grad: Any, state: State, options: Options) -> None:
    """One step of RMSprop."""
    kept = {"grad_avg": options["centered"], "momentum_buffer": options["momentum"]}
    buffers = {"square_avg": 0.0} | {name: 0.0 for name in kept if kept[name]}
    _step(_rmsprop, buffers, False, weights, grad, state, options)


def _norm(values: Array, order: float) -> float:
    flat = cast(np.abs(values) if values.dtype.kind == "c" else values, FLOAT64).reshape(-1)
    if order == 2:
        return float(reduce.norm(flat, (0,), False))
    return float(np.linalg.norm(flat, order)) if flat.size else 0.0


@internal
@Op
def joint_norm(order: float, *grads: Any) -> Array:
    """The norm of all the elements of `grads`, in float64."""
    norms = [_norm(g.rows()[1] if type(g) is Patches else g, order) for g in grads]
    return np.array(_norm(np.array(norms), order))


joint_norm.not_differentiable()


@update
def clip_update(grad: Any, norm: Array, max_norm: float) -> None:
    """Scale `grad` by `max_norm / norm`, if that makes it smaller and `norm` is finite."""
    factor = float(max_norm / (float(norm) + 1e-6))  # PyTorch's margin
    if factor < 1 and math.isfinite(norm):
        grad[...] = cast(grad, working_dtype(grad.dtype)) * factor


@update
def blend_update(running: Array, batch: Array, momentum: Any) -> None:
    """Move a running statistic toward the batch's, by the fraction `momentum`."""
    wide, momentum = cast(running, working_dtype(running.dtype)), float(momentum)
    running[...] = cast(np.asarray((1 - momentum) * wide + momentum * batch), running.dtype)
