"""A value that leaves the tape unannounced gives a warning, but only if a gradient is lost."""

import copy
import math
import pickle

import numpy as np
import pytest
from scipy.optimize import brentq

import minigrad as mg
from minigrad import Variable, nn, optim
from minigrad.autodiff.leaks import Follower
from minigrad.core.watchers import watchers


def by_name(w):
    e = math.exp(w)
    twice = 2 * e
    return w * twice


def helper(w):
    return math.exp(2 * w)


def through_a_list(w):
    terms = []
    for k in (1, 2):
        terms.append(math.sin(k * w))
    return w * sum(terms)


def by_filling(w):
    array = np.empty(2)
    array.fill(w)
    return (w * array).sum()


def through_a_module(w):
    class Gain(nn.Module):
        def forward(self, x):
            self.gain = float(x)
            return self.gain

    gain = Gain()(w)
    return w * gain


def by_a_nested_item(w):
    rows = np.eye(2)
    rows[0][1] = math.sin(w)
    return (w * rows).sum()


def through_a_closure(w):
    k = math.sin(w)

    def scaled(x):
        return k * x

    return scaled(w)


def beside_a_weight(w):
    y = Variable(2.0) * math.exp(w)
    return y + w


def by_a_pattern(w):
    match math.sin(w):
        case k:
            return w * k


def after_its_name_is_reused(w):
    k, _ = math.sin(w), 2.0
    kept = k
    k = w * w
    return k * kept


def past_another_derivative(w):
    k = math.sin(w * 1)
    mg.grad(mg.sin)(mg.jvp(mg.sin, 1.0, 1.0)[1])
    mg.gradients(w * (x := Variable(3.0)), x, create_graph=True)
    return w * k


def in_a_new_leaf(w):
    leaf = Variable(float(w))
    return leaf * w


def by_a_numpy_writer(w):
    array = np.zeros((2, 2))
    np.fill_diagonal(array, float(w))
    return (w * array).sum()


def by_a_hook(w):
    layer = nn.Tanh()
    layer.register_forward_pre_hook(lambda _, args: math.sin(args[0]))
    return layer(w) * w


def in_an_op_that_closes_over_it(w):
    k = math.sin(w)
    op = mg.Op(lambda x: x * k)
    op.backward(x=lambda g: g * k)
    return op(w * 1)


LOSING = [
    after_its_name_is_reused,
    past_another_derivative,
    in_a_new_leaf,
    by_a_numpy_writer,
    by_a_hook,
    in_an_op_that_closes_over_it,
    lambda w: w * math.exp(w),
    lambda w: w + math.sin(w * w),
    lambda w: w * np.float64(w),
    lambda w: w * helper(w),
    lambda w: w * Variable(float(w)),
    lambda w: w * sum([math.sin(k * w) for k in (1, 2)]),
    lambda w, other=Variable(2.0): math.sin(w) * float(other) * w,  # noqa: B008
    by_name,
    through_a_list,
    by_filling,
    through_a_module,
    by_a_nested_item,
    through_a_closure,
    beside_a_weight,
    by_a_pattern,
]
DERIVATIVES = {
    "backward": lambda f: f(Variable(1.0)).backward(),
    "gradients": lambda f: mg.gradients(f(w := Variable(1.0)), w),
    "grad": lambda f: mg.grad(f)(1.0),
    "jvp": lambda f: mg.jvp(f, 1.0, 1.0),
    "hessian": lambda f: mg.hessian(f)(1.0),
}


@pytest.mark.parametrize("f", LOSING)
@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_number_that_goes_on_into_the_result_warns_at_its_line(f, derivative):
    with pytest.warns(mg.GradientWarning, match=r"\.item\(\)") as caught:
        derivative(f)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("f", [math.sin, lambda x: math.sin(x), lambda x: (x, helper(x))])
