"""The dtypes that ops accept, and the one place that promotes them and handles low precision."""

from collections.abc import Sequence
from functools import cache
from operator import is_
from typing import Any

import numpy as np
from numpy import ndarray

from minigrad.core.layers import Traced
from minigrad.kernels.types import Array, DType, as_array, new_array, plain_data

FLOAT16, FLOAT32, FLOAT64 = np.dtype("float16"), np.dtype("float32"), np.dtype("float64")
USUAL = (FLOAT32, FLOAT64)

_MASKED = [{dtype, np.dtype(bool)} for dtype in USUAL]
_KINDS = {np.dtype(code): np.dtype(code).kind for code in "?bBhHiIlLqQefdFD"}
_KIND_NAMES = {"b": "bool", "i": "integer", "f": "float", "c": "complex"}
_SCALARS = (bool, int, float, complex, np.generic)


def kind_of(dtype: DType) -> str:
    """One of "biufc", as `dtype.kind` but right for bfloat16 and float8; "" if unsupported."""
    if dtype in _KINDS:
        return _KINDS[dtype]
    if not dtype.isnative:
        return kind_of(dtype.newbyteorder("="))
    # By name, because importing ml_dtypes is slow and it may not be installed.
    return "f" if dtype.name.startswith(("bfloat16", "float8_")) else ""


def is_float(dtype: DType) -> bool:
    """Whether `dtype` is a real floating-point type, bfloat16 and float8 included."""
    return kind_of(dtype) == "f"


def is_inexact(dtype: DType) -> bool:
    """Whether `dtype` is of floats or complex numbers, which are what can have a gradient."""
    return kind_of(dtype) in ("f", "c")


def working_dtype(dtype: DType) -> DType:
    """The dtype to compute and accumulate in: float32 for narrower floats, else `dtype`."""
    return FLOAT32 if dtype.itemsize < 4 and is_float(dtype) else dtype


def cast(array: Any, dtype: DType) -> Any:
    """An array or a Variable as `dtype`, uncopied if it is that already."""
    if array.dtype is not dtype and array.dtype != dtype:
        if array.dtype.itemsize < 4 and is_float(array.dtype) and isinstance(array, np.ndarray):
            array = array.astype(FLOAT32)  # ml_dtypes has no direct cast between some of its types
        return array if array.dtype == dtype else array.astype(dtype)
    return array


def own_copy(data: Any, dtype: Any = None) -> Array:
    """A new array of the user's `data`, in C order and in NumPy's own native dtype."""
    array = new_array(plain_data(data), dtype, "C")
    if not kind_of(array.dtype):
        raise TypeError(f"Variable: dtype {array.dtype} is not supported; pass numbers or bools")
    # An unpickled dtype is equal to NumPy's but not identical, which the quick checks would miss.
    native = np.dtype(array.dtype.type)
    return array if array.dtype is native else array.astype(native)


class Accepts:
    """The kinds of dtype that an op takes, and whether it turns integers into float64.

    If it takes `masks`, an array of bools beside one of float32 or float64 is not converted.
    """

    def __init__(self, kinds: str, integers_to_float: bool = False, masks: bool = False) -> None:
        self.kinds, self.integers_to_float, self.masks = kinds, integers_to_float, masks
        self.takes_floats = "f" in kinds
        # The kinds of bool and integer that reach the kernel as they are.
        self.kept_kinds = [] if integers_to_float else [kind for kind in kinds if kind in "biu"]

    def check(self, dtype: DType) -> None:
        """Refuse a dtype of any other kind."""
        kind = kind_of(dtype)
        if not kind or kind not in self.kinds:
            raise TypeError(f"dtype {dtype} is not supported; use astype to get one of: {self}")

    def __repr__(self) -> str:
        return ", ".join(name for kind, name in _KIND_NAMES.items() if kind in self.kinds)


ANY = Accepts("biufc")
ANY_OR_MASK = Accepts("biufc", masks=True)
NUMBERS = Accepts("iufc")
REALS = Accepts("biuf")
REAL_NUMBERS = Accepts("iuf")
FLOATS = Accepts("f")
INTEGERS = Accepts("iu")
BOOLS = Accepts("b")
BITS = Accepts("biu")
AS_FLOAT = Accepts("biufc", integers_to_float=True)
AS_REAL_FLOAT = Accepts("biuf", integers_to_float=True)


@cache
def _promote(dtypes: frozenset[DType]) -> DType:
    narrow = {dtype for dtype in dtypes if working_dtype(dtype) != dtype}
    if not narrow:
        return np.result_type(*dtypes)
    # NumPy cannot promote bfloat16 or float8, so float16 stands in for them.
    result = np.result_type(FLOAT16 if len(narrow) == 1 else FLOAT32, *(dtypes - narrow))
    return narrow.pop() if result == FLOAT16 else result


def _has_integer_type(operand: Any, array: Array) -> bool:
    return isinstance(operand, np.generic | list | tuple) and array.dtype.kind in "iu"


