"""Values that one call of a derivative makes from its inputs, and that a later call uses.

To the later call they are constants, so a cache would silently lose it a part of its gradient.
Such a value is known by the tape behind it; or, if its layer has been closed, by that layer.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, ref

from minigrad.autodiff.entry import Entry, next_number
from minigrad.autodiff.owner import Owner, outlived
from minigrad.core.dtypes import is_inexact
from minigrad.core.errors import warn
from minigrad.core.layers import Traced, apply, innermost
from minigrad.core.op import Op
from minigrad.core.state import Scope, is_recording, scopes
from minigrad.core.trees import leaves, tree_map

_calls: WeakKeyDictionary[Entry, ref[Any]] = WeakKeyDictionary()  # by their inputs
FROM_KEPT = object()  # the tag, in a closed layer, of what a later call made from one of its values


def note(call: Any, inputs: Iterable[Entry]) -> None:
    """Note a call that hands out nothing tracked, so that only a kept value can lead to it."""
    _calls.update(dict.fromkeys(inputs, ref(call)))


def close(layer: Owner) -> None:
    """End `layer`, but have it mark what later derivatives compute from its values."""
    layer.close()
    vars(layer).update(process=_passing_on_the_mark, closed_at=next_number())


def check(call: Scope, results: list[Any], given: Any) -> None:
    """Warn if `results` come from a call that is over, other than through an argument."""
    layered = [part for result in results for part in _layers(result)]
    if any(_is_kept(part, call) for part in layered) or (
        _calls and _leads_to_a_call(layered, call, given)
    ):
        warn(
            f"{call.name}: the result depends on a value that an earlier derivative's function "
            "made from its input and kept, so it counts as a constant now. Compute it again "
            "in each call, or detach() it if it is carried over on purpose"
        )


def _passing_on_the_mark(op: Op, args: Sequence[Any]) -> Any:
    out = apply(op, tuple(map(outlived, args)))
    call = next((running for running in scopes() if running.since is not None), None)
    if call and op.differentiable and is_recording(call.tape.level):
        kept = [part for arg in args for part in _layers(arg) if _is_kept(part, call)]
        if kept:
            return tree_map(partial(_marked, innermost(args)), out)
    return out


def _marked(layer: Any, value: Any) -> Any:
    return layer.wrap(value, FROM_KEPT) if is_inexact(value.dtype) else value


def _is_kept(value: Traced, call: Scope) -> bool:
    ended_before = getattr(value._layer, "closed_at", call.since) < call.since  # type: ignore[operator]
    if not ended_before or value._tag is None or any(value is x for x in _arguments(call)):
        return False
    return value._tag is FROM_KEPT or not outlived(value).requires_grad


def _leads_to_a_call(values: list[Any], call: Scope, given: Any) -> bool:
    seen = {*call.inputs, *(x._tag for x in _arguments(call, given) if type(x._tag) is Entry)}
    reached = [value._tag for value in values if type(value._tag) is Entry]
    for entry in reached:  # which grows as it is read
        if entry not in seen:
            if entry in _calls and _calls[entry]() is None:
                return True
            seen.add(entry)
            reached += [parent for parent, _, _ in entry.edges or ()]
    return False


def _arguments(call: Scope, given: Any = None) -> list[Any]:
    passed = leaves([given, call.others, *(running.others for running in scopes())])
    return [part for argument in passed for part in _layers(argument)]


def _layers(value: Any) -> Iterator[Any]:
    while isinstance(value, Traced):
        yield value
        value = value._value
