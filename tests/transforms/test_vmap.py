import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import minigrad as mg
from minigrad import Variable, nn

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 3, 5))


def looped(f, *batches):
    return np.stack([np.asarray(f(*example)) for example in zip(*batches, strict=True)])


def test_nests_axes_and_keywords():
    def f(p, shift, *, scale):
        return {"y": p["a"] * p["b"][0] * scale + shift, "same": shift}

    mapped = mg.vmap(f, ({"a": -1, "b": [None]}, None), {"y": 1, "same": None})
    found = mapped({"a": X, "b": [X[..., 0]]}, 1.5, scale=2)
    assert_allclose(found["y"], np.moveaxis(X * X[..., :1] * 2 + 1.5, -1, 1))
    assert found["same"] == 1.5
    assert mg.vmap(lambda x: 7.0)(X).tolist() == [7] * 4


def test_plain_in_plain_out_and_variables_stay_on_the_tape():
    assert type(mg.vmap(mg.sin)(X)) is np.ndarray
    x = Variable(X)
    mg.vmap(lambda row: (row**2).sum(), 1)(x).sum().backward()
    assert_allclose(x.grad, 2 * X)
    layer = nn.Linear(5, 2)
    out = mg.vmap(layer)(X)
    assert (out.dtype, out.requires_grad) == (np.float32, True)


def test_nested_maps_do_not_mix():
    a, b = X[0, 0], X[1, :, 0]
    assert_allclose(mg.vmap(lambda p: mg.vmap(lambda q: p * q)(b))(a), np.outer(a, b))
    inner = mg.vmap(lambda w, x: mg.grad(lambda w: mg.sin(w * x))(w), (None, 0))
    assert_allclose(mg.vmap(inner, (0, None))(a, b), b * np.cos(np.outer(a, b)))


KEYS = [
    lambda i, j: i,
    lambda i, j: (i, j),
    lambda i, j: (slice(None), j),
    lambda i, j: (i[0], None, ..., j[1]),
    lambda i, j: (i[:, None], slice(1, None), j),
    lambda i, j: ([0, 2], j, -1),
    lambda i, j: (np.array([True, False, True]), j),
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("axis", [0, None])
def test_mapped_indices_read_and_write(key, axis):
    cubes = RANDOM.normal(size=(4, 3, 3, 3))
    i, j = RANDOM.integers(-3, 3, (2, 4, 2))

    def f(x, i, j):
        y = x * 2
        y[key(j, i)] = y[key(j, i)] + 1
        return y[key(i, j)]

    given = cubes if axis == 0 else cubes[0]
    expected = looped(f, np.broadcast_to(given, cubes.shape), i, j)
    assert_allclose(mg.vmap(f, (axis, 0, 0))(given, i, j), expected)


@pytest.mark.parametrize(
    "read",
    [
        lambda x, i: x[i],
        lambda x, i: x[i, 0],
        lambda x, i: mg.take(x, i, 0),
        lambda x, i: mg.embedding(i, x),
        lambda x, i: mg.gather_nd(x, i[None]),
        lambda x, i: mg.select_add(x, 0, i[None], 1),
        lambda x, i: mg.cross_entropy(x[:, 0], i),
    ],
)
def test_an_index_cannot_reach_into_the_next_example(read):
    with pytest.raises(IndexError, match="3 is out of range"):
        mg.vmap(read)(X, [3, 0, 0, 0])


def test_assignment_by_a_mapped_mask_and_into_an_unmapped_value():
    def f(x):
        total = Variable(np.zeros(5), requires_grad=False)
        x[x < 0] = 0
        for row in x:
            total += row
        return total

    before = X.copy()
    assert_allclose(mg.vmap(f)(X), np.maximum(X, 0).sum(1))
    assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, "mg.where"),
        (lambda x: x.sum().item(), r"\.item\(\)"),
        (lambda x: x.data, r"\.data"),
        (lambda x: X[x.argmax() % 2], "mg.take"),
        (special.k0, "mg.Op"),
        (lambda x: x[x > 0], "different shapes"),
        (lambda x: (x * Variable(1.0)).sum().backward(), "mg.grad"),
    ],
)
def test_what_has_no_one_answer_is_a_clear_error(f, words):
    with pytest.raises((RuntimeError, ValueError), match=words):
        mg.vmap(f)(X)


