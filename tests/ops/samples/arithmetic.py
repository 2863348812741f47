"""Elementwise functions of two or three inputs, and products."""

import operator

import numpy as np

import minigrad as mg
from minigrad.ops import arithmetic, logic, products
from tests.ops.samples.table import (
    NUMBERS,
    REALS,
    Bad,
    Row,
    Sample,
    bools,
    floats,
    integers,
    positive,
    signed,
    strided,
)

TIES = Sample(floats(1, 2, 3, np.nan, 1, np.inf), floats(1, 3, 2, 1, np.nan, np.inf), smooth=False)


def binary(function, reference, left=signed, right=signed, more=(), **traits):
    samples = [
        Sample(left(2, 3), right(2, 3)),
        Sample(left(2, 1, 2), right(3, 1)),
        Sample(left(), right()),
        Sample(left(), right(3)),
        Sample(left(0, 2), right(2)),
        Sample(strided(left(2, 2)), strided(right(2))),
        Sample(left(3), 1.5),
        Sample(2, right(3)),
    ]
    bad = [Bad(ValueError, left(2), right(3)), Bad(TypeError, left(1), np.array(["a"]))]
    return Row(function, reference, [*samples, *more], bad, **traits)


def comparison(function, syntax, **traits):
    return binary(function, syntax, more=[TIES], differentiable=False, syntax=syntax, **traits)


def bitwise(function, syntax):
    samples = [
        Sample(bools(2, 3), bools(3)),
        Sample(integers(-9, 9, 4), integers(0, 9, 4)),
        Sample(bools(), True),
        Sample(True, bools(0)),
    ]
    bad = [Bad(TypeError, signed(2), bools(2)), Bad(ValueError, bools(2), bools(3))]
    return Row(function, syntax, samples, bad, differentiable=False, syntax=syntax)


def clamp(x, min=None, max=None):
    x = x if min is None else np.where((x < min) | np.isnan(min), min, x)
    return x if max is None else np.where((x > max) | np.isnan(max), max, x)


def product(subscripts, *shapes):
    return Sample(subscripts, *[signed(*shape) for shape in shapes])


MATRIX_SHAPES = [
    ((2, 3), (3, 2)),
    ((3,), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3,)),
    ((2, 2, 3), (3, 2)),
    ((2, 3), (2, 3, 1)),
    ((2, 1, 1, 3), (2, 3, 2)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3,)),
    ((2, 0), (0, 3)),
    ((0, 2, 3), (3, 2)),
    ((2, 2, 0), (0,)),
]
MATRIX_SAMPLES = [Sample(signed(*a), signed(*b)) for a, b in MATRIX_SHAPES]

