"""Running a module on other values than its own."""

import threading
import weakref
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff.in_place import ARRAY
from minigrad.autodiff.owner import constant
from minigrad.autodiff.storage import is_assignable
from minigrad.autodiff.variable import Variable
from minigrad.core.dtypes import cast
from minigrad.core.errors import warn
from minigrad.core.layers import write
from minigrad.core.op import Tensor
from minigrad.core.trees import leaves, tree_map
from minigrad.core.watchers import Writes, watchers
from minigrad.kernels.types import Symbol
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.subscript import setitem
from minigrad.transforms.calls import own_value

_turns: dict[int, threading.RLock] = {}  # by a module's id, since it holds one state at a time


class _Named(NamedTuple):
    name: str
    value: Tensor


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
    given, lock = _matched(module, state), threading.RLock()
    turn = _turns.setdefault(id(module), lock)
    if turn is lock:
        weakref.finalize(module, _turns.pop, id(module))
    with turn:
        return _call_with(given, module, args if isinstance(args, tuple) else (args,), kwargs or {})


def _call_with(
    given: dict[Variable, _Named], module: Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
    stand_ins = {own: constant(own_value("functional_call", x.value)) for own, x in given.items()}
    before, places = {own: own._fields() for own in given}, _places_of_buffers(module, given)
    for watcher in watchers(Writes):  # or it would take the stand-ins for what to go back to
        for own in given:
            watcher.keep(own)
    try:
        for own, stand_in in stand_ins.items():
            stand_in._source = ARRAY
            own._set_fields(stand_in._fields())
        result = module(*args, **kwargs)
        updated = {own: own._frozen() for own, s in stand_ins.items() if own._value is not s._value}
        for attributes, name, own in places:
            if (new := attributes.get(name)) is not own:  # as by `self.mean = self.mean + step`
                updated[own] = None if new is None else new._frozen()
        # A result that is itself one of the parameters must not turn back with it.
        if any(isinstance(leaf, Variable) and leaf in given for leaf in leaves(result)):
            result = tree_map(lambda x: x._frozen() if isinstance(x, Variable) else x, result)
    finally:
        for attributes, name, own in places:
            attributes[name] = own
        for own, fields in before.items():
            own._set_fields(fields)
    for own, new in updated.items():
        _write_back(*given[own], new)
    return result


def _places_of_buffers(
    module: Module, given: Collection[Variable]
) -> list[tuple[dict[str, Any], str, Variable]]:
    if all(isinstance(own, Parameter) for own in given):
        return []
    held = [(vars(inner), *named) for inner in module.modules() for named in inner._own_buffers()]
    return [place for place in held if place[2] in given]


def _write_back(name: str, target: Any, new: Variable | None) -> None:
    # An array that `compile` stands in for is sealed, and has its own say about a write.
    is_array = isinstance(target, np.ndarray)
    is_open = is_array and (isinstance(target, Symbol) or target.flags.writeable)
    if not (is_open or isinstance(target, Variable)):
        kind = "read-only array" if is_array else type(target).__name__
        _warn_of_loss(name, f"the {kind} given for it cannot be changed. Give np.array() of that")
    elif new is None or new.shape != target.shape or not is_assignable(new.dtype, target.dtype):
        _warn_of_loss(name, "it no longer has the shape or the kind of dtype that it was given in")
    elif is_array:
        write(setitem, target, ..., new)
    else:
        write(None, target, cast(new, target.dtype))


def _warn_of_loss(name: str, cause: str) -> None:
    warn(
        f"functional_call: the update of {name!r} is lost, since {cause}. A buffer that is left "
        "out of the state is updated in the module"
    )


def _matched(module: Module, state: Mapping[str, Any]) -> dict[Variable, _Named]:
    if not isinstance(module, Module) or not isinstance(state, Mapping):
        raise TypeError("functional_call: expected a module, then a dict of values by name")
    held = module._state(everything=True)
    given: dict[Variable, _Named] = {}
    for name, value in state.items():
        if name not in held:
            raise ValueError(f"functional_call: the module has no {name!r}; it has {list(held)}")
        if np.shape(value) != held[name].shape:
            raise ValueError(
                f"functional_call: {name!r} has shape {np.shape(value)}, and the module's "
                f"{held[name].shape}"
            )
        first, earlier = given.setdefault(held[name], _Named(name, value))
        traced = isinstance(value, Variable) or isinstance(earlier, Variable)
        if earlier is not value and (traced or not np.array_equal(earlier, value)):
            raise ValueError(
                f"functional_call: {first!r} and {name!r} are tied, but are given two values. "
                "Leave one out, as dict(module.named_parameters()) does"
            )
    return given
