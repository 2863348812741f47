import math

import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 3))


def make_op(kernel, **rules):
    kernel.__name__ = "suspect"
    op = mg.Op(kernel)
    op.backward(**rules)
    return op


def failure(f, *inputs, **options):
    with pytest.raises(mg.GradcheckError) as caught:
        mg.gradcheck(f, *inputs, **options)
    assert not caught.value.report
    return caught.value


def lose_repeats(g, x_shape, index):
    out = np.zeros(x_shape)
    out[index] += g
    return out


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x**3, np.array([0.7, 1.3], np.float32)),
        (lambda x: x**3, [0.7, 1.3]),
        (lambda x: mg.exp(x.astype(np.float16)), X),
        (lambda x: x * x, 0.0),
        (mg.log, np.array([1e-9, 1.0, 1e9])),
        (mg.sin, np.array([1e-12, 1e4])),
        (lambda x: mg.sin(1e4 * x), X),
        (lambda x: (x + 1e8) - 1e8, X),
        (lambda x: mg.softmax(x).sum(1) - 1, X),
        (lambda x: mg.log_softmax(x + np.array([0, -np.inf, 0])), X),
        (lambda x: mg.relu(x), np.array([1e-7, -1e-7])),
        (lambda x: mg.gradients((x**3).sum(), x, create_graph=True), X),
        (lambda p: {"y": p["a"] * p["b"][0], "n": p["b"][1]}, {"a": 2.0, "b": (X, 3)}),
        (lambda x: x[:0], X),
    ],
)
@pytest.mark.parametrize("order", [1, 2])
def test_right_gradients_pass(f, x, order):
    assert mg.gradcheck(f, x, order=order)


@pytest.mark.parametrize(
    ("f", "x", "op"),
    [
        (mg.relu, [0.0, 1.0], "relu"),
        (mg.abs, [0.0, 1.0], "abs"),
        (mg.max, [2.0, 2.0, 1.0], "max"),
        (mg.max, [2.0, 2.0, 2.0], "max"),
        (mg.sort, [2.0, 2.0, 2.0], "sort"),
        (mg.norm, [0.0, 0.0], "norm"),
        (mg.floor, [1.0, 1.5], "floor"),
        (lambda x: mg.relu(x) - mg.relu(-x), [0.0], "relu"),
        (lambda x: mg.max_pool2d(x, 2), np.ones((2, 16, 16)), "max_pool2d"),
    ],
)
def test_a_kink_or_a_tie_passes_and_is_mentioned(f, x, op):
    report = mg.gradcheck(f, x)
    assert report
    assert "a kink, a tie" in str(report)
    assert f"{op} at" in str(report)


@pytest.mark.parametrize(
    ("kernel", "rule", "cause"),
    [
        (lambda x: x * x, lambda g, x: g * x, "0.5 times"),
        (lambda x: x * x, lambda g, x: 2.002 * g * x, "1.001 times"),
        (lambda x: np.cos(x), lambda g, x: g * np.sin(x), "sign"),
        (lambda x: x @ X, lambda g: g @ X, "transpose"),
        (lambda x: x.T, lambda g: g, "transpose"),
        (lambda x: 1e-7 * x, lambda g: 0, "zero"),
        (lambda x: x, lambda g: g * np.nan, "NaN"),
        (lambda x: x * x, lambda g, x: 2 * x, "factor g missing"),
    ],
)
@pytest.mark.parametrize("scale", [1e-8, 1e-5, 1, 1e8])
def test_the_op_its_input_its_line_and_the_cause_are_named(kernel, rule, cause, scale):
    suspect = make_op(kernel, x=rule)

    def f(weights):
        hidden = suspect(mg.tanh(weights))
        return scale * (mg.relu(hidden) + hidden * X + 100).sum()

    error = failure(f, X)
    assert isinstance(error, AssertionError)
    assert (error.op, error.report.input) == ("suspect", "x")
    assert "hidden = suspect(mg.tanh(weights))" in str(error)
    assert "/ d x[" in str(error)
    assert cause in error.report.cause


@pytest.mark.parametrize("index", [np.array([2, 0]), [2, 0], np.array([1, 1, 0])])
def test_lost_repeats_are_found_even_if_the_tests_indices_are_distinct(index):
    rows = make_op(lambda x, index: x[index], x=lose_repeats)
    error = failure(lambda x: rows(x, index), X)
    assert error.op == "suspect"
    assert "repeated indices" in error.report.cause


@pytest.mark.parametrize(
    ("kernel", "rule", "x"),
    [
        (lambda x: x.max(), lambda g, x, out: g * (x == out), [2.0, 2.0, 1.0]),
        (lambda x: abs(x), lambda g, x: g * np.where(x == 0, 5, np.sign(x)), [0.0, 1.0]),
        (lambda x: abs(x), lambda g, x: g * x / abs(x), [0.0, 1.0]),
        (lambda x: abs(x), lambda g, x: g * np.sign(x) / 2, [0.0]),
    ],
)
def test_a_kink_excuses_no_bug(kernel, rule, x):
    assert failure(make_op(kernel, x=rule), x).op == "suspect"


def under_no_grad(x):
    with mg.no_grad():
        return mg.exp(x)


