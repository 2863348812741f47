"""A warning for probabilities that are given to a loss which wants logits or logarithms."""

from typing import Any

from minigrad.core.errors import warn_once
from minigrad.core.layers import Traced
from minigrad.core.op import Op, Tensor


def check_unsquashed(loss: str, input: Tensor, cures: dict[Op, str]) -> None:
    """Warn if `input` is what one of the ops in `cures` gave. Only a tape can tell."""
    while isinstance(input, Traced):
        if hasattr(input._tag, "edges"):
            if (op := _maker(input._tag)) in cures:
                warn_once(
                    f"{loss} was given the probabilities that {op.name} made, so the model will "
                    f"learn badly. {cures[op]}"
                )
            return
        input = input._value


def _maker(entry: Any) -> Any:
    """The one op that computed all the values at `entry`, however they have been moved since."""
    maker, seen, waiting = None, {entry}, [entry]
    while waiting:
        entry = waiting.pop()
        if entry.edges and entry.op.exact and not entry.op.unfused:
            parents = {edge[0] for edge in entry.edges} - seen
            seen |= parents
            waiting += parents
        elif entry.op is None or maker not in (None, entry.op):
            return None
        else:
            maker = entry.op
    return maker
