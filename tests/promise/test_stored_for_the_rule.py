"""A kernel that stores a value for its rule gives the right gradient, or a warning."""

import types
import weakref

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


def on_a_stack():
    stack = []
    sine = mg.Op(lambda x: stack.append(np.cos(x)) or np.sin(x))
    sine.backward(x=lambda g: g * stack.pop())
    return sine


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


@pytest.mark.parametrize("make", [in_an_argument, on_a_stack])
def test_each_call_may_have_a_place_of_its_own(make):
    sine = make()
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


@pytest.mark.parametrize("inner", [mg.grad, slope])
def test_a_second_derivative_needs_what_is_on_a_stack(inner):
    with pytest.warns(mg.GradientWarning, match="takes it for a constant"):
        mg.grad(inner(on_a_stack()))(0.3)


def test_a_joint_rule_may_clear_it():
    kept = {}
    times = mg.Op(lambda x, y: kept.update(both=(y, x)) or x * y)
    times.backward(lambda g: [g * other for other in kept.pop("both")])
    assert mg.grad(times, (0, 1))(2.0, 3.0) == (3, 2)


def test_what_the_kernel_did_not_store_or_the_rule_does_not_read_is_free():
    settings = types.SimpleNamespace(scale=np.array(2.0), last=None)
    scaled = mg.Op(lambda x: setattr(settings, "last", x) or settings.scale * np.sin(x))
    scaled.backward(x=lambda g, x: g * settings.scale * mg.cos(x))
    np.testing.assert_allclose(mg.vmap(mg.grad(mg.grad(scaled)))(X), -2 * np.sin(X))


def storing(store, rule):
    """An op that doubles, and whose kernel sets the fields that `store` gives."""
    kept = types.SimpleNamespace()
    op = mg.Op(lambda x: vars(kept).update(store(x)) or 2 * x)
    op.backward(x=rule(kept))
    return op


@pytest.mark.parametrize(
    ("store", "rule"),
    [
        (lambda x: {"mean": x.mean()}, lambda s: lambda g: 2 * g + 0 * g.mean() * len(vars(s))),
        (lambda x: {"x": x}, lambda s: lambda g: g * np.full(s.x.shape, 2)),
        (lambda x: {"mask": x > 0}, lambda s: lambda g: 2 * g * s.mask),
    ],
    ids=["another's attribute", "only the shape", "a mask that stays"],
)
def test_what_makes_no_difference_is_quiet(store, rule):
    double = storing(store, rule)
    found = mg.hessian(lambda x: (double(double(x)) ** 2).sum())(X)
    np.testing.assert_allclose(found, 32 * np.eye(3))


@pytest.mark.parametrize(
    ("store", "rule"),
    [
        (lambda x: {"n": x.size}, lambda s: lambda g: g * 2 * g.size / s.n),
        (lambda x: {"cache": {"x": x}}, lambda s: lambda g: g * s.cache["x"].sum()),
    ],
    ids=["a count", "two deep"],
)
def test_other_places_are_seen(store, rule):
    double = storing(store, rule)
    with pytest.warns(mg.GradientWarning, match="overwritten"):
        mg.grad(lambda x: double(x).sum() + double(x[:1]).sum())(X)


def test_an_infinite_gradient_stays_in_its_element():
    x = mg.Variable(np.array([0, 1.0]))
    found = mg.gradients(mg.sqrt(in_a_closure()(x)).sum(), x, create_graph=True)
    np.testing.assert_allclose(found.data, [np.inf, np.cos(1) / 2 / np.sqrt(np.sin(1))])


def test_the_tape_keeps_no_more_arrays_for_it():
    hidden = mg.Variable(X) + 1
    array = weakref.ref(hidden.data)
    y = in_a_closure()(hidden)
    del hidden
    assert y.requires_grad
    assert array() is None


def test_a_compiled_forward_pass_is_quiet():
    f = mg.compile(summed(in_an_attribute()))
    for shift in range(4):
        f(x := mg.Variable(X + shift)).backward()
        np.testing.assert_allclose(x.grad, np.cos(X + shift))


def test_a_constant_that_is_made_on_first_use_is_quiet():
    class Running:
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = np.tri(len(x))
            return self.table @ x

        def backward(self, g):
            return self.table.T @ g

    layer = Running()
    op = mg.Op(layer.forward)
    op.backward(x=layer.backward)
    found = mg.hessian(lambda x: (op(x) ** 2).sum() / 2)(X)
    np.testing.assert_allclose(found, np.tri(3).T @ np.tri(3))


def test_gradcheck_finds_an_extra_result_that_the_rule_does_not_answer_for():
    sine = mg.Op(lambda x: (np.sin(x), np.cos(x)))
    sine.backward(x=lambda g, out: g[0] * out[1])
    assert not mg.gradcheck(sine, X, raise_on_failure=False)
