"""Views: where NumPy would share memory, a change to one Variable shows in the others.

No memory is written through. A view remembers the op that made it, and is made again when its base
changes; a change to the view is assigned to the base.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.layers import apply, write
from minigrad.core.op import Op, Tensor
from minigrad.core.state import current_pause, paused_at
from minigrad.core.watchers import unwatched
from minigrad.kernels.types import Array
from minigrad.ops import shape, subscript


class Link(NamedTuple):
    """How a view was made."""

    base: Any
    op: Op
    args: tuple[Any, ...]
    pause: float


def link(view: Tensor, base: Tensor, op: Op, args: tuple[Any, ...]) -> None:
    """Note that `view` is `op(base, *args)`, unless that is plainly a copy."""
    if op is subscript.getitem and not subscript.is_basic(args[0]):
        return
    args = tuple(tuple(arg) if type(arg) is list else arg for arg in args)
    view._source = Link(base, op, args, current_pause().level)
    known = base._views = base._views or []
    known.append(weakref.ref(view))
    if len(known) >= 32 and len(known).bit_count() == 1:
        known[:] = [reference for reference in known if reference() is not None]


def _window(op: Op, onto: Array, args: tuple[Any, ...]) -> Array | None:
    window = op.kernel(onto, *args)
    return window if isinstance(window, np.ndarray) and np.may_share_memory(window, onto) else None


def footprint(variable: Tensor) -> tuple[Array, bool]:
    """Unused memory, laid out as NumPy would have `variable`; and whether that is a view."""
    links = []
    while isinstance(variable._source, Link):
        links.append(variable._source)
        variable = variable._source.base
    array = variable._array
    like = array if array.shape == variable.shape else np.broadcast_to(False, variable.shape)
    memory, is_view = np.empty_like(like, bool, "K" if like is array else "C"), False
    for _, op, args, _ in reversed(links):
        made = op.kernel(memory, *args)
        is_view = isinstance(made, np.ndarray) and np.may_share_memory(made, memory)
        memory = np.asarray(made)
    return memory, is_view


def is_view(variable: Tensor) -> bool:
    """Whether NumPy would have made `variable` a window onto another array."""
    return isinstance(variable._source, Link) and footprint(variable)[1]


def root_of(variable: Tensor) -> Tensor:
    """The Variable whose memory `variable` would share."""
    while is_view(variable):
        variable = variable._source.base
    return variable


def made_again(view: Tensor) -> Tensor:
    """What `view` shows of its base as that is now."""
    base, op, args, pause = view._source
    return paused_at(pause, apply, op, (base, *args))


def place_in_base(view: Tensor, values: Tensor) -> tuple[Any, Tensor]:
    """The key and the values that, assigned to the base, give `view` these `values`."""
    base, op, args, _ = view._source
    if op is subscript.getitem:
        return args[0], values
    rule = op.rules[0]  # any other writable view is a rearrangement, which its rule undoes
    return ..., shape.reshape(rule.function(values, *rule.pick([base, *args, view])), base.shape)


def refresh(changed: Tensor, key: Any = ...) -> None:
    """Show a change of `changed[key]` in each of its views that overlaps it."""
    waiting = [(changed, key)]
    while waiting:
        base, key = waiting.pop()
        living = [view for reference in base._views or () if (view := reference()) is not None]
        base._views = list(map(weakref.ref, living))
        if not living:
            continue
        memory = footprint(base)[0]
        written = _window(subscript.getitem, memory, (key,)) if subscript.is_basic(key) else None
        for view in living:
            window = unwatched(_window, view._source.op, memory, view._source.args)
            if window is not None and (written is None or np.may_share_memory(window, written)):
                write(None, view, made_again(view))
                waiting.append((view, ...))
