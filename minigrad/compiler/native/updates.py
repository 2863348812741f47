"""The usual optimizers' updates, as jobs that write in place."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from minigrad.compiler.native.tensors import Tensor, Unsupported, apply
from minigrad.compiler.program import Later, Node, Rows
from minigrad.kernels.types import Array
from minigrad.ops import updates
from minigrad.ops.updates import Options, State


def lower(node: Node, argument: Callable[..., Any], supply: Callable[..., list[Tensor]]) -> None:
    """List the jobs of an update. Its options are guarded, but for those that schedules move."""
    if node.name not in ("sgd_update", "adam_update", "adamw_update"):
        raise Unsupported
    weights, grad, _, found = node.args
    weights, options = argument(weights, True), Later(*found).args[0]
    is_sgd = node.name == "sgd_update"
    if type(grad) is Rows:
        index, rows = (argument(part, True) for part in grad[1:])
        if is_sgd and not (options["momentum"] or options["weight_decay"]):
            (rates,) = supply(partial(_for_sgd, ()), (3,))
            return weights.add_rows(index, rows * (rates[0] if options["maximize"] else -rates[0]))
        grad = weights.new(weights.shape).assign(0)
        grad.add_rows(index, rows)
    else:
        grad = argument(grad, True).astype(weights.dtype)
    grad = -grad if options["maximize"] else grad
    if options["weight_decay"] and node.name != "adamw_update":
        grad = grad + float(options["weight_decay"]) * weights
    if is_sgd:
        return _sgd(weights, grad, options, supply)
    names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if options["amsgrad"] else 2]
    decay = "weights" if node.name == "adamw_update" else "gradient"
    fixed = decay, weights.dtype, float(options["eps"]), float(options["weight_decay"])
    prepare = partial(_for_adam, names, fixed)
    numbers, mean, square, *peak = supply(prepare, (6,), *[weights.shape] * len(names))
    gain1, beta2, gain2, rate, eps, shrink = (numbers[n] for n in range(6))
    mean.assign(mean + (grad - mean) * gain1)
    square.assign(square * beta2 + grad * grad * gain2)
    if peak:
        square = peak[0].assign(apply("maximum", peak[0], square))
    weights.assign(weights * shrink - mean / (apply("sqrt", square) + eps) * rate)
    return None


def _sgd(weights: Tensor, grad: Tensor, options: Options, supply: Any) -> None:
    names = ("momentum_buffer",) * bool(options["momentum"])
    numbers, *velocity = supply(partial(_for_sgd, names), (3,), *[weights.shape] * len(names))
    if velocity:
        momentum = numbers[2]
        velocity[0].assign(velocity[0] * momentum + grad * numbers[1])
        grad = grad + momentum * velocity[0] if options["nesterov"] else velocity[0]
    weights.assign(weights - grad * numbers[0])


def _for_sgd(names: Any, weights: Array, state: State, options: Options) -> tuple[Array, ...]:
    gain = 1 - options["dampening"] if "momentum_buffer" in state else 1
    buffers = _advanced(names, weights, state)
    return _typed((float(options["lr"]), gain, float(options["momentum"])), weights.dtype), *buffers


def _for_adam(names: Any, fixed: Any, weights: Array, state: State, options: Options) -> Any:
    buffers = _advanced(names, weights, state)
    rate, betas = float(options["lr"]), tuple(options["betas"])
    return _adam_constants(state["step"], rate, betas, fixed), *buffers


@lru_cache(8)  # the weights of a group have the same
def _adam_constants(step: int, rate: float, betas: Any, fixed: Any) -> Array:
    decay, dtype, eps, weight_decay = fixed
    options = {"lr": rate, "betas": [*map(float, betas)], "eps": eps, "weight_decay": weight_decay}
    return np.array(updates.adam_constants(step, options, decay), dtype)


def _advanced(names: Any, weights: Array, state: State) -> list[Array]:
    """Count a step, and return the state's arrays, in the layout that native code assumes."""
    state["step"] += 1
    buffers, shape, dtype = [], weights.shape, weights.dtype
    for name in names:
        held = state.get(name, 0)
        is_array = type(held) is np.ndarray and held.flags.carray
        if not (is_array and held.shape == shape and held.dtype == dtype):
            held = state[name] = np.full(shape, held, dtype)
        buffers.append(held)
    return buffers


_typed = lru_cache(8)(np.array)
