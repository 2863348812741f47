"""Optimizers that divide each element's step by the size of its past gradients."""

import numpy as np

from minigrad.core.grad_slot import GradSlot
from minigrad.kernels import updates
from minigrad.kernels.types import Array
from minigrad.optim.optimizer import Group, Optimizer, Params, State, descent_gradient, sparse_rows


class Adagrad(Optimizer):
    """Divides by the root of the sum of squares. Without decay, it touches only the rows used."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )

    def _buffers(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _rows_to_update(self, slot: GradSlot, group: Group) -> tuple[Array, Array] | None:
        return None if group["weight_decay"] else sparse_rows(slot)

    def _update(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        grad = descent_gradient(weights, grad, group)
        state["sum"] += grad * grad
        rate = float(group["lr"] / (1 + (state["step"] - 1) * group["lr_decay"]))
        updates.descend(weights, grad / (np.sqrt(state["sum"]) + group["eps"]), rate)


class RMSprop(Optimizer):
    """Divides by the root of the running mean square, or if `centered` of the running variance."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )

    def _buffers(self, group: Group) -> dict[str, float]:
        needed = {
            "square_avg": 1,
            "grad_avg": group["centered"],
            "momentum_buffer": group["momentum"],
        }
        return {name: 0 for name in needed if needed[name]}

    def _update(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        grad, alpha = descent_gradient(weights, grad, group), group["alpha"]
        spread = state["square_avg"]
        spread *= alpha
        spread += (1 - alpha) * grad * grad
        if group["centered"]:
            state["grad_avg"] += (1 - alpha) * (grad - state["grad_avg"])
            spread = np.maximum(spread - state["grad_avg"] ** 2, 0)  # rounding can go below 0
        direction = grad / (np.sqrt(spread) + group["eps"])
        if group["momentum"]:
            state["momentum_buffer"] *= group["momentum"]
            state["momentum_buffer"] += direction
            direction = state["momentum_buffer"]
        updates.descend(weights, direction, float(group["lr"]))
