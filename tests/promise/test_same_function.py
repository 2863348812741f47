"""A transform does not change the function, whatever it does with aliases and `+=`."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import Variable, nn

ON_FLOATS = ["{a} = {b}", "{a} = np.sin({b})", "{a} = {b} * {c}", "{a} *= {b}", "{a} += {b}"]
ON_FLOATS += ["{a} -= 0.5", "{a} /= 2 + {b} * {b}", "halve({a})"]
# Each keeps the shape (2, 2), but `row` is (2,) and `s` a scalar.
ON_ARRAYS = [
    *ON_FLOATS,
    *["{a} = {b}.T", "{a} = {b}[::-1]", "{a} = {b}.reshape(4).reshape(2, 2)", "{a} = {b}.copy()"],
    *["{a} = {b}[[1, 0]]", "{a} = np.flip({b}, 1)", "{a}[0] = {b}[1]", "{a}[:, 1] *= {b}[0]"],
    *[
        "row = {a}[1]",
        "row = {a}[:, 0]",
        "row *= {a}[0]",
        "row[0] = s",
        "{a} += row",
        "{a}[0][1] = s",
    ],
    *["s = {a}[0, 1]", "s = {a}.sum() / 4", "t = s", "s *= 0.5", "t += s", "{a} *= t"],
    "for row in {a}: row -= 0.25",
    "{a}[{b} > 0.61] = 0.3",
    "{a}.ravel()[1:3] += row",
]


def program(seed, statements):
    choose = random.Random(seed).choice
    lines = ["y = x * 0.9", "z = x"]
    if statements is ON_ARRAYS:
        lines += ["row = y[0]", "s = t = x[0, 0]"]
    lines += [choose(statements).format(**{k: choose("xyz") for k in "abc"}) for _ in range(8)]
    tail = " + np.sum(row) + s * t" if statements is ON_ARRAYS else ""
    lines.append(f"return np.sum(np.sin(x + 2 * y) * np.cos(z)){tail}")
    source = "def halve(a):\n    a *= 0.5\ndef f(x):\n    " + "\n    ".join(lines)
    exec(source, namespace := {"np": np})
    return namespace["f"], source


@pytest.mark.parametrize("seed", range(300))
@pytest.mark.parametrize("kind", ["floats", "arrays"])
def test_random_programs(kind, seed):
    f, source = program(seed, ON_FLOATS if kind == "floats" else ON_ARRAYS)
    x, v = (
        (0.7, 1.0) if kind == "floats" else np.array([[[0.7, 0.4], [0.9, 0.2]], [[1, -1], [2, 1]]])
    )

    def plain(step):
        return f(x + step * v)

    h = 1e-4
    slope, curvature = (
        (plain(h) - plain(-h)) / (2 * h),
        (plain(h) - 2 * plain(0) + plain(-h)) / h**2,
    )
    value, gradient = mg.value_and_grad(f)(x)
    forward, tangent = mg.jvp(f, (x,), (v,))
    mapped = mg.vmap(f)(np.array([x, x]))[1]
    assert_allclose([value, forward, mapped], plain(0), 1e-12, 1e-12, err_msg=source)
    assert_allclose([np.sum(gradient * v), tangent], slope, 1e-3, 1e-5, err_msg=source)
    second = np.sum(mg.hvp(f, x, v) * v), np.sum(mg.jvp(mg.grad(f), (x,), (v,))[1] * v)
    assert_allclose(second, curvature, 1e-3, 1e-4, err_msg=source)


def test_a_float_is_not_changed_through_an_alias():
    def cube(x):
        y = x
        y *= x
        y *= x
        return y

    assert mg.grad(mg.grad(cube))(2.0) == mg.hessian(cube)(2.0) == 12
    assert mg.grad(mg.grad(cube))(Variable(2.0)).item() == 12
    assert mg.grad(cube)(np.array(2.0)) == 32  # but a 0-d array is, so this is x⁴


def test_an_array_is_changed_by_a_function_that_it_is_passed_to():
    def f(x):
        x.__imul__(2)
        return (x**2).sum()

    assert mg.grad(f)(np.array([1.0, 2.0])).tolist() == [8, 16]


@pytest.mark.parametrize("argnums", [0, (0, 1)])
def test_changing_an_array_that_is_passed_twice_warns(argnums):
    def f(a, b):
        a *= 2
        return (a * b).sum()

    x = np.ones(2)
    with pytest.warns(mg.GradientWarning, match="shares memory"):
        mg.grad(f, argnums)(x, x)


def test_a_result_that_is_updated_under_no_grad_stays_on_the_tape():
    x = Variable([1.0, 2.0])
    y = alias = 2 * x
    with mg.no_grad():
        y += 10
    assert y is alias
    ((y**2).sum() + x.sum()).backward()
    assert x.grad.tolist() == [49, 57]


def test_a_change_shows_in_views_and_a_change_of_a_view_in_its_base():
    w = Variable([[1.0, 2.0], [3.0, 4.0]])
    with mg.no_grad():
        row, column = w[0], w.T[1]
        row -= 1
    assert (w.data.tolist(), column.data.tolist(), w.is_leaf) == ([[0, 1], [3, 4]], [1, 4], True)
    y = w[1] * 2
    head = y[:2]
    y[0] = 5
    head.sum().backward()
    assert (head.data.tolist(), w.grad[1].tolist()) == ([5, 8], [0, 2])


def test_changing_a_slice_of_a_parameter_while_recording_warns():
    w = nn.Parameter([[1.0, 2.0]])
    row = w[0]
    with pytest.warns(mg.GradientWarning, match="row -= 1"):
        row -= 1
    assert (row.data.tolist(), w.data.tolist()) == ([0, 1], [[1, 2]])


@pytest.mark.parametrize(
    "body",
    [
        "b = a * 1; c = b[:, 0].ravel(); c *= 2",
        "b = a * 1; c = np.ravel(b[1:]); c *= 2",
        "b = a.T.copy(); b.reshape(-1)[0] = 0",
        "b = np.copy(a.T); b.reshape(-1)[0] = 0",
        "b = a.T * 1; c = b.reshape(-1); c *= 2",
        "b = a[:2] * 1; c = np.einsum('ii->i', b); c *= a[2]",
        "b = a * 1; c = np.einsum('ij->ji', b); c[0] *= 3",
        "b = a[:2] * 1; c = np.einsum('ii->i', b); b *= 3; b = c",
        "b = a * 1; c = b.real; c *= 2",
        "b = a * 1; np.real(b)[0] = 0",
        "b = a * 1; c = b.conjugate(); c *= 2",
        "b = a * 1; c = np.conj(b); c *= 2",
        "b = a[:2] * 1; c = np.linalg.matrix_power(b, 1); c *= 2",
        "b = a[0, 1, ...].copy(); c = b.reshape(1); c *= 2",
        "b = a[0, 1, ...].astype(float); c = b; c *= 2",
        "b = a[0, 1].copy(); c = b; c *= 2",
        "b = np.copy(a[0, 1]); c = b; c *= 2",
        "b = np.tensordot(a, a); c = np.atleast_1d(b); c *= 2",
        "b = np.select([a[0, 0] > 0], [a[0, 1]], a[1, 1]); c = b; c *= 2",
    ],
)
def test_what_is_a_view_depends_on_the_layout_as_in_numpy(body):
    def f(a):
        names = {"a": a, "np": np}
        exec(body, names)
        return (names["b"] ** 2).sum()

    x, v = np.arange(1.0, 7).reshape(3, 2), np.linspace(-1, 2, 6).reshape(3, 2)
    slope = (f(x + 1e-6 * v) - f(x - 1e-6 * v)) / 2e-6
    value, gradient = mg.value_and_grad(f)(x)
    assert_allclose([value, (gradient * v).sum()], [f(x), slope], 1e-6)
    assert_allclose(mg.jvp(f, (x,), (v,)), [f(x), slope], 1e-6)
    assert_allclose(mg.vmap(f)(np.stack([x, v])), [f(x), f(v)])


@pytest.mark.parametrize("transform", [mg.vmap, mg.grad])
@pytest.mark.parametrize("changed", [0, 1])
def test_a_change_to_either_of_two_shared_arguments_warns(transform, changed):
    def f(*pair):
        array = pair[changed]
        array *= 2
        return (pair[0] * pair[1]).sum()

    y = np.ones((2, 2))
    with pytest.warns(mg.GradientWarning, match="shares memory"):
        transform(f)(y, y)
    transform(f)(y, y.copy())


def test_a_result_whose_tape_is_freed_leaves_it_when_changed_under_no_grad():
    w, h = Variable(2.0), Variable(1.0, requires_grad=False)
    for _ in range(2):
        h, w.grad = h * w, None
        h.backward()
        with mg.no_grad():
            h *= 0.25
    assert (w.grad, np.asarray(h)) == (0.5, 0.25)


def test_a_result_that_is_told_to_require_a_gradient_gets_one():
    a = Variable([1.0, 2.0]) * 1
    with mg.no_grad():
        a += 1
    a.requires_grad = True
    (a * a).sum().backward()
    assert a.grad.tolist() == [4, 6]


def test_a_slice_of_the_data_takes_a_tracked_update_alone_and_says_so():
    data, w = Variable([1.0, 2.0, 3.0], requires_grad=False), Variable(2.0)
    for _ in range(2):
        batch = data[:2]
        with pytest.warns(mg.GradientWarning, match="changes a slice"):
            batch *= w
        batch.sum().backward()
    assert (w.grad, data.tolist()) == (6, [1, 2, 3])
    data[:2] *= w
    assert data.tolist() == [2, 4, 3]


def test_a_computed_integer_is_a_key_by_its_value():
    def greedy(costs):
        taken, total = set(), 0
        for row in costs:
            choice = next(j for j in np.argsort(row) if j not in taken)
            taken.add(choice)
            total += row[choice] * {0: 2}.get(choice, 1)
        return total

    costs = np.array([[1.0, 2], [3, 4]])
    assert mg.grad(greedy)(costs).tolist() == [[2, 0], [0, 1]]
    assert mg.jvp(greedy, costs, costs) == (6, 6)
    with pytest.raises(RuntimeError, match=r"hash\(\) has no one answer"):
        mg.vmap(greedy)(costs[None])


def test_an_integer_keeps_the_hash_that_it_first_had():
    def f(x):
        best = x.argmax()
        return mg.tree_map(abs, {best: x[best]})[best] + sum(x[k] * weights[k] for k in labels)

    labels = list(Variable([0, 1]))
    weights = dict(zip(labels, [2, 3], strict=True))
    assert mg.grad(f)(np.array([1.0, 2.0])).tolist() == [2, 4]


@pytest.mark.parametrize(
    "statement",
    [
        "x.detach()[0] = 1",
        "x.detach()[x > 1] *= 0",
        "x.detach()[: len(x) - 1] = 1",
        "x.detach()[1:] += 1",
        "x.numpy()[0] = 1",
        "(x * 1j).real[0] = 1",
        "x.imag[...] = x",
        "x.flatten()[abs(-1)] = 1",
        "x.sort()",
    ],
)
def test_a_change_that_only_a_nameless_copy_gets_warns(statement):
    with pytest.warns(mg.GradientWarning, match="gives a (sorted )?copy"):
        exec(statement, {"x": Variable([2.0, 1.0], requires_grad=False)})


@pytest.mark.parametrize(
    "statement",
    [
        "y[0] = x.detach()[0]",
        "y[:] = x.real * 2",
        "y[:1] += x.flatten()[1:]",
        "y[0], y[1] = x.detach().sum(), 1",
        "z = x.detach(); z[0] = 1",
        "y[(x.detach() * 0).long()] = 1",
        "{}[x.detach()] = 1",
        "x.sum().detach() < 4 < 5",
        "y[:] = x.sort()",
    ],
)
def test_other_uses_of_a_copy_do_not(statement):
    x = Variable([2.0, 1.0], requires_grad=False)
    exec(statement, {"x": x, "y": x.copy()})
    assert x.tolist() == [2, 1]


@pytest.mark.parametrize(
    "same", [np.real, lambda y: y.conj(), lambda y: np.linalg.matrix_power(y, 1)]
)
def test_what_leaves_a_value_as_it_is_still_obeys_no_grad(same):
    def f(x):
        y = x * x
        with mg.no_grad():
            fixed = same(y)
        return (fixed * x).sum()

    x = np.array([[2.0]])
    assert mg.grad(f)(x) == mg.jvp(f, x, x / 2)[1] == mg.vmap(mg.grad(f))(x[None]) == 4