@pytest.mark.parametrize("derivative", [lambda f: mg.vjp(f, 1.0), DERIVATIVES["jvp"]])
def test_a_number_that_is_returned_warns(f, derivative):
    with pytest.warns(mg.GradientWarning):
        derivative(f)


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_deliberate_ways_out_branches_and_logs_are_quiet(derivative):
    log = []

    def f(w):
        part = w * w.item() * float(w.detach()) * int(w)
        log.append(float(part))
        if math.isnan(part) or float(w) > 5:
            raise AssertionError
        return part * math.sqrt(len(log)) + 0.5 * w

    derivative(f)
    assert log == [1]


def test_a_training_loop_that_logs_is_quiet():
    model, x = nn.Linear(2, 1), np.ones((3, 2))
    optimizer, history, total, parts = optim.SGD(model.parameters()), [], 0.0, 2

    def loss_and_log():
        loss = (model(x) ** 2).mean()
        return loss, float(loss)

    for step in range(3):
        optimizer.zero_grad()
        loss, logged = loss_and_log()
        penalty = (model.weight**2).sum()
        history.append((float(loss), math.exp(penalty), logged))
        ((loss + penalty * math.sqrt(step)) / float(parts)).backward()
        optimizer.step()
        total += float(loss) + float((model(x) * (1 / parts)).sum()) + float(model.bias)
    assert len(history) == 3


def test_a_number_from_values_that_are_not_differentiated_is_quiet():
    scale = Variable(2.0)
    with mg.no_grad():
        assert mg.grad(lambda x: x * float(scale))(1.0) == 2


def set_data(layer, w):
    layer.weight.data = w


@pytest.mark.parametrize(
    "put",
    [
        lambda layer, w: layer.load_state_dict({"weight": w}),
        lambda layer, w: setattr(layer, "weight", nn.Parameter(w * 2)),
        set_data,
        lambda layer, w: pickle.dumps(w),
    ],
)
def test_putting_a_traced_value_into_a_module_warns(put):
    layer = nn.Linear(2, 1, bias=False)

    def f(w):
        put(layer, w)
        return layer(np.ones(2)).sum() + w.sum()

    with pytest.warns(mg.GradientWarning, match="functional_call"):
        mg.grad(f)(np.ones((1, 2)))
    put(layer, nn.Linear(2, 1).weight)  # outside a transform, that is just copying weights


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: copy.deepcopy([x * 1])[0]])
def test_a_copy_of_a_traced_value_is_traced(clone):
    def f(x):
        return x * clone(x)

    assert mg.grad(f)(3.0) == mg.jvp(f, 3.0, 1.0)[1] == 6
    assert mg.vmap(mg.grad(f))(np.array([3.0])) == 6


def test_gradients_inside_a_transform_is_differentiated():
    assert mg.grad(lambda x: x + mg.gradients(x**3, x))(2.0) == 13
    assert mg.grad(lambda x: x + mg.gradients(x**3, x).detach())(2.0) == 1


def test_asking_for_a_derivative_that_nothing_connects_warns():
    x, unused = Variable([[1.0, 2.0]]), Variable(1.0)
    u = (x * x).sum()
    for xs in (x[:, 0], [x, x[:, 0]], unused):
        with pytest.warns(mg.GradientWarning, match="not computed from"):
            mg.gradients(u, xs)
    mg.gradients(u, [x, unused])
    slope = mg.gradients((x * unused).sum(), x, create_graph=True)
    assert not mg.gradients(slope.sum(), x).data.any()


def test_a_number_is_followed_through_an_inner_derivative():
    with pytest.warns(mg.GradientWarning, match="left the tape"):
        mg.grad(lambda x: x * mg.grad(lambda y: y * math.sin(x))(1.0))(1.0)


def test_a_number_is_followed_past_a_backward_pass():
    w = Variable(1.0)
    k = math.exp(w)
    (w * w).backward()
    with pytest.warns(mg.GradientWarning, match="left the tape"):
        (k * w).backward()


def logged(w):
    loss = w * w
    return {"loss": loss, "log": float(loss)}


def beside_its_log(w):
    out = logged(w)
    return out["loss"] / 2


def after_a_test(w):
    total = float(w)
    return w * 1.5 * (total > 1)


