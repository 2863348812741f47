"""Linear algebra on square matrices, or on stacks of them in the last two axes."""

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels.types import Array
from minigrad.ops.complex_parts import conjugated
from minigrad.ops.convert import held
from minigrad.ops.scans import other_products
from minigrad.ops.shape import tril
from minigrad.ops.traits import composite, internal
from minigrad.ops.unary import exp

_fractional = Op.declare(accepts=dtypes.AS_FLOAT)
_real = Op.declare(accepts=dtypes.AS_REAL_FLOAT)


def _transposed(a: Tensor) -> Tensor:
    return a.swapaxes(-1, -2)


def _per_matrix(value: Tensor) -> Tensor:
    return value[..., None, None]


@_fractional
def solve(a: Array, b: Array) -> Array:
    """The x of a @ x = b. `b` is one vector if it is 1-D, and otherwise a stack of matrices."""
    return np.linalg.solve(a, b)


def _solve_b_rule(g: Tensor, a: Tensor, b_shape: tuple[int, ...]) -> Tensor:
    if len(b_shape) == 1:
        return solve(_transposed(a), g[..., None])[..., 0]
    return solve(_transposed(a), g)


def _solve_a_rule(g: Tensor, a: Tensor, b_shape: tuple[int, ...], out: Tensor) -> Tensor:
    if len(b_shape) == 1:
        g, out = g[..., None], out[..., None]
    return -solve(_transposed(a), g) @ _transposed(out)


solve.backward(a=_solve_a_rule, b=_solve_b_rule)


@_fractional
def inv(a: Array) -> Array:
    """The inverse. A singular matrix is an error."""
    return np.linalg.inv(a)


inv.backward(a=lambda g, out: -_transposed(out) @ g @ _transposed(out))


@_fractional
def det(a: Array) -> Array:
    """The determinant. Its first and second derivatives are right for singular matrices too."""
    return np.linalg.det(a)


def _det_rule(g: Tensor, a: Tensor) -> Tensor:
    if a.dtype.kind == "c":  # it must be regular
        return _per_matrix(g * det(a)) * _transposed(inv(a))
    return _per_matrix(g) * cofactors(a)


det.backward(a=_det_rule)


def _scales(a: Array, axis: int, order: int) -> Array:
    """The size of each row or column, relative to the others: their product is 1.

    The `order` smallest count as equal. A derivative of that order is divided by that many scales,
    and would drown in rounding error if one far smaller than the rest could be used twice.
    """
    peaks, across = np.abs(a).max(axis, keepdims=True, initial=0), -3 - axis
    floor = np.sort(peaks, across).take(range(min(order, a.shape[-1])), across)
    least = peaks.min(across, keepdims=True, where=peaks > 0, initial=np.inf)
    floor = np.maximum(floor.max(across, keepdims=True, initial=0), least)
    logs = np.log(np.maximum(peaks, np.where(floor < np.inf, floor, 1)), dtype=np.float64)
    reach = np.log(np.finfo(a.dtype).max) / 4  # so that no product of two scales overflows
    logs = logs.clip(-reach, reach)
    typical = logs.sum((-1, -2), keepdims=True) / max(a.shape[-1], 1)
    return np.exp(logs - typical).astype(a.dtype)


def _factorized(a: Array, order: int) -> tuple[Array, Array, Array, Array, Array]:
    """`a` as scale · (u @ diag(s) @ vt), and the sign of det(u @ vt): NaN unless `a` is finite.

    Without the scale, small rows and columns would be lost in the rounding of large ones.
    """
    finite = _per_matrix(np.isfinite(a).all((-1, -2)))
    a = np.where(finite, a, 0)
    rows = _scales(a, -1, order)
    scale = rows * _scales(a / rows, -2, order)
    u, s, vt = np.linalg.svd(a / scale)
    return scale, u, s, vt, np.where(finite, _per_matrix(np.sign(np.linalg.det(u @ vt))), np.nan)


