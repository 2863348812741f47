"""Random programs, in shapes and layouts that reach each kind of native loop, against plain."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import minigrad as mg
from tests.ops.checks import assert_close

quick = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
SIZES = [1, 2, 3, 7, 8, 17, 33, 70]


def assigned(x, y, axis):
    x = x * 1
    x[(*[slice(None)] * axis, slice(None, None, 2))] *= 2
    return x + y


STEPS = [
    lambda x, y, axis: x * y + 0.5,
    lambda x, y, axis: mg.tanh(x) - mg.sigmoid(y),
    lambda x, y, axis: x / (1 + y * y),
    lambda x, y, axis: mg.where(x > y, x, mg.softplus(y)),
    lambda x, y, axis: mg.gelu(x) + mg.log(1 + mg.exp(mg.tanh(y))),
    lambda x, y, axis: x - y.mean(axis, keepdims=True),
    lambda x, y, axis: x + y.mean(),
    lambda x, y, axis: mg.softmax(x, axis) * y,
    lambda x, y, axis: x - mg.logsumexp(y, axis, True),
    lambda x, y, axis: mg.flip(x, axis) + y,
    lambda x, y, axis: x.T.copy().T + mg.sin(y),
    lambda x, y, axis: (x @ y.mT / x.shape[-1]) @ x / x.shape[-2],
    lambda x, y, axis: mg.take(x, np.arange(x.shape[axis]) // 2, axis) * y,
    lambda x, y, axis: mg.concatenate(mg.split(x, [1], axis)[::-1], axis) + y,
    lambda x, y, axis: mg.stack([x, y], axis).sum(axis),
    lambda x, y, axis: mg.layer_norm(x, x.shape[-1], eps=0.1) + y[0],
    lambda x, y, axis: mg.cumsum(x, axis) / x.shape[axis],
    lambda x, y, axis: x.swapaxes(0, 2).reshape(x.shape) * y.var(axis, keepdims=True),
    assigned,
]


programs = given(
    st.lists(st.sampled_from(SIZES), min_size=3, max_size=3),
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 2)), max_size=6),
    st.sampled_from([np.float32, np.float64]),
)


def check_program(shape, steps, dtype):
    def program(x, y):
        values = [y, x]
        for step, other, axis in steps:
            values.append(step(values[-1], values[other % len(values)], axis))
        return (values[-1] * y).sum(), values[-1]

    f = mg.grad(program, (0, 1), has_aux=True)
    compiled, random = mg.compile(f), np.random.default_rng(0)
    for _ in range(2):
        args = random.normal(size=(2, *shape)).astype(dtype)
        found, expected = (mg.ravel_tree(g(*args))[0] for g in (compiled, f))
        tolerance = 200 * np.finfo(dtype).eps * np.abs(expected).max()
        assert found.dtype == dtype
        assert_close(found, expected, 0, tolerance)
    assert compiled.replays == 1


@quick
@programs
def test_random_programs(tier, shape, steps, dtype):
    check_program(shape, steps, dtype)


@quick
@given(
    st.lists(st.sampled_from([*SIZES, 130, 300, 531]), min_size=3, max_size=3),
    st.lists(st.booleans(), min_size=3, max_size=3),
    st.sampled_from([np.float32, np.float64]),
)
def test_matrix_products_are_exact_on_whole_numbers(tier, sizes, flags, dtype):
    (rows, terms, columns), random = sizes, np.random.default_rng(0)
    x = random.integers(-3, 4, (terms, rows) if flags[0] else (rows, terms))
    y = random.integers(-3, 4, (2, columns, terms) if flags[1] else (2, terms, columns))

    def f(x, y):
        x, y = x.T if flags[0] else x, y.mT if flags[1] else y
        return x @ y if flags[2] else mg.linear(x, y[0].T, y[1, 0])

    assert np.array_equal(mg.compile(f)(x.astype(dtype), y.astype(dtype)), f(x, y))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "softplus"])
def test_functions_are_right_to_a_few_roundings_over_the_whole_range(tier, name, dtype):
    limits = np.finfo(dtype)
    sizes = np.geomspace(float(limits.smallest_subnormal), float(limits.max) / 2, 4000)
    x = np.concatenate(
        [sizes, np.linspace(0, 750, 9001), np.linspace(0.5, 2, 999), [np.inf, np.nan]]
    )
    x = np.concatenate([x, -x]).astype(dtype)
    reference = {
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "softplus": lambda x: np.logaddexp(0, x),
    }
    with np.errstate(all="ignore"):
        expected = (reference.get(name) or getattr(np, name))(x.astype(np.longdouble)).astype(dtype)
        assert_close(mg.compile(getattr(mg, name))(x), expected, 4 * limits.eps, 2 * limits.tiny)


def test_long_sums_do_not_drift(tier):
    x = np.full((1 << 20, 2), 0.1, np.float32)
    for found in mg.compile(lambda x: (mg.mean(x), *mg.mean(x, 0)))(x):
        assert found == pytest.approx(0.1, 2e-5)
