"""Finding what the user calls a value, and giving every node a label of its own."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from keyword import iskeyword
from operator import itemgetter
from types import FrameType
from typing import Any

from minigrad.compiler.spelling import identifier
from minigrad.nn.module import Module
from minigrad.show.node import Node
from minigrad.show.text import printable

LARGEST_CONTAINER = 32  # whose items are looked at
_MOST_LAYERS = 1000  # in a container that is searched for modules


def _is_ours(module: object) -> bool:
    return isinstance(module, str) and module.startswith("minigrad.")


def user_frames(outermost: FrameType | None) -> list[FrameType]:
    """The user's frames from `outermost` inwards; the innermost alone if that one is not there."""
    frames = []
    frame = inspect.currentframe()
    while frame is not None:
        # By the code's own file too, since a doctest borrows the name of its module.
        module, file = frame.f_globals.get("__name__"), frame.f_code.co_filename
        if not _is_ours(module) or file.startswith("<"):
            frames.append(frame)
            if frame is outermost:
                return frames[::-1]
            if outermost is None:
                break
        frame = frame.f_back
    return frames[:1]


def variables(frames: Iterable[FrameType]) -> list[tuple[str, Any]]:
    """The Python variables that `frames` can see, but for private ones such as a notebook's `_`."""
    scopes = {id(scope): scope for f in frames for scope in (f.f_locals, f.f_globals)}
    return [
        (name, value)
        for scope in scopes.values()
        for name, value in list(scope.items())
        if isinstance(name, str) and name[:1] not in "_.@"
    ]


def members(found: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The parameters of the models among `found`, and the items of its small containers."""
    for name, value in found:
        yield from _items(name, value, LARGEST_CONTAINER)
        if issubclass(type(value), Module):
            try:
                parameters = list(value.named_parameters())
            except Exception:  # a model that is half built must not fail the user's op
                continue
            for path, parameter in parameters:
                yield (name + _as_typed(path)).removeprefix("self."), parameter


def module_paths(found: Iterable[tuple[str, Any]]) -> dict[int, tuple[Module, str]]:
    """The modules that `found` lead to, by id, each with the path that says most of its place."""
    roots = [root for named in found for root in (*_items(*named, _MOST_LAYERS), named)]
    ranked = []
    for name, root in roots:
        if name != "self" and issubclass(type(root), Module):
            with suppress(Exception):  # a model that is half built must not fail the user's op
                for inner, module in root._walk():
                    ranked.append((inner.count("."), "[" in name, module, name + _as_typed(inner)))
    ranked.sort(key=itemgetter(0, 1), reverse=True)
    return {id(module): (module, path) for *_, module, path in reversed(ranked)}


def _items(name: str, value: Any, most: int) -> list[tuple[str, Any]]:
    """The items of a list, tuple or dict of at most `most`, each named as it would be typed."""
    if type(value) not in (list, tuple, dict) or len(value) > most:
        return []
    items = list(value.items() if type(value) is dict else enumerate(value))
    return [(f"{name}[{key!r}]", item) for key, item in items if type(key) in (int, str)]


def _as_typed(path: str) -> str:
    """ "0.weight" as "[0].weight"."""
    return "".join(f"[{p}]" if p.isdigit() else f".{p}" for p in path.split(".") if p)


def assign_labels(nodes: Sequence[Node]) -> dict[str, Node]:
    """Label each node with its name or a stand-in. The second "h" is "h#2"."""
    names = [(node, node.name) for node in nodes]
    wishes = [(node, printable(name)) for node, name in names if name]
    wishes += [(node, _stand_in(node)) for node, name in names if not name]
    uses: Counter[str] = Counter()
    taken: dict[str, Node] = {}
    for node, wish in wishes:
        label = wish
        while label in taken:
            uses[wish] += 1
            label = f"{wish}#{uses[wish] + 1}"
        taken[label] = node
        node._label, node._labelled_as = label, node.name
    _assign_identifiers(taken)
    return taken


def _assign_identifiers(by_label: dict[str, Node]) -> None:
    """A label that Python would take stays as it is, and the others keep clear of those."""
    taken = set(by_label)
    for label, node in by_label.items():
        name = label
        if not label.isidentifier() or iskeyword(label):
            name = identifier(label)
            while name in taken:
                name += "_"
            taken.add(name)
        node._identifier = name


def _stand_in(node: Node) -> str:
    if node.number is not None:
        return f"v{node.number}"
    if len(node._role) > 1 and node._role.isidentifier():  # "index" or "weight" says more than "x"
        return node._role
    return {"parameter": "param", "constant": "const"}.get(node.kind, "value")
