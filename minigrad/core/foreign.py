"""Running the kernels of users' ops, which may break promises that the built-in ones keep."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from minigrad.core import dtypes
from minigrad.core.layers import Traced, apply, capturing, innermost
from minigrad.core.ownership import read_only
from minigrad.core.stashes import Holdings, Stash, holdings, stash_between
from minigrad.core.state import next_number, setting
from minigrad.kernels.types import Array, as_array


class Call(NamedTuple):
    """A call of a user's op that is under way."""

    start: int  # tape entries that are numbered below it are not the kernel's own
    afterwards: dict[Any, Callable[[Any, Any], None]]  # each is given the arguments and the result
    kernel: Any
    arguments: dict[str, Any]  # that are no arrays
    holdings: dict[int, Holdings]  # by the id of each rule, before the kernel ran


running_call: ContextVar[Call | None] = ContextVar("minigrad_users_op", default=None)


def call(op: Any, args: Sequence[Any]) -> Any:
    """Run `op` through the layers, and then deal with what was noticed of its kernel."""
    pairs = zip(op.parameters.names, args, strict=False)
    named = {name: arg for name, arg in pairs if not isinstance(arg, (Traced, np.ndarray))}
    is_watched = innermost(args) and not capturing()  # a replay would store other numbers
    rules = (op.rules.joint, *op.rule_functions.values()) if is_watched else ()
    before = {id(rule): holdings(rule, named) for rule in rules if rule is not None}
    running = Call(next_number(), {}, op.__wrapped__, named, before)
    out = setting(running_call, running, apply, op, args)
    for finish in running.afterwards.values() if op.differentiable else ():
        finish(args, out)
    return out


def stashed(rule: Callable[..., Any], args: list[Any]) -> Stash | None:
    """What the kernel that has just run on `args` stored where `rule` will read it."""
    running = running_call.get()
    if running is None or (before := running.holdings.get(id(rule))) is None:
        return None
    return stash_between(before, holdings(rule, running.arguments), running.kernel, args)


def run_kernel(kernel: Callable[..., Any], *values: Any) -> Array | tuple[Array, ...]:
    """Run `kernel` on arrays that it cannot write to, and check what it returns."""
    out = kernel(*map(read_only, values))
    return tuple(map(_checked, out)) if isinstance(out, tuple) and out else _checked(out)


def _checked(out: Any) -> Array:
    if isinstance(out, Traced) and 0 < out._layer.level < 1:  # an array that vmap's examples share
        out = out._value
    if isinstance(out, Traced):
        raise TypeError("the kernel used a Variable that is not one of its own arguments")
    if isinstance(out, tuple) or not dtypes.kind_of(as_array(out).dtype):
        raise TypeError(
            f"the kernel must return an array of numbers or a tuple of them, not {out!r:.40}"
        )
    return np.array(out)  # a copy, in case the kernel keeps the array and writes to it again
