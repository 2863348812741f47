"""A setting that is given as a Variable, above all at the values for which there are shortcuts."""

import inspect

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.core.errors import RuleError
from tests.ops.checks import assert_close, assert_same, results, weights
from tests.ops.samples import ROWS

X = np.random.default_rng(0).normal(size=(3, 4))
SPECIAL = 0.0, 1.0, 2.0
CONSTANTS = {(f"{kind}_norm", "eps") for kind in ("layer", "rms", "batch", "group", "instance")}
WITHOUT_RULES = {("elu", "alpha"), ("leaky_relu", "negative_slope")}


def float_parameters(function):
    declared = inspect.signature(getattr(function, "__wrapped__", function)).parameters.values()
    return [p.name for p in declared if p.annotation in (float, float | None)]


each_setting = pytest.mark.parametrize(
    ("row", "name"),
    [
        (row, name)
        for row in ROWS
        if row.name.partition("[")[0] in mg.__all__
        for name in float_parameters(row.function)
    ],
    ids=str,
)


def losses_by_setting(row, name):
    """For each smooth sample: `loss(setting, inputs)`, the inputs, and the settings it takes."""
    signature = inspect.signature(row.function)
    for sample in [sample for sample in row.samples if sample.smooth and sample.inputs][:4]:

        def loss(setting, inputs, sample=sample):
            def call(*args, **kwargs):
                bound = signature.bind(*args, **kwargs)
                bound.arguments[name] = setting
                return results(row.function(*bound.args, **bound.kwargs))[row.output]

            mg.seed(0)
            out = sample.call(call, [x * 1 for x in inputs])
            return (out * weights(out.shape)).sum()

        values = [value for value in (*SPECIAL, 0.5) if is_finite_at(loss, value, sample.inputs)]
        yield loss, sample.inputs, values


def is_finite_at(loss, *args):
    try:
        with np.errstate(all="ignore"):
            return np.isfinite(loss(*args))
    except ValueError:
        return False


@each_setting
def test_a_tracked_setting_gets_its_gradient_or_an_error(row, name):
    for loss, inputs, values in losses_by_setting(row, name):
        for value in values:
            if (row.name, name) in CONSTANTS | WITHOUT_RULES:
                with pytest.raises((TypeError, RuleError), match=f"{name}.*detach"):
                    mg.grad(loss)(value, inputs)
            elif not (name == "p" and value == (1 if "dropout" in row.name else 0)):  # a jump
                step = 1e-7 if is_finite_at(loss, value + 1e-7, inputs) else -1e-7
                slope = (loss(value + step, inputs) - loss(value, inputs)) / step
                assert_close(mg.grad(loss)(value, inputs), slope, 1e-4, 1e-5, note=value)


@each_setting
@pytest.mark.filterwarnings("ignore:pinv or lstsq at low rank")  # which such large cutoffs make
def test_a_mapped_setting_gives_what_a_loop_gives(row, name):
    for loss, inputs, values in losses_by_setting(row, name):
        values = [v for v in values if v != 0.5 or "dropout" not in row.name + name]
        both = mg.value_and_grad(loss, 1)
        if (row.name, name) in CONSTANTS and values:
            with pytest.raises(TypeError, match=f"{name} must be the same for all"):
                mg.vmap(both, (0, None))(np.array(values), inputs)
        elif values:
            found = mg.vmap(both, (0, None))(np.array(values), inputs)
            for i, value in enumerate(values):
                mg.tree_map(
                    lambda each, one, i=i: assert_close(each[i], one, 1e-9, 1e-9),
                    found,
                    both(value, inputs),
                )


