"""Checking recorded ops one at a time, to find the one at fault and guess what is wrong with it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff.observers import Call
from minigrad.check.differences import OUT_OF_DOMAIN, Budget, Comparison, Slope
from minigrad.check.subject import Subject, op_alone
from minigrad.kernels.types import Array

_GLANCE = Budget(inputs=0, outputs=1)
_SCREENING = Budget(inputs=48, outputs=32)
_DIAGNOSIS = Budget(inputs=300, outputs=200)
_CALLS_PER_LINE = 6  # of an op that a loop runs again and again


class Fault(NamedTuple):
    """A disagreement that no kink explains."""

    comparison: Comparison
    slope: Slope


class Trial(NamedTuple):
    """One recorded op, to be checked alone at one order."""

    call: Call
    order: int

    @property
    def subject(self) -> Subject:
        """The op, or at order 2 its rules, as a function of the tracked inputs."""
        alone = op_alone(self.call, self.call.values)
        return alone if self.order == 1 else alone.derivative()


def worst(slopes: Sequence[Slope]) -> Slope:
    """Of the slopes that disagree, the one that is furthest off; failing that, the closest call."""

    def badness(slope: Slope) -> tuple[float, float]:
        with np.errstate(invalid="ignore"):
            miss = np.nan_to_num(np.abs(slope.by_rule - slope.by_difference), nan=np.inf)
        return np.max(miss, where=slope.excess > 1, initial=0), slope.excess.max()

    return max(slopes, key=badness)


def is_rough(comparison: Comparison) -> bool:
    """Whether a kink, a jump or an infinite slope was seen."""
    return any(slope.is_rough for slope in comparison.slopes)


def fault_nearby(comparison: Comparison, budget: Budget) -> Fault | None:
    """The fault, if any, that remains once the inputs are nudged off their kinks and ties."""
    try:
        nudged = comparison.nearby(budget)
    except OUT_OF_DOMAIN:
        return None
    wrong = [slope for slope in nudged.slopes if slope.disagrees]
    return Fault(nudged, worst(wrong)) if wrong else None


def _breaks_convention(comparison: Comparison, slope: Slope) -> bool:
    """Whether a slope that disagrees is more than a choice of convention at a kink or a tie."""
    if not np.isfinite(slope.by_rule[slope.excess > 1]).all():
        return True
    direction = slope.direction
    if not slope.kinked.any():  # the middle of three tied values has equal slopes on both sides
        x = comparison.subject.point[direction.input]
        tied = direction.element is not None and np.sum(x == x.flat[direction.element]) > 2
        return not tied
    if direction.element is None or not comparison.one_by_one or slope.kinked.sum() > 1:
        return False
    sides = np.stack([slope.left, slope.right])[:, slope.kinked]
    margin = 1e-3 * np.abs(sides).max()
    return not sides.min() - margin <= slope.by_rule[slope.kinked][0] <= sides.max() + margin


def judge_op(subject: Subject, budget: Budget = _SCREENING) -> tuple[Fault | None, bool]:
    """The fault in one op, if it has any, and whether it sits on a kink or a tie."""
    comparison = Comparison(subject, budget)
    if comparison.is_plainly_right():
        return None, False
    wrong = [slope for slope in comparison.slopes if slope.disagrees]
    if beyond_doubt := [slope for slope in wrong if _breaks_convention(comparison, slope)]:
        return Fault(comparison, worst(beyond_doubt)), False
    together = comparison.together()
    if together.disagrees and not together.kinked.any():
        return fault_nearby(comparison, budget) or Fault(comparison, together), True
    return fault_nearby(comparison, budget), True


def looked_into(fault: Fault) -> Fault:
    """`fault`, measured in more detail and narrowed to one element."""
    if not (fault.comparison.exhaustive and fault.comparison.one_by_one):
        fault = judge_op(fault.comparison.subject, _DIAGNOSIS)[0] or fault
    return Fault(fault.comparison, fault.comparison.narrowed(fault.slope))


def suspects(calls: Sequence[Call]) -> list[Call]:
    """The recorded calls that are worth checking alone, users' ops first."""
    seen: Counter[Any] = Counter()
    chosen = []
    for call in calls:
        key = (
            call.op,
            call.source,
            call.out.shape,
            tuple(rule.position for _, rule, _ in call.edges),
        )
        seen[key] += 1
        if call.edges and (seen[key] <= _CALLS_PER_LINE or seen[key].bit_count() == 1):
            chosen.append(call)
    return sorted(chosen, key=lambda call: call.op.builtin)


