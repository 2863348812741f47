"""vmap: the layer that hides a batch axis, so that code for one example runs on all at once."""

import gc
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff.observers import visible
from minigrad.autodiff.owner import Owner, outlived
from minigrad.autodiff.views import ARRAY, NUMBER
from minigrad.core.dtypes import is_inexact, kind_of
from minigrad.core.errors import warn
from minigrad.core.layers import Traced, apply, on_each_layer
from minigrad.core.op import Op, Tensor
from minigrad.core.ownership import is_unshared
from minigrad.core.trees import leaves, rebuild, tree_map
from minigrad.kernels.addressing import check_axis
from minigrad.kernels.types import Array
from minigrad.ops.joins import stack
from minigrad.ops.shape import broadcast_to, moveaxis
from minigrad.transforms import batch_rules, calls, carried_over


class SharedLayer(Owner):
    """Holds the arrays that all examples share, so that a mapped value can index them."""

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        out = apply(op, [arg._contents() if self.owns(arg) else arg for arg in args])
        return tuple(map(self._kept, out)) if isinstance(out, tuple) else self._kept(out)

    def _kept(self, out: Tensor) -> Any:
        return out if isinstance(out, Traced) else self.wrap(out)


SHARED = SharedLayer(level=0.5)


class BatchLayer(Owner):
    """A value wraps those of all the examples, stacked along axis 0."""

    hidden_axes = 1
    shares_a_draw = False  # whether a weight that is not mapped was given starting values

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self._overwritten: list[tuple[Any, Any]] = []  # unmapped Variables, and what they were

    def wrap(self, value: Tensor, tag: Any = None) -> Any:
        if isinstance(value, Traced):
            value = value._value if SHARED.owns(value) else value._frozen()
        return Owner.wrap(self, value)  # quicker than super(), and each op calls it

    def stacked(self, value: Tensor) -> Tensor:
        """The values of all the examples. For one that is not mapped, they are the same."""
        return (
            value._value if self.owns(value) else broadcast_to(value, (self.size, *np.shape(value)))
        )

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        # If the batch fails, the loop does too, with the words of the example that is at fault.
        try:
            out = batch_rules.batched(self, op, list(args))
        except (IndexError, ValueError, TypeError):
            out = None
        return self.looped(op, args) if out is None else out

    def looped(self, op: Op, args: Sequence[Any]) -> Any:
        """Run `op` on one example after another. That is always right, and slow."""
        if not self.size:
            return tree_map(lambda one: self._empty(one, op, args), batch_rules.example(op, args))
        rows = [
            apply(op, [arg._value[i, ...] if self.owns(arg) else arg for arg in args])
            for i in range(self.size)
        ]

        def joined(*parts: Tensor) -> Tensor:
            if len(shapes := list(dict.fromkeys(part.shape for part in parts))) > 1:
                raise ValueError(
                    f"vmap: {op.name} gives examples different shapes, {shapes[:2]}. "
                    "Keep the shape fixed, as mg.where(mask, x, 0) does in place of x[mask]"
                )
            return self.wrap(stack(parts))

        return tree_map(joined, *rows)

    def _empty(self, one: Array, op: Op, args: Sequence[Any]) -> Any:
        """No examples like `one`, but tracked if an argument is."""
        out = np.zeros((0, *one.shape), one.dtype)
        for arg in args if op.differentiable and is_inexact(one.dtype) else ():
            if getattr(arg, "requires_grad", False):
                out = out + (arg._value if self.owns(arg) else arg).sum().real.astype(one.dtype)
        return self.wrap(out)

    def read(self, value: Traced, way_out: str) -> Array:
        if not self.is_open:
            raise RuntimeError(
                "this value was made inside vmap, and has outlived it. Return it from the function"
            )
        if way_out == ".detach()":
            return super().read(value, way_out)
        cure = {
            "bool()": "To branch on it, compute both sides and choose with mg.where",
            "float()": "Use minigrad's functions in place of math's, and assign into a Variable, "
            "such as one from mg.zeros_like, in place of an array",
            "np.asarray()": "To index an array with it, use mg.take, or pass the array to vmap "
            "with in_axes=None. For a list of such values use mg.stack, for `array += v` write "
            "`array = array + v`, for `array[i] = v` start from mg.zeros_like, for Variable(v) "
            "and backward use mg.grad, and for other NumPy code write an mg.Op",
        }.get(way_out, "Compute with minigrad's functions, or return it from the function")
        raise MappedValueError(
            f"vmap: this value differs from example to example, so {way_out} has no one "
            f"answer. {cure}"
        )

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        target = args[0]
        if not self.owns(target):
            if op is not None:
                raise MappedValueError(_shared_write_message(op.name))
            old = target._layer, target._value, target._tag, target._lent  # but not a view's base
            self._overwritten.append((weakref.ref(target), old))
        super().write(op, args)

    def restore(self) -> bool:
        """Put back each Variable from outside that is left with a mapped value. Was there any?"""
        if any(self.is_under(ref()) for ref, _ in self._overwritten):
            gc.collect()  # a recursive closure's buffer is dead too
        left = [(ref(), old) for ref, old in self._overwritten if self.is_under(ref())]
        for target, old in reversed(left):
            target._layer, target._value, target._tag, target._lent = old
        return bool(left)

    def is_under(self, value: Any) -> bool:
        """Whether `value` is mapped by this layer, under any others."""
        return any(map(self.owns, on_each_layer(value)))