@pytest.mark.parametrize(
    ("axes", "args", "words"),
    [
        (0, (X, X[0]), r"sizes \[4, 3\]"),
        (None, (X, X), "missing"),
        ((0,), (X, X), "not nested like"),
        (3, (X, X), "no axis 3"),
        (0, (X, 1.0), "in_axes=None"),
    ],
)
def test_bad_axes(axes, args, words):
    with pytest.raises(ValueError, match=words):
        mg.vmap(mg.add, axes)(*args)


def test_a_mapped_value_cannot_escape():
    kept, outside = [], Variable(np.zeros((3, 5)), requires_grad=False)
    mg.vmap(lambda x: kept.append(x) or x)(X)
    with pytest.raises(RuntimeError, match="outlived"):
        kept[0] + 1
    with pytest.raises(RuntimeError, match="all examples share"):
        mg.vmap(outside.__iadd__)(X)
    assert not outside.data.any()


def test_each_example_gets_its_own_dropout_mask():
    masks = mg.vmap(lambda _: mg.vmap(lambda _: mg.dropout(np.ones(64)))(np.arange(3)))(X)
    assert len(np.unique(masks.reshape(12, 64), axis=0)) == 12


def test_a_training_batch_norm_is_refused_with_its_statistics_untouched():
    norm = nn.BatchNorm1d(5)
    before = norm.state_dict()
    with pytest.raises(RuntimeError, match="eval"):
        mg.vmap(norm)(X)
    np.testing.assert_equal(norm.state_dict(), before)
    with mg.no_grad():
        assert_allclose(mg.vmap(norm.eval())(X), looped(norm, X), rtol=1e-6)


def test_users_ops_are_looped_even_if_their_rules_need_plain_arrays():
    bessel = mg.Op(lambda x: special.j0(x).sum())
    bessel.backward(x=lambda g, x: -g * special.j1(x))
    assert_allclose(mg.vmap(mg.grad(bessel))(X), -special.j1(X))
    assert_allclose(mg.grad(lambda x: mg.vmap(bessel)(x).sum())(X), -special.j1(X))
    assert_allclose(mg.jacobian(mg.vmap(bessel))(X).sum(0), -special.j1(X))


def test_masking_holds_for_each_example():
    def f(x):
        return mg.where(x > 0, mg.sqrt(x), 0).sum()

    x = np.array([[0.0, 4.0], [1.0, 0.0]])
    assert mg.vmap(mg.grad(f))(x).tolist() == [[0, 0.25], [0.5, 0]]
    assert mg.grad(lambda x: mg.vmap(f)(x).sum())(x).tolist() == [[0, 0.25], [0.5, 0]]
    assert mg.vmap(mg.hessian(f))(x)[:, 1, 1].tolist() == [-1 / 32, 0]


def test_a_lookup_stays_row_sparse_and_safe_from_later_changes():
    table, index, scale = nn.Embedding(1000, 2), np.array([[1], [7]]), np.array([2.0, 3.0])
    out = mg.vmap(lambda i, s: table(i) * s)(index, scale)
    index[:], scale[:] = 0, 0
    out.sum().backward()
    rows, values = table.weight._slot.value.rows()
    assert (rows.tolist(), values.tolist()) == ([1, 7], [[2, 2], [3, 3]])


def test_gradients_inside_vmap():
    w, x = Variable([1.0, 2.0]), Variable([[1.0, 2.0], [3.0, 4.0]])
    for_w, for_x = mg.vmap(lambda x: mg.gradients((w @ x) ** 2, [w, x]))(x)
    assert for_w.data.tolist() == [[10, 20], [66, 88]]
    assert for_x.data.tolist() == [[10, 20], [22, 44]]
    y = w * w
    assert mg.vmap(lambda g: mg.gradients(y, w, grad=g))(np.eye(2)).tolist() == [[2, 0], [0, 4]]


