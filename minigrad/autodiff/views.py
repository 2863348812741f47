"""Views: where NumPy would share memory, a change to one Variable shows in the others.

No memory is written through. A view remembers the op that made it, and is made again when its base
changes; a change to the view is assigned to the base.
"""

from __future__ import annotations

import weakref
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff import view_keys
from minigrad.core.layers import apply, on_each_layer, raw, write
from minigrad.core.op import Op, Tensor, as_tuple
from minigrad.core.state import current_pause, is_recording, paused_at, unrecorded
from minigrad.core.watchers import unwatched
from minigrad.kernels.types import Array
from minigrad.ops import mapped_keys, shape, subscript

# What a Variable's `_source` is, if it is neither a view (a Link) nor any other result (None).
ARRAY = "array"  # it was made as an array of its own, so even with no axes it changes in place
NUMBER = "number"  # it stands for something that `+=` leaves as it is
PICKED = "picked"  # it is the copy that `x[i] += v` works on, and keeps its gradient


class Link(NamedTuple):
    """How a view was made."""

    base: Any
    op: Op
    args: tuple[Any, ...]
    pause: float
    shown: Array  # the view's array when it last agreed with the base
    layout: tuple[Any, ...]  # `args`; or if they have an unread integer, the same with 0 for it

    @property
    def is_placed(self) -> bool:
        """Whether it is known which of the base's elements the view shows."""
        return self.layout is self.args


class Views(list[Any]):
    """Weak references to the views of a Variable, and its footprint once they have needed it."""

    footprint: tuple[Array, bool] | None = None


def link(view: Tensor, base: Tensor, op: Op, args: tuple[Any, ...]) -> None:
    """Note that `view` is `op(base, *args)`, unless that is plainly a copy."""
    if list in map(type, args) and op is not subscript.getitem:
        args = tuple(tuple(arg) if type(arg) is list else arg for arg in args)
    layout = args
    if op is subscript.getitem and not view_keys.is_plain(key := args[0]):
        is_scalar = not (view.ndim or any(part is ... for part in as_tuple(key)))
        if is_scalar or not subscript.is_basic(view_keys.layout_of(key)):
            return
        is_array = any(getattr(part, "_source", None) is ARRAY for part in as_tuple(key))
        is_weight = (root := root_of(base))._stays_a_leaf or root._slot is not None
        if is_array or not view_keys.gives_a_view(key, is_weight):
            return
        args = (key := view_keys.pinned(key),)
        layout = args if view_keys.is_plain(key) else (view_keys.layout_of(key),)
    view._source = Link(base, op, args, current_pause().level, raw(view), layout)
    known = base._views = base._views or Views()
    known.append(weakref.ref(view))
    if len(known) >= 32 and len(known).bit_count() == 1:
        known[:] = [reference for reference in known if reference() is not None]


def is_at(view: Tensor, base: Tensor, key: Any) -> bool:
    """Whether `view` was made as `base[key]`."""
    made = view._source
    if not (made.base is base and made.op is subscript.getitem and is_view(view)):
        return False
    return view_keys.are_same(made.args[0], view_keys.pinned(key))


def _shares(window: Any, memory: Array) -> bool:
    return isinstance(window, np.ndarray) and np.may_share_memory(window, memory)


def footprint(variable: Tensor) -> tuple[Array, bool]:
    """Unused memory, laid out as NumPy would have `variable`; and whether that is a view."""
    waiting = []
    while not (found := getattr(variable._views, "footprint", None)):
        waiting.append(variable)
        if not isinstance(variable._source, Link):
            break
        variable = variable._source.base
    for variable in reversed(waiting):
        if found is None:
            found = _laid_out_like(variable), False
        else:
            made = variable._source.op.kernel(found[0], *variable._source.layout)
            found = np.asarray(made), _shares(made, found[0])
        if variable._views:
            variable._views.footprint = found
    assert found is not None
    return found


def _laid_out_like(variable: Tensor) -> Array:
    array = variable._array
    if not array.size:
        return np.empty(variable.shape, bool)
    return np.empty_like(array[(*[0] * (array.ndim - variable.ndim), ...)], bool)  # one example


def is_in_c_order(variable: Tensor) -> bool:
    """Whether NumPy would have the elements of `variable` side by side, row after row."""
    plain = not isinstance(variable._source, Link) and variable._array.flags.c_contiguous
    return plain or footprint(variable)[0].flags.c_contiguous


