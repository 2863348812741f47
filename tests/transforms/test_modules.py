"""Transforms of ordinary modules, through functional_call."""

import copy
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import optimize

import minigrad as mg
from minigrad import Variable, nn

RANDOM = np.random.default_rng(0)


class Tied(nn.Module):
    def __init__(self):
        self.table, self.head = nn.Embedding(5, 3), nn.Linear(3, 5)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.head(mg.tanh(self.table(tokens)).mean(1))


class Last(nn.Module):
    def __init__(self, layer, inputs):
        self.layer, self.inputs = layer, inputs

    def forward(self, x):
        return self.layer(*[x] * self.inputs)[0][:, -1]


def small_cnn():
    layers = nn.Conv2d(2, 4, 3, padding=1, groups=2), nn.ReLU(), nn.MaxPool2d(2), nn.AvgPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.LayerNorm(4), nn.Linear(4, 3))


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (Tied, RANDOM.integers(5, size=(4, 2))),
        (lambda: nn.EmbeddingBag(5, 3, padding_idx=1), RANDOM.integers(5, size=(4, 3))),
        (small_cnn, RANDOM.normal(size=(4, 2, 4, 4))),
        (lambda: Last(nn.LSTM(4, 3, batch_first=True), 1), RANDOM.normal(size=(4, 3, 4))),
        (
            lambda: Last(nn.MultiheadAttention(4, 2, batch_first=True), 3),
            RANDOM.normal(size=(4, 3, 4)),
        ),
    ],
)
def test_per_example_gradients_are_those_of_a_loop(make, inputs):
    model, labels = make().double(), np.array([2, 0, 1, 1])

    def loss(state, x, label):
        return mg.cross_entropy(mg.functional_call(model, state, x[None]), label[None])

    state = {name: p.data for name, p in model.named_parameters()}
    found = mg.vmap(mg.grad(loss), (None, 0, 0))(state, inputs, labels)
    for i in range(4):
        model.zero_grad()
        mg.cross_entropy(model(inputs[i : i + 1]), labels[i : i + 1]).backward()
        for name, parameter in model.named_parameters():
            assert type(found[name]) is np.ndarray
            assert_allclose(found[name][i], parameter.grad, atol=1e-12)


def test_maml_matches_finite_differences():
    model, xs = Tied().double(), RANDOM.integers(5, size=(3, 2, 2))

    def loss(state, x):
        return mg.cross_entropy(mg.functional_call(model, state, x), x[:, 0])

    def adapted(state, x):
        return loss(mg.tree_map(lambda w, g: w - 0.5 * g, state, mg.grad(loss)(state, x)), x[::-1])

    def meta():
        return mg.vmap(adapted, (None, 0))(dict(model.named_parameters()), xs).mean()

    assert mg.gradcheck(meta, params=model)
    meta().backward()
    assert model.table.weight.grad.any()


def test_scipy_fits_a_module():
    model, x = nn.Linear(2, 1, dtype=np.float64), RANDOM.normal(size=(20, 2))
    start, unravel = mg.ravel_tree(model.state_dict())

    def loss(vector):
        out = mg.functional_call(model, unravel(vector), x)
        return mg.mse_loss(out[:, 0], x @ [2, -1] + 3)

    model.load_state_dict(unravel(optimize.minimize(mg.value_and_grad(loss), start, jac=True).x))
    assert_allclose([*model.weight.data[0], *model.bias.data], [2, -1, 3], atol=1e-4)


def test_an_ensemble_with_its_own_statistics():
    model, x = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)), RANDOM.normal(size=(5, 2))
    before = model.state_dict()
    states = [mg.tree_map(lambda w, k=k: np.array(w * k), before) for k in (1, 2)]
    stacked = mg.tree_map(lambda *ws: np.stack(ws), *states)

    def run(state):
        return mg.functional_call(model, state, (x,)), state["1.running_mean"]

    outs, means = mg.vmap(run)(stacked)
    for state, out, mean in zip(states, outs, means, strict=True):
        assert_allclose(out, run(state)[0].data, atol=1e-5)
        assert_allclose(mean, state["1.running_mean"], atol=1e-6)
    assert means.any()
    assert_equal(model.state_dict(), before)


def test_the_module_is_left_as_it_was_after_an_error():
    model = Tied()
    before = model.state_dict()
    for state, error in [
        ({"table.weight": np.ones((5, 3))}, IndexError),
        ({"table.wait": np.ones((5, 3))}, ValueError),
        ({"table.weight": np.ones((3, 5))}, ValueError),
        ({"table.weight": np.ones((5, 3)), "head.weight": np.zeros((5, 3))}, ValueError),
    ]:
        with pytest.raises(error):
            mg.functional_call(model, state, [[9]])
    assert_equal(model.state_dict(), before)
    assert model.table.weight.requires_grad


