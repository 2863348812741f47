"""A rule that stops at a tolerance gives right derivatives, or a warning, whatever its `g` is."""

import numpy as np
import pytest

import minigrad as mg

# Smoothing on a ring. A vector of ones is an eigenvector, on which a solver stops at once.
SMOOTHING = 1.4 * np.eye(5) - 0.2 * (np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0))
INVERSE = np.linalg.inv(SMOOTHING)
POINT = np.arange(5.0)


def fixed_point(a, b):
    x = b
    while abs(b - a @ x).max() > 1e-10:
        x = x + 0.6 * (b - a @ x)
    return x


def conjugate_gradients(a, b):
    x, rest, direction = 0 * b, b, b
    while rest @ rest > 1e-20:
        step = (rest @ rest) / (direction @ a @ direction)
        x, new = x + step * direction, rest - step * (a @ direction)
        direction, rest = new + (new @ new) / (rest @ rest) * direction, new
    return x


solvers = pytest.mark.parametrize("solver", [fixed_point, conjugate_gradients])
SECOND = {
    "hessian": lambda f, x: mg.hessian(f)(x) @ POINT,
    "hvp": lambda f, x: mg.hvp(f, x, POINT),
    "jvp of grad": lambda f, x: mg.jvp(mg.grad(f), x, POINT)[1],
}
ways = pytest.mark.parametrize("second", SECOND.values(), ids=SECOND)


def smoothing(rule):
    op = mg.Op(lambda b: INVERSE @ b)
    op.backward(b=rule)
    return op


def misfit(op, residual):
    """A loss whose gradient at POINT reaches `op` as `residual`."""
    return lambda b: ((op(b) - (INVERSE @ POINT - residual)) ** 2).sum() / 2


@solvers
def test_first_derivatives_are_right(solver):
    op, spread = smoothing(lambda g: solver(SMOOTHING, g)), np.eye(2)[[0, 1, 0, 1, 1]]
    np.testing.assert_allclose(mg.jvp(op, POINT, POINT)[1], INVERSE @ POINT, atol=1e-8)
    tall = mg.jacobian(lambda x: op(spread @ x))(np.ones(2))
    np.testing.assert_allclose(tall, INVERSE @ spread, atol=1e-8)


@solvers
@ways
@pytest.mark.parametrize("residual", [0, 1e-12 * POINT, 1], ids=["zero", "tiny", "eigenvector"])
def test_too_few_steps_are_warned_of(solver, second, residual):
    loss = misfit(smoothing(lambda g: solver(SMOOTHING, g)), residual)
    with pytest.warns(mg.GradientWarning, match="stopped early"):
        second(loss, POINT)


@solvers
@ways
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_enough_steps_are_quiet(solver, second, scale):
    loss = misfit(smoothing(lambda g: solver(SMOOTHING, g)), scale * np.sin(POINT**2))
    np.testing.assert_allclose(second(loss, POINT), INVERSE @ INVERSE @ POINT, atol=1e-5)


@solvers
@ways
def test_the_way_out_works(solver, second):
    solve = mg.Op(lambda b: solver(SMOOTHING, b))
    solve.backward(b=lambda g: solve(g))
    found = second(misfit(solve, 0), POINT)
    np.testing.assert_allclose(found, INVERSE @ INVERSE @ POINT, atol=1e-8)


@ways
def test_a_joint_rule_is_watched_for_each_input_and_for_its_matrix(second):
    def rule(g, a, out):
        back = conjugate_gradients(a.T, g)
        return back, -back[:, None] * out

    solve = mg.Op(lambda b, a: np.linalg.solve(a, b))
    solve.backward(rule)
    with pytest.warns(mg.GradientWarning, match="stopped early"):
        second(lambda x: solve(POINT + 0 * x, SMOOTHING + np.eye(5) * x).sum(), np.zeros(5))


@ways
def test_steps_on_constants_are_quiet(second):
    op = mg.Op(lambda x: INVERSE @ np.sin(x))
    op.backward(x=lambda g, x: conjugate_gradients(SMOOTHING, g) * mg.cos(x))
    found = second(lambda x: op(x).sum(), POINT)
    np.testing.assert_allclose(found, -INVERSE.sum(0) * np.sin(POINT) * POINT, atol=1e-8)


def test_an_easy_matrix_is_warned_of_only_if_it_moves():
    solve = mg.Op(lambda a, b: np.linalg.solve(a, b))
    solve.backward(
        a=lambda g, a, out: -conjugate_gradients(a.T, g)[:, None] * out,
        b=lambda g: conjugate_gradients(np.eye(5), g),
    )
    with pytest.warns(mg.GradientWarning, match="stopped early"):
        mg.hvp(lambda x: (solve(np.eye(5) * x, POINT) ** 2).sum(), np.ones(5), POINT)
    found = mg.hvp(lambda b: (solve(np.eye(5), b) ** 2).sum(), POINT, POINT)
    np.testing.assert_allclose(found, 2 * POINT)


def test_a_symmetric_problem_takes_too_few_steps_for_any_other():
    poisson = 2 * np.eye(10) - np.eye(10, k=1) - np.eye(10, k=-1)
    solve = mg.Op(lambda b: np.linalg.solve(poisson, b))
    solve.backward(b=lambda g: conjugate_gradients(poisson, g))
    with pytest.warns(mg.GradientWarning, match="stopped early"):
        mg.hessian(lambda b: (solve(b) ** 2).sum())(np.ones(10))


def test_a_warm_start_and_a_test_in_a_helper_are_seen():
    def is_solved(x, g):
        return (abs(g - SMOOTHING @ x).max() < 1e-10).item()

    def rule(g):
        x = 0 * g + INVERSE @ np.sin(POINT**2)  # as if from the call before
        for _ in range(99):
            if is_solved(x, g):
                break
            x = x + 0.6 * (g - SMOOTHING @ x)
        return x

    with pytest.warns(mg.GradientWarning, match="stopped early"):
        mg.hessian(misfit(smoothing(rule), np.sin(POINT**2)))(POINT)


def test_a_gradient_that_is_discarded_is_quiet():
    op = smoothing(lambda g: conjugate_gradients(SMOOTHING, g))
    found = mg.hvp(lambda b: (mg.relu(op(b) - 10) ** 2 + b * b).sum(), POINT, POINT)
    np.testing.assert_allclose(found, 2 * POINT)


def test_a_rule_that_only_branches_is_given_nothing_but_its_g():
    seen = []

    def guarded(g):
        seen.append(g)
        if mg.isnan(g).any():
            raise ValueError
        return INVERSE @ g

    b = mg.Variable(POINT)
    mg.gradients(misfit(smoothing(guarded), 1)(b), b, create_graph=True)
    np.testing.assert_allclose([g.data for g in seen], np.ones((1, 5)))


def test_recording_alone_is_quiet():
    b = mg.Variable(POINT)
    loss = misfit(smoothing(lambda g: fixed_point(SMOOTHING, g)), 1)(b)
    np.testing.assert_allclose(mg.gradients(loss, b, create_graph=True).data, INVERSE.sum(0))


def test_a_shortcut_for_a_gradient_of_zero_is_warned_of():
    op = smoothing(lambda g: INVERSE @ g if g.any() else 0)
    with pytest.warns(mg.GradientWarning, match="stopped early"):
        mg.hessian(misfit(op, 0))(POINT)
    np.testing.assert_allclose(mg.hessian(misfit(op, 1))(POINT), INVERSE @ INVERSE)
