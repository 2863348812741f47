"""The stand-in for arrays and floats in a rehearsal.

It acts as the array that it holds, but each thing that is done to it becomes a step of the program,
and its numbers cannot be read. So no value can slip into a program unnoticed, as a constant.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from minigrad.compiler.program import Method, Value
from minigrad.core.layers import Traced
from minigrad.kernels.types import Symbol
from minigrad.ops.sparse import Patches

_OUTLINE = {"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags"}
_ATTRIBUTES = {"T", "mT", "real", "imag"}
_BLIND = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
_FILLED = {np.zeros_like, np.ones_like, np.empty_like, np.full_like}
_OPERATORS: dict[Any, Any] = {np.add: operator.add, np.subtract: operator.sub}
_OPERATORS |= {np.multiply: operator.mul, np.divide: operator.truediv, np.matmul: operator.matmul}
_READ_CURE = "Return the value and read it outside, or choose with mg.where in place of `if`"


def _operator(function: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: StandIn, *others: Any) -> Any:
        if others and isinstance(others[0], Traced | Patches):
            return NotImplemented
        return self._capture.record(function, *((*others, self) if reflected else (self, *others)))

    return method


def _operators(function: Callable[..., Any]) -> tuple[Any, Any, Any]:
    plain = _operator(function)

    def in_place(self: StandIn, other: Any) -> Any:
        new = plain(self, other)
        if not self._value.is_array:
            return new
        if new is NotImplemented or new.shape != self.shape:
            raise ValueError("the result does not fit in place")
        new = new.as_array()  # NumPy gives a scalar for no axes
        self.become(new if new.dtype == self.dtype else new.astype(self.dtype, casting="same_kind"))
        return self

    return plain, _operator(function, True), in_place


def _reader(function: Callable[..., Any], way_out: str) -> Any:
    return lambda self, *args: function(self.read(way_out), *args)


class StandIn(Symbol):
    """A `Value` of the program that is being captured, with the numbers that it has this time."""

    __slots__ = ("__weakref__", "_capture", "_is_shared", "_sample", "_value")
    __hash__ = _reader(hash, "hash()")

    def __init__(self, capture: Any, value: Value, sample: Any, is_shared: bool = False) -> None:
        self._capture, self._value, self._sample = capture, value, sample
        self._is_shared = is_shared  # whether a change in place would have to show elsewhere

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance(x, np.ndarray)` takes the usual branch
        return self._value.kind

    def read(self, way_out: str) -> Any:
        """The numbers. If float arguments decide them, the program is for those floats alone."""
        if self._capture.is_current:
            if self._value.floats is None and way_out in ("np.asarray()", "an index"):
                self._capture.refuse(
                    "hands a value to NumPy or Python, through np.asarray or as an index",
                    "Convert arrays before the call, and index an outside array with mg.take",
                )
            if self._value.floats is None:
                self._capture.refuse(f"reads a value through {way_out}", _READ_CURE)
            self._capture.fixed |= self._value.floats
        return self._sample

    def become(self, new: StandIn) -> None:
        """Change in place."""
        if self._is_shared or not self._capture.is_current:
            self._capture.refuse(
                "changes in place a NumPy array that something else can see",
                "Make a new array, or keep the values in a Variable",
            )
        self._value, self._sample = new._value, new._sample

    def as_array(self) -> Any:
        return self if self._value.is_array else self._capture.record(np.asarray, self)

    def astype(self, dtype: Any, order: str = "K", **options: Any) -> Any:
        """As NumPy's. A copy costs a program nothing, since its values never change."""
        sample = self._sample
        if self._value.is_array and sample.dtype == dtype and order != "F":
            is_kept = order == "K" and np.empty_like(sample).strides == sample.strides
            if is_kept or sample.flags.c_contiguous:
                return self if options.get("copy") is False else self.__copy__()
        options |= {} if order == "K" else {"order": order}
        return self._capture.record(Method("astype"), self, np.dtype(dtype), **options)

    def copy(self, order: str = "C") -> Any:
        """As NumPy's."""
        return self.astype(self.dtype, order)

    def __copy__(self) -> StandIn:
        return StandIn(self._capture, self._value, self._sample)

    def __deepcopy__(self, memo: Any) -> StandIn:
        return self.__copy__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._sample, name)
        if name in _OUTLINE:
            return found
        if name in _ATTRIBUTES:
            return self._capture.record(getattr, self, name)
        if callable(found) and name not in ("item", "tolist", "tobytes", "tofile", "dump"):
            return partial(self._capture.record, Method(name), self)
        return getattr(self.read(f".{name}"), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if any(isinstance(arg, Traced) for arg in args):
            return NotImplemented
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if not options and any(isinstance(arg, np.ndarray) for arg in args):
            function = _OPERATORS.get(function, function)  # which is what called it, most likely
        if method == "at" or "out" in options:
            self._capture.refuse("writes into a NumPy array", "Write x = x + y for x += y")
        return self._capture.record(function, *args, **options)

    def __array_function__(
        self, function: Any, types: Collection[type], args: Any, options: dict[str, Any]
    ) -> Any:
        if any(issubclass(kind, Traced) for kind in types):
            return NotImplemented
        if function in _BLIND or (function in _FILLED and StandIn not in map(type, args[1:])):
            first = args[0]._sample if type(args[0]) is StandIn else args[0]
            return function(first, *args[1:], **options)
        if function in (np.shares_memory, np.may_share_memory):
            return function(*[arg._sample if type(arg) is StandIn else arg for arg in args])
        return self._capture.record(function, *args, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.read("np.asarray()"), dtype)

    def __len__(self) -> int:
        return len(self._sample)

    def __iter__(self) -> Iterator[Any]:
        return iter([self[row] for row in range(len(self))])

    def __getitem__(self, key: Any) -> Any:
        return self._capture.record(operator.getitem, self, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        self.become(self._capture.record(assigned, self, key, values))

    __add__, __radd__, __iadd__ = _operators(operator.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub)
    __mul__, __rmul__, __imul__ = _operators(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _operators(operator.matmul)
    __and__, __rand__, __iand__ = _operators(operator.and_)
    __or__, __ror__, __ior__ = _operators(operator.or_)
    __xor__, __rxor__, __ixor__ = _operators(operator.xor)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __neg__, __pos__ = _operator(operator.neg), _operator(operator.pos)
    __abs__, __invert__ = _operator(operator.abs), _operator(operator.invert)

    __bool__, __float__ = _reader(bool, "bool()"), _reader(float, "float()")
    __int__, __complex__ = _reader(int, "int()"), _reader(complex, "complex()")
    __index__, __round__ = _reader(operator.index, "an index"), _reader(round, "round()")
    __format__, __str__ = _reader(format, "formatting"), _reader(str, "formatting")
    __repr__, __contains__ = _reader(repr, "formatting"), _reader(operator.contains, "`in`")


def assigned(array: Any, key: Any, values: Any) -> Any:
    """A copy of `array` after `array[key] = values`."""
    array = array.copy()
    array[key] = values
    return array
