import contextvars
import gc
import threading
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.core.watchers import Watcher, watchers
from tests.show.tapes import expression


def labels(nodes):
    return [node.label for node in nodes]


def test_a_tape_is_a_sequence_of_ops():
    tape, y, a, _ = expression()
    assert len(tape) == 2
    assert [(n.number, n.name, n.op, n.value) for n in tape] == [
        (1, "c", "mul", -6),
        (2, "y", "add", -4),
    ]
    assert labels(tape.inputs) == labels(tape[0].inputs) == ["a", "b"]
    assert tape[-1] is tape["y"] is tape[y]
    assert tape[a].kind == "parameter"
    assert str(tape[0].source).endswith("c = a * b")


@pytest.mark.parametrize(
    ("key", "error"),
    [(2, IndexError), ("z", KeyError), (mg.Variable(1.0), KeyError), (slice(1), TypeError)],
)
def test_bad_keys(key, error):
    with pytest.raises(error, match=r"[Tt]ape"):
        expression()[0][key]


def test_kinds_of_input():
    w = mg.Variable([1.0, 2.0])
    before, data = w * 2, np.ones(2)
    with mg.Tape() as tape:
        (w + before + data + w.detach()).argmax()
    assert [n.kind for n in tape.inputs] == ["parameter", "earlier", "constant", "constant"]
    assert [n.tracked for n in tape] == [True, True, True, False]


def test_only_the_block_and_its_thread_are_recorded():
    x = mg.Variable(1.0)
    with mg.Tape() as tape:
        thread = threading.Thread(target=contextvars.Context().run, args=(mg.exp, x))
        thread.start()
        thread.join()
        outliving = contextvars.copy_context()
        mg.sin(x)
    outliving.run(mg.cos, x)
    assert [node.op for node in tape] == ["sin"]
    assert watchers(Watcher) == []


def test_an_error_closes_the_tape_and_it_can_be_resumed():
    x = mg.Variable([1.0])
    with pytest.raises(IndexError), mg.Tape() as tape:
        mg.exp(x)[5]
    with tape:
        mg.sin(x)
        with pytest.raises(RuntimeError, match="already"):
            tape.__enter__()
    assert [node.op for node in tape] == ["exp", "sin"]


def test_nested_tapes_both_hear_a_later_backward():
    x = mg.Variable(2.0)
    with mg.Tape() as outer:
        h = x * 3
        with mg.Tape() as inner:
            y = h * h
    y.backward()
    assert (len(outer), len(inner)) == (2, 1)
    assert (outer["x"].grad, outer["h"].grad, inner["h"].grad) == (36, 12, 12)


def test_a_dropped_tape_frees_its_values_without_the_collector():
    gc.disable()
    try:
        x = mg.Variable([1.0])
        with mg.Tape() as tape:
            y = (x + 1).sum()
        value = weakref.ref(tape[0].value.base)
        del tape
        locals()  # refreshes the snapshot that looking for names left in this frame
        assert value() is None
        y.backward()
        assert x.grad == 1
    finally:
        gc.enable()


# Names


def test_a_given_name_wins_whenever_it_is_set():
    x = mg.Variable(1.0, name="input")
    with mg.Tape() as tape:
        h = x + 1
    h.name = "hidden"
    assert labels([*tape.inputs, *tape]) == ["input", "hidden"]


def test_python_names_come_from_functions_loops_and_containers():
    def layer(argument):
        inner = argument * params["w"]
        return inner + biases[0]

    params, biases, x = {"w": mg.Variable(2.0)}, [mg.Variable(1.0)], mg.Variable(1.0)
    with mg.Tape() as tape:
        h = layer(x)
        for _ in range(2):
            h = mg.tanh(-h)
    assert labels(tape.inputs) == ["x", "params['w']", "biases[0]"]
    assert labels(tape) == ["inner", "h", "v3", "h#2", "v5", "h#3"]
    assert tape[2].name is None


def test_parameters_are_named_by_their_path():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1, bias=False))
    with mg.Tape() as tape:
        model(np.ones((1, 2), np.float32))
    assert labels(tape.inputs) == ["input", "model[0].weight", "model[0].bias", "model[1].weight"]


def test_a_model_that_cannot_list_its_parameters_fails_no_op():
    class Unfinished(nn.Module):
        def named_parameters(self):
            raise AttributeError("not built yet")

    model = Unfinished()
    model.scale = nn.Parameter(2.0)
    with mg.Tape() as tape:
        mg.exp(model.scale)
    assert tape[0].formula == "exp(scale)"


def test_a_stand_in_gives_way_to_a_name():
    with mg.Tape() as tape:
        mg.exp(mg.Variable(1.0, name="v1"))
    assert tape[0].formula == "exp(v1)"
    assert tape[0].label == "v1#2"


