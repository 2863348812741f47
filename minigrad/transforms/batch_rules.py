"""How each kind of op runs on a whole batch.

A rule takes the batch's layer, the op, the op's result for one example, and its arguments. Since
that one example has been run, the arguments are known to be good. A rule either works on the
`stacked` values, or says the same in other ops on the examples. None means that it cannot help.
"""

import string
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from minigrad.core import dtypes
from minigrad.core.layers import Traced, apply, capture, raw
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.core.ownership import IMMUTABLE
from minigrad.core.state import setting
from minigrad.kernels.addressing import check_axes, check_axis
from minigrad.kernels.types import Array, Axes, glimpsed, shared_zeros
from minigrad.kernels.windows import Window
from minigrad.ops import (
    classification,
    convolution,
    coordinates,
    decompositions,
    elements,
    joins,
    linalg,
    mapped_keys,
    network,
    order,
    pooling,
    products,
    scans,
    slices,
    sparse,
    subscript,
    updates,
)
from minigrad.ops import shape as shapes
from minigrad.ops.convert import stop_gradient
from minigrad.ops.logic import isinf, isnan, where
from minigrad.ops.losses import reduced
from minigrad.ops.shape import broadcast_to, moveaxis, reshape

Batch: TypeAlias = Any  # a BatchLayer
BatchRule: TypeAlias = Callable[..., Tensor | None]

RULES: dict[Op, BatchRule] = {}
# Their rules may turn a result round, and its order decides whether a reshaping of it is a view.
_IN_C_ORDER = {products.matmul, network.linear, elements.gather}
_IN_C_ORDER |= {slices.take, slices.select, slices.select_add, slices.index_put}


def batched(batch: Batch, op: Op, args: list[Any]) -> Tensor | None:
    """The result of `op` for all the examples at once, or None if they must be run in a loop."""
    operands = op.rules.fixed_operands or op.rules.operands_among(args)
    arrays = operands  # and then any others that are mapped, such as indices
    for position, arg in enumerate(args):
        if position not in operands and batch.owns(arg):
            if not _takes_an_array(op, position):
                return None
            arrays = (*arrays, position)
    if op.builtin and (op.elementwise or op.is_random):
        return _elementwise(batch, op, None, *args)
    rule = RULES.get(op) or (_rule_by_traits(op) if arrays is operands else None)
    if rule is None or (one := _outline_of_one(op, args, arrays)) is None:
        return None
    if not op.is_view:
        dtypes.promote(args, operands, op.accepts, not op.exact)
    out = rule(batch, op, one, *args)
    if out is None:
        return None
    if out._value.shape[1:] != one.shape or out._value.dtype != one.dtype:
        out = dtypes.cast(_with_shape(out, one.shape), one.dtype)
    out._source = None  # it may be a view of one of the rule's own values, which the op's is not
    return out.contiguous() if op in _IN_C_ORDER else out


@lru_cache(1024)
def _takes_an_array(op: Op, position: int) -> bool:
    """Whether an argument is data, such as an index, rather than a setting."""
    return op.builtin and op.parameters.declared(position).annotation in (Any, Array)


def _rule_by_traits(op: Op) -> BatchRule | None:
    if op.elementwise:
        return _elementwise
    if op.builtin and op.parameters.names[:2] in (["x", "axis"], ["x", "axes"]):
        return _along_axis
    return _moved if op.builtin and op.exact and op.linear is True else None


_OUTLINES: dict[Any, Array] = {}
_INTEGERS = {int}


def _outline_of_one(op: Op, args: list[Any], arrays: Sequence[int]) -> Any:
    """An array with the shape and dtype of one example's result, remembered by the arguments'."""
    key: list[Any] = [op]
    for position, arg in enumerate(args):
        if position in arrays and isinstance(arg, (Traced, np.ndarray)):
            key.append((arg.shape, arg.dtype))
        else:
            key.append(_as_key(arg) if op.builtin else None)
    is_kept = op.builtin and None not in key
    if is_kept and (known := _OUTLINES.get(tuple(key))) is not None:
        return known
    # A compiled program must come out the same, whether or not this was remembered.
    one = setting(capture, None, example, op, args, glimpsed) if is_kept else example(op, args)
    if isinstance(one, tuple):
        return None
    if is_kept:
        if len(_OUTLINES) >= 4096:
            _OUTLINES.clear()
        _OUTLINES[tuple(key)] = shared_zeros(one.shape, one.dtype)
    return one


