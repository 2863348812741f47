"""Large inputs, infinities, NaN and masking."""

import numpy as np
import pytest
from scipy import special

import minigrad as mg
from tests.ops.catalog import all_ops
from tests.ops.checks import assert_close, assert_same, expected, gradient, gradients, rows
from tests.ops.samples import Sample

INF, NAN = np.inf, np.nan
ELEMENTWISE = {op.name for op in all_ops() if op.elementwise and op.differentiable}
ELEMENTWISE -= {"where", "provided", "polygamma", "gammainc", "betainc"}  # these take settings too
ELEMENTWISE -= {"imag", "betaln"}  # 0 of a real NaN; and poles at the negative integers
elementwise_rows = rows(lambda row: row.name in ELEMENTWISE)


def second_derivative(f, x):
    """That of an elementwise `f`, at each element."""
    return gradient(lambda x: mg.gradients(f(x).sum(), x, create_graph=True), x)


def arity(row):
    return len(row.samples[0].inputs)


@elementwise_rows
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_nothing_overflows_or_warns_at_1e4_where_the_result_is_finite(row, dtype):
    compared = 0
    for value in (-1e4, 1e4, 0.5):
        point = [np.array([v]) for v in (value, 2.0, 3.0)[: arity(row)]]
        sample = Sample(*point)
        (desired,) = expected(row, sample)
        if not abs(desired) < np.finfo(dtype).max:
            continue
        f, inputs = row.bind(sample, dtype)
        resolution = np.finfo(dtype).resolution
        assert_close(f(*inputs), desired, 4 * resolution, np.finfo(dtype).tiny, value)
        if not (row.name == "pow" and value < 0):  # which has no derivative in the exponent
            assert np.isfinite(gradients(f, *inputs)).all(), value
        curvature = second_derivative(lambda x, f=f, rest=inputs[1:]: f(x, *rest), inputs[0])
        assert np.isfinite(curvature), value
        compared += 1
    assert compared


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize(
    ("f", "slopes"),
    [
        (mg.sigmoid, [0, 0]),
        (mg.tanh, [0, 0]),
        (mg.erf, [0, 0]),
        (mg.softplus, [0, 1]),
        (mg.log_sigmoid, [1, 0]),
        (mg.silu, [0, 1]),
        (mg.elu, [0, 1]),
        (mg.gelu, [0, 1]),
        (lambda x: mg.gelu(x, "tanh"), [0, 1]),
        (lambda x: mg.logaddexp(x, 0), [0, 1]),
        (lambda x: mg.gelu_mul(x, 2), [0, 2]),
        (lambda x: mg.silu_mul(x, 2), [0, 2]),
        (lambda x: mg.sigmoid_mul(x, 2), [0, 0]),
        (mg.logsumexp, [0, 1]),
        (mg.softmax, [0, 0]),
        (mg.log_softmax, [1, -1]),
        (lambda x: mg.cross_entropy(x, 0), [-1, 1]),
        (lambda x: mg.binary_cross_entropy_with_logits(x, [1, 0]), [-0.5, 0.5]),
    ],
)
def test_saturated_functions_have_their_limiting_slopes(f, slopes, dtype):
    x = np.array([-1e4, 1e4], dtype)
    assert_same(gradient(f, x), np.array(slopes, dtype))
    assert_same(second_derivative(f, x), np.zeros(2, dtype))


@pytest.mark.parametrize("extent", [1, 29.9, 30, 45, 49, 100])
@pytest.mark.parametrize("columns", [2, 1024, 1025])
@pytest.mark.parametrize("order", "CF")
def test_softmax_is_quiet_and_right_on_both_sides_of_its_shortcuts(extent, columns, order):
    x = np.full((2, columns), extent, np.float32, order)
    x[0, 0] = x[1] = -extent
    with np.errstate(all="raise"):
        found = mg.softmax(x)
    np.testing.assert_allclose(found, special.softmax(np.float64(x), -1), 1e-5, 1e-38)


def test_softplus_in_float32():
    assert_same(gradient(mg.softplus, np.float32([-200, 0, 200])), np.float32([0, 0.5, 1]))


def test_logsumexp_shares_its_gradient_when_the_logarithm_is_lost_in_rounding():
    assert_same(gradient(mg.logsumexp, np.float32([1e8, 1e8])), np.float32([0.5, 0.5]))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_norm_and_std_survive_squares_that_leave_the_range(scale):
    assert_close(mg.norm(np.array([3, 4]) * scale), 5 * scale, atol=0)
    assert_close(gradient(mg.norm, np.array([3, 4]) * scale), [0.6, 0.8])
    assert_close(gradient(mg.std, np.array([3, 4]) * scale), [-0.5, 0.5])


@elementwise_rows
def test_nan_propagates_through_elementwise_ops(row):
    for position in range(arity(row)):
        inputs = [np.array(NAN if i == position else 2.0) for i in range(arity(row))]
        assert np.isnan(row.function(*inputs))


@pytest.mark.parametrize("extreme", [mg.max, mg.min])
def test_nan_wins_a_maximum_or_minimum_and_gets_the_gradient(extreme):
    assert np.isnan(extreme(np.array([1, NAN, INF])))
    assert_same(gradient(extreme, [1, NAN, INF, NAN]), [0, 0.5, 0, 0.5])


def test_a_row_of_minus_infinity_has_no_mass():
    x = np.array([[-INF, -INF], [0, np.log(3)]])
    assert_close(mg.logsumexp(x, 1), [-INF, np.log(4)])
    assert_close(mg.softmax(x), [[0, 0], [0.25, 0.75]])
    assert_same(mg.log_softmax(x)[0], x[0])
    for f in (lambda x: mg.logsumexp(x, 1), mg.softmax, mg.log_softmax):
        g = np.arange(1.0, 1 + f(x).size).reshape(f(x).shape)
        assert_same(gradients(f, x, g=g)[0][0], [0.0, 0.0])


