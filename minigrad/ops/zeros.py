"""The zeros that the rule of a read adds its gradient into."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.op import Interceptor, Op
from minigrad.kernels.patches import Patches
from minigrad.kernels.types import Array, DType, Shape

# Takes the shape and an op's other arguments; returns None if the sum is better made dense.
PatchMaker: TypeAlias = Callable[..., Patches | None]


def zeros(shape: Shape, dtype: DType) -> Array:
    """An array of zeros."""
    return np.zeros(shape, dtype)


class SparseZeros(Interceptor):
    """Zeros that are never allocated, if the op that adds into them has a patch maker.

    This is why a lookup in a large table costs only what it reads.
    """

    __slots__ = ("dtype", "shape")
    patch_makers: dict[Op, PatchMaker] = {}  # noqa: RUF012

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype

    def _intercept(self, op: Op, args: tuple[Any, ...]) -> Any:
        if not isinstance(args[-1], Interceptor):  # a gradient that is being recorded stays dense
            patches = self.patch_makers[op](self.shape, *args[1:])
            if patches is not None:
                return patches
        return op(zeros(self.shape, self.dtype), *args[1:])
