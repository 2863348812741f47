"""`to_source` reads as handwork, and runs as it is."""

import ast

import numpy as np
import pytest

import minigrad as mg
from minigrad import optim
from tests.compiler.test_training import MODELS, Trainer
from tests.ops.checks import assert_close


def function_in(source):
    module, tree = {}, ast.parse(source)
    exec(source, module)
    return module[[node.name for node in tree.body if isinstance(node, ast.FunctionDef)][-1]]


def test_it_has_the_users_names_and_no_dead_code():
    def loss(table, index):
        unused = mg.exp(table)  # noqa: F841
        picked = mg.gather(table, 0, index)
        return mg.logsumexp(picked)

    source = mg.to_source(mg.grad(loss), np.arange(4.0), np.array([1, 1, 3]))
    assert source.splitlines()[5:] == [
        "def grad_loss(table, index):",
        '    """Made for table: float64 (4,), index: int64 (3,)."""',
        "    # forward",
        "    picked = mg.gather(table, 0, index)",
        "",
        "    # backward",
        "    grad_picked = mg.softmax(picked, axis=None)",
        "    grad_table = mg.scatter_add(np.zeros(4), 0, index, grad_picked)",
        "    return grad_table",
    ]


def test_a_variables_size_is_written_as_a_number():
    source = mg.to_source(mg.grad(lambda x: (x.reshape(x.size, 1) ** 2).sum()), np.ones((2, 3)))
    assert_close(function_in(source)(np.full((2, 3), 4.0)), np.full((2, 3), 8.0))


@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW])
@pytest.mark.parametrize("name", MODELS)
def test_a_steps_source_trains_as_the_step_does(name, kind):
    make, shape = MODELS[name]
    plain, written = (Trainer(make, kind, 0.5) for _ in range(2))
    random = np.random.default_rng(0)
    x = random.integers(9, size=shape) if name == "embedded" else random.normal(size=shape)
    batch = x, random.integers(3, size=shape[0])
    source = mg.to_source(written.step, *batch)
    sections = [line.strip() for line in source.splitlines() if line.strip().startswith("#")]
    assert list(dict.fromkeys(sections)) in (
        ["# forward", "# backward", "# update"],
        ["# forward", "# update", "# backward"],  # batch norm's statistics
    )
    step = function_in(source)
    state = {
        "_".join(sorted(key.split("."), key=str.isdigit) if key[0].isdigit() else key.split(".")): v
        for key, v in written.model._state().items()
    }
    names = step.__wrapped__.__code__.co_varnames[2 : step.__wrapped__.__code__.co_argcount]
    for _ in range(3):
        plain.take(plain.step, *batch)
        written.take(step, *batch, *[state[name] for name in names])
    assert written.losses == pytest.approx(plain.losses)
    assert_close(*[mg.ravel_tree(t.model.state_dict())[0] for t in (written, plain)], 1e-7, 1e-9)


def test_a_compiled_function_has_the_same_source():
    f = mg.compile(g := mg.grad(lambda x: (x * x).sum()))
    with pytest.raises(RuntimeError, match="until a call"):
        f.source  # noqa: B018
    f(np.ones(2))
    assert f.source == mg.to_source(g, np.ones(2)) == mg.to_source(f, np.ones(2))


def test_nests_settings_and_awkward_names():
    def f(params, np_, power, mode='"\\'):
        mg_, float = params["a b"][0] ** power, params[0]
        return {"out": mg_ * float + np_, "none": None}

    args = {"a b": [np.arange(2.0)], 0: 3.0}, np.ones(2), 2, '"""\\'
    source = mg.to_source(f, *args)
    found = function_in(source)({"a b": [np.full(2, 2.0)], 0: 5.0}, *args[1:])
    assert (found["out"].tolist(), found["none"]) == ([21, 21], None)


def test_old_values_are_kept_across_a_swap():
    a, b = mg.Variable([1.0], False), mg.Variable([2.0], False)

    def swap():
        total, old = a + b, a.copy()
        a[...] = b
        b[...] = old
        return total * old, old

    found = function_in(mg.to_source(swap))(a, b)
    assert [v.item() for v in (*found, a, b)] == [3, 1, 2, 1]


