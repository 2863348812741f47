"""Whether a Variable is tracked, and where its gradient goes."""

from __future__ import annotations

from typing import Any, Self

from minigrad.autodiff.methods import ArrayMethods
from minigrad.core import dtypes
from minigrad.core.entry import Entry, new_entry
from minigrad.core.grad_slot import GradSlot
from minigrad.kernels.types import Array


class Tracking(ArrayMethods):
    """`requires_grad` and `grad`."""

    __slots__ = ("_grad_entry",)
    _grad_entry: Entry | None  # the entry whose slot holds `.grad`: a leaf's own, or a retained one

    @property
    def requires_grad(self) -> bool:
        """Whether this Variable is tracked. It can be set on a leaf."""
        return self._entry is not None

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        if bool(tracked) == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("requires_grad can be set only on a leaf; use detach()")
        if tracked and not dtypes.is_float(self.dtype):
            raise TypeError(f"only floats can be tracked, not {self.dtype}; convert with astype")
        self._entry = self._leaf_entry() if tracked else None

    @property
    def is_leaf(self) -> bool:
        """Whether this Variable is not the result of a recorded op."""
        return self._entry is None or self._entry.op is None

    @property
    def grad(self) -> Array | None:
        """The gradient that `backward` has accumulated, or None. Set it to None to start afresh."""
        slot = self._slot
        return slot.dense() if slot else None

    @grad.setter
    def grad(self, values: Any) -> None:
        slot = self._slot
        if values is None:
            if slot:
                slot.set(None)
        elif slot is None or values is not slot.value:
            if not dtypes.is_float(self.dtype):
                raise TypeError(f"only floats have gradients, not {self.dtype}")
            gradient = self._conformed("grad", values)
            self._keep_grad_of(self._grad_entry or self._entry or self._leaf_entry()).set(gradient)

    @property
    def _slot(self) -> GradSlot | None:
        return self._grad_entry.slot if self._grad_entry else None

    def _leaf_entry(self) -> Entry:
        entry = self._grad_entry or new_leaf(self._array)
        self._keep_grad_of(entry)
        return entry

    def _keep_grad_of(self, entry: Entry) -> GradSlot:
        entry.slot = entry.slot or GradSlot(self.dtype)
        self._grad_entry = entry
        return entry.slot

    def retain_grad(self) -> Self:
        """Have `backward` fill in `.grad` for this Variable too, although it is not a leaf."""
        if self._entry is None:
            raise RuntimeError("retain_grad: this Variable is not tracked, so it gets no gradient")
        self._keep_grad_of(self._entry)
        return self


def new_leaf(array: Array) -> Entry:
    """An entry for `array` with nothing behind it."""
    return new_entry(None, [], array.shape, dtypes.working_dtype(array.dtype))
