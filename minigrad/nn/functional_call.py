"""Running a module on other values than its own."""

import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.autodiff.owner import constant
from minigrad.autodiff.variable import Variable
from minigrad.core.layers import write
from minigrad.core.op import Tensor
from minigrad.core.trees import leaves, tree_map
from minigrad.nn.module import Module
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
    given, lock = _matched(module, state), threading.RLock()
    turn = _turns.setdefault(id(module), lock)
    if turn is lock:
        weakref.finalize(module, _turns.pop, id(module))
    with turn:
        return _call_with(given, module, args if isinstance(args, tuple) else (args,), kwargs or {})


def _call_with(
    given: dict[Variable, Tensor], module: Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
    stand_ins = {own: constant(own_value("functional_call", value)) for own, value in given.items()}
    before = {own: own._fields() for own in given}
    try:
        for own, stand_in in stand_ins.items():
            own._set_fields(stand_in._fields())
        result = module(*args, **kwargs)
        updated = {own: own._frozen() for own, s in stand_ins.items() if own._value is not s._value}
        # A result that is itself one of the parameters must not turn back with it.
        if any(isinstance(leaf, Variable) and leaf in given for leaf in leaves(result)):
            result = tree_map(lambda x: x._frozen() if isinstance(x, Variable) else x, result)
    finally:
        for own, fields in before.items():
            own._set_fields(fields)
    for own, new in updated.items():
        if isinstance(given[own], Variable):
            write(None, given[own], new)
        elif isinstance(given[own], np.ndarray) and given[own].flags.writeable:
            given[own][...] = new._numbers()
    return result


def _matched(module: Module, state: Mapping[str, Any]) -> dict[Variable, Tensor]:
    if not isinstance(module, Module) or not isinstance(state, Mapping):
        raise TypeError("functional_call: expected a module, then a dict of values by name")
    held = module._state(everything=True)
    given: dict[Variable, tuple[str, Tensor]] = {}
    for name, value in state.items():
        if name not in held:
            raise ValueError(f"functional_call: the module has no {name!r}; it has {list(held)}")
        if np.shape(value) != held[name].shape:
            raise ValueError(
                f"functional_call: {name!r} has shape {np.shape(value)}, and the module's "
                f"{held[name].shape}"
            )
        first, earlier = given.setdefault(held[name], (name, value))
        traced = isinstance(value, Variable) or isinstance(earlier, Variable)
        if earlier is not value and (traced or not np.array_equal(earlier, value)):
            raise ValueError(
                f"functional_call: {first!r} and {name!r} are tied, but are given two values. "
                "Leave one out, as dict(module.named_parameters()) does"
            )
    return {own: value for own, (_, value) in given.items()}
