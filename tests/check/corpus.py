"""Right and subtly wrong gradients, written once for NumPy, PyTorch and JAX."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

RANDOM = np.random.default_rng(0)
VECTOR, SQUARE = RANDOM.normal(size=6), RANDOM.normal(size=(4, 4))
WEIGHT = RANDOM.normal(size=(4, 4))


class Case(NamedTuple):
    """`forward(xp, x)` and `backward(xp, g, x)`, where `xp` is the library's array module."""

    x: np.ndarray
    forward: Callable
    backward: Callable
    narrow: bool = True  # whether it has any meaning in float32


def like(xp, array, x):
    return xp.asarray(array, dtype=x.dtype)


def narrowed(xp, x):
    return xp.asarray(x, dtype=xp.float32)


def softmax(xp, x):
    powers = xp.exp(x - x.max())
    return powers / powers.sum()


def chaos(xp, x, steps=30):
    slope = 1
    for _ in range(steps):
        x, slope = 3.9 * x * (1 - x), slope * 3.9 * (1 - 2 * x)
    return x, slope


def sigmoid(xp, x):
    return 1 / (1 + xp.exp(-x))


def reads(xp, x, lossy=False):
    """The matrix that reads elements 0, 2, 2 and 5."""
    rows = np.eye(6)[[0, 2, 2, 5]]
    rows[1] *= not lossy
    return like(xp, rows, x)


def in_float32(xp, x, f):
    return like(xp, f(narrowed(xp, x)), x)


RIGHT = {
    "tanh": Case(VECTOR, lambda xp, x: xp.tanh(x), lambda xp, g, x: g * (1 - xp.tanh(x) ** 2)),
    "softmax": Case(
        VECTOR, softmax, lambda xp, g, x: softmax(xp, x) * (g - (g * softmax(xp, x)).sum())
    ),
    "product": Case(
        SQUARE, lambda xp, x: x @ like(xp, WEIGHT, x), lambda xp, g, x: g @ like(xp, WEIGHT.T, x)
    ),
    "repeats": Case(VECTOR, lambda xp, x: reads(xp, x) @ x, lambda xp, g, x: g @ reads(xp, x)),
    "wide exp": Case(
        np.linspace(-7, 12, 1000), lambda xp, x: xp.exp(x), lambda xp, g, x: g * xp.exp(x)
    ),
    "log near 0": Case(
        np.array([1e-7, 1e-3, 1e6]), lambda xp, x: xp.log(x), lambda xp, g, x: g / x
    ),
    "beside a kink": Case(
        np.array([1e-7, -2e-7, 1.0]), lambda xp, x: abs(x), lambda xp, g, x: g * xp.sign(x)
    ),
    "on a kink": Case(
        np.array([0.0, 1.0]), lambda xp, x: x * (x > 0), lambda xp, g, x: g * (x > 0)
    ),
    "fast wave": Case(
        VECTOR / 100, lambda xp, x: xp.sin(1e4 * x), lambda xp, g, x: g * 1e4 * xp.cos(1e4 * x)
    ),
    "large offset": Case(VECTOR, lambda xp, x: x * x + 1e8, lambda xp, g, x: g * 2 * x, False),
    "at a minimum": Case(
        np.ones(3), lambda xp, x: ((x - 1) ** 2).sum(), lambda xp, g, x: g * 2 * (x - 1)
    ),
    "constant": Case(VECTOR, lambda xp, x: softmax(xp, x).sum(), lambda xp, g, x: g * 0 * x),
    "sin far out": Case(
        np.array([1.7e9]), lambda xp, x: xp.sin(x), lambda xp, g, x: g * xp.cos(x), False
    ),
    "chaos": Case(
        np.array([0.3]),
        lambda xp, x: chaos(xp, x)[0],
        lambda xp, g, x: g * chaos(xp, x)[1],
        False,
    ),
    "float32 inside": Case(
        VECTOR, lambda xp, x: in_float32(xp, x, xp.sin), lambda xp, g, x: g * xp.cos(x)
    ),
}


def spoilt(name, backward):
    return RIGHT[name]._replace(backward=backward)


def times(name, factor):
    return spoilt(name, lambda xp, g, x: RIGHT[name].backward(xp, g, x) * factor)


WRONG = {
    "1% off": times("tanh", 1.01),
    "0.1% off": times("softmax", 1.001),
    "0.01% off": times("tanh", 1.0001)._replace(narrow=False),
    "sign": times("product", -1),
    "no g": spoilt("tanh", lambda xp, g, x: 1 - xp.tanh(x) ** 2),
    "diagonal only": spoilt("softmax", lambda xp, g, x: g * softmax(xp, x) * (1 - softmax(xp, x))),
    "transpose": spoilt("product", lambda xp, g, x: g @ like(xp, WEIGHT, x)),
    "lost repeat": spoilt("repeats", lambda xp, g, x: g @ reads(xp, x, lossy=True)),
    "zero in the tail": spoilt("wide exp", lambda xp, g, x: g * xp.exp(x) * (x >= -6)),
    "a stray eps": spoilt("log near 0", lambda xp, g, x: g / (x + 1e-8)),
    "wrong where large": spoilt("log near 0", lambda xp, g, x: g / x * (x < 1e3)),
    "tiny and doubled": Case(
        VECTOR, lambda xp, x: 1e-8 * xp.sin(x), lambda xp, g, x: 2e-8 * g * xp.cos(x)
    ),
    "one in a thousand": Case(
        np.linspace(0.1, 1, 1000),
        lambda xp, x: xp.sin(x).sum(),
        lambda xp, g, x: g * xp.cos(x) * like(xp, 1 + (np.arange(1000) == 617), x),
    ),
    "GELU for its tanh form": Case(
        VECTOR,
        lambda xp, x: x * sigmoid(xp, 1.5957691 * (x + 0.044715 * x**3)),
        lambda xp, g, x: g * sigmoid(xp, 1.702 * x) * (1 + 1.702 * x * sigmoid(xp, -1.702 * x)),
    ),
    "offset, 1% off": times("large offset", 1.01),
    "far out, 1% off": times("sin far out", 1.01),
    "chaos, 1% off": times("chaos", 1.01),
    "float32 inside, 1% off": times("float32 inside", 1.01),
    "float32 inside, zero": times("float32 inside", 0),
}


def each(cases):
    """Each case with each dtype that suits it."""
    return [
        (name, dtype)
        for name, case in cases.items()
        for dtype in (np.float64, np.float32)[: 1 + case.narrow]
    ]


def as_op(case):
    import minigrad as mg

    op = mg.Op(lambda x: case.forward(np, x))
    op.backward(x=lambda g, x: case.backward(np, g, x))
    return op


def as_pair(case):
    return (lambda x: (case.forward(np, x), x)), (lambda g, x: case.backward(np, g, x))


def as_torch_function(case):
    import torch

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return case.forward(torch, x.detach())

        @staticmethod
        def backward(ctx, g):
            return case.backward(torch, g, ctx.saved_tensors[0].detach())

    return Function.apply


def as_jax_function(case):
    import jax

    f = jax.custom_vjp(lambda x: case.forward(jax.numpy, x))
    f.defvjp(lambda x: (f(x), x), lambda x, g: (case.backward(jax.numpy, g, x),))
    return f
