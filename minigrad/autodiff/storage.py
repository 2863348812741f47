"""The array inside a Variable, and who may write to it.

One invariant keeps gradients right whatever the user changes: the tape never shares memory with an
array that the user can write. `.data` parts a Variable from the tape before lending its array out,
and while the loan lasts, the tape copies what it needs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.autodiff.owner import Owner
from minigrad.autodiff.unrecorded import copied_out
from minigrad.core import dtypes
from minigrad.core.layers import Traced, raw, read, write
from minigrad.core.op import Op, Tensor
from minigrad.core.ownership import IMMUTABLE, is_unshared, snapshot
from minigrad.kernels.types import Array, DType, as_array, new_array

_SMALL_VIEW = 32  # times smaller than what it looks at


class Storage(Traced):
    """A traced value that can be changed in place."""

    __slots__ = ("_lent",)
    _layer: Owner
    _lent: bool  # whether the user may still hold the array

    @property
    def data(self) -> Array:
        """The values, as an array that may be written to. What is done with it is not recorded."""
        read(self, ".data")
        return self._lend()

    @data.setter
    def data(self, values: Any) -> None:
        if values is not self._array:
            self._replace(self._conformed("data", values))

    @property
    def _array(self) -> Array:  # not _data, which np.ma reads off any object
        return raw(self)

    def _numbers(self) -> Array:
        """The values, for the engine's own use. Only a mapped value refuses."""
        return self._layer.read(self, "copying it")

    def _replace(self, array: Array) -> None:
        """Take `array` for the values, and stay at the same place on the tape."""
        self._numbers()
        write(None, self, Owner.base.wrap(array))

    def _lend(self) -> Array:
        if isinstance(self._value, Storage):
            self._value = self._value if self._lent else self._value._frozen()
            array = self._value._lend()
        else:
            array = self._writable()
        self._lent = True
        return array

    def _writable(self) -> Array:
        """The array, for writing in place. If a tape or a view shares it, they keep the old one."""
        if not self._lent and not is_unshared([self._value], known=1):
            self._value = self._value.copy()
        return self._value

    def _still_lent(self) -> bool:
        """Whether the user holds the array. The loan ends once the last alias has gone."""
        if self._lent and isinstance(self._value, Storage):
            self._lent = self._value._still_lent()
        elif self._lent:
            self._lent = not is_unshared([self._value], known=1)
        return self._lent

    def _contents(self) -> Tensor:
        """What this value wraps, in a form that nobody will write to."""
        return snapshot(self._value) if self._lent and self._still_lent() else self._value

    def _frozen(self) -> Any:
        return self._layer.wrap(self._contents(), self._tag)

    def _put(self, new: Tensor) -> None:
        """Wrap `new` from now on. An array that is on loan is written to, so its holder sees it."""
        if self._still_lent() and not isinstance(new, Traced):
            self._array[...] = new
        else:
            self._value, self._lent = new, False

    def _conformed(self, what: str, values: Any) -> Array:
        """A copy of `values` in this Variable's dtype. The shape must be the same already."""
        array = copied_out(values, what) if isinstance(values, Storage) else as_array(values)
        check_assignable(what, array.dtype, self.dtype)
        if array.shape != self.shape:
            raise ValueError(
                f"{what} of shape {array.shape} does not fit a Variable of shape {self.shape}"
            )
        return new_array(dtypes.cast(array, self.dtype), order="C")


def is_assignable(given: DType, target: DType) -> bool:
    """Floats do not go into integers, and the like."""
    rank = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    return rank.get(dtypes.kind_of(given), 4) <= rank[dtypes.kind_of(target)]


def check_assignable(what: str, given: DType, target: DType) -> None:
    """Refuse what is not assignable."""
    if not is_assignable(given, target):
        raise TypeError(
            f"{what} of dtype {given} does not fit a Variable of dtype {target}; "
            "convert one of them with astype"
        )


def keep_apart(
    tape: Owner, op: Op, args: Sequence[Any], values: list[Any], tracked: list[int], out: Any
) -> Any:
    """Copy what the tape needs of `values` that the user could change; return `out`, or a copy."""
    if op.is_view and type(out) is np.ndarray:
        # A small view would keep all of a large array alive, and stop it changing in place.
        unwanted = _SMALL_VIEW * out.size <= values[0].size or _is_exposed(args[0], tape)
        if unwanted and np.may_share_memory(out, values[0]):
            out = values[-1] = out.copy(order="K")
    needed: set[int] = set()
    for position in tracked:
        needed.update(op.rules[position].reads(len(args)))
    for position in needed:
        if _is_exposed(args[position], tape):
            values[position] = snapshot(values[position])
    return out


def _is_exposed(arg: Any, tape: Owner) -> bool:
    if isinstance(arg, Storage) and arg._layer is tape:
        return arg._lent
    return type(arg) not in IMMUTABLE
