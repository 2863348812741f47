"""Forward mode under a Tape."""

import math

import numpy as np
import pytest

import minigrad as mg


def f(x, y):
    product = x * y
    return product + mg.sin(x)


@pytest.mark.parametrize("kind", [float, mg.Variable])
def test_each_value_stands_with_its_tangent(kind):
    with mg.Tape() as tape:
        mg.jvp(f, (kind(2.0), 3.0), (1.0, 0.0))
    assert [node.op for node in tape] == ["mul", "sin", "add"]
    tangents = [node.tangent for node in [*tape.inputs, *tape]]
    assert tangents == pytest.approx([1, 0, 3, math.cos(2), 3 + math.cos(2)])
    assert str(tape).splitlines()[0].split()[-1] == "tangent"


def test_both_modes_on_one_tape():
    pytest.importorskip("matplotlib")
    x = mg.Variable(2.0)
    with mg.Tape() as tape:
        value, _ = mg.jvp(f, (x, 3.0), (1.0, 0.0))
    value.backward()
    assert tape[x].grad == tape[-1].tangent == pytest.approx(3 + math.cos(2))
    assert {"tangent", "gradient"} <= {text.get_text() for text in tape.draw().axes[0].texts}


def test_a_tangent_that_is_used_as_a_value_brings_its_ops():
    x = mg.Variable(2.0)
    with mg.Tape() as tape:
        loss = 5 * mg.jvp(mg.sin, x, 1.0)[1]
    loss.backward()
    assert [node.op for node in tape] == ["sin", "cos", "mul", "mul"]
    assert tape[x].grad == x.grad == pytest.approx(-5 * math.sin(2))


def test_steps_can_start_at_a_tangent():
    x = mg.Variable(2.0)
    with mg.Tape() as tape:
        _, slope = mg.jvp(mg.sin, x, 1.0)
    assert [step.op for step in tape.steps(slope)] == ["mul", "cos"]
    assert x.grad == pytest.approx(-math.sin(2))


def test_a_batch_of_tangents_is_not_shown_as_one():
    with mg.Tape() as tape:
        mg.vmap(lambda v: mg.jvp(mg.exp, np.zeros(2), v)[1])(np.eye(2))
    assert tape[0].op == "exp"
    assert tape[0].tangent is None


def test_a_later_backward_from_a_tangent_is_shown_whole():
    w = mg.Variable(2.0)
    with mg.Tape() as tape:
        _, slope = mg.jvp(lambda x: mg.sin(w * x), 1.0, 1.0)
    slope.backward()
    assert tape[w].grad == w.grad == pytest.approx(math.cos(2) - 2 * math.sin(2))


def test_a_value_with_two_tangents_shows_neither():
    x, y = mg.Variable(2.0), mg.Variable(3.0)
    with mg.Tape() as tape:
        mg.jvp(lambda a: a * y, x, 1.0)
        mg.jvp(lambda b: x * b, y, 1.0)
    assert [node.tangent for node in [*tape.inputs, *tape]] == [None, None, 3, 2]