def _as_key(setting: Any) -> Any:
    """None unless `setting` is made of plain values. 1, 1.0 and True are not equally good axes."""
    if type(setting) in IMMUTABLE or type(setting) is Window:
        return type(setting), setting
    if type(setting) is slice:
        return _as_key((setting.start, setting.stop, setting.step, "slice"))
    if type(setting) is not tuple:
        return None
    if _INTEGERS.issuperset(map(type, setting)):  # a shape, or axes
        return tuple, setting
    items = [_as_key(item) for item in setting]
    return None if None in items else tuple(items)


def example(op: Op, args: Sequence[Any], seen: Callable[[Any], Any] = lambda x: x) -> Any:
    """The op's result for the first example of each array as it is `seen`, off every tape."""

    def first(value: Any) -> Any:
        if not isinstance(value, Traced):
            return seen(value)
        array = seen(raw(value))
        hidden = array.ndim - len(value.shape)
        if 0 in array.shape[:hidden]:
            square = len(value.shape) > 1 and dtypes.is_float(value.dtype)  # it may be inverted
            blank = np.eye(value.shape[-2], value.shape[-1]) if square else 0
            return np.broadcast_to(blank, value.shape).astype(value.dtype)
        return array[(0,) * hidden + (...,)]

    with np.errstate(all="ignore"):
        return op.run(list(map(first, args)))


def _rule_for(*ops: Op) -> Callable[[BatchRule], BatchRule]:
    def register(rule: BatchRule) -> BatchRule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _aligned(batch: Batch, value: Any, rank: int) -> Any:
    """`value`, ready to broadcast as a batch of examples with `rank` axes."""
    if not batch.owns(value):
        return value
    stacked = value._value
    missing = rank + 1 - stacked.ndim
    return stacked.reshape((batch.size, *[1] * missing, *value.shape)) if missing > 0 else stacked


def _merged(batch: Batch, value: Tensor) -> Tensor:
    """The examples joined along their own first axis."""
    count, *rest = as_tensor(value).shape
    return batch.stacked(value).reshape((batch.size * count, *rest))


def _split(batch: Batch, value: Tensor, one: Array) -> Tensor:
    return batch.wrap(_with_shape(value, (batch.size, *one.shape)))


def _with_shape(value: Tensor, shape: tuple[int, ...]) -> Tensor:
    return value if value.shape == shape else value.reshape(shape)


# By traits


def _rank(value: Any) -> int:
    """Of anything that NumPy takes for an array, such as a range. A setting has 0."""
    if type(value) in IMMUTABLE or isinstance(value, type):
        return 0
    return value.ndim if hasattr(value, "ndim") else np.ndim(value)


def _elementwise(batch: Batch, op: Op, one: Array | None, *args: Any) -> Tensor | None:
    rank = max(map(_rank, args))
    out = apply(op, [_aligned(batch, arg, rank) for arg in args])
    if one is not None and (one.ndim != rank or out.shape != (batch.size, *one.shape)):
        return None
    return batch.wrap(out)


@_rule_for(order.top_indices)
def _along_axis(batch: Batch, op: Op, one: Array, x: Tensor, *rest: Any) -> Tensor:
    position = 2 if op is order.top_indices else 1
    args = [x._value, *rest]
    if op.parameters.declared(position).annotation in (Axes, tuple[int, ...]):
        args[position] = tuple(axis + 1 for axis in check_axes(args[position], x.ndim))
    elif args[position] is None or not x.ndim:
        args[0], args[position] = reshape(x._value, (batch.size, x.size)), 1
    else:
        args[position] = check_axis(args[position], x.ndim) + 1
    return _split(batch, apply(op, args), one)


def _moved(batch: Batch, op: Op, one: Array, *args: Any) -> Tensor:
    """Let the op move the elements' numbers, and then take the elements by those."""
    numbered, pieces, count = list(args), [], 1
    for position in op.operands(len(args)):
        value = args[position]
        numbered[position] = np.arange(count, count + value.size).reshape(value.shape)
        pieces.append(reshape(value, value.size))
        count += value.size
    everything = joins.concatenate([np.zeros(1, pieces[0].dtype), *pieces])
    return slices.take(everything, op.run(numbered), 0)


