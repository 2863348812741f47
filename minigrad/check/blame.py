"""Checking recorded ops one at a time, to find the one at fault and guess what is wrong with it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.autodiff.observers import Call
from minigrad.check import causes
from minigrad.check.differences import OUT_OF_DOMAIN, Budget, Comparison, Slope
from minigrad.check.subject import Subject, op_alone
from minigrad.kernels.types import DType

_GLANCE = Budget(inputs=0, outputs=1)
SCREENING = Budget(inputs=48, outputs=32)
_DIAGNOSIS = Budget(inputs=300, outputs=200)
PROBED = "your indices pass, but the op was also tried with one index repeated"
_CALLS_PER_LINE = 6  # of an op that a loop runs again and again


class Mismatch(NamedTuple):
    """A disagreement that no kink explains."""

    comparison: Comparison
    slope: Slope


class Trial(NamedTuple):
    """One recorded op, to be checked alone at one order."""

    call: Call
    order: int
    dtype: DType

    @property
    def subject(self) -> Subject:
        """The op, or at order 2 its rules, as a function of the tracked inputs."""
        alone = op_alone(self.call, self.call.values, self.dtype)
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


def by_input(comparison: Comparison, wrong: Sequence[Slope]) -> list[Mismatch]:
    """For each input that has any of the `wrong` slopes, the worst of them."""
    numbers = sorted({slope.direction.input for slope in wrong})
    groups = [[slope for slope in wrong if slope.direction.input == n] for n in numbers]
    return [Mismatch(comparison, worst(group)) for group in groups]


def nearby(comparison: Comparison, budget: Budget) -> list[Mismatch]:
    """What is still wrong once the inputs are nudged off their kinks and ties."""
    try:
        nudged = comparison.nearby(budget)
    except OUT_OF_DOMAIN:
        return []
    return by_input(
        nudged, [s for s in nudged.slopes if s.disagrees and _is_beyond_doubt(nudged, s)]
    )


def _is_beyond_doubt(comparison: Comparison, slope: Slope) -> bool:
    return bool(((slope.excess > 1) & ~slope.kinked).any()) or _breaks_convention(comparison, slope)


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


def judge(comparison: Comparison, budget: Budget = SCREENING) -> tuple[list[Mismatch], bool]:
    """What is wrong with each input's gradient, and whether the point is on a kink or a tie."""
    if comparison.is_plainly_right():
        return [], False
    wrong = [slope for slope in comparison.slopes if slope.disagrees]
    found = by_input(comparison, [s for s in wrong if _breaks_convention(comparison, s)])
    settled = {mismatch.slope.direction.input for mismatch in found}
    if not any(
        s.direction.input not in settled and (s.disagrees or s.is_rough) for s in comparison.slopes
    ):
        return found, False
    found += [m for m in nearby(comparison, budget) if m.slope.direction.input not in settled]
    if not (found or comparison.subject.defects):
        together = comparison.together()
        if together.disagrees and not together.kinked.any():
            found.append(Mismatch(comparison, together))
    return found, True


def looked_into(mismatch: Mismatch) -> Mismatch:
    """`mismatch`, measured in more detail and narrowed to one element."""
    comparison, slope = mismatch
    if not (comparison.exhaustive and comparison.one_by_one) and len(slope.direction.moves) == 1:
        closer = Comparison(comparison.subject, _DIAGNOSIS, only=slope.direction.input)
        comparison, slope = next(iter(judge(closer, _DIAGNOSIS)[0]), mismatch)
    return Mismatch(comparison, comparison.narrowed(slope))


def where_it_should_act(comparison: Comparison, slope: Slope) -> tuple[Slope, int]:
    """Of a rule that ignores g, a wrong derivative whose right value is not just zero."""

    def sizes(s: Slope) -> Any:
        return np.where(s.excess > 1, np.nan_to_num(abs(s.by_difference)), -1)

    same = [s for s in comparison.slopes if s.direction.input == slope.direction.input]
    best = max([slope, *same * comparison.exhaustive], key=lambda s: sizes(s).max())
    return best, int(sizes(best).argmax())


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


def likeliest_first(trials: Iterable[Trial]) -> Iterator[list[Trial]]:
    """The `trials` that look wrong at a glance, along random directions; then each of the rest."""
    looks_right = [(t, Comparison(t.subject, _GLANCE).is_plainly_right()) for t in trials]
    yield [trial for trial, is_right in looks_right if not is_right]
    yield from ([trial] for trial, is_right in looks_right if is_right)


def _repeating(value: Any) -> Any:
    if isinstance(value, tuple) and causes.index_arrays(value):
        return tuple(map(_repeating, value))
    for index in causes.index_arrays(value):
        least = int(index.min())
        return [least] * len(value) if isinstance(value, list) else value * 0 + least
    return value


def _if_it_runs(make: Callable[[], Subject]) -> list[Subject]:
    try:
        subject = make()
        subject.run(subject.point)
    except Exception:  # whatever its objection, it does not take repeats
        return []
    return [subject]


def with_repeated_indices(call: Call, dtype: DType) -> list[Subject]:
    """The op of `call` with one entry repeated through each index array, if it accepts that."""
    operands = call.op.operands(len(call.values))
    values = [v if p in operands else _repeating(v) for p, v in enumerate(call.values)]
    is_new = any(new is not old for new, old in zip(values, call.values, strict=True))
    return _if_it_runs(lambda: op_alone(call, values, dtype)) if is_new else []


def lost_repeats(subject: Subject, remake: Callable[..., Subject]) -> list[Mismatch]:
    """What a black box loses if an index is repeated. It may rightly count on a permutation."""
    indices = causes.index_arrays(tuple(subject.arguments))
    if all(np.array_equal(np.sort(x, None), np.arange(x.size)) for x in indices):
        return []
    found = []
    for probe in _if_it_runs(lambda: remake([_repeating(x) for x in subject.arguments])):
        for mismatch in judge(Comparison(probe, SCREENING))[0]:
            given, right = _measured(*looked_into(mismatch))
            found += [mismatch] * bool(np.abs(given).sum() < np.abs(right).sum())
    return found


def _measured(comparison: Comparison, slope: Slope) -> tuple[Any, Any]:
    """All the derivatives for the input of `slope`: by the rule, and by differences."""
    same_input = [s for s in comparison.slopes if s.direction.input == slope.direction.input]
    usable = np.array([~(s.kinked | s.unmeasured) for s in same_input])
    given = np.array([s.by_rule for s in same_input])
    return given[usable], np.array([s.by_difference for s in same_input])[usable]


def likely_cause(comparison: Comparison, slope: Slope, repeats: bool) -> str:
    """What sort of mistake would give these numbers."""
    is_plain = any(((s.excess > 1) & ~s.kinked).any() for s in comparison.slopes)
    if len(slope.direction.moves) > 1 or not is_plain:
        return (
            "at a kink or a tie, the shares must lie between the one-sided slopes and add up to 1"
        )
    given, right = _measured(comparison, slope)
    precision = max(1e-4, 200 * comparison.precision * (comparison.precision > 1e-6))
    if cause := causes.of_numbers(given, right, precision, repeats):
        return cause
    is_whole = comparison.exhaustive and comparison.one_by_one
    return (
        causes.LOST_SUM
        if is_whole and causes.are_lost(given, right, precision)
        else causes.UNFAMILIAR
    )