def is_view(variable: Tensor) -> bool:
    """Whether NumPy would have made `variable` a window onto another array."""
    return isinstance(variable._source, Link) and footprint(variable)[1]


def settle(variable: Tensor) -> None:
    """Before a change: a view on the way to the root that has gone its own way ceases to be one."""
    while is_view(variable):
        view, variable = variable, variable._source.base
        is_trained = view._entry is not None and view._entry.op is None and is_recording()
        if is_trained or _has_own_values(view):
            view._source = ARRAY
            return


def cut_loose(result: Tensor, arguments: Container[int]) -> None:
    """A function's `result` is no view, unless it is one of the `arguments`, given by id."""
    variable = result
    while id(variable) not in arguments:
        if not isinstance(variable._source, Link):
            result._source = ARRAY
            return
        variable = variable._source.base


def _has_own_values(view: Tensor) -> bool:
    """Whether it has been changed alone, as by `.data`, an optimizer or `load_state_dict`."""
    return differ(raw(view), view._source.shown)


def agrees_with_base(view: Tensor) -> bool:
    """Whether `view` shows what its base holds. After `.data` or an optimizer's step it may not."""
    return not differ(raw(view), raw(unwatched(unrecorded, made_again, view)))


def differ(now: Any, then: Any) -> bool:
    """Whether two arrays are known to hold different numbers."""
    if now is then or not (type(now) is type(then) is np.ndarray):
        return False
    return now.dtype != then.dtype or not np.array_equal(now, then, equal_nan=True)


def root_of(variable: Tensor) -> Tensor:
    """The Variable whose memory `variable` would share."""
    while is_view(variable):
        variable = variable._source.base
    return variable


def made_again(view: Tensor) -> Tensor:
    """What `view` shows of its base as that is now."""
    base, op, args, pause, *_ = view._source
    return paused_at(pause, _applied, op, base, args)


def _applied(op: Op, base: Tensor, args: tuple[Any, ...]) -> Tensor:
    if op is subscript.getitem and mapped_keys.has_mapped_part(args[0]):
        return mapped_keys.get_mapped(base, args[0])
    return apply(op, (base, *args))


def twin(view: Tensor) -> Tensor:
    """The same view of the same root, made afresh; so recorded, even if `view` was not."""
    links = []
    while is_view(view):
        links.append(view._source)
        view = view._source.base
    for _, op, args, *_ in reversed(links):
        base, view = view, _applied(op, view, args)
        link(view, base, op, args)
    return view


def place_in_base(view: Tensor, values: Tensor) -> tuple[Any, Tensor]:
    """The key and the values that, assigned to the base, give `view` these `values`."""
    base, op, args, *_ = view._source
    if op is subscript.getitem:
        return args[0], values
    if values.size < base.size:  # a diagonal
        places = op.kernel(np.arange(base.size).reshape(base.shape), *args)
        return np.unravel_index(places, base.shape), values
    rule = op.rules[0]  # any other writable view is a rearrangement, which its rule undoes
    return ..., shape.reshape(rule.function(values, *rule.pick([base, *args, view])), base.shape)


def _is_linked(view: Tensor) -> bool:
    if view is None or not isinstance(view._source, Link):
        return False
    return view._source.is_placed or all(part._layer.is_open for part in on_each_layer(view))


def refresh(changed: Tensor, key: Any = ...) -> None:
    """Show a change of `changed[key]` in each of its views that overlaps it."""
    waiting = [(changed, view_keys.pinned(key))]
    while waiting:
        base, key = waiting.pop()
        living = [view for reference in base._views or () if _is_linked(view := reference())]
        if not living:
            base._views = None
            continue
        memory = footprint(base)[0]
        written: Any = memory[key] if view_keys.is_plain(key) else None
        row = key % len(memory) if type(key) is int else None
        for view in living:
            _, op, args, *_ = made = view._source
            is_row = row is not None and op is subscript.getitem and type(args[0]) is int
            if is_row and args[0] % len(memory) != row:
                continue  # which is quick to tell
            window = unwatched(op.kernel, memory, *made.layout)
            is_known = made.is_placed and _shares(written, memory)
            overlaps = not is_known or _shares(window, written)
            if overlaps and _shares(window, memory) and not _has_own_values(view):
                write(None, view, made_again(view))
                view._source = view._source._replace(shown=raw(view._contents()))
                waiting.append((view, ...))
