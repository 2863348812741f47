"""Running the rules of users' ops, which may break promises that the built-in ones keep."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from minigrad.autodiff.storage import Storage
from minigrad.core import dtypes
from minigrad.core.errors import ComplexGradientError, RuleError, RuleShapeError
from minigrad.core.events import Call, Observer
from minigrad.core.op import Op, Tensor
from minigrad.core.ownership import read_only
from minigrad.core.rule import Rule
from minigrad.core.state import UNRECORDED, current_mode, listening, observing, using
from minigrad.kernels.types import Array, Shape


def run_plain(rule: Rule, g: Array, saved: Sequence[Any]) -> Array:
    """Run a user's rule on arrays that it cannot write to, and check what it returns."""
    *wished, shapes = saved
    with using(UNRECORDED):
        share = rule.function(read_only(np.asarray(g)), *map(read_only, wished))
        return _checked(rule, share, shapes, recording=False)


def run_recorded(rule: Rule, g: Tensor, lifted: Sequence[Any]) -> Tensor:
    """Run a user's rule on Variables, or raise Unrecordable."""
    exits: list[str] = []

    def note_exit(variable: Storage, way_out: str) -> None:
        if variable._entry is not None:
            exits.append(way_out)

    try:
        with listening(note_exit), observing(_NoGradWatch(exits)):
            share = rule.function(g, *map(read_only, lifted[:-1]))
        if not exits:
            return _checked(rule, share, lifted[-1], recording=True)
        cause = f"it takes values off the tape with {exits[0]}"
    except RuleError:
        raise
    except Exception as error:
        cause = f"on Variables it raises {type(error).__name__}: {error}"
    raise Unrecordable(cause)


class _NoGradWatch(Observer):
    def __init__(self, exits: list[str]) -> None:
        self.exits = exits

    def on_call(self, call: Call) -> None:
        tracked = any(isinstance(arg, Storage) and arg._entry for arg in call.args)
        if tracked and call.op.differentiable and not current_mode().recording:
            self.exits.append("no_grad")


class Unrecordable(Exception):
    """A rule does not work on Variables."""


@Op
def unrecorded_rule(value: Array, rule: Rule, cause: str, *sources: Array) -> Array:
    """`value`, which `rule` computed from `sources` off the tape. Only its derivative fails."""
    return value.copy()


def _refuse(g: Tensor, rule: Rule, cause: str) -> NoReturn:
    raise RuleError(
        f"{rule} works at first order only, and second derivatives and jvp need to record it: "
        f"{cause}. Write the rule with minigrad's ops and operators",
        rule.op_name,
    )


unrecorded_rule.backward(sources=_refuse)


def _checked(rule: Rule, share: Any, shapes: Sequence[Shape], recording: bool) -> Tensor:
    wanted = shapes[rule.position]
    if isinstance(share, int | float) and not isinstance(share, np.generic) and share == 0:
        return np.zeros(wanted)
    if not (recording and isinstance(share, Storage)):
        returned = share
        share = np.array(share)  # a copy, in case the rule reuses its buffer
        if isinstance(returned, tuple) or not dtypes.kind_of(share.dtype):
            raise RuleError(
                f"{rule} returned {type(returned).__name__.replace('Type', '')}; "
                f"it must return one gradient of shape {wanted}",
                rule.op_name,
            )
    if share.dtype.kind == "c":
        raise ComplexGradientError(rule.op_name)
    if not _could_be_broadcast(wanted, share.shape, shapes):
        raise RuleShapeError(
            f"{rule} returned shape {share.shape}, but {rule.input} has shape {wanted}",
            rule.op_name,
        )
    return share


def _could_be_broadcast(original: Shape, found: Shape, shapes: Sequence[Shape]) -> bool:
    """Whether another argument or the result could have broadcast `original` to `found`."""
    padded = (1,) * (len(found) - len(original)) + original
    return len(found) >= len(original) and all(
        size == found[axis]
        or (size == 1 and any(len(s) >= -axis and s[axis] == found[axis] for s in shapes))
        for axis, size in enumerate(padded, -len(found))
    )
