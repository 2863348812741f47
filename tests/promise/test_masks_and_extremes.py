import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn
from tests.ops.checks import gradient, gradients

ALLOWED = np.array([[True, True, False]])


@pytest.mark.parametrize("mask", [ALLOWED, np.where(ALLOWED, 0, -inf), ALLOWED[0]])
@pytest.mark.parametrize(("key", "value"), [(2, nan), (nan, 1), (inf, -inf)])
def test_a_masked_slot_is_discarded(mask, key, value):
    inputs = np.ones((1, 1)), np.array([[0.0], [1], [key]]), np.array([[2.0], [4], [value]])

    def f(q, k, v):
        return mg.scaled_dot_product_attention(q, k, v, mask).sum()

    assert_allclose(f(*inputs), 3.462, atol=1e-3)
    q, k, v = gradients(f, *inputs)
    assert_allclose([q[0, 0], k[2, 0], v[2, 0]], [0.393, 0, 0], atol=1e-3)
    assert np.isfinite(mg.hessian(f)(*inputs))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_masked_slot_sends_zero_back_through_what_made_it():
    def f(x):
        return mg.scaled_dot_product_attention(np.ones((1, 1)), mg.sqrt(x), mg.log(x), ALLOWED)

    assert gradient(f, np.array([[1.0], [2], [-1]]))[2] == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_later_nan_does_not_reach_earlier_queries():
    q, v = np.array([[1.0], [2], [3]]), np.array([[2.0], [4], [nan]])

    def f(q, v):
        return mg.scaled_dot_product_attention(q, q.copy(), v, is_causal=True)[:2]

    assert_allclose(f(q, v), f(q[:2], v[:2]))
    layer = nn.MultiheadAttention(1, 1)
    assert np.isfinite(layer(q, q, v, is_causal=True)[0].data[:2]).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("options", [{}, {"reduction": "sum"}, {"label_smoothing": 0.1}])
def test_an_ignored_label_discards_its_row(options):
    def f(x):
        return mg.cross_entropy(mg.sqrt(x), [1, -100], **options)

    x = np.array([[1.0, 4], [-1, 0]])
    alone = gradient(lambda x: mg.cross_entropy(mg.sqrt(x), [1], **options), x[:1])
    assert_allclose(gradient(f, x), [alone[0], [0, 0]])
    assert_allclose(mg.jvp(f, (x,), (np.ones((2, 2)),))[1], alone.sum())
    assert not mg.hessian(f)(x)[1].any()


