"""Reading and writing by slice, by element, by coordinate and by subscript."""

import operator
from functools import partial

import numpy as np
from numpy import array, s_

import minigrad as mg
from minigrad.ops import shape as shapes
from minigrad.ops import slices, sparse, subscript
from tests.ops import loops
from tests.ops.samples.table import (
    ANY,
    REALS,
    Bad,
    Row,
    Sample,
    bools,
    floats,
    integers,
    signed,
    strided,
)

HUGE = np.uint64(2**64 - 1)

# The shape of x, and then the arguments that say where in it.
SLICES = [
    ((4,), 0, array([2, 0, 2, 3])),
    ((3, 2), 0, array([2, -1, 0, -3])),
    ((2, 3, 2), -2, strided(array([1, 1, 0]))),
    ((2, 3), 1, [-1, 2]),
    ((3, 2), 0, []),
    ((0, 2), 1, array([1, 1])),
]
BAD_SLICES = [
    (IndexError, (3,), 0, [3]),
    (IndexError, (3,), 0, [-4]),
    (IndexError, (3,), 0, array([HUGE])),
    (IndexError, (0, 2), 1, [2]),
    (TypeError, (3,), 0, np.float32([1])),
    (TypeError, (3,), 0, array([True])),
    (ValueError, (3,), 1, [0]),
]
NOT_1D = [(ValueError, (3,), 0, [[0]]), (ValueError, (3,), 0, 0)]
ELEMENTS = [
    ((4,), 0, array([2, 0, 2, 3, 2])),
    ((2, 3), 1, array([[0, 0, -1, 2], [1, -2, 1, 0]])),
    ((3, 2), 0, [[2, -3]]),
    ((2, 3, 2), -2, strided(integers(0, 3, 2, 2, 2))),
    ((2, 3), 1, integers(0, 3, 2, 0)),
    ((0, 3), 1, integers(0, 3, 0, 2)),
]
BAD_ELEMENTS = [
    *[case for case in BAD_SLICES if len(case[1]) == 1],
    (ValueError, (2, 3), 1, [0, 1]),
    (ValueError, (2, 3), 1, [[0]]),
    (ValueError, (1, 3), 1, [[0], [0]]),
    (ValueError, (), 0, 0),
]
COORDINATES = [
    ((2, 3), array([[1, 2], [0, 0], [1, 2], [1, 0], [1, 2]])),
    ((3, 2), array([[2], [-1], [0]])),
    ((2, 2, 2), strided(integers(-2, 2, 2, 2, 2))),
    ((2, 3), [1, -1]),
    ((2,), integers(0, 1, 2, 0)),
    ((), integers(0, 1, 2, 0)),
    ((2, 3), integers(0, 2, 0, 2)),
    ((2, 0), array([[1], [1]])),
]
BAD_COORDINATES = [
    (IndexError, (2, 3), [[0, 3]]),
    (IndexError, (2, 3), [[2, 0]]),
    (IndexError, (2, 3), [[0, -4]]),
    (IndexError, (2, 0), [[2]]),
    (IndexError, (2, 3), array([[HUGE]])),
    (TypeError, (2, 3), np.float32([[0, 1]])),
    (TypeError, (2, 3), array([[True, False]])),
    (ValueError, (2, 3), [[0, 0, 0]]),
    (ValueError, (2, 3), 0),
]
KEYS = [
    ((3, 2), 1),
    ((3, 2), s_[-1, 0]),
    ((4, 2), s_[::-2]),
    ((2, 3), s_[None, ..., 1:]),
    ((2, 3), s_[:, 5:]),
    ((), ()),
    ((), ...),
    ((), None),
    ((4,), array([2, 0, 2, 3])),
    ((3, 2), [[2, -1], [0, 0]]),
    ((3, 2), s_[array([1, 1]), :]),
    ((3, 2), array(-1)),
    ((3, 2), []),
    ((2, 3), s_[:, array([2, 2, 0])]),
    ((2, 3), s_[array([[0], [1]]), array([2, 2, 1])]),
    ((2, 3, 2), s_[[1, 1, 0], :, [0, 0, -1]]),
    ((2, 3, 2), s_[1, :, [0, 0]]),
    ((2, 3, 2), s_[..., [0, 0], None]),
    ((2, 3), array([[True, False, True], [False, False, True]])),
    ((2, 3), s_[[0, 0], [True, False, True]]),
    ((3, 2), array([False, False, False])),
    ((2,), True),
    ((0, 2), s_[:, [1]]),
]
BAD_KEYS = [
    (IndexError, (3,), 3),
    (IndexError, (3,), [-4]),
    (IndexError, (3,), array([HUGE])),
    (IndexError, (3,), 2**70),
    (IndexError, (0, 2), s_[:, [2]]),
    (IndexError, (2, 2), s_[[], [2]]),
    (IndexError, (3,), s_[0, 0]),
    (IndexError, (3,), s_[..., ...]),
    (IndexError, (3,), array([True, False])),
    (IndexError, (2, 2), s_[[0, 1], [0, 1, 0]]),
    (TypeError, (3,), 1.0),
    (TypeError, (3,), np.float32([1])),
    (TypeError, (3,), s_[0.5:]),
]


