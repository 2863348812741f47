"""Values that one call of a derivative makes from its inputs, and that a later call uses.

To the later call they are constants, so a cache would silently lose it a part of its gradient.
Such a value is known by the tape behind it; or, if its layer has been closed, by that layer.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, ref

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.owner import Owner, outlived, pass_outward
from minigrad.autodiff.reach import entries_of
from minigrad.core.dtypes import is_inexact
from minigrad.core.errors import warn
from minigrad.core.layers import innermost, on_each_layer
from minigrad.core.op import Op
from minigrad.core.state import Scope, is_recording, next_number, running_derivatives, scopes
from minigrad.core.trees import leaves, tree_map

_calls: WeakKeyDictionary[Entry, ref[Any]] = WeakKeyDictionary()  # by their inputs
# Entries that lead to none of those, until the derivative with this `since` is over; or for good.
_cleared: WeakKeyDictionary[Entry, int | None] = WeakKeyDictionary()
_MARK = object()  # the tag, in a closed layer, of what a later call has made from one of its values


class Arguments:
    """What a transform's function was given. That is meant as a constant, wherever it is from."""

    def __init__(self, *trees: Any) -> None:
        self._trees = trees

    @cached_property
    def by_id(self) -> dict[int, Any]:
        """Each Variable among them, on each of its layers."""
        return {id(value): value for value in on_each_layer(*leaves(self._trees))}

    @cached_property
    def entries(self) -> set[Entry]:
        """Their places on the tapes."""
        return set(entries_of(leaves(self._trees)))


def note(call: Any, inputs: Iterable[Entry]) -> None:
    """Note a call that hands out nothing tracked, so that only a kept value can lead to it."""
    _calls.update(dict.fromkeys(inputs, ref(call)))


def close(layer: Owner) -> None:
    """End `layer`, but have it mark what later derivatives compute from its values."""
    layer.close()
    vars(layer).update(process=_passing_on_the_mark, closed_at=next_number())


def is_marked(value: Any) -> bool:
    """Whether `value` has a mark that a running derivative must still get to see."""
    return getattr(value, "_tag", None) is _MARK and _innermost_derivative() is not None


def check(call: Scope, results: list[Any]) -> None:
    """Warn if `results` come from a call that is over, other than through an argument."""
    if _any_is_kept(results, call) or (_calls and _lead_to_a_call(results, call)):
        warn(
            f"{call.name}: the result depends on a value that an earlier derivative's function "
            "made from its input and kept, so it counts as a constant now. Compute it again "
            "in each call, or detach() it if it is carried over on purpose"
        )


def _passing_on_the_mark(op: Op, args: Sequence[Any]) -> Any:
    out, call = pass_outward(op, args), _innermost_derivative()
    if call and op.differentiable and is_recording(call.tape.level) and _any_is_kept(args, call):
        layer: Any = innermost(args)
        return tree_map(lambda y: layer.wrap(y, _MARK) if is_inexact(y.dtype) else y, out)
    return out


def _any_is_kept(values: Iterable[Any], call: Any) -> bool:
    return any(
        getattr(value._layer, "closed_at", call.since) < call.since
        and (value._tag is _MARK or (value._tag and not outlived(value).requires_grad))
        and not any(id(value) in running.arguments.by_id for running in (call, *scopes()))
        for value in on_each_layer(*values)
    )


def _lead_to_a_call(values: list[Any], call: Any) -> bool:
    given = [running.arguments.entries for running in (call, *scopes())]
    lasting = {None, *(running.since for running in scopes())}
    seen = set(call.inputs)
    reached = entries_of(values)
    for entry in reached:  # which grows as it is read
        if entry in seen:
            continue
        if entry.number < call.since:  # a newer one is the call's own, and was not kept for it
            if _cleared.get(entry, -1) in lasting or any(entry in entries for entries in given):
                continue
            if entry in _calls and _calls[entry]() is None:
                return True
        seen.add(entry)
        for parent, _, _ in entry.edges or ():
            reached.append(parent)
    around = _innermost_derivative()
    _cleared.update({e: around and around.since for e in seen if e.number < call.since})
    return False


def _innermost_derivative() -> Any:
    return next(iter(running_derivatives()), None)
