"""Whatever changes between forward and backward, the gradient is that of the forward values."""

import array

import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable


def subtract_from_data(w):
    w.data -= 1


def replace_data(w):
    w.data = np.zeros(2)


def write_to_data(w):
    np.add.at(w.data, [0], 5)


@mg.no_grad()
def subtract_in_place(w):
    w -= 1


@mg.no_grad()
def assign(w):
    w[0] -= 9


def write_to_relatives(w):
    w.detach().data[:] = 0
    w.reshape(2, 1).data[:] = 0
    np.asarray(w.detach())[:] = 0
    assert w.data.tolist() == [2, 5]
    w.data[0] = 0


@pytest.mark.parametrize("look_first", [False, True])
@pytest.mark.parametrize("view", [lambda w: w, lambda w: w.reshape(1, 2).T, lambda w: w[::-1]])
@pytest.mark.parametrize(
    "change",
    [
        subtract_from_data,
        replace_data,
        write_to_data,
        subtract_in_place,
        assign,
        write_to_relatives,
    ],
)
def test_changing_a_leaf(change, view, look_first):
    w = Variable([2.0, 5.0])
    alias = w.data if look_first else None
    y = (view(w) ** 2).sum()
    change(w)
    assert w.data.tolist() != [2, 5]
    y.backward()
    assert w.grad.tolist() == [4, 10]
    assert w.is_leaf
    del alias


@pytest.mark.parametrize("alias_of", [lambda a: a, lambda a: a[::1], memoryview])
@pytest.mark.parametrize("view", [lambda w: w, lambda w: w.reshape(1, 2), mg.squeeze])
def test_changing_a_leaf_through_an_older_alias(alias_of, view):
    w = Variable([2.0, 5.0])
    alias = alias_of(w.data)
    y = (view(w) ** 2).sum()
    alias[0] = 100.0
    y.backward()
    assert (w.grad.tolist(), w.data.tolist()) == ([4, 10], [100, 5])


def test_arrays_that_are_handed_in_are_copied():
    first, second = np.array([2.0]), np.array([3.0])
    w = Variable(first)
    first[0] = 0
    assert w.item() == 2
    w.data = second
    second[0] = 0
    assert w.item() == 3


def test_changing_a_result_that_its_rule_needs():
    x = Variable([0.0])
    y = mg.exp(x)
    y.data[:] = 7
    y.sum().backward()
    assert x.grad == 1


@pytest.mark.parametrize("make", [np.array, list, lambda v: array.array("d", v)])
def test_changing_a_plain_operand(make):
    x, c = Variable([1.0, 1.0]), make([2.0, 5.0])
    y = (x * c).sum()
    c[0] = 9.0
    y.backward()
    assert x.grad.tolist() == [2, 5]


@pytest.mark.parametrize("make", [np.array, list, Variable, lambda v: array.array("q", v)])
@pytest.mark.parametrize(
    "read", [lambda x, i: x[i], lambda x, i: x[..., i], lambda x, i: mg.gather(x, 0, i), mg.take]
)
def test_changing_an_index(make, read):
    x, index = Variable([1.0, 1.0]), make([0, 0])
    y = read(x, index).sum()
    index[0] = 1
    y.backward()
    index[1] = 1
    assert x.grad.tolist() == [2, 0]


def test_assignment_is_recorded_and_shows_in_views_but_not_in_earlier_results():
    x, v = Variable([1.0, 2.0, 3.0]), Variable(4.0)
    h = x * 2
    before, view = h * h, h[:2]
    h[0] = v * v
    h[1] += v
    assert (h.data.tolist(), view.data.tolist()) == ([16, 8, 6], [16, 8])
    (h.sum() + before.sum()).backward()
    assert (x.grad.tolist(), v.grad) == ([8, 18, 26], 9)


def test_assigning_to_a_leaf_or_a_constant():
    v, leaf = Variable(3.0), Variable([1.0, 2.0])
    constant = Variable(np.zeros(2, np.float32), requires_grad=False)
    leaf[0] = constant[1] = v
    (leaf * constant + leaf).sum().backward()
    assert (v.grad, leaf.grad.tolist(), constant.dtype) == (3, [0, 4], np.float32)


def test_overwriting_all_of_a_leaf_while_recording_warns():
    w = Variable(np.zeros(2))
    with pytest.warns(UserWarning, match="no_grad"):
        w[:] = [1.0, 2.0]


def shift_a_slice(h, _):
    h[1:] += 1


def scale_a_column_of_a_slice(h, _):
    column = h[1:].T[0]
    column *= 3


def scale_an_earlier_view(_, row):
    row *= 3


def scale_by_a_tracked_row(h, row):
    h[1:] *= row


def shift_an_element(h, _):
    h[1, 0] += 1


def scale_by_a_mask(h, _):
    h[np.array([[False, True], [True, False]])] *= 3


def scale_repeated_rows(h, row):
    h[[1, 1]] *= row


def scale_at_a_computed_place(h, row):
    h[1, row.argmax()] *= 3


def move_a_changed_copy(h, _):
    part = h[[0]]
    part += 1
    h[[1]] = part


