"""Transposed convolution, resizing, pools of signals, norms of groups, distances and losses."""

import numpy as np
import scipy.ndimage
import scipy.spatial
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import minigrad as mg
from tests.ops.samples.mathematics import row
from tests.ops.samples.table import Bad, Sample, between, signed


def conv_transpose(x, weight, bias=None, stride=1, padding=0):
    size = weight.shape[2:]
    out = np.zeros((len(x), weight.shape[1], *(np.subtract(x.shape[2:], 1) * stride + size)))
    for at in np.ndindex(x.shape[2:]):
        window = [slice(n * stride, n * stride + k) for n, k in zip(at, size, strict=True)]
        out[..., *window] += np.tensordot(x[..., *at], weight, 1)
    out = out[..., *[slice(padding, n - padding) for n in out.shape[2:]]]
    return out if bias is None else out + bias.reshape(-1, *[1] * len(size))


def pool(reduce):
    return lambda x, size, stride=None: reduce(
        sliding_window_view(x, size, -1)[..., :: stride or size, :], -1
    )


def adaptive(x, sizes):
    for axis, size in zip((2, 3), sizes, strict=True):
        ends = np.linspace(0, x.shape[axis], size + 1)
        spans = zip(np.floor(ends).astype(int), np.ceil(ends[1:]).astype(int), strict=False)
        x = np.stack([x.take(range(*span), axis).mean(axis) for span in spans], axis)
    return x


def interpolate(x, scale_factor, mode="nearest", align_corners=None):
    zoom, order = (1, 1, *[scale_factor] * (x.ndim - 2)), int(mode != "nearest")
    return scipy.ndimage.zoom(x, zoom, order=order, mode="nearest", grid_mode=not align_corners)


def group_norm(x, groups, weight=1.0, bias=0.0):
    rows = x.reshape(len(x), groups, -1)
    rows = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
    return rows.reshape(x.shape) * np.reshape(weight, (-1, 1)) + np.reshape(bias, (-1, 1))


def normalize(x, p=2.0, dim=1):
    return x / np.linalg.norm(x, p, dim, True)


def triplet(anchor, positive, negative, margin=1.0):
    near, far = (np.linalg.norm(anchor - x + 1e-6, axis=-1) for x in (positive, negative))
    return np.maximum(margin + near - far, 0).mean()


def kl_div(x, y, reduction="mean"):
    return special.rel_entr(y, np.exp(x)).sum() / (len(x) if reduction == "batchmean" else 1)


def chances(*shape):
    return between(0.1, 0.9, *shape)


ROWS = [
    row(
        mg.conv_transpose2d,
        conv_transpose,
        Sample(signed(1, 2, 2, 2), signed(2, 1, 2, 3), signed(1)),
        Sample(signed(2, 1, 2, 2), signed(1, 2, 3, 3), None, 2, 1),
        bad=[Bad(ValueError, signed(1, 2, 2, 2), signed(3, 1, 2, 2))],
    ),
    row(
        mg.conv_transpose1d,
        conv_transpose,
        Sample(signed(2, 2, 3), signed(2, 2, 3), signed(2), 2, 1),
        bad=[Bad(ValueError, signed(1, 2, 2), signed(2, 2))],
    ),
    row(mg.max_pool1d, pool(np.max), Sample(signed(2, 2, 5), 2), Sample(signed(2, 5), 3, 1)),
    row(mg.avg_pool1d, pool(np.mean), Sample(signed(2, 2, 5), 2), Sample(signed(2, 5), 3, 1)),
    row(mg.adaptive_avg_pool2d, adaptive, Sample(signed(1, 2, 4, 3), (2, 2))),
    row(
        mg.interpolate,
        interpolate,
        Sample(signed(1, 2, 2, 2), scale_factor=2),
        Sample(signed(1, 1, 2, 3), scale_factor=2, mode="bilinear"),
        Sample(signed(2, 1, 3), scale_factor=3, mode="linear", align_corners=True),
        bad=[Bad(ValueError, signed(1, 1, 2)), Bad(ValueError, signed(1, 1, 2), 3, mode="bicubic")],
    ),
    row(
        mg.group_norm,
        group_norm,
        Sample(signed(2, 4, 2), 2, signed(4), signed(4)),
        bad=[Bad(ValueError, signed(2, 4, 2), 3), Bad(ValueError, signed(2, 4, 2), 2.5)],
    ),
    row(
        mg.instance_norm,
        lambda x: group_norm(x, x.shape[1]),
        Sample(signed(2, 2, 4)),
        bad=[Bad(ValueError, signed(2, 2, 1))],
    ),
    row(mg.dropout2d, lambda x, p, training: x, Sample(signed(2, 2, 1, 2), 0.5, False)),
    row(mg.normalize, normalize, Sample(signed(2, 3)), Sample(signed(3, 2), 3, 0)),
    row(
        mg.cosine_similarity,
        lambda x, y: (normalize(x) * normalize(y)).sum(1),
        Sample(signed(2, 3), signed(1, 3)),
    ),
    row(
        mg.cdist,
        lambda x, y, p=2: scipy.spatial.distance.cdist(x, y, "minkowski", p=p),
        Sample(signed(2, 3), signed(3, 3)),
        Sample(signed(2, 2), signed(1, 2), 1),
        bad=[Bad(ValueError, signed(2, 3), signed(2, 2))],
    ),
    row(mg.triplet_margin_loss, triplet, Sample(signed(3, 2), signed(3, 2), signed(3, 2), 2.0)),
    row(
        mg.binary_cross_entropy,
        lambda x, y: -np.mean(y * np.log(x) + (1 - y) * np.log(1 - x)),
        Sample(chances(2, 3), chances(2, 3)),
        bad=[Bad(ValueError, 1 + chances(2), chances(2))],
    ),
    row(
        mg.kl_div,
        kl_div,
        *[Sample(-chances(2, 3), chances(2, 3), reduction=way) for way in ("sum", "batchmean")],
    ),
    row(
        mg.smooth_l1_loss,
        lambda x, y, beta: special.huber(beta, x - y).mean() / beta,
        Sample(signed(2, 3), signed(2, 3), beta=1.5),
    ),
]
