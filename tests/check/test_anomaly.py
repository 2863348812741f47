import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable


@pytest.mark.parametrize(
    "then",
    [
        lambda y: None,
        lambda y: (y * 2).sum().backward(),
        lambda y: y[1].item(),
        lambda y: mg.where([False, True], y, 0),
        lambda y: mg.exp(y),
        lambda y: mg.exp(y).sum().backward(),
        lambda y: mg.softmax(y),
        lambda y: y[0] + mg.sqrt(y - 1),
    ],
)
def test_the_first_op_is_named_with_its_line_and_a_hint(then):
    x = Variable([1.0, 0.0])
    with pytest.raises(FloatingPointError) as caught, mg.detect_anomaly():
        logarithm = mg.log(x)
        then(logarithm)
    message = str(caught.value)
    assert message.startswith("log made -inf at [1]")
    assert "test_anomaly.py" in message
    assert "logarithm = mg.log(x)" in message
    assert "hint: keep its input above 0" in message
    assert x.grad is None


def test_overflow_in_low_precision():
    with pytest.raises(FloatingPointError, match="mul made inf"), mg.detect_anomaly():
        Variable(300, dtype=np.float16) * 300


def test_a_backward_rule_is_named_with_the_forward_line():
    x = Variable([0.0, 4.0])
    with pytest.raises(FloatingPointError) as caught, mg.detect_anomaly():
        root = mg.sqrt(x * 1)
        root.sum().backward()
    assert "backward rule of sqrt for x made inf at [0]" in str(caught.value)
    assert "root = mg.sqrt" in str(caught.value)
    assert x.grad is None


def test_it_sees_through_transforms():
    with pytest.raises(FloatingPointError, match="sqrt"), mg.detect_anomaly():
        mg.grad(mg.sqrt)(0.0)


MASK = np.array([0, -np.inf, 0])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.where(x > 0, mg.sqrt(x), 0),
        lambda x: mg.where(x > 0, x * mg.log(x) + 1, 0),
        lambda x: mg.log(x).reshape(3, 1)[2],
        lambda x: mg.sqrt(mg.where(x > 0, x, 0)),
        lambda x: mg.where(mg.isinf(y := 1 / x), 0, y),
        lambda x: mg.softmax(x + MASK) * x,
        lambda x: mg.logsumexp(mg.where(x > 0, x, -np.inf)),
        lambda x: mg.cross_entropy(x + MASK, [0.5, 0, 0.5]),
        lambda x: mg.scaled_dot_product_attention(*[x[:, None]] * 3, is_causal=True),
    ],
)
def test_masks_and_discarded_branches_do_not_trip_it(f):
    x = Variable([-1.0, 0.0, 4.0])
    with mg.detect_anomaly():
        f(x).sum().backward()
        curvature = mg.hessian(lambda x: f(x).sum())(x.data)
    assert np.isfinite(x.grad).all()
    assert np.isfinite(curvature).all()


def test_it_is_off_afterwards():
    with mg.detect_anomaly():
        pass
    with np.errstate(divide="ignore"):
        assert mg.log(Variable(0.0)).item() == -np.inf


def test_a_mask_that_turns_into_nan_trips_it():
    with pytest.raises(FloatingPointError, match=r"mul made nan.*an infinity"), mg.detect_anomaly():
        (mg.log_softmax(Variable(np.ones(3)) + MASK) * [1, 0, 0]).sum().backward()


def test_a_gradient_that_overflows_its_leaf():
    x = Variable(1e-3, dtype=np.float16)
    with pytest.raises(FloatingPointError, match="gradient to float16"), mg.detect_anomaly():
        (x.astype(np.float32) * 1e6).backward()
    assert x.grad is None
