"""A view that has been changed alone, or one of a temporary, acts as an array of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import Variable, nn, optim


def stepped(view):
    (-view.requires_grad_().sum()).backward()
    optim.SGD([view], lr=1).step()


def loaded(view):
    module = nn.Module()
    module.register_buffer("held", view)
    module.load_state_dict({"held": np.ones((2, 2))})


def written_to(view):
    view.data[:] = 1


@pytest.mark.parametrize("set_to_ones", [stepped, loaded, written_to])
def test_a_change_in_place_starts_from_the_values_that_a_view_shows(set_to_ones):
    base = mg.zeros(4)
    view = base.view(2, 2)
    set_to_ones(view)
    with mg.no_grad():
        base[0] = 7
        view *= 0.5
        view[1, 1] = 3
    assert view.tolist() == [[0.5, 0.5], [0.5, 3]]
    assert base.tolist() == [7, 0, 0, 0]


def test_a_view_that_was_only_looked_at_still_writes_through_and_follows():
    base = mg.zeros(2, 2)
    row = base[0]
    assert row.data.tolist() == [0, 0]
    row += 1
    base[0, 1] = 5
    row *= 2
    assert base.tolist() == [[2, 10], [0, 0]]


def test_a_view_that_is_a_leaf_keeps_its_gradient():
    base = mg.ones(4)
    leaf = base.view(2, 2).requires_grad_()
    leaf[0] *= 3
    leaf.sum().backward()
    assert leaf.grad.tolist() == [[3, 3], [1, 1]]


def test_assigning_a_row_back_assigns_what_it_shows():
    w = nn.Parameter(np.ones((2, 2)))
    saved = w[0]
    stepped(w)
    with mg.no_grad():
        w[0] = saved
    assert w.tolist() == [[1, 1], [2, 2]]


def test_assigning_a_row_back_unchanged_keeps_its_gradient():
    w = Variable(np.ones((2, 2)))
    row = (result := w * 1)[0]
    with mg.no_grad():
        result[0] = row
    result.sum().backward()
    assert w.grad.tolist() == [[1, 1], [1, 1]]


def test_a_hook_on_a_layers_output_outlasts_a_change_in_place():
    layer = nn.Conv1d(1, 1, 1)
    out = layer(np.ones((1, 1, 2)))
    out.register_hook(lambda g: -g)
    out += 1
    out.sum().backward()
    assert layer.bias.grad == -2


FRESH = {
    "Conv1d": nn.Conv1d(2, 2, 1),
    "ConvTranspose1d": nn.ConvTranspose1d(2, 2, 2),
    "unbatched Conv2d": nn.Conv2d(3, 2, 1),
    "AvgPool1d": nn.AvgPool1d(2),
    "InstanceNorm2d": nn.InstanceNorm2d(3),
    "GRU": lambda x, layer=nn.GRU(4, 2, batch_first=True): layer(x)[0],  # noqa: B008
    "cov": lambda x: np.cov(x[0]),
    "gradient": lambda x: np.gradient(x)[0],
}
POINT = np.random.default_rng(0).normal(size=(3, 2, 4)).astype(np.float32)


@pytest.mark.parametrize("f", FRESH.values(), ids=FRESH)
def test_a_layers_output_can_be_assigned_to(f):
    out = f(x := Variable(POINT))
    out[0] = 0
    assert_allclose(mg.gradients((out**2).sum(), x), mg.gradients((f(x)[1:] ** 2).sum(), x), 1e-5)


def test_an_activation_in_place_writes_through_a_view():
    h = Variable(POINT) * 1
    nn.functional.relu(h.view(3, -1), inplace=True)
    assert_allclose(h.data, np.maximum(POINT, 0))


def test_views_of_a_temporary_still_see_one_another():
    whole = mg.zeros(4)
    first, square = whole[:2], whole.view(2, 2)
    del whole
    first += 1
    assert square.tolist() == [[1, 1], [0, 0]]


def test_contiguous_copies_what_is_out_of_order():
    x = Variable(np.ones((2, 3))) * 1
    assert x.contiguous() is x
    y = x.t().contiguous()
    y *= 5
    assert x.sum().item() == 6


@pytest.mark.parametrize(
    "turn", [np.flipud, np.fliplr, np.rot90, lambda a: np.rollaxis(a, 2), np.block]
)
def test_numpys_turns_are_views_where_numpys_are(turn):
    def f(x):
        y = x * 1
        turn(y)[0] = 0
        return y.sum()

    x = np.arange(1.0, 25).reshape(2, 3, 4)
    value, slope = mg.value_and_grad(f)(x)
    assert value == f(x) == (slope * x).sum()


def test_chunks_of_an_array_do_not_follow_it():
    w, array = Variable([1.0, 1.0]), np.array([1.0, 2.0, 3.0, 4.0])
    loss = (w * mg.chunk(array, 2)[0]).sum()
    array[:] = 0
    loss.backward()
    assert w.grad.tolist() == [1, 2]


def differences(f, batch, step):
    """The slopes of `f` at each example, from NumPy alone."""
    moves = step * np.eye(batch[0].size).reshape(-1, *batch.shape[1:])
    rises = [[f(x + d) - f(x - d) for d in moves] for x in batch]
    return np.reshape(rises, batch.shape) / (2 * step)


def scale_the_pivots_row(h, i):
    row = h[i]
    row /= row[0] * 1


def assign_through_a_row(h, i):
    h[i][1] = h[0, 0] ** 2


def change_the_base_of_a_column(h, i):
    column = h[:, i]
    h[:, 0] *= 3
    h[1] = column * column


def move_the_index_on(h, i):
    row = h[i]
    i += 1
    h *= h
    row += 1


def update_the_row_in_one_statement(h, i):
    h[i] *= h[0] * 1
    h[..., i] += 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "change",
    [
        scale_the_pivots_row,
        assign_through_a_row,
        change_the_base_of_a_column,
        move_the_index_on,
        update_the_row_in_one_statement,
    ],
)
def test_a_computed_integer_gives_a_view_as_it_does_in_numpy(change):
    def f(x):
        h = x * 2
        change(h, np.argmax(x[:, 0]))
        return (h * np.arange(9).reshape(3, 3)).sum()

    batch = np.random.default_rng(0).uniform(1, 2, (4, 3, 3)) + np.eye(4, 3)[..., None]
    slopes = differences(f, batch, 1e-6)
    compiled = mg.compile(mg.grad(f))
    for x, slope in zip(batch, slopes, strict=True):
        for found in (mg.grad(f)(x), compiled(x)):
            np.testing.assert_allclose(found, slope, atol=1e-6)
        np.testing.assert_allclose(mg.jvp(f, x, x)[1], (slope * x).sum(), atol=1e-5)
    np.testing.assert_allclose(mg.vmap(f)(batch), list(map(f, batch)))
    np.testing.assert_allclose(mg.vmap(mg.grad(f))(batch), slopes, atol=1e-6)


def test_elsewhere_a_computed_integer_gives_a_copy():
    table = nn.Parameter(np.eye(2))

    def shifted(scores):
        row = table[scores.argmax()]
        row += scores
        return row.sum()

    assert mg.grad(lambda x: shifted(x).detach() * x.sum())(np.arange(2.0)).tolist() == [2, 2]
    with mg.no_grad():
        shifted(scores := Variable([0.0, 1.0]))
        with pytest.warns(mg.GradientWarning, match="is lost"):
            table[scores.argmax()][0] = 5
    assert table.tolist() == [[1, 0], [0, 1]]


def test_a_mapped_row_that_outlives_vmap_is_no_view():
    table, rows = Variable(np.eye(2), requires_grad=False), []
    mg.vmap(lambda i: rows.append(table[i]) or rows[0])(np.arange(2))
    table += 1
    assert table.tolist() == [[2, 1], [1, 2]]


def test_a_slice_stays_where_its_bounds_were():
    x, start = Variable(np.arange(4.0), requires_grad=False), Variable(0)
    window = x[start : start + 2]
    start += 1
    x *= 2
    assert window.tolist() == [0, 2]


def zero_a_products_diagonal(x):
    y = np.array([[1.0, 2], [3, 4]]) @ x
    y.ravel()[::3] = 0
    return y


def scale_a_reshaped_scalar(x):
    total = x.sum()
    column = np.atleast_1d(total)
    column *= 10
    return total + column


def add_to_a_choice_with_no_axes(x):
    choice = np.where(x[0, 0] > 0, x.trace(), x[1, 1].clip(-0.5, 0.5))
    alias, column = choice, choice.reshape(1)
    alias *= 2
    column += x[0, 1]
    return choice


def scale_one_element_as_an_array(x):
    y = x[0] * 1
    best = y[..., y.argmax()]
    best *= 10
    return y


def scale_an_einsum_that_moves_nothing(x):
    y = x[0] * 1
    same = np.einsum("i->i", y)
    same *= 10
    return y


def assign_at_true(x):
    y = x * 1
    head = y[:1]
    y[True] = 10 * x
    return head


def swap_in_the_pivots_row(x):
    y, pivot = x * 1, x[:, 0].argmax()
    y[[0, pivot]] = y[[pivot, 0]]
    return y * x[:, [pivot, 1]]


@pytest.mark.parametrize(
    "change",
    [
        zero_a_products_diagonal,
        scale_a_reshaped_scalar,
        add_to_a_choice_with_no_axes,
        scale_one_element_as_an_array,
        scale_an_einsum_that_moves_nothing,
        assign_at_true,
        swap_in_the_pivots_row,
    ],
)
def test_a_change_reaches_what_it_would_in_numpy(change):
    def f(x):
        return np.sin(change(x) * np.array([1, 2])).sum()

    batch = np.random.default_rng(1).normal(size=(6, 2, 2))
    slopes = differences(f, batch, 1e-7)
    compiled = mg.compile(mg.grad(f))
    for slope in (mg.grad(f), compiled):
        assert_allclose(list(map(slope, batch)), slopes, atol=1e-6)
    assert_allclose(mg.vmap(mg.grad(f))(batch), slopes, atol=1e-6)
