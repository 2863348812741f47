"""Rearranging, joining and splitting."""

import numpy as np

import minigrad as mg
from tests.ops.samples.table import Bad, Row, Sample, signed, strided


def on(shape, *args, **kwargs):
    return Sample(signed(*shape), *args, **kwargs)


def refused(shape, *args, error=ValueError, **kwargs):
    return Bad(error, signed(*shape), *args, **kwargs)


def triangle(function, reference):
    samples = [on((3, 3)), on((2, 3), 1), on((2, 3, 2), k=-1), on((3,)), on((0, 2)), on((2, 2), 5)]
    return Row(function, reference, samples, [refused(()), refused((2, 2), 0.5, error=TypeError)])


def pad(x, pad_width, mode="constant", constant_values=0):
    options = {"constant_values": constant_values} if mode == "constant" else {}
    return np.pad(x, pad_width, mode, **options) if x.ndim else x


ROWS = [
    Row(
        mg.reshape,
        np.reshape,
        [
            on((2, 3), (3, 2)),
            on((2, 3), -1),
            on((), (1, 1)),
            on((1,), ()),
            on((0, 2), [2, 0]),
            Sample(strided(signed(2, 3)), (3, -1)),
        ],
        [refused((2, 3), (4,)), refused((2, 3), (-1, -1)), refused((2,), 2.0, error=TypeError)],
    ),
    Row(
        mg.transpose,
        np.transpose,
        [
            on((2, 3)),
            on((2, 3, 2), (1, 2, 0)),
            on((2, 3, 2), [-1, 0, 1]),
            on(()),
            on((0, 2)),
            on((3,), 0),
        ],
        [refused((2, 3), (0, 0)), refused((2, 3), (0, 2)), refused((2, 3), (0,))],
    ),
    Row(
        mg.swapaxes,
        np.swapaxes,
        [on((2, 3, 2), 0, 1), on((2, 3), -1, 0), on((3,), 0, 0), on((0, 2), 0, 1)],
        [refused((2, 3), 0, 2), refused((), 0, 0)],
    ),
    Row(
        mg.moveaxis,
        np.moveaxis,
        [on((2, 3, 2), 0, -1), on((2, 3, 1), (0, 1), (2, 0)), on((), (), ()), on((0, 2), 1, 0)],
        [refused((2, 3), 0, 2), refused((2, 3), (0, 1), 0), refused((2, 3), (0, 0), (0, 1))],
    ),
    Row(
        mg.squeeze,
        np.squeeze,
        [on((1, 3, 1)), on((1, 3, 1), -1), on((1, 2, 1), (0, 2)), on(()), on((1, 0))],
        [refused((2, 3), 0), refused((1,), 1)],
    ),
    Row(
        mg.expand_dims,
        np.expand_dims,
        [on((2, 3), 1), on((2, 3), -1), on((2,), (0, 2)), on((), 0), on((0,), 0)],
        [refused((2,), 2), refused((2,), (0, 0))],
    ),
    Row(
        mg.broadcast_to,
        np.broadcast_to,
        [on((3,), (2, 3)), on((2, 1), (2, 2, 3)), on((), 3), on((), ()), on((1, 2), (0, 2))],
        [refused((2,), (3,)), refused((2, 2), (2,)), refused((1,), (-1,))],
    ),
    Row(
        mg.flip,
        np.flip,
        [on((2, 3)), on((2, 3), -1), on((2, 2, 2), (0, 2)), on(()), on((0, 2), 0)],
        [refused((2,), 1), refused((2, 2), (0, 0))],
    ),
    Row(
        mg.roll,
        np.roll,
        [
            on((2, 3), 1),
            on((2, 3), -4, 1),
            on((3, 3), (1, 2), (0, -1)),
            on((3, 3), 1, (0, 1)),
            on((4,), np.array([1, 2]), 0),
            on((), 1),
            on((0, 2), 1, 0),
        ],
        [refused((2,), 1, 1), refused((2,), 0.5, error=TypeError)],
    ),
    Row(
        mg.pad,
        pad,
        [
            on((2, 2), 1),
            on((3,), (2, 0), constant_values=1),
            on((2, 2), ((0, 1), (2, 0))),
            on((2, 2), (1, 0), "constant", signed()),
            on((0, 2), 1),
            on((), 1),
            *[on((2, 3), ((1, 0), (4, 2)), m) for m in ("edge", "reflect", "symmetric", "wrap")],
        ],
        [
            refused((2,), -1),
            refused((2,), (1, 2, 3)),
            refused((2,), 1, "median"),
            refused((2,), 1, constant_values=(1, 2)),
            refused((0,), 1, "edge"),
            refused((2,), 1, "edge", constant_values=1),
            refused((2,), 1.0, error=TypeError),
        ],
    ),
    Row(
        mg.tile,
        np.tile,
        [
            on((2, 2), 2),
            on((2,), (2, 1, 3)),
            on((2, 1, 2), (2, 2)),
            on((), 3),
            on((), ()),
            on((2,), 0),
            on((0, 2), 2),
        ],
        [refused((2,), -1), refused((2,), 1.5, error=TypeError)],
    ),
    Row(
        mg.repeat,
        np.repeat,
        [
            on((2, 2), 2),
            on((2, 3), np.array([2, 0, 1]), -1),
            on((2, 2), 3, 0),
            on((), 3),
            on((2,), 0),
            on((0, 2), 2, 0),
        ],
        [
            refused((2,), -1),
            refused((2,), [1, 2, 3]),
            refused((2,), 2, 1),
            refused((2,), 1.5, error=TypeError),
        ],
    ),
    triangle(mg.tril, np.tril),
    triangle(mg.triu, np.triu),
    Row(
        mg.diagonal,
        np.diagonal,
        [
            on((3, 3)),
            on((2, 4), 1),
            on((3, 2), -1),
            on((2, 2, 3), 1, -1, 0),
            on((2, 2), 5),
            on((0, 2)),
        ],
        [refused((3,)), refused((2, 2), 0, 0, 0), refused((2, 2), 0, 0, 2)],
    ),
    Row(
        mg.concatenate,
        np.concatenate,
        [
            Sample([signed(2, 2), signed(1, 2), signed(0, 2), signed(1, 2)]),
            Sample([signed(2, 1), strided(signed(2, 3))], -1),
            Sample([signed(2, 2), signed()], axis=None),
            Sample([signed(2)]),
        ],
        [
            Bad(ValueError, []),
            Bad(ValueError, [signed(2, 2), signed(2, 3)]),
            Bad(ValueError, [signed(2, 2), signed(2)]),
            Bad(ValueError, [signed(), signed()]),
            Bad(ValueError, [signed(2)], 1),
        ],
    ),
    Row(
        mg.stack,
        np.stack,
        [
            Sample([signed(2), signed(2), signed(2)]),
            Sample([signed(2, 3), strided(signed(2, 3))], -2),
            Sample([signed(), signed()]),
            Sample([signed(0)], 1),
        ],
        [
            Bad(ValueError, []),
            Bad(ValueError, [signed(2), signed(3)]),
            Bad(ValueError, [signed(2)], 2),
        ],
    ),
    Row(
        mg.split,
        np.split,
        [on((4, 2), 2), on((2, 5), [1, 3], -1), on((4,), [3, 1]), on((3,), [-1, 9]), on((0,), 2)],
        [refused((3,), 2), refused((3,), 0), refused((), 1), refused((4,), [1.5], error=TypeError)],
        output=-1,
    ),
]
