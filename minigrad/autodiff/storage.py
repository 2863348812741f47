"""The array inside a Variable, and the ways of taking values out of it.

One invariant keeps gradients right whatever the user changes: the tape never shares memory with an
array that the user can write. `.data` parts a Variable from the tape before lending its array out,
and while the loan lasts, the tape copies what it needs.
"""

import sys
from opcode import opname
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.entry import Entry
from minigrad.core.op import Interceptor
from minigrad.core.ownership import is_unshared
from minigrad.core.state import announce_change, current_mode
from minigrad.kernels.types import Array, DType, Shape


def _caller_is_assigning() -> bool:
    """Whether `__float__` was called by `array[i] = v`, which NumPy offers no other hook for."""
    frame = sys._getframe(1).f_back
    return frame is not None and opname[frame.f_code.co_code[frame.f_lasti]] == "STORE_SUBSCR"


class Storage(Interceptor):
    """An array, and the tape entry that made it if it is tracked."""

    __slots__ = ("_array", "_entry", "_lent")
    _array: Array  # not _data, which np.ma reads off any object
    _entry: Entry | None
    _lent: bool  # whether the user may still hold `_array`

    @property
    def data(self) -> Array:
        """The values, as an array that may be written to. What is done with it is not recorded."""
        self._leave_tape(".data")
        array = self._writable()
        self._lent = True
        return array

    @data.setter
    def data(self, values: Any) -> None:
        if values is not self._array:
            announce_change(self)
            self._array, self._lent = self._conformed("data", values), False

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._array.size

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._array.dtype

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._only_element(".item()")

    def __float__(self) -> float:
        if self._entry is not None and current_mode().recording and _caller_is_assigning():
            raise TypeError(
                "putting a tracked Variable into a NumPy array would lose its gradient. Assign "
                "into a Variable, build the array with mg.stack, or leave the tape with .item()"
            )
        return float(self._only_element("float()"))

    def __int__(self) -> int:
        return int(self._only_element("int()"))

    def __complex__(self) -> complex:
        return complex(self._only_element("complex()"))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"a Variable of {self.dtype} {self.shape} is not one integer")
        return int(self._array)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"a Variable of shape {self.shape} has no one truth; use any() or all()"
            )
        return bool(self._array.item())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d Variable has no length")
        return len(self._array)

    def __format__(self, spec: str) -> str:
        return format(self._only_element("formatting"), spec) if spec else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._entry is not None and current_mode().recording:
            raise TypeError(
                "converting a tracked Variable to a NumPy array would take it off the tape and "
                "lose its gradient. Use minigrad's functions (mg.stack for a list, @ for dot), "
                "or leave the tape on purpose with .data or .detach()"
            )
        if copy is False:
            return np.asarray(self.data, dtype, copy=False)
        self._leave_tape("np.asarray()")
        return np.array(self._array, dtype)

    def _only_element(self, way_out: str) -> Any:
        if self.size != 1:
            raise ValueError(f"{way_out} needs one element, not shape {self.shape}; use .data")
        self._leave_tape(way_out)
        return self._array.item()

    def _leave_tape(self, way_out: str) -> None:
        for listener in current_mode().exit_listeners:
            listener(self, way_out)

    def _writable(self) -> Array:
        """The array, for writing in place. If a tape or a view shares it, they keep the old one."""
        announce_change(self)
        if not self._lent and not is_unshared([self._array], known=1):
            self._array = self._array.copy()
        return self._array

    def _still_lent(self) -> bool:
        """Whether the user holds the array. The loan ends once the last alias has gone."""
        if self._lent and is_unshared([self._array], known=1):
            self._lent = False
        return self._lent

    def _frozen(self) -> Array:
        """The values as they are now, in an array that nobody will write to."""
        return self._array.copy() if self._still_lent() else self._array

    def _conformed(self, what: str, values: Any) -> Array:
        """A copy of `values` in this Variable's dtype. The shape must be the same already."""
        array = values._array if isinstance(values, Storage) else np.asarray(values)
        self._check_assignable(what, array.dtype)
        if array.shape != self.shape:
            raise ValueError(
                f"{what} of shape {array.shape} does not fit a Variable of shape {self.shape}"
            )
        return np.array(dtypes.cast(array, self.dtype), order="C")

    def _check_assignable(self, what: str, dtype: DType) -> None:
        rank = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
        if rank.get(dtypes.kind_of(dtype), 4) > rank[dtypes.kind_of(self.dtype)]:
            raise TypeError(
                f"{what} of dtype {dtype} does not fit a Variable of dtype {self.dtype}; "
                "convert one of them with astype"
            )
