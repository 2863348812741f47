"""Adam and its variants."""

import math

import numpy as np

from minigrad.core.grad_slot import GradSlot
from minigrad.kernels import updates
from minigrad.kernels.types import Array
from minigrad.optim.optimizer import Group, Optimizer, Params, State, descent_gradient, sparse_rows


def _moments_step(
    weights: Array,
    grad: Array,
    state: State,
    group: Group,
    shrink: float = 1,
    correct_eps: bool = True,
) -> None:
    """One Adam step. The bias corrections are folded into the rate and eps, which are scalars."""
    (beta1, beta2), step = group["betas"], state["step"]
    root = math.sqrt(1 - beta2**step)
    rate = float(group["lr"]) * root / (1 - beta1**step)
    eps = group["eps"] * (root if correct_eps else 1)
    moments = state["exp_avg"], state["exp_avg_sq"], state.get("max_exp_avg_sq")
    updates.adam(weights, grad, *moments, 1 - beta1, beta2, 1 - beta2, rate, eps, shrink)


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of its running mean square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )

    def _buffers(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0} | ({"max_exp_avg_sq": 0} if group["amsgrad"] else {})

    def _update(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        _moments_step(weights, descent_gradient(weights, grad, group), state, group)


class AdamW(Adam):
    """Adam whose decay shrinks the weights directly, in place of adding to the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)

    def _update(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        shrink = float(1 - group["lr"] * group["weight_decay"])
        _moments_step(weights, -grad if group["maximize"] else grad, state, group, shrink)


class SparseAdam(Optimizer):
    """Adam on the rows that were looked up; of a dense gradient, on the rows that are not zero."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, maximize=maximize)

    def _buffers(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0}

    def _rows_to_update(self, slot: GradSlot, group: Group) -> tuple[Array, Array] | None:
        if not isinstance(slot.value, np.ndarray) or slot.value.ndim == 0:
            return sparse_rows(slot)
        used = np.asarray((slot.value != 0).any(tuple(range(1, slot.value.ndim))))
        if slot.rows_used is not None:  # reading .grad must not change what a step does
            used[slot.rows_used] = True
        return np.flatnonzero(used), slot.value[used]

    def _update(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        grad = -grad if group["maximize"] else grad
        _moments_step(weights, grad, state, group, correct_eps=False)
