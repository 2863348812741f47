"""What the layers that own values have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from minigrad.core.layers import Layer, Traced, apply
from minigrad.core.op import Op, Tensor
from minigrad.core.state import next_level, unrecorded
from minigrad.kernels.types import Array

_allocate = object.__new__


class Owner(Layer):
    """A layer that wraps values in Variables. Each is inner to all that were made before it."""

    variable: ClassVar[Any]  # the class Variable, which names itself when it is defined
    base: ClassVar[Owner]  # the tape of ordinary Variables, which is also the layer of constants

    def __init__(self, level: float | None = None) -> None:
        self.level = next_level() if level is None else level
        self.is_open = True

    def owns(self, value: Any) -> bool:
        """Whether `value` belongs to this layer."""
        return isinstance(value, Traced) and value._layer is self

    def wrap(self, value: Tensor, tag: Any = None) -> Any:
        """A Variable of this layer around `value`, which nobody may change."""
        variable = _allocate(Owner.variable)
        variable._layer, variable._value, variable._tag = self, value, tag
        variable._lent = False
        variable._source = variable._views = variable._grad_entry = variable.name = None
        return variable

    def read(self, value: Traced, way_out: str) -> Array:
        inner = value._value
        return inner._layer.read(inner, way_out) if isinstance(inner, Traced) else inner

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        target: Tensor = args[0]
        if op is None:
            target._take_on(args[1])
        elif self.level == 0:  # only arrays are left, so the kernel can write into its own
            values = [target._writable() if isinstance(target, Traced) else target]  # type: ignore[attr-defined]
            for arg in args[1:]:
                values.append(arg._value if isinstance(arg, Traced) else arg)
            op.run_in_place(values)
        elif isinstance(target, Traced):
            target._take_on(unrecorded(apply, op, args))
        else:
            target[...] = unrecorded(apply, op, args)._numbers()

    def close(self) -> None:
        """End the layer's transform. A value that outlives it acts as what it wraps."""
        self.is_open = False
        vars(self)["process"] = pass_outward


def constant(value: Tensor) -> Any:
    """`value` as a Variable: an untracked one, if it is an array. Of a tuple, each item."""
    if isinstance(value, tuple):
        return tuple(map(constant, value))
    return value if isinstance(value, Traced) else Owner.base.wrap(value)


def outlived(value: Any) -> Any:
    """`value`, without the layers of derivatives that have ended."""
    while isinstance(value, Traced) and isinstance(layer := value._layer, Owner):
        if layer.is_open:
            break
        if layer.hidden_axes:
            layer.read(value, "using it")
        value = constant(value._value)
    return value


def pass_outward(op: Op, args: Sequence[Any]) -> Any:
    """What a closed layer does with an op."""
    return apply(op, tuple(map(outlived, args)))
