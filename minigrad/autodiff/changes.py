"""The methods by which a Variable is changed, copied, shown or taken off the tape."""

from __future__ import annotations

import copy
import sys
from operator import attrgetter
from typing import Any, Self

from minigrad.array import display
from minigrad.array.operands import FAMILIAR, is_data
from minigrad.autodiff import in_place, leaks, views
from minigrad.autodiff.entry import Entry
from minigrad.autodiff.grad_slot import GradSlot
from minigrad.autodiff.owner import Owner
from minigrad.autodiff.reach import is_traced
from minigrad.autodiff.storage import Storage
from minigrad.autodiff.unrecorded import copied_out
from minigrad.core.chains import chained
from minigrad.core.frames import is_ours
from minigrad.core.layers import capturing, raw
from minigrad.core.op import Op, Tensor
from minigrad.core.state import is_recording
from minigrad.core.undo import ById
from minigrad.kernels.types import Array
from minigrad.ops import arithmetic, convert, logic, mapped_keys, products

_FIELDS = ("_layer", "_value", "_tag", "_lent", "_grad_entry", "_source", "_views")
_fields_of = attrgetter(*_FIELDS)
_HASHES = ById()  # of single integers, since a hash must never change


def _augmented(op: Op) -> Any:
    def update(self: Any, other: Any) -> Any:
        known = isinstance(other, FAMILIAR) or is_data(other)
        return in_place.update(self, op, other) if known else NotImplemented

    return update