def likeliest_first(trials: Iterable[Trial]) -> Iterator[Trial]:
    """`trials`, with those put off that look right at a glance, along random directions."""
    later = []
    for trial in trials:
        if Comparison(trial.subject, _GLANCE).is_plainly_right():
            later.append(trial)
        else:
            yield trial
    yield from later


def _index_arrays(value: Any) -> list[Array]:
    if isinstance(value, tuple):
        return [index for part in value for index in _index_arrays(part)]
    if isinstance(value, list) and all(isinstance(item, int | np.integer) for item in value):
        value = np.array(value)
    is_index = isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.size > 1
    return [value] if is_index else []


def _repeating(value: Any) -> Any:
    if isinstance(value, tuple) and _index_arrays(value):
        return tuple(map(_repeating, value))
    for index in _index_arrays(value):
        same = np.full_like(index, index.min())
        return same.tolist() if isinstance(value, list) else same
    return value


def with_repeated_indices(call: Call) -> Iterator[Subject]:
    """The op of `call` with one entry repeated through each index array, if it accepts that."""
    operands = call.op.operands(len(call.values))
    places = [
        p for p, value in enumerate(call.values) if p not in operands and _index_arrays(value)
    ]
    if places:
        values = [_repeating(v) if p in places else v for p, v in enumerate(call.values)]
        subject = op_alone(call, values)
        try:
            subject.run(subject.point)
        except Exception:  # whatever the kernel's objection, it does not take repeats
            return
        yield subject


def likely_cause(call: Call, fault: Fault, probed: bool) -> str | None:
    """What sort of mistake would give these numbers, if it is a familiar one."""
    comparison, slope = fault
    if not comparison.is_linear_in_seed():
        return (
            "the rule is not proportional to g; is a factor g missing? (The figure above is the "
            "rule's answer for a g other than 1, divided by that g.)"
        )
    if len(slope.direction.moves) > 1 or not any(
        s.disagrees and not s.kinked.any() for s in comparison.slopes
    ):
        return (
            "at a kink or a tie, the shares must lie between the one-sided slopes and add up to 1"
        )
    same_input = [s for s in comparison.slopes if s.direction.input == slope.direction.input]
    given = np.array([s.by_rule for s in same_input])
    right = np.array([s.by_difference for s in same_input])
    usable = np.array([~(s.kinked | s.unmeasured) for s in same_input])
    given, right = given[usable], right[usable]
    if not np.isfinite(given).all():
        return "the rule gives NaN or an infinity where the slope is finite; does it divide by 0?"
    if not given.any():
        return "the rule returns zero"

    def close(a: Array, b: Array) -> bool:
        return bool(np.abs(a - b).max() <= 1e-4 * np.abs(b).max())

    factor = float(given @ right / (right @ right)) if right.any() else 0.0
    if factor and close(given, factor * right):
        if abs(factor + 1) < 1e-4:
            return "the sign is wrong"
        return f"a constant factor: the rule gives {factor:.6g} times the right value"
    if close(np.sort(given), np.sort(right)):
        return "the right numbers are in the wrong places: a transpose, or axes mixed up"
    indices = _index_arrays(call.values)
    if probed or any(np.unique(index).size < index.size for index in indices):
        return (
            "repeated indices are mishandled. `out[index] = g` and `out[index] += g` lose all but "
            "one of them; scatter_add, select_add and np.add.at keep them"
        )
    return None
