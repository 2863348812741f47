"""Second derivatives at kinks.

At a kink the first derivative is a convention. If the gradient that arrives there is 0, as in
abs(x)**2 at 0, the function may well be smooth, and differentiating the convention would lose its
curvature. abs and norm lose it for any gradient, since their slope there is 0. Only a second
derivative can show that this has happened.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.autodiff.masking import live_elements
from minigrad.core.layers import raw, surely_all
from minigrad.core.op import Op, Tensor
from minigrad.core.rule import Rule
from minigrad.core.watchers import unwatched
from minigrad.kernels.types import Array
from minigrad.ops.complex_parts import real
from minigrad.ops.logic import where
from minigrad.ops.notices import alarm, postponed
from minigrad.ops.shape import broadcast_to, restore_axes


def watched(rule: Rule, op: Op, saved: Sequence[Any], g: Tensor, marks: Any, share: Tensor) -> Any:
    """`share`, made to warn if it is differentiated where that would lose a term."""
    on_kink, flat = op.rules.kinks.get(rule.input), op.rules.is_flat_on_kinks
    if on_kink is None or not getattr(g, "requires_grad", False) or (not flat and surely_all(g)):
        return share
    x = saved[rule.names.index(rule.input)]

    def spread(like_out: Tensor) -> Tensor:
        if "axis" not in rule.names:
            return like_out
        return restore_axes(like_out, x.shape, saved[rule.names.index("axis")])

    def find() -> Tensor:
        suspect, live = (g == 0) | flat, live_elements(marks)
        return rule.ask(on_kink, saved) & spread(suspect if live is None else suspect & live)

    if surely_all(~raw(doubtful := unwatched(find))):
        return share
    return share + kink(broadcast_to(x, share.shape), spread(g), doubtful, op.name)


def watched_forward(op: Op, values: list[Any], position: int, rate: Tensor, out: Tensor) -> Tensor:
    """The same for the tangent `out`. What comes after is not known yet, so any kink counts."""
    rule, x = op.rules[position], values[position]
    on_kink = op.rules.kinks.get(rule.input)
    if on_kink is None or not getattr(x, "requires_grad", False):
        return out
    doubtful = unwatched(lambda: (rule.ask(on_kink, rule.pick(values)) & (rate != 0)).any())
    if surely_all(~raw(doubtful)):
        return out
    return out + real(kink(x.sum(), 0, doubtful, op.name, True))


@Op.declare(elementwise=True)
def kink(x: Array, seed: Array, doubtful: Array, name: str, always: bool = False) -> Array:
    """Zeros that depend on `x`, so that a derivative for `x` must pass through them.

    A derivative for `seed`, the gradient that arrived, is a tangent, and gets such zeros in turn.
    """
    return np.zeros(np.broadcast_shapes(x.shape, seed.shape, np.shape(doubtful)), x.dtype)


_LOST = (
    "a second derivative was taken at a kink of {}, where it may miss the curvature of a smooth "
    "function. Write that part without the kink, as (x * x).sum() for norm(x)**2; or detach "
    "it if it cancels, as in x - x.max(); or move the point off it"
)


def _kink_rule(g: Tensor, doubtful: Tensor, name: str, always: bool) -> Tensor:
    """A NaN goes on, to call for a masked pass, in which it may prove to be discarded."""
    return where(g != g, g, 0) + alarm(doubtful & ((abs(g) > 0) | always), _LOST.format(name))


def _seed_rule(g: Tensor, x: Tensor, doubtful: Tensor, name: str) -> Tensor:
    """In a backward pass `g` is how `x` moves. In forward mode it says nothing of `x`."""
    return kink(x, 0, doubtful & (g != 0) & (postponed.get() is None), name, True)


kink.backward(x=_kink_rule, seed=_seed_rule)
# Or its zeros would undo a discard.
kink.rules.uses = dict.fromkeys(["x", "seed"], lambda doubtful: doubtful & False)
