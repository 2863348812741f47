"""Running a module on other values than its own."""

import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.autodiff import in_place, views
from minigrad.autodiff.owner import Owner, constant
from minigrad.autodiff.variable import Variable
from minigrad.core.dtypes import cast
from minigrad.core.errors import warn
from minigrad.core.layers import write
from minigrad.core.op import as_tensor
from minigrad.core.rule import shape_of
from minigrad.core.state import is_recording
from minigrad.kernels.types import Symbol
from minigrad.nn.loan import Loan, fits, with_frozen
from minigrad.nn.module import Module
from minigrad.ops.subscript import setitem
from minigrad.transforms.calls import own_value

_turns: dict[int, threading.RLock] = {}  # by a module's id, since it holds one state at a time


def functional_call(
    module: Module,
    state: Mapping[str, Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """`module(*args, **kwargs)`, with the parameters and buffers named in `state` replaced.

    Gradient flows to the values in `state`, and the module is left as it was. One name is enough
    for tied weights. A buffer that the call updates is updated in `state`; a transform's function
    has a copy of its arguments, so it must return that. Calls from several threads take turns.

    >>> layer = mg.nn.Linear(2, 1, bias=False)
    >>> loss = lambda state: mg.functional_call(layer, state, np.array([3.0, 4.0])).sum()
    >>> mg.grad(loss)(layer.state_dict())
    {'weight': array([[3., 4.]], dtype=float32)}
    """
    if not isinstance(module, Module) or not isinstance(state, Mapping):
        raise TypeError("functional_call: expected a module, then a dict of values by name")
    turn = _turns.setdefault(id(module), lock := threading.RLock())
    if turn is lock:
        weakref.finalize(module, _turns.pop, id(module))
    with turn:
        owns, values = _matched(module, state)
        given = args if isinstance(args, tuple) else (args,), dict(kwargs or {})
        args, kwargs = with_frozen(given, values, in_objects=False)
        loan = Loan(module, values)
        try:
            loan.begin()
            result = with_frozen(module(*args, **kwargs), values, in_objects=True)
            updated = {name: loan.update_of(name, own) for name, own in owns.items()}
        finally:
            loan.end()
    for name, new in updated.items():
        if new is not values[owns[name]]:
            _write_back(name, state[name], new)
    return result


def _matched(
    module: Module, state: Mapping[str, Any]
) -> tuple[dict[str, Variable], dict[Variable, Variable]]:
    """The module's Variable for each name in `state`, and the value for each of those."""
    held = module._state(everything=True)
    names: dict[Variable, str] = {}
    for name, value in state.items():
        if name not in held:
            raise ValueError(f"functional_call: the module has no {name!r}; it has {list(held)}")
        if shape_of(value) != held[name].shape:
            raise ValueError(
                f"functional_call: {name!r} has shape {shape_of(value)}, and the module's "
                f"{held[name].shape}"
            )
        if (first := names.setdefault(held[name], name)) == name:
            continue
        earlier = state[first]
        traced = isinstance(value, Variable) or isinstance(earlier, Variable)
        if earlier is not value and (traced or not np.array_equal(earlier, value)):
            raise ValueError(
                f"functional_call: {first!r} and {name!r} are tied, but are given two values. "
                "Leave one out, as dict(module.named_parameters()) does"
            )
    values = {own: constant(own_value("functional_call", state[n])) for own, n in names.items()}
    return {name: held[name] for name in state}, values


def _write_back(name: str, target: Any, new: Variable | None) -> None:
    # An array that `compile` stands in for is sealed, and has its own say about a write.
    is_array = isinstance(target, np.ndarray)
    is_open = is_array and (isinstance(target, Symbol) or target.flags.writeable)
    if new is None or not fits(new, as_tensor(target)):
        warn(
            f"functional_call: {name!r} no longer has the shape or the kind of dtype that it was "
            "given in, so the module keeps the new one. Leave it out of the state"
        )
    elif not (is_open or isinstance(target, Variable)):
        kind = "read-only array" if is_array else type(target).__name__
        warn(
            f"functional_call: the update of {name!r} is lost, since the {kind} given for it "
            "cannot be changed. Give np.array() of that"
        )
    elif is_array:
        if new.requires_grad and is_recording(new._layer.level):
            warn(
                f"functional_call: {name!r} is updated with a tracked value, whose gradient the "
                "array in the state cannot carry on. Give a Variable for it, or detach() the update"
            )
        write(setitem, target, ..., new)
    elif new._layer is Owner.base and new._tag is not None and new._tag is target._tag:
        write(None, target, constant(new._value))  # only its numbers changed, as under no_grad
        views.refresh(target)
    else:
        views.settle(target)
        in_place.store(target, ..., cast(new, target.dtype))