@pytest.mark.parametrize(
    ("f", "values", "slopes"),
    [
        (mg.silu, [0, inf], [0, 1]),
        (mg.gelu, [0, inf], [0, 1]),
        (lambda x: mg.gelu(x, "tanh"), [0, inf], [0, 1]),
        (mg.elu, [-1, inf], [0, 1]),
        (mg.softplus, [0, inf], [0, 1]),
        (mg.log_sigmoid, [-inf, 0], [1, 0]),
        (lambda x: mg.leaky_relu(x, 0), [0, inf], [0, 1]),
        (lambda x: mg.silu_mul(x, 2.0), [0, inf], [0, 2]),
        (lambda x: mg.sigmoid_mul(x, 2.0), [0, 2], [0, 0]),
        (lambda x: mg.logaddexp(x, x), [-inf, inf], [0, 1]),
        (mg.softmax, [0, 1], [0, 0]),
        (mg.log_softmax, [-inf, 0], [1, -1]),
        (mg.logsumexp, inf, [0, 1]),
        (lambda x: mg.cross_entropy(x[None], [1]), 0, [0, 0]),
        (lambda x: mg.cross_entropy(x, 0), inf, [-1, 1]),
        (lambda x: mg.cross_entropy(x, [0.0, 1.0]), 0, [0, 0]),
        (lambda x: mg.binary_cross_entropy_with_logits(x, [0, 1], reduction="none"), 0, [0, 0]),
        (lambda x: mg.binary_cross_entropy_with_logits(x, [1, 0], reduction="none"), inf, [-1, 1]),
        (lambda x: mg.binary_cross_entropy_with_logits(x, [1, 0], [0, 0]), 0, [0, 0]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinite_logits_give_the_limit(f, values, slopes, dtype):
    x = np.array([-inf, inf], dtype)
    assert_allclose(f(x), values)
    assert_allclose(gradient(f, x), slopes)


@pytest.mark.parametrize("options", [{}, {"reduction": "sum"}])
def test_a_row_with_no_mass_has_no_gradient(options):
    x = np.array([[-inf, -inf], [0, 0]])
    assert not gradient(lambda x: mg.cross_entropy(x, [0, 1], **options), x)[0].any()


@pytest.mark.parametrize(
    "normalize",
    [
        lambda x: mg.layer_norm(x, 3, eps=0),
        lambda x: mg.rms_norm(x, 3, eps=0),
        lambda x: mg.batch_norm(x[:, None], None, None, training=True, eps=0)[:, 0],
    ],
)
@pytest.mark.parametrize(("dtype", "scale"), [("f", 3e19), ("f", 1e30), ("f", 1e-25), ("d", 1e200)])
def test_normalisation_survives_squares_out_of_range(normalize, dtype, scale):
    x, g = np.array([1, -1, 0.5], dtype), np.array([1, 2, -1], dtype)
    assert_allclose(normalize(x * scale), normalize(x), rtol=1e-5)
    found, expected = (gradients(normalize, point, g=g)[0] for point in (x * scale, x))
    assert_allclose(found * scale, expected, rtol=1e-4)


def test_padding_is_measured_against_the_dilated_window():
    x = np.arange(25.0).reshape(1, 5, 5)
    assert mg.max_pool2d(x, 3, 1, 2, 2)[0, 0].tolist() == [12, 13, 14, 13, 14]
    with pytest.raises(ValueError, match="only padding"):
        mg.max_pool2d(x[:, :1, :1], 2, 1, 1, 2)


@pytest.mark.parametrize(
    "loss",
    [lambda z, p: mg.kl_div(mg.log_softmax(z), p, reduction="sum"), mg.cross_entropy],
)
def test_a_soft_target_of_zero_still_moves_the_gradient_of_the_scores(loss):
    z, p = np.array([0.5, -1, 2]), np.array([0.0, 0.25, 0.75])
    mixed = mg.jacobian(lambda p: mg.grad(loss)(z, p))(p)
    assert_allclose(mixed, (np.exp(z) / np.exp(z).sum())[:, None] - np.eye(3))


@pytest.mark.parametrize("log_target", [False, True])
@pytest.mark.parametrize("ruled_out", [-inf, np.finfo(float).min])
def test_kl_div_discards_a_class_that_the_target_rules_out(log_target, ruled_out):
    def loss(teacher, student):
        target = mg.log(mg.softmax(teacher)) if log_target else mg.softmax(teacher)
        return 4 * mg.kl_div(
            mg.log_softmax(student), target, reduction="sum", log_target=log_target
        )

    teacher, student = np.array([ruled_out, 1, 0]), np.array([ruled_out, 0, 1])
    with np.errstate(divide="ignore"):
        found = mg.grad(loss, (0, 1))(teacher, student)
    assert_allclose(found, [[0, *g] for g in mg.grad(loss, (0, 1))(teacher[1:], student[1:])])


def test_a_class_that_scores_and_tracked_target_both_rule_out_is_as_if_absent():
    def loss(teacher, student, mask):
        return mg.cross_entropy(student + mask, mg.softmax(teacher + mask))

    teacher, student = np.array([[1.0, 2, 3]]), np.array([[0.5, -1, 2]])
    found = mg.grad(loss)(teacher, student, np.where(ALLOWED, 0, -inf))
    assert_allclose(found, [[*mg.grad(loss)(teacher[:, :2], student[:, :2], 0)[0], 0]])