# Shapes


@_rule_for(shapes.reshape, shapes.squeeze, shapes.expand_dims)
def _reshaped(batch: Batch, op: Op, one: Array, x: Tensor, _: Any) -> Tensor:
    return _split(batch, x._value, one)


@_rule_for(shapes.transpose, shapes.swapaxes, shapes.moveaxis)
def _permuted(batch: Batch, op: Op, one: Array, x: Tensor, *axes: Any) -> Tensor:
    order = op.kernel(np.empty(range(x.ndim)), *axes).shape  # each axis has its number for a size
    return batch.wrap(x._value.transpose((0, *[axis + 1 for axis in order])))


@_rule_for(shapes.broadcast_to)
def _broadcast(batch: Batch, op: Op, one: Array, x: Tensor, _: Any) -> Tensor:
    return batch.wrap(broadcast_to(_aligned(batch, x, one.ndim), (batch.size, *one.shape)))


@_rule_for(joins._concatenate, joins._stack)
def _joined(batch: Batch, op: Op, one: Array, axis: int, *rest: Any) -> Tensor:
    settings = len(op.parameters.names) - 1
    return batch.wrap(op(axis + 1, *rest[:settings], *map(batch.stacked, rest[settings:])))


@_rule_for(sparse.assemble)
def _assembled(batch: Batch, op: Op, one: Array, shape: Any, places: Any, *values: Any) -> Tensor:
    keys = tuple((slice(None), *key) for key in places)
    return batch.wrap(op((batch.size, *shape), keys, *map(batch.stacked, values)))


# Indexing


def _addresses(batch: Batch, x: Tensor, key: Any) -> Tensor | None:
    return None if mapped_keys.is_mapped_mask(key) else mapped_keys.addresses_of(x.shape, key)


@_rule_for(subscript.getitem)
def _getitem(batch: Batch, op: Op, one: Array, x: Tensor, key: Any) -> Tensor | None:
    if subscript.is_basic(key):
        return batch.wrap(op(x._value, (slice(None), *(key if type(key) is tuple else (key,)))))
    if isinstance(key, Traced) and key.dtype != bool:
        return slices.take(x, key, 0)
    addresses = _addresses(batch, x, key)
    return None if addresses is None else slices.take(x, addresses)


@_rule_for(subscript.setitem, subscript.add_at)
def _written(
    batch: Batch, op: Op, one: Array, x: Tensor, key: Any, values: Tensor
) -> Tensor | None:
    if subscript.is_basic(key):
        key = key if type(key) is tuple else (key,)
        rank = np.broadcast_to(0, x.shape)[tuple(map(glimpsed, key))].ndim
        return batch.wrap(op(batch.stacked(x), (slice(None), *key), _aligned(batch, values, rank)))
    if op is subscript.setitem and (filled := mapped_keys.filled(x, key, values)) is not None:
        return filled
    if (addresses := _addresses(batch, x, key)) is None:
        return None
    write = slices.index_put if op is subscript.setitem else slices.select_add
    values = reshape(broadcast_to(values, addresses.shape), addresses.size)
    return write(reshape(x, x.size), 0, reshape(addresses, addresses.size), values)


def _rows_of_all(batch: Batch, index: Any, size: int, axis: int) -> Tensor:
    """Each example's `index`, checked, as an index into all the examples' slices in a row."""
    index = batch.stacked(slices.checked_index(index, size, axis))
    return index + (np.arange(batch.size) * size).reshape(-1, *[1] * (index.ndim - 1))


@_rule_for(slices.take)
def _take(batch: Batch, op: Op, one: Array, x: Tensor, index: Any, axis: int | None) -> Tensor:
    if axis is None:
        x, axis = reshape(x, x.size), 0
    axis = check_axis(axis, x.ndim)
    if not batch.owns(index):
        return batch.wrap(op(x._value, index, axis + 1))
    if not batch.owns(x):
        return batch.wrap(moveaxis(op(x, index._value, axis), axis, 0))
    rows = _rows_of_all(batch, index, x.shape[axis], axis)
    out = batch.wrap(op(_merged(batch, moveaxis(x, axis, 0)), rows, 0))
    return moveaxis(out, range(index.ndim), range(axis, axis + index.ndim))


