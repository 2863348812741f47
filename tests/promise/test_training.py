"""Training that would quietly do nothing, or something else."""

import contextvars
import itertools
import json

import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable, nn, optim


@pytest.fixture
def model():
    layer = nn.Linear(2, 1)
    layer(np.ones(2)).backward()
    return layer


@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_step_with_no_gradient_warns(model, set_to_none):
    optimizer = optim.Adam(model.parameters())
    optimizer.zero_grad(set_to_none)
    with pytest.warns(mg.GradientWarning, match="backward") as caught:
        optimizer.step()
    assert caught[0].filename == __file__
    (model.bias * 0).backward()  # a gradient of zero, for one parameter, is a gradient
    optimizer.step()


@pytest.mark.parametrize(
    "use",
    [
        lambda model, spent: optim.clip_grad_norm(spent, 1),
        lambda model, spent: optim.SGD([{"params": spent}]),
        lambda model, spent: mg.gradients(model.bias * 2, spent),
    ],
)
def test_a_spent_iterator_warns(model, use):
    parameters = model.parameters()
    optim.SGD(parameters)
    with pytest.warns(mg.GradientWarning, match="used up"):
        use(model, parameters)
    optim.SGD([{"params": (p for p in model.parameters() if p.ndim > 2)}])


def test_clipping_before_backward_warns():
    with pytest.warns(mg.GradientWarning, match="no gradient"):
        optim.clip_grad_norm(nn.Linear(2, 1).parameters(), 1)


@pytest.mark.parametrize("clear", [lambda o: o.zero_grad(False), lambda o: o.zero_grad()])
def test_a_frozen_weight_stays(model, clear):
    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.1)
    optimizer.step()
    model.weight.requires_grad, before = False, model.weight.data.copy()
    optimizer.step()
    clear(optimizer)
    model(np.ones(2)).backward()
    optimizer.step()
    assert (model.weight.data == before).all()


def test_a_gradient_that_is_set_by_hand_is_used():
    w = Variable(1.0, requires_grad=False)
    w.grad = 2.0
    optim.SGD([w], 0.25).step()
    assert w.item() == 0.5


def constant(optimizer):
    return optim.LambdaLR(optimizer, lambda step: 1)


def two_stages(optimizer):
    return optim.SequentialLR(optimizer, [constant(optimizer), constant(optimizer)], [3])


def halving(optimizer):
    return optim.StepLR(optimizer, 2, 0.5)


def warm_up(optimizer):
    return optim.LambdaLR(optimizer, lambda step: min(step / 2, 1))


def linear(optimizer):
    return optim.LinearLR(optimizer, 0.5, total_iters=2)


def rates_under(*makers):
    optimizer = optim.SGD([Variable(1.0)], 1)
    schedules, rates = [make(optimizer) for make in makers], []
    for _ in range(6):
        rates.append(optimizer.param_groups[0]["lr"])
        for schedule in schedules:
            schedule.step()
    return rates


@pytest.mark.parametrize(
    "pair", [(constant, halving), (two_stages, halving), (warm_up, halving), (constant, linear)]
)
@pytest.mark.parametrize("order", [1, -1])
def test_schedules_multiply(pair, order):
    assert rates_under(halving) == [1, 1, 0.5, 0.5, 0.25, 0.25]
    expected = np.multiply(*map(rates_under, pair))
    assert rates_under(*pair[::order]) == pytest.approx(expected)


def test_get_lr_can_be_overridden():
    class Inverse(optim.StepLR):
        def get_lr(self):
            return [base / (1 + self.last_epoch) for base in self.base_lrs]

    assert rates_under(lambda o: Inverse(o, 1))[:3] == [1, 1 / 2, 1 / 3]
    in_turn = rates_under(lambda o: optim.SequentialLR(o, [constant(o), Inverse(o, 1)], [2]))
    assert in_turn[:4] == [1, 1, 1, 1 / 2]


