"""Adam and its variants."""

from minigrad.autodiff.grad_slot import GradSlot
from minigrad.autodiff.variable import Variable
from minigrad.core.layers import write
from minigrad.ops import updates
from minigrad.optim.optimizer import Group, Optimizer, Params


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of its running mean square."""

    _update = updates.adam_update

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


class AdamW(Adam):
    """Adam whose decay shrinks the weights directly, in place of adding to the gradient."""

    _update = updates.adamw_update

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


class SparseAdam(Optimizer):
    """Adam on the rows that were looked up; of a dense gradient, on the rows that are not zero."""

    _update = updates.sparse_adam_update

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, maximize=maximize)

    def _step_parameter(self, param: Variable, slot: GradSlot, group: Group) -> None:
        # With `rows_used`, reading .grad does not change what a step does.
        write(self._update, param, slot.value, self._state_of(param), group, slot.rows_used)
