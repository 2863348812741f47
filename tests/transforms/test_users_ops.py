"""Ops as users write them, under forward mode and vmap."""

import numpy as np
import pytest

import minigrad as mg

X, ONES = np.array([0.3, 0.8, 1.3]), np.ones(3)


def op_of(kernel, traits=(), **rules):
    op = mg.Op(kernel, **dict(traits))
    op.backward(**rules)
    return op


def tangent(f, x, v):
    return mg.jvp(f, (x,), (v,))[1]


@pytest.mark.parametrize("traits", [{}, {"elementwise": True}], ids=str)
def test_a_complex_result_need_not_be_holomorphic(traits):
    phase = op_of(lambda x: np.exp(1j * x), traits, x=lambda g, out: (g * 1j * out).real)
    np.testing.assert_allclose(tangent(phase, X, ONES), 1j * np.exp(1j * X))
    kerr = op_of(
        lambda z: z * abs(z) ** 2, traits, z=lambda g, z: 2 * g * abs(z) ** 2 + (g * z * z).conj()
    )
    assert tangent(kerr, 1 + 2j, 1j) == pytest.approx(4 + 13j)


@pytest.mark.parametrize("seeded", [True, False])
def test_a_rule_that_calls_backward_is_first_order_only(seeded):
    def rule(g, x):
        with mg.enable_grad():
            v = mg.Variable(np.asarray(x))
            np.sin(v).backward(g) if seeded else (np.sin(v) * g).sum().backward()
            return v.grad

    sine = op_of(lambda x: np.sin(x), x=rule)
    np.testing.assert_allclose(mg.grad(lambda x: sine(x).sum())(X), np.cos(X))
    with pytest.raises(RuntimeError, match="first order only"):
        tangent(sine, X, ONES)


def test_a_rule_may_take_a_gradient_that_closes_over_g():
    sine = op_of(lambda x: np.sin(x), x=lambda g, x: mg.grad(lambda z: (mg.sin(z) * g).sum())(x))
    np.testing.assert_allclose(tangent(sine, X, ONES), np.cos(X))


def test_a_random_op_is_not_taken_for_an_elementwise_one():
    shares = op_of(lambda x: x / x.sum(), {"random": True}, x=lambda g: g)
    np.testing.assert_allclose(mg.vmap(shares)(np.ones((2, 3))), 1 / 3)


def test_an_op_that_is_linear_in_one_input_keeps_its_others():
    traits = {"linear": ["x"]}
    scaled = op_of(lambda x, s=None: x * s, traits, x=lambda g, s: g * s, s=lambda g, x: g * x)
    shifted = op_of(lambda x, b=None: x + b, traits, x=lambda g: g, b=lambda g: g)
    assert tangent(lambda x: scaled(x, 5.0), 1.0, 2.0) == 10
    assert tangent(lambda x: shifted(x, -np.inf), 1.0, 2.0) == 2


def test_a_linear_op_may_have_several_results():
    both = op_of(lambda x: (2 * x, x.sum()), {"linear": True}, x=lambda g: 2 * g[0] + g[1])
    doubled, total = tangent(both, X, ONES)
    assert (doubled.tolist(), total) == ([2, 2, 2], 3)


@pytest.mark.parametrize("traits", [{}, {"elementwise": True}], ids=str)
@pytest.mark.parametrize("rule", [lambda g: np.clip(g, -1, 1), lambda g: g * (g > 0)])
def test_a_rule_that_is_not_linear_has_no_tangent(traits, rule):
    with pytest.warns(mg.GradientWarning, match="not linear in g"):
        tangent(op_of(lambda x: x, traits, x=rule), X, 3 * ONES)


def test_an_elementwise_rule_may_use_numpy_on_complex_numbers_or_use_up_a_stack():
    exp = op_of(lambda z: np.exp(z), {"elementwise": True}, z=lambda g, out: np.asarray(g) * out)
    assert tangent(exp, 1 + 2j, 3 - 1j) == pytest.approx(np.exp(1 + 2j) * (3 - 1j))
    stack = []
    sine = op_of(
        lambda x: stack.append(np.cos(x)) or np.sin(x),
        {"elementwise": True},
        x=lambda g: g * stack.pop(),
    )
    np.testing.assert_allclose(tangent(sine, X, ONES), np.cos(X))
