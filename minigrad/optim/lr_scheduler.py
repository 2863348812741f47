"""Learning-rate schedules. Call `step()` once per epoch or batch, after the optimizer's.

Each has a share in the rate, the factor that it would give alone, and the shares multiply.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff.unrecorded import check_constant
from minigrad.core.layers import capturing
from minigrad.core.undo import about_to_change
from minigrad.optim.optimizer import Optimizer

_WATCH = ("best", "num_bad_epochs", "cooldown_counter")  # what ReduceLROnPlateau remembers


class _Share(NamedTuple):
    kind: type
    factors: list[float]  # by parameter group
    has_stepped: bool


class LRScheduler:
    """The base class. A subclass overrides `get_lr`."""

    _sets_outright = False  # whether `_next` ignores the rate that it finds

    def __init__(self, optimizer: Optimizer) -> None:
        check_constant(type(self).__name__, vars(self))
        self.optimizer = optimizer
        self.base_lrs: list[Any] = []
        self.last_epoch = -1
        self._key = object()
        self._own: list[float] = []  # the rates that this schedule would give alone
        self.step()

    def step(self) -> None:
        """Move on by one step."""
        if capturing():
            capturing().refuse("steps a schedule", "Do that outside; the rate is an input")
        if self.last_epoch >= 0:  # or it is being made, which nothing takes back
            about_to_change(vars(self), vars(self.optimizer))
        groups, found = self.optimizer.param_groups, self.get_last_lr()
        self.base_lrs += [g.setdefault("initial_lr", g["lr"]) for g in groups[len(self.base_lrs) :]]
        self._own += self.base_lrs[len(self._own) :]
        self.last_epoch += 1
        only_scales = not self._sets_outright and type(self).get_lr is LRScheduler.get_lr
        if not only_scales:
            self._drop_shares(self._replaces)
        elif not self.last_epoch and all(found):  # so one that ended at 0 was overruled by hand
            self._drop_shares(lambda share: share.has_stepped and not all(share.factors))
        others = self._others()
        if only_scales and all(others):
            rates = self._next_rates()
            self._keep([rate / other for rate, other in zip(rates, others, strict=True)])
        else:
            triples = zip(found, others, self._own, strict=True)
            self._keep(
                self._alone([rate / other if other else own for rate, other, own in triples])
            )
            if not (only_scales or self.last_epoch):  # a twin is this schedule, made once before
                twin = self.optimizer._schedule_shares[self._key]
                self._drop_shares(lambda share: share == twin)
            # Beside a share of 0, a rate that is found was set by hand, and is scaled as it is.
            rates = self._next_rates() if only_scales else list(map(mul, self._own, self._others()))
        self._set(rates)

    def _replaces(self, other: _Share) -> bool:
        """Whether another schedule looks abandoned. If it steps again, it gets its share back."""
        if self.last_epoch:
            return other.kind is type(self) and not other.has_stepped
        return other.has_stepped

    def _drop_shares(self, is_dropped: Callable[[_Share], bool]) -> None:
        shares = self.optimizer._schedule_shares.items()
        kept = {key: share for key, share in shares if key is self._key or not is_dropped(share)}
        self.optimizer._schedule_shares = kept

    def _others(self) -> list[float]:
        """For each group, the product of the other schedules' shares."""
        shares = [s for key, s in self.optimizer._schedule_shares.items() if key is not self._key]
        groups = range(len(self.optimizer.param_groups))
        return [math.prod(s.factors[n] for s in shares if n < len(s.factors)) for n in groups]

    def _alone(self, rates: Sequence[float]) -> list[float]:
        """What `get_lr` gives if it finds `rates`."""
        found = self.get_last_lr()
        self._set(rates)
        try:
            new = self._next_rates()
        finally:
            self._set(found)
        self._require(len(new) == len(found), "get_lr must give a rate for each parameter group")
        return new

    def _next_rates(self) -> list[float]:
        check_constant(type(self).__name__, rates := list(self.get_lr()))
        return list(map(float, rates))

    def _keep(self, own: Sequence[float]) -> None:
        self._own = list(own)
        factors = [r / base if base else 1.0 for r, base in zip(own, self.base_lrs, strict=False)]
        share = _Share(type(self), factors, self.last_epoch > 0)
        self.optimizer._schedule_shares = {**self.optimizer._schedule_shares, self._key: share}

    def get_lr(self) -> list[float]:
        """The rate of each parameter group at step `last_epoch`."""
        return [self._next(number, rate) for number, rate in enumerate(self.get_last_lr())]

    def get_last_lr(self) -> list[float]:
        """The current rate of each parameter group."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """How far the schedule has got. Its constructor's arguments are not included."""
        progress = {"last_epoch": self.last_epoch, "base_lrs": list(self.base_lrs)}
        if len(self.optimizer._schedule_shares) > 1:
            progress["own_lr"] = list(self._own)
        return {"kind": type(self).__name__, **progress, "last_lr": self.get_last_lr()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from what `state_dict` returned. If it does not fit, nothing is changed."""
        self._check_state(state_dict)
        about_to_change(vars(self), vars(self.optimizer))
        self.last_epoch, self.base_lrs = state_dict["last_epoch"], list(state_dict["base_lrs"])
        pairs = zip(state_dict["last_lr"], self._others(), strict=True)
        self._keep(state_dict.get("own_lr", [rate / (other or 1) for rate, other in pairs]))
        self._set(state_dict["last_lr"])

    def _check_state(self, state: dict[str, Any]) -> None:
        own = self.state_dict()
        if state.keys() | {"own_lr"} != own.keys() | {"own_lr"} or state["kind"] != own["kind"]:
            raise ValueError(f"{own['kind']}: this is not the state of a {own['kind']}")
        if len(state["last_lr"]) != len(own["last_lr"]):
            raise ValueError(f"{own['kind']}: the state is for another number of parameter groups")

    def _set(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = float(rate)

    def _next(self, group: int, rate: float) -> float:
        """The rate of a group at step `last_epoch`, given that of the step before."""
        raise NotImplementedError(f"{type(self).__name__} must override get_lr")

    def _require(self, holds: bool, what: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {what}")


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self._require(step_size >= 1 and gamma >= 0, "step_size must be >= 1, and gamma >= 0")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer)

    def _next(self, group: int, rate: float) -> float:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return rate * self.gamma if due else rate


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the steps in `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1) -> None:
        self._require(gamma >= 0, "gamma must be >= 0")
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer)

    def _next(self, group: int, rate: float) -> float:
        return rate * self.gamma ** self.milestones.count(self.last_epoch)


class ExponentialLR(StepLR):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine, over `T_max` steps."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self._require(T_max >= 1 and eta_min >= 0, "T_max must be >= 1, and eta_min >= 0")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer)

    def _height(self, step: int) -> float:
        return (1 + math.cos(math.pi * step / self.T_max)) / 2

    def _next(self, group: int, rate: float) -> float:
        step = self.last_epoch
        if step == 0:
            return rate
        if (step - 1) % (
            2 * self.T_max
        ) == self.T_max:  # just past the bottom, where no ratio exists
            return rate + (self.base_lrs[group] - self.eta_min) * self._height(step)
        return self.eta_min + (rate - self.eta_min) * self._height(step) / self._height(step - 1)


class LinearLR(LRScheduler):
    """Warm up: scale the rate from `start_factor` to `end_factor` over `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        self._require(0 < start_factor <= 1, "start_factor must be above 0 and at most 1")
        self._require(0 <= end_factor <= 1, "end_factor must be from 0 to 1")
        self._require(total_iters >= 1, "total_iters must be >= 1")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer)

    def _factor(self, step: int) -> float:
        done = step / self.total_iters
        return 1 if step < 0 else (1 - done) * self.start_factor + done * self.end_factor

    def _next(self, group: int, rate: float) -> float:
        step = self.last_epoch
        return (
            rate if step > self.total_iters else rate * self._factor(step) / self._factor(step - 1)
        )


class LambdaLR(LRScheduler):
    """Set the rate to its first value times `lr_lambda(step)`; one function, or one per group."""

    _sets_outright = True

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
    ) -> None:
        fits = callable(lr_lambda) or len(lr_lambda) == len(optimizer.param_groups)
        self._require(fits, "lr_lambda must be one function, or one for each parameter group")
        self.lr_lambda = lr_lambda
        super().__init__(optimizer)

    def _next(self, group: int, rate: float) -> float:
        factor = self.lr_lambda if callable(self.lr_lambda) else self.lr_lambda[group]
        return self.base_lrs[group] * factor(self.last_epoch)


class SequentialLR(LRScheduler):
    """Run `schedulers` in turn, changing at the steps in `milestones`: a warm-up, then a decay."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        self._require(len(milestones) == len(schedulers) - 1, "it needs one milestone per change")
        self._require(
            all(a < b for a, b in pairwise([0, *milestones])), "milestones must rise from 1"
        )
        self._require(all(s.optimizer is optimizer for s in schedulers), "it needs one optimizer")
        self.schedulers, self.milestones = list(schedulers), list(milestones)
        inner = {schedule._key for schedule in schedulers}
        shares = optimizer._schedule_shares.items()
        optimizer._schedule_shares = {key: share for key, share in shares if key not in inner}
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        turn = bisect_right(self.milestones, self.last_epoch)
        active = self.schedulers[turn]
        active.last_epoch = self.last_epoch - [0, *self.milestones][turn]
        active.base_lrs = self.base_lrs
        return active._alone(self.get_last_lr() if active.last_epoch else self.base_lrs)


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr` and lower it far below, while the momentum goes the other way."""

    _sets_outright = True

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        self._require(self.total_steps > 0, "it needs total_steps, or epochs and steps_per_epoch")
        self._require(0 <= pct_start <= 1, "pct_start must be from 0 to 1")
        self._require(anneal_strategy in ("cos", "linear"), "anneal_strategy is 'cos' or 'linear'")
        has_momentum = not {"momentum", "betas"}.isdisjoint(optimizer.defaults)
        self._require(has_momentum or not cycle_momentum, "the optimizer has no momentum to cycle")
        peak, count = pct_start * self.total_steps - 1, len(optimizer.param_groups)
        self._turns = [0, peak, *[2 * peak] * three_phase, self.total_steps - 1]
        self._rates, self._momenta = [], []
        check_constant("OneCycleLR", [max_lr, base_momentum, max_momentum])
        given = [np.broadcast_to(x, count).tolist() for x in (max_lr, base_momentum, max_momentum)]
        for group, top, low, high in zip(optimizer.param_groups, *given, strict=True):
            start = group["initial_lr"] = top / div_factor
            self._rates.append([start, top, *[start] * three_phase, start / final_div_factor])
            self._momenta.append([high, low, *[high] * three_phase, high])
        self.anneal_strategy, self.cycle_momentum = anneal_strategy, cycle_momentum
        super().__init__(optimizer)

    def _between(self, levels: Sequence[float]) -> float:
        turns = self._turns
        phase = next(
            (n for n in range(1, len(turns)) if self.last_epoch <= turns[n]), len(turns) - 1
        )
        span = turns[phase] - turns[phase - 1]
        done = (self.last_epoch - turns[phase - 1]) / span if span else 1
        done = (1 - math.cos(math.pi * done)) / 2 if self.anneal_strategy == "cos" else done
        return levels[phase - 1] + (levels[phase] - levels[phase - 1]) * done

    def step(self) -> None:
        self._require(self.last_epoch < self.total_steps, f"it has only {self.total_steps} steps")
        super().step()

    def _next(self, group: int, rate: float) -> float:
        return self._between(self._rates[group])

    def _set(self, rates: Sequence[float]) -> None:
        super()._set(rates)
        for group, levels in zip(
            self.optimizer.param_groups, self._momenta * self.cycle_momentum, strict=False
        ):
            momentum = self._between(levels)
            group |= (
                {"betas": (momentum, group["betas"][1])}
                if "betas" in group
                else {"momentum": momentum}
            )


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a metric has not improved for over `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._require(0 <= factor < 1, "factor must be from 0 to below 1")
        self._require(mode in ("min", "max"), "mode is 'min' or 'max'")
        self._require(threshold_mode in ("rel", "abs"), "threshold_mode is 'rel' or 'abs'")
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.min_lr, self.eps = (
            threshold,
            threshold_mode,
            min_lr,
            eps,
        )
        self.best, self.num_bad_epochs, self.cooldown_counter = (
            math.inf if mode == "min" else -math.inf,
            0,
            0,
        )
        self._is_due = False
        super().__init__(optimizer)

    def step(self, metrics: Any = None) -> None:
        """Move on by one step, at which the metric is `metrics`."""
        if self.last_epoch >= 0:
            about_to_change(vars(self))
            self._require(metrics is not None, "step takes the metric, as in step(loss)")
            value, sign = (
                getattr(metrics, "item", lambda: metrics)(),
                1 if self.mode == "min" else -1,
            )
            is_relative = self.threshold_mode == "rel"
            bar = (
                self.best * (1 - sign * self.threshold)
                if is_relative
                else self.best - sign * self.threshold
            )
            is_better = sign * value < sign * bar
            self.best = float(value) if is_better else self.best
            self.num_bad_epochs = (
                0 if is_better or self.cooldown_counter else self.num_bad_epochs + 1
            )
            self.cooldown_counter = max(self.cooldown_counter - 1, 0)
            self._is_due = self.num_bad_epochs > self.patience
            if self._is_due:
                self.num_bad_epochs, self.cooldown_counter = 0, self.cooldown
        super().step()

    def _next(self, group: int, rate: float) -> float:
        least = self.min_lr[group] if isinstance(self.min_lr, Sequence) else self.min_lr
        lowered = max(rate * self.factor, least)
        return lowered if self._is_due and rate - lowered > self.eps else rate

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {name: getattr(self, name) for name in _WATCH}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        vars(self).update({name: state_dict[name] for name in _WATCH})
