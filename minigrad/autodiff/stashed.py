"""Rules that read what their kernel stored: right once, and at first order only."""

import numpy as np

from minigrad.autodiff.tripwires import mixed, tripwire
from minigrad.core.errors import warn
from minigrad.core.layers import Traced, is_mapped
from minigrad.core.op import Tensor
from minigrad.core.rule import Rule
from minigrad.core.stashes import Stash, holdings
from minigrad.core.trees import leaves

_WAY_OUT = "Have the rule name the kernel's inputs or `out`; a kernel may return more in a tuple"


def watched(rule: Rule, stash: Stash, g: Tensor, share: Tensor) -> Tensor:
    """`share`, with a warning if `stash` is not its own, or once it is differentiated."""
    about = f"{rule} reads {'.'.join(min(stash.holdings))}, which the kernel stored"
    variables = [x for x in stash.arguments if isinstance(x, Traced)]
    if any(map(is_mapped, variables)) or _is_overwritten(rule, stash):
        warn(f"{about}, but another call or example has overwritten it. {_WAY_OUT}")
    message = f"{about}, and a second derivative takes it for a constant. {_WAY_OUT}"
    for x in variables:
        if x.requires_grad:  # times `g`, so that it outlasts forward mode's transposing
            share = share + tripwire(mixed(x), message) * mixed(g)
    return share


def _is_overwritten(rule: Rule, stash: Stash) -> bool:
    now = holdings(rule.function, {})
    return any(
        now[path] is not then and not all(map(np.array_equal, leaves(now[path]), leaves(then)))
        for path, then in stash.holdings.items()
        if path in now
    )
