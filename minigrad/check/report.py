"""What gradcheck found."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Element(NamedTuple):
    """One derivative, as the rules give it and as finite differences do."""

    name: str
    by_rule: float
    by_difference: float
    tolerance: float
    errors_by_step: list[tuple[float, float]]

    def __str__(self) -> str:
        return (
            f"{self.name} is {self.by_rule:.8g} by the rule, and {self.by_difference:.8g} "
            f"± {self.tolerance:.1g} by finite differences"
        )


class Fault(NamedTuple):
    """One wrong gradient. If an op is to blame, `input` is that op's."""

    input: str
    cause: str
    op: str | None = None
    source: str | None = None
    worst: Element | None = None


@dataclass(repr=False)
class GradcheckReport:
    """The outcome of `gradcheck`. It is truthy if the check passed, and prints as a verdict."""

    passed: bool
    summary: str
    op: str | None = None  # the name of the faulty op
    input: str | None = None  # the input whose gradient is wrong
    source: str | None = None  # the user's line that called the op
    worst: Element | None = None
    cause: str | None = None
    notes: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)  # the fields above are those of the first
    decided: bool = True

    @property
    def verdict(self) -> str:
        """ "passed", "failed" or "inconclusive"."""
        return "passed" if self.passed else "failed" if self.decided else "inconclusive"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        others = self.faults[1:] if self.input else []
        details = [
            ("called at", self.source),
            ("worst element", None if self.passed else self.worst),
            ("likely cause", self.cause),
            *((f"also wrong, {_place(fault)}", fault.cause) for fault in others[:8]),
            *(("note", note) for note in self.notes),
        ]
        lines = [f"  {label}: {text}" for label, text in details if text]
        return "\n".join([f"gradcheck {self.verdict}: {self.summary}", *lines])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the worst element's error against the step size, and save it if `path` is given.

        A right gradient makes a V, with curvature on one side and rounding on the other. A wrong
        one makes a plateau.
        """
        worst = self.worst or next((fault.worst for fault in self.faults if fault.worst), None)
        if worst is None:
            raise RuntimeError("plot: this check ended before it measured any derivative")
        try:
            import matplotlib  # noqa: F401 - optional, and slow to import
        except ImportError as error:
            raise ImportError("plot needs matplotlib: pip install matplotlib") from error
        from minigrad.show.figure import TapeFigure

        figure = TapeFigure(figsize=(6, 4), layout="constrained")
        axes = figure.subplots()
        floor = max(abs(worst.by_difference) * 1e-17, 1e-30)  # a log scale cannot show 0
        steps, errors = zip(*worst.errors_by_step, strict=True)
        axes.loglog(steps, [max(error, floor) for error in errors], "o-", label="error")
        axes.axhline(max(worst.tolerance, floor), color="gray", linestyle="--", label="tolerance")
        axes.set(xlabel="step size", ylabel="|rule − finite difference|")
        verdict = f"failed in {self.op}" if self.op else self.verdict
        axes.set_title(f"{worst.name}: {verdict}", parse_math=False)
        axes.legend()
        if path is not None:
            figure.savefig(path)
        return figure


def _place(fault: Fault) -> str:
    return f"{fault.input} of {fault.op}" if fault.op else fault.input


class GradcheckError(AssertionError):
    """A gradient is wrong. `.op` is the faulty op's name, or None; `.report` has the rest."""

    def __init__(self, report: GradcheckReport) -> None:
        super().__init__(report)
        self.report, self.op = report, report.op
