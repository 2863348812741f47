"""Reading and writing single elements along one axis. gather and scatter_add undo each other.

`index` has the rank of `x` and its size on every other axis. `values` has the shape of `index`,
or is a scalar.
"""

from typing import Any

import numpy as np
from numpy import zeros

from minigrad.core import dtypes
from minigrad.core.op import Op
from minigrad.kernels import gather as reading
from minigrad.kernels import scatter as writing
from minigrad.kernels.addressing import check_element_shapes
from minigrad.kernels.types import Array
from minigrad.ops.traits import accumulate, contest, move
from minigrad.ops.writes import check_values, contest_shares, winners_share


def _write(x: Array, axis: int, index: Any, values: Array, combine: np.ufunc | None) -> Array:
    axis, index = check_element_shapes(x.shape, axis, index)
    values = check_values(values, index.shape)
    return writing.elements(combine, x, axis, index, values)


@move
def gather(x: Array, axis: int, index: Any) -> Array:
    """Pick elements along `axis`: for axis 1, out[i, j] = x[i, index[i, j]].

    >>> mg.gather(np.array([[1, 2], [3, 4]]), 1, [[0, 0], [1, 0]])
    array([[1, 1],
           [4, 3]])
    """
    return reading.elements(x, *check_element_shapes(x.shape, axis, index))


gather.backward(
    x=lambda g, x_shape, axis, index: scatter_add(zeros(x_shape, g.dtype), axis, index, g)
)


@accumulate
def scatter_add(x: Array, axis: int, index: Any, values: Array) -> Array:
    """`x` with `values` added along `axis`: for axis 1, out[i, index[i, j]] += values[i, j]."""
    return _write(x, axis, index, values, np.add)


scatter_add.backward(x=lambda g: g, values=lambda g, axis, index: gather(g, axis, index))


@move
def scatter(x: Array, axis: int, index: Any, values: Array) -> Array:
    """`x` with `values` written along `axis`. The last of repeats wins, and gets the gradient."""
    return _write(x, axis, index, values, None)


scatter.backward(
    x=lambda g, axis, index: scatter(g, axis, index, 0),
    values=lambda g, axis, index: winners_share(g, scatter, gather, axis, index),
)


@contest
def scatter_max(x: Array, axis: int, index: Any, values: Array) -> Array:
    """The maximum of each element of `x` and the `values` sent to it. Ties share the gradient."""
    return _write(x, axis, index, values, np.maximum)


@contest
def scatter_min(x: Array, axis: int, index: Any, values: Array) -> Array:
    """The minimum of each element of `x` and the `values` sent to it. Ties share the gradient."""
    return _write(x, axis, index, values, np.minimum)


for _extreme in (scatter_max, scatter_min):
    _extreme.backward(
        x=lambda g, x, axis, index, values, out: contest_shares(
            g, x, values, out, gather, scatter_add, axis, index
        )[0],
        values=lambda g, x, axis, index, values, out: contest_shares(
            g, x, values, out, gather, scatter_add, axis, index
        )[1],
    )


@Op.declare(accepts=dtypes.BOOLS)
def scatter_or(x: Array, axis: int, index: Any, values: Array) -> Array:
    """The logical or of each element of the bool `x` and the `values` sent to it."""
    return _write(x, axis, index, values, np.logical_or)


scatter_or.not_differentiable("x", "values")
