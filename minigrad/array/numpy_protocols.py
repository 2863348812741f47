"""NumPy's functions on Variables. They keep NumPy's meaning, and are recorded."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.array import numpy_composites
from minigrad.array.numpy_composites import at_least
from minigrad.array.operands import overrides
from minigrad.array.plotting import is_drawing
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor, as_tensor
from minigrad.core.ownership import read_only
from minigrad.core.state import is_recording
from minigrad.kernels.addressing import check_axis
from minigrad.kernels.types import plain_data, shared_zeros
from minigrad.ops import (
    activations,
    arithmetic,
    convert,
    elements,
    index,
    joins,
    linalg,
    logic,
    order,
    products,
    reductions,
    scans,
    shape,
    slices,
    subscript,
    unary,
)
from minigrad.ops.complex_parts import conjugated
from minigrad.ops.traits import fresh

# By name, so that SciPy's ufuncs are found without importing SciPy. An op that has a ufunc's own
# name answers for it too, through `index.UFUNCS`.
_UFUNCS: dict[str, Callable[..., Any]] = {
    **numpy_composites.UFUNCS,
    "negative": unary.neg,
    "positive": lambda x: +x,
    "absolute": unary.abs,
    "fabs": unary.abs,
    "rint": unary.round,
    "subtract": arithmetic.sub,
    "multiply": arithmetic.mul,
    "divide": arithmetic.div,
    "floor_divide": arithmetic.floor_divide,
    "remainder": arithmetic.remainder,
    "power": arithmetic.pow,
    "equal": logic.equal,
    "not_equal": logic.not_equal,
    "less": logic.less,
    "less_equal": logic.less_equal,
    "greater": logic.greater,
    "greater_equal": logic.greater_equal,
    "bitwise_and": logic.bitwise_and,
    "bitwise_or": logic.bitwise_or,
    "bitwise_xor": logic.bitwise_xor,
    "invert": logic.invert,
    "logical_and": lambda x, y: logic.not_equal(x, 0) & logic.not_equal(y, 0),
    "logical_or": lambda x, y: logic.not_equal(x, 0) | logic.not_equal(y, 0),
    "logical_not": lambda x: logic.equal(x, 0),
    "isfinite": lambda x: ~(logic.isnan(x) | logic.isinf(x)),
    "expit": activations.sigmoid,
    "log_expit": activations.log_sigmoid,
    "add.reduce": lambda x, axis=0, keepdims=False: reductions.sum(x, axis, keepdims),
    "multiply.reduce": lambda x, axis=0, keepdims=False: scans.prod(x, axis, keepdims),
    "maximum.reduce": lambda x, axis=0, keepdims=False: reductions.max(x, axis, keepdims),
    "minimum.reduce": lambda x, axis=0, keepdims=False: reductions.min(x, axis, keepdims),
    "add.accumulate": lambda x, axis=0: scans.cumsum(x, axis),
    "multiply.accumulate": lambda x, axis=0: scans.cumprod(x, axis),
}


def _reduction(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: op(a, axis, keepdims)


def _spread(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None, *, ddof=0, keepdims=False: op(a, axis, keepdims, ddof)


def _sorting(op: Callable[..., Any]) -> Callable[..., Any]:
    # Always stable, which satisfies every `kind`.
    return lambda a, axis=-1, kind=None, *, stable=None: op(*_or_flat(a, axis))


def _or_flat(a: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (shape.reshape(a, -1), 0) if axis is None else (a, axis)


def _hstack(tup: Sequence[Tensor]) -> Tensor:
    arrays = [at_least(1, a) for a in tup]
    return joins.concatenate(arrays, min(1, arrays[0].ndim - 1))


def _clip(
    a: Tensor, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return arithmetic.clamp(a, min if a_min is None else a_min, max if a_max is None else a_max)


def _round(a: Tensor, decimals: int = 0) -> Tensor:
    if decimals == 0 or (decimals > 0 and a.dtype.kind in "biu"):
        return unary.round(a)
    return (unary.round(a * 10.0**decimals) / 10.0**decimals).astype(a.dtype)


def _nonzero(a: Tensor) -> tuple[Tensor, ...]:
    if a.ndim == 0:
        raise ValueError("np.nonzero needs at least one axis")
    return tuple(order.nonzero(a).T)


def _where(condition: Tensor, *choices: Tensor) -> Any:
    if as_tensor(condition).dtype != bool:
        condition = logic.not_equal(condition, 0)
    return _as_array(logic.where(condition, *choices)) if choices else _nonzero(condition)


def _as_array(out: Tensor) -> Tensor:
    """A result for which NumPy gives no scalar, even with no axes."""
    if isinstance(out, Traced):
        out._cut_loose(())  # type: ignore[attr-defined]
    return out


def _select(condlist: Sequence[Tensor], choicelist: Sequence[Tensor], default: Any = 0) -> Tensor:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = logic.where(condition, choice, default)
    return _as_array(default)


def _take_along_axis(arr: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    arr, axis = _or_flat(as_tensor(arr), axis)
    axis = check_axis(axis, arr.ndim)
    if indices.ndim != arr.ndim:
        return elements.gather(arr, axis, indices)  # for its error
    # Unlike gather, NumPy broadcasts the other axes.
    others = np.broadcast_shapes(
        *[(*a.shape[:axis], 1, *a.shape[axis + 1 :]) for a in (arr, indices)]
    )
    arr, indices = (
        shape.broadcast_to(a, (*others[:axis], a.shape[axis], *others[axis + 1 :]))
        for a in (arr, indices)
    )
    return elements.gather(arr, axis, indices)


def _unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    if return_index:
        raise TypeError("np.unique on a Variable has no return_index; pass it .data")
    values, inverse, counts = order.unique_with_counts(ar)
    extras = [inverse.reshape(ar.shape)] * return_inverse + [counts] * return_counts
    return (values, *extras) if extras else values


def _searchsorted(a: Tensor, v: Tensor, side: str = "left") -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f"np.searchsorted: side must be 'left' or 'right', not {side!r}")
    if np.ndim(a) != 1:
        raise ValueError(f"np.searchsorted: a must be 1-D, not of shape {np.shape(a)}")
    return order.searchsorted(a, v, side == "right")


def _diag(v: Tensor, k: int = 0) -> Tensor:
    if v.ndim != 1:
        return shape.diagonal(v, k)
    steps, size = np.arange(len(v)), len(v) + abs(k)
    key = (steps + max(-k, 0), steps + max(k, 0))
    return subscript.setitem(np.zeros((size, size), v.dtype), key, v)


def _diff(a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    axis = check_axis(axis, a.ndim)
    for _ in range(n):
        a = a[joins.along(axis, slice(1, None))] - a[joins.along(axis, slice(-1))]
    return a


def _cholesky(a: Tensor, *, upper: bool = False) -> Tensor:
    # NumPy reads one triangle only.
    a = a.swapaxes(-1, -2) if upper else a
    lower = linalg.cholesky(shape.tril(a) + conjugated(shape.tril(a, -1)).swapaxes(-1, -2))
    return lower.swapaxes(-1, -2) if upper else lower


class SlogdetResult(NamedTuple):
    """What `np.linalg.slogdet` returns."""

    sign: Tensor
    logabsdet: Tensor


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: _reduction(reductions.sum),
    np.mean: _reduction(reductions.mean),
    np.prod: _reduction(scans.prod),
    np.max: _reduction(reductions.max),
    np.amax: _reduction(reductions.max),
    np.min: _reduction(reductions.min),
    np.amin: _reduction(reductions.min),
    np.any: _reduction(reductions.any),
    np.all: _reduction(reductions.all),
    np.argmax: _reduction(reductions.argmax),
    np.argmin: _reduction(reductions.argmin),
    np.var: _spread(reductions.var),
    np.std: _spread(reductions.std),
    np.cumsum: scans.cumsum,
    np.cumprod: scans.cumprod,
    np.diff: _diff,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.where: _where,
    np.select: _select,
    np.copy: lambda a: _as_array(a.astype(a.dtype)),
    np.astype: convert.astype,
    np.reshape: shape.reshape,
    np.ravel: lambda a: a.ravel(),
    np.transpose: shape.transpose,
    np.matrix_transpose: lambda x: x.mT,
    np.swapaxes: shape.swapaxes,
    np.moveaxis: shape.moveaxis,
    np.squeeze: shape.squeeze,
    np.expand_dims: shape.expand_dims,
    np.broadcast_to: shape.broadcast_to,
    np.flip: shape.flip,
    np.roll: shape.roll,
    np.pad: shape.pad,
    np.tile: shape.tile,
    np.repeat: shape.repeat,
    np.tril: shape.tril,
    np.triu: shape.triu,
    np.diagonal: shape.diagonal,
    np.diag: _diag,
    np.trace: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2).sum(-1),
    np.concatenate: joins.concatenate,
    np.stack: joins.stack,
    np.hstack: _hstack,
    np.vstack: lambda tup: joins.concatenate([at_least(2, a) for a in tup]),
    np.split: joins.split,
    np.take: lambda a, indices, axis=None: slices.take(a, indices, axis),
    np.take_along_axis: _take_along_axis,
    np.sort: _sorting(order.sort),
    np.argsort: _sorting(order.argsort),
    np.unique: _unique,
    np.nonzero: _nonzero,
    np.argwhere: order.nonzero,
    np.searchsorted: _searchsorted,
    np.dot: products.dot,
    np.tensordot: lambda a, b, axes=2: _as_array(products.tensordot(a, b, axes)),
    np.outer: lambda a, b: shape.reshape(a, (-1, 1)) * shape.reshape(b, -1),
    np.inner: lambda a, b: products.tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0),
    np.einsum: lambda *operands, optimize=False: products.einsum(*operands),
    np.linalg.solve: linalg.solve,
    np.linalg.inv: linalg.inv,
    np.linalg.det: linalg.det,
    np.linalg.slogdet: lambda a: SlogdetResult(*linalg.slogdet(a)),
    np.linalg.cholesky: _cholesky,
    **numpy_composites.FUNCTIONS,
}
_PERIPHERAL = {*numpy_composites.FUNCTIONS.values(), *numpy_composites.UFUNCS.values()}
_PERIPHERAL -= {_FUNCTIONS[f] for f in (np.linalg.norm, np.atleast_1d, np.atleast_2d)}

# Their results do not vary with the first argument's values, so no gradient is lost.
_BLIND = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like, np.full_like}
_BLIND |= {np.result_type, np.iscomplexobj, np.isrealobj}
# Their results are truth values or positions, which have no gradient to lose.
_VERDICTS = {np.allclose, np.isclose, np.array_equal, np.array_equiv, np.count_nonzero}


def call_ufunc(ufunc: np.ufunc, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What `np.sin(v)` or `array + v` does."""
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    given = (*args, *kwargs.get("out", ()))
    if any(overrides(type(value), "__array_ufunc__") for value in given):
        return NotImplemented
    recorded = index.find(index.UFUNCS[name]) if name in index.UFUNCS else _UFUNCS.get(name)
    return _call(name, recorded, getattr(ufunc, method), args, kwargs)


