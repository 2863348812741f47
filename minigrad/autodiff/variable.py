"""Variable: an array whose ops are recorded on a tape."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy import ndarray

from minigrad.autodiff import display, numpy_protocols, recording
from minigrad.autodiff.backward import BackwardPass
from minigrad.autodiff.in_place import InPlace
from minigrad.autodiff.storage import Storage
from minigrad.core import dtypes
from minigrad.core.dtypes import FLOAT32, FLOAT64
from minigrad.core.entry import Edge, Entry, new_entry, next_number, tape_behind
from minigrad.core.errors import ComplexGradientError
from minigrad.core.events import Call, user_line
from minigrad.core.op import Op
from minigrad.core.ownership import IMMUTABLE, snapshot
from minigrad.core.state import RECORDING, Mode, current_mode, using
from minigrad.kernels.types import Array
from minigrad.ops import products


class Variable(InPlace):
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
        requires_grad: bool | None = None,
        dtype: Any = None,
        name: str | None = None,
    ) -> None:
        array = np.array(data, dtype, order="C")
        if not dtypes.kind_of(array.dtype):
            raise TypeError(
                f"Variable: dtype {array.dtype} is not supported; pass numbers or bools"
            )
        self._array = array.astype(array.dtype.newbyteorder("="), copy=False)
        self._entry = self._grad_entry = None
        self._lent = self._is_view = False
        self.name = name
        self.requires_grad = dtypes.is_float(self.dtype) if requires_grad is None else requires_grad

    def _intercept(self, op: Op, args: tuple[Any, ...]) -> Any:
        """`_record`, with its commonest case unrolled: `x * y`, `x + 1` or `exp(x)` on floats.

        On small arrays the bookkeeping outweighs the arithmetic. Read `_record` for what it means.
        """
        kernel, x, left = op.plain_kernel, self._array, self._entry
        dtype = x.dtype
        if (
            kernel is None
            or left is None
            or self._lent
            or self is not args[0]
            or (dtype is not FLOAT32 and dtype is not FLOAT64)
            or current_mode() is not RECORDING
        ):
            return self._record(op, args)
        y, right = args[-1], None
        if isinstance(y, Storage) and y._array.dtype is dtype and not y._lent:
            right, y = y._entry, y._array
        elif type(y) is float or (type(y) is int and abs(y) < 2**63):
            y = np.array(y, dtype)
        else:
            return self._record(op, args)
        unary = len(args) == 1
        try:
            out = kernel(x) if unary else kernel(x, y)
        except (ValueError, ArithmeticError):
            return self._record(op, args)  # which fails too, with a full message
        if type(out) is not ndarray:
            out = np.asarray(out)

        values, rule = (x, y, out), op.rules[0]
        result, entry = _allocate(Variable), Entry()
        if unary or right is None:
            entry.edges = [(left, rule, rule.pick(values))]
        else:
            other = op.rules[1]
            entry.edges = [(left, rule, rule.pick(values)), (right, other, other.pick(values))]
        entry.op, entry.shape, entry.dtype = op, out.shape, dtype
        entry.number, entry.slot = next_number(), None
        result._array, result._entry = out, entry
        result._lent = result._is_view = False
        result._grad_entry = result.name = None
        return result

    def _record(self, op: Op, args: tuple[Any, ...]) -> Any:
        """Run `op` on the arrays inside `args`, and record it if any of them is tracked."""
        mode = current_mode()
        if mode.observers:
            return self._observed(op, args, mode)

        values = list(args)
        parents = []
        writable = []  # the arguments that the user could change before backward
        for position, arg in enumerate(args):
            if isinstance(arg, Storage):
                if arg._lent and arg._still_lent():
                    writable.append(position)
                values[position] = arg._array
                if arg._entry is not None:
                    parents.append((arg._entry, op.rules[position]))
            elif type(arg) not in IMMUTABLE:
                writable.append(position)

        out = op.run(values)

        is_view = False
        if op.exact or out.base is not None:
            out, is_view = recording.part_from_inputs(out, values, writable)
        entry = None
        if parents and mode.recording and op.differentiable:
            if writable:
                recording.protect_saved(values, writable, parents)
            edges = []
            for parent, rule in parents:
                edges.append((parent, rule, rule.pick(values)))
            if out.dtype is FLOAT32 or out.dtype is FLOAT64:
                entry = new_entry(op, edges, out.shape, out.dtype)
            else:
                entry = recording.entry_of_other_dtype(op, edges, out)
        result = lift(out, entry)
        result._is_view = is_view
        return result

    def _observed(self, op: Op, args: tuple[Any, ...], mode: Mode) -> Variable:
        for observer in mode.observers:
            args = observer.rewrite(op, args)
        values = tuple(a._frozen() if isinstance(a, Storage) else snapshot(a) for a in args)
        with using(Mode(mode.recording, (), mode.exit_listeners)):
            started = perf_counter()
            result: Variable = self._record(op, args)
            seconds = perf_counter() - started
        entry = result._entry
        edges = (entry.edges if entry else None) or []
        call = Call(op, args, values, result, result._array, entry, edges, user_line(), seconds)
        for observer in mode.observers:
            observer.on_call(call)
        return result

    # Backward

    def detach(self) -> Variable:
        """The same values, untracked."""
        self._leave_tape(".detach()")
        return lift(self._frozen(), None)

    def backward(self, grad: Any = None, retain_graph: bool = False) -> None:
        """Add the gradient of this value to `.grad` of every leaf behind it, and free the tape.

        `grad` is the gradient of this value itself; it is needed unless there is only one element.
        """
        backward_pass = self._backward_pass(grad)
        backward_pass.run()
        backward_pass.commit(retain_graph)

    def _backward_pass(
        self, grad: Any = None, kept: Mapping[Entry, list[Edge]] | None = None
    ) -> BackwardPass:
        root = self._root("backward")
        return BackwardPass(tape_behind([root], kept=kept), {root: self._seed("backward", grad)})

    def _root(self, caller: str) -> Entry:
        if self.dtype.kind == "c":
            raise ComplexGradientError(caller)
        if self._entry is None:
            raise RuntimeError(
                f"{caller}: this Variable is not tracked. It was made under no_grad, or only from "
                "untracked values (integers, complex numbers, detach(), .data, requires_grad=False)"
            )
        return self._entry

    def _seed(self, caller: str, grad: Any) -> Array:
        dtype = dtypes.working_dtype(self.dtype)
        if grad is None:
            if self.size != 1:
                raise ValueError(
                    f"{caller}: the value has shape {self.shape}, not one element. "
                    "Reduce it with sum() or mean(), or pass backward a grad of that shape"
                )
            return np.array(1, dtype, ndmin=self.ndim)
        return lift(np.empty(self.shape, dtype), None)._conformed(f"{caller}: grad", grad)

    # Python's and NumPy's protocols

    def dot(self, other: Any) -> Self:
        """The product that `np.dot` gives."""
        return products.dot(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Any, types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        return numpy_protocols.call_function(function, args, kwargs)

    def __copy__(self) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        if not self.is_leaf:
            raise RuntimeError(
                "only a leaf can be pickled or deep-copied, since the tape does not go with it; "
                "use detach(), or copy() for a copy on the same tape"
            )
        state = {"data": self._array, "requires_grad": self.requires_grad, "name": self.name}
        return state | {"grad": self.grad, "attributes": getattr(self, "__dict__", {})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Variable.__init__(self, state["data"], state["requires_grad"], name=state["name"])
        self.grad = state["grad"]
        for attribute, value in state["attributes"].items():
            setattr(self, attribute, value)

    def __repr__(self) -> str:
        return display.as_text(type(self).__name__, self._array, self._entry, self.name)

    def _repr_html_(self) -> str:
        gradient = self._slot.value if self._slot else None
        return display.as_html(type(self).__name__, self._array, self._entry, self.name, gradient)


_allocate = object.__new__


def lift(array: Array, entry: Entry | None) -> Variable:
    """A Variable around `array`, which nobody may write to, standing at `entry` on the tape."""
    variable = _allocate(Variable)
    variable._array, variable._entry = array, entry
    variable._lent = variable._is_view = False
    variable._grad_entry = variable.name = None
    return variable
