"""From comparisons to a report: passed, failed with the faults, or inconclusive."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.autodiff.observers import Call
from minigrad.autodiff.reach import behind
from minigrad.check import blame, causes
from minigrad.check.blame import Mismatch, Trial
from minigrad.check.differences import Budget, Comparison, Slope
from minigrad.check.outside import Outside
from minigrad.check.report import Element, Fault, GradcheckReport
from minigrad.check.subject import Run, Subject
from minigrad.core.errors import RuleError

_BUDGET = Budget(inputs=200, outputs=64)
_UNDECIDED = (
    "finite differences are inconclusive for {}: at every step, rounding hides the slope or the "
    "function changes too fast. Try inputs nearer to 1 in size, fewer iterations, or float64"
)


def of(
    subject: Subject, first: Run, order: int, remake: Callable[..., Any] | None = None
) -> GradcheckReport:
    """The verdict on derivatives of one `order`. `remake` gives the subject for other inputs."""
    try:
        whole = Comparison(subject if order == 1 else subject.derivative(), _BUDGET)
        if isinstance(subject, Outside):
            return _on_black_box(subject, whole, order, remake)
        return _on_tape(subject, whole, first.calls, order)
    except RuleError as error:
        source = next((str(c.source) for c in first.calls if c.op.name == error.op), None)
        return broken(error, subject.names, source)


def broken(error: RuleError, names: list[str], source: str | None = None) -> GradcheckReport:
    """For gradient code that raised, so that no input's gradient can count as right."""
    faults = [Fault(name, str(error), error.op or None, source) for name in names]
    return GradcheckReport(False, str(error), error.op or None, source=source, faults=faults)


def _on_black_box(subject: Subject, whole: Comparison, order: int, remake: Any) -> GradcheckReport:
    mismatches, is_rough = blame.judge(whole, _BUDGET)
    notes, probed = [], False
    if not (mismatches or subject.defects) and remake is not None:
        mismatches = blame.lost_repeats(subject, remake)
        notes, probed = [blame.PROBED] * bool(mismatches), bool(mismatches)
    repeats = probed or causes.has_repeats(subject.arguments)
    faults = [Fault(subject.names[number], cause) for number, cause in subject.defects.items()]
    faults += [_fault(mismatch, None, repeats) for mismatch in mismatches]
    faults.sort(key=lambda fault: whole.subject.names.index(fault.input))
    if faults:
        what = "gradient" if order == 1 else "second derivative"
        return _failed(f"the {what} for {faults[0].input} is wrong", faults, notes)
    if whole.undecided:
        return _inconclusive(whole)
    return _passed(subject, whole, ["the function"] * is_rough, order)


def _on_tape(subject: Subject, whole: Comparison, calls: list[Call], order: int) -> GradcheckReport:
    rough_calls, is_unproven = [], bool(whole.run.exits)
    if not whole.is_plainly_right():
        # At order 2 the rules' own ops are on the tape too, and each rule is checked as a function.
        dtype = subject.dtype
        trials = [Trial(call, 1, dtype) for call in blame.suspects(whole.run.calls)]
        trials += [Trial(call, 2, dtype) for call in blame.suspects(calls) if order == 2]
        for group in blame.likeliest_first(trials):
            found: list[tuple[Trial, Mismatch]] = []
            for trial in group:
                if all(other.call.op is not trial.call.op for other, _ in found):
                    alone = Comparison(trial.subject, blame.SCREENING)
                    mismatches, is_rough = blame.judge(alone)
                    found += [(trial, mismatch) for mismatch in mismatches]
                    rough_calls += [trial.call] * is_rough
                    is_unproven |= bool(alone.undecided)
            if found:
                return _blamed(found, probed=False)
        wrong = [slope for slope in whole.slopes if slope.disagrees]
        finite = all(np.isfinite(slope.by_rule[slope.excess > 1]).all() for slope in wrong)
        excused = _inputs_on_kinks(whole, rough_calls, order) if finite else set()
        if wrong := [slope for slope in wrong if slope.direction.input not in excused]:
            return _blameless(blame.by_input(whole, wrong))
        if mismatches := blame.nearby(whole, _BUDGET):
            return _blameless(mismatches)

    for call in blame.suspects(whole.run.calls):
        # A user's op is tried alone even so, since larger terms may have drowned its error.
        trial = Trial(call, 1, subject.dtype)
        subjects = [] if call.op.builtin else [(trial.subject, False)]
        subjects += [(probe, True) for probe in blame.with_repeated_indices(call, subject.dtype)]
        for alone_subject, probed in subjects:
            if mismatches := blame.judge(Comparison(alone_subject, blame.SCREENING))[0]:
                return _blamed([(trial, mismatch) for mismatch in mismatches], probed)
    if whole.undecided and is_unproven:
        return _inconclusive(whole)
    is_rough = blame.is_rough(whole) and not whole.undecided
    places = [f"{call.op.name} at {call.source}" for call in rough_calls]
    report = _passed(subject, whole, places or ["the function"] * is_rough, order)
    if whole.undecided:
        report.notes.append("differences of the whole are inconclusive, but each op agrees alone")
    return report


def _inputs_on_kinks(whole: Comparison, rough_calls: list[Call], order: int) -> set[int]:
    """The numbers of the inputs whose gradient may be a convention."""
    inputs = [entry for entry, _ in whole.run.inputs]
    found = {slope.direction.input for slope in whole.slopes if slope.is_rough}
    if order == 2:  # some of the calls are from another run
        return set(range(len(inputs))) if found or rough_calls else found
    lines = {(call.op, call.source) for call in rough_calls}  # a loop's calls were only sampled
    reached = behind([c.result for c in whole.run.calls if (c.op, c.source) in lines], 0)
    return found | {number for number, entry in enumerate(inputs) if entry in reached}


