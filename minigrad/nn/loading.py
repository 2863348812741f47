"""Copying a state dict into a module's Variables: all of it, or none."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core.layers import raw
from minigrad.kernels.types import Array


class StateDictError(ValueError, RuntimeError):
    """A state dict does not fit. It is a RuntimeError too, since that is what PyTorch raises."""


class UnmatchedKeys(NamedTuple):
    """The names that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def load_into(
    targets: Mapping[str, Variable], state: Mapping[str, Any], strict: bool
) -> UnmatchedKeys:
    """Give each of `targets` the values of the same name in `state`."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict: expected a dict from state_dict() or mg.load(path), "
            f"not {type(state).__name__}"
        )
    problems = []
    staged: dict[Variable, tuple[str, Array]] = {}
    for name, target in targets.items():
        if name in state:
            try:
                values = target._conformed(repr(name), state[name])
            except (TypeError, ValueError) as error:
                problems.append(str(error) if repr(name) in str(error) else f"{name!r}: {error}")
                continue
            if values.dtype.kind in "iu" and np.any(values != np.asarray(raw(state[name]))):
                problems.append(f"{name!r} has values that do not fit in {values.dtype}")
            first, earlier = staged.setdefault(target, (name, values))
            if first != name and earlier.tobytes() != values.tobytes():
                problems.append(f"{first!r} and {name!r} are tied, but are given different values")

    # One name is enough for tied weights, which is all that safetensors' save_model writes.
    given = {target for name, target in targets.items() if name in state}
    missing = [name for name, target in targets.items() if target not in given]
    unexpected = [name for name in state if name not in targets]
    for label, names in (("missing", missing), ("unexpected", unexpected)):
        if strict and names:
            problems.append(f"{label} keys: {', '.join(map(repr, names))}")
    if problems:
        raise StateDictError("\n  ".join(["load_state_dict: nothing was loaded:", *problems]))

    for target, (_, values) in staged.items():
        target._replace(values)
    return UnmatchedKeys(missing, unexpected)