class MappedValueError(RuntimeError, TypeError):
    """Code for one example needs a single value, where the examples have one each."""


def _shared_write_message(what: str) -> str:
    return (
        f"vmap: {what} would write a value for each example into one that all examples share, as a "
        "batch norm in training does with its statistics. Call eval() first, use "
        "track_running_stats=False, or return the value from the function"
    )


def _axes_for(what: str, axes: Any, tree: Any) -> list[int | None]:
    """An axis or None for each leaf of `tree`. `axes` is nested like `tree`, but may stop short."""
    if not isinstance(axes, dict | list | tuple):
        if isinstance(axes, bool) or not (axes is None or hasattr(axes, "__index__")):
            raise TypeError(f"vmap: {what} must hold integers and None, not {axes!r}")
        return [axes if axes is None else operator.index(axes)] * len(leaves(tree))
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        return [axis for key in tree for axis in _axes_for(what, axes[key], tree[key])]
    if not isinstance(axes, dict) and isinstance(tree, list | tuple) and len(axes) == len(tree):
        return [a for pair in zip(axes, tree, strict=True) for a in _axes_for(what, *pair)]
    shapes = tree_map(np.shape, tree)
    raise ValueError(f"vmap: {what} {axes!r} is not nested like the values, of shapes {shapes}")


def _as_array_if_numbers(value: Any, axis: Any) -> Any:
    """A mapped list such as [2, 0, 1] is one array, since a number has no axis."""
    items = leaves(value) if isinstance(value, list) and hasattr(axis, "__index__") else []
    return np.array(value) if items and all(isinstance(i, int | float) for i in items) else value