def put_back_a_copy_that_was_overwritten(h, _):
    part = h[rows := [0]]
    part += 1
    part[...] = 5
    h[rows] = part


@pytest.mark.parametrize(
    ("change", "values", "slopes"),
    [
        (shift_an_element, [2, 4, 7, 8], [2, 2, 2, 2]),
        (scale_by_a_mask, [2, 12, 18, 8], [2, 6, 6, 2]),
        (scale_repeated_rows, [2, 4, 12, 32], [2, 2, 4, 8]),
        (scale_at_a_computed_place, [2, 4, 6, 24], [2, 2, 2, 6]),
        (move_a_changed_copy, [2, 4, 3, 5], [2, 2, 0, 0]),
        (put_back_a_copy_that_was_overwritten, [5, 5, 6, 8], [0, 0, 2, 2]),
        (shift_a_slice, [2, 4, 7, 9], [2, 2, 2, 2]),
        (scale_a_column_of_a_slice, [2, 4, 18, 8], [2, 2, 6, 2]),
        (scale_an_earlier_view, [6, 12, 6, 8], [6, 6, 2, 2]),
        (scale_by_a_tracked_row, [2, 4, 12, 32], [2, 2, 4, 8]),
    ],
)
def test_a_result_updated_in_part_under_no_grad_keeps_its_gradient(change, values, slopes):
    def f(x):
        h = 2 * x
        row = h[0]
        with mg.no_grad():
            change(h, row)
        return h

    x = Variable([[1.0, 2.0], [3.0, 4.0]])
    (h := f(x)).sum().backward()
    assert h.data.ravel().tolist() == values
    assert x.grad.ravel().tolist() == slopes
    assert mg.jvp(f, x.data, np.ones((2, 2)))[1].ravel().tolist() == slopes
    assert mg.vmap(mg.grad(lambda x: f(x).sum()))(x.data[None]).ravel().tolist() == slopes
    compiled = mg.compile(mg.grad(lambda x: f(x).sum()))
    for _ in range(3):
        assert compiled(x.data).ravel().tolist() == slopes


def test_assigning_through_a_view_under_no_grad_spares_the_rest_of_it():
    def f(x):
        h = 2 * x
        with mg.no_grad():
            h[1][0] = 7
        return h.sum()

    assert mg.grad(f)(np.ones((2, 2))).tolist() == [[2, 2], [0, 2]]


def test_what_is_overwritten_under_no_grad_gets_no_gradient():
    x = Variable([1.0, 2.0])
    h = x * 2
    with mg.no_grad():
        h[0] = x[1]
    h.sum().backward()
    assert x.grad.tolist() == [0, 2]


@pytest.mark.parametrize(
    "view", [lambda x: x[0], lambda x: x[:1], lambda x: x.T, lambda x: x.ravel()]
)
def test_assigning_to_a_slice_is_refused(view):
    x = Variable(np.zeros((2, 2)))
    with pytest.raises(RuntimeError, match=r"x\[i, j\] = v"):
        view(x)[0] = 1
    own = view(x).copy()
    own[0] = 1
    assert own.data.any()
    assert not x.data.any()


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda x: x.__setitem__([0, 5], 1), IndexError),
        (lambda x: x.__setitem__(slice(None), [1, 2, 3]), ValueError),
        (lambda x: x.__setitem__(0, 0.5), TypeError),
        (lambda x: x.__setitem__(0, Variable(1.0)), TypeError),
        (lambda x: x.__iadd__(np.ones((2, 2), int)), ValueError),
        (lambda x: setattr(x, "data", [1, 2, 3]), ValueError),
        (lambda x: setattr(x, "data", [0.5, 1]), TypeError),
    ],
)
def test_a_refused_change_changes_nothing(change, error):
    x = Variable([7, 8])
    with pytest.raises(error):
        change(x)
    assert x.data.tolist() == [7, 8]


def test_augmented_assignment_while_recording():
    x = Variable(3.0)
    total = start = Variable(0.0)
    for _ in range(3):
        total += x * x
    total *= 2
    total.backward()
    assert (total.item(), start.item(), x.grad) == (54, 0, 36)
    with pytest.raises(RuntimeError, match="no_grad"):
        x -= 0.1 * x.grad


def test_gradients_are_for_the_version_that_the_result_used():
    x = Variable([1.0, 2.0])
    h = x * 2
    before = (h * h).sum()
    h += 1
    h[0] = 0
    assert list(mg.gradients(before, h)) == [4, 8]
    assert list(mg.gradients((h * h).sum(), h)) == [0, 10]
    x.requires_grad = False
    x[0] = before
    assert list(mg.gradients((x * x).sum(), x)) == [40, 4]


def test_changing_an_object_that_a_rule_keeps():
    apply = mg.Op(lambda x, polynomial: polynomial(x))
    apply.backward(x=lambda g, x, polynomial: g * polynomial.deriv()(x))
    x, square = Variable(3.0), np.polynomial.Polynomial([0, 0, 1.0])
    y = apply(x, square)
    square.coef[:] = 5
    y.backward()
    assert x.grad == 6