@pytest.mark.parametrize(
    ("f", "value"),
    [
        (lambda x, t: nn.functional.pad(x, (1, 2), value=t), 0.0),
        (lambda x, t: x.index_add(0, np.array([2, 0, 0]), X, alpha=t), 1.0),
        (lambda x, t: np.linalg.norm(x, t, axis=1), 1.0),
        (lambda x, t: np.linalg.norm(x, t, axis=1), 2.0),
        (lambda x, t: np.linalg.vector_norm(x, ord=t), 2.0),
        (lambda x, t: np.linalg.vector_norm(x * (X > 0), ord=t), 2.0),
        (lambda x, t: np.linalg.vector_norm(x, ord=t), -1.0),
        (lambda x, t: nn.Softplus(beta=t)(x), 1.0),
    ],
)
def test_settings_of_methods_layers_and_numpys_functions(f, value):
    def loss(t):
        return f(mg.Variable(X, requires_grad=False), t).sum()

    slope = (loss(value + 1e-6) - loss(value - 1e-6)) / 2e-6
    assert_close(mg.grad(loss)(value), slope, 1e-6)
    assert_close(mg.vmap(loss)(np.array([value, 3.0])), [loss(value).item(), loss(3.0).item()])


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x, t: mg.interpolate(x[None], scale_factor=t, mode="linear"), "scale_factor is"),
        (lambda x, t: mg.interpolate(x[None, None], scale_factor=(t, 2)), "scale_factor is"),
        (lambda x, t: np.linalg.norm(x, t), "ord of a matrix is"),
        (lambda x, t: np.linalg.matrix_power(x[:, :3], t), "n is a constant"),
        (lambda x, t: x.norm(p=t), "np.linalg.norm"),
    ],
)
def test_a_constant_refuses_to_be_tracked(f, words):
    with pytest.raises(TypeError, match=words):
        f(mg.Variable(X), mg.Variable(2.0))


@pytest.mark.parametrize(
    ("f", "value"),
    [
        (lambda x, t: mg.interpolate(x[None], scale_factor=t), 2),
        (lambda x, t: mg.normalize(x, t), 2),
        (lambda x, t: x.norm(p=t), 2),
        (lambda x, t: mg.dropout(x, t), 0),
        (lambda x, t: mg.cross_entropy(x, [0, 1, 2], label_smoothing=t), 0.25),
        (lambda x, t: nn.functional.pad(x, (1, 1), "reflect", t), 0),
        (lambda x, t: mg.pinv(x, t), -1),
    ],
)
def test_a_setting_that_is_neither_tracked_nor_mapped_is_as_good_as_a_number(f, value):
    x = mg.Variable(X, dtype=np.float32)
    assert_same(f(x, mg.tensor(np.float64(value))), f(x, value))


def test_every_order_of_a_norm_can_be_mapped():
    orders = np.array([-np.inf, -1, 0, 0.5, 1, 2, 3, np.inf])
    found = mg.vmap(lambda x, p: np.linalg.norm(x, p, axis=1), (None, 0))(X, orders)
    assert_close(found, [np.linalg.norm(X, p, axis=1) for p in orders])


def test_a_learned_order_of_2_does_not_silently_lose_the_curvature_at_a_zero():
    with pytest.warns(mg.GradientWarning, match="kink"):
        mg.hessian(lambda x: np.linalg.norm(x, mg.Variable(2.0)))(np.array([0.0, 1.0]))


def test_each_example_drops_at_its_own_rate():
    rates = np.array([0, 0.25, 0.75, 1])
    dropped = mg.vmap(mg.dropout, (None, 0))(np.ones(10_000), rates)
    assert_close((dropped == 0).mean(1), rates, atol=0.02)
    assert_close(dropped.max(1), [1, 4 / 3, 4, 0])


def test_a_setting_is_checked_for_each_example():
    with pytest.raises(ValueError, match="delta must be positive"):
        mg.vmap(lambda delta: mg.huber_loss(X, X, delta=delta))(np.array([1.0, -1.0]))
    with pytest.raises(ValueError, match="margin must be one number"):
        mg.triplet_margin_loss(X, X, X, mg.Variable(np.ones(3)))


def test_a_compiled_step_learns_a_setting():
    p = nn.Parameter(np.array([2.0]))

    def slope(x):
        p.grad = None
        mg.normalize(x, p).sum().backward()
        return p.grad

    compiled = mg.compile(slope)
    for order in (2.0, 1.0, 3.0):
        p.data[:] = order
        above, below = ((X.T / np.linalg.norm(X, order + h, axis=1)).sum() for h in (1e-6, -1e-6))
        assert_close(compiled(X), [(above - below) / 2e-6], 1e-6)
    assert compiled.replays == 2
