"""Where a backward pass starts, and why it sometimes cannot."""

from typing import Any

import numpy as np

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.missing_grad import why_untracked
from minigrad.autodiff.owner import Owner, outlived
from minigrad.core import dtypes
from minigrad.core.errors import ComplexGradientError, NeedsTheTape
from minigrad.core.op import Tensor
from minigrad.core.state import current_pause, is_recording, scopes
from minigrad.kernels.types import Array


def root_of(variable: Tensor, caller: str, on: Owner | None = None) -> Entry:
    """The entry of `variable`, which must be on the tape `on`: by default, the ordinary one."""
    variable = variable if variable._layer.is_open else outlived(variable)
    if not variable.requires_grad:
        raise RuntimeError(f"{caller}: this Variable is not tracked. {_why(variable)}")
    if variable._layer is not (on or Owner.base):
        raise across_layers(caller)
    return variable._tag


def across_layers(caller: str) -> BaseException:
    """What to raise when a backward pass would have to cross a transform."""
    if any(running.layer and not running.layer.hidden_axes for running in scopes()):
        return NeedsTheTape()
    return RuntimeError(
        f"{caller}: inside vmap, this would be a gradient for each example. Take it with mg.grad, "
        "and pass a module's parameters in through mg.functional_call"
    )


def _why(variable: Tensor) -> str:
    if not is_recording() and current_pause().line:
        return (
            f"no_grad is still on, since {current_pause().line}\nIf Ctrl-C interrupted that block, "
            "turn it off with mg.enable_grad().__enter__()"
        )
    return why_untracked(variable)


def seed_for(variable: Tensor, caller: str, grad: Any) -> Array:
    """The gradient that a pass from `variable` starts with."""
    shape, dtype = variable.shape, dtypes.working_dtype(variable.dtype)
    if grad is not None:
        return Owner.base.wrap(np.empty(shape, dtype))._conformed(f"{caller}: grad", grad)
    if dtype.kind == "c":
        raise ComplexGradientError(caller)
    if shape and variable.size != 1:
        raise ValueError(
            f"{caller}: the value has shape {shape}, not one element. "
            "Reduce it with sum() or mean(), or pass a grad of that shape"
        )
    return np.array(1, dtype, ndmin=len(shape))
