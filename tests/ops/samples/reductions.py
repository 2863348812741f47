"""Reductions, scans and the softmax family."""

import itertools

import numpy as np
from scipy import special

import minigrad as mg
from minigrad.ops import scans
from tests.ops.samples.table import REALS, Bad, Row, Sample, floats, signed, strided

INF, NAN = np.inf, np.nan
EMPTY = [Sample(signed(2, 0), 1), Sample(signed(0, 2))]
TIES = [
    Sample(floats([1, 3, 3], [-2, -2, 0]), 1, smooth=False),
    Sample(floats([1, NAN, 3], [INF, -INF, 0]), 1, smooth=False),
]
WITH_ZEROS = floats([3, 0, 5, 2], [0, 2, 0, -1], [1.5, -2, 0.5, 0], [0, 0, 0, 2])
NO_MASS = floats([-INF, -INF], [0, -INF], [1, 2])


def bad_axes():
    return [
        Bad(ValueError, signed(2, 3), 2),
        Bad(ValueError, signed(2, 3), -3),
        Bad(TypeError, signed(2, 3), 1.0),
    ]


def one_axis():
    return [
        Sample(signed(2, 3)),
        Sample(signed(3, 2), 0),
        Sample(strided(signed(2, 3, 2)), axis=-2),
        Sample(signed(0, 3), 1),
    ]


def several_axes():
    return [*one_axis(), Sample(signed(2, 2, 2), (2, 0)), Sample(signed(2, 3), None)]


def reduction(function, reference, more=(), bad=(), single=True, **traits):
    """`single` is False if a reduction of one element is a kink, as it is for std."""
    samples = [
        *several_axes(),
        Sample(signed(2, 3), 1, True),
        Sample(signed(2, 2), keepdims=True),
        Sample(signed(), smooth=single),
        Sample(signed(2, 2), (), smooth=single),
    ]
    bad = [*bad_axes(), Bad(ValueError, signed(2, 3), (0, -2)), *bad]
    return Row(function, reference, [*samples, *more], bad, **traits)


def like_numpy(function):
    return lambda x, axis=None, keepdims=False, **more: function(x, axis, keepdims=keepdims, **more)


def position(function, reference):
    samples = [*one_axis(), *TIES, Sample(signed()), Sample(signed(2, 3), 1, True)]
    bad = [*bad_axes(), Bad(ValueError, signed(0))]
    return Row(function, like_numpy(reference), samples, bad, REALS, differentiable=False)


def scan(function, reference, more=(), **traits):
    samples = [*one_axis(), *EMPTY, Sample(signed()), Sample(signed(), 0), Sample(signed(9), -1)]
    return Row(function, reference, [*samples, *more], bad_axes(), integers="widen", **traits)


def norm(x, axis=None, keepdims=False):
    return np.sqrt(np.sum(np.abs(x) ** 2, axis, keepdims=keepdims))


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.sum(np.exp(x), axis, keepdims=keepdims))


def log_softmax(x, axis=-1):
    if np.ndim(x) == 0:
        return x - x
    return np.where(x == -INF, -INF, x - special.logsumexp(x, axis, keepdims=True))


def normalizer(function, reference):
    samples = [
        *several_axes(),
        Sample(signed()),
        Sample(signed(2, 0)),
        Sample(floats([1000, 1001], [-1000, -1002])),
        Sample(NO_MASS, smooth=False),
        Sample(floats([1, NAN], [1, 2]), smooth=False),
    ]
    return Row(function, reference, samples, bad_axes(), REALS, "float")


def other_products(x):
    out = np.empty_like(x)
    for i in range(x.shape[-1]):
        out[..., i] = np.delete(x, i, -1).prod(-1)
    return out


def cumprod_derivative(x, *directions):
    """By the product rule: each direction takes the place of a different factor."""
    out = np.zeros_like(x)
    for places in itertools.permutations(range(x.shape[-1]), len(directions)):
        factors, reached = x.copy(), max(places, default=0)
        for place, direction in zip(places, directions, strict=True):
            factors[..., place] = direction[..., place]
        out[..., reached:] += np.cumprod(factors, -1)[..., reached:]
    return out


def cumprod_gradient(x, weights, *directions):
    out = np.zeros_like(x)
    for i, unit in enumerate(np.eye(x.shape[-1])):
        out[..., i] = np.sum(weights * cumprod_derivative(x, *directions, unit), -1)
    return out


def along_last(function, reference, *counts):
    """`counts` are the numbers of inputs to try."""
    shapes = [(2, 3), (5,), (1,), (2, 0)]
    samples = [Sample(*[signed(*shape) for _ in range(n)]) for shape in shapes for n in counts]
    samples.append(Sample(WITH_ZEROS, *[signed(4, 4) for _ in range(counts[0] - 1)]))
    return Row(function, reference, samples, [Bad(TypeError, *[np.arange(3)] * counts[0])], "f")


ROWS = [
    reduction(mg.sum, like_numpy(np.sum), EMPTY, integers="widen"),
    reduction(mg.mean, like_numpy(np.mean), integers="float"),
    reduction(
        mg.prod,
        like_numpy(np.prod),
        [*EMPTY, Sample(WITH_ZEROS, 1), Sample(WITH_ZEROS, 0)],
        integers="widen",
    ),
    reduction(mg.max, like_numpy(np.max), TIES, [Bad(ValueError, signed(0))], accepts=REALS),
    reduction(mg.min, like_numpy(np.min), TIES, [Bad(ValueError, signed(0))], accepts=REALS),
    reduction(
        mg.var,
        like_numpy(np.var),
        [Sample(signed(2, 3), 1, ddof=1), Sample(floats(2, 2, 2))],
        integers="float",
        through=["center"],
    ),
    reduction(
        mg.std,
        like_numpy(np.std),
        [Sample(signed(2, 3), 1, ddof=1), Sample(floats(2, 2, 2), smooth=False)],
        single=False,
        integers="float",
    ),
    reduction(mg.norm, norm, [*EMPTY, Sample(floats(0, 0), smooth=False)], integers="float"),
    reduction(mg.any, like_numpy(np.any), [*EMPTY, Sample(0 * WITH_ZEROS)], differentiable=False),
    reduction(mg.all, like_numpy(np.all), [*EMPTY, Sample(WITH_ZEROS, 0)], differentiable=False),
    position(mg.argmax, np.argmax),
    position(mg.argmin, np.argmin),
    reduction(
        mg.logsumexp,
        logsumexp,
        [
            Sample(NO_MASS, 1, smooth=False),
            Sample(signed(2, 0), 1, smooth=False),
            Sample(floats([1, NAN], [INF, 1]), 1, smooth=False),
        ],
        accepts="f",
    ),
    normalizer(mg.softmax, lambda x, axis=-1: np.exp(log_softmax(x, axis))),
    normalizer(mg.log_softmax, log_softmax),
    scan(mg.cumsum, np.cumsum),
    scan(mg.cumprod, np.cumprod, [Sample(WITH_ZEROS, 1), Sample(WITH_ZEROS, 0)]),
    along_last(scans.other_products, other_products, 1),
    along_last(scans.cumprod_derivative, cumprod_derivative, 2, 3),
    along_last(scans.cumprod_gradient, cumprod_gradient, 2, 3, 4),
]
