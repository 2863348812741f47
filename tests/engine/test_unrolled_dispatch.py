"""The unrolled case of `Variable._intercept` against the general `_record`."""

import numpy as np
import pytest

import minigrad as mg
from tests.ops.catalog import all_ops


@pytest.mark.parametrize("op", [op for op in all_ops() if op.plain_kernel], ids=repr)
@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(invalid="ignore")
def test_both_give_the_same_value_and_gradients(op, shape, dtype):
    def outcome(route, second):
        x, y = (mg.Variable(np.full(shape, value, dtype)) for value in (0.6, 1.7))
        args = (x, second(x, y))[: op.parameters.arity]
        out = getattr(x, route)(op, args)
        out.sum().backward()
        return out.dtype, out.data, x.grad, y.grad

    seconds = [
        lambda x, y: y,
        lambda x, y: x,
        lambda x, y: y.detach(),
        lambda *_: 2,
        lambda *_: 0.3,
    ]
    for second in seconds:
        np.testing.assert_equal(outcome("_intercept", second), outcome("_record", second))
