"""Linear algebra."""

import itertools
import math

import numpy as np
import scipy.linalg

import minigrad as mg
from minigrad.ops import linalg
from tests.ops.samples.table import REALS, Bad, Row, Sample, floats, signed, strided

SINGULAR = [
    floats([1, 2], [2, 4]),
    floats([1, 2, 3], [4, 5, 6], [7, 8, 9]),
    floats([1, 2, 3], [2, 4, 6], [-1, -2, -3]),
    floats([[0, 0], [0, 0]], [[1, 2], [3, 4]]),
    np.zeros((3, 3)),
    np.zeros((1, 1)),
]
NOT_SQUARE = [Bad(ValueError, signed(2, 3)), Bad(ValueError, signed(3)), Bad(ValueError, signed())]


def regular(*shape):
    """Square matrices with a large positive diagonal."""
    return signed(*shape, shape[-1]) + 3 * shape[-1] * np.eye(shape[-1])


def matrices():
    shapes = [(3,), (1,), (2, 2), (0,), (0, 2)]
    return [*[Sample(regular(*shape)) for shape in shapes], Sample(strided(regular(2)))]


def each_matrix(function, a):
    out = np.empty_like(a)
    for at in np.ndindex(a.shape[:-2] if a.size else 0):
        out[at] = function(a[at])
    return out


def det(a):
    """Leibniz's sum over permutations."""
    total = np.zeros(a.shape[:-2], a.dtype)
    for order in itertools.permutations(range(a.shape[-1])):
        swaps = sum(i > j for i, j in itertools.combinations(order, 2))
        total += (-1) ** swaps * math.prod(a[..., i, j] for i, j in enumerate(order))
    return total


def cofactors(a):
    out = np.empty_like(a)
    for i, j in np.ndindex(a.shape[-2:]):
        out[..., i, j] = (-1) ** (i + j) * det(np.delete(np.delete(a, i, -2), j, -1))
    return out


def inv(a):
    return cofactors(a).mT / det(a)[..., None, None]


def cholesky(a):
    return each_matrix(lambda m: scipy.linalg.cholesky((m + m.conj().T) / 2, lower=True), a)


ROWS = [
    Row(
        mg.solve,
        lambda a, b: inv(a) @ b,
        [
            Sample(regular(3), signed(3)),
            Sample(regular(3), signed(3, 2)),
            Sample(regular(2, 2), signed(2)),
            Sample(regular(2, 2), signed(2, 2)),
            Sample(strided(regular(2)), signed(2, 2, 1)),
            Sample(regular(0), signed(0)),
            Sample(regular(2), signed(2, 0)),
        ],
        [
            Bad(ValueError, signed(2, 3), signed(2)),
            Bad(ValueError, regular(2), signed(3)),
            Bad(ValueError, regular(2), signed()),
            Bad(ValueError, SINGULAR[0], signed(2)),
        ],
        integers="float",
    ),
    Row(mg.inv, inv, matrices(), [*NOT_SQUARE, Bad(ValueError, SINGULAR[0])], integers="float"),
    Row(mg.det, det, [*matrices(), *map(Sample, SINGULAR)], NOT_SQUARE, integers="float"),
    Row(
        linalg.cofactors,
        cofactors,
        # Its second derivative is the third of det, which is refused for a singular matrix.
        [*matrices(), *[Sample(a, smooth=False) for a in SINGULAR]],
        NOT_SQUARE[1:],
        REALS,
        "float",
    ),
    Row(
        linalg.cofactors_change,
        lambda a, direction: cofactors(a + 1e-30j * direction).imag / 1e-30,  # a complex step
        [
            *[Sample(regular(*shape), signed(*shape, shape[-1])) for shape in [(3,), (2, 2), (1,)]],
            Sample(regular(0), regular(0)),
        ],
        [Bad(ValueError, signed(3), signed(3))],
        REALS,
        "float",
        through=["far_from_singular"],
    ),
    Row(
        mg.slogdet,
        lambda a: (np.sign(det(a)), np.log(np.abs(det(a)))),
        [*matrices(), Sample(floats([0, 2], [3, 1]))],
        NOT_SQUARE,
        integers="float",
        output=1,
        through=["det_sign", "log_abs_det"],
    ),
    Row(
        mg.cholesky,
        cholesky,
        matrices(),
        [*NOT_SQUARE, Bad(ValueError, -np.eye(2))],
        integers="float",
    ),
]
