"""Fused ops: a shortcut through a function that is made of many ops, for the usual case alone.

The function stays the definition. The shortcut is a kernel for it and one for its first derivative.
Whatever needs more, such as a transform, a `Tape`, masking or a second derivative, gets the ops.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core.dtypes import USUAL
from minigrad.core.layers import as_one_step, capturing, first_hook, innermost
from minigrad.core.op import Op, Tensor
from minigrad.core.state import scopes
from minigrad.core.watchers import Watcher
from minigrad.kernels.types import Unusual

_WORTH_FUSING = 2048  # elements of the first input


class Fusion:
    """`plain(settings, *inputs)`, where each input is floats or None.

    `forward(settings, *inputs)` returns the result and then what it keeps, or raises `Unusual`.
    `backward(settings, g, kept, *inputs)` returns a gradient for each input that is not None.
    """

    def __init__(
        self, plain: Callable[..., Tensor], forward: Callable[..., Any], backward: Any
    ) -> None:
        self.plain, self._forward = plain, forward

        def fused(settings: Any, kept: Any, *inputs: Any) -> Any:
            """Only names the arguments for the rule. Once unfused, it is a copy of the result."""

        def rule(g: Tensor, settings: Any, kept: Any, inputs: Any) -> list[Any]:
            shares = iter(as_one_step(backward, settings, g, kept, *inputs))
            return [None, None, *[x if x is None else next(shares) for x in inputs]]

        fused.__name__ = forward.__name__
        self.op = Op(fused, elementwise=True, exact=True)
        self.op.backward(rule)
        self.op.unfused = plain

    def suits(self, *inputs: Any) -> bool:
        """Whether nobody needs to see the ops, and the inputs are large and of one usual dtype."""
        hook = first_hook()
        if isinstance(hook, Watcher) and not (hook is capturing() and hook.fuses):
            return False
        given = [x for x in inputs if x is not None]
        alike = all(getattr(x, "dtype", None) == given[0].dtype and x.size for x in given)
        is_worth_it = alike and given[0].dtype in USUAL and given[0].size >= _WORTH_FUSING
        return is_worth_it and not any(running.layer for running in scopes())

    def __call__(self, settings: Any, *inputs: Any) -> Tensor:
        layer: Any = innermost(inputs)
        if self.suits(*inputs) and not (layer and layer.level):
            try:
                return (
                    layer.fused(self, settings, inputs) if layer else self.run(settings, inputs)[0]
                )
            except Unusual:
                pass
        return self.plain(settings, *inputs)

    def run(self, settings: Any, arrays: Any) -> Any:
        """The forward kernel."""
        with np.errstate(all="ignore"):
            return as_one_step(self._forward, settings, *arrays)
