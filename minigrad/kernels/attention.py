"""Attention and its gradients, for a few examples at a time, so that the scores stay in cache."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.kernels import powers, reduce
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array, Unusual, finite

Settings = tuple[float, Any]  # the scale, and the pairs that are allowed or None
_MODERATE = 60  # scores up to this size need no shift before exp
_BAND = 64  # queries


def _scaled_columns(rows: Array, scale: float) -> Array:
    """scale · rowsᵀ, in the layout that BLAS multiplies by most quickly."""
    columns = rows.mT.copy()
    columns *= scale
    return columns


def _bands(allowed: Any, queries: int, keys: int) -> list[tuple[slice, int]]:
    """Runs of queries, each with the number of keys past which it sees none. The widest is first.

    Under a causal mask, that leaves out nearly half of a long sequence's scores.
    """
    if allowed is None or queries < 2 * _BAND:
        return [(slice(None), keys)]
    seen = np.broadcast_to(allowed.any(tuple(range(allowed.ndim - 2))), (queries, keys))
    runs = [slice(start, start + _BAND) for start in range(0, queries, _BAND)]
    bands = [(run, keys - int(np.flip(seen[run].any(0)).argmax())) for run in runs]
    return sorted(bands, key=lambda band: -band[1])


def attend(settings: Settings, query: Array, key: Array, value: Array) -> tuple[Array, ...]:
    """The result, and each band's weights. The three have the same leading axes, at least one."""
    scale, allowed = settings
    out = np.empty_like(query, shape=(*query.shape[:-1], value.shape[-1]))
    power, unit = powers.quickest(query.dtype)

    def block(rows: slice, seen: int, weights: Array, mask: Any, at: slice) -> None:
        columns = _scaled_columns(key[at, ..., :seen, :], scale * unit)
        own = np.matmul(query[at, ..., rows, :], columns, out=weights[at])
        if not -_MODERATE <= own.min() <= own.max() <= _MODERATE:
            finite(own)
            if mask is not None:
                np.copyto(own, -np.inf, where=mask[at] == 0)
            own -= own.max(-1, keepdims=True)
        power(own, out=own)
        if mask is not None:
            own *= mask[at]
        mass = reduce.sum(own, (own.ndim - 1,), True)
        if not mass.min() > 0:
            raise Unusual
        own *= 1 / mass
        np.matmul(own, value[at, ..., :seen, :], out=out[at, ..., rows, :])

    kept = []
    for rows, seen in _bands(allowed, query.shape[-2], key.shape[-2]):
        weights, mask = np.empty((*query[..., rows, 0].shape, seen), query.dtype), None
        if allowed is not None:
            mask = np.broadcast_to(allowed[..., rows, :seen].astype(query.dtype), weights.shape)
        work = partial(block, rows, seen, weights, mask)
        in_blocks(work, len(query), weights[0].size, is_brief=True)
        kept.append(weights)
    return finite(out), *kept


def attend_gradients(
    settings: Settings, g: Array, kept: Any, query: Array, key: Array, value: Array
) -> list[Array]:
    """For the query, the key and the value, each laid out as that is."""
    scale, allowed = settings
    for_query, for_key, for_value = (np.empty_like(x) for x in (query, key, value))

    def block(rows: slice, seen: int, weights: Array, is_first: bool, at: slice) -> None:
        def add(share: Array, x: Array, y: Array) -> None:
            if is_first:
                np.matmul(x, y, out=share[at, ..., :seen, :])
                share[at, ..., seen:, :] = 0
            else:
                share[at, ..., :seen, :] += x @ y

        own, incoming = weights[at], np.ascontiguousarray(g[at, ..., rows, :])
        add(for_value, own.mT, incoming)
        for_scores = incoming @ _scaled_columns(value[at, ..., :seen, :], scale)
        for_scores -= np.einsum("...i,...i->...", for_scores, own)[..., None]
        for_scores *= own
        np.matmul(for_scores, key[at, ..., :seen, :], out=for_query[at, ..., rows, :])
        add(for_key, for_scores.mT, query[at, ..., rows, :])

    bands = _bands(allowed, query.shape[-2], key.shape[-2])
    for number, (band, weights) in enumerate(zip(bands, kept[1:], strict=True)):
        work = partial(block, *band, weights, number == 0)
        in_blocks(work, len(query), weights[0].size, is_brief=True)
    return [for_query, for_key, for_value]
