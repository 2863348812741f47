"""Repeats, ties, kinks and the other places where an op has to choose."""

import numpy as np
import pytest

import minigrad as mg
from tests.ops.checks import assert_close, assert_same, gradient, gradients

NAN = np.nan


def test_repeated_reads_add_their_gradients():
    def f(x):
        return (x[[2, 0, 2, -1]] * [1, 2, 3, 4]).sum()

    assert f(np.array([1.0, 2, 3])) == 26
    assert_same(gradient(f, [1.0, 2, 3]), [2.0, 0, 8])


def assigned(x, index, values):
    x = mg.Variable(x, requires_grad=False)
    x[index] = values
    return x


@pytest.mark.parametrize(
    "put",
    [
        lambda x, index, values: mg.scatter(x, 0, index, values),
        lambda x, index, values: mg.index_put(x, 0, index, values),
        lambda x, index, values: mg.scatter_nd(x, np.c_[index], values),
        assigned,
    ],
)
def test_only_the_last_of_repeated_writes_counts_and_gets_gradient(put):
    def f(values):
        return (put(np.zeros(3), [1, 1, 2], values) * [1, 2, 3]).sum()

    assert f(np.array([10.0, 20, 30])) == 130
    assert_same(gradient(f, [10.0, 20, 30]), [0.0, 2, 3])


def test_an_assigned_value_takes_the_dtype_of_the_target_and_may_have_spare_leading_axes():
    def f(values):
        return assigned(np.zeros((2, 2), np.float32), 0, values)

    assert_same(f(np.ones((1, 1, 2))), np.float32([[1, 1], [0, 0]]))
    assert_same(gradient(f, np.ones((1, 1, 2))), np.ones((1, 1, 2)))


def test_assigning_a_number_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match=r"300 .*uint8"):
        assigned(np.uint8([1]), 0, 300)


def test_an_index_out_of_range_is_named_with_the_size():
    with pytest.raises(IndexError, match="index 3 is out of range for axis 0 of size 3"):
        mg.Variable([1.0, 2, 3])[[3]]


@pytest.mark.parametrize("index", [[1.0], [True]])
@pytest.mark.parametrize("error", [TypeError, IndexError])
def test_a_float_or_bool_index_is_both_a_type_and_an_index_error(index, error):
    with pytest.raises(error, match="integer dtype"):
        mg.select(np.ones(3), 0, index)


def test_the_padding_row_of_an_embedding_gets_no_gradient():
    found = gradient(lambda w: mg.embedding([2, -1, 0, 0], w, padding_idx=-1), np.ones((3, 1)))
    assert_same(found, [[2.0], [0], [0]])


@pytest.mark.parametrize(("scatter", "sign"), [(mg.scatter_max, 1), (mg.scatter_min, -1)])
def test_x_takes_part_in_the_ties_of_a_scatter(scatter, sign):
    x, values = sign * np.array([4.0, 0]), sign * np.array([4.0, 4, 7])
    for_x, for_values = gradients(lambda x, v: scatter(x, 0, [0, 0, 1], v), x, values)
    assert_close(for_x, [1 / 3, 0])
    assert_close(for_values, [1 / 3, 1 / 3, 1])


def test_ties_share_the_gradient_evenly():
    x = np.array([[1.0, 3, 3, 3], [1, 1, 2, 0]])
    assert_close(gradient(lambda x: mg.max(x, 1), x), [[0, 1 / 3, 1 / 3, 1 / 3], [0, 0, 1, 0]])
    assert_same(gradient(lambda x: mg.min(x, 0), x), [[0.5, 0, 0, 0], [0.5, 1, 1, 1]])
    assert_same(gradients(mg.maximum, [1.0, 2], [1.0, 3]), [[0.5, 0], [0.5, 1]])
    assert_same(gradients(mg.minimum, [1.0, 2], [1.0, 3]), [[0.5, 1], [0.5, 0]])


