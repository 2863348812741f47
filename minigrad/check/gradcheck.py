"""gradcheck: is the gradient right, and if not, whose fault is it?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.autodiff.observers import Call
from minigrad.check import blame
from minigrad.check.arguments import make_subject
from minigrad.check.blame import Fault, Trial
from minigrad.check.differences import Budget, Comparison, Slope
from minigrad.check.report import Element, GradcheckError, GradcheckReport
from minigrad.check.subject import Run, Subject
from minigrad.core.errors import RuleError

_BUDGET = Budget(inputs=200, outputs=64)


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    params: Any = (),
    order: int = 1,
    raise_on_failure: bool = True,
) -> GradcheckReport:
    """Check the derivatives of `f(*inputs)` against finite differences, up to `order` 1 or 2.

    Every float input is checked, and every Variable in `params`, which may be a model. The check
    works in float64, holds random draws still, and leaves everything as it found it. If it fails,
    the GradcheckError, or the report, names the faulty op.

    >>> mg.gradcheck(lambda x: x**3, np.array([0.7, 1.3], np.float32))
    gradcheck passed: first derivatives agree for 2 elements
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and the verdict
    if order not in (1, 2):
        raise ValueError(f"gradcheck: order must be 1 or 2, not {order!r}")
    subject = make_subject(f, inputs, params)
    first = _repeatable_run(subject)
    report = _check(subject, first.calls, 1)
    if report and order == 2:
        notes = report.notes
        report = _check(subject, first.calls, 2)
        report.notes = list(dict.fromkeys(notes + report.notes))
    if raise_on_failure and not report:
        raise GradcheckError(report)
    return report


def _repeatable_run(subject: Subject) -> Run:
    first, second = subject.run(subject.point), subject.run(subject.point)
    values = first.values
    if not np.array_equal(values, second.values, equal_nan=True):
        raise RuntimeError(
            "gradcheck: two runs on the same inputs gave different results. Draw random numbers "
            "with minigrad or np.random's functions, or outside the function, and keep no count"
        )
    if values.size and np.isnan(values).all() and all(np.isfinite(x).all() for x in subject.point):
        raise ValueError("gradcheck: the result is all NaN; find out why with detect_anomaly()")
    return first


def _check(subject: Subject, forward_calls: list[Call], order: int) -> GradcheckReport:
    try:
        return _compare(subject, forward_calls, order)
    except RuleError as error:
        source = next((str(c.source) for c in forward_calls if c.op.name == error.op), None)
        return GradcheckReport(False, str(error), error.op, source=source)


def _compare(subject: Subject, forward_calls: list[Call], order: int) -> GradcheckReport:
    whole = Comparison(subject if order == 1 else subject.derivative(), _BUDGET)
    rough_calls = []
    if not whole.is_plainly_right():
        # At order 2 the rules' own ops are on the tape too, and each rule is checked as a function.
        trials = [Trial(call, 1) for call in blame.suspects(whole.run.calls)]
        trials += [Trial(call, 2) for call in blame.suspects(forward_calls) if order == 2]
        for trial in blame.likeliest_first(trials):
            fault, rough = blame.judge_op(trial.subject)
            if fault:
                return _blamed(trial.call, fault, trial.order, probed=False)
            rough_calls += [trial.call] * rough
        wrong = [slope for slope in whole.slopes if slope.disagrees]
        finite = all(np.isfinite(slope.by_rule[slope.excess > 1]).all() for slope in wrong)
        if wrong and not (finite and (rough_calls or blame.is_rough(whole))):
            return _blameless(Fault(whole, blame.worst(wrong)))
        if fault := blame.fault_nearby(whole, _BUDGET):
            return _blameless(fault)

    for call in blame.suspects(whole.run.calls):
        # A user's op is tried alone even so, since larger terms may have drowned its error.
        if not call.op.builtin and (fault := blame.judge_op(Trial(call, 1).subject)[0]):
            return _blamed(call, fault, 1, probed=False)
        for probe in blame.with_repeated_indices(call):
            if fault := blame.judge_op(probe)[0]:
                return _blamed(call, fault, 1, probed=True)
    return _passed(subject, whole, rough_calls, order)


