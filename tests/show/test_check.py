"""`tape.check`, on the gradients of a small network derived by hand."""

import numpy as np
import pytest

import minigrad as mg

RANDOM = np.random.default_rng(0)
X, INDEX = RANDOM.normal(size=(4, 3)), np.array([0, 2, 2, 1])


@pytest.fixture(params=[np.float32, np.float64])
def worked(request):
    table, W, b = (mg.Variable(x, dtype=request.param) for x in (X[:3], X[1:], X[0]))
    with mg.Tape() as tape:
        rows = table[INDEX]
        h = mg.tanh(rows)
        logits = h @ W + b
        loss = (logits * logits).sum() + h.sum()  # noqa: F841
    d = {"logits": 2 * logits.data}
    d |= {"b": d["logits"].sum(0), "W": h.data.T @ d["logits"], "h": d["logits"] @ W.data.T + 1}
    d["rows"] = d["h"] * (1 - h.data**2)
    d["table"] = np.eye(3)[INDEX].T @ d["rows"]
    return tape, d, W


def test_right_gradients_pass_and_nothing_changes(worked):
    tape, d, W = worked
    assert tape.check(loss=1, **d)
    assert W.grad is None


def lossy(d):
    out = np.zeros((3, 3))
    out[INDEX] += d["rows"]
    return out


@pytest.mark.parametrize(
    ("name", "wrong", "op", "cause", "rule"),
    [
        ("logits", lambda d: d["logits"] / 2, "mul", "share from", "g * y"),
        ("b", lambda d: d["logits"], "add", "sum over axis 0", "lambda g: g"),
        ("W", lambda d: d["W"].T, "matmul", "transpose", "_matmul_y_rule"),
        ("h", lambda d: d["h"] - 1, "sum", "is missing", "broadcast_to"),
        ("rows", lambda d: -d["rows"], "tanh", "sign", "g - g * out * out"),
        ("table", lossy, "getitem", "repeated indices", "add_into_zeros_at"),
    ],
)
def test_the_first_wrong_step_in_backward_order_is_named(worked, name, wrong, op, cause, rule):
    tape, d, _ = worked
    spoilt = {"table": d["table"] * 2} | {name: wrong(d)}
    with pytest.raises(mg.GradcheckError) as caught:
        tape.check(**dict(reversed((d | spoilt).items())))
    report = caught.value.report
    assert (report.input, caught.value.op) == (name, op)
    assert cause in report.cause
    assert rule in str(report)
    assert {fault.input for fault in report.faults} == set(spoilt)


def test_bad_calls(worked):
    tape = worked[0]
    with pytest.raises(KeyError, match="dh is not on the tape"):
        tape.check(dh=1)
    with pytest.raises(ValueError, match="at least one"):
        tape.check()
    with pytest.raises(TypeError, match="real numbers"):
        tape.check(h=None)
    with pytest.raises(ValueError, match="no gradient reaches"):
        tape.check(**{next(node.label for node in tape.inputs if not node.tracked): 1})
