"""The dtypes that ops accept, and the one place that promotes them and handles low precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.kernels.types import Array, DType

FLOAT16, FLOAT32, FLOAT64 = np.dtype("float16"), np.dtype("float32"), np.dtype("float64")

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


def working_dtype(dtype: DType) -> DType:
    """The dtype to compute and accumulate in: float32 for narrower floats, else `dtype`."""
    return FLOAT32 if dtype.itemsize < 4 and is_float(dtype) else dtype


def cast(array: Array, dtype: DType) -> Array:
    """`array` as `dtype`, uncopied if it is that already."""
    if array.dtype is not dtype and array.dtype != dtype:
        # ml_dtypes has no direct cast between some of its types; float32 holds them all.
        array = array.astype(working_dtype(array.dtype), copy=False).astype(dtype, copy=False)
    return array


@dataclass(frozen=True)
class Accepts:
    """The kinds of dtype that an op takes, and whether it turns integers into float64."""

    kinds: str
    integers_to_float: bool = False

    def check(self, dtype: DType) -> None:
        """Refuse a dtype of any other kind."""
        kind = kind_of(dtype)
        if not kind or kind not in self.kinds:
            raise TypeError(f"dtype {dtype} is not supported; use astype to get one of: {self}")

    def __str__(self) -> str:
        return ", ".join(name for kind, name in _KIND_NAMES.items() if kind in self.kinds)


ANY = Accepts("biufc")
NUMBERS = Accepts("iufc")
REALS = Accepts("biuf")
REAL_NUMBERS = Accepts("iuf")
FLOATS = Accepts("f")
INTEGERS = Accepts("iu")
BOOLS = Accepts("b")
BITS = Accepts("biu")
AS_FLOAT = Accepts("biufc", integers_to_float=True)
AS_REAL_FLOAT = Accepts("biuf", integers_to_float=True)


def _promote(dtypes: set[DType]) -> DType:
    narrow = {dtype for dtype in dtypes if working_dtype(dtype) != dtype}
    if not narrow:
        return np.result_type(*dtypes)
    # NumPy cannot promote bfloat16 or float8, so float16 stands in for them.
    result = np.result_type(FLOAT16 if len(narrow) == 1 else FLOAT32, *(dtypes - narrow))
    return narrow.pop() if result == FLOAT16 else result


def _common_dtype(operands: Sequence[Any], arrays: Sequence[Array]) -> DType:
    """NumPy's promotion, except that scalars and lists never widen a float array."""
    strong: set[DType] = set()
    weak: set[DType] = set()
    for operand, array in zip(operands, arrays, strict=True):
        (weak if isinstance(operand, (*_SCALARS, list, tuple)) else strong).add(array.dtype)
    if not strong:
        typed = {operand.dtype for operand in operands if isinstance(operand, np.generic)}
        strong = typed or weak
    dtype = _promote(strong)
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
    if any(isinstance(operand, np.ndarray) and hasattr(operand, "mask") for operand in operands):
        raise TypeError("a masked array's mask would be ignored; use .filled(), or where")
    arrays = [np.asarray(operand) for operand in operands]
    for array in arrays:
        if not kind_of(array.dtype):
            accepts.check(array.dtype)  # before promotion, which would fail or hide it
    dtype = _common_dtype(operands, arrays)
    accepts.check(dtype)
    if accepts.integers_to_float and kind_of(dtype) in "biu":
        dtype = FLOAT64
    target = working_dtype(dtype) if widen else dtype
    for array in arrays:
        if array.dtype != target and not _fits(array, target):
            raise ValueError(f"{array} does not fit in {target}; widen the array with astype")
    return [cast(array, target) for array in arrays], dtype