@chained("_source")
class Changeable(Storage):
    """A value with a place on the tape, which a change in place may move."""

    __slots__ = ("_grad_entry", "_source", "_views")
    _grad_entry: Entry | None  # the entry whose slot holds `.grad`: a leaf's own, or a retained one
    _source: views.Link | str | None  # how it was made, as far as `+=` cares
    _views: views.Views | None
    _stays_a_leaf = False

    @property
    def _entry(self) -> Entry | None:
        return self._tag if type(self._tag) is Entry else None

    @property
    def _slot(self) -> GradSlot | None:
        if capturing():  # which would not otherwise learn that a gradient is used
            capturing().meet(self)
        return self._grad_entry.slot if self._grad_entry else None

    @property
    def is_leaf(self) -> bool:
        """Whether this Variable is not the result of a recorded op."""
        made_here = self._tag is not None and getattr(self._tag, "op", True) is not None
        return not (made_here or getattr(self._value, "requires_grad", False))

    def __getitem__(self, key: Any) -> Self:
        if is_recording(self._layer.level):
            return mapped_keys.get(self, key)
        return in_place.paused_pick(self, key, sys._getframe(1))

    def __setitem__(self, key: Any, values: Any) -> None:
        in_place.assign(self, key, values)

    __iadd__, __isub__ = _augmented(arithmetic.add), _augmented(arithmetic.sub)
    __imul__, __itruediv__ = _augmented(arithmetic.mul), _augmented(arithmetic.div)
    __ifloordiv__, __imod__ = _augmented(arithmetic.floor_divide), _augmented(arithmetic.remainder)
    __ipow__, __imatmul__ = _augmented(arithmetic.pow), _augmented(products.matmul)
    __iand__, __ior__ = _augmented(logic.bitwise_and), _augmented(logic.bitwise_or)
    __ixor__ = _augmented(logic.bitwise_xor)

    def _fields(self) -> tuple[Any, ...]:
        """All that a change in place can touch, for `_set_fields` to put back."""
        return _fields_of(self)

    def _set_fields(self, fields: tuple[Any, ...]) -> None:
        for name, value in zip(_FIELDS, fields, strict=True):
            setattr(self, name, value)

    def _snapshot(self) -> tuple[Any, Any]:
        """What `_restore` needs to make this Variable again what it is now."""
        # Holding the array makes a later write go to a copy, unless it is already lent out.
        contents = self._array.copy() if self._still_lent() else None
        return self._fields(), contents

    def _restore(self, snapshot: tuple[Any, Any]) -> None:
        fields, contents = snapshot
        self._set_fields(fields)
        if contents is not None:
            self._array[...] = contents

    def _differs_from(self, snapshot: tuple[Any, Any]) -> bool:
        fields, contents = snapshot
        then = fields[_FIELDS.index("_value")] if contents is None else contents
        return views.differ(self._array, raw(then))

    def _link_to(self, base: Tensor, op: Op, args: tuple[Any, ...]) -> None:
        if base.shape or not in_place.stands_for_a_scalar(base):  # NumPy copies a scalar
            views.link(self, base, op, args)

    _cut_loose = views.cut_loose

    def _writable(self) -> Array:
        link = self._source
        if type(link) is views.Link and getattr(link.shown, "base", None) is not None:
            self._source = link._replace(shown=link.shown.copy())  # which lets the base's array go
        return Storage._writable(self)  # quicker than super(), and each step calls it

    def astype(self, dtype: Any) -> Self:
        """The values converted to `dtype`. An integer or bool result is untracked."""
        return in_place.of_the_same_sort(convert.astype(self, dtype), self)

    def copy(self) -> Self:
        """A copy that is on the tape, and can be assigned to without changing this Variable."""
        return in_place.of_the_same_sort(convert.copy(self), self)

    def ravel(self: Any) -> Any:
        """The elements along one axis."""
        flat = self.reshape(-1)
        return flat if views.is_in_c_order(self) else flat.copy()

    def contiguous(self) -> Self:
        """This Variable if it is in C order, and else a copy. No op needs that."""
        return self if views.is_in_c_order(self) else convert.copy(self)

    def _take_on(self, new: Any) -> None:
        if new._layer is Owner.base and new._tag is None:  # only the numbers change
            if isinstance(self._value, Storage) and self._value.requires_grad:
                self._value = self._value if self._lent else self._value._frozen()
                return self._value._take_on(new)
            if not self._layer.hidden_axes:
                return self._put(new._value)
        if new.requires_grad:
            self._check_recorded_change()
        old, entry = self._entry, new._entry
        if entry is not None and new._layer is self._layer and entry is not old:
            if old is not None and old.op and old is self._grad_entry:  # retain_grad moves along
                entry.slot, old.slot, self._grad_entry = old.slot, None, entry
            entry.replaces = old
        self._lent &= new._layer is self._layer
        self._layer, self._tag = new._layer, new._tag
        return self._put(new._value)

    def _check_recorded_change(self) -> None:
        if self._stays_a_leaf:
            raise RuntimeError(
                "changing a Parameter in place while recording would put the change on the tape, "
                "and the Parameter would get no more gradients. Do it under `with mg.no_grad():`"
            )

    def __hash__(self) -> int:
        # To NumPy code a computed label or position is a number, and may be a key. To us it is not.
        if self._tag is not None or self.shape or self.dtype.kind not in "biu":
            return object.__hash__(self)
        if id(self) not in _HASHES:
            by_value = in_place.stands_for_a_scalar(self) and not is_ours(sys._getframe(1))
            key = self._only_element("hash()") if by_value else object.__hash__(self)  # type: ignore[attr-defined]
            _HASHES[id(self)] = _HASHES.reference(self), hash(key)
        return _HASHES[id(self)][1]

    def __float__(self) -> float:
        return float(leaks.as_number(self, "float()"))

    def __complex__(self) -> complex:
        return complex(leaks.as_number(self, "complex()"))

    def __copy__(self) -> Self:
        return self.astype(self.dtype)  # which keeps the layout, as NumPy does here

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = object.__new__(type(self))
        if not (self._layer.hidden_axes or is_traced(self)):
            twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
            return twin
        twin._set_fields(self.__copy__()._fields())  # it stands for a plain value, so stays traced
        twin.name = self.name
        return twin

    def __getstate__(self: Any) -> dict[str, Any]:
        if not self.is_leaf:
            raise RuntimeError(
                "only a leaf can be pickled or deep-copied, since the tape does not go with it; "
                "use detach(), or copy() for a copy on the same tape"
            )
        data = copied_out(self, "a pickle")
        state = {"data": data, "requires_grad": self.requires_grad, "name": self.name}
        grad = self._slot.dense() if self._slot else None
        return state | {"grad": grad, "attributes": getattr(self, "__dict__", {})}

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        Owner.variable.__init__(self, state["data"], state["requires_grad"], name=state["name"])
        self.grad = state["grad"]
        for attribute, value in state["attributes"].items():
            setattr(self, attribute, value)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self, self._slot.value if self._slot else None)
