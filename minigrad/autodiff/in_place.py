"""`x[i] = v` and `x += v`. Each makes a new value, which the Variable then takes on."""

from __future__ import annotations

import warnings
from typing import Any, Self

from minigrad.autodiff.storage import Storage
from minigrad.autodiff.tracking import Tracking
from minigrad.core.op import Op, as_tensor
from minigrad.core.state import announce_change, current_mode, enable_grad
from minigrad.ops import arithmetic, convert, subscript


class InPlace(Tracking):
    """Assignment and the augmented operators."""

    __slots__ = ("_is_view",)
    _is_view: bool  # whether NumPy would have made this a window onto another array

    def __setitem__(self, key: Any, values: Any) -> None:
        if self._is_view:
            raise RuntimeError(
                "this Variable is a slice or a reshaping of another, and assigning to it would not "
                "change that one. Write x[i, j] = v in place of x[i][j] = v, or assign to a copy()"
            )
        given = as_tensor(values)
        self._check_assignable("a value", given.dtype)
        whole = key is ... or (type(key) is slice and key == slice(None))
        constant = not (isinstance(given, Storage) and given._entry)
        if (
            whole
            and constant
            and self._slot
            and self.requires_grad
            and self.is_leaf
            and current_mode().recording
        ):
            self._check_recorded_change()
            warnings.warn(
                "overwriting all of a leaf is recorded, so its .grad will be zero. To give it new "
                "values, assign to .data, or do so under no_grad",
                stacklevel=2,
            )
        if current_mode().recording or self.is_leaf:
            self._become(subscript.assign(self, key, values))
        else:  # the gradient must not flow into what was overwritten, even under no_grad
            untracked = convert.stop_gradient(values)
            with enable_grad():
                self._become(subscript.assign(self, key, untracked))

    def _become(self, result: Storage) -> None:
        """Take on the value of `result` and, if that is tracked, its place on the tape."""
        announce_change(self)
        if result._entry is not None:
            self._check_recorded_change()
            if self._entry is not None and self._entry.op and self._entry is self._grad_entry:
                result._entry.slot, self._entry.slot = self._entry.slot, None  # retain_grad moves
                self._grad_entry = result._entry
            result._entry.replaces, self._entry = self._entry, result._entry
        if self._still_lent():
            self._array[...] = result._array
        else:
            self._array = result._array

    def _check_recorded_change(self) -> None:
        """A hook for leaves that must stay leaves."""

    def _update(self, op: Op, other: Any) -> Any:
        """`self op= other`: in place where that is safe, else as `self = self op other`."""
        is_recording = current_mode().recording
        if is_recording and self._entry is not None and self._entry.op is None:
            self._check_recorded_change()
            if self._slot and self._slot.value is not None:
                raise RuntimeError(
                    "updating a leaf in place while recording would put the update on the tape. "
                    "Do it under `with mg.no_grad():`, or on .data"
                )
            return op(self, other)
        result = op(self, other)
        if self._is_view or (not is_recording and not self.is_leaf):
            return result
        if result.shape != self.shape:
            raise ValueError(
                f"{op.name}: a result of shape {result.shape} does not fit in place in shape "
                f"{self.shape}; write x = x + y in place of x += y"
            )
        self._check_assignable(f"{op.name}: an in-place result", result.dtype)
        self._become(result if result.dtype == self.dtype else result.astype(self.dtype))
        return self

    def __iadd__(self, other: Any) -> Self:
        return self._update(arithmetic.add, other)

    def __isub__(self, other: Any) -> Self:
        return self._update(arithmetic.sub, other)

    def __imul__(self, other: Any) -> Self:
        return self._update(arithmetic.mul, other)

    def __itruediv__(self, other: Any) -> Self:
        return self._update(arithmetic.div, other)

    def __ipow__(self, other: Any) -> Self:
        return self._update(arithmetic.pow, other)
