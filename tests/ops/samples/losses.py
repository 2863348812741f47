"""Losses."""

import numpy as np
from numpy import array
from scipy import special

import minigrad as mg
from tests.ops.samples.table import (
    REALS,
    Bad,
    Row,
    Sample,
    between,
    floats,
    positive,
    signed,
    strided,
)


def _reduced(losses, reduction, count=None):
    if reduction == "none":
        return losses
    return losses.sum() / (1 if reduction == "sum" else losses.size if count is None else count)


def nll_loss(input, target, weight=None, ignore_index=-100, reduction="mean", smoothing=0):
    scores, target = np.moveaxis(input, min(1, input.ndim - 1), -1), np.asarray(target)
    weight = np.ones(scores.shape[-1]) if weight is None else weight
    losses, count = np.zeros(target.shape), 0
    for at in np.ndindex(target.shape):
        if (label := target[at]) != ignore_index:
            losses[at] = -(1 - smoothing) * weight[label] * scores[at][label]
            losses[at] -= smoothing and smoothing * np.mean(weight * scores[at])
            count += weight[label]
    return _reduced(losses, reduction, count)


def cross_entropy(
    input, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0
):
    axis = min(1, input.ndim - 1)
    log_p = special.log_softmax(input, axis)
    if np.shape(target) != input.shape:
        return nll_loss(log_p, target, weight, ignore_index, reduction, label_smoothing)
    asked = (1 - label_smoothing) * target + label_smoothing / input.shape[axis]
    terms = np.moveaxis(np.where(asked == 0, 0, -asked * log_p), axis, -1)
    return _reduced(np.sum(terms * (1 if weight is None else weight), -1), reduction)


def binary_cross_entropy(input, target, weight=1, reduction="mean", pos_weight=1):
    likelihood = np.multiply(pos_weight, target) * special.log_expit(input)
    likelihood += (1 - target) * special.log_expit(-input)
    return _reduced(-weight * likelihood, reduction)


def label_samples():
    return [
        Sample(signed(3, 4), array([3, 0, 3])),
        Sample(signed(3), array(1)),
        Sample(signed(3), 2, reduction="none"),
        Sample(strided(signed(2, 3, 2)), array([[0, 2], [1, 1]]), reduction="none"),
        Sample(signed(3, 2), [1, -100, 0], weight=positive(2)),
        Sample(signed(3, 3), array([1, 2, 0]), ignore_index=2, reduction="sum"),
        Sample(signed(3, 3), array([1, 2, 1]), ignore_index=1),
        Sample(signed(2, 2), [-100, 1], weight=positive(2), reduction="none"),
        Sample(signed(0, 3), [], reduction="sum"),
        Sample(floats([0, -np.inf, 1], [np.nan, 0, 0]), [0, -100], smooth=False),
    ]


BAD_LABELS = [
    Bad(IndexError, signed(2, 3), [0, 3]),
    Bad(IndexError, signed(2, 3), [0, -1]),
    Bad(IndexError, signed(1, 3), array([2**64 - 100], np.uint64)),
    Bad(TypeError, signed(2, 3), [0.0, 1.0]),
    Bad(ValueError, signed(2, 3), [0, 1, 2]),
    Bad(ValueError, signed(2, 3), [[0], [1]]),
    Bad(ValueError, signed(), 0),
    Bad(ValueError, signed(2, 3), [1, 0], ignore_index=[0, 1]),
    Bad(ValueError, signed(2, 3), [0, 1], weight=positive(2)),
    Bad(ValueError, signed(2, 3), [0, 1], reduction="average"),
]


def probabilities(*shape):
    return between(0.1, 0.9, *shape)


def paired(function, reference, target=signed, more=(), bad=()):
    samples = [
        Sample(signed(2, 3), target(2, 3)),
        Sample(strided(signed(2, 2)), target(2, 2), reduction="none"),
        Sample(signed(), target()),
        Sample(signed(0, 2), target(0, 2), reduction="sum"),
    ]
    bad = [
        Bad(ValueError, signed(3, 1), target(3)),
        Bad(ValueError, signed(3), target(3), reduction="average"),
        *bad,
    ]
    return Row(function, reference, [*samples, *more], bad, REALS, "float")


ROWS = [
    Row(mg.nll_loss, nll_loss, label_samples(), BAD_LABELS, REALS, "float"),
    Row(
        mg.cross_entropy,
        cross_entropy,
        [
            *label_samples(),
            Sample(signed(2, 3), [2, 0], label_smoothing=0.2),
            Sample(signed(2, 3), [2, 0], label_smoothing=1),
            Sample(signed(3, 3), [2, -100, 0], weight=positive(3), label_smoothing=0.2),
            Sample(floats([1000, 1001], [-1000, -1002]), [0, 1]),
        ],
        [*BAD_LABELS, Bad(ValueError, signed(2, 3), [0, 1], label_smoothing=1.5)],
        REALS,
        "float",
        through=["general_cross_entropy", "label_errors"],
    ),
    Row(
        mg.cross_entropy,
        cross_entropy,
        [
            Sample(signed(2, 3), probabilities(2, 3)),
            Sample(signed(3), probabilities(3), reduction="none"),
            Sample(strided(signed(2, 3, 2)), probabilities(2, 3, 2), weight=positive(3)),
            Sample(signed(2, 3), probabilities(2, 3), reduction="none", label_smoothing=0.2),
            Sample(signed(0, 3), probabilities(0, 3), reduction="sum"),
            Sample(floats([0, -np.inf, 0]), floats([0.25, 0, 0.75]), smooth=False),
        ],
        [
            Bad(ValueError, signed(2, 3), probabilities(2, 2)),
            Bad(ValueError, signed(2, 3), probabilities(2, 3), ignore_index=0),
        ],
        "f",  # any other target is taken for labels
        through=["soft_cross_entropy"],
        name="cross_entropy[probabilities]",
    ),
    paired(mg.mse_loss, lambda x, y, reduction="mean": _reduced((x - y) ** 2, reduction)),
    paired(
        mg.l1_loss,
        lambda x, y, reduction="mean": _reduced(np.abs(x - y), reduction),
        more=[Sample(floats(1, 2), floats(1, 3), smooth=False)],
    ),
    paired(
        mg.huber_loss,
        lambda x, y, reduction="mean", delta=1.0: _reduced(special.huber(delta, x - y), reduction),
        more=[Sample(signed(6), signed(6), delta=1.7), Sample(floats(1, 2), floats(1, 2))],
        bad=[Bad(ValueError, signed(2), signed(2), delta=0)],
    ),
    paired(
        mg.binary_cross_entropy_with_logits,
        binary_cross_entropy,
        probabilities,
        [
            Sample(signed(2, 3), probabilities(2, 3), positive(2, 1), pos_weight=[0.5, 2, 3]),
            Sample(floats(-40, 0, 40), floats(1, 0, 0)),
        ],
        [
            Bad(ValueError, signed(3), probabilities(3), positive(3, 1)),
            Bad(ValueError, signed(3), probabilities(3), pos_weight=positive(2)),
        ],
    ),
]
