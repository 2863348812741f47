"""Sorting and searching."""

from functools import partial

import numpy as np

import minigrad as mg
from tests.ops import loops
from tests.ops.samples.table import REALS, Bad, Row, Sample, floats, signed, strided

TIED = floats([2, np.nan, -1, 2, np.inf, np.nan], [0, 1, 0, -0.0, 1, -np.inf])
SEQUENCE = floats(-1, 0, 0, 2, np.nan, np.nan)
LISTINGS = [
    Sample(strided(floats([3, 0], [0, 3], [-1, 1]))),
    Sample(TIED, smooth=False),
    Sample(signed()),
    Sample(np.array(0.0)),
    Sample(signed(0, 2)),
]
TEXT = [Bad(TypeError, np.array(["a"]))]
untracked = partial(Row, differentiable=False)


def sorting(function, reference, **traits):
    samples = [
        Sample(signed(2, 4)),
        Sample(signed(3, 2), 0, True),
        Sample(strided(signed(2, 3, 2)), axis=-2),
        Sample(signed()),
        Sample(signed(), 0, True),
        Sample(signed(2, 0)),
        Sample(signed(0, 2), descending=True),
        Sample(TIED, smooth=False),
        Sample(TIED, descending=True, smooth=False),
    ]
    bad = [Bad(ValueError, signed(2), 1), Bad(ValueError, signed(), 1), Bad(TypeError, TIED, 0.0)]
    return Row(function, reference, samples, bad, REALS, **traits)


ROWS = [
    sorting(mg.sort, loops.sort),
    sorting(mg.argsort, loops.argsort, differentiable=False),
    sorting(mg.sort_with_indices, loops.sort_with_indices),
    Row(
        mg.topk,
        loops.topk,
        [
            Sample(signed(2, 4), 2),
            Sample(signed(9), 2),
            Sample(strided(signed(9, 2)), 1, 0, largest=False),
            Sample(signed(3), 3, sorted=False),
            Sample(signed(1, 3), 0),
            Sample(signed(), 1),
            Sample(signed(), 0),
            Sample(signed(0, 3), 2),
            Sample(TIED, 3, smooth=False),
            Sample(TIED, 1, largest=False, smooth=False),
        ],
        [
            Bad(ValueError, signed(3), 4),
            Bad(ValueError, signed(3), -1),
            Bad(ValueError, signed(), 2),
            Bad(ValueError, signed(3), 1, 1),
            Bad(TypeError, signed(3), 1.0),
        ],
        REALS,
        through=["top_indices"],
    ),
    untracked(mg.unique, lambda x: loops.unique_with_counts(x)[0], LISTINGS, TEXT, REALS),
    untracked(
        mg.unique_with_counts,
        loops.unique_with_counts,
        LISTINGS,
        TEXT,
        REALS,
        through=["unique_inverse", "bincount"],
    ),
    untracked(mg.nonzero, loops.nonzero, LISTINGS, TEXT),
    untracked(
        mg.searchsorted,
        loops.searchsorted,
        [
            Sample(floats(0, 0, 1, 2), floats([0, 1], [3, 2])),
            Sample(SEQUENCE, TIED, smooth=False),
            Sample(SEQUENCE, TIED, right=True, smooth=False),
            Sample(floats(1, 2), 1.5),
            Sample(floats([0, 1, 2], [1, 3, 5]), floats([0.5, 4], [0.5, 4])),
            Sample(signed(0, 3), signed(0, 2)),
            Sample(signed(0), signed(2)),
            Sample(floats(1, 2), signed(0, 2)),
        ],
        [Bad(ValueError, signed(2, 2), values) for values in (1, signed(3, 2))]
        + [Bad(ValueError, signed(), 1)],
        REALS,
    ),
]