def _element(
    comparison: Comparison, slope: Slope, row: int | None = None, stride: int = 1
) -> Element:
    row = int(slope.excess.argmax()) if row is None else row
    steps = comparison.steps(slope.direction)[::stride]
    with np.errstate(all="ignore"):
        measured = np.mean(comparison.one_sided(slope.direction, steps), axis=0)[:, row]
        errors = np.abs(measured - slope.by_rule[row])
    numbers = (float(x[row]) for x in (slope.by_rule, slope.by_difference, slope.tolerance))
    by_step = list(zip(steps.tolist(), errors.tolist(), strict=True))
    return Element(comparison.describe(slope, row), *numbers, by_step)  # type: ignore[call-arg, arg-type]


def _fault(mismatch: Mismatch, call: Call | None, repeats: bool) -> Fault:
    comparison, slope = blame.looked_into(mismatch)
    name, row = comparison.subject.names[slope.direction.input], None
    if comparison.is_linear_in_seed(slope.direction.input):
        cause = blame.likely_cause(comparison, slope, repeats)
    else:
        cause = (
            "the rule is not proportional to g; is a factor g missing? (The figure above is the "
            "rule's answer for a g other than 1, divided by that g.)"
        )
        slope, row = blame.where_it_should_act(comparison, slope)
    op, source = (call.op.name, str(call.source)) if call else (None, None)
    return Fault(name, cause, op, source, _element(comparison, slope, row))


def _failed(summary: str, faults: list[Fault], notes: list[str]) -> GradcheckReport:
    name, cause, op, source, worst = faults[0]
    cause = None if cause == causes.UNFAMILIAR else cause  # type: ignore[assignment]
    return GradcheckReport(False, summary, op, name, source, worst, cause, notes, faults)


def _blamed(found: list[tuple[Trial, Mismatch]], probed: bool) -> GradcheckReport:
    faults = [
        _fault(mismatch, trial.call, probed or causes.has_repeats(trial.call.values))
        for trial, mismatch in found
    ]
    op, name = faults[0].op, faults[0].input
    if found[0][0].order == 1:
        summary = f"the backward rule of {op} for {name} is wrong"
    else:
        summary = f"a rule of {op} has the right value, but a wrong derivative for {name}"
    return _failed(summary, faults, [blame.PROBED] * probed)


def _blameless(mismatches: list[Mismatch]) -> GradcheckReport:
    # Layers use no_grad themselves, for running statistics, so it is the less likely culprit.
    ways = dict.fromkeys(mismatches[0].comparison.run.exits)
    exits = [f"{way} at {line}" for way, line in sorted(ways, key=lambda w: "no_grad" in w[0])]
    faults = []
    for comparison, slope in mismatches:
        slope = comparison.narrowed(slope)
        if not np.isfinite(slope.by_rule).all():
            cause = "a zero meets an infinite slope on the way back; detect_anomaly() shows where"
        elif exits:
            cause = f"a value left the tape through {exits[0]}"
        else:
            cause = (
                "a value left the tape, or a branch holds at this one point only, as with x == 0"
            )
        name = comparison.subject.names[slope.direction.input]
        faults.append(Fault(name, cause, worst=_element(comparison, slope)))
    notes = [f"another value left the tape through {way}" for way in exits[1:4]]
    summary = f"the gradient for {faults[0].input} is wrong, but no op is at fault"
    return _failed(summary, faults, notes)


def _inconclusive(whole: Comparison) -> GradcheckReport:
    slope = whole.undecided[0]
    names = dict.fromkeys(whole.subject.names[s.direction.input] for s in whole.undecided)
    worst = _element(whole, slope, int(np.nan_to_num(abs(slope.by_rule)).argmax()))
    return GradcheckReport(False, _UNDECIDED.format(", ".join(names)), worst=worst, decided=False)


def _passed(subject: Subject, whole: Comparison, rough: list[str], order: int) -> GradcheckReport:
    count = sum(x.size for x in subject.point)
    summary = f"{'first' if order == 1 else 'first and second'} derivatives agree for {count:,} "
    summary += "element" if count == 1 else "elements"
    if not whole.exhaustive:
        summary += f", along {len(whole.slopes)} random directions"
    notes = [
        f"a kink, a tie or a jump, where the gradient is a convention (it agrees nearby): {place}"
        for place in list(dict.fromkeys(rough))[:4]
    ]
    if skipped := whole.run.values.size - len(whole.finite):
        notes.append(f"{skipped} elements of the result are not finite, and were left out")
    if whole.run.has_padding:
        notes.append("embedding's padding_idx withholds gradient on purpose, so it was left out")
    for number, name in enumerate(subject.names * (order == 1)):
        slopes = [slope for slope in whole.slopes if slope.direction.input == number]
        size = max((np.abs(slope.by_rule).max() for slope in slopes), default=None)
        if size == 0 and not any(slope.by_difference.any() for slope in slopes):
            notes.append(f"the gradient for {name} is zero here, which checks little")
        elif size and not rough and min(slope.tolerance.min() for slope in slopes) > 1e-2 * size:
            notes.append(f"the gradient for {name} is too small, next to rounding, to check well")
    # Each step runs the function twice more, and a pass needs only the outline of the curve.
    worst = _element(whole, blame.worst(whole.slopes), stride=2) if whole.slopes else None
    return GradcheckReport(True, summary, worst=worst, notes=notes)
