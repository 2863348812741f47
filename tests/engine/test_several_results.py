"""Kernels that return tuples, and joint rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg

X, Y = np.array([3.0, -1.0]), np.array([4.0, 2.0])


def polar_op(joint, calls=None):
    @mg.Op
    def polar(x, y):
        return np.hypot(x, y), np.argmax(x), np.arctan2(y, x)

    def both(g, x, y, out):
        if calls is not None:
            calls.append(1)
        r = out[0]
        return g[0] * x / r - g[2] * y / r**2, g[0] * y / r + g[2] * x / r**2

    if joint:
        polar.backward(both)
    else:
        polar.backward(
            x=lambda g, x, y, out: both(g, x, y, out)[0],
            y=lambda g, x, y, out: both(g, x, y, out)[1],
        )
    return polar


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("used", [[0], [2], [0, 2]])
def test_under_every_transform(joint, used):
    polar = polar_op(joint)

    def f(x, y):
        out = polar(x, y)
        return sum((out[n] ** 2).sum() for n in used)

    def reference(x, y):
        out = mg.sqrt(x * x + y * y), None, 2 * mg.atan(y / (mg.sqrt(x * x + y * y) + x))
        return sum((out[n] ** 2).sum() for n in used)

    for transform in (
        lambda f: mg.grad(f, (0, 1))(X, Y),
        lambda f: mg.hessian(f, (0, 1))(X, Y),
        lambda f: mg.jvp(f, (X, Y), (Y, X)),
        lambda f: mg.jvp(mg.grad(f), (X, Y), (Y, X)),
        lambda f: mg.vmap(mg.grad(f))(np.stack([X, Y]), np.stack([Y, X])),
        lambda f: mg.grad(lambda x: mg.vmap(f, (0, None))(x, Y).sum())(np.stack([X, Y])),
        lambda f: mg.grad(mg.recompute(lambda x: f(x * 2, Y)))(X),
    ):
        assert_allclose(transform(f), transform(reference), atol=1e-12)
    assert mg.gradcheck(f, X, Y, order=2)


def test_a_joint_rule_runs_once_and_integer_results_are_untracked():
    calls, x, y = [], mg.Variable(X, dtype=np.float16), mg.Variable(Y, dtype=np.float16)
    r, largest, angle = polar_op(True, calls)(x, y)
    (r + angle)[0].backward()
    assert (len(calls), largest.requires_grad, r.dtype) == (1, False, np.float16)
    assert_allclose(x.grad, [3 / 5 - 4 / 25, 0], rtol=1e-3)
    assert [type(part) for part in polar_op(True)(X, Y)] == [np.ndarray] * 3


def test_the_tape_and_the_checks_see_each_result():
    x = mg.Variable(X)
    with mg.Tape() as tape, mg.detect_anomaly():
        r = polar_op(True)(x, Y)[0]
        y = r.sum()
    assert [step.op for step in tape.steps(y)] == ["sum", "result", "polar"]
    assert_allclose(tape["x"].grad, X / np.hypot(X, Y))
    wrong = polar_op(True)
    wrong.backward(lambda g, x, y, out: (g[0] * x / out[0], g[0] * y / out[0]))
    with pytest.raises(mg.GradcheckError, match="rule of polar"):
        mg.gradcheck(wrong, X, Y)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, x, y, index, eps: (g * y[index], mg.select_add(0 * y, 0, index, g * x)),
        lambda g, x, y, index: (g * y[index], None, mg.select_add(0 * y, 0, index, g * x), None),
    ],
)
def test_a_joint_rule_may_skip_what_has_no_gradient(rule):
    op = mg.Op(lambda x, index, y, eps=1e-3: x * y[index])
    op.backward(rule)
    found = mg.grad(lambda x, y: op(x, [1, 1], y).sum(), (0, 1))(X, Y)
    assert_allclose(found, [[2, 2], [0, 2]])


@pytest.mark.parametrize(
    ("rule", "words"),
    [(lambda g: g, "1 gradients for 2 arguments"), (lambda g: (g, None), "for y returned None")],
)
def test_a_joint_rule_that_leaves_a_gradient_out_is_an_error(rule, words):
    op = mg.Op(lambda x, y: x + y)
    op.backward(rule)
    with pytest.raises(RuntimeError, match=words):
        op(mg.Variable(X), mg.Variable(Y)).sum().backward()
