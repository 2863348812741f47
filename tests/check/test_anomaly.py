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


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: mg.softmax(MASK / x[1]), "rule of div for y made nan out of an infinity"),
        (lambda x: mg.sqrt(x - MASK).min(), r"rule of sqrt for x made inf at \[0\] out of finite"),
        (lambda x: (np.outer(1 / x.detach(), [1, 2, 3]) @ x)[1], r"^div made inf at \[0\]"),
    ],
)
def test_one_infinite_input_does_not_excuse_a_whole_rule(f, message):
    with pytest.raises(FloatingPointError, match=message), mg.detect_anomaly():
        f(Variable([0.0, 1.0, 2.0])).sum().backward()


def test_an_infinity_that_was_given_may_come_back_as_one():
    x = Variable([1.0, 1.0, 1.0])
    with mg.detect_anomaly():
        (x * MASK).sum().backward()
    assert list(x.grad) == list(MASK)


def test_each_element_keeps_its_own_cause():
    x, y = Variable([0.0, 1.0]), Variable([1.0, -1.0])
    with pytest.raises(FloatingPointError, match=r"^sqrt made nan at \[1\]"), mg.detect_anomaly():
        mg.where(x > 0, mg.log(x) + mg.sqrt(y), 0).sum().item()


def test_what_a_ranking_leaves_out_is_discarded():
    with mg.detect_anomaly():
        assert mg.topk(mg.log(Variable([0.0, 1.0])), 1)[0].item() == 0


@pytest.mark.parametrize("derive", [mg.jacobian, lambda f: mg.vmap(mg.grad(f))])
@pytest.mark.parametrize(("f", "name"), [(mg.sqrt, "sqrt"), (lambda x: x**0.5, "pow")])
def test_a_batched_pass_names_the_rule(derive, f, name):
    with pytest.raises(FloatingPointError, match=f"backward rule of {name}"), mg.detect_anomaly():
        derive(f)(np.array([0.0, 1.0]))


def test_numpy_still_warns_of_what_is_not_watched():
    with mg.detect_anomaly(), pytest.warns(RuntimeWarning, match="divide"):
        np.ones(1) / 0