ROWS = [
    binary(mg.add, np.add, syntax=operator.add),
    binary(mg.sub, np.subtract, accepts=NUMBERS, syntax=operator.sub),
    binary(mg.mul, np.multiply, syntax=operator.mul),
    binary(mg.div, np.divide, integers="float", syntax=operator.truediv),
    binary(arithmetic.floor_divide, np.floor_divide, accepts="iuf", syntax=operator.floordiv),
    binary(arithmetic.remainder, np.remainder, accepts="iuf", syntax=operator.mod),
    binary(
        mg.pow,
        np.power,
        positive,
        more=[
            Sample(signed(4), 3),
            Sample(signed(4), -2),
            Sample(floats(0, -1, 2), 2),
            Sample(floats(0, -1, 2), 1),
            Sample(floats(0, -1, 2), 0),
            Sample(positive(2), floats(0, 1)),
            Sample(floats(0, 0, 0), floats(0, 1, 2), smooth=False),
        ],
        accepts=NUMBERS,
        syntax=operator.pow,
    ),
    binary(mg.maximum, np.maximum, more=[TIES], accepts=REALS, through=["attains"]),
    binary(mg.minimum, np.minimum, more=[TIES], accepts=REALS),
    binary(
        mg.logaddexp,
        np.logaddexp,
        more=[
            TIES,
            Sample(floats(1, 2), floats(1, 2)),
            Sample(floats(-np.inf, -np.inf, 0), floats(-np.inf, 1, -np.inf), smooth=False),
        ],
        accepts=REALS,
        integers="float",
    ),
    Row(
        mg.clamp,
        clamp,
        [
            Sample(signed(2, 4), signed(4) - 0.5, signed(2, 1) + 0.5),
            Sample(signed(6), -1, 1),
            Sample(signed(6), min=0.1),
            Sample(signed(6), None, signed()),
            Sample(signed(3)),
            Sample(signed(), signed(3)),
            Sample(signed(0, 2), signed(2), 1),
            Sample(floats(-3, 0.5, 3), floats(1), floats(-1)),
            Sample(floats(-1, 0, 1, np.nan), -1, 1, smooth=False),
            Sample(floats(0, 0), floats(np.nan, -1), floats(1, np.nan), smooth=False),
        ],
        [Bad(ValueError, signed(2), signed(3))],
        REALS,
    ),
    Row(
        mg.where,
        np.where,
        [
            Sample(bools(2, 3), signed(2, 3), signed(2, 3)),
            Sample(bools(2, 1, 2), signed(3, 1), signed()),
            Sample(True, signed(), signed()),
            Sample(bools(4), strided(signed(4)), 0),
            Sample([1, 0, 2], 1.5, signed(3)),
            Sample(bools(0, 2), signed(2), signed(1)),
            Sample([True, False], floats(1, np.nan), floats(np.inf, 2), smooth=False),
        ],
        [Bad(ValueError, bools(2), signed(3), signed(3))],
    ),
    comparison(logic.equal, operator.eq),
    comparison(logic.not_equal, operator.ne),
    comparison(logic.less, operator.lt, accepts=REALS),
    comparison(logic.less_equal, operator.le, accepts=REALS),
    comparison(logic.greater, operator.gt, accepts=REALS),
    comparison(logic.greater_equal, operator.ge, accepts=REALS),
    bitwise(logic.bitwise_and, operator.and_),
    bitwise(logic.bitwise_or, operator.or_),
    bitwise(logic.bitwise_xor, operator.xor),
    Row(
        mg.matmul,
        np.matmul,
        [
            *MATRIX_SAMPLES,
            Sample(strided(signed(2, 2, 3)), strided(signed(3, 2))),
            Sample(signed(3, 3), signed(2, 3, 1)),  # a shared matrix, and thin ones
            Sample(signed(2, 1, 1, 3), signed(2, 3, 3)),
            Sample(signed(2, 1, 3, 3), signed(1, 2, 3, 1)),
            Sample(signed(0, 1, 1, 3), signed(2, 3, 3)),
        ],
        [
            Bad(ValueError, signed(2, 3), signed(2, 3)),
            Bad(ValueError, signed(), signed(2)),
            Bad(ValueError, signed(2, 1, 1), signed(3, 1, 1)),
        ],
        syntax=operator.matmul,
    ),
    Row(
        products.dot,
        np.dot,
        [*MATRIX_SAMPLES, Sample(signed(), signed(2))],
        [Bad(ValueError, signed(2), signed(3)), Bad(ValueError, signed(2), signed(1, 3, 1))],
    ),
    Row(
        products.tensordot,
        np.tensordot,
        [
            Sample(signed(2, 3, 2), signed(3, 2, 2)),
            Sample(signed(2), signed(3), 0),
            Sample(signed(), signed(), 0),
            Sample(signed(2, 3), signed(3, 2), ([0, 1], [1, 0])),
            Sample(signed(2, 3), signed(2, 0), (0, -2)),
        ],
        [Bad(ValueError, signed(2, 3), signed(2, 3), 1), Bad(ValueError, signed(2), signed(2), 2)],
    ),
    Row(
        mg.einsum,
        np.einsum,
        [
            product("ij,jk->ik", (2, 3), (3, 2)),
            product("kj, ji", (2, 3), (3, 2)),
            product("ii", (3, 3)),
            product("ii->i", (3, 3)),
            product("iji,j->ij", (2, 3, 2), (3,)),
            product("ij->", (2, 3)),
            product("ij->ij", (2, 3)),
            product("ij,k->i", (2, 3), (2,)),
            product("i,i,i->", (3,), (3,), (3,)),
            product(",i->i", (), (3,)),
            product("...ij,...j->...i", (2, 1, 2, 3), (2, 3)),
            product("i...,A", (2, 2), (3,)),
            product("ij,ij->ij", (1, 3), (2, 3)),
            product("ij,ij->", (1, 3), (2, 1)),
            product("ii,i->", (1, 1), (3,)),
            product("ij,jk->ik", (2, 0), (0, 2)),
        ],
        [
            Bad(ValueError, "ij,jk", signed(2, 3), signed(2, 3)),
            Bad(ValueError, "ij,jk", signed(2, 3)),
            Bad(ValueError, "ijk", signed(2, 3)),
            Bad(ValueError, "ij->ik", signed(2, 3)),
            Bad(ValueError, "i->ii", signed(2)),
            Bad(ValueError, "ii", signed(2, 3)),
            Bad(ValueError, "...i->i", signed(2, 3)),
            Bad(TypeError, signed(2), [0]),
        ],
        through=["relettered"],
    ),
]
