"""Parameter: a Variable that a module trains."""

from typing import Any

from minigrad.autodiff.variable import Variable


class Parameter(Variable):
    """A Variable that `Module.parameters` finds. It is always a leaf.

    >>> mg.nn.Parameter([1.0, 2.0])
    Parameter([1., 2.])
    """

    def __init__(
        self, data: Any, requires_grad: bool = True, dtype: Any = None, name: str | None = None
    ) -> None:
        values = data._array if isinstance(data, Variable) else data
        super().__init__(values, requires_grad, dtype, name)

    def _check_recorded_change(self) -> None:
        raise RuntimeError(
            "changing a Parameter in place while recording would put the change on the tape, and "
            "the Parameter would get no more gradients. Do it under `with mg.no_grad():`"
        )
