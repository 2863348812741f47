"""NumPy's and SciPy's own functions on Variables: their values, and differences of them."""

import numpy as np
import pytest
from scipy import special

import minigrad as mg
from minigrad.array import numpy_composites
from tests.ops.checks import assert_close, finite_differences, gradient, results, weights

RANDOM = np.random.default_rng(0)
A, W = RANDOM.uniform(0.1, 0.9, (3, 3)), RANDOM.uniform(1, 2, 3)
CALLS = """
np.rot90(a); np.rollaxis(a, 1); np.flipud(a); np.fliplr(a); np.delete(a, 1, 0); np.delete(a, [0, 4])
np.fft.fftshift(a); np.fft.ifftshift(a, 1); np.atleast_1d(a[0, 0]); np.atleast_2d(a[0], a)
np.atleast_3d(a[0]); np.array_split(a, 2, 1); np.vsplit(a, 3); np.hsplit(a, [1])
np.dsplit(a[None], 3); np.dstack([a, a]); np.column_stack([a[0], a]); np.append(a, a[0])
np.block([[a, A], [W, a[0]]]); np.broadcast_arrays(a[0], a); np.meshgrid(a[0], a[1, :2])
np.meshgrid(a[0], a[1], indexing='ij', sparse=True); np.partition(a, 1)[:, 1]
np.kron(a, a[0]); np.cross(a, a[0]); np.cross(a, A, axis=0); np.vdot(a * 1j, a)
np.convolve(a[0], a[1, :2]); np.convolve(a[0, :2], a.ravel(), 'same'); np.convolve(W, a[0], 'valid')
np.correlate(a.ravel(), a[0]); np.correlate(a[0, :2], a.ravel()[:4], 'same')
np.average(a); np.average(a, 1, a[0], True); np.cov(a); np.cov(a[0], a[1], ddof=0)
np.cov(a[:2], rowvar=False); np.corrcoef(a); np.quantile(a, [0.3, 1], 0); np.percentile(a, 40)
np.median(a); np.median(a[:2], 0, keepdims=True); np.ptp(a, 1); np.median(a[:0], -1)
np.nansum(np.where(A > 0.7, np.nan, a), 0); np.nanmean(np.where(A > 0.7, np.nan, a))
np.interp(a, [0.2, 0.5, 0.8], a[0]); np.interp(A / 2 + 0.2, np.sort(a[0]), W, 0, 5)
np.linspace(a[0], a[1], 4); np.gradient(a); np.gradient(a.ravel(), np.arange(9) ** 2, edge_order=2)
np.trapezoid(a, a[0]); np.trapezoid(a, dx=2, axis=0); np.polyval(a[0], a)
np.nan_to_num(np.where(A > 0.7, np.nan, a)); np.sinc(a); np.i0(a); np.real(a * (2 + 1j))
np.imag(a * 1j); np.angle(a + 1j, True); np.real_if_close(a + 0j); np.conjugate(a * 1j)
np.linalg.norm(a); np.linalg.norm(a, 1); np.linalg.norm(a, -np.inf); np.linalg.norm(a, 'nuc')
np.linalg.norm(a, -2, keepdims=True); np.linalg.norm(a, 3, 1); np.linalg.norm(a[0], np.inf)
np.linalg.norm(a[0], -1); np.linalg.vector_norm(a, ord=1.5); np.linalg.matrix_norm(a, ord=2)
np.linalg.matrix_power(a, 5); np.linalg.matrix_power(a + np.eye(3), -2)
np.linalg.multi_dot([a, A, a[0]]); np.linalg.eigh(a); np.linalg.eigvalsh(a, 'U')
np.linalg.eig(a); np.linalg.eig(a - a.T + np.diag(W)); np.linalg.eigvals(a); np.linalg.svd(a)
np.linalg.svdvals(a); np.linalg.qr(a); np.linalg.pinv(a[:2]); np.linalg.lstsq(a[:, :2], a[0])[:2]
np.fft.fft(a); np.fft.ifft(a); np.fft.rfft(a); np.fft.irfft(a); np.fft.fft2(a); np.fft.ifft2(a)
np.fft.rfft2(a); np.fft.irfft2(a); np.fft.fftn(a); np.fft.ifftn(a); np.fft.rfftn(a)
np.fft.irfftn(a); np.rad2deg(a); np.degrees(a); np.deg2rad(a); np.radians(a); np.fmax(a, 0.5)
np.fmin(a, np.where(A > 0.7, np.nan, 0.5)); np.float_power(a, a.T); np.logaddexp2(a, a.T)
np.hypot(a, a.T); np.arctan2(a, a.T); special.j0(a); special.j1(a); special.y0(a); special.y1(a)
special.jv(1.5, a); special.yv(0.5, a); special.yn(2, a); special.iv(2, a); special.ive(1, a)
special.i0(a); special.i1(a); special.psi(a); special.gamma(a); special.gammaln(a)
special.rgamma(3 * a - 2); special.gammasgn(a - 2) * a; special.beta(a, a.T); special.betaln(a, 2)
special.gammainc(2, a); special.gammaincc(0.5, a); special.betainc(2, 3, a); special.erfc(a)
special.erfcx(a); special.erfinv(a); special.erfcinv(a); special.ndtri(a); special.logit(a)
special.ndtr(a); special.log_ndtr(a); special.xlogy(a, a.T)
""".replace("\n", ";").strip(";")
EACH = [call.strip() for call in CALLS.split(";")]
TYPED_BY_VALUES = "eig(", "eigvals(", "real_if_close"  # whose dtype depends on the values