def test_max_pool2d_gives_a_tie_to_the_first():
    found = gradient(lambda x: mg.max_pool2d(x, 2), [[[0.0, 1, 2, 2], [1, 1, 2, 2]]])
    assert_same(found, [[[0.0, 1, 1, 0], [0, 0, 0, 0]]])


def test_max_pool2d_gives_no_gradient_to_its_padding():
    found = gradient(lambda x: mg.max_pool2d(x, 2, padding=1), np.full((1, 2, 2), -np.inf))
    assert_same(found, np.ones((1, 2, 2)))


@pytest.mark.parametrize("f", [mg.relu, mg.abs, mg.norm, mg.std, lambda x: mg.relu_mul(x, 2)])
def test_the_gradient_at_a_kink_is_0(f):
    assert_same(gradient(f, np.zeros(3)), np.zeros(3))


def test_equal_values_have_no_spread_although_their_mean_is_rounded():
    x = np.full(3, 0.1)
    assert mg.std(x) == mg.var(x) == 0
    assert_same(gradient(mg.std, x), np.zeros(3))


def test_clamp_passes_gradient_at_its_bounds():
    found = gradients(mg.clamp, [-2.0, -1, 0, 1, 2], -1.0, 1.0)
    assert_same(found[0], [0.0, 1, 1, 1, 0])
    assert found[1:] == [1, 1]


def test_the_shares_of_clamp_add_up_to_1_at_every_tie():
    x, low, high = np.indices((3, 3, 3), float)
    assert_same(sum(gradients(mg.clamp, x, low, high)), np.ones((3, 3, 3)))


@pytest.mark.parametrize("f", [mg.sign, mg.floor, mg.ceil, mg.round, mg.trunc])
def test_a_staircase_has_gradient_0_on_its_steps_too(f):
    assert_same(gradient(f, [-1, 0, 0.5, 1]), np.zeros(4))


def test_round_goes_half_to_even():
    assert_same(mg.round(np.array([-1.5, 0.5, 1.5, 2.5])), [-2.0, 0, 2, 2])


def test_a_polynomial_has_its_coefficients_as_derivatives_at_0():
    def f(x):
        return (x ** [0.0, 1.0, 2.0]).sum()

    assert (mg.grad(f)(0.0), mg.grad(mg.grad(f))(0.0)) == (1, 2)
    assert mg.grad(mg.grad(mg.grad(f)))(0.0) == 0


def test_a_power_of_0_does_not_change_with_its_exponent():
    assert_same(gradient(lambda y: 0.0**y, [0.0, 0.5, 2]), np.zeros(3))


def test_nan_sorts_as_the_largest_value():
    x = np.array([3, NAN, -1, np.inf])
    assert_same(mg.sort(x), [-1, 3, np.inf, NAN])
    assert_same(mg.topk(x, 2)[1], [1, 3])
    assert mg.searchsorted(np.array([1, 2, NAN, NAN]), 1.5) == 1


def test_unique_merges_nans():
    assert_same(mg.unique(np.array([2, NAN, 1, NAN, 2])), [1, 2, NAN])


def test_searchsorted_compares_signed_and_unsigned_integers_exactly():
    sequence = np.array([0, 2**60, 2**60 + 1, 2**64 - 1], np.uint64)
    assert_same(mg.searchsorted(sequence, [-1, 2**60 + 1, 2**60 + 2]), [0, 2, 3])


def test_the_top_0_values_are_empty_and_have_gradient_0():
    x = np.array([[4.0, 1, 6]])
    assert mg.topk(x, 0)[0].shape == (1, 0)
    assert_same(gradient(lambda x: mg.topk(x, 0)[0], x), np.zeros((1, 3)))


def test_logsumexp_over_no_axes_returns_the_values():
    x = np.array([-np.inf, -1e4, 0.1, 1e4])
    assert_same(mg.logsumexp(x, ()), x)


