"""Ops that look at values only to warn or refuse, so that a composite or a rule need not."""

from contextvars import ContextVar
from typing import Any

import numpy as np

from minigrad.core.errors import warn
from minigrad.core.op import Op, Tensor
from minigrad.kernels.types import Array
from minigrad.ops.logic import where
from minigrad.ops.traits import internal

# While forward mode finds a tangent, the alarms that must wait until it reaches the result.
postponed: ContextVar[list[tuple[Tensor, str]] | None] = ContextVar("minigrad_alarms", default=None)


class _Alarm(Op):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        if (waiting := postponed.get()) is None:
            return super().__call__(*args, **kwargs)
        waiting.append(args)
        return args[0] & False


@internal
@_Alarm.declare(elementwise=True)
def alarm(trouble: Array, message: str) -> Array:
    """All False, to be added to a gradient. If there is any `trouble`, it warns."""
    if trouble.any():
        warn(message)
    return trouble & False


alarm.not_differentiable()


@internal
@Op.declare(elementwise=True, exact=True)
def provided(x: Array, holds: Array, message: str) -> Array:
    """`x`, or a ValueError unless the condition `holds` everywhere."""
    if not np.all(holds):
        raise ValueError(message)
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, np.shape(holds))).copy()


provided.backward(x=lambda g: g)


@internal
@Op.declare(elementwise=True, exact=True)
def doubted(x: Array, doubtful: Array, message: str) -> Array:
    """`x`. A backward pass warns if it uses a `doubtful` element, and does not discard it."""
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, np.shape(doubtful))).copy()


# The NaN calls for a masked pass, which knows what is discarded, and does without this rule.
# Forward mode carries it along, and warns if it reaches the result.
doubted.backward(x=lambda g, doubtful, message: g * where(doubtful, np.nan, 1).astype(g.dtype))
