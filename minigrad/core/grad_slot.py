"""Where a Variable's gradient is kept between backward passes."""

import threading
import warnings

import numpy as np

from minigrad.core.dtypes import cast, working_dtype
from minigrad.core.frames import user_frame
from minigrad.kernels.patches import Patches
from minigrad.kernels.types import Array, DType

LOCK = threading.RLock()  # held while a gradient is read and replaced, so that none is lost


class ZeroGradReminder:
    """Warns, once, that a gradient is being added to after an optimizer has used it."""

    def __init__(self) -> None:
        self.given = False

    def give(self) -> None:
        """Warn, unless that has been done."""
        if not self.given:
            self.given = True
            warnings.warn(
                "backward() is adding to a gradient that step() has already used; "
                "call zero_grad() between steps",
                stacklevel=user_frame()[1],
            )


class GradSlot:
    """A gradient: None, a dense array, or the rows that a lookup touched."""

    __slots__ = ("dtype", "rows_used", "used_by", "value")

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.set(None)

    def set(self, value: Array | Patches | None) -> None:
        """Replace the gradient with `value`, which nobody else may hold."""
        self.value = value
        self.rows_used: Array | None = None  # of a row-sparse gradient that `dense` has filled in
        self.used_by: ZeroGradReminder | None = None

    def dense(self) -> Array | None:
        """The gradient as an array. It stays that array, since the reader may write to it."""
        with LOCK:
            if isinstance(self.value, Patches):
                self.rows_used = self.value.rows()[0]
                self.value = cast(self.value.dense(), self.dtype)
            return self.value

    def plus(self, gradient: Array | Patches) -> Array | Patches:
        """What the slot should hold after `gradient` is added. The slot itself is not changed."""
        held = self.value
        if held is not None:
            if self.used_by and (isinstance(held, Patches) or np.any(held)):
                self.used_by.give()
            if not isinstance(held, Patches):
                held = cast(held, working_dtype(self.dtype))
            gradient = held + gradient
        if isinstance(gradient, Patches):
            if gradient.is_rows:
                return gradient
            gradient = gradient.dense()
        return cast(np.asarray(gradient), self.dtype)