def test_every_part_of_a_split_gets_its_own_gradient():
    found = gradient(lambda x: sum(i * p.sum() for i, p in enumerate(mg.split(x, 3))), np.ones(6))
    assert_same(found, [0.0, 0, 1, 1, 2, 2])


def test_a_loss_names_both_shapes_rather_than_broadcast_them():
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4,\)"):
        mg.mse_loss(np.ones((4, 1)), np.ones(4))


@pytest.mark.parametrize("loss", [mg.cross_entropy, mg.nll_loss])
def test_an_ignored_sample_gets_no_gradient_even_if_it_is_nan(loss):
    scores = np.array([[0, 1], [NAN, np.inf]])
    with np.errstate(invalid="ignore"):
        assert_same(gradient(lambda x: loss(x, [0, -100]), scores)[1], [0.0, 0])
    assert np.isnan(loss(np.ones((1, 2)), [-100]))
    assert_same(gradient(lambda x: loss(x, [-100]), np.ones((1, 2))), np.zeros((1, 2)))


@pytest.mark.parametrize("loss", [mg.cross_entropy, mg.nll_loss])
def test_an_ignore_index_of_none_ignores_nothing_under_any_transform(loss):
    scores, labels = np.arange(12.0).reshape(2, 2, 3), np.array([[0, 2], [1, 1]])
    slope = mg.grad(lambda x, y: loss(x, y, ignore_index=None))
    expected = [mg.grad(loss)(x, y) for x, y in zip(scores, labels, strict=True)]
    assert_close(mg.vmap(slope)(scores, labels), np.array(expected))
    assert_close(mg.compile(slope)(scores[0], labels[0]), expected[0])
    with pytest.raises(IndexError, match="label -100"):
        slope(scores[0], [0, -100])


def test_dropout_zeroes_about_p_and_its_gradient_has_the_same_mask():
    x = mg.Variable(np.ones(10_000))
    out = mg.dropout(x, 0.2)
    out.sum().backward()
    assert set(out.data.tolist()) == {0, 1.25}
    assert abs(np.mean(out.data == 0) - 0.2) < 0.02  # five standard deviations
    assert_same(x.grad, out.data)


def test_batch_norm_moves_the_running_statistics_with_the_unbiased_variance():
    mean, variance = np.ones(1), np.ones(1)
    mg.batch_norm(mg.Variable([[1.0], [5.0]]), mean, variance, training=True, momentum=0.25)
    assert (mean, variance) == (1.5, 2.75)


@pytest.mark.parametrize(
    ("variance", "error"),
    [([1.0], TypeError), (np.ones(1, int), TypeError), (np.broadcast_to(1.0, 1), ValueError)],
)
def test_batch_norm_refuses_a_statistic_that_it_cannot_update_and_changes_nothing(variance, error):
    mean = np.zeros(1)
    with pytest.raises(error, match="batch_norm: running_var"):
        mg.batch_norm(np.array([[1.0], [5.0]]), mean, variance, training=True)
    assert mean == 0


@pytest.mark.parametrize(
    "f",
    [
        lambda x, s: mg.cross_entropy(x, [0, 1], weight=s * np.ones(2)),
        lambda x, s: mg.cross_entropy(x, np.eye(2), weight=s * np.ones(2)),
        lambda x, s: mg.nll_loss(x, [0, 1], weight=s * np.ones(2)),
        lambda x, s: mg.var(x, ddof=s),
    ],
)
def test_a_tracked_setting_is_refused_rather_than_left_without_its_gradient(f):
    with pytest.raises((TypeError, RuntimeError), match="tracked"):
        gradients(f, [[1.0, -2], [3, 5]], 0.5)


def test_equal_values_normalise_to_0_however_large_they_are():
    x = np.full((3, 3), 1e6 + 0.1, np.float32)
    assert_same(mg.layer_norm(x, 3), 0 * x)
    assert_same(mg.batch_norm(x, None, None, training=True), 0 * x)
