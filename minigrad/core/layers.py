"""Layers: the one place where anything that is done to a value can be intercepted.

A traced value belongs to a layer, and wraps an array or a value of an outer layer. The tape,
forward mode and vmap are layers. The innermost one among the arguments takes each call, does its
own part, and passes the rest outward until only arrays are left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from minigrad.kernels.types import Array, DType, Shape, Symbol

if TYPE_CHECKING:
    from minigrad.core.op import Op


class Traced:
    """A value as a layer sees it. Variable is the one subclass that is ever made."""

    __slots__ = ("_layer", "_tag", "_value")
    _layer: Layer
    _value: Any  # an array, or a Traced of an outer layer
    _tag: Any  # what the layer knows about it, such as its tape entry; None if it is a constant
    requires_grad: bool  # whether any layer is following its derivative

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._value.shape[self._layer.hidden_axes :]

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._value.dtype

    def _frozen(self) -> Any:
        """This value as it is now, safe from later changes to it."""
        raise NotImplementedError

    def _take_on(self, new: Any) -> None:
        """Change into `new`. Only a layer's `write` calls this."""
        raise NotImplementedError


class Layer:
    """The three hooks. As they stand here, they hand each call to the innermost layer in it."""

    level: float = 0  # an inner layer has a higher one
    hidden_axes = 0  # how many leading axes of the wrapped value the user does not see

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        """Run `op`."""
        layer = None
        for arg in args:
            if isinstance(arg, Traced) and (layer is None or arg._layer.level > layer.level):
                layer = arg._layer
        return op.run(list(args)) if layer is None else layer.process(op, args)

    def read(self, value: Traced, way_out: str) -> Array:
        """Give out the numbers in `value`, which `way_out`, such as ".item()", has asked for."""
        return value._layer.read(value, way_out)

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        """Change `args[0]` in place: to `op(*args)`, unrecorded, or with no op, to `args[1]`."""
        layer = innermost(args)
        if layer is not None:
            layer.write(op, args)
        elif op is not None:
            op.run_in_place(list(args))


def innermost(args: Iterable[Any]) -> Layer | None:
    """The layer of the highest level among `args`, or None if they are all plain."""
    found = None
    for arg in args:
        if isinstance(arg, Traced) and (found is None or arg._layer.level > found.level):
            found = arg._layer
    return found


UNWATCHED = Layer()
# Where every call goes first. A watcher, such as `mg.Tape`, puts itself here to see them all.
hooks: ContextVar[Layer] = ContextVar("minigrad_hooks", default=UNWATCHED)
first_hook = hooks.get
# What comes after the last layer. While `compile` rehearses, it is shown each kernel that runs.
capture: ContextVar[Any] = ContextVar("minigrad_capture", default=None)
capturing = capture.get


def apply(op: Op, args: Sequence[Any]) -> Any:
    """Run `op` through the layers."""
    return first_hook().process(op, args)


def read(value: Traced, way_out: str) -> Array:
    """Take the numbers out of `value` through the layers. They must not be written to."""
    return first_hook().read(value, way_out)


def write(op: Op | None, *args: Any) -> None:
    """Change `args[0]` in place through the layers."""
    first_hook().write(op, args)


def raw(value: Any) -> Any:
    """The array under all the layers of `value`, hidden axes included. No layer is asked."""
    while isinstance(value, Traced):
        value = value._value
    return value


def is_mapped(value: Any) -> bool:
    """Whether a vmap hides an axis of this array or traced value."""
    return raw(value).ndim > len(value.shape)


def on_each_layer(*values: Any) -> Iterator[Any]:
    """Each traced one of `values`, and then each traced value that it wraps."""
    for value in values:
        while isinstance(value, Traced):
            yield value
            value = value._value


def as_one_step(function: Callable[..., Any], *args: Any) -> Any:
    """Call a `function` of plain arrays that a compiled program should keep whole, as a kernel."""
    return capturing().step(function, args) if capturing() else function(*args)


def surely_all(value: Any) -> bool:
    """Whether no element is zero, in any example or any replay. For taking shortcuts."""
    array = raw(value)
    return not isinstance(array, Symbol) and bool(array.all())