def test_the_tape_and_the_checks_see_through_it():
    with mg.Tape() as tape:
        mg.vmap(mg.exp)(Variable(X))
    assert [(node.op, node.shape) for node in tape] == [("moveaxis", X.shape), ("exp", X.shape)]
    assert mg.gradcheck(mg.vmap(lambda x: mg.softmax(x @ x.T)), X, order=2)
    with pytest.raises(FloatingPointError), mg.detect_anomaly():
        mg.vmap(mg.grad(mg.sqrt))(np.zeros(2))


def shifted_sum(u):
    out = mg.zeros_like(u)
    out[1:] += u[:-1]
    out[0] += u[2]
    return out


def filled_by_recursion(u):
    out = mg.zeros_like(u)

    def fill(i):
        out[i] = u[i - 1]
        return fill(i - 1) if i else out

    return fill(2)


@pytest.mark.parametrize("f", [shifted_sum, filled_by_recursion])
def test_a_buffer_of_the_functions_own_may_be_written_through_views_and_closures(f):
    assert_array_equal(mg.vmap(f)(X), np.roll(X, 1, axis=1))


def test_a_write_through_a_view_of_an_outside_buffer_is_refused_and_taken_back():
    outside = mg.zeros(2, 3, 5)
    row = outside[0]

    def f(u):
        outside[0] += u
        return u

    with pytest.raises(RuntimeError, match="all examples share"):
        mg.vmap(f)(X)
    assert_array_equal(outside.data, np.zeros((2, 3, 5)))
    assert_array_equal(row.data, np.zeros((3, 5)))


@pytest.mark.parametrize("make", [mg.tensor, mg.from_numpy])
@pytest.mark.parametrize("in_axes", [(None, 0), (0, None)])
def test_a_tensor_made_of_an_example_is_a_copy(make, in_axes):
    def f(w, x):
        y = make(x)
        y *= 2
        return (w * x * y).sum()

    w, x = (X if axis == 0 else X[0] for axis in in_axes)
    assert_allclose(mg.vmap(mg.grad(f), in_axes)(w, x), np.broadcast_to(2 * x * x, X.shape))


def test_a_gradient_hook_sees_each_examples_gradient():
    def f(w):
        h = w * 2
        h.register_hook(lambda g: mg.clamp(g, max=5))
        return h * h

    assert mg.vmap(mg.grad(f))(np.array([1.0, 2.0])).tolist() == [8, 10]
    assert mg.jvp(mg.grad(f), 1.0, 1.0) == (8, 8)


def test_a_hook_may_change_a_gradient_of_no_axes_in_place():
    def double(g):
        g *= 2

    def f(w):
        h = w * 1
        h.register_hook(double)
        return h * h

    assert mg.vmap(mg.grad(f))(np.array([3.0])) == mg.jacobian(f)(3.0) == 12


def test_a_users_op_may_take_shared_arrays_inside_an_object():
    scaled = mg.Op(lambda x, options: x * options["by"])
    scaled.backward(x=lambda g, options: g * options["by"])
    slopes = mg.vmap(mg.grad(lambda x, by: scaled(x, {"by": by}).sum()), (0, None))(X, X[0])
    assert_array_equal(slopes, np.broadcast_to(X[0], X.shape))


def test_a_hook_may_use_a_mapped_value_on_a_gradient_that_is_not():
    def f(x):
        y = x * 1
        y.register_hook(lambda g: g * (y > 0))
        return y @ np.array([1.0, 2.0])

    assert mg.vmap(mg.grad(f))(np.array([[1.0, -1], [-1, 1]])).tolist() == [[1, 0], [0, 2]]


def test_gradients_for_an_example_leaves_out_other_uses_of_its_batch():
    x = Variable([1.0, 2.0, 4.0])
    assert mg.vmap(lambda a: mg.gradients((a * x).sum(), a))(x).tolist() == [7, 7, 7]
    assert mg.vmap(lambda a, b: mg.gradients(a * b, a))(x, 2 * x).tolist() == [2, 4, 8]


@pytest.mark.parametrize("fill", [nn.init.normal_, nn.init.xavier_uniform_, nn.init.orthogonal_])
def test_init_draws_for_each_example(fill):
    assert len(np.unique(mg.vmap(fill)(np.zeros((3, 2, 2)))[:, 0, 0])) == 3