@_rule_for(slices.select)
def _select(batch: Batch, op: Op, one: Array, x: Tensor, axis: int, index: Any) -> Tensor:
    return slices.take(x, index, axis)


@_rule_for(slices.embedding)
def _embedding(batch: Batch, op: Op, one: Array, index: Any, weight: Tensor, pad: Any) -> Tensor:
    if not batch.owns(weight):
        return batch.wrap(op(index._value, weight, pad))
    rows = slices.take(weight, index, 0)
    if pad is None:
        return rows
    is_padding = slices.checked_index(index, len(weight), 0) == int(pad) % len(weight)
    return where(is_padding[..., None], stop_gradient(rows), rows)


@_rule_for(slices.select_add, slices.index_put)
def _slices_written(
    batch: Batch, op: Op, one: Array, x: Tensor, axis: int, index: Any, values: Tensor
) -> Tensor:
    axis = check_axis(axis, x.ndim)
    values = broadcast_to(values, (*x.shape[:axis], len(index), *x.shape[axis + 1 :]))
    if not batch.owns(index):
        return batch.wrap(op(batch.stacked(x), axis + 1, index, batch.stacked(values)))
    rows = reshape(_rows_of_all(batch, index, x.shape[axis], axis), batch.size * len(index))
    x, values = moveaxis(x, axis, 0), moveaxis(values, axis, 0)
    out = op(_merged(batch, x), 0, rows, _merged(batch, values))
    return moveaxis(_split(batch, out, x), 0, axis)


@_rule_for(elements.gather, elements.scatter, elements.scatter_add)
@_rule_for(elements.scatter_max, elements.scatter_min, elements.scatter_or)
def _elements(
    batch: Batch, op: Op, one: Array, x: Tensor, axis: int, index: Any, *values: Tensor
) -> Tensor:
    index = slices.index_tensor(index)
    axis = check_axis(axis, x.ndim)
    if op is elements.gather and not batch.owns(x):  # its gradient needs no copy per example
        out = op(moveaxis(x, axis, 0), 0, _merged(batch, index := moveaxis(index, axis, 0)))
        return moveaxis(_split(batch, out, index), 0, axis)
    spread = [batch.stacked(broadcast_to(given, index.shape)) for given in values]
    return batch.wrap(op(batch.stacked(x), axis + 1, batch.stacked(index), *spread))


@_rule_for(coordinates.gather_nd, *coordinates.BY_REDUCE.values())
def _coordinates(
    batch: Batch, op: Op, one: Array, x: Tensor, index: Any, *values: Tensor
) -> Tensor:
    index = slices.index_tensor(index)
    *sent, depth = index.shape
    if op is coordinates.gather_nd and not batch.owns(x):
        return batch.wrap(op(x, index._value))
    own = broadcast_to(batch.wrap(np.arange(batch.size)), tuple(sent))
    rest = [slices.checked_index(index[..., a], x.shape[a], a) for a in range(depth)]
    spread = [batch.stacked(broadcast_to(given, (*sent, *x.shape[depth:]))) for given in values]
    return batch.wrap(op(batch.stacked(x), joins.stack([own, *rest], -1)._value, *spread))


@_rule_for(order.searchsorted)
def _searched(batch: Batch, op: Op, one: Array, sequence: Any, values: Any, right: bool) -> Any:
    if not batch.owns(sequence) and np.ndim(sequence) == 1:
        return batch.wrap(op(sequence, values._value, right))
    if not isinstance(values, (Traced, np.ndarray)):  # Python's numbers take the sequence's dtype
        values = order.in_one_dtype(np.zeros(0, sequence.dtype), values)[1]
    sequence, values = batch.stacked(sequence), batch.stacked(values)
    rows = values if sequence.ndim > 2 else values.reshape((batch.size, one.size))
    return _split(batch, op(sequence, rows, right), one)


@_rule_for(network.one_hot)
def _one_hot(batch: Batch, op: Op, one: Array, labels: Tensor, classes: int) -> Tensor | None:
    return None if classes == -1 else batch.wrap(op(labels._value, classes))


# Products and linear algebra