def call_function(
    function: Any, types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """What `np.concatenate([v, w])` does."""
    if any(overrides(kind, "__array_function__") for kind in types):
        return NotImplemented
    if function in _BLIND and args and isinstance(args[0], Traced):
        return function(shared_zeros(args[0].shape, args[0].dtype), *args[1:], **kwargs)
    if function in _VERDICTS:
        args = tuple(convert.stop_gradient(a) if isinstance(a, Traced) else a for a in args)
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return _call(name, _FUNCTIONS.get(function), function, args, kwargs)


def _call(
    name: str,
    recorded: Callable[..., Any] | None,
    original: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    options = {k: v for k, v in kwargs.items() if v is not None or k not in ("out", "dtype")}
    variables = list(_variables_in([args, list(kwargs.values())]))
    if recorded is None:
        problem = "has no minigrad op"
    elif "out" in options:
        problem = "cannot write into an array (for `array += v`, write `array = array + v`)"
    elif _is_peripheral(recorded) and not _needs_ops(variables):
        problem = ""
    else:
        try:
            return fresh(recorded(*args, **options), variables)
        except (TypeError, ValueError) as refusal:
            problem = _mismatch(recorded, args, options)
            if not problem and _would_lose_gradient(variables):
                raise
            if not problem:  # NumPy may take what the op does not, such as np.pad's mode "mean"
                try:
                    return _on_arrays(original, args, kwargs)
                except Exception:
                    raise refusal from None
    writes = name.endswith(".at") or name in _WRITERS
    written = list(_variables_in([kwargs.get("out"), args[0] if writes and args else None]))
    if written or _would_lose_gradient(variables):
        raise TypeError(
            f"np.{name} {problem}, so it cannot be recorded. Build it from minigrad's functions, "
            "write it as an mg.Op, or pass .data if no gradient is needed"
        )
    return _on_arrays(original, args, kwargs)


def _is_peripheral(recorded: Callable[..., Any]) -> bool:
    """Where no gradient is at stake, NumPy runs these itself, with all their options."""
    return recorded in _PERIPHERAL or recorded.__module__ == "minigrad.ops.special"


def _needs_ops(variables: list[Traced]) -> bool:
    return _would_lose_gradient(variables) or any(v._layer.level for v in variables)


def _would_lose_gradient(variables: list[Traced]) -> bool:
    tracked = any(v.requires_grad and is_recording(v._layer.level) for v in variables)
    return tracked and not is_drawing()


def _on_arrays(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*_arrays_in(args), **{key: _arrays_in(value) for key, value in kwargs.items()})


_WRITERS = {"copyto", "put", "place", "putmask", "put_along_axis", "fill_diagonal"}


def _mismatch(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return f"has a minigrad op, but not with these arguments ({error})"
    return ""


def _variables_in(value: Any) -> Iterator[Traced]:
    if isinstance(value, Traced):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _variables_in(item)


def _arrays_in(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_arrays_in, value))
    return read_only(np.asarray(value)) if isinstance(value, Traced) else plain_data(value)
