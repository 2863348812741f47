"""Attention and its gradients, for a few examples at a time, so that the scores stay in cache."""

from typing import Any

import numpy as np

from minigrad.kernels import powers, reduce
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array, Unusual, finite

Settings = tuple[float, Any]  # the scale, and the pairs that are allowed or None
_MODERATE = 60  # scores up to this size need no shift before exp


def _scaled_columns(rows: Array, scale: float) -> Array:
    """scale · rowsᵀ, in the layout that BLAS multiplies by most quickly."""
    columns = rows.mT.copy()
    columns *= scale
    return columns


def attend(settings: Settings, query: Array, key: Array, value: Array) -> tuple[Array, Array]:
    """The result and the weights. The three have the same leading axes, and at least one."""
    scale, allowed = settings
    weights = np.empty((*query.shape[:-1], key.shape[-2]), query.dtype)
    out = np.empty_like(query, shape=(*query.shape[:-1], value.shape[-1]))
    if allowed is not None:
        allowed = np.broadcast_to(allowed.astype(query.dtype), weights.shape)
    power, unit = powers.quickest(query.dtype)

    def block(at: slice) -> None:
        own = np.matmul(query[at], _scaled_columns(key[at], scale * unit), out=weights[at])
        if not -_MODERATE <= own.min() <= own.max() <= _MODERATE:
            finite(own)
            if allowed is not None:
                np.copyto(own, -np.inf, where=allowed[at] == 0)
            own -= own.max(-1, keepdims=True)
        power(own, out=own)
        if allowed is not None:
            own *= allowed[at]
        mass = reduce.sum(own, (own.ndim - 1,), True)
        if not mass.min() > 0:
            raise Unusual
        own *= 1 / mass
        np.matmul(own, value[at], out=out[at])

    in_blocks(block, len(query), weights[0].size, is_brief=True)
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
        for_scores = incoming @ _scaled_columns(value[at], settings[0])
        for_scores -= np.einsum("...i,...i->...", for_scores, own)[..., None]
        for_scores *= own
        np.matmul(for_scores, key[at], out=shares[0][at])
        np.matmul(for_scores.mT, query[at], out=shares[1][at])

    in_blocks(block, len(query), weights[0].size, is_brief=True)
    return shares
