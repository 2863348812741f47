"""Layers as functions."""

import numpy as np
from scipy import special

import minigrad as mg
from tests.ops.samples.table import (
    NUMBERS,
    REALS,
    Bad,
    Row,
    Sample,
    floats,
    positive,
    signed,
    strided,
)


def pair(value):
    return np.broadcast_to(value, 2).tolist()


def conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if input.ndim == 3:
        return conv2d(input[None], weight, bias, stride, padding, dilation, groups)[0]
    (sy, sx), (dy, dx) = pair(stride), pair(dilation)
    spans = [dy * (weight.shape[2] - 1) + 1, dx * (weight.shape[3] - 1) + 1]
    if padding == "same":
        widths = [((span - 1) // 2, span // 2) for span in spans]
    else:
        widths = [(p, p) for p in pair(0 if padding == "valid" else padding)]
    x = np.pad(input, [(0, 0), (0, 0), *widths])
    size = (x.shape[2] - spans[0]) // sy + 1, (x.shape[3] - spans[1]) // sx + 1
    out = np.zeros((len(x), len(weight), *size), x.dtype)
    for n, o, i, j in np.ndindex(out.shape):
        first = o // (len(weight) // groups) * weight.shape[1]
        seen = x[n, first : first + weight.shape[1], i * sy :: dy, j * sx :: dx]
        out[n, o, i, j] = np.sum(seen[:, : weight.shape[2], : weight.shape[3]] * weight[o])
    return out if bias is None else out + bias[:, None, None]


def conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    padding = padding if isinstance(padding, str) else (0, padding)
    x, filters = input[..., None, :], weight[..., None, :]
    return conv2d(x, filters, bias, stride, padding, dilation, groups)[..., 0, :]


def _spans(length, size, stride, padding, dilation, ceil_mode):
    """The positions that each window covers along one axis, those in the padding included."""
    span, end = dilation * (size - 1) + 1, length + padding
    for start in range(-padding, end, stride):
        if start + span <= end or (ceil_mode and start < length and start - stride + span < end):
            yield range(start, min(start + span, end), dilation)


def _pool(combine, x, size, stride, padding, dilation, ceil_mode):
    settings = [pair(value) for value in (size, stride or size, padding, dilation)]
    rows, columns = (list(_spans(*a, ceil_mode)) for a in zip(x.shape[-2:], *settings, strict=True))
    out = np.zeros((*x.shape[:-2], len(rows), len(columns)), x.dtype)
    for *at, i, j in np.ndindex(out.shape):
        cells = [(r, c) for r in rows[i] for c in columns[j]]
        inside = [(r, c) for r, c in cells if 0 <= r < x.shape[-2] and 0 <= c < x.shape[-1]]
        out[*at, i, j] = combine([x[*at, r, c] for r, c in inside], len(cells))
    return out


def max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    return _pool(lambda v, _: np.max(v), input, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool2d(
    input,
    kernel_size,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    def average(values, cells):
        return sum(values) / (divisor_override or (cells if count_include_pad else len(values)))

    return _pool(average, input, kernel_size, stride, padding, 1, ceil_mode)


def _last_axes(shape):
    return tuple(range(-np.size(shape), 0))


def _affine(x, weight, bias):
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-5):
    over = {"axis": _last_axes(normalized_shape), "keepdims": True}
    return _affine((input - input.mean(**over)) / np.sqrt(input.var(**over) + eps), weight, bias)


def rms_norm(input, normalized_shape, weight=None, eps=2.0**-52):
    mean_square = np.mean(input**2, _last_axes(normalized_shape), keepdims=True)
    return _affine(input / np.sqrt(mean_square + eps), weight, None)


def batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False, eps=1e-5):
    x = np.moveaxis(input, 1, -1)
    rows = x.reshape(-1, x.shape[-1])
    mean, var = (rows.mean(0), rows.var(0)) if training else (running_mean, running_var)
    return np.moveaxis(_affine((x - mean) / np.sqrt(var + eps), weight, bias), -1, 1)


def attention(query, key, value, attn_mask=None, is_causal=False, scale=None):
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = scores + (
            np.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else attn_mask
        )
    if is_causal:
        scores = scores + np.triu(np.full(scores.shape[-2:], -np.inf), 1)
    return np.nan_to_num(special.softmax(scores, -1)) @ value


def one_hot(tensor, num_classes=-1):
    classes = np.max(tensor) + 1 if num_classes == -1 else num_classes
    return np.equal.outer(tensor, np.arange(classes)).astype(np.int64)


def pooling_samples():
    return [
        Sample(signed(2, 2, 2, 4), 2),
        Sample(strided(signed(1, 4, 3)), (3, 2), 1),
        Sample(signed(1, 1, 4, 4), 3, 2, 1),
        Sample(signed(1, 1, 5, 3), 2, ceil_mode=True),
        Sample(signed(1, 1, 4, 3), (3, 2), 2, 1, ceil_mode=True),
        Sample(signed(1, 1, 5, 1), 1, 3),
        Sample(signed(0, 1, 2, 2), 2),
    ]


BAD_POOLING = [
    Bad(ValueError, signed(2, 2), 2),
    Bad(ValueError, signed(1, 2, 2), 3),
    Bad(ValueError, signed(1, 2, 2), 0),
    Bad(ValueError, signed(1, 2, 2), 2, 0),
    Bad(ValueError, signed(1, 2, 2), 2, padding=2),
    Bad(ValueError, signed(1, 2, 2), (1, 1, 1)),
    Bad(TypeError, signed(1, 2, 2), 1.5),
    Bad(TypeError, signed(1, 2, 2), 2, 1, "same"),
]


def query_key_value(*batch):
    return signed(*batch, 2, 3), signed(*batch, 3, 3), signed(*batch, 3, 2)


ROWS = [
    Row(
        mg.linear,
        lambda input, weight, bias=None: _affine(input @ weight.T, None, bias),
        [
            Sample(signed(2, 3), signed(2, 3), signed(2)),
            Sample(signed(3), strided(signed(2, 3)), signed(2)),
            Sample(strided(signed(2, 2, 3)), signed(1, 3)),
            Sample(signed(0, 3), signed(2, 3), signed(2)),
            Sample(signed(2, 0), signed(2, 0), signed(2)),
        ],
        [
            Bad(ValueError, signed(2, 3), signed(3, 2)),
            Bad(ValueError, signed(3), signed(3)),
            Bad(ValueError, signed(), signed(1, 1)),
            Bad(ValueError, signed(2, 3), signed(2, 3), signed(1)),
        ],
        NUMBERS,
    ),
    Row(
        mg.conv1d,
        conv1d,
        [
            Sample(signed(2, 2, 4), signed(2, 2, 2), signed(2)),
            Sample(signed(2, 5), signed(2, 1, 2), stride=2, padding=2, dilation=2, groups=2),
            Sample(strided(signed(1, 1, 5)), signed(1, 1, 4), padding="same"),
            Sample(signed(0, 1, 3), signed(2, 1, 2)),
        ],
        [
            Bad(ValueError, signed(4), signed(1, 1, 2)),
            Bad(ValueError, signed(1, 4), signed(1, 2)),
            Bad(ValueError, signed(1, 4), signed(2)),
            Bad(ValueError, signed(1, 4), signed()),
            Bad(ValueError, signed(1, 4), signed(1, 1, 5)),
            Bad(ValueError, signed(1, 4), signed(1, 1, 2), stride=(1, 1)),
        ],
        NUMBERS,
    ),
    Row(
        mg.conv2d,
        conv2d,
        [
            Sample(signed(2, 2, 3, 2), signed(2, 2, 2, 2), signed(2)),
            Sample(signed(1, 1, 4, 3), signed(2, 1, 2, 2), None, (2, 1), (1, 2), (1, 2)),
            Sample(strided(signed(2, 2, 3)), signed(4, 1, 1, 2), signed(4), groups=2),
            Sample(signed(1, 1, 3, 3), signed(1, 1, 2, 3), padding="same"),
            Sample(signed(1, 1, 3, 3), signed(1, 1, 1, 1), stride=2, padding="valid"),
            Sample(signed(1, 1, 1, 2), signed(1, 1, 3, 3), stride=3, padding=3),
            Sample(signed(0, 1, 2, 2), signed(2, 1, 2, 2), signed(2)),
        ],
        [
            Bad(ValueError, signed(3, 3), signed(1, 1, 2, 2)),
            Bad(ValueError, signed(1, 3, 3), signed(1, 2, 2)),
            Bad(ValueError, signed(2, 3, 3), signed(1, 1, 2, 2)),
            Bad(ValueError, signed(2, 3, 3), signed(3, 1, 2, 2), groups=2),
            Bad(ValueError, signed(1, 3, 3), signed(1, 1, 4, 4)),
            Bad(ValueError, signed(1, 3, 3), signed(2, 1, 2, 2), signed(1)),
            Bad(ValueError, signed(1, 3, 3), signed(1, 1, 2, 2), stride=2, padding="same"),
            Bad(ValueError, signed(1, 3, 3), signed(1, 1, 2, 2), padding=-1),
        ],
        NUMBERS,
        through=["unfold", "fold", "convolve"],
    ),
    Row(
        mg.max_pool2d,
        max_pool2d,
        [
            *pooling_samples(),
            Sample(signed(1, 4, 4), 2, 1, 1, 2),
            Sample(floats([[1, 1, np.nan, 0], [0, 1, 2, np.nan]]), 2, smooth=False),
            Sample(np.full((1, 2, 2), -np.inf), 2, padding=1, smooth=False),
        ],
        BAD_POOLING,
        REALS,
        through=["first_maxima", "to_cells", "from_cells"],
    ),
    Row(
        mg.avg_pool2d,
        avg_pool2d,
        [
            *pooling_samples(),
            Sample(signed(1, 4, 3), 3, 2, 1, ceil_mode=True, count_include_pad=False),
            Sample(signed(1, 2, 2), 2, divisor_override=3),
        ],
        [
            *BAD_POOLING,
            *(Bad(ValueError, signed(1, 2, 2), 2, divisor_override=d) for d in (0, [1, 2])),
        ],
        integers="float",
        through=["avg_unpool"],
    ),
    Row(
        mg.layer_norm,
        layer_norm,
        [
            Sample(signed(2, 4), 4, signed(4), signed(4)),
            Sample(strided(signed(2, 2, 2)), (2, 2), eps=0.1),
            Sample(signed(3), [3], None, signed(3)),
            Sample(signed(0, 3), 3, signed(3)),
            Sample(np.ones((1, 3)), 3, eps=0.5),
        ],
        [
            Bad(ValueError, signed(2, 3), 2),
            Bad(ValueError, signed(3), (1, 3)),
            Bad(ValueError, signed(3), ()),
            Bad(ValueError, signed(2, 3), 3, signed(1)),
            Bad(ValueError, signed(2, 3), 3, None, signed(2, 3)),
        ],
        REALS,
        "float",
        through=["inverse_rms"],
    ),
    Row(
        mg.rms_norm,
        rms_norm,
        [
            Sample(signed(2, 3), 3, signed(3)),
            Sample(strided(signed(2, 2, 2)), (2, 2), eps=0.1),
            Sample(signed(0, 3), 3, signed(3)),
            Sample(np.zeros(3), 3, eps=0.5),
        ],
        [Bad(ValueError, signed(2, 3), 2), Bad(ValueError, signed(2, 3), 3, signed(1))],
        REALS,
        "float",
    ),
    Row(
        mg.batch_norm,
        batch_norm,
        [
            Sample(signed(4, 2), None, None, signed(2), signed(2), training=True),
            Sample(strided(signed(2, 2, 1, 2)), None, None, training=True, eps=0.1),
            Sample(signed(2, 2, 2), signed(2), positive(2), signed(2), signed(2)),
            Sample(signed(0, 2), signed(2), positive(2)),
        ],
        [
            Bad(ValueError, signed(3), None, None, training=True),
            Bad(ValueError, signed(1, 2), None, None, training=True),
            Bad(ValueError, signed(3, 2), None, None),
            Bad(ValueError, signed(3, 2), signed(3), positive(3)),
            Bad(ValueError, signed(3, 2), None, None, signed(1), training=True),
        ],
        REALS,
        "float",
    ),
    Row(  # only the cases that chance has no part in
        mg.dropout,
        lambda input, p=0.5, training=True: input * (1 - p if training else 1),
        [
            Sample(signed(2, 3), 0),
            Sample(signed(2, 3), 1),
            Sample(signed(), training=False),
            Sample(signed(0, 2)),
        ],
        [Bad(ValueError, signed(2), 1.5), Bad(ValueError, signed(2), -0.1)],
        "f",
        through=["dropout_mask"],
    ),
    Row(
        mg.scaled_dot_product_attention,
        attention,
        [
            Sample(*query_key_value()),
            Sample(*query_key_value(2), is_causal=True, scale=0.3),
            Sample(*query_key_value(), signed(3)),
            Sample(*query_key_value(), np.array([[True, False, True], [False, False, False]])),
            Sample(strided(signed(2, 1, 2)), signed(2, 2), signed(1, 2, 1)),
            Sample(*query_key_value(0)),
        ],
        [
            Bad(ValueError, signed(3), signed(3, 3), signed(3, 2)),
            Bad(ValueError, signed(2, 2), signed(3, 3), signed(3, 2)),
            Bad(ValueError, signed(2, 3), signed(3, 3), signed(2, 2)),
            Bad(ValueError, *query_key_value(), signed(2, 2, 3)),
            Bad(ValueError, *query_key_value(), dropout_p=2),
            Bad(TypeError, *query_key_value(), np.ones((2, 3), int)),
        ],
        REALS,
        "float",
        through=["masked_matmul", "pair_products"],
    ),
    Row(
        mg.one_hot,
        one_hot,
        [Sample(np.array([[2, 0], [2, 1]])), Sample([1], 4), Sample(np.array(2)), Sample([], 3)],
        [
            Bad(IndexError, [3], 3),
            Bad(IndexError, [-1]),
            Bad(TypeError, [1.0]),
            Bad(ValueError, []),
            Bad(ValueError, [0], -2),
        ],
        differentiable=False,
    ),
]
