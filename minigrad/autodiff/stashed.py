"""Rules that read what their kernel stored: right once, and at first order only."""

from minigrad.autodiff.tripwires import mixed, tripwire
from minigrad.core.errors import warn
from minigrad.core.op import Tensor
from minigrad.core.rule import Rule
from minigrad.core.stashes import Stash, checksums, holdings


def check_is_its_own(rule: Rule, stash: Stash) -> None:
    """Warn if `rule` is about to find other numbers than its own call stored."""
    now = holdings(rule.function, {})  # an argument is left out, since the tape has a copy
    if stash.is_of_one_example or any(
        checksums(now.get(path)) not in (then, []) for path, then in stash.checksums.items()
    ):
        warn(_message(rule, stash, "but another call or example has overwritten it"))


def watched(rule: Rule, stash: Stash, g: Tensor, share: Tensor) -> Tensor:
    """`share`, made to warn if it is differentiated for an input of the kernel."""
    message = _message(rule, stash, "and a second derivative takes it for a constant")
    for x in stash.sources:
        if getattr(x, "requires_grad", False):  # times `g`, to outlast forward mode's transposing
            share = share + tripwire(mixed(x), message) * mixed(g)
    return share


def _message(rule: Rule, stash: Stash, trouble: str) -> str:
    return (
        f"{rule} reads {'.'.join(min(stash.checksums))}, which the kernel stored, {trouble}. "
        "Have the rule name the kernel's inputs or `out`, and compute it from those"
    )
