from collections import UserList

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import minigrad as mg
from minigrad.data import batches


def order(epoch):
    return np.concatenate([x for (x,) in epoch]).tolist()


def test_each_row_comes_once_with_its_partner():
    x = np.arange(10)
    epoch = list(batches(x, -x[:, None], batch_size=4))
    assert sorted(np.concatenate([a for a, _ in epoch])) == list(x)
    for a, b in epoch:
        assert_array_equal(b[:, 0], -a)


@pytest.mark.parametrize(
    ("rows", "drop_last", "sizes"),
    [(10, False, [4, 4, 2]), (10, True, [4, 4]), (8, False, [4, 4]), (3, True, []), (0, False, [])],
)
def test_sizes(rows, drop_last, sizes):
    epoch = batches(np.zeros(rows), batch_size=4, drop_last=drop_last)
    assert [len(x) for (x,) in epoch] == sizes
    assert len(epoch) == len(sizes)


def test_each_loop_shuffles_anew_and_the_seed_repeats_it():
    epoch = batches(range(20), batch_size=3)
    mg.seed(1)
    first, second = order(epoch), order(epoch)
    mg.seed(1)
    assert order(epoch) == first != second


def test_unshuffled_batches_are_in_order_and_are_copies():
    data = np.arange(5)
    for (x,) in batches(data, batch_size=2, shuffle=False):
        x[:] = 0
    assert order(batches(data, batch_size=2, shuffle=False)) == [0, 1, 2, 3, 4]


def test_gradients_flow_through_batches_of_a_variable():
    x = mg.Variable([1.0, 2.0, 3.0])
    sum((part**2).sum() for (part,) in batches(x, batch_size=2)).backward()
    assert_array_equal(x.grad, [2, 4, 6])


@pytest.mark.parametrize(
    ("arrays", "size", "error", "message"),
    [
        (([1, 2], [1]), 1, ValueError, r"\[\(2,\), \(1,\)\]"),
        ((), 1, ValueError, "equally many rows"),
        ((3,), 1, ValueError, "equally many rows"),
        (([1],), 0, ValueError, "at least 1"),
        (([1],), 2.0, TypeError, "integer"),
    ],
)
def test_bad_arguments_fail_at_the_call(arrays, size, error, message):
    with pytest.raises(error, match=message):
        batches(*arrays, batch_size=size)


def test_a_field_that_only_some_items_have_is_not_dropped():
    items = UserList([{"x": 1, "y": None}, {"x": 2, "y": 3}])
    with pytest.raises(ValueError, match="not nested alike"):
        list(batches(items, batch_size=2, shuffle=False))


def test_a_table_is_read_by_position_and_not_by_label():
    column = UserList(["a", "b"])
    column.iloc = ["b", "a"]  # as in pandas, after sorting
    assert list(batches(column, batch_size=2, shuffle=False, collate=list)) == [["b", "a"]]


def test_pairs_of_an_example_and_its_label():
    ((x, labels),) = batches(list(zip(np.eye(2), [7, 8], strict=True)), batch_size=2, shuffle=False)
    assert (x.tolist(), labels.tolist()) == ([[1, 0], [0, 1]], [7, 8])


def test_ragged_pairs_go_to_collate_as_they_are():
    items = [([[1, 2], [3]], 0), ([[4]], 1)]
    assert list(batches(items, batch_size=2, shuffle=False, collate=list)) == [items]


def test_rows_of_a_sparse_matrix():
    for x, labels in batches(sparse.coo_array(np.eye(5)), np.arange(5), batch_size=2):
        assert_array_equal(x.toarray().argmax(1), labels)
