import itertools
import math
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import minigrad as mg
from minigrad import Variable

DERIVATIVES = {
    "grad": mg.grad,
    "jacobian": mg.jacobian,
    "value_and_grad": lambda f: lambda x: mg.value_and_grad(f)(x)[1],
    "jvp": lambda f: lambda x: mg.jvp(f, (x,), (1.0,))[1],
    "vjp": lambda f: lambda x: mg.vjp(f, x)[1](1.0)[0],
}


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("names", list(itertools.product(DERIVATIVES, repeat=3)), ids="-".join)
def test_transforms_nest_in_any_order(names):
    def f(x):
        return x * mg.sin(x)

    for name in names:
        f = DERIVATIVES[name](f)
    third = f(0.7)
    assert isinstance(third, float)
    assert_allclose(third, -3 * math.sin(0.7) - 0.7 * math.cos(0.7))


@pytest.mark.parametrize(
    ("outer", "inner"), list(itertools.product(DERIVATIVES.values(), repeat=2))
)
def test_levels_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    assert outer(lambda x: x * inner(lambda y: x)(x))(3.0) == 0


def test_high_orders_and_vanishing_ones():
    f, cube = mg.tanh, lambda x: x**3
    for _ in range(5):
        f, cube = mg.grad(f), mg.grad(cube)
    assert (f(0.0), cube(0.0), cube(2.0)) == (16, 0, 0)


def test_nested_inputs_keep_their_structure_and_dtypes():
    Pair = namedtuple("Pair", "a b")
    params = {"w": np.array([1, 2], np.float32), "rest": [Pair(3.0, 4), None]}
    found = mg.grad(lambda p: p["w"].sum() * p["rest"][0].a)(params)
    assert (found["w"].tolist(), found["w"].dtype) == ([3, 3], np.float32)
    assert found["rest"] == [Pair(3, 0), None]


def test_argnums_and_other_arguments():
    def f(a, label, b, *, power):
        return a * b**power

    assert mg.grad(f, (2, 0))(2.0, "x", 3.0, power=2) == (12, 9)
    assert mg.value_and_grad(f, -1)(2.0, "x", 3.0, power=2) == (18, 12)
    with pytest.raises(ValueError, match="argnums"):
        mg.grad(f, 3)(1.0)


def test_results_are_tracked_only_if_an_outer_variable_has_a_part_in_them():
    w = Variable(3.0)
    slope = mg.grad(lambda x: w * x * x)(2.0)
    assert w.grad is None
    slope.backward()
    assert (slope.item(), w.grad) == (12, 4)
    assert isinstance(mg.grad(lambda x: w + x * x)(2.0), float)
    with mg.no_grad():
        assert mg.grad(lambda x: w * x * x)(2.0) == 12
        assert not mg.grad(mg.square)(w).requires_grad
    assert mg.grad(mg.square)(w).requires_grad


def test_a_tape_that_is_closed_over_is_left_whole():
    w = Variable(3.0)
    h = w * w
    assert mg.grad(lambda x: x * h)(1.0).item() == 9
    h.backward()
    assert w.grad == 6
    assert mg.grad(lambda x: x * h)(1.0).item() == 9


def test_the_function_may_assign_to_its_argument():
    def f(x):
        x[0] = x[1] ** 2
        return x.sum()

    for x in (np.array([1.0, 3.0]), Variable([1.0, 3.0])):
        assert list(mg.grad(f)(x)) == [0, 7]
        assert x[0] == 1


def test_jacobian_vjp_and_jvp_agree_with_the_matrix():
    matrix, x = np.arange(6.0).reshape(2, 3), np.array([0.1, 0.2, 0.3])
    expected = np.cos(matrix @ x)[:, None] * matrix

    def f(x):
        return np.sin(matrix @ x)

    assert_allclose(mg.jacobian(f)(x), expected)
    value, pullback = mg.vjp(f, x)
    assert_allclose(value, f(x))
    for u in np.eye(2):
        assert_allclose(pullback(u)[0], u @ expected)
    assert_allclose(mg.jvp(f, (x,), (x,))[1], expected @ x)
    assert_allclose(mg.grad(lambda u: pullback(u)[0].sum())(np.ones(2)), expected.sum(1))


def test_the_hessian_of_many_small_arrays():
    matrix = np.random.default_rng(0).normal(size=(7, 7))
    parts = np.split(np.arange(7), [1, 3, 3, 4])
    found = mg.hessian(lambda xs: (v := mg.concatenate(xs)) @ matrix @ v)([1.0 * p for p in parts])
    assert_allclose(np.block(found), matrix + matrix.T)


