"""Limiting the size of gradients."""

import math
import sys
from collections.abc import Iterable

from minigrad.autodiff import inner_passes
from minigrad.autodiff.unrecorded import check_constant
from minigrad.autodiff.variable import Variable
from minigrad.core.errors import warn
from minigrad.core.layers import as_one_step, raw, write
from minigrad.core.trees import unspent
from minigrad.core.undo import about_to_change
from minigrad.ops.sparse import Patches
from minigrad.ops.updates import clip_update, joint_norm


def clip_grad_norm(
    parameters: Variable | Iterable[Variable],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> float:
    """Scale the gradients down until their joint norm is at most `max_norm`; return the old norm.

    Row-sparse gradients stay so. If the norm is not finite, the gradients are left as they are.
    """
    check_constant("clip_grad_norm", [max_norm, norm_type])
    order = float(norm_type)
    max_norm = as_one_step(_checked, max_norm, order)
    parameters = unspent(parameters, "clip_grad_norm")
    distinct = dict.fromkeys([parameters] if isinstance(parameters, Variable) else parameters)
    slots = [(p._slot, p._slot.value) for p in distinct if p._slot and p._slot.value is not None]
    if not slots and any(parameter.requires_grad for parameter in distinct):
        warn("clip_grad_norm found no gradient to clip. Call it between backward() and step()")
    inner_passes.note_read(distinct, sys._getframe(1))
    norm = joint_norm(order, *[gradient for _, gradient in slots])
    if error_if_nonfinite and not math.isfinite(norm):
        raise RuntimeError(f"clip_grad_norm: the norm is {norm}; find out why with detect_anomaly")
    for slot, gradient in slots:
        if isinstance(gradient, Patches):  # its rows may be views of other gradients
            shape, (rows, gradient) = gradient.shape, gradient.compact()
            about_to_change(slot)
            slot.value = Patches(shape, rows, raw(clip_update(gradient, norm, max_norm)))
        else:
            write(clip_update, slot.dense(), norm, max_norm)
    return as_one_step(float, norm)


def _checked(max_norm: float, order: float) -> float:
    if not (max_norm >= 0 and order > 0):
        raise ValueError(
            f"clip_grad_norm: max_norm must be >= 0 and norm_type > 0, not {max_norm} and {order}"
        )
    return max_norm
