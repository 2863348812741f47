"""Tapes that several test files use."""

from itertools import pairwise

import numpy as np

import minigrad as mg
from minigrad import nn

AWKWARD_NAMES = [
    "</script><script>window.broken=1</script>",
    "<img src=x onerror='window.broken=1'>",
    '"quoted" \\N &lt; \\',
    r"$\nonsense{$ and $data",
    "重み ζ вес",
    "<!-- {a|b}",
]


def expression():
    a, b = mg.Variable(2.0), mg.Variable(-3.0)
    with mg.Tape() as tape:
        c = a * b
        y = c + a
    return tape, y, a, b


def lookup():
    table = mg.Variable(np.zeros((4, 2)))
    tokens, scores = np.array([1, 3, 1]), np.arange(1.0, 7.0).reshape(3, 2)
    with mg.Tape() as tape:
        rows = mg.embedding(tokens, table)
        loss = (rows * scores).sum()
    return tape, loss, table


def awkward():
    with mg.Tape() as tape:
        y = mg.stack([mg.Variable(1.0, name=name) for name in AWKWARD_NAMES]).sum()
    y.backward()
    return tape


def chain(length):
    y = x = mg.Variable(1.0)
    with mg.Tape() as tape:
        for _ in range(length):
            y = y + 1
    return tape, y, x


class Block(nn.Module):
    def __init__(self, width):
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, 2, batch_first=True)
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x):
        h = self.norm1(x)
        x = x + self.attention(h, h, h, need_weights=False)[0]
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self, blocks):
        self.embed, self.head = nn.Embedding(30, 8), nn.Linear(8, 30)
        self.blocks = nn.ModuleList([Block(8) for _ in range(blocks)])

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def transformer(blocks=4):
    mg.seed(0)
    model, tokens = Transformer(blocks), np.arange(12).reshape(2, 6)
    with mg.Tape() as tape:
        logits = model(tokens)
        loss = mg.cross_entropy(logits.reshape(12, 30), tokens.ravel())
    loss.backward()
    return tape


def recurrent(layer=nn.LSTM, steps=40):
    mg.seed(0)
    rnn, x = layer(3, 5), np.random.default_rng(0).normal(size=(steps, 2, 3)).astype(np.float32)
    with mg.Tape() as tape:
        states, _ = rnn(x)
        loss = (states[-1] ** 2).sum()
    loss.backward()
    return tape


def loop(steps=200):
    rng = np.random.default_rng(0)
    W, U = mg.Variable(rng.normal(size=(4, 4)) / 3), mg.Variable(rng.normal(size=(3, 4)))
    h = np.zeros((2, 4))
    with mg.Tape() as tape:
        for x in rng.normal(size=(steps, 2, 3)):
            h = mg.tanh(h @ W + x @ U)
        loss = (h * h).sum()
    loss.backward()
    return tape


def perceptron(*widths, batch=32, activation=nn.Tanh):
    mg.seed(0)
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    model, rng = nn.Sequential(*layers[:-1]), np.random.default_rng(0)
    x, labels = rng.normal(size=(batch, widths[0])), rng.integers(widths[-1], size=batch)
    with mg.Tape() as tape:
        logits = model(x)
        loss = mg.cross_entropy(logits, labels)
    loss.backward()
    return tape