def test_one_results_hook_leaves_the_rows_of_the_others_alone():
    def f(x):
        (doubled := 2 * x).register_hook(lambda g: g + 1)
        return [doubled[0], x[1], 3 * x[2]]

    assert np.array(mg.jacobian(f)(np.ones(3))).tolist() == [[4, 2, 2], [0, 1, 0], [0, 0, 3]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_one_results_infinite_slope_leaves_the_rows_of_the_others_alone():
    found = mg.jacobian(lambda x: [x[0], 2 * x[1], mg.sqrt(x) @ np.ones(3)])(np.zeros(3))
    assert np.array(found).tolist() == [[1, 0, 0], [0, 2, 0], [np.inf] * 3]


def test_jacobian_of_nested_and_empty_values():
    found = mg.jacobian(lambda a, b: {"p": a * b, "none": b[:0]}, (0, 1))(2.0, np.array([3.0, 4.0]))
    assert (found["p"][0].tolist(), found["p"][1].tolist()) == ([3, 4], [[2, 0], [0, 2]])
    assert [block.shape for block in found["none"]] == [(0,), (0, 2)]
    assert mg.jacobian(mg.sqrt)(np.array([0.0, 4.0])).tolist() == [[np.inf, 0], [0, 0.25]]


def test_second_derivatives_match_scipys():
    x, v = np.array([0.3, -1.2, 0.8]), np.array([1.0, 2.0, 3.0])
    assert_allclose(mg.hessian(rosenbrock)(x), optimize.rosen_hess(x))
    assert_allclose(mg.hvp(rosenbrock, x, v), optimize.rosen_hess_prod(x, v))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "BFGS"},
        {"method": "L-BFGS-B"},
        {"method": "trust-exact", "hess": mg.hessian(rosenbrock)},
        {"method": "Newton-CG", "hessp": partial(mg.hvp, rosenbrock)},
        {"method": "trust-constr", "hessp": partial(mg.hvp, rosenbrock)},
    ],
)
def test_scipy_minimize(options):
    result = optimize.minimize(mg.value_and_grad(rosenbrock), np.zeros(4), jac=True, **options)
    assert_allclose(result.x, 1, atol=1e-3)


def test_gradients():
    x, unused = Variable([1.0, 2.0]), Variable(1.0)
    h = x * x
    y = (h * h).sum()
    for_x, for_h, for_unused = mg.gradients(y, [x, h, unused])
    assert (list(for_x), list(for_h), for_unused.item()) == ([4, 32], [2, 8], 0)
    with pytest.raises(RuntimeError, match="not tracked"):
        mg.gradients(for_x.sum(), x)
    assert x.grad is None
    mg.gradients(y, x, create_graph=True).sum().backward()
    assert x.grad.tolist() == [12, 48]
    constant = mg.gradients(x.sum(), {"x": x}, create_graph=True)["x"]
    assert list(mg.gradients(constant.sum(), x)) == [0, 0]


def test_bad_calls():
    with pytest.raises(ValueError, match=r"scalar, not \(2,\)"):
        mg.grad(mg.sin)(np.ones(2))
    with pytest.raises(TypeError, match="str"):
        mg.grad(mg.sin)("one")
    with pytest.raises(TypeError, match="complex"):
        mg.grad(mg.exp)(1j)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        mg.jvp(mg.sin, (np.ones(2),), (np.ones(3),))
    with pytest.raises(ValueError, match="keys"):
        mg.hvp(lambda p: p["a"] ** 2, {"a": 1.0}, {"b": 1.0})
    with pytest.raises(RuntimeError, match="not tracked"):
        mg.gradients(Variable(1.0) * 2, Variable(1))
    with pytest.warns(UserWarning, match="math module"):
        assert mg.grad(math.sin)(1.0) == 0


def test_a_tall_jacobian_takes_a_users_rule_backward():
    clip = mg.Op(lambda x: x.copy())
    clip.backward(x=lambda g: mg.clamp(g, -1.5, 1.5))
    found = mg.jacobian(lambda x: mg.tile(2 * clip(x), 2))(np.ones(2))
    assert_allclose(found, np.tile(1.5 * np.eye(2), (2, 1)))


SLOPES_AT_3 = {
    "grad": lambda f: mg.grad(f)(3.0),
    "jvp": lambda f: mg.jvp(f, 3.0, 1.0)[1],
    "jacobian": lambda f: mg.jacobian(lambda x: f(x) * np.ones(2))(3.0)[0],
    "vmap of grad": lambda f: mg.vmap(mg.grad(f))(np.array([3.0]))[0],
}


