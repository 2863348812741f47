"""Nested lists, tuples and dicts, whose leaves are everything else but None."""

from collections.abc import Callable, Iterable
from typing import Any


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with each leaf replaced by `function` of it and of what `others` have in its place."""
    if tree is None:
        return None
    if isinstance(tree, dict):
        if not all(isinstance(other, dict) and other.keys() == tree.keys() for other in others):
            raise ValueError(f"expected a dict with the keys {list(tree)}")
        return {key: tree_map(function, tree[key], *[o[key] for o in others]) for key in tree}
    if isinstance(tree, list | tuple):
        if not all(hasattr(other, "__len__") and len(other) == len(tree) for other in others):
            raise ValueError(f"expected a list or tuple of {len(tree)}")
        items = [tree_map(function, *parts) for parts in zip(tree, *others, strict=True)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree, *others)


def leaves(tree: Any, like: Any = None) -> list[Any]:
    """The leaves of `tree` in order; or what it has in the places of the leaves of `like`."""
    found: list[Any] = []
    tree_map(lambda _, leaf: found.append(leaf), tree if like is None else like, tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    supply = iter(new_leaves)
    return tree_map(lambda _: next(supply), tree)
