import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import Variable, nn


def peak_bytes(f):
    tracemalloc.start()
    f()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_memory_does_not_grow_with_depth():
    x, layer = np.full((8, 100), 0.5, np.float32), nn.Linear(100, 100)

    def peak(depth):
        def f(x):
            for _ in range(depth):
                x = mg.softmax(mg.relu(layer(x))) + x[::-1] * 0.5
            return x

        with mg.no_grad():
            return peak_bytes(lambda: mg.jvp(f, (x,), (x,)))

    shallow = min(peak(3), peak(3))  # the first call loads the ops
    # Growth would show in every run. The interpreter's free lists, which any full garbage
    # collection empties, show only in the few runs that fill them again.
    assert any(peak(300) < 1.5 * shallow for _ in range(12))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.sqrt(mg.relu(x)),
        lambda x: mg.sqrt(mg.where(x > 0, x, 0)),
        lambda x: mg.sqrt(mg.clamp(x, 0) * 3),
        lambda x: mg.sqrt(mg.pad(x[1:], 1)),
        lambda x: mg.max(mg.log(mg.relu(x))),
        lambda x: mg.relu(mg.log(x + 1)),
        lambda x: mg.sqrt(mg.floor(x + 1.5)),
    ],
)
def test_what_is_discarded_or_constant_has_no_tangent(f):
    x = np.array([-1.0, 4.25])
    expected = mg.grad(lambda x: f(x).sum())(x).sum()
    assert np.isfinite(expected)
    assert_allclose(mg.jvp(f, (x,), (np.ones(2),))[1].sum(), expected)


def test_changes_in_place_no_grad_and_detach():
    def f(x):
        y = x * x
        y[0] = x[1]
        y *= x.detach()
        with mg.no_grad():
            c = x * 10
        return y + c

    value, tangent = mg.jvp(f, (np.array([2.0, 3.0]),), (np.array([1.0, 1.0]),))
    assert (value.tolist(), tangent.tolist()) == ([26, 57], [2, 18])


def test_low_precision_keeps_its_dtype_and_rounds_once():
    x = np.ones(3000, np.float16)
    value, tangent = mg.jvp(lambda x: mg.cumsum(x)[-1], (x,), (x,))
    assert (value, tangent, tangent.dtype) == (3000, 3000, np.float16)


def test_a_function_may_run_its_own_backward_pass():
    w = Variable(3.0)
    with mg.no_grad():
        assert mg.jvp(lambda x: mg.gradients(x**3, x, create_graph=True), 2.0, 1.0) == (12, 12)
        assert mg.jvp(lambda x: mg.gradients((w * x) ** 2, w), 2.0, 1.0) == (24, 24)


def test_a_value_that_outlives_the_call_is_its_primal():
    kept, w = [], Variable(3.0)
    mg.jvp(lambda x: kept.append(x * w) or x, 2.0, 1.0)
    (kept[0] * 5).backward()
    assert w.grad == 10


def test_a_missing_rule_matters_only_if_it_reaches_the_result():
    ruleless = mg.Op(lambda x: x * 2)
    assert mg.jvp(lambda x: mg.where(ruleless(x) > 0, x, 0), 2.0, 1.0) == (2, 1)
    with pytest.raises(RuntimeError, match="no backward rule"):
        mg.jvp(ruleless, 2.0, 1.0)


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 20_000), (20_000, 2)])
def test_jacobian_takes_the_short_side(inputs, outputs):
    matrix, rows = np.random.default_rng(0).normal(size=(outputs, inputs)), []

    @mg.Op
    def double(x):
        rows.append(1)
        return 2 * x

    double.backward(x=lambda g: double(g))
    found = mg.jacobian(lambda x: double(matrix @ x))(np.ones(inputs))
    assert_allclose(found, 2 * matrix)
    assert len(rows) < 10


def test_jacobians_passes_come_in_chunks_that_bound_memory():
    x, wide = np.linspace(0, 1, 400), np.linspace(1, 2, 500)

    def f(x):
        return mg.sin(x[:, None] * wide).sum(1)

    assert peak_bytes(lambda: mg.jacobian(f)(x)) < 400 * x.size * wide.size * 8 / 10
    assert_allclose(mg.jacobian(f)(x), np.diag(np.cos(x[:, None] * wide) @ wide))
