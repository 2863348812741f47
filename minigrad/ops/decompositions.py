"""Decompositions of real matrices, or of stacks of them, and what is built on those.

Where eigenvalues or singular values repeat, or the rank is low, a gradient that would need the
vectors there comes with a warning. Those of the other vectors are right, as are those of functions
that treat tied values alike. The derivative of any vector is made of all the others, so the next
derivative needs them.
"""

from typing import Any, NamedTuple

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels.packages import needed
from minigrad.kernels.types import Array
from minigrad.ops.convert import held, rounds_once, widened
from minigrad.ops.joins import concatenate
from minigrad.ops.linalg import inv, solve
from minigrad.ops.logic import where
from minigrad.ops.notices import alarm, doubted, provided
from minigrad.ops.reductions import max, sum
from minigrad.ops.settings import varies
from minigrad.ops.shape import broadcast_to, tril, triu
from minigrad.ops.traits import composite, internal

_real = Op.declare(accepts=dtypes.AS_REAL_FLOAT)
_TIED = (
    "a derivative passes through {} or their vectors, where it may not exist or may miss a term. "
    "Add a little noise to the matrix; or for a first derivative, use only the others, or only the "
    "values and those alike"
)
_MESSAGES = {  # by whether they are singular values
    False: _TIED.format("eigenvalues that repeat,"),
    True: _TIED.format("singular values that repeat or are zero,"),
}


class EighResult(NamedTuple):
    """What `eigh` returns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    """What `svd` returns."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class QRResult(NamedTuple):
    """What `qr` returns."""

    Q: Tensor
    R: Tensor


def _matrices(a: Any, square: bool = False) -> Tensor:
    a = widened(as_tensor(a))
    if a.dtype.kind not in "biufc":
        raise TypeError(f"dtype {a.dtype} is not supported")
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise ValueError(f"a must hold {'square ' * square}matrices, not be of shape {a.shape}")
    return a if a.dtype.kind not in "biu" else a.astype(np.float64)


def _largest(values: Tensor) -> Tensor:
    """The size of the largest, as a constant."""
    return max(abs(held(values)), -1, True) if values.shape[-1] else values


def _rounding(values: Tensor) -> Tensor:
    """How far apart two of these values may be found, although they are equal."""
    return _largest(values) * (8 * (values.shape[-1] + 4) * float(np.finfo(values.dtype).eps))


def _ties(values: Tensor, rounding: Tensor | None = None) -> Tensor:
    """For each pair of values, whether they are equal. Each equals itself."""
    values, rounding = held(values), _rounding(values) if rounding is None else rounding
    return abs(values[..., None, :] - values[..., None]) <= rounding[..., None]


def _doubtful(values: Tensor, singular: bool) -> Tensor:
    """Which of the values have vectors that are not determined."""
    rounding = _rounding(values)
    is_tied = sum(_ties(values, rounding), -1) > 1
    return is_tied | (values <= rounding) if singular else is_tied


def _doubted_vectors(vectors: Tensor, values: Tensor, singular: bool) -> Tensor:
    spare = np.ones((*values.shape[:-1], vectors.shape[-1] - values.shape[-1]), bool)
    doubtful = concatenate([_doubtful(values, singular), spare], -1)
    return doubted(vectors, doubtful[..., None, :], _MESSAGES[singular])


def _shared(g: Tensor, values: Tensor, singular: bool, rounding: Tensor) -> Tensor:
    """`g`, shared evenly among ties. A singular value of 0 gets none, as with abs."""
    ties = _ties(values, rounding)
    even = sum(where(ties, g[..., None, :], 0), -1) / sum(ties, -1).astype(g.dtype)
    return even * (values > rounding) if singular else even  # a discard would hide its curvature


def _for_values(g: Tensor, values: Tensor, singular: bool) -> Tensor:
    """Sharing changes `g` only at a kink. Values that are just small are not made to share."""
    given = held(g)
    change = abs(_shared(given, values, singular, _rounding(values)) - given)
    at_kink = change > _largest(g) * float(np.finfo(g.dtype).eps) ** 0.5
    own_rounding = _rounding(values[..., None])[..., 0]  # of each value, as if it stood alone
    return _shared(g, values, singular, own_rounding) + alarm(at_kink, _MESSAGES[singular])