def _element(comparison: Comparison, slope: Slope) -> Element:
    row, steps = int(slope.excess.argmax()), comparison.steps(slope.direction)
    with np.errstate(all="ignore"):
        measured = np.mean(comparison.one_sided(slope.direction, steps), axis=0)[:, row]
        errors = np.abs(measured - slope.by_rule[row])
    numbers = (float(x[row]) for x in (slope.by_rule, slope.by_difference, slope.tolerance))
    by_step = list(zip(steps.tolist(), errors.tolist(), strict=True))
    return Element(comparison.describe(slope, row), *numbers, by_step)  # type: ignore[call-arg, arg-type]


def _blamed(call: Call, fault: Fault, order: int, probed: bool) -> GradcheckReport:
    fault = blame.looked_into(fault)
    name = fault.comparison.subject.names[fault.slope.direction.input]
    if order == 1:
        summary = f"the backward rule of {call.op.name} for {name} is wrong"
    else:
        summary = f"a rule of {call.op.name} has the right value, but a wrong derivative for {name}"
    notes = ["your indices pass, but the op was also tried with one index repeated"] * probed
    if call.op.name == "embedding" and call.values[-1] is not None:
        notes.append("row padding_idx is given no gradient on purpose; check without looking it up")
    cause = blame.likely_cause(call, fault, probed)
    worst = _element(*fault)
    return GradcheckReport(
        False, summary, call.op.name, name, str(call.source), worst, cause, notes
    )


def _blameless(fault: Fault) -> GradcheckReport:
    comparison = fault.comparison
    slope = comparison.narrowed(fault.slope)
    name = comparison.subject.names[slope.direction.input]
    # Layers use no_grad themselves, for running statistics, so it is the less likely culprit.
    ways = sorted(dict.fromkeys(comparison.run.exits), key=lambda exit: "no_grad" in exit[0])
    exits = [f"{way} at {line}" for way, line in ways]
    if not np.isfinite(slope.by_rule).all():
        cause = "a zero meets an infinite slope on the way back; detect_anomaly() shows where"
    elif exits:
        cause = f"a value left the tape through {exits[0]}"
    else:
        cause = "a value left the tape, or a branch holds at this one point only, as with x == 0"
    notes = [f"another value left the tape through {way}" for way in exits[1:4]]
    summary = f"the gradient for {name} is wrong, but no op is at fault"
    return GradcheckReport(
        False, summary, None, name, None, _element(comparison, slope), cause, notes
    )


def _passed(subject: Subject, whole: Comparison, rough: list[Call], order: int) -> GradcheckReport:
    count = sum(x.size for x in subject.point)
    summary = f"{'first' if order == 1 else 'first and second'} derivatives agree for {count:,} "
    summary += "element" if count == 1 else "elements"
    if not whole.exhaustive:
        summary += f", along {len(whole.slopes)} random directions"
    places = list(dict.fromkeys(f"{call.op.name} at {call.source}" for call in rough))
    if not places and blame.is_rough(whole):
        places = ["the function"]
    notes = [
        f"a kink, a tie or a jump, where the gradient is a convention (it agrees nearby): {place}"
        for place in places[:4]
    ]
    if skipped := whole.run.values.size - len(whole.finite):
        notes.append(f"{skipped} elements of the result are not finite, and were left out")
    for number, name in enumerate(subject.names * (order == 1)):
        slopes = [slope for slope in whole.slopes if slope.direction.input == number]
        size = max((np.abs(slope.by_rule).max() for slope in slopes), default=None)
        if size == 0 and not any(slope.by_difference.any() for slope in slopes):
            notes.append(f"the gradient for {name} is zero here, which checks little")
        elif size and not places and min(slope.tolerance.min() for slope in slopes) > 1e-2 * size:
            notes.append(f"the gradient for {name} is too small, next to rounding, to check well")
    worst = _element(whole, blame.worst(whole.slopes)) if whole.slopes else None
    return GradcheckReport(True, summary, worst=worst, notes=notes)
