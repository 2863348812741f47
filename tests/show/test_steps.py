import numpy as np
import pytest

import minigrad as mg
from tests.show.tapes import expression, lookup


def test_steps_run_backwards_with_running_totals():
    tape, y, a, b = expression()
    add, mul = tape.steps(y)
    assert (add.op, mul.op) == ("add", "mul")
    assert mul.rule == "x: lambda g, y: g * y\ny: lambda g, x: g * x"
    assert [(s.name, s.before, s.gradient, s.total) for s in mul.shares] == [
        ("a", 1, -3, -2),
        ("b", None, 2, 2),
    ]
    assert mul.shares[0].saved == {"y": -3}
    assert "a now has 1 - 3 = -2" in str(mul)
    assert (a.grad, b.grad, tape["a"].grad, tape["c"].grad) == (-2, 2, -2, 1)


def test_a_gather_step_shows_scatter_add():
    x = mg.Variable([1.0, 2.0, 3.0])
    with mg.Tape() as tape:
        y = mg.gather(x, 0, [2, 0, 2])
    (step,) = tape.steps(y, [1.0, 10.0, 100.0])
    assert "scatter_add" in step.rule
    assert "x receives [10, 0, 101]" in str(step)


def test_a_broadcast_is_explained():
    b = mg.Variable([1.0, 2.0])
    with mg.Tape() as tape:
        y = (np.ones((3, 2)) * b).sum()
    assert "summed from shape (3, 2) to (2,)" in str(list(tape.steps(y))[-1])


def test_grad_changes_only_at_the_end():
    tape, y, a, _ = expression()
    step = next(tape.steps(y))
    assert a.grad is None
    with pytest.raises(ValueError, match="read-only"):
        step.gradient[...] = 5
    y.backward()
    assert a.grad == -2


def test_steps_free_the_tape_and_accumulate_as_backward_does():
    tape, y, a, _ = expression()
    list(tape.steps(y, retain_graph=True))
    list(tape.steps(y))
    assert a.grad == -4
    with pytest.raises(RuntimeError, match="freed"):
        y.backward()


def test_a_replay_fills_in_but_does_not_double():
    tape, y, a, b = expression()
    y.backward()
    b.grad = None
    assert len(list(tape.steps(y))) == 2
    assert (a.grad, b.grad) == (-2, 2)


def test_two_walks_at_once_do_not_mix():
    tape, y, _, _ = expression()
    for first, second in zip(tape.steps(y), tape.steps(y), strict=True):
        assert str(first) == str(second)
    assert tape["a"].grad == -2


def test_steps_inside_the_block_and_through_ops_that_are_not_on_it():
    x = mg.Variable(2.0)
    before = x * x
    with mg.Tape() as tape:
        y = before * before
        assert [step.op for step in tape.steps(y)] == ["mul"]
    assert (x.grad, tape["before"].grad, len(tape)) == (32, 8, 1)


def test_a_lookup_stays_sparse_in_grad():
    tape, loss, table = lookup()
    *_, last = tape.steps(loss)
    assert not isinstance(table._slot.value, np.ndarray)
    assert last.shares[0].total.tolist() == table.grad.tolist() == [[0, 0], [6, 8], [0, 0], [3, 4]]


def test_a_step_with_many_inputs_prints_a_few():
    with mg.Tape() as tape:
        y = mg.stack([mg.Variable(1.0) for _ in range(100)]).sum()
    *_, step = tape.steps(y)
    assert len(step.shares) == 100
    assert str(step).endswith("... and 88 more inputs")


def test_a_users_op():
    @mg.Op
    def cube(x):
        return x**3

    cube.backward(x=lambda g, x: g * 3 * x**2)
    with mg.Tape() as tape:
        y = cube(mg.Variable(2.0))
    (step,) = tape.steps(y)
    assert (step.op, step.shares[0].rule) == ("cube", "lambda g, x: g * 3 * x**2")
    assert (step.shares[0].saved, step.shares[0].gradient) == ({"x": 2}, 12)


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (3.0, TypeError, "must be a Variable"),
        (mg.Variable(1), RuntimeError, "not tracked"),
        (mg.Variable([1.0, 2.0]), ValueError, "not one element"),
        (mg.Variable(1.0) * 2, ValueError, "no op on this tape"),
    ],
)
def test_a_bad_start_is_refused_at_the_call(y, error, message):
    with pytest.raises(error, match=message):
        expression()[0].steps(y)


@pytest.mark.parametrize("inside", [True, False])
def test_profile(inside):
    x = mg.Variable(np.ones(100))
    with mg.Tape() as tape:
        y = (mg.sin(x) + x * x + x).sum()
        if inside:
            y.backward()
    profile = tape.profile()
    assert {(cost.op, cost.calls, cost.saved_bytes) for cost in profile.rows} == {
        ("sin", 1, 800),
        ("mul", 1, 800),
        ("add", 2, 0),
        ("sum", 1, 0),
    }
    assert profile.total.saved_bytes == 800  # sin and mul keep the same array
    assert all(cost.forward > 0 and cost.backward > 0 for cost in profile.rows)
    assert str(profile).splitlines()[-1].split()[:2] == ["total", "5"]
    assert profile._repr_html_().count("<tr>") == 6
    assert (x.grad is not None) == (tape["x"].grad is not None) == inside


def test_a_step_shows_the_line_that_ran():
    x, W2, b = np.ones((5, 3)), mg.Variable(np.ones((3, 2))), mg.Variable(np.ones(2))
    with mg.Tape() as tape:
        h = mg.Variable(x) * 2
        y = h @ W2 + b + b
    steps = list(tape.steps(y, np.ones((5, 2))))
    assert [step.shares[1].code for step in steps[:2]] == [
        "grad_b = g.sum(0)",
        "grad_b += g.sum(0)",
    ]
    assert steps[2].code == "grad_h = g @ W2.T\ngrad_W2 = h.T @ g"
    assert "grad_W2 = h.T @ g" in str(steps[2])
    assert "def " not in str(steps[2])


def test_a_value_called_g_is_not_taken_for_the_gradient():
    g, m = mg.Variable(9.8), mg.Variable(2.0)
    with mg.Tape() as tape:
        force = m * g
    assert next(tape.steps(force)).shares[0].code == "grad_m = grad_force * g"


def test_the_line_says_when_masking_changed_its_result():
    x = mg.Variable([0.0, 4.0])
    with mg.Tape() as tape:
        root = mg.sqrt(x)
        y = root[1:]
    assert [step.code for step in tape.steps(y, np.ones(1))] == [
        "grad_root = np.zeros(2)\ngrad_root[1:] += g",
        "grad_x = g / (2 * root)  # but 0 at discarded elements",
    ]


def test_the_line_of_a_users_rule():
    def by_sign(g, x):
        return g if x.sum() > 0 else -g

    cube, size = mg.Op(lambda x: x**3), mg.Op(lambda x: abs(x.sum()))
    cube.backward(x=lambda g, x: 3 * np.square(x) * g)
    size.backward(x=by_sign)
    a = mg.Variable(2.0)
    with mg.Tape() as tape:
        b = cube(a)
        y = size(b)
    codes = [step.code for step in tape.steps(y)]
    assert codes == ["grad_b = by_sign(g, b)", "grad_a = 3 * np.square(a) * g"]


def test_names_that_python_would_confuse_stay_apart():
    h, h_2 = mg.Variable(1.0), mg.Variable(2.0)
    with mg.Tape() as tape:
        h = h + 1
        y = h * h_2
    assert next(tape.steps(y)).code == "grad_h_2_ = g * h_2\ngrad_h_2 = g * h_2_"