@internal
@Op.declare(elementwise=True)
def spectrum(values: Array, singular: bool) -> Array:
    """The `values`. As an op of its own, it lets masking tell which of them a derivative uses."""
    return values.copy()


def _spectrum_rule(g: Tensor, values: Tensor, singular: bool) -> Tensor:
    """Just `g`; but a second derivative needs the vectors of the values that are used."""
    return g * (1 + 0 * doubted(values, _doubtful(values, singular), _MESSAGES[singular]))


spectrum.backward(values=_spectrum_rule)


def _over_gaps(x: Tensor, values: Tensor, gaps: Tensor) -> Tensor:
    ties = _ties(values)
    return where(ties, 0, x / where(ties, 1, gaps))


def _nan_of(g: Tensor) -> Tensor:
    """0, or the NaN by which `doubted` asks for a masked pass, and which a rule must not lose."""
    return 0 * sum(g, (-2, -1), True)


@internal
@_real
def eigenvalues(a: Array) -> Array:
    """Those of a symmetric matrix, rising."""
    return np.linalg.eigvalsh(a)


@internal
@_real
def eigenvectors(a: Array) -> Array:
    """Those of a symmetric matrix, as columns."""
    return np.linalg.eigh(a).eigenvectors


def _eigenvalues_rule(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    v = eigenvectors(a)
    return (v * _for_values(g, out, False)[..., None, :]) @ v.mT


def _eigenvectors_rule(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    out = _doubted_vectors(out, values := eigenvalues(a), False)
    turns = _over_gaps(out.mT @ g, values, values[..., None, :] - values[..., None])
    return out @ turns @ out.mT + _nan_of(g)


eigenvalues.backward(a=_eigenvalues_rule)
eigenvectors.backward(a=_eigenvectors_rule)


def _symmetric(a: Tensor, UPLO: str | None) -> Tensor:
    a = _matrices(a, square=True)
    if UPLO is None:
        return a / 2 + a.mT / 2
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}")
    a = a if UPLO in "Ll" else a.mT
    return tril(a) + tril(a, -1).mT


@composite
@rounds_once
def eigvalsh(a: Tensor, UPLO: str | None = None) -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return spectrum(eigenvalues(_symmetric(a, UPLO)), False)


@composite
def eigh(a: Tensor, UPLO: str | None = None) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues of (a + aᵀ) / 2, and its eigenvectors as columns.

    The gradient is symmetric, unless `UPLO` says to read only the triangle "L" or "U".
    """
    a = _symmetric(a, UPLO)
    values = eigenvalues(a)
    return EighResult(spectrum(values, False), _doubted_vectors(eigenvectors(a), values, False))


@internal
@_real
def singular_values(a: Array) -> Array:
    """Those of a matrix, falling."""
    return np.linalg.svd(a, compute_uv=False)


@internal
@_real
def singular_vectors(a: Array, full: bool) -> Array:
    """The columns of U, above those of V. If `full`, the shorter is padded with zeros."""
    u, _, vt = np.linalg.svd(a, full)
    width = np.maximum(u.shape[-1], vt.shape[-2])
    return np.concatenate(
        [np.pad(x, [(0, 0)] * (a.ndim - 1) + [(0, width - x.shape[-1])]) for x in (u, vt.mT)], -2
    )


def _left_and_right(both: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = a.shape[-2:]
    return both[..., :rows, :rows], both[..., rows:, :columns]


def _singular_values_rule(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    u, v = _left_and_right(singular_vectors(a, False), a)
    return (u * _for_values(g, out, True)[..., None, :]) @ v.mT


def _singular_vectors_rule(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    values, rows, nan = singular_values(a), a.shape[-2], _nan_of(g)
    out = _doubted_vectors(out, values, True)
    g, out, s = g[..., : values.shape[-1]], out[..., : values.shape[-1]], values[..., None, :]
    u, v, for_u, for_v = out[..., :rows, :], out[..., rows:, :], g[..., :rows, :], g[..., rows:, :]
    turn_u, turn_v = u.mT @ for_u, v.mT @ for_v
    turns = (turn_u - turn_u.mT) * s + s.mT * (turn_v - turn_v.mT)
    inner = _over_gaps(turns, values, (s - s.mT) * (s + s.mT))
    s = where(s > _rounding(s), s, np.inf)
    return (u @ inner + (for_u - u @ turn_u) / s) @ v.mT + u @ ((for_v - v @ turn_v) / s).mT + nan


singular_values.backward(a=_singular_values_rule)
singular_vectors.backward(a=_singular_vectors_rule)


@composite
@rounds_once
def svdvals(x: Tensor) -> Tensor:
    """The singular values, falling."""
    return spectrum(singular_values(_matrices(x)), True)


@composite
def svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """U, S and Vh, with a = U @ diag(S) @ Vh; or just S. The spare vectors have no gradient."""
    values = svdvals(a := _matrices(a))
    if not compute_uv:
        return values
    both = _doubted_vectors(singular_vectors(a, bool(full_matrices)), values, True)
    u, v = _left_and_right(both, a)
    return SVDResult(u.copy(), values, v.mT.copy())


@internal
@_real
def orthonormal_basis(a: Array, full: bool) -> Array:
    """The Q of a matrix that is no wider than tall."""
    return np.linalg.qr(a, "complete" if full else "reduced").Q


def _basis_rule(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    g, q = g[..., : a.shape[-1]] + _nan_of(g), out[..., : a.shape[-1]]
    r, turn = triu(q.mT @ a), q.mT @ g
    pivots = abs(r.diagonal(0, -2, -1))
    lengths = sum(abs(r), -2) * (8 * (a.shape[-2] + 4) * float(np.finfo(r.dtype).eps))
    message = "the matrix has low rank, where qr has no gradient; use svd, or add a little noise"
    r = provided(r, (pivots > lengths)[..., None, :], message)
    return solve(r, (g - q @ (triu(turn) + triu(turn, 1).mT)).mT).mT


orthonormal_basis.backward(a=_basis_rule)


@composite
def qr(a: Tensor, mode: str = "reduced") -> Any:
    """Q with orthonormal columns and upper triangular R, with a = Q @ R; or just R."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    a = _matrices(a)
    q = orthonormal_basis(a[..., : a.shape[-2]], mode == "complete")
    r = triu(q.mT @ a)
    if q.shape[-1] > a.shape[-1]:
        message = "the spare columns of a complete Q have no gradient; use the mode 'reduced'"
        q = doubted(q, np.arange(q.shape[-1]) >= a.shape[-1], message)
    return r if mode == "r" else QRResult(q, r)


@internal
@_real
def pseudoinverse(a: Array, cutoff: float) -> Array:
    """Singular values up to `cutoff` times the largest count as zero."""
    return np.linalg.pinv(a, cutoff)


def _pseudoinverse_rule(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    lost = sum(a * out.mT, (-2, -1), True) < min(a.shape[-2:]) - 0.5
    message = (
        "pinv or lstsq at low rank: the gradient holds only if the singular values that were cut "
        "are 0 and stay so. Otherwise invert the ones that you keep, from svd"
    )
    left, right = g.mT @ out @ out.mT, out.mT @ out @ g.mT
    change = left - a @ (out @ left) + right - (right @ out) @ a - out.mT @ g @ out.mT
    return change + alarm(lost, message)


pseudoinverse.backward(a=_pseudoinverse_rule)


def _cutoff(a: Tensor, given: Tensor | None) -> Tensor:
    """The result is a step function of it, so it has no gradient to lose."""
    if given is None:
        return float(np.finfo(a.dtype).eps) * np.max(a.shape[-2:]).item()
    return held(given).reshape(()) if varies(given) else float(given)


@composite
@rounds_once
def pinv(
    a: Tensor, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = None
) -> Tensor:
    """The pseudoinverse. Singular values up to `rcond` times the largest count as 0."""
    a = _symmetric(a, "L") if hermitian else _matrices(a)
    return pseudoinverse(a, _cutoff(a, rtol if rcond is None else rcond))


@composite
def lstsq(
    a: Tensor, b: Tensor, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As NumPy's: the x that makes a @ x nearest to b, squared misses, rank and `svdvals`."""
    a, b = _matrices(a), as_tensor(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise ValueError(
            f"a matrix of shape {a.shape} does not fit a right side of shape {b.shape}"
        )
    cutoff, usual = _cutoff(a, rcond), _cutoff(a, None)
    cutoff = cutoff * (cutoff >= 0) + usual * (cutoff < 0)  # a negative one asks for the usual
    x, values = pseudoinverse(a, cutoff) @ b, svdvals(a)
    rank = sum(values > cutoff * values[:1])
    misses = sum((a @ x - b) ** 2, 0).reshape(-1)
    has_misses = (rank == a.shape[1]) & (len(a) > a.shape[1])
    return x, misses[broadcast_to(has_misses, misses.shape)], rank, values


@composite
@rounds_once
def solve_triangular(
    a: Tensor, b: Tensor, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False
) -> Tensor:
    """`solve`, reading one triangle of `a`, which is transposed if `trans` is 1 or "T"."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    a = _matrices(a, square=True)
    a = tril(a, -int(unit_diagonal)) if lower else triu(a, int(unit_diagonal))
    a = a + np.eye(a.shape[-1], dtype=a.dtype) if unit_diagonal else a
    a = a.conj() if trans in (2, "C") else a
    return solve(a if trans in (0, "N") else a.mT, b)


@composite
def cho_solve(c_and_lower: Any, b: Tensor) -> Tensor:
    """The x of a @ x = b, given the pair (Cholesky factor of `a`, whether it is lower)."""
    if not (isinstance(c_and_lower, tuple | list) and len(c_and_lower) == 2):
        raise TypeError("the first argument must be a pair, such as (mg.cholesky(a), True)")
    factor, lower = c_and_lower
    first, second = ("N", "C") if lower else ("C", "N")
    if as_tensor(b).ndim == 1:
        return cho_solve(c_and_lower, as_tensor(b)[:, None])[..., 0]
    return solve_triangular(factor, solve_triangular(factor, b, first, lower), second, lower)


@Op.declare(accepts=dtypes.AS_FLOAT)
def expm(a: Array) -> Array:
    """The matrix exponential."""
    return np.asarray(needed("scipy.linalg").expm(_matrices(a, square=True)), a.dtype)


def _expm_rule(g: Tensor, a: Tensor) -> Tensor:
    """The corner of a block matrix's exponential. A large `g` would cost that its accuracy."""
    size, scale = a.shape[-1], held(sum(abs(g), (-2, -1), True))
    scale = where(scale == 0, 1, scale)
    rows = concatenate([a.mT, g / scale], -1), concatenate([np.zeros(a.shape, a.dtype), a.mT], -1)
    return expm(concatenate(rows, -2))[..., :size, size:] * scale


expm.backward(a=_expm_rule)


@internal
@_real
def eigenpairs(a: Array) -> Array:
    """Of any square matrix, a row of complex eigenvalues above the eigenvectors."""
    values, vectors = np.linalg.eig(a)
    return np.concatenate([values[..., None, :], vectors], -2).astype(np.result_type(a, 1j))


def _eigenpairs_rule(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    values, v = out[..., 0, :], out[..., 1:, :]
    message = "the matrix has eigenvalues that repeat, where eig has no gradient; use eigh"
    v = provided(v, sum(_ties(values), -1, True) == 1, message)
    # Rounding parts a repeated value that lacks a vector, by as much as the vectors are alike.
    scale = _largest(values)[..., None]
    left, middle, right = (abs(held(x)) ** 2 for x in (inv(v), a / scale, v))
    doubt = sum((left @ middle) * right.mT, -1, True) ** 0.5 * float(np.finfo(v.dtype).eps)
    gaps = abs(held(values[..., None, :] - values[..., None])) / scale
    v = provided(v, sum(gaps <= 200 * doubt, -1, True) <= 1, message)
    # LAPACK gives each vector the length 1, and turns it until its largest element is real.
    peaks = where(v.imag == 0, abs(v), 0).argmax(-2, keepdims=True)
    is_peak, along = peaks == np.arange(v.shape[-1])[:, None], sum(g[..., 1:, :] * v, -2, True)
    fixed = along.real * v.conj() + where(is_peak, 1j * along.imag / where(is_peak, v, 1), 0)
    inner = _over_gaps(
        v.mT @ (g[..., 1:, :] - fixed), values, values[..., None, :] - values[..., None]
    )
    return solve(v.mT, (inner + g[..., :1, :] * np.eye(v.shape[-1], dtype=bool)) @ v.mT)


eigenpairs.backward(a=_eigenpairs_rule)
