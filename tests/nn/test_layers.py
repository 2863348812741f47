"""The layers, without PyTorch: finite differences, worked values and bad input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import minigrad as mg
from minigrad import nn, optim

from .cases import CASES, each, flat

rng = np.random.default_rng(0)


def test_every_layer_has_a_case():
    layers = {name for name in nn.__all__ if name[0].isupper()}
    covered = {case.source.partition("(")[0] for case in CASES}
    assert layers - covered == {"Module", "ModuleDict", "ModuleList", "Parameter", "ParameterList"}


# A padding row is read but given no gradient, on purpose, which finite differences would report.
@pytest.mark.parametrize("case", [c for c in CASES if "padding_idx=-3" not in c.source], ids=str)
def test_first_and_second_derivatives_match_finite_differences(case):
    layer, rng = case.build(nn), np.random.default_rng(2)
    inputs = each(mg.Variable, case.inputs)
    leaves = [x for x in [*flat(inputs), *layer.parameters()] if x.requires_grad]
    starts = [x.data.copy() for x in leaves]
    direction = [rng.standard_normal(x.shape) for x in leaves]

    def along(gradients):
        return sum((g * d).sum() for g, d in zip(gradients, direction, strict=True))

    def value_and_slope(distance):
        for leaf, start, step in zip(leaves, starts, direction, strict=True):
            leaf.data = start + distance * step
        value = sum(mg.sin(y).sum() for y in flat(layer(*inputs, **case.options)))
        return value, along(mg.gradients(value, leaves, create_graph=True))

    above, below = value_and_slope(1e-6), value_and_slope(-1e-6)
    _, slope = value_and_slope(0)
    expected = [(a.item() - b.item()) / 2e-6 for a, b in zip(above, below, strict=True)]
    found = slope.item(), float(along(mg.gradients(slope, leaves)))
    assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_layer_keeps_its_dtype(case, dtype):
    layer = case.build(nn).to(dtype)
    inputs = case.inputs  # NumPy's float64, which a layer with weights converts
    if not list(layer.parameters()):
        inputs = each(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, inputs)
    assert {y.dtype.name for y in flat(layer(*inputs, **case.options))} == {dtype}


def test_linear_takes_lists_integers_and_wider_variables():
    layer = nn.Linear(2, 1)
    layer.load_state_dict({"weight": [[2, 3]], "bias": [1]})
    for data in ([[1, 2]], np.array([[1, 2]], np.uint8)):
        assert_array_equal(layer(data).data, np.float32([[9]]), strict=True)
    x = mg.Variable([[1.0, 2.0]])
    layer(x).sum().backward()
    assert_array_equal(x.grad, np.float64([[2, 3]]), strict=True)
    assert_array_equal(layer.weight.grad, np.float32([[1, 2]]), strict=True)


def test_the_padding_row_starts_at_zero_and_stays_there():
    table = nn.Embedding(4, 2, padding_idx=1, sparse=True)
    table([1, 2, 2]).sum().backward()
    assert_array_equal(table.weight.grad[:, 0], [0, 0, 2, 0])
    assert_array_equal(table.weight.data[1], 0)


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_table_gradients_are_row_sparse(kind):
    table = kind(10, 2)
    table([[1, 7]]).sum().backward()
    assert_array_equal(table.weight._slot.value.rows()[0], [1, 7])


@pytest.mark.parametrize(
    ("mode", "expected"), [("sum", [-4, 0, 6]), ("mean", [-2, 0, 6]), ("max", [-1, 0, 6])]
)
def test_bags(mode, expected):
    table = nn.EmbeddingBag.from_pretrained([[-1.0], [-3.0], [6.0]], mode=mode)
    assert_array_equal(table([0, 1, -1], [0, 2, 2]).data.ravel(), expected)
    assert_array_equal(table([], [0]).data, [[0]])
    assert not table.weight.requires_grad


def test_batch_norm_learns_statistics_in_training_and_uses_them_in_eval():
    layer = nn.BatchNorm1d(1, eps=0, momentum=None)
    assert_allclose(layer([[0.0], [2.0]]).data, [[-1], [1]])
    layer([[1.0], [5.0]])
    learned = {"running_mean": [2], "running_var": [5], "num_batches_tracked": 2}
    with pytest.raises(ValueError, match="more than one value"):
        layer([[1.0]])
    assert_allclose(layer.eval()([[7.0]]).data, [[5**0.5]], rtol=1e-6)
    assert {name: buffer.data.tolist() for name, buffer in layer.named_buffers()} == learned


def test_gradcheck_passes_on_a_float32_model_and_leaves_its_statistics_alone():
    model = nn.Sequential(
        nn.Linear(2, 3), nn.BatchNorm1d(3, momentum=None), nn.Dropout(), nn.Tanh()
    )
    before = model.state_dict()
    assert mg.gradcheck(model, rng.standard_normal((4, 2)), params=model.parameters(), order=2)
    np.testing.assert_equal(model.state_dict(), before)


def test_dropout_acts_only_in_training():
    layer, x = nn.Dropout(0.75), np.ones(4000)
    assert set(layer(x)) == {0, 4}
    assert np.mean(layer(x) == 0) == pytest.approx(0.75, abs=0.03)
    assert_array_equal(layer.eval()(x), x)


def test_lstm_follows_its_equations():
    layer, x = nn.LSTM(2, 3, dtype="float64"), rng.standard_normal((4, 2))
    w_ih, w_hh, b_ih, b_hh = layer.state_dict().values()
    h = c = np.zeros(3)
    for row in x:
        i, f, g, o = np.split(w_ih @ row + b_ih + w_hh @ h + b_hh, 4)
        c = expit(f) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
    output, state = layer(x)
    assert_allclose([output.data[-1], state[0].data[0], state[1].data[0]], [h, h, c])


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_sequence_can_be_fed_in_pieces(kind):
    layer, x = kind(2, 3, num_layers=2, dtype="float64"), rng.standard_normal((5, 2, 2))
    assert_allclose(layer(x[3:], layer(x[:3])[1])[0].data, layer(x)[0].data[3:])


def test_attention_follows_its_equations_with_every_kind_of_mask_at_once():
    layer, x = nn.MultiheadAttention(2, 1, dtype="float64"), rng.standard_normal((3, 2))
    q, k, v = np.split(x @ layer.in_proj_weight.data.T, 3, axis=1)
    added, hidden = rng.standard_normal((3, 3)), np.array([False, True, False])
    weights = softmax(np.where(np.tri(3) * ~hidden, q @ k.T / 2**0.5 + added, -np.inf), axis=1)
    found = layer(x, x, x, key_padding_mask=hidden, attn_mask=added, is_causal=True)
    assert_allclose(found[1].data, weights)
    assert_allclose(found[0].data, weights @ v @ layer.out_proj.weight.data.T)


def test_a_query_with_nothing_to_attend_to_gives_zeros_and_no_nan():
    layer, x = nn.MultiheadAttention(2, 1), mg.Variable(rng.standard_normal((3, 2)))
    output, _ = layer(x, x, x, key_padding_mask=[True] * 3)
    output.sum().backward()
    assert_array_equal([output.data, x.grad], 0)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_init(shape):
    weight = nn.init.orthogonal_(np.empty(shape), gain=2)
    assert_allclose(np.linalg.svd(weight, compute_uv=False), [2, 2, 2])


def test_init_after_forward_leaves_the_recorded_values_alone():
    w = nn.Parameter([3.0])
    y = (w * w).sum()
    nn.init.zeros_(w)
    y.backward()
    assert (w.item(), w.grad.item()) == (0, 6)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("Linear(2.5, 1)", TypeError, "Linear: in_features must be an integer"),
        ("Linear(2, -1)", ValueError, "out_features must be at least 0"),
        ("Linear(2, 1, dtype=int)", TypeError, "must be a float"),
        ("Linear(2, 1, device='cpu')", TypeError, "device"),
        ("Linear(2, 1).to('cuda')", ValueError, "CPU"),
        ("Linear(2, 1)(ones((4, 3)))", ValueError, r"\(4, 3\)"),
        ("Embedding(3, 2, padding_idx=3)", ValueError, "padding_idx"),
        ("Embedding(3, 2, max_norm=1.0)", ValueError, "max_norm=1.0 is not supported"),
        ("Embedding(3, 2, scale_grad_by_freq=True)", ValueError, "scale_grad_by_freq"),
        ("Embedding(3, 2)([3])", IndexError, "3"),
        ("EmbeddingBag(3, 2)([0, 1])", ValueError, "offsets"),
        ("EmbeddingBag(3, 2)([0, 1], [1])", ValueError, "rise from 0"),
        ("EmbeddingBag(3, 2)([0, 1], [0, 3])", ValueError, "rise from 0"),
        ("EmbeddingBag(3, 2)([0, 1], [0.5])", TypeError, "integers"),
        ("EmbeddingBag(3, 2)([[0]], None, [[2.0]])", ValueError, "mode='sum'"),
        ("Conv2d(3, 4, 3, groups=2)", ValueError, "must divide"),
        ("Conv2d(1, 1, 3, padding_mode='reflect')", ValueError, "padding_mode"),
        ("Conv2d(1, 1, 3, 2, 'same')", ValueError, "stride 1"),
        ("Conv1d(1, 1, (3, 3))", ValueError, "Conv1d: kernel_size"),
        ("MaxPool2d(2, return_indices=True)", ValueError, "return_indices"),
        ("BatchNorm2d(3)(ones((2, 3)))", ValueError, "4 axes"),
        ("BatchNorm1d(3, 1e-5, 0.1, False, False)(ones((2, 4)))", ValueError, "3 channels"),
        ("Dropout(1.5)", ValueError, "from 0 to 1"),
        ("Softmax()(ones((2, 2, 2)))", ValueError, "dim="),
        ("Flatten()(ones(3))", ValueError, r"Flatten: shape \(3,\)"),
        ("LSTM(2, 3, proj_size=1)", ValueError, "proj_size"),
        ("GRU(2, 3, dropout=0.5)", ValueError, "num_layers=1"),
        ("RNN(2, 3)(ones((0, 1, 2)))", ValueError, "at least one time"),
        ("RNN(2, 3)(ones((4, 5, 2)), ones((1, 1, 3)))", ValueError, r"\(1, 5, 3\)"),
        ("LSTM(2, 3)(ones((4, 2)), ones((2, 1, 3)))", ValueError, "pair"),
        ("MultiheadAttention(4, 3)", ValueError, "must divide"),
        ("MultiheadAttention(4, 2, add_bias_kv=True)", ValueError, "add_bias_kv"),
        ("MultiheadAttention(2, 1)(ones((3, 1, 2)), *ones((2, 3, 4, 2)))", ValueError, "shapes"),
        ("MultiheadAttention(2, 1)(*ones((3, 4, 2)), ones(3))", ValueError, "key_padding_mask"),
        ("MultiheadAttention(2, 1)(*ones((3, 4, 2)), ones(4, int))", TypeError, "bool or float"),
        ("MSELoss(reduction='average')", ValueError, "reduction"),
        ("MSELoss()(ones((3, 1)), ones(3))", ValueError, r"\(3, 1\).*\(3,\)"),
        ("CrossEntropyLoss()(ones((1, 3)), [7])", IndexError, "7"),
        ("Sequential(ReLU)", TypeError, "holds modules"),
        ("init.zeros_(Linear(2, 2).weight[0])", RuntimeError, "slice of its .data"),
        ("init.xavier_uniform_(ones(3))", ValueError, "two or more axes"),
        ("init.normal_(ones(3, int))", TypeError, "only floats"),
    ],
)
def test_bad_input_is_refused(source, error, message):
    with pytest.raises(error, match=message):
        eval(source, vars(nn) | {"ones": np.ones})


def test_clipping_has_pytorchs_name_too():
    assert nn.utils.clip_grad_norm_ is nn.clip_grad_norm is optim.clip_grad_norm
