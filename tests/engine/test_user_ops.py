import argparse
import dataclasses
import math
import threading
import types

import numpy as np
import pytest
from scipy import special

import minigrad as mg
from minigrad import Variable


def op_with(rule):
    @mg.Op
    def triple(x):
        return 3 * x

    triple.backward(x=rule)
    return triple


def test_an_op_gets_broadcasting_keywords_dtypes_and_every_order():
    @mg.Op
    def scaled_power(x, scale, *, n=2):
        return scale * x**n

    scaled_power.backward(
        x=lambda g, x, scale, n: g * n * scaled_power(x, scale, n=n - 1),
        scale=lambda g, out, scale: g * out / scale,
    )
    x, scale = Variable([1, 2], dtype=np.float16), Variable(2, dtype=np.float16)
    scaled_power(x, scale=scale, n=3).sum().backward()
    assert (x.grad.tolist(), scale.grad, x.grad.dtype) == ([6, 24], 9, np.float16)
    assert type(scaled_power([1, 2], 2)) is np.ndarray
    assert mg.grad(mg.grad(mg.grad(lambda x: scaled_power(x, 2, n=4))))(1.0) == 48
    assert mg.jvp(scaled_power, (3.0, 2.0), (1.0, 1.0)) == (18, 21)
    with pytest.raises(TypeError, match=r"scaled_power.*'power'"):
        scaled_power(x, 1, power=2)


def test_an_op_may_take_any_number_of_inputs():
    @mg.Op
    def weighted_sum(*xs, weights):
        return sum(w * x for w, x in zip(weights, xs, strict=True))

    weighted_sum.backward(xs=lambda g, weights, position: g * weights[position])
    assert mg.grad(lambda xs: weighted_sum(*xs, weights=[2, 5]))([1.0, 1.0]) == [2, 5]


def test_the_tape_keeps_only_what_a_rule_names():
    y = op_with(lambda g, x_shape: 3 * g)(Variable(np.ones(9)))
    assert not any(isinstance(value, np.ndarray) for value in y._entry.edges[0][2])


def test_a_typo_fails_at_definition():
    with pytest.raises(ValueError, match=r"triple.*'y'"):
        op_with(lambda g, y: g)
    with pytest.raises(ValueError, match="no input 'y'"):
        op_with(lambda g: g).backward(y=lambda g: g)


def scale_in_place(g):
    g *= 3
    return g


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda g: None, "returned None"),
        (lambda g: (g, g), "returned tuple"),
        (lambda g: g[:2], r"shape \(2,\)"),
        (lambda g: g.sum(), r"shape \(\)"),
        (lambda g: g[:, None] * g, r"shape \(3, 3\)"),
        (lambda g: {}["key"], "KeyError"),
        (scale_in_place, "read-only"),
    ],
)
def test_a_bad_rule_is_named(rule, words):
    with pytest.raises(RuntimeError, match=f"triple for x.*{words}"):
        op_with(rule)(Variable(np.ones(3))).sum().backward()


def test_a_tracked_input_without_a_rule_is_an_error():
    @mg.Op
    def product(x, y):
        return x * y

    product.backward(x=lambda g, y: g * y)
    x, y = Variable(2.0), Variable(3.0)
    with pytest.raises(RuntimeError, match="product has no backward rule for y"):
        product(x, y).backward()
    product(x, y.detach()).backward()
    assert x.grad == 3


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, x: g * special.k0(x),
        lambda g, x: g * special.k0(np.asarray(x)),
        lambda g, x: g * math.fsum([special.k0(float(x))]),
        lambda g, x: g.item() * special.k0(x.item()),
        mg.no_grad()(lambda g, x: g * special.k0(x)),
    ],
)
def test_a_rule_that_cannot_be_recorded_works_at_first_order_only(rule):
    op, outer = op_with(rule), Variable(1.0)
    assert mg.grad(op)(0.5) == special.k0(0.5)
    assert mg.grad(lambda x: op(x) * outer)(0.5).item() == special.k0(0.5)
    for second_order in (mg.grad(mg.grad(op)), lambda x: mg.jvp(mg.grad(op), x, 1.0)):
        with pytest.raises(RuntimeError, match="triple for x works at first order only"):
            second_order(0.5)


def test_jvp_needs_a_rule_that_is_recordable_in_g():
    assert mg.jvp(op_with(lambda g, x: g * special.k0(x)), 0.5, 1.0)[1] == special.k0(0.5)
    with pytest.raises(RuntimeError, match=r"triple.*jvp"):
        mg.jvp(op_with(lambda g: 3 * np.asarray(g)), 0.5, 1.0)


