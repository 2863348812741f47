"""The training workloads, each written once against the small interface of `libraries.py`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

BATCHES = 8


class Workload(NamedTuple):
    title: str
    make: Callable  # a generator of random numbers -> (weights, batches, loss function)
    optimizer: str
    lr: float
    sparse: bool = False


def normal(random, *shape, scale=1.0):
    return (random.standard_normal(shape, np.float32) * scale).astype(np.float32)


def dense(random, name, inputs, outputs):
    weight = normal(random, outputs, inputs, scale=inputs**-0.5)
    return {f"{name}.weight": weight, f"{name}.bias": np.zeros(outputs, np.float32)}


def apply(layer, w, name, x):
    return layer(x, w[f"{name}.weight"], w[f"{name}.bias"])


def labelled(random, *shape):
    return [(normal(random, *shape), random.integers(10, size=shape[0])) for _ in range(BATCHES)]


def chain(random):
    def loss(lib, w):
        h, a, b = w["x"], w["a"], w["b"]
        for _ in range(100):
            h = lib.tanh(h * a + b)
        return h.sum()

    return {name: normal(random, 8) for name in "xab"}, [()], loss


def mlp(inputs, hidden, batch):
    def loss(lib, w, x, labels):
        h = lib.relu(apply(lib.linear, w, "hidden", x))
        return lib.cross_entropy(apply(lib.linear, w, "out", h), labels)

    def make(random):
        weights = dense(random, "hidden", inputs, hidden) | dense(random, "out", hidden, 10)
        return weights, labelled(random, batch, inputs), loss

    return make


def skip_gram(random):
    def loss(lib, w, words, contexts, signs):
        word, context = lib.embedding(words, w["in"]), lib.embedding(contexts, w["out"])
        return -lib.log_sigmoid((word * context).sum(-1) * signs).mean()

    signs = np.float32([1, -1, -1, -1, -1, -1])
    batches = [
        (random.integers(50_000, size=(512, 1)), random.integers(50_000, size=(512, 6)), signs)
        for _ in range(BATCHES)
    ]
    return {name: normal(random, 50_000, 64, scale=0.3) for name in ("in", "out")}, batches, loss


def pinn(random):
    def loss(lib, w, x, force):
        def u(h):
            for name in ("first", "second"):
                h = lib.tanh(apply(lib.linear, w, name, h))
            return apply(lib.linear, w, "out", h)

        residual = lib.second_derivative(u, x) - force
        return (residual * residual).mean()

    weights = dense(random, "first", 1, 32) | dense(random, "second", 32, 32)
    points = [normal(random, 100, 1) for _ in range(BATCHES)]
    return weights | dense(random, "out", 32, 1), [(x, np.sin(x)) for x in points], loss


def lstm(random):
    def loss(lib, w, x, labels):
        return lib.cross_entropy(apply(lib.linear, w, "out", lib.lstm(w, x)[-1]), labels)

    weights = dense(random, "out", 64, 10)
    for name, size in (("ih", 32), ("hh", 64)):
        weights[f"weight_{name}_l0"] = normal(random, 256, size, scale=0.1)
        weights[f"bias_{name}_l0"] = normal(random, 256, scale=0.1)
    batches = [(normal(random, 32, 16, 32), random.integers(10, size=16)) for _ in range(BATCHES)]
    return weights, batches, loss


def cnn(random, batch=64, channels=1, size=28):
    def loss(lib, w, h, labels):
        for name in ("conv1", "conv2"):
            h = lib.max_pool(lib.relu(apply(lib.conv, w, name, h)))
        return lib.cross_entropy(apply(lib.linear, w, "out", h.reshape(batch, -1)), labels)

    weights = dense(random, "out", 32 * (size // 4) ** 2, 10)
    for name, inputs, outputs in (("conv1", channels, 16), ("conv2", 16, 32)):
        weights |= dense(random, name, inputs * 9, outputs)
        weights[f"{name}.weight"] = weights[f"{name}.weight"].reshape(outputs, inputs, 3, 3)
    return weights, labelled(random, batch, channels, size, size), loss


def transformer(random):
    batch, context, width, heads, vocabulary = 32, 64, 64, 4, 65

    def loss(lib, w, tokens, following):
        h = lib.embedding(tokens, w["tokens"]) + w["places"]
        for block in "01":
            x = apply(lib.layer_norm, w, f"{block}.norm1", h)
            q, k, v = (
                apply(lib.linear, w, f"{block}.{name}", x)
                .reshape(batch, context, heads, -1)
                .swapaxes(1, 2)
                for name in "qkv"
            )
            mixed = lib.attention(q, k, v).swapaxes(1, 2).reshape(batch, context, width)
            h = h + apply(lib.linear, w, f"{block}.mix", mixed)
            x = apply(lib.linear, w, f"{block}.up", apply(lib.layer_norm, w, f"{block}.norm2", h))
            h = h + apply(lib.linear, w, f"{block}.down", lib.gelu(x))
        logits = apply(lib.linear, w, "out", apply(lib.layer_norm, w, "norm", h))
        return lib.cross_entropy(logits.reshape(-1, vocabulary), following)

    weights = {
        "tokens": normal(random, vocabulary, width),
        "places": normal(random, context, width),
    }
    weights |= dense(random, "out", width, vocabulary)
    for block in "01":
        for name in ("q", "k", "v", "mix"):
            weights |= dense(random, f"{block}.{name}", width, width)
        weights |= dense(random, f"{block}.up", width, 4 * width)
        weights |= dense(random, f"{block}.down", 4 * width, width)
    for name in ("0.norm1", "0.norm2", "1.norm1", "1.norm2", "norm"):
        weights[f"{name}.weight"] = np.ones(width, np.float32)
        weights[f"{name}.bias"] = np.zeros(width, np.float32)
    texts = random.integers(vocabulary, size=(BATCHES, batch, context + 1))
    return weights, [(text[:, :-1].copy(), text[:, 1:].ravel()) for text in texts], loss


WORKLOADS = {
    "chain": Workload("300 ops on 8 floats", chain, "", 0),
    "small-mlp": Workload("MLP 64-64-10", mlp(64, 64, 32), "Adam", 1e-3),
    "pinn": Workload("PINN", pinn, "Adam", 1e-3),
    "mlp": Workload("MLP 784-256-10", mlp(784, 256, 128), "Adam", 1e-3),
    "skip-gram": Workload("skip-gram", skip_gram, "SGD", 10),
    "sparse": Workload("skip-gram, PyTorch sparse", skip_gram, "SGD", 10, True),
    "lstm": Workload("LSTM", lstm, "Adam", 1e-3),
    "cnn": Workload("CNN", cnn, "Adam", 1e-3),
    "color-cnn": Workload(
        "CNN, 32×32×3", partial(cnn, batch=50, channels=3, size=32), "Adam", 1e-3
    ),
    "transformer": Workload("transformer", transformer, "AdamW", 1e-3),
}
