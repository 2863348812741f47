"""A program: the kernels that one call ran, in order, and the values that went between them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.frames import SourceLine
from minigrad.core.op import Op, as_tuple
from minigrad.core.ownership import IMMUTABLE
from minigrad.kernels.types import Array, Unusual

_SIZED_BY_VALUES = {"unique", "unique_inverse", "nonzero", "bincount", "one_hot", "repeat_index"}
_STEADY = {*vars(operator), "getattr", "astype", "asarray", "reshape", "swapaxes", "copy", "sum"}
_REARRANGING = {"transpose", "moveaxis", "squeeze", "expand_dims", "ravel", "broadcast_to", "flip"}
_REARRANGING |= {"diagonal", "split", "array_split", "atleast_1d", "atleast_2d", "fliplr", "flipud"}
_NESTS = (tuple, list, dict, slice)


class Value:
    """An array or a number in a program. It never changes, and has one layout in every call."""

    def __init__(self, sample: Any, node: Node | None = None) -> None:
        self.kind, self.node = type(sample), node
        self.is_array = self.kind is np.ndarray  # and not Python's or NumPy's kind of scalar
        array = np.asarray(sample)
        self.shape, self.dtype, self.strides = array.shape, array.dtype, array.strides
        self.constant: Any = None
        self.root = self  # the value whose memory this one is in
        self.offset: int | None = 0  # in bytes from the root's start; None if an index decides
        self.floats: frozenset[Value] | None = None  # the float inputs, if only they decide it
        self.name: str | None = None
        self.gradient_of: Value | None = None

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)


class Later(NamedTuple):
    """An argument that is looked up at each replay, such as an optimizer's state."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


class Rows(NamedTuple):
    """A row-sparse gradient."""

    shape: tuple[int, ...]
    numbers: Value
    values: Value


class Method(NamedTuple):
    """Calls a method of its first argument."""

    name: str

    def __call__(self, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, self.name)(*args, **kwargs)


@dataclass(eq=False)
class Node:
    """One call: of an op's kernel, a NumPy function, an operator or a method."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: SourceLine
    phase: str = "forward"  # or "backward", or "update"
    errors: dict[str, Any] = field(default_factory=dict)  # how np.errstate differs from the call's
    out: Any = None  # a Value, a tuple of them, or None for a check
    reads: list[Value] = field(default_factory=list)  # the values among the arguments

    @property
    def name(self) -> str:
        """What the function is called."""
        return getattr(self.function, "name", None) or self.function.__name__

    @property
    def results(self) -> tuple[Value, ...]:
        """The values that it makes."""
        return () if self.out is None else as_tuple(self.out)

    @property
    def is_random(self) -> bool:
        """Whether it moves minigrad's generator on."""
        return getattr(self.function, "is_random", False)

    @property
    def is_update(self) -> bool:
        """Whether its result is its first argument, changed in place."""
        op = self.function
        return isinstance(op, Op) and op.in_place is not None and not op.differentiable

    @property
    def is_sized_by_values(self) -> bool:
        """Whether values are known to decide the shape of its result."""
        masks = [v for v in self.reads[1:] if v.dtype == bool and v.constant is None]
        return bool(masks) if self.name == "getitem" else self.name in _SIZED_BY_VALUES

    @property
    def may_vary(self) -> bool:
        """Whether nothing says that its result has the same shape and dtype in every call."""
        op = self.function
        if self.is_update or self.is_random or isinstance(op, np.ufunc) or self.out is None:
            return False
        if self.is_sized_by_values or self.is_users:
            return True
        if isinstance(op, Op):
            return len(self.reads) > 1 and (self.name == "getitem" or self._has_computed_setting)
        if op is operator.getitem or op is operator.pow:  # a float's power may be complex
            return len(self.reads) > 1 if op is operator.getitem else not self.out.is_array
        is_ours = str(getattr(op, "__module__", "")).startswith("minigrad.")
        return not (is_ours or self.name in _STEADY)

    @property
    def _has_computed_setting(self) -> bool:
        """Whether an op is given a size or an axis that is not a constant."""
        declared = self.function.parameters.declared
        settings = [
            a for p, a in enumerate(self.args) if declared(p).annotation not in (Any, Array)
        ]
        return any(v.constant is None and v.dtype.kind in "biu" for v in values_in(settings))

    @property
    def ignores_values(self) -> bool:
        """Whether it is known that a view which it makes lies in the same place in every call."""
        return isinstance(self.function, Op) or self.name in _REARRANGING | _STEADY

    @property
    def is_users(self) -> bool:
        """Whether it runs a kernel that the user wrote."""
        return isinstance(self.function, Op) and not self.function.builtin


@dataclass
class Program:
    """`body` changes nothing and may fail. `updates` then change some inputs, and do not."""

    inputs: list[Value]
    body: list[Node]
    updates: list[Node]
    outputs: list[Value]

    def fingerprint(self, result: Any) -> list[Any]:
        """An item for each node and one for `result`, which two programs that do the same share."""
        made = [value for node in self.body + self.updates for value in node.results]
        numbers = {value: n for n, value in enumerate(self.inputs + made)}

        def outline(leaf: Any) -> Any:
            if type(leaf) is not Value:
                return None if type(leaf) not in IMMUTABLE else repr(leaf)
            return numbers.get(leaf) if leaf.constant is None else compact(leaf.constant).tobytes()

        steps = [(n.name, nested(outline, (n.args, n.kwargs))) for n in self.body + self.updates]
        return [*steps, nested(outline, (self.outputs, result))]


class Failed(Exception):
    """A program's body did not get to its end. Nothing has changed, but for random draws."""


class ShapeChanged(Exception):
    """The shape of a result depends on values. The argument is the line that made it."""


def check_no_nan(gradient: Any) -> None:
    """Raise `Unusual` if there is one, since masking might have cleared it."""
    squares = np.vdot(gradient, gradient)
    if squares != squares:
        raise Unusual


def nested(f: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `f` of each leaf. Unlike `tree_map`, it looks into slices and no subclasses."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([nested(f, x) if isinstance(x, _NESTS) else f(x) for x in tree])
    if kind is dict:
        return {key: nested(f, item) for key, item in tree.items()}
    if kind is slice:
        return slice(f(tree.start), f(tree.stop), f(tree.step))
    if isinstance(tree, tuple) and hasattr(kind, "_fields") and kind is not Later:
        return kind._make([nested(f, item) for item in tree])
    return f(tree)


def flattened(tree: Any) -> list[Any]:
    """The leaves that `nested` visits."""
    found: list[Any] = []
    nested(found.append, tree)
    return found


def values_in(tree: Any) -> list[Value]:
    """The Values in `tree`."""
    return [leaf for leaf in flattened(tree) if type(leaf) is Value]


def compact(array: Any) -> Any:
    """`array` with each axis that merely repeats it cut to one element."""
    if not getattr(array, "ndim", 0):
        return np.asarray(array)
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def needed(nodes: list[Node], wanted: Iterable[Value], keep: Callable[[Node], bool]) -> list[Node]:
    """The `nodes` that the `wanted` values, or the nodes to `keep`, depend on."""
    live, found = set(wanted), []
    for node in reversed(nodes):
        if keep(node) or not live.isdisjoint(node.results):
            live.update(node.reads)
            found.append(node)
    return found[::-1]
