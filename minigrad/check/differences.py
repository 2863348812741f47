"""Comparing the rules with finite differences, one direction at a time.

A step that is too long meets curvature, and one that is too short meets rounding. So a direction
that does not agree at once is tried on a whole ladder of steps, and judged on the rung whose
neighbours agree with it best. How well they agree is the tolerance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np

from minigrad.check.subject import Subject, subscript
from minigrad.kernels.types import Array

RELATIVE_TOLERANCE = 1e-6
_FIRST_STEP = 1e-5
_RANDOM_TRIES = 3
# What a function may raise when a step takes it out of its domain.
OUT_OF_DOMAIN = (ArithmeticError, ValueError, IndexError)


class Budget(NamedTuple):
    """Up to how many inputs and outputs are checked one by one, rather than in random mixtures."""

    inputs: int
    outputs: int


class Direction(NamedTuple):
    """A way to move the inputs."""

    moves: dict[int, Array]  # by input number; a step of 1 is about the size of the values
    element: int | None = None  # the flat position, if just one element moves, by 1

    @property
    def input(self) -> int:
        """The number of the first input that moves."""
        return next(iter(self.moves))


@dataclass
class Slope:
    """The slopes along one direction. Each array has an element per output row."""

    direction: Direction
    by_rule: Array
    by_difference: Array
    tolerance: Array
    kinked: Array  # the slopes to the left and to the right differ
    left: Array
    right: Array

    @property
    def excess(self) -> Array:
        """The disagreement, in tolerances."""
        with np.errstate(all="ignore"):
            gap = np.abs(self.by_rule - self.by_difference)
            excess = np.where(gap == 0, 0, gap / self.tolerance)
        return np.where(self.unmeasured, 0, np.where(np.isnan(excess), np.inf, excess))

    @property
    def unmeasured(self) -> Array:
        """Where differences give no slope: it is infinite, or the function is undefined nearby."""
        runs_away = np.isinf(self.by_rule) & (self.tolerance > 0.1 * np.abs(self.by_difference))
        return runs_away | ~np.isfinite(self.by_difference)

    @property
    def disagrees(self) -> bool:
        """Whether any row is out of tolerance."""
        return bool((self.excess > 1).any())

    @property
    def is_rough(self) -> bool:
        """Whether any row has a kink, a jump or an infinite slope."""
        return bool((self.kinked | self.unmeasured).any())


class Comparison:
    """The rules' slopes and the measured slopes of one subject."""

    def __init__(self, subject: Subject, budget: Budget) -> None:
        self.subject, self.run = subject, subject.run(subject.point)
        self._random = np.random.default_rng(0)
        self._values = self.run.values
        self.finite = np.flatnonzero(np.isfinite(self._values))
        self.one_by_one = len(self.finite) <= budget.outputs
        count = len(self.finite)
        self._rows = np.eye(count) if self.one_by_one else self._signs((_RANDOM_TRIES, count))
        rows, noise = [], []
        # A seed of 1 would not show up a rule that ignores its gradient, or that gradient's sign.
        for row, factor in zip(self._rows, cycle([-0.5, 2.0]), strict=False):
            weights = np.zeros(self._values.size)
            weights[self.finite] = factor * row
            gradients, rounding = self.run.row(weights)
            rows.append([gradient / factor for gradient in gradients])
            noise.append(rounding / abs(factor))
        # For each input, a matrix with a row of derivatives for each row of the outputs.
        self._jacobians = [
            np.array([row[number] for row in rows]).reshape(len(rows), x.size)
            for number, x in enumerate(subject.point)
        ]
        self._scales = [np.max(abs(j), 1, where=np.isfinite(j), initial=0) for j in self._jacobians]
        self._noise = 4 * np.array(noise)
        self.exhaustive = sum(x.size for x in subject.point) <= budget.inputs
        # Where the values are not finite themselves, a NaN among the gradients proves nothing.
        self._all_finite = all(np.isfinite(x).all() for x in (self._values, *subject.point))
        self._measured: list[Slope] = []
        self._unmeasured = map(self.along, self._directions() if count else ())

    @property
    def slopes(self) -> list[Slope]:
        """Every direction, measured."""
        self._measured += self._unmeasured
        return self._measured

    def is_plainly_right(self) -> bool:
        """Whether all directions agree and are smooth. It measures no further than it must."""
        for slope in self._unmeasured:
            self._measured.append(slope)
            if slope.disagrees or slope.is_rough:
                return False
        return not any(slope.disagrees or slope.is_rough for slope in self._measured)

    def _signs(self, shape: tuple[int, ...]) -> Array:
        """Random, with no element so small that it would go unchecked."""
        return self._random.choice([-1, 1], shape) * self._random.uniform(0.5, 1.5, shape)

    def _directions(self) -> Iterator[Direction]:
        for number, x in enumerate(self.subject.point):
            if self.exhaustive or x.size <= _RANDOM_TRIES:
                yield from (self._one(number, int(i)) for i in np.flatnonzero(np.isfinite(x)))
            else:
                for _ in range(_RANDOM_TRIES):
                    yield Direction({number: self._signs(x.shape) * typical_sizes(x)})

    def _one(self, number: int, element: int) -> Direction:
        move = np.zeros(self.subject.point[number].shape)
        move.flat[element] = 1
        return Direction({number: move}, element)

    def together(self) -> Slope:
        """The slope as all inputs rise alike. That keeps ties tied, so their shares must add up."""
        return self.along(
            Direction(dict(enumerate(np.isfinite(x) * 1.0 for x in self.subject.point)))
        )

    def _size(self, direction: Direction) -> float:
        if direction.element is None:
            return 1.0
        return float(abs(self.subject.point[direction.input].flat[direction.element])) or 1.0

    def steps(self, direction: Direction) -> Array:
        """The ladder of steps for `direction`, longest first."""
        size = np.log10(self._size(direction))
        longest, shortest = max(size, 0) - 1.5, min(size, 0) - 10
        return 10.0 ** np.linspace(longest, shortest, min(int(longest - shortest) + 2, 30))

    def _change(self, direction: Direction, step: float) -> Array:
        point = list(self.subject.point)
        for number, move in direction.moves.items():
            point[number] = np.asarray(point[number] + step * move)
        try:
            change = self.subject.run(point).values - self._values
        except OUT_OF_DOMAIN:
            return np.full(len(self._rows), np.nan)
        return change[self.finite] if self.one_by_one else self._rows @ change[self.finite]

    @np.errstate(all="ignore")
    def one_sided(self, direction: Direction, steps: Array) -> tuple[Array, Array]:
        """The slopes to the left and to the right, with a row for each step."""
        left, right = ([self._change(direction, s * h) / (s * h) for h in steps] for s in (-1, 1))
        return np.array(left), np.array(right)

    def _by_rule(self, direction: Direction) -> tuple[Array, Array]:
        """Each row's slope by the rules, and the size of slope that is usual for the row."""
        slopes, scales = np.zeros((2, len(self._rows)))
        for number, move in direction.moves.items():
            moved = np.flatnonzero(move)
            slopes += self._jacobians[number][:, moved] @ move.flat[moved]
            scales += self._scales[number] * np.abs(move).max(initial=0)
        return slopes, scales

    @np.errstate(all="ignore")
    def along(self, direction: Direction) -> Slope:
        """Measure one direction."""
        by_rule, scale = self._by_rule(direction)
        slack = RELATIVE_TOLERANCE * np.nan_to_num(np.abs(by_rule), posinf=0) + 1e-9 * scale
        slack += 1e-13 * scale.max()
        step = _FIRST_STEP * self._size(direction)
        (left,), (right,) = self.one_sided(direction, np.array([step]))
        middle, rounding = (left + right) / 2, self._noise / step
        tolerance = slack + np.minimum(rounding, RELATIVE_TOLERANCE * scale)
        smooth = np.abs(right - left) <= 1e-3 * scale
        measurable = (
            (rounding <= 1e-4 * scale) | (self._noise == 0) | (scale.max() > 1e4 * rounding)
        )
        if np.all((np.abs(by_rule - middle) <= tolerance) & smooth & measurable):
            return Slope(direction, by_rule, middle, tolerance, ~smooth, left, right)
        moved = max(np.abs(move).max(initial=0) for move in direction.moves.values())
        return self._on_ladder(direction, by_rule, slack + 1e-11 * self._scale_nearby * moved)

    @cached_property
    def _scale_nearby(self) -> float:
        """How large gradients are close by. A rule's zero may be rounding on that scale."""
        try:
            run = self.subject.run(self._nudged())
            gradients, _ = run.row(np.isfinite(run.values) * self._signs(run.values.shape))
        except OUT_OF_DOMAIN:
            return 0.0
        return min(float(np.max(abs(g), where=np.isfinite(g), initial=0)) for g in gradients)

    def _on_ladder(self, direction: Direction, by_rule: Array, slack: Array) -> Slope:
        steps = self.steps(direction)
        left, right = self.one_sided(direction, steps)
        middle, rounding = (left + right) / 2, self._noise / steps[:, None]
        jumps = np.abs(np.diff(middle, axis=0))
        # Curvature's error falls a hundredfold per rung, so the jump from above mostly is not ours.
        error = np.maximum(jumps[:-1] / 30, jumps[1:]) + rounding[1:-1]
        error = np.where(np.isnan(error), np.inf, error)
        hit = (np.abs(middle[1:-1] - by_rule) <= slack) & (rounding[1:-1] <= 100 * slack)
        rung = np.where(hit.any(0), hit.argmax(0), error.argmin(0))
        rows = np.arange(len(by_rule))
        measured = np.where(
            np.isfinite(error[rung, rows]) | hit.any(0), middle[rung + 1, rows], np.nan
        )
        if not self._all_finite:
            measured[np.isnan(by_rule)] = np.nan
        tolerance = slack + np.where(hit.any(0), 0, 4 * error[rung, rows])

        # Between the two sides, curvature leaves a gap that shrinks with the step; a kink's stays.
        gap, visible = np.abs(right - left), 30 * rounding + slack
        last = len(steps) - 1 - (gap > visible)[::-1].argmax(0)
        gap_there = gap[last, rows]
        stays = (
            (gap_there > visible[last, rows]) & (last > 0) & (gap_there > gap[last - 1, rows] / 2)
        )
        closes_later = (last < len(steps) - 1) & (
            visible[(last + 1) % len(steps), rows] < gap_there / 3
        )
        sides = left[last, rows], right[last, rows]
        return Slope(direction, by_rule, measured, tolerance, stays & ~closes_later, *sides)

    def narrowed(self, slope: Slope) -> Slope:
        """One element that is to blame for `slope`, found by halving its direction."""
        if slope.direction.element is not None or len(slope.direction.moves) > 1:
            return slope
        number, row = slope.direction.input, slope.excess.argmax()
        move = slope.direction.moves[number]

        @np.errstate(all="ignore")
        def miss(elements: Array) -> float:
            part = Direction({number: np.zeros(move.shape)})
            part.moves[number].flat[elements] = move.flat[elements]
            measured = np.mean(self.one_sided(part, np.array([_FIRST_STEP / 10])), axis=0)[0]
            return float(
                np.nan_to_num(abs(self._by_rule(part)[0][row] - measured[row]), nan=np.inf)
            )

        suspects = np.flatnonzero(move)
        while len(suspects) > 1:
            suspects = max(np.array_split(suspects, 2), key=miss)
        single = self.along(self._one(number, int(suspects[0])))
        return single if single.disagrees else slope

    def is_linear_in_seed(self) -> bool:
        """Whether the rules' answer is proportional to the gradient that they are given."""
        weights = np.isfinite(self._values) * self._signs(self._values.shape)
        pairs = zip(self.run.row(weights)[0], self.run.row(-2 * weights)[0], strict=True)
        return all(np.allclose(-2 * once, twice, atol=0, equal_nan=True) for once, twice in pairs)

    def describe(self, slope: Slope, row: int) -> str:
        """Which derivative an element of `slope` is."""
        output = (
            self.run.element_name(self.finite[row]) if self.one_by_one else "(a mix of outputs)"
        )
        direction = slope.direction
        name = self.subject.names[direction.input]
        if len(direction.moves) > 1:
            return f"d {output} as all inputs rise together"
        if direction.element is None:
            return f"d {output} along a direction in {name}"
        shape = self.subject.point[direction.input].shape
        return f"d {output} / d {name}{subscript(direction.element, shape)}"

    def _nudged(self) -> list[Array]:
        point = self.subject.point
        return [np.asarray(x + 1e-3 * self._signs(x.shape) * typical_sizes(x)) for x in point]

    def nearby(self, budget: Budget) -> "Comparison":
        """The same comparison a little way off, where no kink or tie is likely."""
        return Comparison(self.subject.at(self._nudged()), budget)


def typical_sizes(x: Array) -> Array:
    """|x|, with the average size standing in for zeros, and 0 for what is not finite."""
    sizes = np.where(np.isfinite(x), np.abs(x), 0)
    usual = float(sizes.mean()) if sizes.any() else 1.0
    return np.where(x == 0, usual, sizes)
