"""Sorting a call's arguments into what varies freely and what a program is made for."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core.dtypes import kind_of
from minigrad.core.ownership import IMMUTABLE
from minigrad.kernels.types import Symbol


def outline(tree: Any, leaves: list[Any]) -> Any:
    """A key that calls of one program share. The leaves of `tree` are added to `leaves`."""
    kind = type(tree)
    if kind is np.memmap:
        tree, kind = np.asarray(tree), np.ndarray
    if kind is dict or kind is OrderedDict:
        return kind, *tree, *[outline(item, leaves) for item in tree.values()]
    if _is_sequence(kind):
        return kind, *[outline(item, leaves) for item in tree]
    if kind is not np.ndarray and _is_batch(tree):
        return kind, outline(vars(tree), leaves)
    leaves.append(tree)
    if kind is np.ndarray:
        return tree.shape, tree.dtype, None if kind_of(tree.dtype) else id(tree)
    if kind is float or isinstance(tree, np.floating):
        return kind
    if isinstance(tree, Variable):
        first = next(number for number, leaf in enumerate(leaves) if leaf is tree)
        return kind, first, tree.shape
    return kind, tree if kind in IMMUTABLE or isinstance(tree, np.generic) else id(tree)


def with_leaves(tree: Any, new: Callable[[], Any]) -> Any:
    """`tree`, with each leaf replaced by the next that `new` gives."""
    kind = type(tree)
    if kind is dict or kind is OrderedDict:
        return kind({key: with_leaves(item, new) for key, item in tree.items()})
    if _is_batch(tree):
        vars(twin := copy.copy(tree)).update(with_leaves(vars(tree), new))
        return twin
    if _is_sequence(kind):
        return getattr(kind, "_make", kind)([with_leaves(item, new) for item in tree])
    return new()


def is_numbers(leaf: Any) -> bool:
    """Whether `leaf` is an array or a float that a program takes as an input."""
    if type(leaf) is np.ndarray:
        return bool(kind_of(leaf.dtype))
    return type(leaf) is float or isinstance(leaf, np.floating)


def _is_sequence(kind: type) -> bool:
    return kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def _is_batch(tree: Any) -> bool:
    """Whether it is a dataclass of arrays. Any other object is known by its identity."""
    if not (hasattr(type(tree), "__dataclass_fields__") and hasattr(tree, "__dict__")):
        return False
    rest = [x for x in vars(tree).values() if type(x) not in IMMUTABLE]
    return bool(rest) and all(isinstance(x, np.ndarray | Variable | Symbol) for x in rest)