def function_and_loss(call):
    function = eval(f"lambda a: {call}", {"np": np, "special": special, "A": A, "W": W})

    def f(a):
        return results(function(a))

    mixes = [(1 + 0.5j) * weights(np.shape(y)) for y in f(A)]
    return f, lambda a: sum((y * mix).real.sum() for y, mix in zip(f(a), mixes, strict=True))


@pytest.mark.parametrize("call", EACH)
def test_values_and_gradients(call):
    f, loss = function_and_loss(call)
    for found, desired in zip(f(mg.Variable(A)), f(A), strict=True):
        assert_close(found, desired, 1e-10, 1e-10)
    assert_close(gradient(loss, A), finite_differences(loss, [A])[0], 1e-5, 1e-6)
    assert mg.gradcheck(loss, A, order=2)


@pytest.mark.parametrize("call", [c for c in EACH if not any(n in c for n in TYPED_BY_VALUES)])
def test_mapped_and_compiled(call):
    _, loss = function_and_loss(call)
    points, compiled = np.stack([A, A * 0.99]), mg.compile(mg.grad(loss))
    slopes = [gradient(loss, a) for a in points]
    assert_close(mg.vmap(mg.grad(loss))(points), slopes, 1e-9, 1e-9)
    assert_close([compiled(a) for a in points], slopes, 1e-9, 1e-9)
    assert compiled.replays == 1


def test_each_has_a_call():
    names = [f.__name__ for f in numpy_composites.FUNCTIONS] + list(numpy_composites.UFUNCS)
    assert [name for name in names if f".{name}(" not in CALLS] == []


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda y: np.trapezoid(y, dx=W[:, None], axis=0), np.arange(12.0).reshape(4, 3) ** 2),
        (lambda a: np.average(a, weights=np.full(3, 2, np.uint8)), np.full(3, 200, np.uint8)),
        (lambda w: np.average([100000, 300000], weights=w), np.float16([1, 2])),
        (np.average, np.full(1000, 100, np.float16)),
        (lambda x: np.polyval([1, 2, 3], x), np.array([100], np.uint8)),
        (lambda x: special.ive(1, x), np.array([800.0])),
        (lambda y: np.float_power(2j, y), np.array([2.0])),
        (lambda x: np.where(x, x, 2.0), np.array([0.0, 3.0])),
    ],
)
def test_unusual_shapes_dtypes_and_sizes_give_what_numpy_gives(f, x):
    assert_close(mg.vmap(f)(x[None])[0], f(x), 1e-10)
    if x.dtype == np.float64:
        expected = finite_differences(lambda x: f(x).real.sum(), [x + 0.5], 1e-4)[0]
        assert_close(gradient(lambda x: f(x).real, x + 0.5), expected, 1e-5)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
@pytest.mark.parametrize("ord", [1, 2, np.inf, "fro", "nuc"])
def test_the_norm_of_an_empty_matrix_is_zero(shape, ord):
    value, slope = mg.value_and_grad(lambda a: np.linalg.norm(a, ord))(np.zeros(shape))
    assert (value, slope.shape) == (0, shape)