@pytest.mark.parametrize(
    "f",
    [
        beside_its_log,
        after_a_test,
        lambda w: w * 1.5 if float(w) > 1 else w * 3,
        lambda w: 1.5 * (w - math.floor(w)),
        lambda w: sum(w * 0.75 for _ in range(math.ceil(float(w)))),
        lambda w: 1.5 * w * math.isfinite(w),
    ],
)
def test_a_number_with_no_gradient_to_lose_is_quiet(f):
    w = Variable(1.5)
    f(w).backward()
    assert w.grad == mg.grad(f)(1.5) == 1.5


def test_the_log_itself_is_still_followed():
    out = logged(w := Variable(1.5))
    with pytest.warns(mg.GradientWarning, match="left the tape"):
        (out["log"] * w).backward()


def test_the_logs_of_a_loop_of_grads_are_let_go():
    w, state = Variable(2.0), {"lr": 0.25}
    for _ in range(2):
        state["loss"] = float(w * w)
        slope = mg.grad(lambda w: w * w)(w)
        w = w - state["lr"] * slope
    (w * w).backward()
    assert not watchers(Follower)


def test_a_running_average_of_one_models_loss_ends_with_anothers_gradients():
    actor, critic, average = Variable(1.0), Variable(2.0), 1.0
    for _ in range(2):
        loss = critic * critic
        slope = mg.gradients(loss / average, critic)
        average = float(loss)
        mg.gradients(actor * actor, actor)
    assert slope.item() == 1


def test_tolist_is_a_quiet_way_out():
    w = Variable([[1.0, 2.0]])
    assert w.tolist() == [[1.0, 2.0]]


class Exponential(nn.Module):
    def __init__(self):
        self.rate = nn.Parameter(np.array(1.0))

    def forward(self, x):
        return x * math.exp(self.rate)


def out_of_a_tape_block(w):
    with mg.Tape():
        k = math.sin(w)
    return k


HANDED_ON_BY_MINIGRAD = [
    lambda w: mg.vmap(lambda t: t * math.sin(w))(np.ones(2)).sum(),
    lambda w: mg.functional_call(Exponential(), {"rate": w}, 1.0),
    lambda w: mg.tree_map(lambda p: math.sqrt(p), [w])[0],
    lambda w: mg.tree_map(math.sqrt, [w])[0],
    lambda w: mg.recompute(lambda t: math.sin(t))(w),
    lambda w: mg.enable_grad()(helper)(w),
    lambda w: mg.functional_call(nn.Sequential(Exponential()), {"0.rate": w}, 1.0),
    lambda w: mg.grad(lambda t: t * t * math.sin(2 * w))(1.0),
    out_of_a_tape_block,
]


@pytest.mark.parametrize("number", HANDED_ON_BY_MINIGRAD)
@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_number_is_followed_out_through_minigrads_own_functions(number, derivative):
    def f(w):
        k = number(w)
        return w + k

    with pytest.warns(mg.GradientWarning, match="left the tape"):
        derivative(f)


def test_logs_that_come_out_through_minigrads_functions_are_quiet():
    def loss(params):
        value = params["w"] ** 2
        return value, {"loss": float(value)}

    def after_a_step(params):
        sizes = mg.tree_map(lambda p: math.fabs(p), params)
        slopes, log = mg.grad(loss, has_aux=True)(params)
        logs.append((sizes, log))
        return loss(mg.tree_map(lambda p, g: p - 0.25 * g, params, slopes))[0]

    logs, params = [], {"w": 2.0, "unused": 1.0}
    for _ in range(2):
        assert mg.grad(after_a_step)(params) == {"w": 1, "unused": 0}
    assert logs == [(params, {"loss": 4})] * 2


@mg.Op
def root(f, a):
    return brentq(f, -9, 9, args=(a,))