def test_a_variable_that_is_renamed_after_an_update_keeps_both_names():
    with mg.Tape() as tape:
        h = mg.Variable(1.0) * 2
        h.name = "first"
        h += 1
        h.name = "second"
    assert labels(tape) == ["first", "second"]


# Values and gradients


def test_values_are_frozen():
    w, data = mg.Variable([1.0, 2.0]), np.array([3.0, 4.0])
    with mg.Tape() as tape:
        y = w * data
        data[0] = 0
        y * data
    w.data[:] = y.data[:] = 9
    assert [n.value.tolist() for n in tape.inputs] == [[1, 2], [3, 4], [0, 4]]
    assert tape[0].value.tolist() == [3, 8]
    with pytest.raises(ValueError, match="read-only"):
        tape[0].value[0] = 1


@pytest.mark.parametrize("inside", [True, False])
def test_gradients_whether_backward_is_in_the_block_or_after(inside):
    x = mg.Variable([-1.0, 4.0])
    with mg.Tape() as tape:
        root = mg.sqrt(mg.abs(x) + x) * mg.sqrt(x * 0 + 1)
        y = mg.where(x > 0, root, 0).sum()
        assert tape["x"].grad is None
        if inside:
            y.backward()
    if not inside:
        y.backward()
    assert tape["root"].grad.tolist() == [0, 1]
    assert tape["x"].grad.tolist() == x.grad.tolist() == pytest.approx([0, 8**-0.5])
    assert root.grad is None


def test_a_masked_nan_next_to_a_parameter_is_not_shown():
    x = mg.Variable([0.0, 4.0])
    with mg.Tape() as tape:
        y = mg.sqrt(x)[1]
    y.backward()
    assert tape["x"].grad.tolist() == [0, 0.25]


def test_gradients_belong_to_the_tape_and_not_to_later_training():
    w = mg.Variable(1.0)
    w.grad = 100.0
    with mg.Tape() as tape:
        loss = w * 3
    loss.backward()
    w.grad = None
    (w * 7).backward()
    assert tape["w"].grad == 3


def test_the_latest_pass_is_shown():
    tape, y, a, _ = expression()
    y.backward(retain_graph=True)
    y.backward(10.0)
    assert (tape["c"].grad, tape["a"].grad, a.grad) == (10, -20, -22)


def test_a_loss_that_is_finished_after_the_block():
    x = mg.Variable(2.0)
    with mg.Tape() as tape:
        h = x * x
        k = h * 3
    (k * 2 + h).backward()
    assert (tape["k"].grad, tape["h"].grad, tape["x"].grad) == (2, 7, 28)


def test_retain_grad_still_works():
    x = mg.Variable(2.0)
    with mg.Tape() as tape:
        early = (x * x).retain_grad()
        late = early * 3
        y = late * 5
    late.retain_grad()
    y.backward()
    assert (early.grad, late.grad) == (tape["early"].grad, tape["late"].grad) == (15, 5)


def test_a_parameter_is_a_new_node_after_an_optimizer_step():
    w = mg.Variable(4.0)
    sgd = optim.SGD([w], lr=0.25)
    with mg.Tape() as tape:
        for _ in range(2):
            sgd.zero_grad()
            (w * w).backward()
            sgd.step()
    assert [(n.label, n.value, n.grad) for n in tape.inputs] == [("w", 4, 8), ("w#2", 2, 4)]


def test_assignment_in_the_block_is_an_op():
    x = mg.Variable([1.0, 2.0])
    with mg.Tape() as tape:
        h = x * 2
        h[0] = 7
        y = h.sum()
    y.backward()
    assert [n.formula for n in tape] == ["mul(x, 2)", "setitem(h, 0, 7)", "sum(h#2)"]
    assert [tape[k].grad.tolist() for k in ("h#2", "h", "x")] == [[1, 1], [0, 1], [0, 2]]


def test_assignment_after_the_block_keeps_the_recorded_gradients():
    x = mg.Variable([1.0, 2.0])
    with mg.Tape() as tape:
        h, k = x * 2, x * 3
    h[0] = 7
    (h + k).sum().backward()
    assert x.grad.tolist() == [3, 5]
    assert tape["k"].grad.tolist() == [1, 1]
    assert tape["h"].grad.tolist() == [0, 1]
    assert tape["x"].grad.tolist() == [3, 5]


def test_a_recorded_backward_pass_is_on_the_tape():
    x = mg.Variable(0.5)
    with mg.Tape() as tape:
        slope = mg.gradients(mg.sin(x), x, create_graph=True)
    slope.backward()
    assert [node.op for node in tape] == ["sin", "cos", "mul"]
    assert tape["x"].grad == x.grad == pytest.approx(-np.sin(0.5))
