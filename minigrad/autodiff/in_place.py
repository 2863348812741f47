"""`x[i] = v` and `x += v`. Each makes a new value, which the Variable then takes on."""

from types import FrameType
from typing import Any

import numpy as np

from minigrad.autodiff import views
from minigrad.autodiff.observers import Observer
from minigrad.autodiff.storage import check_assignable
from minigrad.autodiff.views import ARRAY, NUMBER, PICKED
from minigrad.core import bytecode
from minigrad.core.errors import warn
from minigrad.core.layers import Traced, innermost, write
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.core.state import is_like_numpy, is_recording, recorded
from minigrad.core.watchers import watchers
from minigrad.ops import convert, mapped_keys, subscript


def paused_pick(base: Tensor, key: Any, frame: FrameType) -> Tensor:
    """`base[key]` under no_grad. A result's copy stays on the tape, if `+=` will put it back."""
    part = mapped_keys.get(base, key)
    is_copy = _is_paused_result(views.root_of(base)) and not views.is_view(part)
    if is_copy and bytecode.verdict(bytecode.is_updating_item, frame):
        part = recorded(0, mapped_keys.get, recorded(0, views.twin, base), key)
        part._source = PICKED
    return part


def assign(target: Tensor, key: Any, values: Any, through_views: bool = False) -> None:
    """`target[key] = values`."""
    made = getattr(values, "_source", None)
    is_itself = isinstance(made, views.Link) and views.is_at(values, target, key)
    if is_itself and _writes_through(values) and views.agrees_with_base(values):
        return  # the last step of `x[i] += v`, which has already written through
    views.settle(target)
    if views.is_view(target) and not (
        (through_views or is_like_numpy()) and _writes_through(target)
    ):
        raise RuntimeError(
            "this Variable is a slice or a reshaping of another. Write x[i, j] = v in place of "
            "x[i][j] = v to change that one, or assign to a copy() to leave it as it is"
        )
    given = as_tensor(values)
    check_assignable("a value", given.dtype, target.dtype)
    whole = key is ... or (type(key) is slice and key == slice(None))
    if whole and _is_trained(target) and not getattr(given, "requires_grad", False):
        target._check_recorded_change()
        warn(
            "overwriting all of a leaf is recorded, so its .grad will be zero. To give it new "
            "values, assign to .data, or do so under no_grad"
        )
    if made is PICKED:
        recorded(0, _store_through_twin, target, key, values)
    else:
        store(target, key, subscript.assignable(values, target.dtype))


def update(target: Tensor, op: Op, other: Any) -> Tensor:
    """`target op= other`: in place where NumPy would be, else as `target = target op other`."""
    if _is_trained(target):
        target._check_recorded_change()
        if target._slot.value is not None:
            raise RuntimeError(
                "updating a leaf in place while recording would put the update on the tape. "
                "Do it under `with mg.no_grad():`, or on .data"
            )
        return op(target, other)
    views.settle(target)
    is_view = views.is_view(target)
    if _is_number(target, is_view) or (is_view and not views.footprint(target)[0].flags.writeable):
        return op(target, other)
    if is_view and not _writes_through(target):
        warn(
            "this changes a slice of a Parameter, but not the Parameter. Write `y = y + v`, or "
            "change the Parameter under `with mg.no_grad():`"
        )
        return op(target, other)
    if is_view and _would_start_tracking(target, other):
        warn(
            "this changes a slice, but not the untracked Variable that it came from. Write "
            "`x[i] += v` to change that one, or `y = y + v` to leave it"
        )
        return op(target, other)
    if is_view and _is_paused_result(views.root_of(target)):
        shown = recorded(0, views.twin, target)
        changed = recorded(0, update, shown, op, _fixed(other))
        return target if changed is shown else op(target, other)
    result = _keeping_gradient(target, op, views.made_again(target) if is_view else target, other)
    if result.shape != target.shape:
        if is_view or not (is_recording() or target.is_leaf):
            return result
        raise ValueError(
            f"{op.name}: a result of shape {result.shape} does not fit in place in shape "
            f"{target.shape}; write x = x + y in place of x += y"
        )
    if result.dtype != target.dtype:
        if is_view and result.dtype.kind != target.dtype.kind:
            return result
        check_assignable(f"{op.name}: an in-place result", result.dtype, target.dtype)
        result = recorded(0, result.astype, target.dtype)
    if is_view:
        store(target._source.base, *views.place_in_base(target, result))
    else:
        write(None, target, result)
        views.refresh(target)
    return target


