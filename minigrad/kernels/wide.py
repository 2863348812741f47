"""Floats whose exponent has no limit, for products that leave the range on their way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.kernels.reduce import NOTICES_OVERFLOW
from minigrad.kernels.types import Array, Shape

_EXPONENT_OF_ZERO = -(2**60)  # below all others, so that a zero never sets the scale of a sum


@dataclass(frozen=True)
class Wide:
    """The array mantissa · 2^exponent. It can be sliced, multiplied and added."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(values: Any, exponent: Any = 0) -> Wide:
        """values · 2^exponent, with the mantissa brought between 0.5 and 1."""
        mantissa, carry = np.frexp(values)
        exponent = np.add(exponent, carry, dtype=np.int64)
        return Wide(mantissa, np.where(mantissa == 0, _EXPONENT_OF_ZERO, exponent))

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.mantissa.shape

    def copy(self) -> Wide:
        """A copy that shares no memory."""
        return Wide(self.mantissa.copy(), self.exponent.copy())

    def rounded(self, unit: Any = 0) -> Array:
        """The nearest ordinary floats, counted in units of 2^unit."""
        exponent = np.clip(self.exponent - unit, -(2**16), 2**16).astype(np.int32)
        return np.ldexp(self.mantissa, exponent)

    def __getitem__(self, key: Any) -> Wide:
        return Wide(self.mantissa[key], self.exponent[key])

    def __setitem__(self, key: Any, values: Wide | float) -> None:
        wide = values if isinstance(values, Wide) else Wide.of(values)
        self.mantissa[key], self.exponent[key] = wide.mantissa, wide.exponent

    def __mul__(self, other: Wide) -> Wide:
        return Wide.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __add__(self, other: Wide) -> Wide:
        unit = np.maximum(self.exponent, other.exponent)
        return Wide.of(self.rounded(unit) + other.rounded(unit), unit)


def with_room(compute: Callable[..., Any], *arrays: Array) -> Array:
    """`compute(*arrays)`, redone on `Wide` arrays if any step may have left the range."""
    try:
        if NOTICES_OVERFLOW:
            with np.errstate(over="raise", under="raise", invalid="ignore"):
                return compute(*arrays)
    except FloatingPointError:
        pass  # retrying in here would keep the first attempt's arrays alive
    with np.errstate(all="ignore"):
        return compute(*map(Wide.of, arrays)).rounded()