def test_has_aux_and_a_gradient_for_gradients():
    def f(x):
        return (x * x).sum(), {"twice": 2 * x, "note": "text"}

    gradient, aux = mg.grad(f, has_aux=True)(np.ones(2))
    assert (gradient.tolist(), aux["twice"].tolist(), aux["note"]) == ([2, 2], [2, 2], "text")
    (value, aux), _ = mg.value_and_grad(f, has_aux=True)(np.ones(2))
    assert (value, type(aux["twice"])) == (2, np.ndarray)
    assert mg.grad(lambda x: mg.grad(f, has_aux=True)(x)[1]["twice"].sum())(1.0) == 2
    with pytest.raises(TypeError, match="pair"):
        mg.grad(mg.sin, has_aux=True)(1.0)
    x, g = Variable([1.0, 2.0]), Variable([3.0, 4.0])
    slope = mg.gradients(x * x, x, create_graph=True, grad=g)
    assert (list(slope), list(mg.gradients(slope.sum(), g))) == ([6, 16], [2, 4])


def test_ravel_tree_keeps_shapes_and_dtypes():
    tree = {"a": [np.float32([[1, 2]]), None], "n": np.int64(3), "e": np.zeros((0, 2))}
    vector, unravel = mg.ravel_tree(tree)
    assert vector.tolist() == [1, 2, 3]
    assert_equal(unravel(vector), tree)
    assert unravel(vector)["a"][0].dtype == np.float32
    with pytest.raises(ValueError, match=r"\(3,\)"):
        unravel(vector[1:])


@pytest.mark.parametrize("transform", [mg.recompute, mg.vmap])
def test_a_transformed_module_is_still_a_module(transform):
    block, x = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), np.ones((3, 2))
    plain, model = nn.Sequential(block), nn.Sequential(transform(block)).eval()
    assert_equal(model.state_dict(), plain.state_dict())
    assert list(dict(model.named_parameters())) == list(plain.state_dict())
    assert not block.training
    twin = copy.deepcopy(model)
    twin(x).sum().backward()
    assert [p.grad is None for p in model.parameters()] == [True, True]
    assert_equal(next(twin.parameters()).grad, np.full((2, 2), 3))


def test_calls_from_several_threads_take_turns():
    class Slow(nn.Module):
        def __init__(self):
            self.w = nn.Parameter(1.0)

        def forward(self):
            time.sleep(0.01)
            return self.w * 2

    module = Slow()
    both = mg.value_and_grad(lambda w: mg.functional_call(module, {"w": w}))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(both, [10.0, 20.0])) == [(20, 2), (40, 2)]
    assert module.w.item() == 1


def test_jvp_of_a_function_with_a_backward_pass_counts_one_batch():
    norm = nn.BatchNorm1d(1)

    def f(x):
        return mg.gradients((norm(x) ** 3).sum(), x, create_graph=True)

    mg.jvp(f, (np.array([[1.0], [2.0], [6.0]]),), (np.ones((3, 1)),))
    assert_allclose(norm.state_dict()["running_mean"], [0.3])


def test_an_integer_in_a_raveled_tree_loses_neither_fraction_nor_gradient():
    vector, unravel = mg.ravel_tree({"a": 1, "b": 2.5})
    assert_equal(mg.grad(lambda v: unravel(v)["a"] ** 2 + unravel(v)["b"])(vector), [2, 1])
    assert unravel(vector + 0.5)["a"] == 1.5
    assert unravel(vector)["a"].dtype == np.int64
    assert mg.ravel_tree(np.uint8([1]))[1](np.array([300])) == 300


def test_a_part_that_the_module_freezes_for_a_while():
    class Twice(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(1, 1, bias=False)

        def forward(self, x):
            frozen = self.layer.requires_grad_(False)(x)
            return frozen * self.layer.requires_grad_(True)(x)

    def loss(weight):
        return mg.functional_call(model, {"layer.weight": weight}, np.array([2.0])).sum()

    model, weight = Twice(), np.array([[3.0]])
    assert mg.grad(loss)(weight) == mg.jvp(loss, weight, np.ones((1, 1)))[1] == 12
    assert model.layer.weight.requires_grad


class Slotted:
    __slots__ = ("weight",)

    def __init__(self, weight):
        self.weight = weight


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda w: w[:], lambda out: out),
        (Slotted, lambda out: out.weight),
        (lambda w: deque([w]), lambda out: out[0]),
    ],
)
def test_a_value_that_comes_out_as_a_view_or_in_a_holder_is_still_the_lent_one(pack, unpack):
    class Table(nn.Module):
        def __init__(self):
            self.register_buffer("rows", np.zeros(2))

        def forward(self):
            return pack(self.rows)

    def loss(rows):
        out = unpack(mg.functional_call(table, {"rows": rows}))
        out *= 2
        return out.sum()

    table = Table()
    assert_equal(mg.value_and_grad(loss)(np.array([10.0, 20.0])), (60, [2, 2]))
    assert table.rows.tolist() == [0, 0]


def test_a_module_in_place_of_its_state_is_told_the_way():
    with pytest.raises(TypeError, match="functional_call"):
        mg.grad(lambda model: model(np.ones(2)).sum())(nn.Linear(2, 1))