def store(target: Tensor, key: Any, values: Tensor) -> None:
    """Assign, with no checks: through a view to its base, and on to the other views."""
    if views.is_view(target) and _is_paused_result(views.root_of(target)):
        recorded(0, _store_through_twin, target, key, _fixed(values))
        return
    while views.is_view(target):
        changed = mapped_keys.put(views.made_again(target), key, values)
        target, (key, values) = target._source.base, views.place_in_base(target, changed)
    layer: Any = innermost((target, key, values))
    tracked = target.requires_grad or getattr(values, "requires_grad", False)
    unrecorded = target.is_leaf and not (tracked and is_recording())
    if (
        unrecorded
        and layer.level == 0
        and not (mapped_keys.has_mapped_part(key) or watchers(Observer))
    ):
        write(subscript.setitem, target, key, values)
    else:
        write(None, target, _keeping_gradient(target, mapped_keys.put, target, key, values))
    views.refresh(target, key)


def _store_through_twin(target: Tensor, key: Any, values: Tensor) -> None:
    store(views.twin(target), key, values)


def _keeping_gradient(target: Tensor, function: Any, *args: Any) -> Tensor:
    """`function(*args)`. Under no_grad a result stays on the tape, with its last argument fixed."""
    recording = is_recording(target._layer.level)
    if not recording and _is_freed(target):
        target._tag = None  # it has no gradient to keep
    if recording or target.is_leaf:
        return function(*args)
    return recorded(0, function, *args[:-1], _fixed(args[-1]))


def _is_paused_result(variable: Tensor) -> bool:
    """Whether `variable` is a result under no_grad, with a tape that has not been freed."""
    return not (is_recording(variable._layer.level) or variable.is_leaf or _is_freed(variable))


def _is_freed(variable: Tensor) -> bool:
    return variable._entry is not None and variable._entry.edges is None


def _fixed(value: Any) -> Any:
    return convert.stop_gradient(value) if getattr(value, "requires_grad", False) else value


def changes_in_place(value: Any) -> bool:
    """Whether `value += v` would change `value` itself, rather than make another."""
    if isinstance(value, Traced):
        return not (_is_trained(value) or _is_number(value, views.is_view(value)))
    return isinstance(value, np.ndarray)


def stands_for_a_scalar(variable: Tensor) -> bool:
    """Whether a transformed function of arrays would, by itself, have a NumPy scalar here."""
    return is_like_numpy() and _is_number(variable, views.is_view(variable))


def of_the_same_sort(copied: Tensor, original: Tensor) -> Tensor:
    """`copied`, which with no axes is an array if the `original` is one, and else a scalar."""
    if is_like_numpy() and not (copied.shape or stands_for_a_scalar(original)):
        copied._source = ARRAY
    return copied


def _is_trained(variable: Tensor) -> bool:
    """Whether `variable` is a leaf whose `.grad` a recorded change would cut off."""
    return bool(variable._slot) and variable.requires_grad and variable.is_leaf and is_recording()


def _is_number(variable: Tensor, is_view: bool) -> bool:
    """Whether `variable` stands for a float or a NumPy scalar, which never change."""
    if variable._source is NUMBER:
        return is_recording() or not variable.ndim
    is_array = variable._source is ARRAY or variable._source is PICKED
    return not (is_array or variable.ndim or is_view) and is_like_numpy()


def _writes_through(view: Tensor) -> bool:
    root = views.root_of(view)
    frozen = root._stays_a_leaf and root.requires_grad and is_recording()
    return not frozen and bool(np.asarray(views.footprint(view)[0]).flags.writeable)


def _would_start_tracking(view: Tensor, other: Any) -> bool:
    """Whether `name += other` would put the data behind `view` on a tape that will be freed."""
    if is_like_numpy() or not (getattr(other, "requires_grad", False) and is_recording()):
        return False
    from minigrad.autodiff import dataflow  # it parses source, which most programs never need

    return not views.root_of(view).requires_grad and dataflow.is_updating_a_name()
