import numpy as np
import pytest

from minigrad.kernels import scatter


@pytest.mark.parametrize("count", [0, 1, 7, 3000])
@pytest.mark.parametrize("stride", [1, 1024, 65_536])
@pytest.mark.parametrize("skew", [1, 8])
def test_rows_that_repeat_or_share_a_hash_are_all_added(count, stride, skew):
    rng, height = np.random.default_rng(count), 300_000
    index = (rng.random(count) ** skew * (height // stride)).astype(np.intp) * stride
    rows = rng.integers(-9, 9, (count, 2)).astype(float)
    found, expected = np.ones((2, height, 2))
    scatter.add_rows(found, index, rows, -0.5)
    np.add.at(expected, index, -0.5 * rows)
    np.testing.assert_array_equal(found, expected)


def test_an_infinite_term_reaches_its_own_row_alone():
    index, rows = np.array([*range(600), 5, 65_536 + 7]), np.ones((602, 64), np.float32)
    rows[[5, 7]] = np.inf
    found, expected = np.zeros((2, 70_000, 64), np.float32)
    scatter.add_rows(found, index, rows, 2)
    np.add.at(expected, index, 2 * rows)
    np.testing.assert_array_equal(found, expected)