def test_a_kernel_cannot_change_its_input_or_hide_a_variable():
    x = Variable([1.0])
    with pytest.raises(ValueError, match=r"scale_in_place.*read-only"):
        mg.Op(scale_in_place)(x)
    with pytest.raises(TypeError, match="not one of its own arguments"):
        mg.Op(lambda y: y * x)(Variable(2.0))
    assert x.item() == 1


def test_a_rule_for_many_inputs_cannot_change_them():
    product = mg.Op(lambda *xs: xs[0] * xs[1])
    product.backward(xs=lambda g, xs, position: scale_in_place(xs[1 - position]))
    with pytest.raises(RuntimeError, match="read-only"):
        product(Variable([1.0]), Variable([2.0])).backward()


def test_an_integer_result_would_ignore_the_rule():
    quantize = mg.Op(lambda x: np.round(x).astype(int))
    assert not quantize(Variable(2.2)).requires_grad
    quantize.backward(x=lambda g: g)
    with pytest.raises(TypeError, match="return floats"):
        quantize(Variable(2.2))


def test_a_kernel_may_reuse_its_buffer():
    buffer = np.empty(1)

    @mg.Op
    def buffered_exp(x):
        return np.exp(x, out=buffer)

    buffered_exp.backward(x=lambda g, out: g * out)
    x = Variable([0.0])
    y = buffered_exp(x)
    buffered_exp(x + 1)
    y.backward()
    assert x.grad == 1


def test_an_elementwise_op_takes_part_in_masking():
    @mg.Op.declare(elementwise=True)
    def root(x):
        return np.sqrt(x)

    root.backward(x=lambda g, out: g / (2 * out))
    assert mg.grad(lambda x: root(x)[1])(np.array([0.0, 4.0])).tolist() == [0, 0.25]


def test_jvp_of_an_elementwise_op_whose_rule_undoes_the_broadcasting_itself():
    scale = mg.Op.declare(elementwise=True)(lambda x, a: a * x)
    scale.backward(x=lambda g, a: g * a, a=lambda g, x: (g * x).sum())
    assert mg.jvp(lambda a: scale(np.array([1.0, 2.0, 3.0]), a), 2.0, 1.0)[1].tolist() == [1, 2, 3]


def test_jvp_warns_of_a_rule_that_is_not_linear_in_g():
    with pytest.warns(mg.GradientWarning, match="not linear in g"):
        mg.jvp(op_with(lambda g: mg.clamp(3 * g, -0.5, 0.5)), 0.5, 1.0)


Slotted = dataclasses.make_dataclass("Slotted", ["tables", "lock"], slots=True, frozen=True)


@pytest.mark.parametrize("record", [types.SimpleNamespace, argparse.Namespace, Slotted])
def test_settings_are_kept_as_they_were_though_a_part_cannot_be_copied(record):
    scaled = mg.Op(lambda x, settings: x * settings.tables["w"])
    scaled.backward(x=lambda g, settings: g * settings.tables["w"])
    settings = record(tables={"w": np.ones(2), "xp": np}, lock=threading.Lock())
    settings.tables["owner"] = settings
    y = scaled(x := Variable([1.0, 2.0]), settings)
    settings.tables["w"][:] = 0
    y.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_a_record_that_closes_its_file_keeps_it_open(tmp_path):
    logged = mg.Op(lambda x, log: x * 2)
    logged.backward(x=lambda g, log: g * 2)
    closing = {"__del__": lambda log: hasattr(log, "file") and log.file.close()}
    log = dataclasses.make_dataclass("Log", ["file"], namespace=closing)((tmp_path / "a").open("w"))
    logged(Variable(1.0), log).backward()
    assert not log.file.closed


def test_forward_mode_goes_through_a_rule_that_calls_a_users_op_or_picks_a_maximum():
    triple, op = op_with(lambda g: 3 * g), mg.Op(lambda x: x**3)
    op.backward(x=lambda g, x: triple(g) * mg.stack([x, -x]).max() ** 2)

    def slope(f):
        return lambda x: mg.jvp(f, x, 1.0)[1]

    assert slope(mg.grad(op))(2.0) == 12
    assert slope(slope(mg.grad(op)))(2.0) == 6


def test_a_rule_that_uses_slogdet_has_a_derivative():
    op = op_with(lambda g, x: g * mg.slogdet(x * np.eye(2))[1])
    assert mg.grad(mg.grad(op))(4.0) == pytest.approx(0.5)