@pytest.mark.parametrize(
    ("f", "way"),
    [
        (lambda x: x * x.detach(), ".detach()"),
        (lambda x: x * x.data, ".data"),
        (lambda x: x * math.sin(x), "float()"),
        (lambda x: mg.abs(x - 0.5) + x.item(), ".item()"),
        (under_no_grad, "no_grad"),
    ],
)
def test_with_no_op_at_fault_it_points_at_what_left_the_tape(f, way):
    error = failure(f, 0.5)
    assert error.op is None
    assert "no op is at fault" in str(error)
    assert way in error.report.cause
    assert "test_gradcheck.py" in error.report.cause


def test_order_two_finds_what_order_one_cannot():
    slope = make_op(lambda x: 3 * x**2, x=lambda g, x: g * x)

    @mg.Op
    def cube(x):
        return x**3

    cube.backward(x=lambda g, x: g * slope(x))
    assert mg.gradcheck(cube, X)
    assert failure(cube, X, order=2).op == "suspect"
    cube.backward(x=lambda g, x: g * 3 * np.asarray(x) ** 2)
    assert mg.gradcheck(cube, X)
    assert failure(cube, X, order=2).op == "cube"


def test_a_broken_rule_is_a_failed_check():
    report = mg.gradcheck(make_op(lambda x: x, x=lambda g: None), X, raise_on_failure=False)
    assert (bool(report), report.op) == (False, "suspect")


def test_one_wrong_element_in_a_large_input_is_found():
    spoilt = np.ones((300, 300))
    spoilt[123, 45] = 1.5
    suspect = make_op(lambda x: np.sin(x), x=lambda g, x: g * np.cos(x) * spoilt)
    error = failure(lambda x: suspect(x).sum(), RANDOM.uniform(0.5, 1, (300, 300)))
    assert error.op == "suspect"
    assert "x[123, 45]" in error.report.worst.name


def test_a_model_is_checked_in_float64_and_left_as_it_was():
    nn = mg.nn
    model = nn.Sequential(
        nn.Linear(3, 40), nn.BatchNorm1d(40), nn.ReLU(), nn.Dropout(), nn.Linear(40, 2)
    )
    own, running = np.random.default_rng(5), np.zeros(3)

    def loss():
        noisy = X + own.normal(size=3) + np.random.normal(size=3)
        mg.batch_norm(noisy, running, None, training=True)
        return mg.cross_entropy(model(noisy.astype(np.float32)), [0, 1, 1])

    def everything():
        grads = [p.grad.copy() for p in model.parameters()]
        states = mg.get_rng_state(), own.bit_generator.state, np.random.get_state()
        return (
            model.state_dict(),
            grads,
            states,
            running.copy(),
            [p.dtype for p in model.parameters()],
        )

    loss().backward()
    alias, before = model[0].weight.data, everything()
    assert mg.gradcheck(loss, params=model.parameters(), order=2)
    assert mg.gradcheck(loss, params=model)
    np.testing.assert_equal(everything(), before)
    assert model[0].weight.data is alias


def test_a_variable_that_the_function_reaches_by_another_way_is_still_checked():
    w = Variable(X)
    assert failure(lambda _: w * w.detach(), w).op is None


def test_an_input_with_no_effect_is_mentioned():
    assert "for b is zero" in str(mg.gradcheck(lambda a, b: a * 2, 1.0, 1.0))


def test_bad_calls():
    calls = iter(range(100))
    with pytest.raises(RuntimeError, match="different results"):
        mg.gradcheck(lambda x: x * next(calls), 1.0)
    with pytest.raises(ValueError, match="nothing to check"):
        mg.gradcheck(mg.sin, np.arange(3))
    with pytest.raises(ValueError, match="order"):
        mg.gradcheck(mg.sin, 1.0, order=3)
    with pytest.raises(ValueError, match="NaN"):
        mg.gradcheck(mg.log, -1.0)


def test_the_plot_shows_a_v_when_right_and_a_plateau_when_wrong(tmp_path):
    right = mg.gradcheck(mg.exp, 1.0).plot(tmp_path / "right.png")
    errors = right.axes[0].lines[0].get_ydata()
    assert min(errors) < min(errors[0], errors[-1]) / 100
    assert (tmp_path / "right.png").stat().st_size
    wrong = failure(make_op(lambda x: 2 * x, x=lambda g: g), 1.0).report.plot()
    np.testing.assert_allclose(wrong.axes[0].lines[0].get_ydata(), 1, rtol=1e-3)


@pytest.mark.parametrize(
    "rule", [lambda g, x: 2 * x, lambda g, x: abs(g) * 2 * x, lambda g, x: g * x]
)
def test_a_fault_that_the_function_hides_is_found(rule):
    square = make_op(lambda x: x * x, x=rule)
    assert failure(lambda x: (1e9 * x + square(x)).sum(), X).op == "suspect"


def test_a_backward_pass_inside_the_function_leaves_no_trace():
    other, noise = Variable(1.0), np.random.RandomState(0)

    def f(x):
        (other * 3).backward()
        return x * noise.normal()

    assert mg.gradcheck(f, X)
    assert other.grad is None
