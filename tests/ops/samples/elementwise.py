"""Functions of one input, activations, and the fused products."""

import operator
from functools import partial

import numpy as np
from scipy import special

import minigrad as mg
from minigrad.ops import convert, logic
from tests.ops.samples.table import (
    NUMBERS,
    REALS,
    Bad,
    Row,
    Sample,
    between,
    bools,
    floats,
    integers,
    positive,
    signed,
    strided,
)

inside_unit = partial(between, -0.9, 0.9)
HALVES = Sample(floats(-2.5, -1.5, -1, -0.5, 0, 0.5, 1.5, 2.5, np.inf, np.nan), smooth=False)
NOT_FINITE = Sample(floats(-np.inf, -1, 0, np.inf, np.nan), smooth=False)
KINK = Sample(floats(-1, 0, 1, np.nan), smooth=False)


def unary(function, reference, draw=signed, more=(), bad=(), integers="float", **traits):
    samples = [Sample(draw(2, 3)), Sample(draw()), Sample(draw(0, 2)), Sample(strided(draw(3, 2)))]
    bad = [Bad(TypeError, np.array(["a"])), *bad]
    return Row(function, reference, [*samples, *more], bad, integers=integers, **traits)


def staircase(function, reference):
    return unary(function, reference, more=[HALVES], integers="keep", accepts=REALS)


def activation(function, reference, more=(), **traits):
    return unary(
        function, reference, more=[Sample(floats(-30, 30)), *more], accepts=REALS, **traits
    )


def fused(function, gate, integers="float"):
    samples = [
        Sample(signed(2, 3), signed(2, 3)),
        Sample(signed(2, 1), signed(3)),
        Sample(signed(), signed()),
        Sample(signed(0, 2), signed(2)),
        Sample(strided(signed(2, 2)), 1.5),
        Sample(floats(0, np.nan, 1), floats(2, 1, np.nan), smooth=False),
    ]
    bad = [Bad(ValueError, signed(2), signed(3))]
    return Row(function, lambda a, b: gate(a) * b, samples, bad, REALS, integers)


def relu(x):
    return np.where(x <= 0, 0.0, x)


def silu(x):
    return x * special.expit(x)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * special.erfc(-x / np.sqrt(2))


ROWS = [
    unary(mg.neg, np.negative, integers="keep", accepts=NUMBERS, syntax=operator.neg),
    unary(mg.abs, np.abs, more=[KINK], integers="keep", syntax=operator.abs),
    unary(mg.square, np.square, integers="keep"),
    unary(mg.reciprocal, np.reciprocal),
    unary(mg.sqrt, np.sqrt, positive),
    unary(mg.rsqrt, lambda x: x**-0.5, positive),
    unary(mg.cbrt, np.cbrt, accepts=REALS),
    unary(mg.exp, np.exp, more=[NOT_FINITE]),
    unary(mg.exp2, lambda x: 2**x),
    unary(mg.expm1, np.expm1, more=[Sample(floats(1e-12, 0))]),
    unary(mg.log, np.log, positive),
    unary(mg.log2, np.log2, positive),
    unary(mg.log10, np.log10, positive),
    unary(mg.log1p, np.log1p, positive, [Sample(floats(1e-12, 0, -0.5))]),
    unary(mg.sin, np.sin),
    unary(mg.cos, np.cos),
    unary(mg.tan, np.tan, inside_unit),
    unary(mg.asin, np.arcsin, inside_unit),
    unary(mg.acos, np.arccos, inside_unit),
    unary(mg.atan, np.arctan, more=[NOT_FINITE]),
    unary(mg.sinh, np.sinh),
    unary(mg.cosh, np.cosh),
    unary(mg.tanh, np.tanh, more=[NOT_FINITE]),
    unary(mg.asinh, np.arcsinh),
    unary(mg.acosh, np.arccosh, partial(between, 1.2, 3)),
    unary(mg.atanh, np.arctanh, inside_unit),
    unary(mg.erf, special.erf, more=[NOT_FINITE], accepts=REALS),
    staircase(mg.sign, np.sign),
    staircase(mg.floor, np.floor),
    staircase(mg.ceil, np.ceil),
    staircase(mg.round, np.round),
    staircase(mg.trunc, np.trunc),
    unary(mg.isnan, np.isnan, more=[NOT_FINITE], differentiable=False),
    unary(mg.isinf, np.isinf, more=[NOT_FINITE], differentiable=False),
    activation(mg.relu, relu, [NOT_FINITE], integers="keep"),
    activation(mg.sigmoid, special.expit, [NOT_FINITE]),
    activation(mg.silu, silu, [KINK]),
    activation(mg.softplus, lambda x: np.logaddexp(0, x), [NOT_FINITE, Sample(floats(0))]),
    activation(mg.log_sigmoid, special.log_expit, [NOT_FINITE, Sample(floats(0))]),
    activation(
        mg.elu,
        lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)),
        [NOT_FINITE, Sample(signed(4), alpha=0.3), Sample(signed(4), -2)],
    ),
    activation(
        mg.leaky_relu,
        lambda x, negative_slope=0.01: np.where(x > 0, x, negative_slope * x),
        [NOT_FINITE, Sample(signed(4), negative_slope=-0.5), Sample(signed(4), 3)],
    ),
    activation(
        mg.gelu,
        gelu,
        [KINK, Sample(floats(-30, -2, -0.4, 0, 0.7, 3, 30), approximate="tanh")],
        bad=[Bad(ValueError, signed(2), approximate="fast")],
        through=["gelu_slope"],
    ),
    fused(mg.relu_mul, relu, "keep"),
    fused(mg.gelu_mul, gelu),
    fused(mg.silu_mul, silu),
    fused(mg.sigmoid_mul, special.expit),
    unary(convert.copy, np.copy, integers="keep", syntax=operator.pos),
    unary(convert.stop_gradient, np.copy, integers="keep", differentiable=False),
    Row(
        lambda x: convert.astype(x, x.dtype),
        np.copy,
        [Sample(signed(2, 3)), Sample(signed()), Sample(signed(0))],
        [Bad(TypeError, np.array(["a"]))],
        name="astype",
    ),
    Row(
        logic.invert,
        np.invert,
        [Sample(bools(2, 3)), Sample(integers(-5, 5, 4)), Sample(bools()), Sample(bools(0))],
        [Bad(TypeError, signed(2))],
        differentiable=False,
        syntax=operator.invert,
    ),
]
