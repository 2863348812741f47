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

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        details = [
            ("called at", self.source),
            ("worst element", None if self.passed else self.worst),
            ("likely cause", self.cause),
            *(("note", note) for note in self.notes),
        ]
        lines = [f"  {label}: {text}" for label, text in details if text]
        return "\n".join([f"gradcheck {'passed' if self else 'failed'}: {self.summary}", *lines])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the worst element's error against the step size, and save it if `path` is given.

        A right gradient makes a V, with curvature on one side and rounding on the other. A wrong
        one makes a plateau.
        """
        if self.worst is None:
            raise RuntimeError("plot: this check ended before it measured any derivative")
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise ImportError("plot needs matplotlib: pip install matplotlib") from error
        figure = Figure(figsize=(6, 4), layout="constrained")
        axes = figure.subplots()
        floor = max(abs(self.worst.by_difference) * 1e-17, 1e-30)  # a log scale cannot show 0
        steps, errors = zip(*self.worst.errors_by_step, strict=True)
        axes.loglog(steps, [max(error, floor) for error in errors], "o-", label="error")
        axes.axhline(
            max(self.worst.tolerance, floor), color="gray", linestyle="--", label="tolerance"
        )
        axes.set(xlabel="step size", ylabel="|rule − finite difference|")
        verdict = "passed" if self else f"failed in {self.op}" if self.op else "failed"
        axes.set_title(f"{self.worst.name}: {verdict}", parse_math=False)
        axes.legend()
        if path is not None:
            figure.savefig(path)
        return figure


class GradcheckError(AssertionError):
    """A gradient is wrong. `.op` is the faulty op's name, or None; `.report` has the rest."""

    def __init__(self, report: GradcheckReport) -> None:
        super().__init__(report)
        self.report, self.op = report, report.op
