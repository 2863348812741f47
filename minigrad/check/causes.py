"""From a wrong gradient and the right one to the sort of mistake, if it is a familiar one."""

import re
from typing import Any

import numpy as np

from minigrad.kernels.types import Array, Shape

LOST_REPEATS = (
    "repeated indices are mishandled. `out[index] = g` and `out[index] += g` lose all but one of "
    "them; scatter_add, select_add and np.add.at keep them"
)
LOST_SUM = "some terms are missing. An input that is used more than once gets the sum of its shares"
UNFAMILIAR = "the formula is wrong, in no familiar way"


def index_arrays(value: Any) -> list[Array]:
    """The arrays and lists of several integers in `value`."""
    if isinstance(value, tuple):
        return [index for part in value for index in index_arrays(part)]
    if isinstance(value, list) and all(isinstance(item, int | np.integer) for item in value):
        value = np.array(value)
    is_integer = re.search(r"\bu?int\d", str(getattr(value, "dtype", "")))  # in any library
    return [np.asarray(value)] if is_integer and np.asarray(value).size > 1 else []


def has_repeats(arguments: Any) -> bool:
    """Whether an index among `arguments` has an entry twice."""
    return any(np.unique(index).size < index.size for index in index_arrays(tuple(arguments)))


def of_shape(given: Shape, wanted: Shape) -> str:
    """Why a gradient might have the shape `given`."""
    fact = f"its shape is {given}, and should be {wanted}"
    if sorted(given) == sorted(wanted):
        return f"{fact}: a transpose is missing, or one too many"
    if np.prod(given) == np.prod(wanted):
        return f"{fact}: a reshape is missing, or keepdims is wrong"
    padded = (1,) * (len(given) - len(wanted)) + wanted
    if len(given) >= len(wanted) and all(w in (1, g) for g, w in zip(given, padded, strict=True)):
        axes = [str(axis) for axis, size in enumerate(padded) if size != given[axis]]
        return (
            f"{fact}: the input was broadcast, so a sum over axis {' and '.join(axes)} is missing"
        )
    return fact


def of_numbers(given: Array, right: Array, precision: float, repeats: bool) -> str | None:
    """Why the flat derivatives `given` might differ from those that are `right`."""
    if not np.isfinite(given).all():
        return "the rule gives NaN or an infinity where the slope is finite; does it divide by 0?"
    if not given.any():
        return "the rule returns zero"

    def close(a: Array, b: Array) -> Array:
        return np.abs(a - b) <= precision * np.abs(right).max()

    factor = float(given @ right / (right @ right)) if right.any() else 0.0
    if factor and close(given / factor, right).all() and abs(factor - 1) > precision:
        if abs(factor + 1) < precision:
            return "the sign is wrong"
        digits = 6 if precision <= 1e-4 else 4
        return f"a constant factor: the rule gives {factor:.{digits}g} times the right value"
    if close(np.sort(given), np.sort(right)).all() and not close(given, right).all():
        return "the right numbers are in the wrong places: a transpose, or axes mixed up"
    return LOST_REPEATS if repeats else None


def are_lost(given: Array, right: Array, precision: float) -> bool:
    """Whether each of the derivatives `given` is either right or missing."""
    return bool(((given == 0) | (abs(given - right) <= precision * abs(right).max())).all())