@pytest.mark.parametrize("slope", SLOPES_AT_3.values(), ids=SLOPES_AT_3)
def test_an_input_that_is_frozen_for_a_while_is_followed_again(slope):
    def f(x):
        before = x * x
        constant = x.requires_grad_(False) * 1
        return before + constant * x.requires_grad_(True)

    assert slope(f) == 9


@pytest.mark.parametrize("slope", SLOPES_AT_3.values(), ids=SLOPES_AT_3)
def test_making_a_tensor_of_an_input_is_refused_and_does_not_untrack_it(slope):
    def f(x):
        with pytest.raises(TypeError):
            mg.tensor(x)
        with mg.no_grad():
            constant = mg.tensor(x)
        return x * x * constant

    assert slope(f) == 18


@pytest.mark.parametrize("slope", SLOPES_AT_3.values(), ids=SLOPES_AT_3)
def test_an_outer_derivative_passes_through_aux_alone(slope):
    assert slope(lambda a: mg.grad(lambda x: (x**2, a * a * x), has_aux=True)(2.0)[1]) == 12


@pytest.mark.parametrize("slope", SLOPES_AT_3.values(), ids=SLOPES_AT_3)
def test_a_frozen_input_can_be_differentiated_for_by_an_inner_call(slope):
    assert slope(lambda x: x * 1 * mg.grad(lambda y: y**2)(x.requires_grad_(False))) == 6


def test_aux_is_plain_if_the_scalar_is():
    weight = Variable(2.0)
    assert type(mg.grad(lambda x: (x * x, weight * x), has_aux=True)(1.0)[1]) is np.float64


def test_a_rule_in_numpy_may_read_a_weight_while_an_outer_derivative_runs():
    weight, op = Variable(2.0), mg.Op(lambda x: 2 * x)
    op.backward(x=lambda g: g * np.asarray(weight))
    assert mg.grad(lambda a: a * mg.grad(op)(1.0))(1.0) == 2


def test_gradients_is_a_constant_whatever_its_grad_is_unless_that_is_differentiated():
    w = Variable(2.0)
    assert not mg.gradients(w**3, w, grad=w * 1).requires_grad
    assert mg.grad(lambda a: mg.gradients(w**3, w, grad=a))(1.0).item() == 12


def scaled_by_a_hook(x, k):
    y = x * 1
    y.register_hook(lambda g: g * k)
    return y


def scaled_by_a_rule(x, k):
    op = mg.Op(lambda x: x + 0)
    op.backward(x=lambda g: g * k)
    return op(x)


@pytest.mark.parametrize("scaled", [scaled_by_a_hook, scaled_by_a_rule])
def test_what_a_hook_or_a_rule_closes_over_is_followed_or_warned_of(scaled):
    def slope(k):
        return mg.grad(lambda x: scaled(x, k) ** 2)(1.0)

    assert mg.jvp(slope, 3.0, 1.0) == (6, 2)
    assert mg.vmap(slope)(np.array([3.0, 4.0])).tolist() == [6, 8]
    assert slope(Variable(3.0)) == 6
    if scaled is scaled_by_a_hook:
        assert mg.grad(slope)(3.0) == 2
    else:
        with pytest.warns(mg.GradientWarning, match="closes over"):
            mg.grad(slope)(3.0)


@pytest.mark.parametrize("name", ["grad", "jacobian", "value_and_grad", "vjp"])
def test_a_weight_that_only_a_hook_uses_gets_its_gradient(name):
    k = Variable(3.0)
    slope = DERIVATIVES[name](lambda x: scaled_by_a_hook(x, k) ** 2)(2.0)
    (slope * k).backward()  # of 2x k²
    assert (slope, k.grad) == (12, 24)


def test_backward_warns_of_a_hook_that_closes_over_what_is_being_differentiated():
    def f(k):
        scaled_by_a_hook(Variable(1.0), k).backward()
        return k * k

    with pytest.warns(mg.GradientWarning, match="a hook closes over"):
        mg.grad(f)(3.0)


def test_a_hook_is_called_once_and_leaves_plain_results_plain():
    weight = Variable(2.0)

    def f(x):
        aux = [weight * x]
        (y := x * 1).register_hook(lambda g: aux.append(np.asarray(g)[()]))
        return y**2, aux

    slope, aux = mg.grad(f, has_aux=True)(3.0)
    assert [slope, *aux] == [6, 6, 6]
    assert set(map(type, [slope, *aux])) == {np.float64}
