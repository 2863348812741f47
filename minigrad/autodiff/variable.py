"""Variable: an array whose ops are recorded on a tape."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from typing import Any, Self

from minigrad.array.habits import check_write_is_kept
from minigrad.array.methods import OpMethods
from minigrad.array.protocols import ArrayLike
from minigrad.autodiff import missing_grad, passes
from minigrad.autodiff.changes import Changeable
from minigrad.autodiff.entry import Entry, new_leaf, tape_behind
from minigrad.autodiff.grad_slot import GradSlot
from minigrad.autodiff.gradient_hooks import HOOKS, Handle
from minigrad.autodiff.owner import Owner, constant
from minigrad.autodiff.roots import across_layers, root_of, seed_for
from minigrad.autodiff.tape import TapeLayer
from minigrad.autodiff.views import ARRAY
from minigrad.core import dtypes
from minigrad.core.layers import Traced, read
from minigrad.core.undo import just_made
from minigrad.kernels.types import Array


class Variable(Changeable, ArrayLike, OpMethods):
    """An array that records the ops done on it, so that `backward` can find gradients.

    `data` is copied. Floats are tracked unless `requires_grad` says otherwise.

    >>> x = mg.Variable([1.0, 2.0, 3.0])
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4., 6.])
    """

    __slots__ = ("__weakref__", "name")
    name: str | None

    def __init__(
        self,
        data: Any,
        requires_grad: builtins.bool | None = None,
        dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if isinstance(data, Variable) and not data.requires_grad and not data._layer.level:
            data = data._value
        self._layer, self._value, self._tag = Owner.base, dtypes.own_copy(data, dtype), None
        self._lent, self._source, self._views, self._grad_entry = False, ARRAY, None, None
        self.name = name
        just_made(self)
        self.requires_grad = dtypes.is_float(self.dtype) if requires_grad is None else requires_grad

    def backward(self, grad: Any = None, retain_graph: builtins.bool = False) -> None:
        """Add the gradient of this value to `.grad` of every leaf behind it, and free the tape.

        `grad` is the gradient of this value itself; it is needed unless there is only one element.
        """
        root = root_of(self, "backward")
        schedule = tape_behind([root])
        targets = {entry for entry, _ in schedule if entry.slot is not None}
        gradients = passes.gradients_of(schedule, {root: seed_for(self, "backward", grad)}, targets)
        missing_grad.note_successors(schedule, targets)
        passes.commit(schedule, gradients, retain_graph)

    @property
    def grad(self) -> Array | None:
        """The gradient that `backward` has accumulated, or None. Set it to None to start afresh."""
        slot = self._slot
        if slot is None or (gradient := slot.dense()) is None:
            missing_grad.explain(self, sys._getframe(1))
            return None
        missing_grad.note_read(self, sys._getframe(1))
        return gradient

    @grad.setter
    def grad(self, values: Any) -> None:
        slot = self._slot
        if values is None:
            if slot:
                slot.set(None)
        elif slot is None or values is not slot.value:
            if not dtypes.is_inexact(self.dtype):
                raise TypeError(f"only floats have gradients, not {self.dtype}")
            gradient = self._conformed("grad", values)
            self._keep_grad_of(self._grad_entry or self._entry or new_leaf(self)).set(
                gradient, "user"
            )

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether this Variable is tracked. It can be set on a leaf."""
        return self._tag is not None or getattr(self._value, "requires_grad", False)

    @requires_grad.setter
    def requires_grad(self, tracked: builtins.bool) -> None:
        if bool(tracked) == self.requires_grad:
            if tracked and self._layer is Owner.base and not self.is_leaf:
                self.retain_grad()  # whoever asks this will read `.grad`
            return
        if not self.is_leaf:
            raise RuntimeError("requires_grad can be set only on a leaf; use detach()")
        if tracked and not dtypes.is_inexact(self.dtype):
            raise TypeError(
                f"this {type(self).__name__} cannot be tracked. {missing_grad.only_floats(self)}"
            )
        if self._layer.hidden_axes:
            raise RuntimeError("inside vmap, take a mapped value's derivative with mg.grad")
        is_forward = self._layer.level >= 1 and not isinstance(self._layer, TapeLayer)
        if tracked and is_forward and self._layer.is_open:
            raise across_layers("requires_grad")
        if not tracked:  # it remembers its entry, which a running derivative may be waiting at
            self._grad_entry, self._tag = self._grad_entry or self._entry, None
            return
        if self._layer.level < 1:
            self._layer = Owner.base
        self._keep_grad_of(self._grad_entry or new_leaf(self))
        self._tag = self._grad_entry

    def retain_grad(self) -> Self:
        """Have `backward` fill in `.grad` for this Variable too, although it is not a leaf."""
        self._keep_grad_of(root_of(self, "retain_grad"))
        return self

    def register_hook(self, hook: Callable[[Variable], Any]) -> Handle:
        """Call `hook` with this Variable's gradient in each pass. A result replaces that."""
        # A transform's own tape will do, unless a layer under it would miss the hook.
        is_alone = (
            self._layer.is_open and self._entry and not getattr(self._value, "requires_grad", 0)
        )
        tape = self._layer if is_alone else None
        return Handle.adding(hook, HOOKS.setdefault(root_of(self, "register_hook", tape), {}))

    def _keep_grad_of(self, entry: Entry) -> GradSlot:
        entry.slot = entry.slot or GradSlot(self.dtype)
        self._grad_entry = entry
        return entry.slot

    def detach(self) -> Variable:
        """The same values, untracked."""
        check_write_is_kept(".detach()", "Assign into .data, or under no_grad")
        read(self, ".detach()")
        return _untracked(self._frozen())


def _untracked(value: Any) -> Any:
    if not isinstance(value, Traced):
        return constant(value)
    layer: Any = value._layer
    inner = value._value
    if not layer.hidden_axes:
        return _untracked(inner)
    return layer.wrap(_untracked(inner) if isinstance(inner, Traced) else inner)


Owner.variable, Owner.base = Variable, TapeLayer(level=0)
lift = Owner.base.wrap