def reads(places):
    return [Sample(signed(*shape), *place) for shape, *place in places]


def bad_reads(cases):
    return [Bad(error, signed(*shape), *place) for error, shape, *place in cases]


def writes(way, places, draw=signed, **kwargs):
    """A sample for each place, and the first two again with a scalar for `values`."""
    samples = []
    for shape, *place in places:
        x = draw(*shape)
        samples.append(Sample(x, *place, draw(*way(x, *place)[0]), **kwargs))
    for (shape, *place), scalar in zip(places, [draw(), draw().item()], strict=False):
        samples.append(Sample(draw(*shape), *place, scalar, **kwargs))
    return samples


def bad_writes(cases, places, draw=signed, **kwargs):
    bad = [Bad(error, draw(*shape), *place, draw(), **kwargs) for error, shape, *place in cases]
    shape, *place = places[0]
    return [*bad, Bad(ValueError, draw(*shape), *place, draw(7), **kwargs)]


def by_slice(function, reduce):
    samples, bad = writes(loops.by_slice, SLICES), bad_writes(BAD_SLICES + NOT_1D, SLICES)
    return Row(function, partial(loops.write, loops.by_slice, reduce), samples, bad)


def by_element(function, reduce, more=(), draw=signed, **traits):
    samples = [*writes(loops.by_element, ELEMENTS, draw), *more]
    bad = bad_writes(BAD_ELEMENTS, ELEMENTS, draw)
    bad.append(Bad(ValueError, draw(2, 3), 1, [[0, 1], [0, 1]], draw(2)))
    return Row(function, partial(loops.write, loops.by_element, reduce), samples, bad, **traits)


def by_coordinate(reduce, more=(), accepts=ANY):
    return Row(
        partial(mg.scatter_nd, reduce=reduce),
        partial(loops.scatter_nd, reduce=reduce),
        [*writes(loops.by_coordinate, COORDINATES), *more],
        bad_writes(BAD_COORDINATES, COORDINATES),
        accepts,
        through=[f"scatter_nd_{reduce}", *["fellow_products"] * (reduce == "mul")],
        name=f"scatter_nd[{reduce}]",
    )


def by_key(function, reduce, **traits):
    samples = [*writes(loops.by_key, KEYS), Sample(signed(3, 2), [0, 2, 0], signed(2))]
    reference = partial(loops.write, loops.by_key, reduce)
    return Row(function, reference, samples, bad_writes(BAD_KEYS, KEYS), **traits)


def assignment(x, key, values):
    x = x.copy() if isinstance(x, mg.Variable) else mg.Variable(x, requires_grad=False)
    x[key] = values
    return x


TIED_X, TIED_INDEX = floats(4, 0, np.nan, 1), array([0, 0, 1, 2, 3, 3])
TIED_VALUES = floats(4, 4, 7, 1, np.nan, 2)
ELEMENT_TIES = [Sample(TIED_X, 0, TIED_INDEX, TIED_VALUES, smooth=False)]
COORDINATE_TIES = [Sample(TIED_X, TIED_INDEX[:, None], TIED_VALUES, smooth=False)]
ZERO_FACTORS = Sample(
    floats(2, 0, 3, -1), array([0, 2, 0, 1, 2, 0, 3])[:, None], floats(0, 0, 5, 2, 0, -3, 4)
)