def test_optimizer_state_survives_json_or_is_refused(model):
    optimizer, fresh = optim.Adam(model.parameters()), optim.Adam(model.parameters())
    optimizer.step()
    state = json.loads(json.dumps(optimizer.state_dict(), default=np.ndarray.tolist))
    fresh.load_state_dict(state)
    np.testing.assert_equal(fresh.state_dict()["state"], optimizer.state_dict()["state"])
    with pytest.raises(ValueError, match="no parameter"):
        fresh.load_state_dict(state | {"state": {"weight": state["state"]["0"]}})


def test_settings_that_nothing_reads_warn(model):
    with pytest.warns(mg.GradientWarning, match="param_groups"):
        optim.SGD(model.parameters()).lr = 0.5

    class Extra(nn.Module):
        def get_extra_state(self):
            return 1

    with pytest.warns(mg.GradientWarning, match="register_buffer"):
        nn.Sequential(Extra()).state_dict()


def test_no_grad_that_was_left_on_is_named_by_the_next_error():
    def interrupted():
        mg.no_grad().__enter__()
        with pytest.raises(RuntimeError, match=r"(?s)still on.*test_training.py.*Ctrl-C"):
            (Variable(1.0) * 2).backward()
        mg.enable_grad().__enter__()
        with mg.enable_grad():
            mg.no_grad().__enter__()
        (Variable(1.0) * 2).backward()

    contextvars.copy_context().run(interrupted)


class Steady(optim.lr_scheduler.LRScheduler):
    def get_lr(self):
        return self.base_lrs


class Halving(optim.lr_scheduler.LRScheduler):
    def get_lr(self):
        return [g["lr"] / (2 if self.last_epoch else 1) for g in self.optimizer.param_groups]


SCHEDULES = [
    lambda o: optim.LambdaLR(o, lambda step: min(1, step / 2)),
    lambda o: optim.LambdaLR(o, lambda step: 0.5 / (step + 1)),
    lambda o: optim.LinearLR(o, 0.5, 1, 2),
    lambda o: optim.StepLR(o, 2, 0.5),
    lambda o: optim.CosineAnnealingLR(o, 6),
    lambda o: optim.SequentialLR(o, [optim.LinearLR(o, 0.25, 1, 2), optim.StepLR(o, 1)], [2]),
    Steady,
    Halving,
]


def schedules_for(*makers):
    optimizer = optim.SGD([Variable(1.0)], lr=1.0)
    return [make(optimizer) for make in makers]


def rates_of(schedules, steps=5):
    rates = []
    for _ in range(steps):
        rates += schedules[0].get_last_lr()
        for schedule in schedules:
            schedule.step()
    return np.array(rates)


@pytest.mark.parametrize("makers", list(itertools.permutations(SCHEDULES, 2)))
def test_any_two_schedules_multiply_and_resume(makers):
    first, second = (rates_of(schedules_for(make)) for make in makers)
    stopped, resumed = schedules_for(*makers), schedules_for(*makers)
    early = rates_of(stopped, 3)
    for old, new in zip(stopped, resumed, strict=True):
        new.load_state_dict(old.state_dict())
    np.testing.assert_allclose([*early, *rates_of(resumed, 2)], first * second)


@pytest.mark.parametrize("make", SCHEDULES[:2])
def test_a_schedule_that_is_made_again_replaces_the_first(make):
    again = schedules_for(make, make)[1:]
    assert rates_of(again).tolist() == rates_of(schedules_for(make)).tolist()


def test_a_lambda_schedule_resumes_from_its_epoch_alone():
    (schedule,) = schedules_for(lambda o: optim.LambdaLR(o, lambda step: 0.5**step))
    schedule.optimizer.param_groups[0]["lr"], schedule.last_epoch = 0.125, 3
    schedule.step()
    assert schedule.get_last_lr() == [0.0625]