@internal
@_real
def cofactors(a: Array) -> Array:
    """det(a)·inv(a)ᵀ, found from the singular values without dividing, so `a` may be singular."""
    scale, u, s, vt, sign = _factorized(a, order=1)
    return (u * other_products(s)[..., None, :]) @ vt * sign / scale


cofactors.backward(a=lambda g, a: cofactors_change(a, g))


@internal
@_real
def cofactors_change(a: Array, direction: Array) -> Array:
    """The derivative of `cofactors(a)` along `direction`. Here too `a` may be singular."""
    scale, u, s, vt, sign = _factorized(a, order=2)
    turned = _transposed(u) @ (direction / scale) @ _transposed(vt)
    on_diagonal = np.eye(s.shape[-1], dtype=bool)
    # Entry (i, j) is the product of the singular values other than s[i] and s[j].
    rest = np.where(on_diagonal, 0, other_products(np.where(on_diagonal, 1, s[..., None, :])))
    diagonal = rest @ turned.diagonal(0, -2, -1)[..., None]
    return u @ np.where(on_diagonal, diagonal, -rest * _transposed(turned)) @ vt * sign / scale


@internal
@_real
def far_from_singular(a: Array) -> Array:
    """Zero for each matrix, unless one is too near singular for a third derivative of `det`."""
    s = _factorized(a, order=3)[2]
    # The formula below loses twice the digits that the condition number has. Three must be left.
    if (s[..., -1:] <= s[..., :1] * np.sqrt(1e3 * np.finfo(a.dtype).eps)).any():
        raise ValueError(
            f"the matrix is too near singular for a third derivative of det in {a.dtype}"
        )
    return np.zeros((*a.shape[:-2], 1, 1), a.dtype)


far_from_singular.not_differentiable("a")


def _third_derivative_of_det(g: Tensor, a: Tensor, direction: Tensor) -> Tensor:
    inverse = inv(a + far_from_singular(held(a)))
    p, q = inverse @ g, inverse @ direction
    tr_p, tr_q, tr_pq = (_per_matrix(m.diagonal(0, -2, -1).sum(-1)) for m in (p, q, p @ q))
    change = (tr_p * tr_q - tr_pq) * inverse + (p @ q + q @ p - tr_q * p - tr_p * q) @ inverse
    return _per_matrix(det(a)) * _transposed(change)


cofactors_change.backward(a=_third_derivative_of_det, direction=lambda g, a: cofactors_change(a, g))


@internal
@_fractional
def det_sign(a: Array) -> Array:
    """The sign of the determinant."""
    return np.linalg.slogdet(a).sign


det_sign.not_differentiable("a")


@internal
@_fractional
def log_abs_det(a: Array) -> Array:
    """log |det(a)|, without overflow."""
    return np.linalg.slogdet(a).logabsdet


log_abs_det.backward(a=lambda g, a: _per_matrix(g) * _transposed(inv(a)))


@composite
def slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, untracked if real, and the logarithm of its absolute value."""
    sign, size = det_sign(held(a)), log_abs_det(a)
    if sign.dtype.kind == "c" and getattr(a, "requires_grad", False):  # then the sign turns
        scaled = det(a / exp(_per_matrix(held(size)) / max(a.shape[-1], 1)))
        sign = scaled / abs(scaled)
    return sign, size


@_fractional
def cholesky(a: Array) -> Array:
    """The lower triangular L with L @ Lᵀ = (a + aᵀ) / 2, so the gradient is symmetric."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"a must be square in its last two axes, not of shape {a.shape}")
    return np.linalg.cholesky(a / 2 + _transposed(a).conj() / 2)


def _cholesky_rule(g: Tensor, out: Tensor) -> Tensor:
    left = _transposed(out) @ tril(g)
    half = tril(left) + tril(left, -1)
    inner = (half + conjugated(_transposed(half))) / 4
    return _transposed(
        solve(conjugated(_transposed(out)), _transposed(solve(_transposed(out), inner)))
    )


cholesky.backward(a=_cholesky_rule)
