"""The keys at which `x[key]` is a view: slices and integers, of which some may be computed.

To NumPy an argmax is an integer like any other. So it is in a transformed function of arrays,
though under `vmap` or `compile` nobody may read it. Elsewhere a Variable in a key gives a copy.
"""

from typing import Any

import numpy as np

from minigrad.core import bytecode
from minigrad.core.errors import warn
from minigrad.core.frames import user_frame
from minigrad.core.layers import Traced, is_mapped, raw
from minigrad.core.op import as_tuple
from minigrad.core.ownership import snapshot
from minigrad.core.state import is_like_numpy
from minigrad.kernels.types import Symbol

_KNOWN = {int, type(None), type(...)}


def is_plain(key: Any) -> bool:
    """Whether `key` is made of slices and integers that are known, and cannot change."""
    for part in as_tuple(key):
        if type(part) is slice:
            if isinstance(part.start, Traced) or isinstance(part.stop, Traced):
                return False
        elif not (type(part) in _KNOWN or issubclass(type(part), int | np.integer)):
            return False
    return True


def _is_computed(part: Any) -> bool:
    if isinstance(part, Traced):
        return not part.shape and part.dtype.kind in "iu"
    return isinstance(part, Symbol) and isinstance(part, np.integer)


def layout_of(key: Any) -> Any:
    """`key` with 0 for each computed integer: a view there has the same strides."""
    return tuple([0 if _is_computed(part) else part for part in as_tuple(key)])


def pinned(key: Any) -> Any:
    """`key` as it is now, with each computed integer that may be read as an int."""
    if type(key) is tuple:
        return tuple(map(pinned, key))
    if type(key) is slice:
        return key if is_plain(key) else snapshot(key)
    if not (isinstance(key, Traced) and _is_computed(key)):
        return key
    return key._frozen() if is_mapped(key) or isinstance(raw(key), Symbol) else int(raw(key))


def gives_a_view(key: Any, is_weight: bool) -> bool:
    """Whether a `key` with computed integers does. A row of a weight is looked up as a copy."""
    if (is_like_numpy() and not is_weight) or not any(isinstance(p, Traced) for p in as_tuple(key)):
        return True
    if bytecode.verdict(bytecode.is_assigned_into, user_frame()[0]):
        warn("x[i] is a copy here, as i is a Variable, so x[i][j] = v is lost. Write x[i, j] = v")
    return False


def are_same(first: Any, second: Any) -> bool:
    """Whether two pinned keys are known to pick the same elements."""
    first, second = as_tuple(first), as_tuple(second)
    return len(first) == len(second) and all(
        raw(a) is raw(b) or (is_plain((a, b)) and a == b)
        for a, b in zip(first, second, strict=True)
    )
