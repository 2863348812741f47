"""Decompositions where values repeat or the rank is low, and sparse products."""

import numpy as np
import pytest
import scipy.sparse
from scipy.linalg import companion

import minigrad as mg
from minigrad.core.errors import RuleError
from tests.ops.checks import assert_close, finite_differences, gradient

RANDOM = np.random.default_rng(0)
TURN = np.linalg.qr(RANDOM.normal(size=(3, 3))).Q
TIED = TURN @ np.diag([1.0, 1, 3]) @ TURN.T
LOW_RANK = TURN @ np.diag([0.0, 1, 3]) @ TURN.T


def symmetric(a):
    return (a + a.T) / 2


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.log(np.linalg.eigvalsh(symmetric(a))).sum(), TIED),
        (lambda a: np.linalg.eigh(symmetric(a))[0][-1], TIED),
        (lambda a: np.linalg.eigh(symmetric(a))[1][0, -1] ** 2, TIED),
        (lambda a: np.linalg.eigh(a)[0].sum(), np.eye(3)),
        (lambda a: np.linalg.norm(a, "nuc"), TIED),
        (lambda a: np.linalg.norm(a, 2), LOW_RANK),
        (lambda a: (np.linalg.svdvals(a) ** 2).sum(), LOW_RANK),
        (lambda a: np.linalg.svd(a)[0][0, 0] ** 2, TIED),
        (lambda a: np.linalg.svd(a)[2][0, 1] ** 2, LOW_RANK),
        (lambda a: (np.linalg.eigvalsh(a) ** 2).sum(), np.eye(3)),
    ],
)
def test_a_gradient_that_exists_is_right_and_quiet(f, a):
    desired = finite_differences(f, [a])[0]
    assert_close(gradient(f, a), desired, 1e-6, 1e-7)
    assert_close(forward(f)(a), (desired * TURN).sum(), 1e-6, 1e-7)


def forward(f):
    return lambda a: mg.jvp(f, a, TURN)[1]


def backward(f):
    return lambda a: (mg.grad(f)(a) * TURN).sum()


def both_modes(name):
    return pytest.mark.parametrize(name, [forward, backward])


@both_modes("inner")
@both_modes("outer")
@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.linalg.eigvalsh(symmetric(a))[-1] ** 2, TIED),
        (lambda a: np.linalg.eigh(a)[0].max(), TIED),
        (lambda a: np.linalg.norm(a, 2) ** 2, np.outer(TURN[0], TURN[1])),
        (lambda a: np.linalg.svd(a[:2])[1][0], np.outer(TURN[0], TURN[1])),
    ],
)
def test_the_curvature_of_a_value_is_right_and_quiet_though_others_repeat(f, a, outer, inner):
    desired = (f(a + 1e-4 * TURN) - 2 * f(a) + f(a - 1e-4 * TURN)) / 1e-8
    assert_close(outer(inner(f))(a), desired, 1e-5, 1e-6)


@both_modes("inner")
@both_modes("outer")
@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.log(mg.eigvalsh(a)).sum(), TIED),
        (lambda a: ((mg.eigvalsh(a) - 1) ** 2).sum(), np.eye(3)),
        (lambda a: mg.svdvals(a).sum(), TIED),
        (lambda a: (mg.svdvals(a) ** 2).sum(), LOW_RANK),
        (lambda a: (mg.svdvals(a) ** 2).sum(), np.diag([2.0, 1, 0])),
        (lambda a: (mg.svdvals(a) ** 2).sum(), np.zeros((3, 3))),
        (lambda a: (mg.eigvalsh(a) ** 2).sum(), np.zeros((3, 3))),
        (lambda a: mg.eigh(a)[1][0, -1] ** 2, TIED),
        (lambda a: mg.svd(a)[0][0, 0] ** 2, TIED),
        (lambda a: mg.svd(a)[0][0, 0] ** 2, LOW_RANK),
        (forward(lambda a: mg.eigvalsh(a)[-1]), TIED),
    ],
)
def test_a_higher_derivative_that_would_miss_a_term_is_said(f, a, outer, inner):
    with pytest.warns(mg.GradientWarning, match="repeat"):
        outer(inner(f))(a)


def matrix_log(a):
    values, vectors = mg.eigh(a)
    return ((vectors * mg.log(values)) @ vectors.T)[0, 1]


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: mg.eigvalsh(a)[0], TIED),
        (lambda a: mg.eigh(a)[1][0, 0], TIED),
        (matrix_log, TIED),
        (matrix_log, np.eye(3)),
        (lambda a: (lambda w, v: (v * w) @ v.T)(*mg.eigh(a))[0, 1], np.eye(2)),
        (lambda a: mg.svd(a)[0][0, 1], np.eye(3)),
        (lambda a: mg.svd(a)[0][0, 2], TIED),
        (lambda a: mg.svd(a)[0][0, 2], TIED[:, :1]),
        (lambda a: mg.svdvals(a).sum(), LOW_RANK),
        (lambda a: mg.pinv(a).sum(), LOW_RANK),
        (lambda a: mg.pinv(a, 0.5).sum(), TIED),
        (lambda a: mg.qr(a, "complete")[0][0, 2], TIED[:, :1]),
    ],
)
def test_any_other_is_said(f, a):
    with pytest.warns(mg.GradientWarning, match="repeat|rank|spare"):
        gradient(f, a)


