"""Stochastic gradient descent."""

from minigrad.ops import updates
from minigrad.optim.optimizer import Group, Optimizer, Params


class SGD(Optimizer):
    """Gradient descent. Without momentum or decay, only the rows that were looked up are touched.

    >>> w = mg.Variable(3.0)
    >>> optimizer = mg.optim.SGD([w], lr=0.25)
    >>> (2 * w).backward()
    >>> optimizer.step()
    >>> w.item()
    2.5
    """

    _update = updates.sgd_update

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
