"""Tapes that several test files use."""

import numpy as np

import minigrad as mg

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
