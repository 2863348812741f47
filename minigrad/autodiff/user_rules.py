"""Running users' rules, which may break promises that the built-in ones keep."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np

from minigrad.autodiff import results, stashed
from minigrad.autodiff.reach import is_followed
from minigrad.autodiff.unrecorded import off_its_tape
from minigrad.core import dtypes
from minigrad.core.errors import RuleError, RuleShapeError, Unreplayable
from minigrad.core.layers import Traced, on_each_layer, raw
from minigrad.core.op import Op, Tensor
from minigrad.core.ownership import read_only
from minigrad.core.rule import Outline, Rule
from minigrad.core.state import is_recording, running_derivatives, unrecorded
from minigrad.core.watchers import Exits, unwatched, watching
from minigrad.kernels.types import Shape, Symbol, as_array, glimpsed, new_array


def run(rule: Rule, g: Tensor, saved: Sequence[Any], memo: dict[Any, Any], key: Any) -> Tensor:
    """The checked share of one input. A joint rule runs once for each `key` and `g`."""
    *wished, (outlines, stash) = saved
    if stash is None:
        return _share(rule, g, wished, outlines, memo, key)
    stashed.check_is_its_own(rule, stash)
    return stashed.watched(rule, stash, g, _share(rule, g, wished, outlines, memo, key))


def _share(
    rule: Rule, g: Tensor, wished: list[Any], outlines: list[Any], memo: dict[Any, Any], key: Any
) -> Tensor:
    if not rule.joint or key not in memo or memo[key][0] is not g:
        several = isinstance(outlines[-1], list)
        given = [results.cut_apart(g, outlines[-1]) if several else g, *wished]
        memo.clear()
        memo[key] = g, given, _attempt(rule, given)
    _, given, answer = memo[key] if rule.joint else memo.pop(key)
    if isinstance(answer, _Unrecordable):
        return _as_one_op(rule, given, outlines, str(answer))
    share = _checked(rule, answer, outlines)
    if _is_recorded(g) and not (rule.builtin or is_followed(share)) and glimpsed(raw(share)).any():
        return _as_one_op(rule, given, outlines, "it returns a plain array, such as a .grad")
    return share if _variables_in(given) else off_its_tape(share, rule)


def _is_recorded(g: Tensor) -> bool:
    return any(v._tag is not None and is_recording(v._layer.level) for v in on_each_layer(g))


class _Unrecordable(Exception):
    """A rule does not work on Variables."""


def _attempt(rule: Rule, given: list[Any]) -> Any:
    """What the rule returns, or why it cannot run on the Variables among `given`."""
    if not _variables_in(given):
        call = partial(rule.function, *map(_guarded, given))
        if running_derivatives():  # which may be following a value that the rule closes over
            with suppress(Exception):  # as from NumPy, which takes no tracked value while recording
                return unwatched(call)
        return unwatched(unrecorded, call)
    try:
        with watching(Exits()) as exits:
            answer = rule.function(*map(_guarded, given))
    except (RuleError, Warning):
        raise
    except Unreplayable as refusal:
        refusal.stands, refusal.__traceback__ = False, None  # whose frames hold Variables
        return _Unrecordable(f"it {refusal.cause}")
    except Exception as error:
        return _Unrecordable(f"on Variables it raises {type(error).__name__}: {error}")
    if exits.found:
        return _Unrecordable(f"it takes values off the tape with {exits.found[0][0]}")
    return answer


def _guarded(value: Any) -> Any:
    return read_only(as_array(value) if isinstance(value, np.generic) else value)


def _variables_in(value: Any) -> list[Tensor]:
    if type(value) in (list, tuple):
        return [found for item in value for found in _variables_in(item)]
    return [value] if isinstance(value, Traced | Symbol) else []


class _Gap:
    """Where a Variable stood among a rule's arguments."""


def _replaced(value: Any, kind: Any, supply: Callable[[], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, kind, supply) for item in value)
    return supply() if isinstance(value, kind) else value


