"""Special functions, complex numbers, Fourier transforms, decompositions and sparse products."""

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy import special

import minigrad as mg
from minigrad.ops import decompositions, notices, products
from minigrad.ops import special as ours
from tests.ops.samples.linalg import each_matrix, regular
from tests.ops.samples.table import REALS, Bad, Row, Sample, between, floats, positive, signed


def row(function, reference, *samples, bad=(), **options):
    options = {"accepts": REALS, "integers": "float", "every_dtype": False} | options
    if not bad:  # words in place of the first array
        args = list(samples[0].args)
        place = next(n for n, arg in enumerate(args) if isinstance(arg, np.ndarray | list))
        first = args[place]
        args[place] = [first[0].astype(str), True] if type(first) is list else first.astype(str)
        bad = [Bad(TypeError, *args, **samples[0].kwargs)]
    return Row(function, reference, samples, bad, **options)


def on(function, reference, *ranges, **options):
    """An elementwise function, with a range for each argument."""
    shapes = [(2, 3), ()], [(3,), (2,)], [(2, 1), ()]
    samples = [
        Sample(*[between(*span, *shape[n]) for span, shape in zip(ranges, shapes, strict=False)])
        for n in (0, 1)
    ]
    return row(function, reference, *samples, **options)


WIDE, POSITIVE, UNIT = (-2, 2), (0.4, 3), (0.1, 0.9)
SPECIAL = [
    on(mg.gammaln, special.gammaln, POSITIVE),
    on(mg.digamma, special.psi, POSITIVE),
    on(mg.betaln, special.betaln, POSITIVE, POSITIVE),
    on(mg.erfc, special.erfc, WIDE),
    on(mg.erfinv, special.erfinv, (-0.8, 0.8)),
    on(mg.ndtr, special.ndtr, WIDE),
    on(mg.log_ndtr, special.log_ndtr, (-9, 3)),
    on(mg.logit, special.logit, UNIT),
    on(mg.xlogy, special.xlogy, WIDE, POSITIVE),
    on(mg.i0, special.i0, WIDE, through=["bessel"]),
    on(mg.i1, special.i1, WIDE),
    on(mg.hypot, np.hypot, WIDE, POSITIVE),
    on(mg.atan2, np.arctan2, POSITIVE, WIDE),
    on(mg.sinc, np.sinc, WIDE, through=["sinc_derivative"]),
    on(ours.gamma, special.gamma, POSITIVE),
    on(ours.erfcx, special.erfcx, (-1, 3)),
    on(ours.erfcinv, special.erfcinv, UNIT),
    row(mg.polygamma, special.polygamma, Sample(1, between(1, 3, 3)), bad=[Bad(ValueError, -1, 1)]),
    row(ours.gammainc, special.gammainc, Sample(1.5, positive(3))),
    row(ours.betainc, special.betainc, Sample(1.5, 2.5, between(*UNIT, 3))),
    row(
        mg.logcumsumexp,
        lambda x, axis=None: np.logaddexp.accumulate(x.ravel() if axis is None else x, axis or 0),
        Sample(signed(2, 5), 1),
        Sample(signed(2, 2)),
    ),
]

FOURIER = [
    *[on(getattr(mg, name), getattr(np, name), WIDE) for name in ("real", "imag", "conj")],
    on(mg.angle, np.angle, POSITIVE),
    *[
        row(
            getattr(mg, name),
            getattr(np.fft, name),
            Sample(signed(2, 4)),
            Sample(signed(3, 2), 5, 0, "ortho"),
            Sample(signed(5), 2, norm="forward"),
            bad=[Bad(ValueError, signed(3), 0)],
            through=["dft"],
            is_real=name == "irfft",
        )
        for name in ("fft", "ifft", "rfft", "irfft")
    ],
    *[
        row(
            getattr(mg, name + suffix),
            getattr(np.fft, name + suffix),
            Sample(signed(2, 3)),
            Sample(signed(2, 2, 3), (3, 2), (2, 0), "ortho"),
            is_real=name == "irfft",
        )
        for name in ("fft", "ifft", "rfft", "irfft")
        for suffix in "2n"
    ],
]


