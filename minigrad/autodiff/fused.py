"""Fused ops on the tape: one entry, which a pass that needs more care turns back into many."""

from collections.abc import Sequence
from typing import Any

from minigrad.autodiff.entry import Schedule, leading_to, new_entry, tape_behind
from minigrad.autodiff.owner import Owner
from minigrad.core.fusion import Fusion
from minigrad.core.ownership import snapshot
from minigrad.core.state import is_recording, next_number, recorded
from minigrad.core.watchers import unwatched
from minigrad.ops.convert import copy

_FIRST_INPUT = 2  # after the settings, and what the kernel keeps


def record(tape: Owner, fusion: Fusion, settings: Any, inputs: Sequence[Any]) -> Any:
    """Run the shortcut, and put it on the tape."""
    tracked = [p for p, x in enumerate(inputs) if is_recording() and getattr(x, "_tag", None)]
    arrays = [x._contents() if tape.owns(x) else snapshot(x) if tracked else x for x in inputs]
    out, *kept = fusion.run(settings, arrays)
    if not tracked:
        return tape.wrap(out)
    rules = [fusion.op.rules[_FIRST_INPUT + position] for position in tracked]
    saved = rules[0].pick([snapshot(settings), (out, *kept), *arrays, out])
    edges = [(inputs[p]._tag, rule, saved) for p, rule in zip(tracked, rules, strict=True)]
    return tape.wrap(out, new_entry(fusion.op, edges, out.shape, out.dtype))


def unfused(schedule: Schedule) -> Schedule:
    """`schedule`, with each fused op followed by the ops that it stood for, run afresh."""
    found: Schedule = []
    for entry, edges in schedule:
        if not (edges and entry.op and entry.op.unfused):
            found.append((entry, edges))
            continue
        settings, _, inputs, _ = edges[0][2]
        inputs, since = list(inputs), next_number()
        for parent, rule, _ in entry.edges or edges:
            position = rule.position - _FIRST_INPUT
            inputs[position] = Owner.base.wrap(inputs[position], parent)
        root = unwatched(recorded, 0, entry.op.unfused, settings, *inputs)._tag
        found.append((entry, [(root, copy.rules[0], ())]))
        behind = leading_to({parent for parent, _, _ in edges}, tape_behind([root], since))
        found += [step for step in behind if step[0].number >= since]
    return found
