"""First and second derivatives of every op, against finite differences."""

import numpy as np

import minigrad as mg
from tests.ops.checks import (
    assert_close,
    expected,
    finite_differences,
    gradients,
    rows,
    weights,
)

differentiable_rows = rows(lambda row: row.differentiable)
# With a step of 1e-6, rounding leaves about 1e-10 of the function's size in each difference.
TOLERANCE = {"rtol": 1e-6, "atol": 1e-6}


def check_first_derivative(row, sample):
    f, inputs = row.bind(sample)
    g = weights(f(*inputs).shape)
    slopes = finite_differences(
        lambda *xs: np.sum(g * expected(row, sample, xs)[row.output]), inputs
    )
    for found, slope in zip(gradients(f, *inputs, g=g), slopes, strict=True):
        assert_close(found, slope, **TOLERANCE, note=sample)


@differentiable_rows
def test_first_derivative_matches_differences_of_the_reference(row):
    for sample in row.samples:
        if sample.smooth:
            check_first_derivative(row, sample)


def check_second_derivative(row, sample):
    f, inputs = row.bind(sample)
    directions = [weights(x.shape, seed) for seed, x in enumerate(inputs, 1)]

    def slope(g, *xs):
        found = gradients(f, *xs, g=g)
        return sum(np.sum(v * grad) for v, grad in zip(directions, found, strict=True))

    def recorded_slope(g, *xs):
        found = mg.gradients((g * f(*xs)).sum(), xs, create_graph=True)
        return sum((v * grad).sum() for v, grad in zip(directions, found, strict=True))

    # The incoming gradient is an input too: that is all there is to check for a linear op.
    point = [weights(f(*inputs).shape), *inputs]
    curvatures = finite_differences(slope, point)
    for found, curvature in zip(gradients(recorded_slope, *point), curvatures, strict=True):
        assert_close(found, curvature, **TOLERANCE, note=sample)


@differentiable_rows
def test_second_derivative_matches_differences_of_the_first(row):
    for sample in row.samples:
        if sample.smooth:
            check_second_derivative(row, sample)


@differentiable_rows
def test_a_recorded_backward_gives_the_same_gradient_at_kinks_too(row):
    for sample in row.samples:
        f, inputs = row.bind(sample)
        variables = [mg.Variable(x) for x in inputs]
        out = f(*variables)
        g = weights(out.shape)
        with np.errstate(invalid="ignore"):
            recorded = mg.gradients((g * out).sum(), variables, create_graph=True)
        for found, desired in zip(recorded, gradients(f, *inputs, g=g), strict=True):
            assert_close(found, desired, note=sample)


def gradient_of_one(f, inputs, chosen, g):
    return gradients(lambda x: f(*inputs[:chosen], x, *inputs[chosen + 1 :]), inputs[chosen], g=g)


@rows(lambda row: row.differentiable and any(len(s.inputs) > 1 for s in row.samples))
def test_a_gradient_does_not_depend_on_which_other_inputs_are_tracked(row):
    for sample in row.samples:
        f, inputs = row.bind(sample)
        g = weights(f(*inputs).shape)
        for chosen, desired in enumerate(gradients(f, *inputs, g=g)):
            assert_close(gradient_of_one(f, inputs, chosen, g)[0], desired, note=sample)


def test_the_third_derivative_through_max_pool2d():
    def cube(x):
        return (mg.max_pool2d(x, (1, 2), 1) ** 3).sum()  # 2·x[1]³, as it wins both windows

    second = mg.grad(lambda x: mg.grad(cube)(x).sum())
    x = np.array([[[1.0, 2, 0]]])
    assert_close(mg.grad(lambda x: second(x).sum())(x), [[[0, 12, 0]]])
    # Here the gradient that the second derivative starts from is tracked too.
    second = mg.grad(lambda x: (mg.grad(cube)(x) ** 2).sum())  # of 36·x[1]⁴
    assert_close(mg.grad(lambda x: second(x).sum())(x), [[[0, 36 * 12 * 2**2, 0]]])
