"""`backward`, optimizers and `init` are not recorded, so a derivative around them must say so."""

import copy
import math

import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable, nn, optim

DERIVATIVES = {
    "grad": lambda f: mg.grad(f)(0.25),
    "jvp": lambda f: mg.jvp(f, 0.25, 1.0)[1],
}
each_derivative = pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)


def by_hand(w, _):
    return (w - 0.1 * w.grad) ** 2


def on_data(w, _):
    w.data -= 0.1 * w.grad
    return w * w


def by_an_optimizer(w, _):
    optim.SGD([w], lr=0.1).step()
    return w


def as_a_penalty(w, decay):
    return decay + w.grad**2


def by_its_norm(w, decay):
    return decay + nn.utils.clip_grad_norm_([w], 100.0)


@each_derivative
@pytest.mark.parametrize("use", [by_hand, on_data, by_an_optimizer, as_a_penalty, by_its_norm])
def test_a_gradient_that_depends_on_the_input_warns_where_it_is_used(derivative, use):
    def f(decay):
        w = Variable(1.0)
        (w + decay * w * w).backward()
        return use(w, decay)

    with pytest.warns(mg.GradientWarning, match=r"mg\.gradients") as caught:
        derivative(f)
    assert caught[0].lineno == use.__code__.co_firstlineno + 1


@each_derivative
def test_the_way_out_gives_the_hypergradient(derivative):
    def f(decay):
        w = Variable(1.0)
        return (w - 0.1 * mg.gradients(w + decay * w * w, w)) ** 2

    assert float(derivative(f).item()) == pytest.approx(2 * (1 - 0.1 * 1.5) * -0.2)


@each_derivative
def test_a_gradient_that_does_not_depend_on_the_input_is_quiet(derivative):
    def f(x):
        w = Variable(1.0)
        (w * w + x * x).mean().backward(retain_graph=True)
        return x * w.grad

    assert derivative(f) == 2


@each_derivative
def test_a_step_after_the_result_is_computed_is_quiet(derivative):
    def f(x):
        w = Variable(3.0)
        loss = x * w.detach()
        (x * w * w).backward(retain_graph=True)
        optim.SGD([w], lr=0.1).step()
        return loss

    assert derivative(f) == 3


def looked_at(w):
    assert w.grad is not None
    print(np.linalg.norm(w.grad), copy.deepcopy(w))
    return w


def taken_afresh(w):
    w.grad = None
    (3 * w).backward()
    return w.grad


@each_derivative
@pytest.mark.parametrize("three", [looked_at, taken_afresh, lambda w: 3 * np.sign(w.grad)])
def test_a_gradient_that_does_not_reach_the_result_is_quiet(derivative, three):
    def f(x):
        w = Variable(3.0)
        (x * w * w).backward()
        return x * three(w)

    assert derivative(f) == 3


def with_a_rate_set(w, a):
    optimizer = optim.SGD([w], lr=0.1)
    optimizer.param_groups[0]["lr"] = a
    optimizer.step()


@each_derivative
@pytest.mark.parametrize(
    "change",
    [
        lambda w, a: optim.SGD([w], lr=a).step(),
        lambda w, a: optim.Adam([w], betas=(a, 0.9)).step(),
        lambda w, a: optim.AdamW([{"params": [w], "weight_decay": a}]).step(),
        with_a_rate_set,
        lambda w, a: optim.SGD([w], lr=math.exp(a)),
        lambda w, a: optim.lr_scheduler.OneCycleLR(optim.SGD([w], lr=0.1), a, 10),
        lambda w, a: optim.lr_scheduler.CosineAnnealingLR(optim.SGD([w], lr=0.1), 8 * a),
        lambda w, a: optim.lr_scheduler.LambdaLR(optim.SGD([w], lr=0.1), lambda _: a),
        lambda w, a: nn.utils.clip_grad_norm_([w], a),
        nn.init.constant_,
        nn.init.uniform_,
        nn.init.normal_,
        nn.init.xavier_uniform_,
        nn.init.kaiming_normal_,
        nn.init.orthogonal_,
    ],
)
def test_an_option_that_is_being_differentiated_warns(derivative, change):
    def f(a, meant_as_a_constant=False):
        w = nn.Parameter(np.ones((2, 2)))
        (w * w).sum().backward()
        change(w, a.detach() if meant_as_a_constant else a)
        return w.detach().sum() * 0 + a

    with pytest.warns(mg.GradientWarning, match="is not recorded"):
        derivative(f)
    assert derivative(lambda a: f(a, meant_as_a_constant=True)) == 1
