"""The line that a backward rule ran, in the user's names, spelled as `to_source` would."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from minigrad.autodiff.backward import BackwardPass, fit, for_users
from minigrad.autodiff.entry import Edge, Entry
from minigrad.compiler.capture import Capture
from minigrad.compiler.program import Value, needed, nested, values_in
from minigrad.compiler.spelling import Speller, tidy
from minigrad.core import layers
from minigrad.core.frames import SourceLine
from minigrad.core.state import setting, unrecorded
from minigrad.core.watchers import unwatched
from minigrad.kernels.types import Array
from minigrad.ops.complex_parts import conjugated
from minigrad.ops.sparse import Patches
from minigrad.show.node import Node

_LARGEST_WRITTEN = 8  # elements, of an array that has no name
_LONGEST_SHARED = 24  # characters, of an expression that is written twice rather than named
_RESHAPES = ("reshape", "broadcast_to")
_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*|\[(\d+|'\w*')\])*")


def code_name(node: Node) -> str:
    """The label as Python would take it: "model[0].weight" as it is, and "h#2" as "h_2"."""
    label = node.label
    return label if _PATH.fullmatch(label) and not label.isidentifier() else node._identifier


def code_of(
    entry: Entry, edge: Edge, g: Array, names: Sequence[Any], target: str, adds: bool, real: Array
) -> str:
    """Statements that add a share to `target` or start it, found by running the rule on stand-ins.

    `names` are for g and then for what the rule saved. They nest as that does, with None for a
    value that can be written out. `real` is the share that the pass gave.
    """
    capture, texts = Capture(SourceLine("", 0), True, may_fuse=False), {}

    def stand_in(value: Any, name: Any, spare: str) -> Any:
        if type(value) in (list, tuple):
            inner = (
                name
                if isinstance(name, list)
                else [name and f"{name}[{k}]" for k in range(len(value))]
            )
            return type(value)(
                stand_in(item, inner[k], f"{spare}[{k}]") for k, item in enumerate(value)
            )
        if not isinstance(value, np.ndarray) or (not name and value.size <= _LARGEST_WRITTEN):
            return value
        symbol = capture.new_input(value.view())
        texts[symbol._value] = name or spare
        return symbol

    parent, rule, saved = edge

    def run() -> Any:
        symbol, *kept = map(stand_in, (g, *saved), names, ("g", *rule.names))
        own = parent, rule, [*kept, *saved[len(kept) :]]
        return for_users(fit(BackwardPass([], {}).share(entry, own, conjugated(symbol)), parent))

    with np.errstate(all="ignore"):
        share = unwatched(unrecorded, setting, layers.capture, capture, run)
    is_sliced = type(share) is Patches and not share.is_rows
    result = nested(capture.operand, share.parts() if is_sliced else share)
    nodes = needed(capture.nodes, values_in(result), lambda _: False)
    uses = Counter(values_in([result, *[(node.args, node.kwargs) for node in nodes]]))
    speller = Speller(lambda value: texts.get(value) or _constant(speller.array, value))
    lines, numbers = [], count(1)
    for node in nodes:
        is_idle = node.name in _RESHAPES and node.args[0].shape == node.out.shape
        text = tidy(speller.text(node.args[0]) if is_idle else speller.call(node))
        if type(node.out) is Value and (uses[node.out] < 2 or len(text) <= _LONGEST_SHARED):
            texts[node.out] = text
            continue
        for value in node.results:
            texts[value] = f"_{next(numbers)}"
        lines.append(f"{', '.join(texts[value] for value in node.results)} = {text}")
    if not is_sliced:
        lines.append(f"{target} {'+=' if adds else '='} {tidy(speller.text(result))}")
        if np.isnan(getattr(share, "_sample", 0)).sum() > np.isnan(real).sum():
            lines[-1] += "  # but 0 at discarded elements"
        return "\n".join(lines)
    lines += [f"{target} = {speller.array(np.zeros(parent.shape, parent.dtype))}"] * (not adds)
    for key, part in result:
        place, added = speller.key(key), tidy(speller.text(part))
        if values_in(key):  # an index may repeat
            lines.append(f"np.add.at({target}, np.s_[{place}], {added})")
        else:
            lines.append(f"{tidy(f'{target}[{place}]')} += {added}")
    return "\n".join(lines)


def _constant(spell: Callable[[Array], str], value: Value) -> str:
    text = spell(value.constant) if value.size <= 4096 else ""
    return (
        text
        if 0 < len(text) <= 60 or value.size <= 16
        else f"constant_{'x'.join(map(str, value.shape))}"
    )