def _batch_first(value: Any, axis: int) -> Tensor:
    value = calls.own_value("vmap", value)
    if not -value.ndim <= axis < value.ndim:
        raise ValueError(
            f"vmap: an argument of shape {value.shape} has no axis {axis}; give it in_axes=None"
        )
    # A tracked batch needs an entry of its own, or `gradients` would count its other uses too.
    return moveaxis(value, axis, 0) if axis or getattr(value, "requires_grad", False) else value


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that runs `f`, which is written for one example, on a whole batch.

    `in_axes` says which axis of each argument runs over the examples, with None for an argument
    that they share, as they do keyword arguments. `out_axes` says where that axis goes in the
    results. Each may be one value for all, or be nested like the arguments or the results.

    >>> mg.vmap(mg.grad(lambda w, x: (w * x) ** 2), in_axes=(None, 0))(1.0, np.array([1.0, 3.0]))
    array([ 2., 18.])
    """
    if hasattr(f, "_under"):  # a module stays one
        return f._under(vmap, in_axes, out_axes)

    def mapped(*args: Any, **kwargs: Any) -> Any:
        each = in_axes if isinstance(in_axes, list | tuple) else [in_axes] * len(args)
        if len(each) == len(args):
            args = tuple(map(_as_array_if_numbers, args, each))
        axes = _axes_for("in_axes", (in_axes,) if isinstance(in_axes, dict) else in_axes, args)
        pairs = list(zip(leaves(args), axes, strict=True))
        batches = [None if axis is None else _batch_first(leaf, axis) for leaf, axis in pairs]
        sizes = list(dict.fromkeys(len(batch) for batch in batches if batch is not None))
        if len(sizes) != 1:
            problem = f"have the sizes {sizes}" if sizes else "are missing"
            raise ValueError(f"vmap: there must be mapped axes of one size, but they {problem}")
        layer = BatchLayer(sizes[0])

        def on_one_example() -> Any:
            passed = [_example(layer, leaf, b) for (leaf, _), b in zip(pairs, batches, strict=True)]
            before = [x._frozen() if isinstance(x, Traced) else x for x in passed]
            result = f(*rebuild(args, passed), **kwargs)
            calls.check_unshared("vmap", leaves(args), zip(passed, before, strict=True), None)
            return tree_map(lambda leaf: calls.own_value("vmap", leaf), result)

        try:
            tree = calls.run("vmap", on_one_example, args, layer, others=kwargs)
            tree = tree_map(outlived, tree)  # what an inner derivative let out is still on its tape
            if layer.shares_a_draw and not any(map(layer.is_under, leaves(tree))):
                warn(
                    "vmap: a layer that is made inside the function draws its weights once, so all "
                    "examples get the same. For an ensemble, make the models in a loop, and stack"
                )
            as_variables = calls.has_variables([args, kwargs])
            axes = _axes_for("out_axes", out_axes, tree)
            found = [_result(layer, *pair) for pair in zip(leaves(tree), axes, strict=True)]
        finally:
            layer.close()
            escaped = layer.restore()
        if escaped:
            raise MappedValueError(_shared_write_message("the function"))
        tree = tree_map(lambda _: 0, tree)  # so that `found` alone holds the results
        return rebuild(tree, [_handed_out([found.pop(0)], as_variables) for _ in axes])

    return mapped


def _example(layer: BatchLayer, leaf: Any, batch: Tensor | None) -> Any:
    if batch is not None:
        variable = layer.wrap(visible(batch))
        variable._source = ARRAY if variable.ndim else NUMBER
    elif leaf.__class__ is np.ndarray and kind_of(leaf.dtype):  # which a Symbol also claims
        variable = SHARED.wrap(calls.own_value("vmap", leaf))
        variable._source = ARRAY
    else:
        return leaf
    return variable


def _result(layer: BatchLayer, value: Tensor, axis: int | None) -> Tensor:
    if axis is None:
        if layer.owns(value):
            raise ValueError("vmap: out_axes is None for a result that differs between examples")
        return value
    try:
        axis = check_axis(axis, value.ndim + 1)
    except ValueError as error:
        raise ValueError(f"vmap: out_axes: {error}") from None
    return moveaxis(layer.stacked(value), 0, axis) if axis else layer.stacked(value)


def _handed_out(holder: list[Tensor], as_variable: bool) -> Any:
    """A batch of results can be large, so it is not copied if nothing else holds it."""
    if type(holder[0]) is np.ndarray and holder[0].ndim and not as_variable and is_unshared(holder):
        return holder[0]
    if carried_over.is_marked(holder[0]):
        return holder[0]._frozen()
    return calls.handed_out(holder[0], as_variable)
