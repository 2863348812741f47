"""NumPy's and SciPy's less central functions, each said in ops. They keep NumPy's arguments."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from minigrad.array.habits import itself
from minigrad.core.layers import is_mapped
from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.addressing import check_axes, check_axis
from minigrad.ops import complex_parts, decompositions, fourier, order, reductions, shape, special
from minigrad.ops.arithmetic import add, clamp, logaddexp, maximum, minimum, mul, sub
from minigrad.ops.convert import widened
from minigrad.ops.distances import length
from minigrad.ops.joins import along, concatenate, split
from minigrad.ops.linalg import inv
from minigrad.ops.logic import isnan, where
from minigrad.ops.products import dot, matmul
from minigrad.ops.settings import fixed, is_plainly
from minigrad.ops.slices import take
from minigrad.ops.unary import abs, exp, floor, sign, sin, sqrt

# Shapes


def at_least(ndim: int, a: Tensor) -> Tensor:
    """`a` with leading axes of size 1 added, up to `ndim`."""
    a = as_tensor(a)
    return a if a.ndim >= ndim else shape.reshape(a, (1,) * (ndim - a.ndim) + a.shape)


def _at_least_3d(a: Tensor) -> Tensor:
    return a if as_tensor(a).ndim >= 3 else at_least(2, a)[..., None]


def each(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of one array, or a tuple of it for several."""
    return lambda *arrays: function(*arrays) if len(arrays) == 1 else tuple(map(function, arrays))


