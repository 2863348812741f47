"""From gradcheck's arguments to the Subject that it checks."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff.variable import Variable, lift
from minigrad.check.stillness import dice_of
from minigrad.check.subject import Subject, as_reals
from minigrad.core.dtypes import FLOAT64, cast, is_float, is_inexact
from minigrad.core.ownership import snapshot
from minigrad.core.trees import leaves, rebuild, unspent
from minigrad.core.undo import Attributes
from minigrad.kernels.types import DType, as_array


def argument_names(f: Callable[..., Any], count: int) -> list[str]:
    """What `f` calls its first arguments. Of a PyTorch Function, it is `forward` that says."""
    forward = getattr(getattr(f, "__self__", None), "forward", None)
    try:
        declared = inspect.signature(
            forward if getattr(f, "__name__", "") == "apply" and forward else f
        ).parameters.values()
    except (TypeError, ValueError):
        declared = {}.values()
    names = [p.name for p in declared if p.kind <= p.POSITIONAL_OR_KEYWORD and p.name != "ctx"][
        :count
    ]
    return names + [f"input{number}" for number in range(len(names), count)]


def leaf_names(tree: Any, name: str) -> Iterator[str]:
    """A name for each leaf of the argument `name`."""
    if isinstance(tree, dict | list | tuple):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaf_names(item, f"{name}[{key!r}]")
    elif tree is not None:
        yield name


def as_array_if_floats(value: Any) -> Any:
    """A list such as [0.7, 1.3] is one array, not two scalars."""
    items = leaves(value)
    numbers = all(isinstance(item, int | float) for item in items)
    if isinstance(value, list) and numbers and any(isinstance(item, float) for item in items):
        return np.array(value)
    return value


def _named_params(params: Any) -> list[tuple[str, Variable]]:
    if hasattr(params, "named_parameters"):
        params = params.named_parameters()
    elif isinstance(params, dict | Variable):
        params = params.items() if isinstance(params, dict) else [params]
    named = []
    for number, item in enumerate(unspent(params, "gradcheck")):
        name, param = item if isinstance(item, tuple) else (None, item)
        if not isinstance(param, Variable):
            raise TypeError(f"gradcheck: params must be Variables, not {type(param).__name__}")
        if not param.is_leaf:
            raise ValueError("gradcheck: params must be leaves, not the results of ops")
        named.append(
            (name or f"params[{number}]" + (f" ({param.name})" if param.name else ""), param)
        )
    return named


def make_subject(
    f: Callable[..., Any],
    inputs: Sequence[Any],
    params: Any = (),
    dtype: DType = FLOAT64,
    settings: Collection[int] = (),
    attributes: Attributes | None = None,
) -> Subject:
    """`f` as a function of `params` and its float inputs, but for the leaves that are `settings`.

    A Variable is changed in place while `f` runs, since `f` may reach it by another way too.
    """
    inputs = tuple(map(as_array_if_floats, inputs))
    given = leaves(inputs)
    names = [
        name
        for tree, argument in zip(inputs, argument_names(f, len(inputs)), strict=True)
        for name in leaf_names(tree, argument)
    ]
    checked: dict[Variable, str] = {}
    constants, notes = [], []
    for place, (name, value) in enumerate(
        [*zip(names, given, strict=True), *_named_params(params)]
    ):
        is_number = isinstance(value, float | complex | np.ndarray | np.generic)
        if place in settings:
            continue
        if is_number and is_inexact(np.asarray(value).dtype):
            given[place] = lift(np.array(as_array(value)), None)
            checked[given[place]] = name
        elif isinstance(value, Variable) and value.requires_grad:
            checked.setdefault(value, name)
        elif isinstance(value, Variable) and is_float(value.dtype):
            constants.append(value)
            if place < len(given):
                notes.append(f"{name} does not require grad, so it was not checked")
    if not checked:
        raise ValueError("gradcheck: there is nothing to check; pass float inputs, or params")

    def body(stand_ins: list[Variable], on_change: Callable[[Any], None]) -> Any:
        widened = [lift(cast(constant._contents(), dtype), None) for constant in constants]
        for variable, stand_in in zip([*checked, *constants], [*stand_ins, *widened], strict=True):
            on_change(variable)
            variable._set_fields(stand_in._fields())
        return f(*rebuild(inputs, [snapshot(x) if isinstance(x, np.ndarray) else x for x in given]))

    point = [cast(cast(as_reals(variable._array), dtype), FLOAT64) for variable in checked]
    is_complex = [n for n, variable in enumerate(checked) if variable.dtype.kind == "c"]
    if kept := ", ".join(names[place] for place in sorted(settings)):
        notes.append(f"the function needs {kept} as plain values, which were not checked")
    return Subject(
        body,
        point,
        list(checked.values()),
        dice_of(f),
        dtype,
        notes,
        is_complex,
        attributes=attributes or Attributes(),
    )