@pytest.mark.parametrize("wrap", [lambda f: f, mg.compile])
@pytest.mark.parametrize(
    "f", [matrix_log, lambda a: mg.svd(a)[0][0, 2], lambda a: mg.qr(a[:, :1], "complete")[0][0, 2]]
)
def test_forward_mode_says_why_its_tangent_is_nan(f, wrap):
    with pytest.warns(mg.GradientWarning, match="repeat|spare"):
        assert np.isnan(wrap(forward(f))(TIED))


def test_qr_at_low_rank_and_eig_at_a_tie_are_refused():
    with pytest.raises(RuleError, match="low rank"):
        gradient(lambda a: mg.qr(a)[0], np.array([[1.0, 0], [2, 0]]))
    with pytest.raises(RuleError, match="repeat"):
        gradient(lambda a: abs(np.linalg.eigvals(a)), np.eye(2))


@pytest.mark.parametrize("size", [2, 3])
def test_eig_is_refused_at_a_tie_that_rounding_has_parted(size):
    jordan = np.diag([1.0, 1, 1 if size == 3 else 3]) + np.diag([1.0, size == 3], 1)
    with pytest.raises(RuleError, match="repeat"):
        gradient(lambda a: abs(np.linalg.eigvals(a)), TURN @ jordan @ TURN.T)


@pytest.mark.parametrize("values", [mg.eigvalsh, lambda a: mg.svdvals(a)[::-1]])
def test_values_too_small_to_tell_apart_keep_their_own_slopes(values):
    assert_close(forward(values)(np.diag([1e-20, 2e-20, 1])), np.diag(TURN))


def test_at_a_kink_forward_mode_favours_no_side_and_no_basis():
    assert forward(lambda a: np.linalg.norm(a, 2))(np.zeros((3, 3))) == 0
    assert_close(forward(mg.svdvals)(np.diag([4.0, 1, 0])), np.diag(TURN) * [1, 1, 0])
    assert_close(forward(mg.eigvalsh)(np.eye(3)), np.full(3, np.trace(TURN) / 3))


@pytest.mark.parametrize(
    "a",
    [[[1, 1e3, 0], [0, 2, 1e3], [0, 0, 3]], [[1, 1e6], [1e-6, 2]], companion(np.poly(range(1, 7)))],
)
def test_eig_takes_a_badly_scaled_matrix_whose_values_are_apart(a):
    values, vectors = np.linalg.eig(a)
    desired = np.outer(np.linalg.inv(vectors)[values.argmax()], vectors[:, values.argmax()])
    found = gradient(lambda a: np.linalg.eigvals(a).real.max(), np.float32(a))
    assert_close(found, desired, 1e-3)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: mg.eigh(a)[0],
        lambda a: mg.svd(a)[1],
        lambda a: np.linalg.norm(a, 3, 0),
        mg.expm,
        mg.det,
    ],
)
def test_a_users_rule_that_calls_one_has_derivatives(f):
    op = mg.Op(lambda a: f(a))
    op.backward(a=lambda g, a: mg.vjp(f, a)[1](g)[0])
    a = np.diag([1.0, 2, 4]) + TURN / 4
    assert_close(*[mg.hessian(lambda a, h=h: (h(a) ** 2).sum())(a) for h in (op, f)], 1e-9, 1e-9)


def test_a_warning_gets_out_of_a_vmap_in_a_users_rule():
    op = mg.Op(lambda a: np.linalg.pinv(a))
    op.backward(a=lambda g, a: mg.vmap(lambda a, g: mg.vjp(mg.pinv, a)[1](g)[0])(a, g))
    with pytest.warns(mg.GradientWarning, match="low rank"):
        mg.jvp(op, np.stack([TIED, LOW_RANK]), np.ones((2, 3, 3)))


def test_forward_mode_warns_of_low_rank_only_if_that_reaches_the_result():
    with pytest.warns(mg.GradientWarning, match="low rank"):
        forward(lambda a: mg.pinv(a).sum())(LOW_RANK)
    assert_close(forward(lambda a: (mg.pinv(a), a.sum())[1])(LOW_RANK), TURN.sum())


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array"])
def test_a_sparse_matrix_multiplies_from_either_side(kind):
    dense = np.triu(TIED)[:2]
    sparse = getattr(scipy.sparse, kind)(dense)
    for product in (
        lambda m, x: m @ x,
        lambda m, x: x @ m.T,
        lambda m, x: m @ x[0],
        lambda m, x: mg.matmul(x[0], m.T),
    ):
        assert_close(product(sparse, mg.Variable(TURN)), product(dense, TURN))
        found = gradient(lambda x, product=product: product(sparse, x) ** 2, TURN)
        desired = finite_differences(lambda x, f=product: (f(dense, x) ** 2).sum(), [TURN])[0]
        assert_close(found, desired, 1e-6, 1e-8)


def test_a_sparse_matrix_widens_narrow_integers():
    sparse, x = scipy.sparse.csr_array([[1, 100]]), mg.Variable(np.int8([3, 100]))
    assert (sparse @ x).tolist() == [10003]


def test_a_sparse_matrix_may_change_after_the_forward_pass_or_between_replays():
    sparse, x = scipy.sparse.csr_array(np.eye(3)), mg.Variable(np.ones(3))
    out, compiled = (sparse @ x).sum(), mg.compile(lambda x: (sparse @ x).sum())
    assert compiled(x).item() == 3
    sparse.data *= 2
    out.backward()
    assert_close(x.grad, np.ones(3))
    assert compiled(x).item() == 6