def _as_more_columns(batch: Batch, op: Op, one: Array, x: Tensor, y: Tensor) -> Tensor:
    """For an op that treats each column of `y` alone, with an `x` that the examples share."""
    out = op(x, reshape(moveaxis(y._value, 0, -1), (*y.shape[:-1], y.shape[-1] * batch.size)))
    return batch.wrap(moveaxis(reshape(out, (*one.shape, batch.size)), -1, 0))


@_rule_for(products.matmul)
def _matmul(batch: Batch, op: Op, one: Array, x: Tensor, y: Tensor) -> Tensor:
    if not batch.owns(y) and y.ndim <= 2:
        return batch.wrap(op(x._value, y))
    if not batch.owns(x) and min(x.ndim, y.ndim) > 1 and raw(y).strides[0] == y.dtype.itemsize:
        # The examples lie side by side in memory, as images do, so they can be more columns.
        return _as_more_columns(batch, op, one, x, y)
    if not batch.owns(x) and x.ndim <= 2:  # turned round, it is one large product too
        out = op(y if y.ndim == 1 else y.mT, x.T)
        return out.mT if x.ndim == 2 and y.ndim > 1 else out
    x, y = (x[None] if x.ndim == 1 else x), (y[:, None] if y.ndim == 1 else y)
    rank = max(x.ndim, y.ndim)
    return batch.wrap(op(_aligned(batch, x, rank), _aligned(batch, y, rank)))


