"""A kernel that stores a value for its rule gives the right gradient, or a warning."""

import types

import numpy as np
import pytest

import minigrad as mg

X = np.array([0.3, 0.8, 1.3])


def in_an_attribute():
    class Sine:
        def forward(self, x):
            self.slope = np.cos(x)
            return np.sin(x)

        def backward(self, g):
            return g * self.slope

    layer = Sine()
    op = mg.Op(layer.forward)
    op.backward(x=layer.backward)
    return op


def in_a_closure():
    saved = None

    @mg.Op
    def sine(x):
        nonlocal saved
        saved = (np.cos(x), "as a tuple")
        return np.sin(x)

    sine.backward(lambda g: g * saved[0])
    return sine


CACHE = {}


def in_a_global():
    sine = mg.Op(lambda x: CACHE.update(slope=np.cos(x)) or np.sin(x))
    sine.backward(x=lambda g: g * CACHE["slope"])
    return sine


def in_an_argument():
    sine = mg.Op(lambda x, ctx: setattr(ctx, "slope", np.cos(x)) or np.sin(x))
    sine.backward(x=lambda g, ctx: g * ctx.slope)
    return lambda x: sine(x, types.SimpleNamespace())


SHARED = [in_an_attribute, in_a_closure, in_a_global]
each = pytest.mark.parametrize("make", [*SHARED, in_an_argument])


def summed(f):
    return lambda x: f(x).sum()


@each
def test_one_call_for_each_pass_is_right_and_quiet(make):
    sine = make()
    for x in (X, 2 * X):
        np.testing.assert_allclose(mg.grad(summed(sine))(x), np.cos(x))
        np.testing.assert_allclose(mg.jvp(sine, x, x)[1], x * np.cos(x))
        np.testing.assert_allclose(mg.jacobian(sine)(x), np.diag(np.cos(x)))
    np.testing.assert_allclose(mg.jacobian(lambda a: sine(a * X))(1.0), X * np.cos(X))
    np.testing.assert_allclose(mg.vmap(sine)(X), np.sin(X))
    assert mg.gradcheck(sine, X)


@each
def test_a_second_call_that_stores_the_same_does_no_harm(make):
    sine = make()
    np.testing.assert_allclose(mg.grad(lambda x: (sine(x) + sine(x)).sum())(X), 2 * np.cos(X))


@pytest.mark.parametrize("make", SHARED)
def test_another_call_overwrites_it(make):
    sine, x = make(), mg.Variable(X)
    with pytest.warns(mg.GradientWarning, match="overwritten"):
        sine(sine(x)).sum().backward()
    with pytest.warns(mg.GradientWarning, match="overwritten"):
        mg.grad(summed(mg.vmap(sine)))(X)
    with pytest.warns(mg.GradientWarning, match="overwritten"):
        mg.recompute(lambda x: sine(sine(x)))(x).sum().backward()


def test_an_argument_is_kept_for_each_call():
    sine = in_an_argument()
    found = mg.grad(lambda x: sine(sine(x)).sum())(X)
    np.testing.assert_allclose(found, np.cos(np.sin(X)) * np.cos(X))
    np.testing.assert_allclose(mg.grad(summed(mg.vmap(sine)))(X), np.cos(X))


@each
def test_another_example_overwrites_it(make):
    with pytest.warns(mg.GradientWarning, match="overwritten"):
        mg.vmap(mg.grad(make()))(X)


def slope(f):
    return lambda x: mg.jvp(f, x, 1.0)[1]


@each
@pytest.mark.parametrize("outer", [mg.grad, slope])
@pytest.mark.parametrize("inner", [mg.grad, slope])
def test_a_second_derivative_needs_it(make, outer, inner):
    with pytest.warns(mg.GradientWarning, match="takes it for a constant"):
        outer(inner(make()))(0.3)


def test_what_the_kernel_did_not_store_or_the_rule_does_not_read_is_free():
    settings = types.SimpleNamespace(scale=np.array(2.0), last=None)
    scaled = mg.Op(lambda x: setattr(settings, "last", x) or settings.scale * np.sin(x))
    scaled.backward(x=lambda g, x: g * settings.scale * mg.cos(x))
    np.testing.assert_allclose(mg.vmap(mg.grad(mg.grad(scaled)))(X), -2 * np.sin(X))
