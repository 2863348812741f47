"""Stochastic gradient descent."""

from minigrad.autodiff.variable import Variable
from minigrad.core.grad_slot import GradSlot
from minigrad.kernels import scatter, updates
from minigrad.kernels.patches import Patches
from minigrad.kernels.types import Array
from minigrad.optim.optimizer import Group, Optimizer, Params, State, descent_gradient, sparse_rows


class SGD(Optimizer):
    """Gradient descent. Without momentum or decay, only the rows that were looked up are touched.

    >>> w = mg.Variable(3.0)
    >>> optimizer = mg.optim.SGD([w], lr=0.25)
    >>> (2 * w).backward()
    >>> optimizer.step()
    >>> w.item()
    2.5
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def _check_options(self, options: Group) -> None:
        if options["nesterov"] and (not options["momentum"] or options["dampening"]):
            raise ValueError("SGD: nesterov needs a momentum above 0, and no dampening")

    def _buffers(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0} if group["momentum"] else {}

    def _step_parameter(
        self, param: Variable, slot: GradSlot, group: Group, buffers: dict[str, float]
    ) -> None:
        grad = slot.value
        plain = not (group["momentum"] or group["weight_decay"] or group["maximize"])
        if plain and isinstance(grad, Patches) and grad.dtype == param.dtype:
            # The step is linear in the gradient, so repeated rows need not be summed first.
            scatter.add_rows(param._writable(), *grad.raw_rows(), -float(group["lr"]))
        else:
            super()._step_parameter(param, slot, group, buffers)

    def _rows_to_update(self, slot: GradSlot, group: Group) -> tuple[Array, Array] | None:
        return None if group["momentum"] or group["weight_decay"] else sparse_rows(slot)

    def _update(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        direction = descent_gradient(weights, grad, group)
        if momentum := float(group["momentum"]):
            velocity = state["momentum_buffer"]
            velocity *= momentum
            damped = state["step"] > 1 and group["dampening"]
            velocity += (1 - group["dampening"]) * direction if damped else direction
            direction = direction + momentum * velocity if group["nesterov"] else velocity
        updates.descend(weights, direction, float(group["lr"]))