def spread(*shape):
    """Matrices whose eigenvalues and singular values lie well apart."""
    return 0.2 * signed(*shape) + np.eye(*shape[-2:]) * (1 + 2 * np.arange(shape[-1]))


def of_symmetric(function):
    return lambda a, UPLO=None: function(a, UPLO) if UPLO else function((a + a.mT) / 2)


def lstsq(a, b):
    x, misses, rank, values = np.linalg.lstsq(a, b)
    return x, misses, np.int64(rank), values


def eigenpairs(a):
    values, vectors = np.linalg.eig(a)
    return np.concatenate([values[None], vectors]).astype(np.result_type(a, 1j))


SQUARE = [Sample(spread(3, 3)), Sample(spread(2, 2, 2))]
OBLONG = [Sample(spread(3, 2)), Sample(spread(2, 3)), *SQUARE]
NO_MATRIX = [Bad(ValueError, signed(3))]
THIN = [Sample(*sample.args, False) for sample in OBLONG]
SPARSE = scipy.sparse.csr_array(floats([0, 2, 0], [1, 0, -3]))
DECOMPOSITIONS = [
    row(
        mg.eigh,
        of_symmetric(np.linalg.eigh),
        *SQUARE,
        Sample(spread(3, 3), "L"),
        bad=NO_MATRIX,
        output=1,
        through=["eigenvalues", "eigenvectors", "doubted"],
    ),
    row(
        mg.eigvalsh, of_symmetric(np.linalg.eigvalsh), *SQUARE, bad=NO_MATRIX, through=["spectrum"]
    ),
    row(mg.svd, np.linalg.svd, *THIN, bad=NO_MATRIX, through=["singular_vectors"]),
    row(mg.svd, np.linalg.svd, *THIN, output=2, name="svd[Vh]"),
    row(mg.svdvals, np.linalg.svdvals, *OBLONG, bad=NO_MATRIX, through=["singular_values"]),
    row(mg.qr, np.linalg.qr, *OBLONG, bad=NO_MATRIX, through=["orthonormal_basis"]),
    row(mg.qr, np.linalg.qr, *OBLONG, output=1, name="qr[R]"),
    row(mg.pinv, np.linalg.pinv, *OBLONG, bad=NO_MATRIX, through=["pseudoinverse"]),
    row(
        mg.lstsq,
        lstsq,
        Sample(spread(2, 3), np.float32([1, -2])),
        Sample(spread(2, 2), np.float32([[1, 3], [-2, 1]])),
    ),
    row(
        mg.solve_triangular,
        scipy.linalg.solve_triangular,
        Sample(regular(3), signed(3)),
        Sample(regular(2), signed(2, 3), "T", True, True),
    ),
    row(
        mg.cho_solve,
        scipy.linalg.cho_solve,
        Sample([regular(3), True], signed(3)),
        Sample([regular(2), False], signed(2, 3)),
    ),
    row(mg.expm, lambda a: each_matrix(scipy.linalg.expm, a), Sample(signed(2, 2, 2) / 2)),
    row(decompositions.eigenpairs, eigenpairs, SQUARE[0], is_real=False),
    row(
        products.sparse_matmul,
        lambda matrix, x: matrix.toarray().astype(x.dtype) @ x,
        Sample(SPARSE, signed(3, 2)),
        Sample(SPARSE, signed(3)),
        Sample(SPARSE, signed(2, 3, 2)),
        bad=[Bad(ValueError, SPARSE, signed(2))],
    ),
    row(
        notices.provided,
        lambda x, holds, message: x,
        Sample(signed(2), np.ones(2, bool), "unsaid"),
        bad=[Bad(ValueError, signed(2), np.arange(2) > 0, "said")],
    ),
    row(
        notices.alarm,
        lambda trouble, message: trouble,
        Sample(np.zeros(2, bool), "unsaid"),
        bad=[Bad(TypeError, np.zeros(2, bool))],
        differentiable=False,
    ),
]
ROWS = [*SPECIAL, *FOURIER, *DECOMPOSITIONS]
