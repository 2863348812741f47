"""Each fused op against the ops that it stands for."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.core import fusion
from tests.ops.checks import assert_close, gradients, weights

RANDOM = np.random.default_rng(0)
X, W, B = RANDOM.normal(size=(3, 4, 5, 6)), *RANDOM.normal(size=(2, 5, 6))
MASK = RANDOM.random((3, 1, 5, 5)) < 0.7
MASK[..., 0] = True


def recurrent(kind, **options):
    def f(x, start):
        mg.seed(0)
        layer = kind(6, 6, 2, dtype=np.float64, **options)
        start = start[: 2 + 2 * layer.bidirectional]
        out, last = layer(x, (start, start * 2) if kind is nn.LSTM else start)
        scale = sum(weight.sum() for weight in layer.parameters())
        return mg.concatenate([part.ravel() for part in (out, *last)]) + 0 * scale

    return f


CASES = {
    "layer_norm": (lambda x, w, b: mg.layer_norm(x, (5, 6), w, b), X, W, B),
    "bare layer_norm": (lambda x: mg.layer_norm(x.swapaxes(0, 1), 6), X),
    "one weight twice": (lambda x, w: mg.layer_norm(x, (5, 6), w, w), X, W),
    "huge layer_norm": (lambda x: mg.layer_norm(x * 1e200, 6), X),
    "rms_norm": (lambda x, w: mg.rms_norm(x, 6, w), X, W[0]),
    "attention": (mg.scaled_dot_product_attention, X, X[::-1], X[..., :2]),
    "sharp attention": (lambda x: mg.scaled_dot_product_attention(x * 9, x * 9, x, MASK), X),
    "causal attention": (lambda x: mg.scaled_dot_product_attention(x, x, x, is_causal=True), X),
    "empty rows": (lambda x: mg.scaled_dot_product_attention(x, x, x, ~MASK), X),
    "masked NaN": (
        lambda x: mg.scaled_dot_product_attention(
            x, x, x / (np.arange(5) < 4)[:, None], np.arange(5) < 4
        ),
        X,
    ),
    "discarded infinity": (
        lambda x: mg.where(MASK[0, 0, :, :1] & (W > 0), mg.sqrt(mg.relu(mg.layer_norm(x, 6))), 0),
        X,
    ),
    "cdist": (mg.cdist, X, X[::-1, ::-1, :3]),
    "near cdist": (
        lambda x, y: mg.cdist(x + 1e3, y + 1e3),
        X[0, :2].reshape(10, 6),
        X[0, :2].reshape(10, 6) + B[0] / 100,
    ),
    "huge cdist": (lambda x, y: mg.cdist(x * 1e200, y * 1e200) / 1e200, W, B),
    "tiny cdist": (lambda x, y: mg.cdist(x / 1e120, y / 1e120) * 1e120, W, B),
    "lstm": (recurrent(nn.LSTM, bidirectional=True), X[0], X[1]),
    "lstm of one": (recurrent(nn.LSTM, bias=False), X[0, 0], W),
    "gru": (recurrent(nn.GRU, bidirectional=True), X[0], X[1]),
    "rnn": (recurrent(nn.RNN), X[0], X[1]),
    "relu rnn": (recurrent(nn.RNN, nonlinearity="relu", bias=False), X[0], X[1]),
}


def derivatives(f, inputs):
    g = weights(f(*inputs).shape)

    def loss(xs):
        return (mg.sin(f(*xs)) * g).sum()

    def few(x):
        return f(x, *inputs[1:]).ravel()[-3:]

    return [
        f(*inputs),
        *gradients(f, *inputs, g=g),
        *mg.hvp(loss, inputs, inputs),
        mg.jacobian(few)(inputs[0]),
    ]


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name, monkeypatch):
    f, *inputs = CASES[name]
    runs, run = [], fusion.Fusion.run
    monkeypatch.setattr(fusion.Fusion, "run", lambda *args: runs.append(1) or run(*args))
    with np.errstate(all="ignore"):
        expected = derivatives(f, inputs)
        assert not runs
        monkeypatch.setattr(fusion, "_WORTH_FUSING", 0)
        for found, desired in zip(derivatives(f, inputs), expected, strict=True):
            assert_close(found, desired, 1e-8, 1e-9)
    assert runs


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, nn.MultiheadAttention])
def test_training_compiled_or_not_and_under_a_tape(kind, tier):
    is_attention = kind is nn.MultiheadAttention
    model = nn.ModuleList([kind(32, 2 if is_attention else 32), nn.LayerNorm(32)])

    def step(x):
        model.zero_grad()
        h = model[0](x, x, x, need_weights=False, is_causal=True) if is_attention else model[0](x)
        (model[1](h[0]) * x).sum().backward()
        return [weight.grad for weight in model.parameters()]

    compiled = mg.compile(step)
    for x in RANDOM.normal(size=(2, 6, 16, 32)).astype(np.float32):
        with mg.Tape() as tape:
            expected = mg.ravel_tree(step(x))[0]
        assert "inverse_rms" in tape.listing(limit=None)
        for f in (step, compiled):
            assert_close(mg.ravel_tree(f(x))[0], expected, 1e-4, 1e-5 * np.abs(expected).max())
    assert compiled.replays == 1


def test_what_changes_before_backward_does_not_reach_the_gradient(monkeypatch):
    monkeypatch.setattr(fusion, "_WORTH_FUSING", 0)
    query, key, mask = mg.Variable(X), X.copy(), MASK.copy()
    (expected,) = gradients(lambda q: mg.scaled_dot_product_attention(q, key, X, mask), X)
    out = mg.scaled_dot_product_attention(query, key, X, mask)
    query.data[...], key[...], mask[...], out.data[...] = 0, 0, True, 0
    out.sum().backward()
    assert_close(query.grad, expected)


def test_a_recurrent_layers_output_is_no_view():
    out = nn.LSTM(8, 32)(np.ones((8, 4, 8)))[0]
    out[0] = 0
    assert not out.data[0].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_within_one_set_of_points_compiled_or_not(dtype, tier):
    centers = np.repeat(100 * RANDOM.normal(size=(14, 32)), 5, 0)
    points = (centers + RANDOM.normal(size=(70, 32))).astype(dtype)
    steps = points[:, None].astype(float) - points
    distances = np.sqrt((steps**2).sum(-1))
    slopes = 2 * (steps / (distances + np.eye(70))[..., None]).sum(1)
    assert_close(mg.cdist(points, points), distances, 8 * np.finfo(dtype).eps, 0)
    slope = mg.grad(lambda x: mg.cdist(x, x).sum())
    compiled = mg.compile(slope)
    for f in (slope, compiled, compiled):
        assert_close(f(points), slopes, 0, 1000 * np.finfo(dtype).eps)
    assert compiled.replays
