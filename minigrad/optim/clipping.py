"""Limiting the size of gradients."""

import math
from collections.abc import Iterable

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core.dtypes import FLOAT64, cast, working_dtype
from minigrad.kernels import reduce
from minigrad.kernels.patches import Patches
from minigrad.kernels.types import Array


def _norm(values: Array, order: float) -> float:
    flat = cast(values, FLOAT64).reshape(-1)
    if order == 2:
        return float(reduce.norm(flat, (0,), False))
    return float(np.linalg.norm(flat, order)) if flat.size else 0.0


def clip_grad_norm(
    parameters: Variable | Iterable[Variable],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> float:
    """Scale the gradients down until their joint norm is at most `max_norm`; return the old norm.

    Row-sparse gradients stay so. If the norm is not finite, the gradients are left as they are.
    """
    order = float(norm_type)
    if not (max_norm >= 0 and order > 0):
        raise ValueError(
            f"clip_grad_norm: max_norm must be >= 0 and norm_type > 0, not {max_norm} and {order}"
        )
    distinct = dict.fromkeys([parameters] if isinstance(parameters, Variable) else parameters)
    slots = [(p._slot, p._slot.value) for p in distinct if p._slot and p._slot.value is not None]
    norms = [_norm(g.rows()[1] if isinstance(g, Patches) else g, order) for _, g in slots]
    total = _norm(np.array(norms), order)
    if not math.isfinite(total):
        if error_if_nonfinite:
            raise RuntimeError(
                f"clip_grad_norm: the norm is {total}; find out why with detect_anomaly"
            )
        return total
    factor = float(max_norm / (total + 1e-6))  # PyTorch's margin
    if factor < 1:
        for slot, gradient in slots:
            if isinstance(gradient, Patches):
                slot.value = gradient.scaled(factor)
            else:
                gradient[...] = cast(gradient, working_dtype(gradient.dtype)) * factor
    return total