def _common_dtype(operands: Sequence[Any], arrays: Sequence[Array]) -> DType:
    """NumPy's promotion, except that NumPy scalars and lists never widen a float array."""
    strong: set[DType] = set()
    weak: set[DType] = set()
    for operand, array in zip(operands, arrays, strict=True):
        (weak if isinstance(operand, (*_SCALARS, list, tuple)) else strong).add(array.dtype)
    if not strong:
        typed = {operand.dtype for operand in operands if isinstance(operand, np.generic)}
        strong = typed or weak
    dtype = _promote(frozenset(strong))
    if dtype.kind in "biu":
        sized = [a.dtype for o, a in zip(operands, arrays, strict=True) if _has_integer_type(o, a)]
        dtype = np.result_type(dtype, *sized)
    for kind in {kind_of(scalar) for scalar in weak}:
        if kind == "c":
            dtype = np.result_type(working_dtype(dtype), 1j)
        elif kind != "b" and kind_of(dtype) in "biu":
            dtype = np.result_type(dtype, 1.0 if kind == "f" else 1)
    return dtype


def _fits(array: Array, dtype: DType) -> bool:
    """Whether a cast would not wrap round, nor make a NaN in a float8 that has no infinity."""
    if dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, dtype):
        limits = np.iinfo(dtype)
        return limits.min <= int(array.min()) and int(array.max()) <= limits.max
    if dtype.itemsize == 1 and is_float(dtype):
        return not (np.isnan(cast(array, dtype)) & ~np.isnan(array)).any()
    return True


def comparable(x: Any, y: Any) -> tuple[Any, Any]:
    """`x` and `y`, ready for NumPy to compare although one is an array of narrow floats.

    A Python number is rounded as that array's values were, unless it lies beyond their range.
    """

    def beside(value: Any, other: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return cast(np.asarray(value), working_dtype(value.dtype))
        dtype = getattr(other, "dtype", FLOAT64)
        if working_dtype(dtype) == dtype or np.iscomplexobj(value):
            return value
        exact = np.asarray(value, FLOAT64)
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = cast(cast(exact, dtype), FLOAT64)
        return np.where(np.isfinite(rounded), rounded, exact)

    return beside(x, y), beside(y, x)


def unify(operands: Sequence[Any], accepts: Accepts, widen: bool) -> tuple[list[Array], DType]:
    """Make `operands` arrays of one dtype; return them and the dtype that the result should have.

    With `widen`, floats under 32 bits are handed over as float32, to be rounded once afterwards.
    """
    arrays: list[Any] = [x if isinstance(x, Traced) else as_array(x) for x in operands]
    for array in arrays:
        if not kind_of(array.dtype):
            accepts.check(array.dtype)  # before promotion, which would fail or hide it
    if all(map(is_, operands, arrays)):
        dtype = _promote(frozenset([array.dtype for array in arrays]))
    else:
        dtype = _common_dtype(operands, arrays)
    accepts.check(dtype)
    if accepts.integers_to_float and kind_of(dtype) in "biu":
        dtype = FLOAT64
    target = working_dtype(dtype) if widen else dtype
    for array in arrays:
        if array.dtype != target and not isinstance(array, Traced) and not _fits(array, target):
            raise ValueError(f"{array} does not fit in {target}; widen the array with astype")
    return [cast(array, target) for array in arrays], dtype


def promote(
    values: list[Any], positions: Sequence[int], accepts: Accepts, widen: bool
) -> DType | None:
    """`unify` the `values` at `positions`, in place. Returns any dtype to round a result to."""
    common = number = None
    for position in positions:  # settle the usual case quickly: one dtype, and one Python number
        value = values[position]
        if type(value) is ndarray or isinstance(value, Traced):
            if common is None:
                common = value.dtype
            elif common is not value.dtype and common != value.dtype:
                break
        elif number is None and (type(value) is float or type(value) is int):
            number = position
        elif value is not None:
            break
    else:
        if (common is FLOAT32 or common is FLOAT64) and accepts.takes_floats:
            if number is not None:
                values[number] = np.array(values[number], common)
            return None
        if (
            number is None
            and common is not None
            and common.kind in accepts.kept_kinds
            and common.isnative
        ):
            return None
    return _promote_any(values, positions, accepts, widen)


def _is_masked(operands: list[Any]) -> bool:
    found = {x.dtype for x in operands if type(x) is ndarray or isinstance(x, Traced)}
    return found in _MASKED


def _promote_any(
    values: list[Any], positions: Sequence[int], accepts: Accepts, widen: bool
) -> DType | None:
    positions = [p for p in positions if values[p] is not None]
    if not positions or (accepts.masks and _is_masked([values[p] for p in positions])):
        return None
    arrays, dtype = unify([values[p] for p in positions], accepts, widen)
    for position, array in zip(positions, arrays, strict=True):
        values[position] = array
    return dtype if widen and working_dtype(dtype) != dtype else None


def rounded(out: Any, dtype: DType) -> Any:
    """A result, or each of several, back in the narrow `dtype` if it was computed in float32."""
    if isinstance(out, tuple):
        return tuple(rounded(part, dtype) for part in out)
    return cast(out, dtype) if out.dtype == FLOAT32 else out