def _turned(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only reorders and reverses axes, as its result for a model shows."""

    def turned(a: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        model = np.lib.stride_tricks.as_strided(
            np.empty(a.ndim**2 + 1, bool), (2,) * a.ndim, range(1, a.ndim + 1)
        )
        steps = function(model, *args, **kwargs).strides
        out = shape.transpose(a, [max(step, -step) - 1 for step in steps])
        return shape.flip(out, tuple(axis for axis, step in enumerate(steps) if step < 0))

    return turned


def _delete(arr: Tensor, obj: Any, axis: int | None = None) -> Tensor:
    return take(arr, np.delete(np.arange(math.prod(arr.shape)).reshape(arr.shape), obj, axis))


def _array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    parts = np.array_split(np.empty(ary.shape[axis], bool), indices_or_sections)
    is_count = np.ndim(indices_or_sections) == 0
    return split(
        ary,
        np.cumsum([len(p) for p in parts])[:-1].tolist() if is_count else indices_or_sections,
        axis,
    )


def _block(arrays: Any) -> Tensor:
    def depth(tree: Any) -> int:
        return 1 + depth(tree[0]) if type(tree) is list else 0

    def rank(tree: Any) -> int:
        return max(map(rank, tree)) if type(tree) is list else as_tensor(tree).ndim

    def joined(tree: Any, left: int) -> Tensor:
        if (type(tree) is list) != bool(left):
            raise ValueError("np.block: the lists must be equally deep")
        return (
            concatenate([joined(x, left - 1) for x in tree], -left)
            if left
            else at_least(ndim, tree)
        )

    ndim = max(depth(arrays), rank(arrays))
    return joined(arrays, depth(arrays)) if depth(arrays) else arrays.copy()


def _broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    common = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(shape.broadcast_to(a, common) for a in arrays)


def _meshgrid(*xi: Tensor, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    models = np.meshgrid(*[np.empty(np.size(x), bool) for x in xi], sparse=True, indexing=indexing)  # type: ignore[call-overload]
    lines = [shape.reshape(x, model.shape) for x, model in zip(xi, models, strict=True)]
    return tuple(x.copy() for x in (lines if sparse else _broadcast_arrays(*lines)))


def _partition(a: Tensor, kth: Any, axis: int | None = -1) -> Tensor:
    """Sorted values are partitioned round every place."""
    a, axis = (a.reshape(-1), 0) if axis is None else (a, axis)
    np.partition(np.empty(a.shape[axis], bool), kth)  # for its errors
    return order.sort(a, axis)


# Products


def _kron(a: Tensor, b: Tensor) -> Tensor:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = at_least(ndim, a), at_least(ndim, b)
    spaced = a.reshape([n for size in a.shape for n in (size, 1)])
    product = spaced * b.reshape([n for size in b.shape for n in (1, size)])
    return product.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


def _cross(
    a: Tensor, b: Tensor, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = shape.moveaxis(a, axisa, -1), shape.moveaxis(b, axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("np.cross: the vectors must have three elements")
    terms = [
        take(a, i, -1) * take(b, j, -1) for i, j in (([1, 2, 0], [2, 0, 1]), ([2, 0, 1], [1, 2, 0]))
    ]
    return shape.moveaxis(terms[0] - terms[1], -1, axisc)


def _matrix_power(a: Tensor, n: int) -> Tensor:
    n = fixed("np.linalg.matrix_power: n", n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2] or n != int(n):
        raise ValueError("np.linalg.matrix_power: expected square matrices and a whole power")
    if n < 0:
        return _matrix_power(inv(a), -n)
    if n <= 1:
        return itself(a) if n else where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    half = _matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


def _convolve(a: Tensor, v: Tensor, mode: str = "full") -> Tensor:
    a, v = sorted((at_least(1, a), at_least(1, v)), key=len, reverse=True)
    count, size = len(np.convolve(np.zeros(a.shape), np.zeros(v.shape), mode)), len(v)  # type: ignore[call-overload]
    starts = np.arange(count) + (len(a) + size - 1 - count) // 2
    return matmul(take(shape.pad(a, size - 1), starts[:, None] + np.arange(size)[::-1]), v)


def _correlate(a: Tensor, v: Tensor, mode: str = "valid") -> Tensor:
    if len(a) < len(v):
        return complex_parts.conjugated(_correlate(v, a, mode))[::-1]
    return _convolve(a, complex_parts.conjugated(as_tensor(v))[::-1], mode)


def _norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    axes = check_axes(axis, x.ndim)
    if ord is None or (is_plainly(ord, "fro") and len(axes) == 2):
        return reductions.norm(x, axis, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return length(x, ord, axis, keepdims)
    ord = fixed("np.linalg.norm: the ord of a matrix", ord)
    if len(axes) != 2 or ord not in ("nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(f"np.linalg.norm: there is no order {ord!r} for {len(axes)} axes")
    matrices = shape.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = decompositions.svdvals(matrices)
    else:
        sizes = (abs(matrices) * 1.0).sum(-2 if ord in (1, -1) else -1)
    is_total = ord == "nuc" or (ord > 0 and not sizes.shape[-1])  # the largest of no sizes is 0
    out = sizes.sum(-1) if is_total else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return shape.restore_axes(out, x.shape, axes) if keepdims else out


class EigResult(NamedTuple):
    """What `np.linalg.eig` returns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


def _eig(a: Tensor) -> EigResult:
    pairs = decompositions.eigenpairs(a)
    values, vectors = pairs[..., 0, :], pairs[..., 1:, :]
    is_real = not (is_mapped(values) or (values.imag != 0).any())  # examples must share a dtype
    return (
        EigResult(values.real, vectors.real)
        if is_real
        else EigResult(values.copy(), vectors.copy())
    )


# Statistics and calculus


def _average(
    a: Tensor,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = as_tensor(a)
    weights = np.ones(a.shape, a.dtype) if weights is None else as_tensor(weights)
    if weights.shape != a.shape:
        axes = check_axes(axis, a.ndim)
        if axis is None or weights.shape != tuple(a.shape[n] for n in axes):
            raise ValueError("np.average: the weights must have the shape of `a`, or of its `axis`")
        weights = weights.transpose(np.argsort(axes).tolist())
        weights = weights.reshape([size if n in axes else 1 for n, size in enumerate(a.shape)])
    wide = shape.broadcast_to(widened(weights), a.shape)
    total = reductions.sum(wide, axis, keepdims)
    mean = reductions.sum(mul(widened(a), 1.0) * wide, axis, keepdims) / total
    if wide.dtype != a.dtype == weights.dtype:  # narrow floats are rounded once
        mean, total = mean.astype(a.dtype), total.astype(a.dtype)
    return (mean, total) if returned else mean


def _cov(
    m: Tensor, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Tensor:
    rows = [at_least(2, x) for x in ([m] if y is None else [m, y])]
    data = concatenate(
        [x if rowvar or np.ndim(own) == 1 else x.T for x, own in zip(rows, (m, y), strict=False)]
    )
    data = reductions.center(data, 1)
    freedom = data.shape[1] - (int(not bias) if ddof is None else ddof)
    return (data @ complex_parts.conjugated(data).T / max(freedom, 0)).squeeze()


def _corrcoef(x: Tensor, y: Any = None, rowvar: bool = True) -> Tensor:
    both = _cov(x, y, rowvar)
    spreads = sqrt(both.diagonal().real if both.ndim else both[None])
    return (both / spreads / spreads[:, None]).reshape(both.shape)


def _quantile(a: Tensor, q: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    axes, q = check_axes(axis, a.ndim), np.asarray(q)
    if not ((q >= 0) & (q <= 1)).all():
        raise ValueError("np.quantile: q must be from 0 to 1")
    moved = shape.moveaxis(a * 1.0, axes, tuple(range(len(axes))))
    count = math.prod(a.shape[axis] for axis in axes)
    rising = order.sort(moved.reshape((count, *moved.shape[len(axes) :])), 0)
    place = q * (len(rising) - 1)
    low, high = (take(rising, end(place).astype(int), 0) for end in (np.floor, np.ceil))
    part = (place % 1).astype(rising.dtype).reshape(q.shape + (1,) * (rising.ndim - 1))
    out = where(isnan(rising[-1]), np.nan, where(part == 0, low, low * (1 - part) + high * part))
    return (
        out.reshape(q.shape + shape.restore_axes(rising[0], a.shape, axes).shape)
        if keepdims
        else out
    )


def _interp(x: Tensor, xp: Tensor, fp: Tensor, left: Any = None, right: Any = None) -> Tensor:
    x, xp, fp = (as_tensor(given) * 1.0 for given in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("np.interp: xp and fp must be equally long, with one axis")
    after = clamp(order.searchsorted(xp, x, right=True), min(1, len(xp) - 1), len(xp) - 1)
    (x0, x1), (f0, f1) = ([take(v, at) for at in (after - 1, after)] for v in (xp, fp))
    inside = where(x1 == x0, f1, f0 + (f1 - f0) * ((x - x0) / where(x1 == x0, 1, x1 - x0)))
    inside = where(x < xp[0], fp[0] if left is None else left, inside)
    return where(x > xp[-1], fp[-1] if right is None else right, inside)


def _linspace(
    start: Tensor, stop: Tensor, num: int = 50, endpoint: bool = True, *, axis: int = 0
) -> Tensor:
    span = sub(stop, start) * 1.0
    parts = np.linspace(0, 1, num, endpoint).astype(span.dtype).reshape(-1, *[1] * span.ndim)
    return shape.moveaxis(add(mul(start, 1 - parts), mul(stop, parts)), 0, axis)


def _gradient(f: Tensor, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Along each axis it is a matrix with three numbers in a row, which NumPy is asked for."""
    axes, slopes = check_axes(axis, f.ndim), []
    for own, step in zip(
        axes,
        spacings * len(axes) if len(spacings) == 1 else spacings or [1] * len(axes),
        strict=True,
    ):
        places = np.arange(f.shape[own])
        weights = np.gradient(
            1.0 * (places[:, None] % 3 == np.arange(3)),
            np.asarray(step),
            axis=0,
            edge_order=edge_order,
        )  # type: ignore[call-overload]
        first = (places - 1).clip(0, max(len(places) - 3, 0))[:, None]
        picks = np.minimum(first + (np.arange(3) - first) % 3, len(places) - 1)
        nearby = take(shape.moveaxis(f * 1.0, own, -1), picks, -1)
        slopes.append(
            shape.moveaxis(
                (where(weights == 0, 0, nearby) * weights.astype(nearby.dtype)).sum(-1), -1, own
            )
        )
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _trapezoid(y: Tensor, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y = as_tensor(y)
    if x is not None:
        x = as_tensor(x)
        dx = np.diff(x, axis=axis if x.ndim > 1 else 0)
        dx = dx if x.ndim > 1 else shape.moveaxis(at_least(y.ndim, dx), -1, axis)
    ends = [y[along(check_axis(axis, y.ndim), part)] for part in (slice(1, None), slice(-1))]
    return (mul(add(*ends), dx) / 2).sum(axis)


def _nan_to_num(
    x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    if not copy or x.dtype.kind == "c":
        raise TypeError("np.nan_to_num on a Variable takes real values, and makes a copy")
    stand_ins = np.nan_to_num(
        np.array([np.nan, np.inf, -np.inf]).astype(np.result_type(x.dtype, 1.0)),
        True,
        nan,
        posinf,
        neginf,
    )
    for is_there, stand_in in zip((isnan(x), x == np.inf, x == -np.inf), stand_ins, strict=True):
        x = where(is_there, stand_in, x) if x.dtype.kind == "f" else x
    return x


def _polyval(p: Tensor, x: Tensor) -> Tensor:
    if isinstance(p, list | tuple) and as_tensor(x).dtype.kind in "biu":
        x = mul(x, np.ones((), np.int64))  # as the array that NumPy makes of `p` would widen it
    return reduce(lambda total, coefficient: add(mul(total, x), coefficient), p, 0)


def _real_if_close(a: Tensor, tol: float = 100) -> Tensor:
    margin = tol * float(np.finfo(a.dtype).eps) if tol > 1 and a.dtype.kind == "c" else tol
    return a.real if a.dtype.kind == "c" and (abs(a.imag) < margin).all() else a


def _shifted(direction: int) -> Callable[..., Tensor]:
    def shifted(x: Tensor, axes: Any = None) -> Tensor:
        axes = check_axes(axes, x.ndim)
        return shape.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)

    return shifted


FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{f: _turned(f) for f in (np.rot90, np.rollaxis, np.flipud, np.fliplr)},
    np.delete: _delete,
    **{getattr(np.fft, name): f for name, f in vars(fourier).items() if "fft" in name},
    np.fft.fftshift: _shifted(1),
    np.fft.ifftshift: _shifted(-1),
    np.atleast_1d: each(partial(at_least, 1)),
    np.atleast_2d: each(partial(at_least, 2)),
    np.atleast_3d: each(_at_least_3d),
    np.array_split: _array_split,
    np.vsplit: lambda ary, sections: split(ary, sections, 0),
    np.hsplit: lambda ary, sections: split(ary, sections, min(1, ary.ndim - 1)),
    np.dsplit: lambda ary, sections: split(ary, sections, 2),
    np.dstack: lambda tup: concatenate(list(map(_at_least_3d, tup)), 2),
    np.column_stack: lambda tup: concatenate(
        [a if np.ndim(a) > 1 else at_least(2, a).T for a in tup], 1
    ),
    np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    np.block: _block,
    np.broadcast_arrays: _broadcast_arrays,
    np.meshgrid: _meshgrid,
    np.partition: _partition,
    np.kron: _kron,
    np.cross: _cross,
    np.vdot: lambda a, b: dot(complex_parts.conjugated(shape.reshape(a, -1)), shape.reshape(b, -1)),
    np.convolve: _convolve,
    np.correlate: _correlate,
    np.average: _average,
    np.cov: _cov,
    np.corrcoef: _corrcoef,
    np.quantile: _quantile,
    np.percentile: lambda a, q, axis=None, *, keepdims=False: _quantile(
        a, np.divide(q, 100), axis, keepdims=keepdims
    ),
    np.median: lambda a, axis=None, *, keepdims=False: _quantile(a, 0.5, axis, keepdims=keepdims),
    np.ptp: lambda a, axis=None, *, keepdims=False: a.max(axis, keepdims) - a.min(axis, keepdims),
    np.nansum: lambda a, axis=None, *, keepdims=False: where(isnan(a), 0, a).sum(axis, keepdims),
    np.nanmean: lambda a, axis=None, *, keepdims=False: _average(
        where(isnan(a), 0, a), axis, (~isnan(a)).astype(a.dtype), keepdims=keepdims
    ),
    np.interp: _interp,
    np.linspace: _linspace,
    np.gradient: _gradient,
    np.trapezoid: _trapezoid,
    np.polyval: _polyval,
    np.nan_to_num: _nan_to_num,
    np.sinc: special.sinc,
    np.i0: special.i0,
    np.real: lambda val: val.real,
    np.imag: complex_parts.imag,
    np.angle: lambda z, deg=False: complex_parts.angle(z) * (180 / math.pi if deg else 1),
    np.real_if_close: _real_if_close,
    np.linalg.norm: _norm,
    np.linalg.vector_norm: lambda x, *, axis=None, keepdims=False, ord=2: length(
        x, ord, axis, keepdims
    ),
    np.linalg.matrix_norm: lambda x, *, keepdims=False, ord="fro": _norm(
        x, ord, (-2, -1), keepdims
    ),
    np.linalg.matrix_power: _matrix_power,
    np.linalg.multi_dot: lambda arrays: reduce(matmul, arrays),
    np.linalg.eigh: lambda a, UPLO="L": decompositions.eigh(a, UPLO),
    np.linalg.eigvalsh: lambda a, UPLO="L": decompositions.eigvalsh(a, UPLO),
    np.linalg.eig: _eig,
    np.linalg.eigvals: lambda a: _eig(a).eigenvalues,
    np.linalg.svd: decompositions.svd,
    np.linalg.svdvals: decompositions.svdvals,
    np.linalg.qr: decompositions.qr,
    np.linalg.pinv: lambda a, rcond=1e-15, hermitian=False, *, rtol=None: decompositions.pinv(
        a, rcond if rtol is None else rtol, hermitian
    ),
    np.linalg.lstsq: decompositions.lstsq,
}


def _ignoring_nan(extreme: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: where(isnan(x), y, where(isnan(y), x, extreme(x, y)))


def _rgamma(x: Tensor) -> Tensor:
    """By reflection on the left, where Γ has its poles."""
    left, right = where(x < 0.5, x, 0), where(x < 0.5, 1, x)
    reflected = special.gamma(1 - left) * sin(math.pi * left) / math.pi
    return where(x < 0.5, reflected, exp(-special.gammaln(right)))


def _gammasgn(x: Tensor) -> Tensor:
    return sign(where(x > 0, 1, where(x == floor(x), np.nan, 1 - 2 * (floor(x) % 2))))


def _bessel(kind: str, order: Any, x: Tensor) -> Tensor:
    return special.bessel(kind, np.asarray(order), x)


UFUNCS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **{f"{c}{n}": partial(special.bessel, f"{c}v", n) for c in "jy" for n in (0, 1)},
    **{name: partial(_bessel, f"{name[0]}v") for name in ("jv", "yv", "yn", "iv")},
    "ive": partial(_bessel, "ive"),
    "i0": special.i0,
    "i1": special.i1,
    "conjugate": complex_parts.conj,
    "fmax": _ignoring_nan(maximum),
    "fmin": _ignoring_nan(minimum),
    "float_power": lambda x, y: mul(x, np.ones(())) ** y,
    "logaddexp2": lambda x, y: logaddexp(mul(x, math.log(2)), mul(y, math.log(2))) / math.log(2),
    "psi": special.digamma,
    "gamma": special.gamma,
    "rgamma": _rgamma,
    "gammasgn": _gammasgn,
    "beta": lambda a, b: (
        exp(special.betaln(a, b))
        * (_gammasgn(as_tensor(a)) * _gammasgn(as_tensor(b)) * _gammasgn(add(a, b)))
    ),
    "gammainc": special.gammainc,
    "gammaincc": lambda a, x: special.gammainc(a, x, True),
    "betainc": special.betainc,
    "erfcx": special.erfcx,
    "erfcinv": special.erfcinv,
    "ndtri": lambda x: special.erfcinv(2 * x) * -math.sqrt(2),
}