def test_logsumexp_of_logsumexps_passes_over_a_row_of_minus_infinity():
    def nested(x):
        return mg.logsumexp(mg.logsumexp(x, 1))

    x = np.array([[-INF, -INF], [0, np.log(3)]])
    assert_close(nested(x), np.log(4))
    assert_close(gradient(nested, x), [[0, 0], [0.25, 0.75]])
    curvature = np.zeros((2, 2, 2, 2))
    curvature[1, :, 1] = np.array([[3, -3], [-3, 3]]) / 16
    assert_close(mg.hessian(nested)(x), curvature)


def test_logaddexp_of_minus_infinities_has_gradient_0():
    assert_same(gradients(mg.logaddexp, [-INF, -INF], [-INF, 0]), [[0.0, 0], [0, 1]])


def test_a_class_of_probability_0_may_have_a_logit_of_minus_infinity():
    def loss(logits):
        return mg.cross_entropy(logits, np.array([[0.25, 0, 0.75]]))

    logits = np.array([[0, -INF, 0]])
    assert_close(loss(logits), np.log(2))
    assert_close(gradient(loss, logits), [[0.25, 0, -0.25]])


KEEP = np.array([True, False, False, False, False, False, False])
DISCARDS = {
    "where": lambda y: mg.where(KEEP, y, 0),
    "mask": lambda y: y[KEEP],
    "slice": lambda y: y[:1],
    "gather": lambda y: mg.gather(y, 0, [0]),
    "overwrite": lambda y: mg.index_put(y, 0, range(1, 7), 0),
}


@elementwise_rows
@pytest.mark.parametrize("discard", DISCARDS.values(), ids=DISCARDS)
@np.errstate(all="ignore")  # the discarded values are outside most domains
def test_a_discarded_element_sends_back_exactly_0(row, discard):
    firsts = [x.reshape(-1)[:1] for x in row.samples[0].inputs]
    inputs = [np.append(first, [0, 1, -1, INF, -INF, NAN]) for first in firsts]
    found = gradients(lambda *xs: discard(row.function(*xs)), *inputs)
    for slope, kept in zip(found, gradients(row.function, *firsts), strict=True):
        assert_close(slope[:1], kept)
        assert_same(slope[1:], np.zeros(6))
    curvature = second_derivative(lambda x: discard(row.function(x, *inputs[1:])), inputs[0])
    assert_close(
        curvature[:1], second_derivative(lambda x: row.function(x, *firsts[1:]), firsts[0])
    )
    assert_same(curvature[1:], np.zeros(6))


@pytest.mark.parametrize(
    "discard",
    [
        mg.max,
        lambda y: mg.maximum(y, 1),
        lambda y: mg.clamp(y, 1),
        lambda y: mg.relu(y - 1),
        lambda y: mg.topk(y, 1)[0],
        lambda y: mg.sort(y)[1],
        lambda y: mg.cumsum(y[::-1])[0],
        lambda y: mg.triu(y[None], 1),
        lambda y: mg.take(y, [1]),
        lambda y: mg.embedding([1], y[:, None]),
        lambda y: mg.gather_nd(y, [[1]]),
        lambda y: mg.scatter(np.zeros(1), 0, [0, 0], y),
        lambda y: mg.scatter_max(np.zeros(1), 0, [0, 0], y),
        lambda y: mg.max_pool2d(y[None, None], (1, 2)),
        lambda y: mg.split(y, 2)[1],
        lambda y: mg.repeat(y, [0, 1]),
        lambda y: -mg.nll_loss(y, 1),
    ],
)
def test_whatever_picks_values_hides_an_infinite_slope_of_the_rest(discard):
    assert_same(gradient(lambda x: discard(mg.sqrt(x)), [0.0, 4.0]), [0, 0.25])


@np.errstate(all="ignore")
def test_where_guards_a_square_root_and_an_entropy():
    assert_close(gradient(lambda x: mg.where(x > 0, mg.sqrt(x), 0), [-4.0, 9]), [0, 1 / 6])
    assert_same(gradient(lambda p: mg.where(p > 0, p * mg.log(p), 0), [0.0, 1]), [0.0, 1])


def test_a_zero_that_arithmetic_made_is_no_discard():
    slope = gradient(lambda x: mg.cbrt(x) ** 3, 0.0)
    assert slope == 1 or np.isnan(slope)


def test_an_infinite_gradient_inside_a_border_does_not_reach_its_value():
    found = gradients(lambda x, v: mg.pad(x, 1, constant_values=v), [1.0], 0.0, g=[1, INF, 2])
    assert found == [INF, 3]


@pytest.mark.parametrize(
    ("f", "x", "density"),
    [
        (lambda x: special.gammainc(2, x), INF, 0),  # as at the open end of a censored interval
        (lambda x: special.gammaincc(INF, x), 1, 0),
        (lambda x: special.betainc(INF, 2, x), 0.5, 0),
        (lambda x: special.betainc(2, 1, x), 1, 2),  # which is x²
    ],
)
def test_a_distribution_function_at_the_ends_of_its_range(f, x, density):
    assert_close(gradient(f, float(x)), density)


@pytest.mark.parametrize("x", [10.1, 30.0, 1e4, 1e8, 1e200, INF])
def test_the_derivatives_of_erfcx_keep_their_digits_far_out(x):
    first, second = special.hyperu([1, 1.5], 0.5, x * x) / np.sqrt(np.pi) if x < 1e200 else (0, 0)
    assert_close(gradient(special.erfcx, x), -first, 1e-11, 0)
    assert_close(second_derivative(special.erfcx, x), 2 * second, 1e-11, 0)
