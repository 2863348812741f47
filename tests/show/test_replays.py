"""What a Tape shows of a pass is what that pass did, however much of it ran off the tape."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import minigrad as mg


@pytest.mark.parametrize("is_late", [False, True])
def test_hooks_count_and_run_once(is_late):
    w, calls = mg.Variable(2.0), []
    with mg.Tape() as tape:
        h = w * 3
        y = h * h
        h.register_hook(lambda g: calls.append(g) or -g)
        y.register_hook(lambda g: 2 * g)
        if not is_late:
            y.backward()
    if is_late:
        y.backward()
    assert tape["w"].grad == w.grad == -72
    assert tape.check(y=2, h=-24, w=-72)
    tape.to_html(), tape.profile()
    assert len(calls) == 1


def test_several_values_may_leave_the_block():
    a, b = mg.Variable(2.0), mg.Variable(5.0)
    with mg.Tape() as tape:
        h = a * 3
        square, other = h * h, b * b
    (square + 10 * h + other).backward()
    assert tape.check(h=22, a=66, b=10)


@pytest.mark.parametrize(
    ("rest", "slopes"),
    [(lambda logs: logs[0], [2, 0]), (lambda logs: (logs * [1, 0]).sum(), [2, np.nan])],
)
def test_a_discard_after_the_block_is_told_from_a_factor_of_0(rest, slopes):
    x = mg.Variable([0.5, 0.0])
    with np.errstate(all="ignore"):
        with mg.Tape() as tape:
            logs = mg.log(x)
        rest(logs).backward()
    assert_equal(x.grad, slopes)
    x.grad[:] = 0
    assert_equal(tape["x"].grad, slopes)
    assert tape.check(x=slopes)


def test_a_discard_reaches_a_result_from_before_the_block():
    x = (mg.Variable([0.0, 4.0]) * 1).retain_grad()
    with mg.Tape() as tape:
        roots = mg.sqrt(x)
    roots[1].backward()
    assert_equal(tape[x].grad, [0, 0.25])


def test_a_pass_in_a_second_block_reaches_the_first():
    w, tape = mg.Variable(2.0), mg.Tape()
    with tape:
        h = w * w
    with tape:
        (h * w).backward()
    assert tape["w"].grad == 12
    assert tape.check(w=12)


def test_the_profile_times_every_op_that_a_pass_has_reached():
    a, b = mg.Variable(1.0), mg.Variable(1.0)
    with mg.Tape() as tape:
        first, second = mg.sin(a), mg.exp(b)
        mg.grad(mg.tanh)(1.0)
    first.backward()
    second.backward()
    assert {cost.op for cost in tape.profile().rows if cost.backward} == {"sin", "exp", "tanh"}


def test_a_complex_gradient_is_not_checked_by_its_real_part():
    z = mg.Variable(1 + 2j, True)
    with mg.Tape() as tape:
        abs(z) ** 2
    with pytest.raises(TypeError, match="complex"):
        tape.check(z=2.0)


def test_nearly_equal_values_are_not_shown_as_equal():
    with mg.Tape() as tape:
        mg.Variable(np.linspace(0.9996, 1.004, 100)) * np.ones(100)
    assert "about 1" in tape.to_dot()
    assert "all 1" in tape.to_dot()
