"""Nested lists, tuples and dicts, whose leaves are everything else but None."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from minigrad.core.errors import warn

_NESTS = (dict, list, tuple)


def tree_map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with each leaf replaced by `f` of it and of what `others` have in its place.

    >>> mg.tree_map(lambda w, g: w - 0.5 * g, {"a": 1.0, "b": [2.0]}, {"a": 1.0, "b": [4.0]})
    {'a': 0.5, 'b': [0.0]}
    """
    if not isinstance(tree, _NESTS):
        return None if tree is None else f(tree, *others)
    if isinstance(tree, dict):
        if not others:
            return {key: tree_map(f, item) for key, item in tree.items()}
        if not all(isinstance(other, dict) and other.keys() == tree.keys() for other in others):
            raise ValueError(f"expected a dict with the keys {list(tree)}")
        return {key: tree_map(f, tree[key], *[other[key] for other in others]) for key in tree}
    if others and not all(
        hasattr(other, "__len__") and not isinstance(other, dict) and len(other) == len(tree)
        for other in others
    ):
        raise ValueError(f"expected a list or tuple of {len(tree)}")
    items = [tree_map(f, *parts) for parts in zip(tree, *others, strict=True)]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def leaves(tree: Any, like: Any = None) -> list[Any]:
    """The leaves of `tree` in order; or what it has in the places of the leaves of `like`."""
    found: list[Any] = []
    if like is not None:
        tree_map(lambda _, leaf: found.append(leaf), like, tree)
    elif not isinstance(tree, _NESTS):
        return found if tree is None else [tree]
    else:
        for item in tree.values() if isinstance(tree, dict) else tree:
            if isinstance(item, _NESTS):
                found += leaves(item)
            elif item is not None:
                found.append(item)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    supply = iter(new_leaves)
    return tree_map(lambda _: next(supply), tree)


def unspent(items: Any, caller: str) -> Any:
    """An iterator as a list, with a warning if it was used up before. Anything else as it is."""
    if not isinstance(items, Iterator):
        return items
    # A generator that has not been run may be empty on purpose, as a filter can be.
    was_running = getattr(items, "gi_frame", None) is not None
    found = list(items)
    if not found and not was_running:
        warn(
            f"{caller}: this iterator is used up, so it has no parameters left. Call parameters() "
            "again each time, or keep list(model.parameters())"
        )
    return found
