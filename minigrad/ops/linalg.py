"""Linear algebra on square matrices, or on stacks of them in the last two axes."""

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor, composite
from minigrad.kernels.types import Array
from minigrad.ops.scans import other_products
from minigrad.ops.shape import tril

_fractional = Op.declare(accepts=dtypes.AS_FLOAT)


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
    """The determinant. Its gradient is right for singular matrices too."""
    return np.linalg.det(a)


det.backward(a=lambda g, a: _per_matrix(g) * cofactors(a))


@Op.declare(accepts=dtypes.AS_REAL_FLOAT)
def cofactors(a: Array) -> Array:
    """det(a)·inv(a)ᵀ, found without dividing, so that `a` may be singular."""
    finite = _per_matrix(np.isfinite(a).all((-1, -2)))
    u, singular_values, vt = np.linalg.svd(np.where(finite, a, 0))
    orientation = np.sign(np.linalg.det(u) * np.linalg.det(vt))
    out = _per_matrix(orientation) * (u * other_products(singular_values)[..., None, :]) @ vt
    return np.where(finite, out, np.nan)


@Op.declare(accepts=dtypes.AS_REAL_FLOAT)
def _pivot_shift(a: Array) -> Array:
    """A matrix that lifts each near-zero singular value of `a` to the size of the largest."""
    u, singular_values, vt = np.linalg.svd(np.where(np.isfinite(a), a, 0))
    largest = singular_values[..., :1]
    lift = np.where(singular_values <= 1e-3 * largest, np.where(largest > 0, largest, 1), 0)
    return (u * lift[..., None, :]) @ vt


_pivot_shift.not_differentiable("a")


def _cofactors_rule(g: Tensor, a: Tensor) -> Tensor:
    def by_inverse(matrix: Tensor) -> Tensor:
        inverse = _transposed(inv(matrix))
        trace = (g * inverse).sum((-1, -2), keepdims=True)
        return _per_matrix(det(matrix)) * (trace * inverse - inverse @ _transposed(g) @ inverse)

    shift = _pivot_shift(a)
    if not shift.any():
        return by_inverse(a)
    # That formula fails near a singular matrix. But its value at a + t·shift is a polynomial in t,
    # of at most the degree of the shift's rank, so it is found at t = 0 from points around it.
    count = 2 * (int(np.linalg.matrix_rank(np.asarray(shift)).max()) // 2 + 1)
    points = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    weights = (-1) ** np.arange(count) * np.sqrt(1 - points**2) / points
    weights /= weights.sum()
    return sum(w * by_inverse(a + t * shift) for t, w in np.c_[points, weights].tolist())


cofactors.backward(a=_cofactors_rule)


@_fractional
def det_sign(a: Array) -> Array:
    """The sign of the determinant."""
    return np.linalg.slogdet(a).sign


det_sign.not_differentiable("a")


@_fractional
def log_abs_det(a: Array) -> Array:
    """log |det(a)|, without overflow."""
    return np.linalg.slogdet(a).logabsdet


log_abs_det.backward(a=lambda g, a: _per_matrix(g) * _transposed(inv(a)))


@composite
def slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, untracked, and the logarithm of its absolute value."""
    return det_sign(a), log_abs_det(a)


@_fractional
def cholesky(a: Array) -> Array:
    """The lower triangular L with L @ Lᵀ = (a + aᵀ) / 2, so the gradient is symmetric."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"a must be square in its last two axes, not of shape {a.shape}")
    return np.linalg.cholesky(a / 2 + _transposed(a).conj() / 2)


def _cholesky_rule(g: Tensor, out: Tensor) -> Tensor:
    inner = _transposed(out) @ tril(g)
    inner = (tril(inner) + _transposed(tril(inner, -1))) / 2
    return solve(_transposed(out), _transposed(solve(_transposed(out), inner)))


cholesky.backward(a=_cholesky_rule)