def test_what_where_discards_is_masked_in_the_source():
    slope = mg.grad(lambda x: mg.where(x > 0, mg.sqrt(x), 0).sum())
    written = function_in(mg.to_source(slope, np.ones(2)))
    with np.errstate(all="ignore"):
        assert written(np.array([0.0, 4.0])).tolist() == [0, 0.25]


def test_an_ignored_label_may_be_a_numpy_integer():
    def loss(scores, labels):
        return mg.cross_entropy(scores, labels, ignore_index=np.int64(1))

    scores, labels = np.log([[1.0, 2, 5], [1, 1, 1]]), np.array([2, 1])
    assert_close(function_in(mg.to_source(loss, scores, labels))(scores, labels), np.log(8 / 5))


def test_a_bad_index_is_an_error_though_the_lookup_is_dead_code():
    slope = mg.grad(lambda x, index: x[index].sum())
    written = function_in(mg.to_source(slope, np.ones((4, 2)), np.array([0, 1])))
    with pytest.raises(IndexError, match="9"):
        written(np.ones((4, 2)), np.array([0, 9]))


def test_a_users_op_comes_along():
    @mg.Op
    def cube(x):
        return np.power(x, 3)

    cube.backward(x=lambda g, x: g * 3 * x**2)
    source = mg.to_source(mg.value_and_grad(lambda x: cube(x).sum()), np.ones(2))
    value, slope = function_in(source)(np.array([1.0, 2.0]))
    assert (value, slope.tolist()) == (9, [3, 12])


def test_what_cannot_be_a_program_is_an_error():
    with pytest.raises(RuntimeError, match=r"reads a value through .item(.|\n)*lambda x: x.item"):
        mg.to_source(lambda x: x.item(), np.ones(1))


def test_ops_of_one_name_with_helpers_and_defaults():
    def shifted(x):
        return x + 1

    def make(factor):
        @mg.Op
        def scale(x, power=factor):
            return shifted(x) ** power * factor

        return scale

    def f(x):
        scale = abs(make(2)(x) + make(3)(x))
        return scale, mg.layer_norm(np.ones((64, 64)) * x[0], 64).sum()

    assert [x.tolist() for x in function_in(mg.to_source(f, np.ones(1)))(np.ones(1))] == [[32], 0]


@pytest.mark.parametrize(
    "loss",
    [
        lambda a, b: mg.cross_entropy(b[np.array([1, 1])] @ a, np.array([0, 1])),
        lambda a, b: (a * b).sum(),
        lambda a, b: (a * b.T).sum(),
    ],
)
@pytest.mark.parametrize("momentum", [0, 0.5])
@pytest.mark.parametrize("clears_first", [False, True])
def test_no_update_sees_a_weight_that_another_has_changed(loss, momentum, clears_first):
    start = np.random.default_rng(0).normal(size=(2, 2, 2))
    a, b = map(mg.nn.Parameter, start)
    optimizer = optim.SGD([a, b], lr=0.5, momentum=momentum)

    def step():
        if clears_first:
            optimizer.zero_grad()
        loss(a, b).backward()
        optimizer.step()
        if not clears_first:
            optimizer.zero_grad()

    function_in(mg.to_source(step))(a=a, b=b)
    assert_close([a.data, b.data], start - 0.5 * np.array(mg.grad(loss, (0, 1))(*start)))


@pytest.mark.parametrize("set_to_none", [False, True])
@pytest.mark.parametrize("adds", [False, True])
def test_a_gradient_from_before_is_used_and_then_cleared(set_to_none, adds):
    w = mg.nn.Parameter([1.0])
    w.grad, optimizer = [5.0], optim.SGD([w], lr=0.25)

    def step():
        if adds:
            w.sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none)

    function_in(mg.to_source(step))(w)
    assert w.item() == (-0.5 if adds else -0.25)
    assert w.grad is None if set_to_none else w.grad == 0
