"""What Python and NumPy ask of an array, and the methods that are more than one op."""

import builtins
import math
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Self, Unpack

import numpy as np

from minigrad.array import habits, plotting
from minigrad.core import bytecode, spellings
from minigrad.core.errors import warn
from minigrad.core.layers import read
from minigrad.core.state import is_recording
from minigrad.kernels.types import Array
from minigrad.ops import arithmetic, complex_parts, logic, products, reductions, shape
from minigrad.ops.index import find


class ArrayLike(habits.Habits):
    """Sizes, indexing and conversions. Every way out goes through the layers' `read`."""

    __slots__ = ()

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._value.ndim - self._layer.hidden_axes

    @property
    def size(self) -> habits.Size:
        """The number of elements. `size(0)` is `shape[0]`."""
        size = habits.Size(math.prod(shape := self.shape))
        size.shape = shape
        return size

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d Variable has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))  # type: ignore[index]

    def __contains__(self, value: Any) -> builtins.bool:
        return bool(reductions.any(logic.equal(self, value)))

    # Rearranging

    @property
    def T(self) -> Self:
        """The axes reversed."""
        return shape.transpose(self, None)

    @property
    def mT(self) -> Self:
        """The last two axes exchanged."""
        return shape.swapaxes(self, -1, -2)

    def reshape(self, *sizes: int | Sequence[int]) -> Self:
        """See `mg.reshape`."""
        return shape.reshape(self, habits.sizes(sizes))

    def transpose(self, *axes: int | Sequence[int] | None) -> Self:
        """See `mg.transpose`. On three or more axes, two numbers exchange those, as in PyTorch."""
        if len(axes) == 2:
            return habits.two_axes(self, *axes)  # type: ignore[arg-type]
        return shape.transpose(self, habits.sizes(axes) if axes else None)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        """A copy with the axes from `start_dim` to `end_dim`, by default all, made one."""
        habits.check_write_is_kept(".flatten()", "Assign into the Variable itself")
        return habits.merged(self, start_dim, end_dim).copy()

    def sort(
        self, axis: int = -1, descending: builtins.bool = False, **others: Unpack[spellings.Words]
    ) -> Self:
        """See `mg.sort`. Unlike an array, the Variable stays as it is."""
        op, args = find("sort"), (self, axis, descending)
        out = spellings.call(op, args, others) if others else op(*args)
        if bytecode.verdict(bytecode.is_discarded, sys._getframe(1)):
            warn(".sort() gives a sorted copy, which is not used here. Write x = x.sort()")
        return out

    def conj(self) -> Self:
        """See `mg.conj`. A real Variable is its own conjugate, as an array is."""
        return complex_parts.conj(self) if self.dtype.kind == "c" else habits.itself(self)

    conjugate = conj

    # These name an argument otherwise than their functions do.

    def broadcast_to(self, sizes: Sequence[int]) -> Self:
        """See `mg.broadcast_to`."""
        return shape.broadcast_to(self, sizes)

    def pow(self, exponent: Any) -> Self:
        """See `mg.pow`."""
        return arithmetic.pow(self, exponent)

    def matmul(self, other: Any) -> Self:
        """See `mg.matmul`."""
        return products.matmul(self, other)

    def dot(self, other: Any) -> Self:
        """The product that `np.dot` gives."""
        return products.dot(self, other)

    def clip(self, min: Any = None, max: Any = None) -> Self:
        """`np.clip`."""
        return np.clip(self, min, max)  # type: ignore[return-value]

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        """`np.trace`."""
        return np.trace(self, offset, axis1, axis2)

    # Ways out

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._only_element(".item()")

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return read(self, ".tolist()").tolist()

    def __int__(self) -> int:
        return int(self._only_element("int()"))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"a Variable of {self.dtype} {self.shape} is not one integer")
        return int(read(self, "using it as a Python index"))

    def __bool__(self) -> builtins.bool:
        if self.size != 1:
            raise ValueError(
                f"a Variable of shape {self.shape} has no one truth; use any() or all()"
            )
        return bool(read(self, "bool()").item())

    def __format__(self, spec: str) -> str:
        return format(self._only_element("formatting"), spec) if spec else str(self)

    def __array__(self: Any, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        # For `sparse @ self`, SciPy defers to `__rmatmul__` only if it finds no array here.
        caller = sys._getframe(1)
        above = caller.f_code.co_name.endswith("mul_dispatch") and caller.f_back
        if above and above.f_code.co_name == "__matmul__":
            return np.array(None)
        if self.requires_grad and is_recording(self._layer.level) and not plotting.is_drawing():
            self._layer.read(self, "np.asarray()")  # a mapped value has a better message
            raise TypeError(
                "converting a tracked Variable to a NumPy array would take it off the tape and "
                "lose its gradient. Use minigrad's functions (mg.stack for a list, @ for dot), "
                "or leave the tape on purpose with .data or .detach(), or for a loss, .item()"
            )
        if copy is False:
            return np.asarray(self.data, dtype, copy=False)
        return np.array(read(self, "np.asarray()"), dtype)

    def _only_element(self, way_out: str) -> Any:
        if math.prod(self.shape) != 1:
            raise ValueError(f"{way_out} needs one element, not shape {self.shape}; use .data")
        return read(self, way_out).item()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from minigrad.array.numpy_protocols import call_ufunc  # here, as it loads most of the ops

        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Any, types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        from minigrad.array.numpy_protocols import call_function

        return call_function(function, types, args, kwargs)
