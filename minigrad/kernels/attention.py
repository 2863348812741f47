"""Attention and its gradients, for a few examples at a time, so that the scores stay in cache."""

from typing import Any

import numpy as np

from minigrad.kernels import reduce
from minigrad.kernels.activations import quiet_exp
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array, Unusual, finite

Settings = tuple[float, Any]  # the scale, and the pairs that are allowed or None
_MODERATE = 60  # scores up to this size need no shift before exp


def attend(settings: Settings, query: Array, key: Array, value: Array) -> tuple[Array, Array]:
    """The result and the weights. The three have the same leading axes, and at least one."""
    scale, allowed = settings
    weights = np.empty((*query.shape[:-1], key.shape[-2]), query.dtype)
    out = np.empty_like(query, shape=(*query.shape[:-1], value.shape[-1]))
    if allowed is not None:
        allowed = np.broadcast_to(allowed.astype(query.dtype), weights.shape)

    def block(at: slice) -> None:
        scores = (query[at] * scale) @ key[at].mT
        if not -_MODERATE <= scores.min() <= scores.max() <= _MODERATE:
            scores = scores if allowed is None else np.where(allowed[at], finite(scores), -np.inf)
            scores -= scores.max(-1, keepdims=True)
        powers = quiet_exp(scores)
        if allowed is not None:
            powers *= allowed[at]
        mass = reduce.sum(powers, (powers.ndim - 1,), True)
        if not mass.min() > 0:
            raise Unusual
        np.matmul(np.multiply(powers, 1 / mass, out=weights[at]), value[at], out=out[at])

    in_blocks(block, len(query), weights[0].size)
    return finite(out), weights


def attend_gradients(
    settings: Settings, g: Array, kept: Any, query: Array, key: Array, value: Array
) -> list[Array]:
    """For the query, the key and the value, each laid out as that is."""
    _, weights = kept
    shares = [np.empty_like(x) for x in (query, key, value)]

    def block(at: slice) -> None:
        own, incoming = weights[at], np.ascontiguousarray(g[at])
        np.matmul(own.mT, incoming, out=shares[2][at])
        for_scores = (incoming * settings[0]) @ value[at].mT
        for_scores -= np.einsum("...i,...i->...", for_scores, own)[..., None]
        for_scores *= own
        np.matmul(for_scores, key[at], out=shares[0][at])
        np.matmul(for_scores.mT, query[at], out=shares[1][at])

    in_blocks(block, len(query), weights[0].size)
    return shares