def test_a_users_op_on_no_examples_stays_on_the_tape():
    scaled = mg.Op(lambda x, w: x * w)
    scaled.backward(x=lambda g, w: g * w, w=lambda g, x: g * x)
    w = Variable([1.0, 2.0])
    mg.vmap(lambda x: scaled(x, w))(np.zeros((0, 2))).sum().backward()
    assert_array_equal(w.grad, [0, 0])


def test_a_mapped_element_is_a_number_that_an_update_leaves_alone():
    def f(x, i):
        total = first = x[1, i]
        total += 1
        return first * total

    assert_allclose(mg.vmap(f)(X, [0, 4, 2, 1]), looped(f, X, [0, 4, 2, 1]))


@pytest.mark.parametrize("rows", [False, True])
def test_one_tracked_value_may_be_assigned_wherever_an_examples_mask_says(rows):
    def f(x):
        y = x * x
        y[x[:, 0] > 0 if rows else x > 0] = x.sum(0) if rows else x.sum()
        return mg.sin(y).sum()

    assert_allclose(mg.vmap(mg.grad(f))(X), looped(mg.grad(f), X))
    assert_allclose(mg.grad(lambda x: mg.vmap(f)(x).sum())(X), looped(mg.grad(f), X))


MASKED_KEYS = {
    "x[:, mask]": (lambda x: (slice(None), x[0, :, 0] > 0), (4,)),
    "x[..., mask]": (lambda x: (..., x[0, 0] > 0), ()),
    "x[mask, :]": (lambda x: (x[:, 0, 0] > 0, slice(None)), (3, 4)),
    "x[mask, 1:]": (lambda x: (x[:, 0, 0] > 0, slice(1, None)), ()),
    "x[1, mask]": (lambda x: (1, x[0] > 0), ()),
    "x[-1, mask, ...]": (lambda x: (-1, x[0, :, 0] > 0, ...), (4,)),
    "x[None, mask, ::2]": (lambda x: (None, x[..., 0] > 0, slice(None, None, 2)), ()),
    "x[one flag]": (lambda x: x.sum() > 0, (4,)),
}


@pytest.mark.parametrize("spelling", MASKED_KEYS)
def test_an_examples_mask_may_stand_among_integers_and_slices(spelling):
    key_for, shape = MASKED_KEYS[spelling]
    random = np.random.default_rng(0)
    xs, values = random.normal(size=(6, 2, 3, 4)), random.normal(size=(6, *shape))

    def f(x, value):
        y = x * x
        y[key_for(x)] = value
        return y

    assert_allclose(mg.vmap(f)(xs, values), list(map(f, xs, values)))
    slopes = mg.grad(lambda x, value: mg.sin(f(x, value)).sum(), (0, 1))
    expected = zip(*map(slopes, xs, values), strict=True)
    for found, by_loop in zip(mg.vmap(slopes)(xs, values), expected, strict=True):
        assert_allclose(found, by_loop)


def test_an_examples_mask_must_fit_its_axis():
    def f(x):
        x[:, x[:, 0] > 0] = 0
        return x

    for function in (f, lambda x: x[:, x[:, 0] > 0]):
        with pytest.raises(IndexError, match="did not match"):
            mg.vmap(function)(np.ones((4, 2, 3)))


def test_a_mask_among_other_indices_reads_as_many_places_of_each_example():
    def f(x):
        y, high = x * 1, x[0, 0] >= np.sort(x[0, 0])[2]
        y[:, x[0, :, 0].argmax(), high] *= 3
        return y[..., high] * y[1:, x[1] >= np.sort(x[1].reshape(-1))[-2]]

    xs = np.random.default_rng(0).normal(size=(6, 2, 3, 4))
    assert_allclose(mg.vmap(f)(xs), list(map(f, xs)))
    slopes = mg.grad(lambda x: f(x).sum())
    assert_allclose(mg.vmap(slopes)(xs), list(map(slopes, xs)))
    with pytest.raises(ValueError, match=r"different shapes.*mg\.where"):
        mg.vmap(lambda x: x[..., x[0, 0] > 0])(xs)


