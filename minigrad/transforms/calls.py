"""How values go into a transform's function, and how they come back out."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from minigrad.autodiff import leaks
from minigrad.autodiff.entry import Entry, tape_behind
from minigrad.autodiff.in_place import changes_in_place
from minigrad.autodiff.inner_passes import InnerPasses
from minigrad.autodiff.owner import Owner, constant, outlived
from minigrad.autodiff.tape import TapeLayer
from minigrad.autodiff.views import ARRAY, NUMBER
from minigrad.core import dtypes
from minigrad.core.errors import warn
from minigrad.core.layers import Traced, raw
from minigrad.core.op import Tensor
from minigrad.core.state import Scope, is_recording, recorded, scope, setting
from minigrad.core.trees import leaves
from minigrad.kernels.types import as_array, glimpsed, new_array
from minigrad.transforms import carried_over


def current_tape() -> Owner:
    """The tape that is inner to every running transform."""
    running = scope.get()
    return Owner.base if running is None else running.tape


def own_value(name: str, value: Any) -> Tensor:
    """An array or a Variable with the numbers of `value`, which the user cannot change."""
    if isinstance(value, Traced):
        return outlived(value)._frozen()
    array = as_array(value)
    if not dtypes.kind_of(array.dtype):
        message = f"{name}: expected numbers, arrays or Variables, not {type(value).__name__}"
        if hasattr(value, "named_parameters"):
            message += ". Pass its state_dict(), and run it with mg.functional_call"
        raise TypeError(message)
    return array.astype(array.dtype.type)


def bare(value: Tensor) -> Tensor:
    """The array in a Variable that no layer has anything to say about; anything else as it is."""
    is_bare = isinstance(value, Traced) and value._tag is None and value._layer.level < 1
    return value._value if is_bare else value


def stand_in(variable: Tensor, given: Any) -> Tensor:
    """`variable`, made to treat `+=` as `given` does."""
    variable._source = ARRAY if changes_in_place(given) else NUMBER
    return variable


def has_variables(tree: Any) -> bool:
    """Whether any leaf of `tree` is a Variable."""
    return any(isinstance(leaf, Traced) for leaf in leaves(tree))


def run(
    name: str,
    f: Callable[[], Any],
    given: Any,
    layer: Owner | None = None,
    has_aux: bool = False,
    others: Any = None,
    since: int | None = None,
    inputs: Collection[Entry] = (),
) -> Any:
    """Call `f` in a new scope, with a new tape above the transform's `layer` if it has one."""
    outer = scope.get()
    like_numpy = not all(isinstance(leaf, Traced) for leaf in leaves(given))
    like_numpy |= outer is not None and outer.like_numpy
    tape = current_tape() if layer is None else TapeLayer()
    arguments = carried_over.Arguments(given, others)
    inner = Scope(name, tape, layer, since, inputs, arguments, InnerPasses(), like_numpy, outer)
    try:
        result, flows = setting(scope, inner, recorded, (layer or tape).level, leaks.watching, f)
    finally:
        if layer is not None:
            carried_over.close(tape)
    if result is None:
        raise TypeError(f"{name}: the function returned None")
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"{name}: with has_aux, the function must return a pair (scalar, other)")
    main = leaves(result[0] if has_aux else result)
    if since is not None:
        carried_over.check(inner, main)
        inner.passes.check(main, since)
    if flows:
        leaks.follow_out(flows, main, since)
    return result


def check_unshared(
    name: str, given: list[Any], passed: Iterable[tuple[Tensor, Tensor]], others: Any
) -> None:
    """Warn if the function changed a copy of an array that it could also reach by another name."""
    outside = [x for x in leaves(others) if isinstance(x, np.ndarray)]
    arrays = [x for x in given if isinstance(x, np.ndarray)] + outside
    for original, (variable, before) in zip(given, passed, strict=True):
        if not (isinstance(original, np.ndarray) and isinstance(variable, Traced)):
            continue
        if variable._value is not before._value:
            missed = sum(np.shares_memory(original, array) for array in arrays) > 1
        else:
            shared = any(np.may_share_memory(original, array) for array in outside)
            now, then = glimpsed(original), glimpsed(raw(before))
            missed = shared and not np.array_equal(now, then, equal_nan=True)
        if missed:
            warn(
                f"{name}: the function changes an argument in place that shares memory with "
                "another, which does not see the change. Pass it a copy, or write x = x + y"
            )


def reaches_before(number: int, entries: list[Entry]) -> bool:
    """Whether the tape behind `entries` goes back to before the entry `number`."""
    behind = tape_behind(entries, number)
    return bool(behind) and behind[-1][0].number < number


def handed_out(value: Any, as_variable: bool, since: int | None = None) -> Any:
    """A result as the caller should see it: traced only if something outside has a part in it.

    Entries numbered from `since` on are the transform's own.
    """
    value = outlived(value)
    while isinstance(value, Traced) and isinstance(value._layer, TapeLayer):
        entry = value._tag
        tracked = entry is not None and is_recording(value._layer.level)
        if tracked and (since is None or reaches_before(since, [entry])):
            break
        value = value._contents()  # type: ignore[attr-defined]
    value = bare(value)
    if isinstance(value, Traced):
        return value._frozen()
    if as_variable:
        return constant(as_array(value))
    return new_array(value) if value.ndim else as_array(value)[()]
