import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import minigrad as mg
from minigrad import Variable, nn
from tests.transforms.test_forward import peak_bytes

X = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)


def test_dropout_and_batch_norm_act_once_and_a_plain_input_is_enough():
    plain = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
    twin, outcomes = copy.deepcopy(plain), []
    for model, f in [(plain, plain), (twin, mg.recompute(twin))]:
        mg.seed(1)
        (f(X) ** 2).sum().backward()
        outcomes.append(
            [[p.grad for p in model.parameters()], model.state_dict(), mg.get_rng_state()]
        )
    assert_equal(*outcomes)
    assert twin[1].num_batches_tracked == 1


def test_nothing_that_changes_afterwards_reaches_the_gradient():
    w, scale, settings = Variable([1.0, 2.0]), np.array([3.0, 4.0]), {"power": 2}
    y = mg.recompute(lambda: ((w * scale) ** settings["power"] * np.random.rand() ** 0).sum())()
    w.data[:], scale[:], settings["power"] = 0, 0, 5
    y.backward(retain_graph=True)
    y.backward()
    assert w.grad.tolist() == [36, 128]


def test_changes_in_place_inside_the_function():
    def f(x):
        y = x * 2
        first = y * y
        y.data[0] = 10
        y[1] = x[0]
        return (first + y * y).sum()

    x = np.array([1.0, 2.0, 3.0])
    assert_array_equal(mg.grad(mg.recompute(f))(x), mg.grad(f)(x))


def block(x):
    return mg.where(x > 0, mg.sqrt(mg.abs(x) * x * (x > 0)), mg.sin(x * x)).sum()


@pytest.mark.parametrize(
    "transform",
    [
        mg.hessian,
        lambda f: mg.vmap(mg.grad(f)),
        lambda f: mg.grad(lambda x: mg.vmap(f)(x).sum()),
        lambda f: mg.grad(lambda x: mg.vmap(mg.grad(f))(x).sum()),
        lambda f: lambda x: mg.jvp(mg.grad(f), (x,), (x,)),
        lambda f: mg.grad(lambda x: mg.jvp(f, (x,), (x,))[1]),
        lambda f: mg.grad(mg.recompute(lambda x: f(x * 2) ** 2)),
    ],
)
def test_under_other_transforms_with_masking(transform):
    expected = transform(block)(X)
    assert np.isfinite(expected[1]).all()
    assert_allclose(transform(mg.recompute(block))(X)[1], expected[1], rtol=1e-6)


def test_a_lookup_stays_row_sparse():
    table = nn.Embedding(1000, 2)
    mg.recompute(lambda i: mg.exp(table(i)))([3, 5]).sum().backward()
    assert table.weight._slot.value.rows()[0].tolist() == [3, 5]


@pytest.mark.parametrize("transform", [lambda f: f, mg.vmap])
def test_it_saves_memory(transform):
    def deep(x):
        for _ in range(10):
            x = mg.sin(x * 1.1)
        return x

    def peak(f):
        def chain(x):
            for _ in range(10):
                x = f(x)
            return x.sum()

        return peak_bytes(lambda: transform(mg.grad(chain))(np.ones((2, 20_000))))

    assert peak(mg.recompute(deep)) < peak(deep) / 3


def test_a_kernel_that_does_not_repeat_itself_is_an_error():
    noisy = mg.Op(lambda x: x + np.random.default_rng().random())
    noisy.backward(x=lambda g: g)
    with pytest.raises(RuntimeError, match="another result"):
        mg.grad(mg.recompute(lambda x: mg.sin(noisy(x))))(1.0)


@np.errstate(all="ignore")
def test_masking_and_kinks_hold_when_an_outer_layer_differentiates_the_pass():
    def curvature(f):
        return mg.jvp(mg.grad(mg.recompute(f)), np.array([0.0, 4.0]), np.ones(2))[1]

    assert curvature(lambda x: mg.where(x > 0, x**1.5, 0).sum()).tolist() == [0, 0.375]
    with pytest.warns(mg.GradientWarning, match="kink"):
        curvature(lambda x: (abs(x) ** 2).sum())