root.backward(a=lambda g, f, a, out: -g * mg.grad(f, 1)(out, a) / mg.grad(f)(out, a))


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_kernel_that_reads_a_tracked_value_from_outside_warns(derivative):
    with pytest.warns(mg.GradientWarning, match="in the kernel root") as caught:
        derivative(lambda k: root(lambda x, a: k * x - a, 1.0) + k * k)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_kernel_may_read_a_tracked_value_that_is_not_differentiated_or_is_an_argument(derivative):
    weight = Variable(2.0)
    if derivative is not DERIVATIVES["backward"]:
        derivative(lambda a: scaled_by(lambda: weight, a) * a)
    derivative(lambda a: scaled_by(lambda: a * 0 + 2, a) * a)
    assert mg.grad(lambda a: scaled_by(lambda: weight, a))(1.0) == 2


@mg.Op
def scaled_by(factor, x):
    return float(factor()) * x


scaled_by.backward(x=lambda g: 2 * g)


def test_a_derivative_inside_a_kernel_still_warns():
    with pytest.warns(mg.GradientWarning, match="left the tape"):
        mg.Op(lambda x: mg.grad(lambda t: t * math.sin(t))(x))(np.array(1.0))


def test_a_kernel_may_read_tracked_values_of_its_own():
    @mg.Op
    def twice(x):
        own = Variable(x)
        (own * own).backward()
        return float(own * 0 + own.grad)

    twice.backward(x=lambda g: 2 * g)
    assert mg.value_and_grad(twice)(3.0) == (6, 2)


def returned_beside_the_loss(w):
    log = float(w)
    return 1.5 * w, log


def with_a_log_at_each_step(w):
    def step(h):
        return h * 1.0, float(h)

    total, h = 0, w
    for _ in range(3):
        h, log = mg.recompute(step)(h)
        total = total + h * 0.5
    return total, log


def after_a_call_into_a_module(w):
    np.testing.assert_allclose(float(w), 1.5)
    return np.multiply(w, 1.5), None


def with_hooks_that_log(w):
    log, model = [], nn.Sequential(nn.Identity(), nn.Identity())
    model[0].register_forward_hook(lambda _, args, out: log.append(float(out)))
    model.apply(lambda _: log.append(float(w)))
    return model(w) * 1.5, log


def with_a_log_among_the_settings(w):
    run = {"history": [], "scale": 1.5}
    run["history"].append(float(w))
    return w * run["scale"], run


def with_a_closure_that_logs_too(w):
    log = [float(w)]

    def loss():
        log.append(0)
        return w * 1.5

    return loss(), log


def with_the_first_of_two_results(w):
    return returned_beside_the_loss(w)[0].sum(), None


@pytest.mark.parametrize(
    "f",
    [
        returned_beside_the_loss,
        with_a_log_at_each_step,
        after_a_call_into_a_module,
        with_hooks_that_log,
        with_the_first_of_two_results,
        with_a_log_among_the_settings,
        with_a_closure_that_logs_too,
    ],
)
def test_a_log_that_travels_beside_the_loss_is_quiet(f):
    loss, _ = f(w := Variable(1.5))
    loss.backward()
    assert w.grad == mg.grad(f, has_aux=True)(1.5)[0] == 1.5


def test_a_number_that_was_warned_of_is_not_held_against_a_later_call():
    def run(f):
        result = f()
        return [result]

    with pytest.warns(mg.GradientWarning, match="left the tape"):
        run(lambda: mg.grad(lambda w: math.sin(w) * w)(2.0))
    assert run(lambda: mg.jvp(np.sin, 0.0, 1.0)) == [(0, 1)]


def test_a_number_is_followed_out_of_a_vjp_that_is_never_pulled_back():
    def f(a):
        y, _ = mg.vjp(lambda x: x * math.sin(a), 1.0)
        return y * a

    with pytest.warns(mg.GradientWarning, match="left the tape"):
        mg.grad(f)(2.0)


def test_a_number_is_followed_out_of_forward_mode():
    w = mg.Variable(2.0)
    rate = mg.jvp(lambda x: x * math.sin(w), 1.0, 1.0)[1]
    with pytest.warns(mg.GradientWarning, match="left the tape"):
        (rate * w).backward()
