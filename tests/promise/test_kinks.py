"""Second derivatives at kinks: right, or said."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from tests.ops.checks import finite_differences

V = np.array([1.0, 2.0])
SECOND_DERIVATIVES = [
    lambda f, x: mg.hessian(f)(x),
    lambda f, x: mg.hvp(f, x, V),
    lambda f, x: mg.jvp(mg.grad(f), x, V)[1],
    lambda f, x: mg.grad(lambda x: mg.jvp(f, x, V)[1])(x),
    lambda f, x: mg.jvp(lambda x: mg.jvp(f, x, V)[1], x, V)[1],
    lambda f, x: mg.jacobian(mg.jacobian(lambda x: f(x) * np.ones(5)))(x),
]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.norm(x) ** 2,
        lambda x: np.linalg.norm(x, 3) ** 2,
        lambda x: mg.std(x) ** 2,
        lambda x: (1 + mg.norm(x)) * mg.exp(-mg.norm(x)),  # a Matérn kernel
        lambda x: mg.cosh(mg.hypot(*x) + 1) + mg.cosh(mg.hypot(*x) - 1),
        lambda x: (mg.abs(x) ** 2).sum(),
        lambda x: (mg.maximum(x, -x) ** 2).sum(),
        lambda x: mg.max(mg.stack([x[0], -x[0]])) ** 2,
    ],
)
@pytest.mark.parametrize("second", SECOND_DERIVATIVES)
def test_curvature_that_a_kink_hides_is_reported(f, second):
    with pytest.warns(mg.GradientWarning, match="kink"):
        second(f, np.zeros(2))
    second(f, np.array([1.0, 2.0]))
    mg.grad(f)(np.zeros(2))


@pytest.mark.parametrize("second", SECOND_DERIVATIVES)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.where(abs(x) < 1e-3, x * x, x**3).sum(),
        lambda x: mg.smooth_l1_loss(x, np.array([0.0, 3])),
    ],
)
def test_a_kink_that_only_picks_a_branch_is_quiet(f, second):
    assert_allclose(second(f, np.array([0.0, 1])), second(f, np.array([1e-12, 1])))


@pytest.mark.parametrize("second", SECOND_DERIVATIVES)
@pytest.mark.parametrize(
    ("f", "smooth"),
    [
        (
            lambda x: mg.exp(-mg.cdist(x[:, None], x[:, None])).sum(),
            lambda x: 2 * mg.exp(x[0] - x[1]),
        ),
        (lambda x: (mg.cdist(x[:, None], x[:, None]) ** 2).sum(), lambda x: 2 * (x[0] - x[1]) ** 2),
        (lambda x: np.linalg.norm(x, 3), lambda x: (x[1] ** 3 - x[0] ** 3) ** (1 / 3)),
    ],
)
def test_a_points_distance_from_itself_and_a_tie_in_a_norm_are_no_kinks(f, smooth, second):
    assert_allclose(second(f, np.array([-1.0, 1])), second(smooth, np.array([-1.0, 1])))


def test_a_kink_in_a_branch_that_is_not_taken_is_quiet():
    found = mg.hessian(lambda x: (mg.normalize(x, eps=0.5) ** 2).sum())(np.zeros((1, 2)))
    assert_allclose(found.reshape(2, 2), 8 * np.eye(2))


def test_examples_may_share_a_kink():
    curvature = mg.vmap(mg.hessian(lambda w, c: (c * abs(w)).sum() ** 2), (None, 0))
    with pytest.warns(mg.GradientWarning, match="kink"):
        found = curvature(np.array([0.0, 2]), np.array([[0.0, 1], [0, 2], [0, 3]]))
    assert_allclose(found, [np.diag([0, 2 * c**2]) for c in (1, 2, 3)])
    rates = mg.vmap(lambda u: mg.jvp(abs, mg.Variable([0.0, 1]), u)[1])(np.eye(2))
    assert rates.tolist() == [[0, 0], [0, 1]]


def test_a_complex_kink_has_a_real_tangent():
    assert mg.jvp(lambda x: abs(x * 1j), mg.Variable([0.0, 1]), np.ones(2))[1].tolist() == [0, 1]


def test_looking_out_for_a_kink_undoes_no_discard():
    def f(x):
        return mg.where(x > 0, mg.maximum(mg.sqrt(x), 0.3), 0).sum()

    second = mg.compile(mg.grad(lambda x: mg.jvp(f, x, np.ones(2))[1]))
    with np.errstate(invalid="ignore"):
        assert_allclose(second(np.array([-1.0, 4])), [0, -1 / 32])


def test_a_kink_whose_infinite_slope_is_discarded_is_quiet():
    def stepped(x):
        return energy(x - 0.01 * mg.grad(energy)(x))

    def energy(x):
        return np.where(np.eye(3, dtype=bool), 0, 1 / np.linalg.norm(x[:, None] - x, axis=-1)).sum()

    x, v = np.array([[0.0, 0], [1, 0], [0, 2]]), np.arange(6.0).reshape(3, 2) ** 2
    with np.errstate(divide="ignore"):
        desired = (stepped(x + 1e-7 * v) - stepped(x - 1e-7 * v)) / 2e-7
        assert_allclose((mg.grad(stepped)(x) * v).sum(), desired, 1e-6)


def test_a_plain_kink_is_quiet():
    assert not mg.hessian(lambda x: mg.abs(x).sum() + mg.relu(x).sum())(np.zeros(2)).any()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.maximum(x, 0) + mg.log1p(mg.exp(-abs(x))),
        lambda x: mg.exp(abs(x)) + mg.exp(-abs(x)),
    ],
)
def test_curvature_that_the_flat_point_of_abs_hides_is_said(f):
    with pytest.warns(mg.GradientWarning, match="kink"):
        mg.hessian(f)(0.0)
    mg.hessian(f)(0.5)
    mg.grad(f)(0.0)


def test_an_l1_penalty_at_zero_is_quiet():
    assert mg.hessian(lambda x: (x - 1) ** 2 + 0.1 * abs(x))(0.0) == 2


def test_a_tall_jacobian_keeps_an_infinite_slope_beside_a_kink():
    found = mg.jacobian(lambda x: mg.concatenate([abs(mg.sqrt(x) - 1)] * 2))(np.array([0.0, 1]))
    assert found[0, 0] == -np.inf


def test_a_kink_behind_a_dead_relu_is_quiet():
    def f(x):
        return mg.relu(x[:, None] * V).max(1)[:, None] ** 2 * np.ones(2)

    assert mg.grad(lambda x: mg.jacobian(f)(x).sum())(np.array([-1.0, 1])).tolist() == [0, 16]


def test_a_points_distance_from_itself_is_no_kink_at_third_order():
    def energy(x):
        return mg.tanh(mg.exp(-mg.norm(x[:, None] - x, -1)).sum(1)).sum()

    def stiffness(x):
        return (mg.jvp(mg.grad(energy), x, points)[1] ** 2).sum()

    points = np.array([[0.0, 0], [1, 0], [0, 2]])
    desired = finite_differences(stiffness, [points])[0]
    assert_allclose(mg.grad(stiffness)(points), desired, 1e-5)


def test_a_constant_feature_that_a_bias_shifts_is_quiet():
    x = np.array([[1.0, 0], [2, 0], [4, 0]])
    found = mg.hessian(lambda p: ((1 - (x * p[0] + p[1]).std(0)) ** 2).sum())(np.array([1.0, 0]))
    assert_allclose(found, [[2 * x[:, 0].var(), 0], [0, 0]], atol=1e-12)