def _as_one_op(rule: Rule, given: list[Any], outlines: list[Any], cause: str) -> Tensor:
    """Run the whole rule as a kernel. Every layer can take that; only its derivative fails."""
    blank = _replaced(given, Traced | Symbol, _Gap)  # a compiled program keeps the kernel

    def unrecorded_rule(*arrays: Any) -> Tensor:
        plain = _replaced(blank, _Gap, partial(next, iter(arrays)))
        return _checked(rule, _attempt(rule, plain), outlines)

    def refuse(g: Tensor) -> NoReturn:
        raise RuleError(
            f"{rule} works at first order only, and second derivatives and jvp need to record it: "
            f"{cause}. Write the rule with minigrad's ops and operators",
            rule.op_name,
        )

    op = Op(unrecorded_rule)
    op.backward(refuse)
    return op(*_variables_in(given))


def _checked(rule: Rule, share: Any, outlines: list[Any]) -> Tensor:
    *inputs, out = outlines
    wanted = inputs[rule.position].shape
    if rule.joint:
        share = _own_part(rule, share, inputs)
    if rule.builtin:
        return share
    if isinstance(share, int | float) and not isinstance(share, np.generic) and share == 0:
        return np.zeros(wanted)
    if not isinstance(share, Traced):
        returned = share
        share = new_array(share)  # a copy, in case the rule reuses its buffer
        if isinstance(returned, tuple) or not dtypes.kind_of(share.dtype):
            raise RuleError(
                f"{rule} returned {type(returned).__name__.replace('Type', '')}; "
                f"it must return one gradient of shape {wanted}",
                rule.op_name,
            )
    given = [*inputs, *(out if isinstance(out, list) else [out])]
    if share.dtype.kind == "c" and not any("complex" in str(dtype) for _, dtype in given):
        raise RuleError(f"{rule} returned complex numbers for real ones", rule.op_name)
    shapes = [shape for shape, _ in given]
    if not _could_be_broadcast(wanted, share.shape, shapes):
        raise RuleShapeError(
            f"{rule} returned shape {share.shape}, but {rule.input} has shape {wanted}",
            rule.op_name,
        )
    return share._frozen() if isinstance(share, Traced) else share


def _own_part(rule: Rule, answer: Any, inputs: list[Outline]) -> Any:
    """Of what a joint rule returned, the gradient for the input of `rule`."""
    shares = answer if isinstance(answer, tuple | list) else (answer,)
    kinds = [
        dtypes.kind_of(d).replace("c", "f") if isinstance(d, np.dtype) else d for _, d in inputs
    ]
    required = [p for p in range(len(inputs)) if rule.parameters.is_required(p)]
    readings: list[Sequence[int]] = [
        [p for p, kind in enumerate(kinds) if kind == "f"],
        [p for p, kind in enumerate(kinds) if kind in ("f", float)],
        [p for p in required if kinds[p] in ("f", float)],
    ]
    if all(kind in ("f", float, int) for kind in kinds[: len(shares)]):
        readings.append(range(min(len(shares), len(inputs))))
    if len(shares) == len(inputs):
        readings = [range(len(inputs))]
    places = {
        r.index(rule.position) for r in readings if len(r) == len(shares) and rule.position in r
    }
    if len(places) != 1:
        raise RuleError(
            f"the joint rule of {rule.op_name} returned {len(shares)} gradients for "
            f"{len(inputs)} arguments, which does not tell the one for {rule.input}. Return one "
            "item for each argument, with None for those that have no gradient",
            rule.op_name,
        )
    return shares[places.pop()]


def _could_be_broadcast(original: Shape, found: Shape, shapes: Sequence[Shape]) -> bool:
    """Whether another argument or the result could have broadcast `original` to `found`."""
    padded = (1,) * (len(found) - len(original)) + original
    return len(found) >= len(original) and all(
        size == found[axis]
        or (size == 1 and any(len(s) >= -axis and s[axis] == found[axis] for s in shapes))
        for axis, size in enumerate(padded, -len(found))
    )
