"""Settings: the numbers that tune a function, such as a margin or the order of a norm.

One that is tracked or mapped must not decide a Python branch. A shortcut for `p == 2` would leave
`p` off the tape, and its gradient would silently be 0.
"""

from typing import Any

import numpy as np

from minigrad.core.layers import Traced, is_mapped
from minigrad.core.state import is_recording
from minigrad.ops.notices import provided


def varies(setting: Any) -> bool:
    """Whether `setting` is tracked or mapped, so must be left unread."""
    return isinstance(setting, Traced) and (setting.requires_grad or is_mapped(setting))


def is_plainly(setting: Any, *values: Any) -> bool:
    """Whether `setting` is one of `values`, and does not vary. For taking shortcuts."""
    return not varies(setting) and setting in values


def checked(name: str, setting: Any, holds: Any = True, wanted: str = "") -> Any:
    """`setting`, which must be one number, and what is `wanted`, as `holds` says."""
    if not varies(setting):
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {setting}")
        return setting
    if setting.size != 1:
        raise ValueError(f"{name} must be one number, not of shape {setting.shape}")
    return provided(setting, holds, f"{name} must be {wanted}").reshape(())


def fraction(name: str, setting: Any) -> Any:
    """`setting`, which must be from 0 to 1."""
    return checked(name, setting, (setting >= 0) & (setting <= 1), "from 0 to 1")


def factor(setting: Any) -> Any:
    """One that varies as it is, and else a Python number, which widens no array."""
    return setting if varies(setting) else float(setting)


def fixed(name: str, setting: Any) -> Any:
    """The plain value of a setting that can be neither differentiated nor mapped."""
    if type(setting) in (list, tuple):
        return [fixed(name, part) for part in setting]
    if not varies(setting):
        return setting
    if setting.requires_grad and is_recording(setting._layer.level):
        raise TypeError(f"{name} is a constant, so it cannot be tracked. Pass it through detach()")
    if is_mapped(setting):
        raise TypeError(f"{name} must be the same for all the examples of a vmap. Use a loop")
    return np.asarray(setting).squeeze().tolist()
