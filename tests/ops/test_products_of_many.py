"""prod, cumprod, scatter by mul and det, at zeros, at singular matrices and beyond the range."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg
from tests.ops.checks import assert_close, assert_same, finite_differences, gradient, weights
from tests.ops.samples import linalg

# The forward pass may overflow, and warn of it, where the derivatives do not.
pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")


def by_scatter(x):
    return mg.scatter_nd(x[:1], np.zeros((len(x) - 1, 1), int), x[1:], "mul").sum()


def last_of_cumprod(x):
    return mg.cumprod(x)[-1]


each_product = pytest.mark.parametrize("product", [mg.prod, last_of_cumprod, by_scatter])


def derivative(f, x, places):
    """The derivative of `f` by each of the elements of `x` at `places` in turn."""
    x = mg.Variable(x)
    y = f(x)
    for place in places:
        y = mg.gradients(y, x, create_graph=True)[place]
    return y.item()


def exact_derivative(x, places):
    """That of prod(x), by exact arithmetic and rounded at the end."""
    if len(set(places)) < len(places):
        return 0.0
    exact = math.prod(Fraction(float(v)) for i, v in enumerate(x) if i not in places)
    return float(exact) if abs(exact) < 2**1023 else math.inf if exact > 0 else -math.inf


def test_the_gradient_of_prod_at_a_zero():
    assert_same(gradient(mg.prod, [3.0, 0, 5]), [0.0, 15, 0])


def test_the_gradient_of_cumprod_at_two_zeros():
    assert_same(gradient(mg.cumprod, [3.0, 0, 5, 0]), [1.0, 18, 0, 0])


@each_product
@pytest.mark.parametrize("x", [[3, 0, 5, 2], [0, 3, 0, 2], [0, 0, 0, 7], [2, 3, 5, 7]])
def test_derivatives_to_the_third_are_exact_with_zeros(product, x):
    for order in (1, 2, 3):
        for places in itertools.combinations_with_replacement(range(4), order):
            assert derivative(product, np.array(x, float), places) == exact_derivative(x, places)


@each_product
@given(
    x=st.lists(st.sampled_from([1e-200, 1e200, -3e-170, 1e180, 0, 2, -3]), min_size=3, max_size=9),
    data=st.data(),
)
def test_partial_products_may_leave_the_range(product, x, data):
    places = data.draw(st.lists(st.sampled_from(range(len(x))), min_size=1, max_size=2))
    found = derivative(product, np.array(x, float), places)
    assert_close(found, exact_derivative(x, places), atol=1e-307)


@each_product
@pytest.mark.parametrize(("dtype", "big"), [(np.float64, 2.0**700), (np.float32, 2.0**100)])
def test_partial_products_may_leave_even_the_range_of_a_long_double(product, dtype, big):
    x = np.array([1 / big] * 200 + [big] * 200 + [2, 3, 5], dtype)
    assert derivative(product, x, [-1]) == 6
    assert derivative(product, x, [-1, -2]) == 2
    assert derivative(product, x, [-1, -2, -3]) == 1


@each_product
def test_the_gradient_survives_a_product_that_underflows(product):
    assert_same(gradient(product, np.float32([1e-30, 1e-30])), np.float32([1e-30, 1e-30]))


def exact_det_derivative(a, places):
    """By multilinearity: each place's row becomes a unit vector."""
    if len({row for row, _ in places}) < len(places):
        return 0.0
    a = np.array([[Fraction(v) for v in row] for row in a.tolist()])
    for row, column in places:
        a[row] = np.arange(len(a)) == column
    return float(linalg.det(a))


def exact_det_derivatives(a, order):
    places = itertools.product(np.ndindex(a.shape), repeat=order)
    return np.reshape([exact_det_derivative(a, p) for p in places], a.shape * order)


PLAIN = np.array([[2.0, -1, 3, 1], [1, 4, -2, 2], [-3, 1, 1, 5], [2, 2, 1, -1]])
UNITS = np.array([1e-6, 1e6, 1, 1e-3])


@pytest.mark.parametrize(
    "a",
    [
        *[a for a in linalg.SINGULAR if a.ndim == 2],
        np.outer(PLAIN[0], PLAIN[1]),
        PLAIN[:, :2] @ PLAIN[:2],
        PLAIN * [[1], [1], [0], [1]] * 1e-20,
        PLAIN * [[1], [1e-17], [1], [1]],
        PLAIN * [1, 1, 1, 1e-17],
        PLAIN * UNITS * UNITS[:, None],
    ],
)
def test_det_is_right_to_second_order_at_singular_and_badly_scaled_matrices(a):
    for order, transform in ((1, mg.grad), (2, mg.hessian)):
        desired = exact_det_derivatives(a, order)
        size = np.abs(desired).max() or 1
        assert_close(transform(mg.det)(a), desired, atol=1e-12 * size)


def test_each_cofactor_is_accurate_when_rows_and_columns_have_very_different_units():
    a = PLAIN * UNITS * UNITS[:, None]
    assert_close(gradient(mg.det, a), exact_det_derivatives(a, 1), atol=0)


def test_the_gradient_of_det_when_the_rows_span_the_whole_range():
    found = gradient(mg.det, np.diag([1e-300, 1e300, 1e-320]))
    assert_close(found, np.diag([0, 0, 1]))


def test_the_second_derivative_of_det_with_many_small_singular_values():
    assert_close(derivative(mg.det, np.diag([1e4] + [1] * 7), [(1, 1), (2, 2)]), 1e4)


def test_the_third_derivative_of_det_is_right_or_refused():
    u, v = weights((4, 4), 1), weights((4, 4), 2)
    (desired,) = finite_differences(lambda a: np.sum(u * mg.hvp(mg.det, a, v)), [PLAIN], step=0.5)
    found = mg.grad(lambda a: (u * mg.hvp(mg.det, a, v)).sum())(PLAIN)
    assert_close(found, desired)  # central differences of a quadratic are exact
    with pytest.raises(RuntimeError, match="too near singular for a third derivative of det"):
        derivative(mg.det, linalg.SINGULAR[1], [(0, 0), (1, 1), (2, 2)])


def test_a_nan_spoils_the_gradient_of_its_own_matrix_only():
    found = gradient(mg.det, np.array([[[np.nan, 1], [1, 1]], [[1, 2], [3, 4]]]))
    assert_close(found, [np.full((2, 2), np.nan), [[4, -3], [-2, 1]]])


def test_slogdet_of_a_singular_matrix_is_minus_infinity_and_has_no_gradient():
    sign, logarithm = mg.slogdet(mg.Variable(linalg.SINGULAR[0]))
    assert (sign.item(), logarithm.item()) == (0, -np.inf)
    with pytest.raises(RuntimeError, match="Singular"):
        logarithm.backward()
