import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.show.tapes import AWKWARD_NAMES, perceptron, recurrent, transformer

pytest.importorskip("matplotlib")


def curves(figure):
    return {line.get_label(): line.get_ydata() for axes in figure.axes for line in axes.lines}


def ticks(figure):
    return [label.get_text() for label in figure.axes[1].get_xticklabels()]


def scaled(factor, steps):
    h = x = mg.Variable(np.ones(3))
    with mg.Tape() as tape, np.errstate(all="ignore"):
        for _ in range(steps):
            h = h * factor
        loss = h.sum()
    return tape, loss, x


@pytest.mark.parametrize("factor", [0.5, 1e10, 1e-10])
def test_the_sizes_by_step_with_or_without_a_backward_pass(factor):
    tape, loss, x = scaled(factor, 30)
    for _ in range(2):
        found = curves(tape.flow())
        exponents = np.arange(31) * np.log10(factor)
        np.testing.assert_allclose(found["activation"], exponents[1:])
        np.testing.assert_allclose(
            found["gradient of the activation"], exponents[29::-1], atol=1e-9
        )
        if x.grad is None:
            loss.backward()


def test_zeros_and_overflows_are_marked(tmp_path):
    assert len(curves(scaled(1e100, 12)[0].flow())["activation is inf or nan"]) == 9
    assert len(curves(scaled(0.0, 12)[0].flow(tmp_path / "flow.svg"))["activation is 0"]) == 12


def test_layers_have_their_names_and_their_weights():
    tape = perceptron(4, 8, 3)
    figure = tape.flow()
    assert ticks(figure) == ["model[0]", "model[1]", "model[2]"]
    last = np.concatenate([tape[f"model[2].{name}"].grad.ravel() for name in ("weight", "bias")])
    size = 10 ** curves(figure)["gradient of the weights"][-1]
    assert size == pytest.approx(np.sqrt(np.mean(last**2)), 1e-5)
    blocks = [f"model.blocks[{k}]" for k in range(4)]
    assert ticks(transformer().flow()) == ["model.embed", *blocks, "model.head"]


def test_an_rnn_forgets():
    figure = recurrent(nn.RNN, 37).flow()
    gradient = curves(figure)["gradient of the activation"]
    assert len(gradient) == 37
    assert gradient[0] < gradient[-1] - 10


def test_names_stay_text():
    x = mg.Variable([1.0, 2.0])
    with mg.Tape() as tape:
        for name in AWKWARD_NAMES[:4]:
            x = x * 2
            x.name = name
    assert ticks(figure := tape.flow()) == AWKWARD_NAMES[:4]
    assert figure.rendered("png")


def test_an_empty_tape():
    with pytest.raises(ValueError, match="no op on this tape"):
        mg.Tape().flow()


@pytest.mark.parametrize("cut", [False, True])
def test_the_state_is_followed_and_not_the_loss_or_the_outputs(cut):
    cell, head, h, sizes, loss = nn.GRUCell(3, 5), nn.Linear(5, 50), mg.zeros(2, 5), [], 0
    with mg.Tape() as tape:
        for x in mg.randn(12, 2, 3):
            h = cell(x, h.detach() if cut else h)
            loss = loss + (head(h) ** 2).sum()
            sizes.append(np.sqrt(np.mean(h.data**2)))
    np.testing.assert_allclose(10 ** curves(tape.flow())["activation"][-11:], sizes[1:], 1e-5)


@pytest.mark.parametrize("options", [{"num_layers": 2}, {"bidirectional": True}])
def test_time_is_kept_in_an_lstm_of_several_passes(options):
    with mg.Tape() as tape:
        nn.LSTM(3, 4, **options)(mg.randn(30, 2, 3))[0].sum()
    assert len(curves(tape.flow())["activation"]) == 60


def test_a_penalty_on_the_weights_is_no_stage():
    model = nn.Sequential(*[nn.Linear(2, 2) for _ in range(5)])
    with mg.Tape() as tape:
        mg.mse_loss(model(np.eye(2)), np.eye(2)) + sum((p * p).sum() for p in model.parameters())
    figure = tape.flow()
    assert ticks(figure) == [*(f"model[{n}]" for n in range(5)), "mse_loss"]
    assert len(curves(figure)["gradient of the weights"]) == 5