@_rule_for(products.masked_matmul, products.pair_products)
def _masked(batch: Batch, op: Op, one: Array, mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
    x = x if batch.owns(x) else batch.wrap(batch.stacked(x))  # the mask alone may be mapped
    return batch.wrap(op(*[_aligned(batch, a, one.ndim) for a in (mask, x, y)]))


@_rule_for(products._einsum)
def _einsum(batch: Batch, op: Op, one: Array, terms: Any, result: str, *xs: Tensor) -> Tensor:
    letter = next(c for c in string.ascii_letters if c not in "".join(terms))
    terms = tuple(letter * batch.owns(x) + term for term, x in zip(terms, xs, strict=True))
    return batch.wrap(op(terms, letter + result, *[_aligned(batch, x, x.ndim) for x in xs]))


@_rule_for(products._relettered)
def _relettered(batch: Batch, op: Op, one: Array, x: Tensor, term: str, result: str) -> Tensor:
    letter = next(c for c in string.ascii_letters if c not in term)
    return batch.wrap(op(x._value, letter + term, letter + result))


@_rule_for(network.linear)
def _linear(batch: Batch, op: Op, one: Array, x: Tensor, weight: Tensor, bias: Any) -> Tensor:
    if not (batch.owns(weight) or batch.owns(bias)):
        return batch.wrap(op(x._value, weight, bias))
    out = products.matmul(x, weight.T)
    return out if bias is None else out + bias


@_rule_for(linalg.inv, linalg.det, linalg.det_sign, linalg.log_abs_det, linalg.cholesky)
@_rule_for(linalg.cofactors, linalg.cofactors_change, linalg.far_from_singular)
@_rule_for(scans.other_products, scans.cumprod_gradient, scans.cumprod_derivative)
def _on_stacks(batch: Batch, op: Op, one: Array, *arrays: Tensor) -> Tensor | None:
    same_shape = len({array.shape for array in arrays}) == 1
    return batch.wrap(op(*map(batch.stacked, arrays))) if same_shape else None


@_rule_for(
    decompositions.eigenvalues, decompositions.eigenvectors, decompositions.orthonormal_basis
)
@_rule_for(decompositions.singular_values, decompositions.singular_vectors)
@_rule_for(decompositions.pseudoinverse, decompositions.expm, decompositions.eigenpairs)
def _on_matrices(batch: Batch, op: Op, one: Array, a: Tensor, *settings: Any) -> Tensor | None:
    return batch.wrap(op(a._value, *settings)) if batch.owns(a) else None


@_rule_for(products.sparse_matmul)
def _sparse_matmul(batch: Batch, op: Op, one: Array, matrix: Any, x: Tensor) -> Tensor:
    return batch.wrap(op(matrix, (x[:, None] if x.ndim == 1 else x)._value))


@_rule_for(linalg.solve)
def _solve(batch: Batch, op: Op, one: Array, a: Tensor, b: Tensor) -> Tensor:
    b = b[:, None] if b.ndim == 1 else b
    if not batch.owns(a):  # so it is factorised once
        return _as_more_columns(batch, op, one, a, b)
    rank = max(a.ndim, b.ndim)
    return batch.wrap(op(_aligned(batch, a, rank), _aligned(batch, b, rank)))


# Images and losses


@_rule_for(convolution.unfold, convolution.fold, pooling.first_maxima, pooling.avg_unpool)
@_rule_for(pooling._max_pool2d, pooling._avg_pool2d, pooling.to_cells, pooling.from_cells)
def _on_images(batch: Batch, op: Op, one: Array, *args: Any) -> Tensor:
    images = op.parameters.position("window")
    return _split(batch, op(*[_merged(batch, x) for x in args[:images]], *args[images:]), one)


@_rule_for(convolution.convolve)
def _convolve(
    batch: Batch, op: Op, one: Array, patches: Tensor, weight: Tensor, bias: Any, groups: int
) -> Tensor:
    if not (batch.owns(weight) or batch.owns(bias)):
        return _split(batch, op(_merged(batch, patches), weight, bias, groups), one)
    out = op.kernel(patches, weight, None, groups)  # which is written in ops
    return out if bias is None else out + bias[:, None, None]


@_rule_for(updates.blend_update)
def _blended(batch: Batch, op: Op, one: Array, running: Tensor, new: Tensor, rate: Any) -> Any:
    is_plain = batch.owns(running) and not batch.owns(rate)
    return _elementwise(batch, op, one, running, new, rate) if is_plain else None


@_rule_for(classification._cross_entropy)
def _plain_cross_entropy(batch: Batch, op: Op, one: Array, x: Tensor, y: Any, ignored: int) -> Any:
    return _by_labels(
        batch, classification.general_cross_entropy, one, x, y, None, ignored, "mean", 0
    )


@_rule_for(classification.label_errors)
def _label_errors(batch: Batch, op: Op, one: Array, x: Tensor, y: Any, ignored: int) -> Any:
    return batch.wrap(op(batch.stacked(x), batch.stacked(y), ignored))


@_rule_for(classification.general_cross_entropy, classification.nll_loss)
def _by_labels(
    batch: Batch, op: Op, one: Array, x: Tensor, target: Any, weight: Any, ignored: int, *rest: Any
) -> Tensor | None:
    reduction, *smoothing = rest
    target = slices.index_tensor(target)
    x, target = (x[None], target[None]) if x.ndim == 1 else (x, target)
    if batch.owns(weight):
        if any(smoothing):
            return None
        losses, kept = apply(op, (x, target, None, ignored, "none", *smoothing)), target != ignored
        weights = where(kept, slices.take(weight, target * kept, 0), 0).astype(x.dtype)
        losses = where((weights == 0) & (isinf(losses) | isnan(losses)), 0, losses) * weights
        if reduction != "mean":
            return reduced(losses, reduction)
        is_empty = (total := weights.sum()) == 0
        return where(is_empty, np.nan, losses.sum() / where(is_empty, 1, total))
    args: Any = _merged(batch, x), _merged(batch, target), weight, ignored, "none", *smoothing
    losses = apply(op, args).reshape((batch.size, target.size))
    if reduction != "mean":
        return batch.wrap(losses if reduction == "none" else losses.sum(1))
    if weight is None:
        total = (args[1].reshape(losses.shape) != ignored).sum(1)
    else:
        asked = classification.asked_for(target, x.shape, x.dtype, weight, ignored)
        total = batch.stacked(asked.sum())
    with np.errstate(invalid="ignore"):  # a mean of nothing is NaN
        return batch.wrap(losses.sum(1) / total.astype(x.dtype))


@_rule_for(classification.soft_cross_entropy)
def _by_probabilities(
    batch: Batch, op: Op, one: Array, x: Tensor, y: Tensor, weight: Any, reduction: str, eps: float
) -> Tensor | None:
    x, y = (x[None], y[None]) if x.ndim == 1 else (x, y)
    if batch.owns(weight):
        return op(x, classification.smoothed(y, weight, eps), None, reduction, 0.0)
    losses = op(_merged(batch, x), _merged(batch, y), weight, "none", eps)
    return reduced(batch.wrap(reshape(losses, (batch.size, len(x), *x.shape[2:]))), reduction)
