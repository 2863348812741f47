"""gradcheck against the whole sample table: no false alarms, and corrupted rules are blamed."""

from contextlib import contextmanager
from functools import wraps
from itertools import cycle, islice

import numpy as np
import pytest

import minigrad as mg
from minigrad.check.arguments import make_subject
from minigrad.check.subject import op_alone
from tests.ops.catalog import all_ops
from tests.ops.samples import ROWS

DIFFERENTIABLE = [row for row in ROWS if row.differentiable]


def checkable(row):
    return [sample for sample in row.samples if sample.inputs]


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=repr)
def test_no_false_alarm(row):
    scales = cycle([1e-8, 1e8, 1e-3, 1.0, 1e4])
    for sample in checkable(row):
        for dtype in (np.float32, np.float64):
            with np.errstate(over="ignore"):
                f, inputs = row.bind(sample, dtype)
            scale = next(scales)
            report = mg.gradcheck(lambda *xs: f(*xs) * scale, *inputs, raise_on_failure=False)  # noqa: B023
            assert report, f"{sample} as {dtype.__name__}, times {scale}: {report}"


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=repr)
def test_no_false_alarm_at_second_order(row):
    f, inputs = row.bind(checkable(row)[0])
    assert mg.gradcheck(f, *inputs, order=2)


def ramp(gradient):
    return np.linspace(0.5, 1.5, gradient.size).reshape(gradient.shape)


CORRUPTIONS = {
    "doubled": lambda gradient: 2 * gradient,
    "1% off": lambda gradient: 1.01 * gradient,
    "negated": lambda gradient: -gradient,
    "zero": lambda gradient: 0 * gradient,
    "offset": lambda gradient: gradient + 0.1,
    "shifted": lambda gradient: np.roll(gradient, 1),
    "largest lost": lambda gradient: gradient * (abs(gradient) < abs(gradient).max(initial=0)),
}


@contextmanager
def corrupted(op, name, spoil):
    rule = op.rule_functions[name]
    op.backward(**{name: wraps(rule)(lambda *args: np.asarray(spoil(np.asarray(rule(*args)))))})
    try:
        yield
    finally:
        op.backward(**{name: rule})


def one_call_per_rule():
    """For each rule of each op that the table reaches, a call of it on several elements."""
    calls = {}
    cases = [row.bind(s) for row in DIFFERENTIABLE for s in checkable(row) if s.smooth]
    cases.append((lambda x, value: mg.pad(x, 1, constant_values=value), [np.ones(2), 0.5]))
    for f, inputs in cases:
        third = make_subject(f, tuple(inputs), ()).derivative().derivative()
        for call in third.run(third.point).calls:
            for _, rule, _ in call.edges:
                key = call.op, rule.input.partition("[")[0]
                ours = call.op.__module__.startswith("minigrad.ops")
                if ours and (key not in calls or calls[key].out.size < 2 <= call.out.size):
                    calls[key] = call
    return calls


def inside_a_larger_function(call):
    alone = op_alone(call, call.values)
    weights = 1 + ramp(call.out) ** 2

    def f(*xs):
        hidden = [x + 0.1 * mg.sin(x - start) for x, start in zip(xs, alone.point, strict=True)]
        for n in alone.complex_inputs:
            hidden[n] = hidden[n][..., 0] + 1j * hidden[n][..., 1]
        out = alone.body(hidden, None)
        out = out.real + 2 * out.imag if out.dtype.kind == "c" else out
        return mg.mean(mg.asinh(out) * weights) + mg.sum(mg.cos(xs[0]))

    return f, alone.point


def test_corrupted_rules_are_caught_and_blamed():
    calls, tried, missed = one_call_per_rule(), 0, []
    ways = cycle(CORRUPTIONS.items())
    for (op, name), call in calls.items():
        f, point = inside_a_larger_function(call)
        gradient = mg.grad(lambda xs, f=f: f(*xs))
        right = gradient(point)
        for way, spoil in islice(ways, 3):
            with corrupted(op, name, spoil):
                if all(map(np.allclose, gradient(point), right)):
                    continue  # doubling a zero, say, is no corruption
                report = mg.gradcheck(f, *point, raise_on_failure=False)
            tried += 1
            if report or report.op != op.name:
                missed.append(f"{op.name} for {name}, {way}: {report.op}")
    print(f"{tried - len(missed)} of {tried} corruptions of {len(calls)} rules blamed", missed)
    assert len(missed) <= 0.02 * tried
    everything = {(op, name) for op in all_ops() for name in op.rule_functions}
    assert everything - calls.keys() == set()