ROWS = [
    Row(mg.select, loops.select, reads(SLICES), bad_reads(BAD_SLICES + NOT_1D)),
    by_slice(mg.select_add, "add"),
    by_slice(mg.index_put, "assign"),
    Row(
        mg.take,
        loops.take,
        [
            *[Sample(signed(*shape), index, axis) for shape, axis, index in SLICES],
            Sample(signed(2, 3), array([[5, 0], [5, 1]])),
            Sample(signed(2, 3, 2), array([[2], [-1]]), 1),
            Sample(signed(2, 3), -1, 1),
            Sample(signed(3), array(1)),
            Sample(signed(), [0, -1]),
        ],
        [Bad(error, signed(*shape), index, axis) for error, shape, axis, index in BAD_SLICES],
    ),
    Row(
        mg.embedding,
        lambda index, weight: loops.select(weight, 0, index),
        [
            Sample(array([[3, 0], [3, 1]]), signed(4, 2)),
            Sample([-1, 2], strided(signed(3, 2))),
            Sample(1, signed(3, 2)),
            Sample([], signed(3, 2)),
            Sample([1], signed(3, 0)),
        ],
        [
            *[Bad(e, index, signed(3, 2)) for e, _, axis, index in BAD_SLICES if axis == 0],
            Bad(ValueError, [0], signed(3)),
            Bad(IndexError, [0], signed(3, 2), padding_idx=3),
        ],
    ),
    Row(mg.gather, loops.gather, reads(ELEMENTS), bad_reads(BAD_ELEMENTS)),
    by_element(mg.scatter, "assign"),
    by_element(mg.scatter_add, "add"),
    by_element(mg.scatter_max, "max", ELEMENT_TIES, accepts=REALS),
    by_element(mg.scatter_min, "min", ELEMENT_TIES, accepts=REALS),
    by_element(mg.scatter_or, "or", draw=bools, accepts="b", differentiable=False),
    Row(mg.gather_nd, loops.gather_nd, reads(COORDINATES), bad_reads(BAD_COORDINATES)),
    Row(
        mg.scatter_nd,
        loops.scatter_nd,
        writes(loops.by_coordinate, COORDINATES),
        [*bad_writes(BAD_COORDINATES, COORDINATES), Bad(ValueError, signed(2), [[0]], 1, "mean")],
        through=["scatter_nd_assign"],
    ),
    by_coordinate("add"),
    by_coordinate("mul", [ZERO_FACTORS]),
    by_coordinate("max", COORDINATE_TIES, REALS),
    by_coordinate("min", COORDINATE_TIES, REALS),
    Row(
        subscript.getitem,
        operator.getitem,
        reads(KEYS),
        bad_reads(BAD_KEYS),
        syntax=operator.getitem,
    ),
    by_key(subscript.setitem, "assign", syntax=assignment),
    by_key(subscript.add_at, "add"),
]


def assemble(shape, places, *values):
    out = np.zeros(shape, np.result_type(*values))
    for key, part in zip(places, values, strict=True):
        np.add.at(out, key, part)
    return out


ROWS += [
    Row(
        sparse.assemble,
        assemble,
        [Sample((3, 2), ((s_[1:],), (s_[:], 0)), signed(2, 2), signed(3))],
        [Bad(ValueError, (3, 2), ((s_[1:],),), signed(3, 2))],
    ),
    Row(
        slices.checked_index,
        lambda index, size, axis: np.asarray(index, np.int64) % size,
        [Sample(array([2, -1, -3], np.int8), 3, 0)],
        [Bad(IndexError, array([3]), 3, 0)],
        differentiable=False,
    ),
    Row(
        shapes.repeat_index,
        lambda size, repeats: array([n for n in range(size) for _ in range(repeats[n])]),
        [Sample(3, array([2, 0, 1]))],
        [Bad(ValueError, 2, array([1, -1]))],
        differentiable=False,
    ),
    Row(
        slices.bag_numbers,
        lambda offsets, length, _: array([sum(offsets <= n) - 1 for n in range(length)]),
        [Sample(array([0, 2, 2, 3]), 5, False)],
        [Bad(ValueError, array([1, 2]), 5, False)],
        differentiable=False,
    ),
]
