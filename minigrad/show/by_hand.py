"""`tape.check`: gradients that were derived by hand, against the tape's."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from minigrad.check import causes
from minigrad.check.report import Fault, GradcheckError, GradcheckReport
from minigrad.check.subject import subscript
from minigrad.core.dtypes import FLOAT64, kind_of
from minigrad.core.layers import raw
from minigrad.kernels.types import Array
from minigrad.show.node import Node
from minigrad.show.steps import Share, Step
from minigrad.show.text import count


def check(steps: Iterable[Step], given: Mapping[Node, Any]) -> GradcheckReport:
    """Raise for the wrong gradient that a backward pass completes first."""
    __tracebackhide__ = True
    right: dict[Node, Array] = {}  # in the order in which they are complete
    shares: dict[Node, list[tuple[Step, Share]]] = {node: [] for node in given}
    for step in steps:
        if step.node in given:
            right[step.node] = step.gradient
        for share in step.shares:
            if share.node in given:
                shares[share.node].append((step, share))
                right.pop(share.node, None)
                right[share.node] = share.total
    if unreached := [node.label for node in given if node not in right]:
        raise ValueError(f"check: no gradient reaches {', '.join(unreached)} on this tape")
    found = [_compared(node, given[node], right[node], shares[node]) for node in right]
    if reports := [report for report in found if report is not None]:
        reports[0].faults = [report.faults[0] for report in reports]
        raise GradcheckError(reports[0])
    return GradcheckReport(True, f"the tape agrees with your {count(len(given), 'gradient')}")


def _compared(
    node: Node, value: Any, right: Array, shares: list[tuple[Step, Share]]
) -> GradcheckReport | None:
    mine = np.asarray(raw(value))
    if right.dtype.kind == "c":
        raise TypeError(f"check: {node.label} is complex, and only real gradients are compared")
    if kind_of(mine.dtype) not in ("b", "i", "u", "f"):
        raise TypeError(
            f"check: the gradient of {node.label} must be real numbers, not {value!r:.40}"
        )
    is_narrow = any(kind_of(x.dtype) == "f" and x.itemsize < 8 for x in (mine, right))
    precision, notes = 1e-4 if is_narrow else 1e-7, []
    if mine.shape != right.shape:
        cause = causes.of_shape(mine.shape, right.shape)
    else:
        mine, right = mine.astype(FLOAT64), right.astype(FLOAT64)
        # Where shares cancel, their rounding is all that is left.
        terms = [
            right,
            *[x for step, share in shares for x in (step.gradient / 100, share.gradient)],
        ]
        floor = precision / 10 * max(np.max(abs(x), where=np.isfinite(x), initial=0) for x in terms)

        def agrees(other: Array) -> Array:
            return np.isclose(mine, other, precision, floor, equal_nan=True)

        if agrees(right).all():
            return None
        at = int(np.nan_to_num(np.where(agrees(right), 0, abs(mine - right)), nan=np.inf).argmax())
        place = subscript(at, right.shape)
        notes.append(f"yours{place} is {mine.flat[at]:.8g}, and the tape's {right.flat[at]:.8g}")
        missing = [pair for pair in shares if agrees(right - pair[1].gradient).all()]
        repeats = any(
            causes.has_repeats(step.node._call.values) for step, _ in shares if step.node._call
        )
        cause = (
            causes.of_numbers(mine.ravel(), right.ravel(), 10 * precision, repeats)
            or causes.UNFAMILIAR
        )
        if len(shares) > 1 and missing:
            cause, shares = f"the share from {missing[0][0].node.label} is missing", missing[:1]
            cause += ". A value that is used more than once gets the sum of its shares"
    op = source = None
    summary = f"your gradient of {node.label} is wrong"
    if shares:
        step = shares[-1][0]
        op, source = step.op, str(step.node.source)
        summary += f", in the step back through {step.node.label} = {step.node.formula}"
    notes += [
        f"the rule of {step.op} for {share.input} is {share.rule}" for step, share in shares[:4]
    ]
    faults = [Fault(node.label, cause, op, source)]
    return GradcheckReport(False, summary, op, node.label, source, None, cause, notes, faults)
