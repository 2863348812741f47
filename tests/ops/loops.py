"""The indexing and order ops as plain Python loops: slow, and plainly right."""

from functools import partial

import numpy as np


def _is_nan(value):
    return value != value


COMBINE = {
    "assign": lambda old, new: new,
    "add": lambda old, new: old + new,
    "mul": lambda old, new: old * new,
    "max": lambda old, new: new if new > old or _is_nan(new) else old,
    "min": lambda old, new: new if new < old or _is_nan(new) else old,
    "or": lambda old, new: old or new,
}

# Each way of indexing is a shape, and a function from a place in that shape to a place in `x`.


def by_element(x, axis, index):
    index, axis = np.asarray(index), axis % x.ndim
    return index.shape, lambda at: (*at[:axis], int(index[at]), *at[axis + 1 :])


def by_slice(x, axis, index):
    index, axis = np.asarray(index), axis % x.ndim
    end = axis + index.ndim
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    return shape, lambda at: (*at[:axis], int(index[at[axis:end]]), *at[end:])


def by_coordinate(x, index):
    index = np.asarray(index)
    lead = index.ndim - 1
    shape = index.shape[:-1] + x.shape[index.shape[-1] :]
    return shape, lambda at: (*map(int, index[at[:lead]]), *at[lead:])


def by_key(x, key):
    numbers = np.asarray(np.arange(x.size).reshape(x.shape)[key])
    return numbers.shape, lambda at: np.unravel_index(numbers[at], x.shape)


def read(way, x, *place):
    shape, source = way(x, *place)
    out = np.empty(shape, x.dtype)
    for at in np.ndindex(shape):
        out[at] = x[source(at)]
    return out


def write(way, reduce, x, *place_and_values):
    *place, values = place_and_values
    shape, target = way(x, *place)
    out, values = x.copy(), np.broadcast_to(np.asarray(values, x.dtype), shape)
    for at in np.ndindex(shape):
        out[target(at)] = COMBINE[reduce](out[target(at)], values[at])
    return out


gather, select, gather_nd = (partial(read, way) for way in (by_element, by_slice, by_coordinate))


def take(x, index, axis=None):
    return select(x.reshape(-1), 0, index) if axis is None else select(x, axis, index)


def scatter_nd(x, index, values, reduce="assign"):
    return write(by_coordinate, reduce, x, index, values)


def _rank(value):
    """A sorting key under which NaN is the largest value."""
    return (1, 0) if _is_nan(value) else (0, value)


def argsort(x, axis=-1, descending=False):
    if x.ndim == 0:
        return np.array(0)
    rows = np.moveaxis(x, axis, -1)
    out = np.empty(rows.shape, np.int64)
    for at in np.ndindex(rows.shape[:-1]):
        ranks = [_rank(value) for value in rows[at].tolist()]
        out[at] = sorted(range(len(ranks)), key=ranks.__getitem__, reverse=descending)
    return np.moveaxis(out, -1, axis)


def sort_with_indices(x, axis=-1, descending=False):
    indices = argsort(x, axis, descending)
    return gather(x, axis, indices) if x.ndim else x, indices


def sort(x, axis=-1, descending=False):
    return sort_with_indices(x, axis, descending)[0]


def topk(x, k, axis=-1, largest=True, sorted=True):
    if x.ndim == 0 and k == 1:
        return x, np.array(0)
    results = sort_with_indices(np.atleast_1d(x), axis, largest)
    return tuple(select(result, axis, range(k)) for result in results)


def unique_with_counts(x):
    ranks = [_rank(value) for value in x.reshape(-1).tolist()]
    distinct = sorted(set(ranks))
    return (
        x.reshape(-1)[[ranks.index(rank) for rank in distinct]],
        np.array([distinct.index(rank) for rank in ranks], np.int64),
        np.array([ranks.count(rank) for rank in distinct], np.int64),
    )


def nonzero(x):
    places = [at for at in np.ndindex(x.shape) if x[at] != 0]
    return np.array(places, np.int64).reshape(len(places), x.ndim)


def searchsorted(sorted_sequence, values, right=False):
    if np.ndim(sorted_sequence) > 1:
        rows = [searchsorted(*pair, right) for pair in zip(sorted_sequence, values, strict=True)]
        return np.array(rows, np.int64).reshape(np.shape(values))
    ranks, values = [_rank(v) for v in np.asarray(sorted_sequence).tolist()], np.asarray(values)
    out = np.empty(values.shape, np.int64)
    for at in np.ndindex(values.shape):
        own = _rank(values[at].item())
        out[at] = sum(rank <= own if right else rank < own for rank in ranks)
    return out
