"""Parameter: a Variable that a module trains."""

from typing import Any

from minigrad.autodiff.unrecorded import copied_out
from minigrad.autodiff.variable import Variable


class Parameter(Variable):
    """A Variable that `Module.parameters` finds. It is always a leaf.

    >>> mg.nn.Parameter([1.0, 2.0])
    Parameter([1., 2.])
    """

    _stays_a_leaf = True
    __hash__ = object.__hash__  # quicker, for an optimizer's state

    def __init__(
        self, data: Any, requires_grad: bool = True, dtype: Any = None, name: str | None = None
    ) -> None:
        values = copied_out(data, "a Parameter") if isinstance(data, Variable) else data
        super().__init__(values, requires_grad, dtype, name)
