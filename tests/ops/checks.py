"""Comparing results, and finding derivatives both by backward and by finite differences."""

from functools import lru_cache

import numpy as np
import pytest

import minigrad as mg
from tests.ops.samples import ROWS


def rows(keep=lambda row: True, complex_too=False):
    """Run a test once for each row of the table that `keep` is true of."""
    kept = [row for row in ROWS if keep(row) and (row.is_real or complex_too)]
    return pytest.mark.parametrize("row", kept, ids=repr)


def results(out):
    """The one or several results of an op, as a list."""
    return list(out) if isinstance(out, tuple | list) else [out]


def plain(value):
    return value.data if isinstance(value, mg.Variable) else np.asarray(value)


def expected(row, sample, inputs=None):
    """The reference's results. It may overflow or meet a NaN on its way."""
    with np.errstate(all="ignore"):
        out = sample.call(row.reference, sample.inputs if inputs is None else inputs)
    return [np.asarray(result) for result in results(out)]


def _comparable(array):
    return array.astype(np.float32) if array.dtype.name.startswith(("bf", "float8")) else array


def assert_close(actual, desired, rtol=1e-12, atol=1e-12, note=""):
    """The same shape and nearly the same values, with NaN equal to NaN."""
    actual, desired = _comparable(plain(actual)), _comparable(plain(desired))
    assert actual.shape == desired.shape, note
    if not np.array_equal(actual, desired):
        np.testing.assert_allclose(actual, desired, rtol, atol, err_msg=str(note))


def assert_same(actual, desired, note=""):
    """The same dtype, shape and values."""
    actual, desired = plain(actual), plain(desired)
    assert (actual.dtype, actual.shape) == (desired.dtype, desired.shape), note
    if not np.array_equal(actual, desired):
        np.testing.assert_array_equal(_comparable(actual), _comparable(desired), str(note))


def weights(shape, seed=0):
    """A gradient for a result of `shape`. It is uneven, and exact in every float dtype."""
    return _weights(np.broadcast_shapes(shape), seed).copy()


@lru_cache(256)
def _weights(shape, seed):
    choices = [-1.5, -1, -0.75, -0.5, 0.5, 0.75, 1, 1.25, 1.5]
    return np.asarray(np.random.default_rng(seed).choice(choices, shape))


def gradients(f, *inputs, g=None):
    """The gradient of `sum(g * f(*inputs))` for each input, by backward. `g` is 1 by default."""
    variables = [mg.Variable(x) for x in inputs]
    out = f(*variables)
    out.backward(np.ones(out.shape) if g is None else g)
    return [np.zeros(v.shape, v.dtype) if v.grad is None else v.grad for v in variables]


def gradient(f, x):
    """The gradient of `sum(f(x))`."""
    return gradients(f, x)[0]


def finite_differences(f, inputs, step=1e-6):
    """The gradient of the scalar `f(*inputs)` for each input, by central differences."""
    inputs = [np.array(x) for x in inputs]
    slopes = [np.empty(x.shape) for x in inputs]
    for x, slope in zip(inputs, slopes, strict=True):
        for at in np.ndindex(x.shape):
            middle = x[at]
            x[at] = middle + step
            above = f(*inputs)
            x[at] = middle - step
            slope[at] = (above - f(*inputs)) / (2 * step)
            x[at] = middle
    return slopes
