import numpy as np
import pytest

import minigrad as mg
from minigrad import optim
from minigrad.optim import lr_scheduler

SCHEDULES = {
    "step": lambda s, o: [s.StepLR(o, 4, 0.5)],
    "cosine": lambda s, o: [s.CosineAnnealingLR(o, 7, 0.01)],
    "warm-up": lambda s, o: [s.LinearLR(o, 0.1, total_iters=6)],
    "to zero": lambda s, o: [s.LinearLR(o, 1.0, 0.0, 6)],
    "lambda": lambda s, o: [s.LambdaLR(o, lambda step: 1 / (1 + step))],
    "milestones": lambda s, o: [s.MultiStepLR(o, [3, 8, 8], 0.5)],
    "exponential": lambda s, o: [s.ExponentialLR(o, 0.9)],
    "one cycle": lambda s, o: [s.OneCycleLR(o, 0.5, 30)],
    "three phases": lambda s, o: [s.OneCycleLR(o, 1, None, 4, 7, 0.25, "linear", three_phase=True)],
    "combined": lambda s, o: [s.LinearLR(o), s.StepLR(o, 3)],
    "in turn": lambda s, o: [
        s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=5), s.CosineAnnealingLR(o, 20)], [5])
    ],
}


def rates(optimizer, schedules, steps):
    seen = []
    for _ in range(steps):
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        for schedule in schedules:
            schedule.step()
    return seen


def build(kind):
    weight = mg.Variable(1.0)
    weight.grad = 1.0
    optimizer = optim.SGD([weight], lr=0.8)
    return optimizer, SCHEDULES[kind](lr_scheduler, optimizer)


@pytest.mark.parametrize("kind", SCHEDULES)
def test_rates_match_pytorch(torch, kind):
    reference = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.8)
    expected = rates(reference, SCHEDULES[kind](torch.optim.lr_scheduler, reference), 25)
    np.testing.assert_allclose(rates(*build(kind), 25), expected, rtol=1e-9, atol=1e-15)


def test_cosine_follows_its_formula():
    expected = 0.01 + 0.79 * (1 + np.cos(np.pi * np.arange(25) / 7)) / 2
    np.testing.assert_allclose(rates(*build("cosine"), 25), expected)


@pytest.mark.parametrize("kind", SCHEDULES)
@pytest.mark.parametrize("stop", [3, 9])
def test_resumes_exactly(kind, stop):
    first, second = build(kind), build(kind)
    rates(*first, stop)
    for old, new in zip(first[1], second[1], strict=True):
        new.load_state_dict(old.state_dict())
    assert rates(*second, 10) == rates(*first, 10)


def test_bad_arguments_and_foreign_state():
    optimizer, (schedule,) = build("step")
    with pytest.raises(ValueError, match="step_size"):
        optim.StepLR(optimizer, 0)
    with pytest.raises(ValueError, match="milestone"):
        optim.SequentialLR(optimizer, [schedule], [3])
    with pytest.raises(ValueError, match="not the state of a StepLR"):
        schedule.load_state_dict(build("cosine")[1][0].state_dict())


def test_one_cycle_moves_the_momentum_as_in_pytorch(torch):
    ours, theirs = optim.Adam([mg.Variable(1.0)]), torch.optim.Adam([torch.zeros(1)])
    theirs.step()
    pair = optim.OneCycleLR(ours, 0.1, 10), torch.optim.lr_scheduler.OneCycleLR(theirs, 0.1, 10)
    for _ in range(9):
        theirs.step()
        for schedule in pair:
            schedule.step()
        assert ours.param_groups[0]["betas"] == pytest.approx(theirs.param_groups[0]["betas"])


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateaus_match_pytorch_and_stop_at_the_least_rate(torch, mode, threshold_mode):
    options = mode, 0.5, 2, 0.1, threshold_mode, 1, 0.02
    ours, theirs = optim.SGD([mg.Variable(1.0)], lr=1), torch.optim.SGD([torch.zeros(1)], lr=1)
    schedule = optim.ReduceLROnPlateau(ours, *options)
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(theirs, *options)
    for metric in np.random.default_rng(0).uniform(1, 2, 40):
        schedule.step(mg.Variable(metric))
        reference.step(metric)
        assert ours.param_groups[0]["lr"] == pytest.approx(theirs.param_groups[0]["lr"])
        schedule.load_state_dict(schedule.state_dict())
    assert ours.param_groups[0]["lr"] == 0.02


@pytest.mark.parametrize("second", ["CosineAnnealingLR", "StepLR"])
def test_a_rate_that_is_set_after_a_schedule_has_reached_0_is_kept(second):
    optimizer = optim.SGD([mg.Variable(1.0)], lr=0.1)
    first = optim.CosineAnnealingLR(optimizer, 2)
    first.step()
    first.step()
    optimizer.param_groups[0]["lr"] = 0.05
    schedule = getattr(optim, second)(optimizer, 2)
    assert schedule.get_last_lr() == [0.05]
    schedule.step()
    assert schedule.get_last_lr() == pytest.approx([0.05 if second == "StepLR" else 0.025])


@pytest.mark.parametrize("ends_at_0", [True, False])
def test_a_rate_that_is_set_by_hand_is_scaled_although_another_schedule_stands_at_0(ends_at_0):
    optimizer = optim.SGD([mg.Variable(1.0)], lr=0.1)
    first = optim.LambdaLR(optimizer, lambda n: 1 - n if ends_at_0 else n)
    second = optim.ExponentialLR(optimizer, 0.5)
    if ends_at_0:
        first.step()
    optimizer.param_groups[0]["lr"] = 0.01
    second.step()
    second.step()
    assert second.get_last_lr() == pytest.approx([0.0025])


def test_a_floor_that_is_set_by_hand_leaves_a_running_warm_up_in_force():
    optimizer = optim.SGD([mg.Variable(1.0)], lr=0.1)
    decay, warm_up = optim.ExponentialLR(optimizer, 0.5), optim.LambdaLR(optimizer, lambda n: n / 2)
    optimizer.param_groups[0]["lr"] = 1e-6
    decay.step()
    warm_up.step()
    assert warm_up.get_last_lr() == pytest.approx([0.1 * 0.5 / 2])
