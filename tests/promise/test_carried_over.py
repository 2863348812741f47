"""Values that one call of a derivative keeps for the next."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import Variable, nn

W = np.array([1.0, 2.0])
DERIVATIVES = {
    "grad": lambda f, w: mg.grad(f)(w),
    "value_and_grad": lambda f, w: mg.value_and_grad(f)(w),
    "vjp": lambda f, w: mg.vjp(f, w)[1](1.0),
    "jacobian": lambda f, w: mg.jacobian(f)(w),
    "hessian": lambda f, w: mg.hessian(f)(w),
    "hvp": lambda f, w: mg.hvp(f, w, W),
    "jvp": lambda f, w: mg.jvp(f, (w,), (W,)),
    "jvp of grad": lambda f, w: mg.jvp(mg.grad(f), (w,), (W,)),
    "vmap of grad": lambda f, w: mg.vmap(lambda x: mg.grad(lambda w: f(w) * x)(w))(W),
}
each_derivative = pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)
each_input = pytest.mark.parametrize("given", [np.array, Variable])


def caching(make, use=lambda kept, w: (3 * kept * w).sum()):
    cache = []

    def f(w):
        cache[:] = cache or [make(w)]
        return use(cache[0], w)

    return f


@each_derivative
@each_input
@pytest.mark.parametrize("first", ["grad", "hessian", "jvp", "jvp of grad", "vmap of grad"])
@pytest.mark.parametrize("make", [lambda w: w, lambda w: w * w, lambda w: w[::-1]])
def test_a_cache_of_an_earlier_input_warns(first, derive, given, make):
    f = caching(make)
    DERIVATIVES[first](f, W)
    with pytest.warns(mg.GradientWarning, match="Compute it again in each call"):
        derive(f, given(W))


@each_derivative
def test_so_does_a_result_that_is_all_from_the_cache(derive):
    f = caching(lambda w: (w**3).sum(), lambda kept, w: kept)
    derive(f, W)
    with pytest.warns(mg.GradientWarning, match="counts as a constant"):
        derive(f, W)


def changed_in_place(kept, w):
    h = kept * w
    h[0] *= w[1]
    h += kept
    return (h**2).sum()


USES = {
    "in place": changed_in_place,
    "mapped": lambda kept, w: mg.vmap(lambda x: mg.sin(x * kept * w).sum())(W).sum(),
    "recomputed": lambda kept, w: mg.recompute(lambda h: mg.sin(h * w))(kept * w).sum(),
    "two results": lambda kept, w: mg.topk(kept * w**2, 1)[0].sum(),
    "looked up": lambda kept, w: (kept * w**2)[[1, 1, 0]].sum(),
    "masked": lambda kept, w: mg.where(w > 1, mg.sqrt(kept * (w - 1)), 0).sum(),
}


@each_derivative
@pytest.mark.parametrize("first", ["grad", "jvp", "vmap of grad"])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_numbers_that_come_with_the_warning_are_those_for_a_constant(first, derive, use):
    f = caching(lambda w: w * w, use)
    DERIVATIVES[first](f, W)
    with pytest.warns(mg.GradientWarning, match="earlier derivative"):
        found = mg.tree_map(lambda x: x.data if isinstance(x, Variable) else x, derive(f, W))
    expected = derive(lambda w: use(W * W, w), W)
    assert_allclose(mg.ravel_tree(found)[0], mg.ravel_tree(expected)[0])


def test_so_does_a_module_that_normalises_its_weight_once():
    class Normalised(nn.Linear):
        unit = None

        def forward(self, x):
            self.unit = self.weight / mg.norm(self.weight) if self.unit is None else self.unit
            return (self.unit * x + self.bias).sum()

    model = Normalised(2, 1)
    gradient = mg.grad(lambda state: mg.functional_call(model, state, W))
    state = {"weight": W[None, ::-1], "bias": np.zeros(1)}
    gradient(state)
    with pytest.warns(mg.GradientWarning, match="earlier derivative"):
        gradient(state)


@each_derivative
@each_input
@pytest.mark.parametrize(
    "make", [lambda w: (w * w).detach(), lambda w: Variable(W) * W, lambda w: (w > 0) * W**2]
)
def test_a_cache_of_a_constant_is_fine(derive, given, make):
    f = caching(make)
    derive(f, given(W))
    derive(f, given(W))
    with mg.no_grad():
        assert_allclose(mg.grad(f)(W), 3 * W**2)


@each_derivative
def test_a_running_total_that_is_no_part_of_the_result_is_fine(derive):
    total = [0.0]

    def f(w):
        loss = (w**3).sum()
        total[0] = total[0] + loss
        return loss

    for _ in range(3):
        derive(f, W)
    with mg.Tape():
        assert_allclose(mg.grad(f)(W), 3 * W**2)
    assert total[0].item() == 36


def test_an_aside_that_uses_a_kept_value_comes_out_plain():
    previous = [W]

    def f(w, x):
        drift, previous[0] = ((w - previous[0]) * x).sum(), w * 1
        return (w * x).sum(), drift

    step = mg.vmap(mg.grad(f, has_aux=True), in_axes=(None, 0))
    step(W, np.eye(2))
    drift = step(W + 1, np.eye(2))[1]
    assert type(drift) is np.ndarray
    assert_allclose(drift, 1)


def test_a_cache_is_noticed_although_an_inner_derivative_once_found_it_fresh():
    pullback = mg.vjp(mg.sin, W)[1]  # while this lives, each derivative looks at its history
    f = caching(lambda w: w * w, lambda kept, w: mg.grad(lambda x: (x * kept).sum())(W).sum())
    mg.grad(f)(W)
    with pytest.warns(mg.GradientWarning, match="earlier derivative"):
        mg.grad(f)(W)
    assert_allclose(pullback(W)[0], W * np.cos(W))


@each_derivative
@pytest.mark.parametrize("first", ["grad", "jvp", "vmap of grad"])
def test_a_kept_value_may_be_detached_compared_or_used_without_recording(first, derive):
    def use(kept, w):
        with mg.no_grad():
            scale = kept * 2
        return (scale * (kept + 1).detach() * (kept > 2) * w**2).sum()

    kept = []
    DERIVATIVES[first](lambda w: kept.append(w * w) or kept[0].sum(), W)
    found, expected = (derive(partial(use, h), W) for h in (kept[0], Variable(W * W, False)))
    assert_allclose(mg.ravel_tree(found)[0], mg.ravel_tree(expected)[0])


@pytest.mark.parametrize("first", ["grad", "jvp", "vmap of grad"])
def test_a_kept_value_may_be_an_argument(first):
    kept = []
    DERIVATIVES[first](lambda w: kept.append(w * w) or kept[0].sum(), W)
    with mg.no_grad():
        assert_allclose(mg.hvp(lambda w, h: (w * w * h).sum(), W, W, kept[0]), 2 * W**3)
        assert_allclose(mg.grad(lambda w, h: (w * h).sum())(W, kept[0]), W**2)
        assert_allclose(mg.grad(lambda h: (h * h).sum())(kept[0]), 2 * W**2)
        assert_allclose(mg.jvp(lambda h: h * h, (kept[0],), (W,))[1], 2 * W**3)
        mapped = mg.vmap(lambda x, h: mg.grad(lambda w: (w * h * x).sum())(W), (0, None))
        assert_allclose(mapped(W, kept[0]), np.outer(W, W**2))


def test_what_a_derivative_returned_may_be_used_in_another():
    w = Variable(W)
    (value, square), slope = mg.value_and_grad(lambda w: ((w**3).sum(), w * w), has_aux=True)(w)
    mg.grad(lambda u: (u * (slope + square)).sum() + value)(W).sum().backward()
    assert_allclose(w.grad, 8 * W)


def test_another_derivative_may_go_back_through_an_earlier_one():
    w = Variable(W)
    pullback = mg.vjp(lambda w: mg.exp(w * w), w)[1]
    expected = 2 * W * np.exp(W**2)
    assert_allclose(mg.grad(lambda u: pullback(u)[0].sum())(W).data, expected)
    assert_allclose(mg.jvp(lambda u: pullback(u)[0], (W,), (np.ones(2),))[1].data, expected)
    value = mg.value_and_grad(lambda w: mg.exp(w * w).sum())(w)[0]
    found = mg.grad(lambda u: (u * mg.gradients(value, w, create_graph=True)).sum())(W)
    assert_allclose(found.data, expected)


@pytest.mark.parametrize("first", ["grad", "jvp", "vmap of grad"])
def test_the_derivative_around_a_call_may_use_what_that_kept(first):
    def outer(w):
        kept = []
        DERIVATIVES[first](lambda w: kept.append(w * w) or kept[0].sum(), w)
        return kept[0].sum()

    assert_allclose(mg.grad(outer)(W), 2 * W)
    assert_allclose(mg.jvp(outer, (W,), (W,))[1], 2 * W @ W)
    assert_allclose(mg.grad(lambda w: (outer(W) * w).sum())(W), W @ W)


def test_a_rule_may_take_derivatives_that_close_over_what_it_saved():
    root = mg.Op(lambda a: np.sqrt(a))

    def implicit(g, a, out):
        slope = mg.grad(lambda z: (z * z - a).sum())(out)
        return mg.vjp(lambda a: out * out - a, a)[1](-g / slope)[0]

    root.backward(a=implicit)
    assert_allclose(mg.hessian(lambda w: root(w).sum())(W), np.diag(-(W**-1.5) / 4))
