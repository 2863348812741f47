"""Each expression is run by NumPy on arrays, and through the protocols on Variables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import minigrad as mg
from minigrad.array import numpy_composites, numpy_protocols
from minigrad.core.trees import leaves
from minigrad.ops import index

A = np.random.default_rng(0).uniform(0.1, 0.4, (3, 3)) + np.eye(3) / 2
B = np.random.default_rng(1).uniform(1.1, 1.9, 3)

EXPRESSIONS = """
np.sum(a, 0); np.mean(a, axis=1, keepdims=True); np.prod(a); np.max(a, 1); np.amax(a); np.min(a)
np.amin(a, axis=0); np.any(a > 0.5, 0); np.all(a > 0.2); np.argmax(a); np.argmin(a, axis=1)
np.var(a, ddof=1); np.std(a, 0); np.cumsum(a); np.cumprod(a, axis=1); np.diff(a, 2, axis=0)
np.clip(a, 0.2, 0.7); np.clip(a, None, b / 4); np.round(a, 1); np.around(b); np.copy(a)
np.where(a > 0.3, a, b); np.where(a > 0.3); np.select([a > 0.5, a > 0.2], [a, b], -1)
np.astype(a, float); np.reshape(a, (1, 9)); np.ravel(a); np.transpose(a); np.matrix_transpose(a)
np.swapaxes(a, 0, 1); np.moveaxis(a, 0, -1); np.squeeze(a[:1]); np.expand_dims(b, 1)
np.atleast_1d(b[0]); np.atleast_2d(b); np.broadcast_to(b, (2, 3)); np.flip(a, 0); np.roll(a, 2)
np.pad(a, 1); np.pad(b, (2, 1), mode="reflect"); np.tile(b, (2, 2)); np.repeat(a, 2, axis=0)
np.tril(a, -1); np.triu(a, k=1); np.diagonal(a, 1); np.diag(a); np.diag(b, -1); np.trace(a)
np.concatenate([a, B[None]]); np.stack((b, B), axis=1); np.hstack([a, a]); np.hstack([b, 1.0])
np.vstack([a, b]); np.split(a, [1], 1); np.take(a, [8, 0]); np.take(a, indices=[1, 1], axis=1)
np.take_along_axis(a, np.array([[2, 2]]), 1); np.sort(a, axis=None); np.sort(a, 0, kind="stable")
np.argsort(a); np.unique(a > 0.5, return_inverse=True, return_counts=True); np.nonzero(a > 0.3)
np.argwhere(a > 0.3); np.searchsorted(np.sort(B), b * 1.1, side="right"); np.dot(a, b); a.dot(a)
np.dot(2, b); np.dot(a, np.stack([a, a.T])); np.tensordot(a, a); np.tensordot(a, b, (0, 0))
np.outer(a, b); np.inner(a, b); np.einsum("ij,j", a, b, optimize=True); np.linalg.solve(a, b)
np.linalg.inv(a); np.linalg.det(a); np.linalg.slogdet(a).logabsdet; np.linalg.cholesky(a)
np.linalg.cholesky(a, upper=True); np.linalg.norm(a); np.linalg.norm(b, 1); A @ b; A - a
np.linalg.norm(a, np.inf, axis=0); np.add.reduce(a); np.multiply.reduce(a, axis=1)
np.maximum.reduce(a); np.minimum.reduce(b); np.add.accumulate(a); np.multiply.accumulate(b)
np.zeros_like(a) + np.ones_like(b) * np.size(a) * np.shape(b)[0] * np.ndim(a); np.float32(2) * b
"""
EXPRESSIONS = [
    text.strip() for line in EXPRESSIONS.strip().splitlines() for text in line.split(";")
]
for name in [*numpy_protocols._UFUNCS, *index.UFUNCS]:
    if "." not in name and name not in numpy_composites.UFUNCS:
        module = "np" if hasattr(np, name) else "special"
        arguments = ["a > 0.3", "b > 1.5"] if "bitwise" in name or name == "invert" else ["a", "b"]
        arguments = ["b"] if name == "arccosh" else arguments
        count = eval(f"{module}.{name}").nin
        EXPRESSIONS.append(f"{module}.{name}({', '.join(arguments[:count])})")


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_numpys_meaning_holds_and_the_gradient_is_right(expression):
    def f(a, b):
        return leaves(
            eval(expression, {"np": np, "special": special, "A": A, "B": B, "a": a, "b": b})
        )

    for ours, numpys in zip(f(mg.Variable(A), mg.Variable(B)), f(A, B), strict=True):
        assert (ours.shape, ours.dtype) == (np.shape(numpys), np.asarray(numpys).dtype)
        assert_allclose(np.asarray(ours.data), numpys, rtol=1e-12)
    if f(A, B)[0].dtype == float:
        da, db, step = np.cos(np.arange(9.0)).reshape(3, 3), np.array([1.0, -2.0, 0.5]), 1e-6
        measured = (f(A + step * da, B + step * db)[0] - f(A - step * da, B - step * db)[0]) / (
            2 * step
        )
        assert_allclose(mg.jvp(f, (A, B), (da, db))[1][0], measured, rtol=1e-6, atol=1e-8)


def test_every_supported_function_has_an_expression():
    text = " ".join(EXPRESSIONS)
    functions = numpy_protocols._FUNCTIONS.keys() - numpy_composites.FUNCTIONS.keys()
    assert [f.__name__ for f in functions if f".{f.__name__}(" not in text] == []


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (np.unwrap, "unwrap"),
        (np.fft.hfft, "hfft"),
        (special.k0, "k0"),
        (lambda v: np.median(v, overwrite_input=True), "median"),
        (lambda v: np.sum(v, where=v > 1), "sum"),
        (lambda v: np.sin(v, out=np.empty(3)), "sin"),
        (lambda v: np.add.outer(v, v), "add.outer"),
        (lambda v: np.ones(3).__iadd__(v), "add"),
        (lambda v: np.add.at(v.detach(), [0], 1), "add.at"),
        (lambda v: np.copyto(v.detach(), 0), "copyto"),
    ],
)
def test_anything_else_is_refused_by_name(call, name):
    with pytest.raises(TypeError, match=name):
        call(mg.Variable(B))


def test_with_no_gradient_to_lose_numpy_just_runs():
    v = mg.Variable(B)
    assert np.median(v.detach()) == np.median(B)
    assert type(np.cov(v.detach(), aweights=B)) is type(special.gamma(v.detach())) is np.ndarray
    with mg.no_grad():
        assert np.allclose(v, B)
        assert type(np.fft.fft(v)) is type(np.hypot(v, v)) is np.ndarray
    with pytest.raises(TypeError, match="cannot be recorded"):
        np.full_like(v, v[0])