@pytest.mark.parametrize(
    "key_for",
    [
        lambda i, mask, flag: (mask, [i, 1]),
        lambda i, mask, flag: (slice(None), flag),
        lambda i, mask, flag: (flag, mask),
        lambda i, mask, flag: (i, flag, ..., flag),
    ],
    ids=["mask, list", "flag", "flag, mask", "two flags"],
)
def test_an_examples_masks_lists_and_flags_may_share_a_key(key_for):
    def f(x, *parts):
        y = x * 1
        y[key_for(*parts)] += x[key_for(*parts)] ** 2
        y[key_for(*parts)] = y[key_for(*parts)].sum()
        return y

    xs = np.random.default_rng(0).normal(size=(2, 3, 3))
    args = xs, np.array([0, 2]), np.array([[1, 0, 1], [0, 1, 1]], bool), np.array([True, True])
    assert_allclose(mg.vmap(f)(*args), list(map(f, *args)))


def test_a_list_of_an_examples_flags_is_a_mask():
    def f(x):
        y = x * 1
        y[[x[0] > 0, x[1] > 0]] = 0
        return y

    assert mg.vmap(f)(np.array([[1.0, -2], [3, 4]])).tolist() == [[0, -2], [0, 0]]


def test_a_tracked_example_that_is_assigned_into_an_array_names_the_cure():
    def f(x):
        np.zeros((2, 3))[0] = x

    with pytest.raises(TypeError, match=r"mg\.zeros_like"):
        mg.vmap(f)(Variable(np.ones((4, 3))))


def test_layers_that_are_made_for_an_ensemble_warn_that_they_are_alike():
    with pytest.warns(mg.GradientWarning, match="draws its weights once"):
        mg.vmap(lambda _: nn.Linear(2, 1).state_dict())(np.arange(3))
    state = nn.Linear(5, 1).state_dict()
    out = mg.vmap(lambda x: mg.functional_call(nn.Linear(5, 1), state, x))(X)
    assert_allclose(out, X @ state["weight"].T + state["bias"], rtol=1e-5)


def test_eigenvalues_are_complex_whatever_each_example_has():
    def radius(a):
        return abs(np.linalg.eigvals(a)).max()

    matrices = np.array([[[0, -2], [2, 0]], [[3.0, 0], [0, 1]]])
    assert_allclose(mg.vmap(radius)(matrices), [2, 3])
    assert_allclose(mg.vmap(mg.grad(radius))(matrices), looped(mg.grad(radius), matrices))


def test_gradients_for_mapped_and_shared_values_at_once():
    a, b = Variable(2.0), Variable(3.0)
    found = mg.vmap(lambda x: mg.gradients(a * b * x**2, [a, x, b]))(Variable([1.0, 2.0]))
    assert [part.tolist() for part in found] == [[3, 12], [12, 24], [2, 8]]


def test_a_shared_array_of_records_is_passed_as_it_is():
    records = np.array([(2.0,)], [("scale", "f8")])
    scaled = mg.vmap(lambda x, table: x * table["scale"][0], in_axes=(0, None))
    assert scaled(np.arange(3.0), records).tolist() == [0.0, 2.0, 4.0]


def test_a_value_that_an_inner_gradient_keeps_can_be_returned():
    def example(x):
        kept = []
        mg.grad(lambda x: kept.append(2 * x) or (x * x).sum())(x)
        return kept[0]

    xs = np.arange(6.0).reshape(3, 2)
    assert mg.vmap(example)(xs).tolist() == (2 * xs).tolist()
    assert mg.grad(lambda xs: (mg.vmap(example)(xs) * xs).sum())(xs).tolist() == (4 * xs).tolist()


@pytest.mark.parametrize("dtype", ["f2", "f4", "u8"])
@pytest.mark.parametrize("values", [0.1, [[0.1, 2]], -1])
def test_python_numbers_are_sought_in_each_examples_sequence_as_in_one(values, dtype):
    def f(sequence):
        return mg.stack([mg.searchsorted(sequence, values, right) for right in (False, True)])

    sequences = np.array([[0.1, 2], [0, 0.1]]).astype(dtype)
    assert_allclose(mg.vmap(f)(sequences), looped(f, sequences))


def test_anything_that_numpy_takes_for_an_array_broadcasts_with_each_example():
    x = np.array([1.0, 2.0, 3.0])
    np.testing.assert_array_equal(mg.vmap(lambda x: x * range(3))(x), np.outer(x, range(3)))
