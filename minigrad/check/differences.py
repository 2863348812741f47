"""Comparing the rules with finite differences, one direction at a time.

A direction that does not agree at the first step is tried on a whole ladder of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np

from minigrad.check import ladder
from minigrad.check.subject import Subject, precision_of, subscript
from minigrad.kernels.types import Array

RELATIVE_TOLERANCE = 1e-6  # in float64
_STRATUM = 1e-4  # of the largest: smaller gradients would be lost in a mixture with it
_RANDOM_TRIES = 3
# What a function may raise when a step takes it out of its domain.
OUT_OF_DOMAIN = (ArithmeticError, ValueError, IndexError, AssertionError, RuntimeError)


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


@dataclass(frozen=True)
class Slope:
    """The slopes along one direction. Each array has an element per output row."""

    direction: Direction
    by_rule: Array
    by_difference: Array
    tolerance: Array
    kinked: Array  # the slopes to the left and to the right differ
    left: Array
    right: Array

    @cached_property
    def excess(self) -> Array:
        """The disagreement, in tolerances."""
        with np.errstate(all="ignore"):
            gap = np.abs(self.by_rule - self.by_difference)
            excess = np.where(gap == 0, 0, gap / self.tolerance)
        return np.where(self.unmeasured, 0, np.where(np.isnan(excess), np.inf, excess))

    @cached_property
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

    def __init__(self, subject: Subject, budget: Budget, only: int | None = None) -> None:
        self._only = only
        self._numbers = range(len(subject.point)) if only is None else [only]  # of the inputs
        self.subject, self.run = subject, subject.run(subject.point)
        self._random = np.random.default_rng(0)
        self._run_rules(subject, budget)

    @np.errstate(all="ignore")  # not around the run, whose ops would take it for the user's line
    def _run_rules(self, subject: Subject, budget: Budget) -> None:
        self._values = self.run.values
        self.finite = np.flatnonzero(np.isfinite(self._values))
        self.one_by_one = len(self.finite) <= budget.outputs
        count = len(self.finite)
        self._rows = np.eye(count) if self.one_by_one else self._signs((_RANDOM_TRIES, count))
        if not self.one_by_one:  # one mixture in which small outputs count as much as large ones
            sizes = abs(self._values[self.finite])
            self._rows[-1] /= np.maximum(sizes / (sizes.max() or 1), 1e-12)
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
        effects = [
            abs(j) * typical_sizes(x).ravel()
            for j, x in zip(self._jacobians, subject.point, strict=True)
        ]
        self._effects = [np.max(e, 1, where=np.isfinite(e), initial=0) for e in effects]
        self._noise = np.array(noise)
        self._eps = max(float(np.finfo(subject.dtype).eps), precision_of(self._values))
        # A rule that works in float32 cannot be held to more, whatever the forward pass does.
        self._rule_eps = max([self._eps, *[precision_of(j * 1.0) for j in self._jacobians]])
        self.precision = max(RELATIVE_TOLERANCE, 30 * self._rule_eps)
        self.exhaustive = sum(subject.point[n].size for n in self._numbers) <= budget.inputs
        # Where the values are not finite themselves, a NaN among the gradients proves nothing.
        self._all_finite = all(np.isfinite(x).all() for x in (self._values, *subject.point))
        self._measured: list[Slope] = []
        self._unmeasured = iter(list(self._directions()) if count else [])

    @property
    def slopes(self) -> list[Slope]:
        """Every direction, measured."""
        self._measured += map(self.along, self._unmeasured)
        return self._measured

    def is_plainly_right(self) -> bool:
        """Whether all directions agree and are smooth. It measures no further than it must."""
        for slope in map(self.along, self._unmeasured):
            self._measured.append(slope)
            if slope.disagrees or slope.is_rough:
                return False
        return not (any(s.disagrees or s.is_rough for s in self._measured) or self.undecided)

    @cached_property
    def undecided(self) -> list[Slope]:
        """The slopes that matter to their input, and that differences could not pin down."""
        sizes = [
            np.where(np.isfinite(s.by_rule), abs(s.by_rule), 0) * self._size(s.direction)
            for s in self.slopes
        ]
        largest = {s.direction.input: np.zeros(len(self._rows)) for s in self.slopes}
        for slope, size in zip(self.slopes, sizes, strict=True):
            largest[slope.direction.input] = np.maximum(largest[slope.direction.input], size)
        overall = max([1.0, *[size.max() for size in sizes]])
        found = []
        for slope, size in zip(self.slopes, sizes, strict=True):
            doubt = np.where(slope.unmeasured, size, slope.tolerance * self._size(slope.direction))
            is_vague = (doubt > 0.05 * largest[slope.direction.input]) & (doubt > 1e-3 * overall)
            is_vague[len(self._rows) - (not self.one_by_one) :] = False  # it magnifies rounding
            is_smooth = ~slope.kinked | (slope.unmeasured & (size > 1e10))
            found += [slope] * bool((is_vague & is_smooth & np.isfinite(slope.by_rule)).any())
        return found

    def _signs(self, shape: tuple[int, ...]) -> Array:
        """Random, with no element so small that it would go unchecked."""
        return self._random.choice([-1, 1], shape) * self._random.uniform(0.5, 1.5, shape)

    def _directions(self) -> Iterator[Direction]:
        for number, x in enumerate(self.subject.point):
            if number in self.subject.defects or number not in self._numbers:
                continue
            if self.exhaustive or x.size <= _RANDOM_TRIES:
                yield from (self._one(number, int(i)) for i in np.flatnonzero(np.isfinite(x)))
            else:
                for _ in range(_RANDOM_TRIES):
                    yield Direction({number: self._signs(x.shape) * typical_sizes(x)})
                for members in self._strata(number):
                    yield Direction({number: self._signs(x.shape) * typical_sizes(x) * members})

    @np.errstate(all="ignore")
    def _strata(self, number: int) -> list[Array]:
        """Masks of the elements whose gradients are far below the largest, grouped by size."""
        x = self.subject.point[number]
        effects = abs(self._jacobians[number][:2]).max(0).reshape(x.shape) * typical_sizes(x)
        levels = np.log(effects / np.fmax.reduce(effects, None)) // np.log(_STRATUM)
        levels = np.where(effects == 0, 5, np.minimum(np.nan_to_num(levels), 4))
        groups = [(levels == level) & np.isfinite(x) for level in range(1, 6)]
        return [group for group in groups if group.any() and not group.all()]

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
        return ladder.steps_for(self._size(direction), float(np.finfo(self.subject.dtype).eps))

    def _first_step(self, direction: Direction) -> float:
        return float(2 ** np.round(np.log2(self._size(direction) * self._eps ** (1 / 3))))

    def _change(self, direction: Direction, step: float) -> Array:
        point = list(self.subject.point)
        for number, move in direction.moves.items():
            point[number] = np.asarray(point[number] + step * move)
        try:
            change = self.subject.run(point, None).values - self._values
        except OUT_OF_DOMAIN:
            return np.full(len(self._rows), np.nan)
        return change[self.finite] if self.one_by_one else self._rows @ change[self.finite]

    @np.errstate(all="ignore")
    def one_sided(self, direction: Direction, steps: Array) -> tuple[Array, Array]:
        """The slopes to the left and to the right, with a row for each step."""
        left, right = ([self._change(direction, s * h) / (s * h) for h in steps] for s in (-1, 1))
        return np.array(left), np.array(right)

    def _by_rule(self, direction: Direction) -> tuple[Array, Array, Array]:
        """Each row's slope by the rules, the size of its terms, and a size usual for the row."""
        slopes, terms, scales = np.zeros((3, len(self._rows)))
        for number, move in direction.moves.items():
            moved = np.flatnonzero(move)
            parts = self._jacobians[number][:, moved] * move.flat[moved]
            slopes += parts.sum(1)
            terms += np.nan_to_num(np.hypot.reduce(parts, 1, initial=0), posinf=0)
            usual = self._scales[number] * np.abs(move).max(initial=0)
            # Beside the gradient of a tiny element, that of a huge one is small but no rounding.
            scales += (
                np.minimum(usual, self._effects[number] / self._size(direction))
                if len(direction.moves) == 1
                else usual
            )
        return slopes, terms, scales

    @np.errstate(all="ignore")
    def along(self, direction: Direction) -> Slope:
        """Measure one direction."""
        by_rule, terms, scale = self._by_rule(direction)
        floor = max(1e-11, 4 * self._rule_eps)
        slack = (
            self.precision * terms + floor * scale + 1e-2 * floor * scale.max() * self.one_by_one
        )
        step = self._first_step(direction)
        (left,), (right,) = self.one_sided(direction, np.array([step]))
        middle, rounding = (left + right) / 2, 4 * self._noise / step
        tolerance = slack + np.minimum(rounding, 30 * self.precision * terms)
        smooth = np.abs(right - left) <= max(1e-3, 30 * self._eps ** (1 / 3)) * scale
        is_visible = (rounding <= 100 * self.precision * scale.max()) | (self._noise == 0)
        if np.all((np.abs(by_rule - middle) <= tolerance) & smooth & is_visible):
            return Slope(direction, by_rule, middle, tolerance, ~smooth, left, right)
        steps = self.steps(direction)
        # Rounding may hide a slope from the first step, but then it shows at a longer one.
        if not np.any([by_rule, left, right]) and not np.any(
            self.one_sided(direction, ladder.sampled(steps[steps > step]))
        ):
            return self._by_ladder(direction, by_rule, slack, np.zeros((2, len(steps), len(left))))
        # If a second, unrelated step gives the very same slopes, they need no ladder either. Its
        # ratio is no simple fraction, or a staircase could give both the same wrong slope.
        again = np.mean(self.one_sided(direction, np.array([step / np.e])), axis=0)[0]
        spread = np.abs(again - middle)
        is_settled = (spread <= 1e-8 * abs(middle)) & (abs(right - left) <= 1e-3 * abs(middle))
        if np.all(is_settled & is_visible & ((middle != 0) | (by_rule == 0))):
            tolerance = slack + RELATIVE_TOLERANCE * abs(middle) + rounding
            return Slope(direction, by_rule, again, tolerance, ~is_settled, left, right)
        return self._by_ladder(
            direction, by_rule, slack, np.array(self.one_sided(direction, steps))
        )

    def _by_ladder(self, direction: Direction, by_rule: Array, slack: Array, sides: Array) -> Slope:
        slack = slack + 1e-11 * self._scale_nearby(direction)
        left, right = sides
        reading = ladder.read(self.steps(direction), left, right, self._noise, by_rule, slack)
        if not self._all_finite:
            reading.slope[np.isnan(by_rule)] = np.nan
        return Slope(direction, by_rule, *reading)

    def _scale_nearby(self, direction: Direction) -> float:
        """How large slopes are close by. A rule's zero may be rounding on that scale."""
        largest, effect = self._gradients_nearby
        moved = max(np.abs(move).max(initial=0) for move in direction.moves.values())
        return min(largest * moved, effect / self._size(direction))

    @cached_property
    def _gradients_nearby(self) -> tuple[float, float]:
        try:
            run = self.subject.run(point := self._nudged())
            gradients, _ = run.row(np.isfinite(run.values) * self._signs(run.values.shape))
        except OUT_OF_DOMAIN:
            return 0.0, 0.0
        effects = [g * typical_sizes(x) for g, x in zip(gradients, point, strict=True)]
        return min(map(_largest, gradients)), min(map(_largest, effects))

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
            measured = np.mean(self.one_sided(part, np.array([self._first_step(part)])), axis=0)[0]
            return float(
                np.nan_to_num(abs(self._by_rule(part)[0][row] - measured[row]), nan=np.inf)
            )

        suspects = np.flatnonzero(move)
        while len(suspects) > 1:
            suspects = max(np.array_split(suspects, 2), key=miss)
        single = self.along(self._one(number, int(suspects[0])))
        return single if single.disagrees else slope

    def is_linear_in_seed(self, number: int) -> bool:
        """Whether the gradient of an input is proportional to the one that the rules are given."""
        weights = np.isfinite(self._values) * self._signs(self._values.shape)
        once, twice = (self.run.row(factor * weights)[0][number] for factor in (1, -2))
        return np.allclose(-2 * once, twice, atol=0, equal_nan=True)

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
        return Comparison(self.subject.at(self._nudged()), budget, self._only)


def _largest(values: Array) -> float:
    return float(np.max(abs(values), where=np.isfinite(values), initial=0))


def typical_sizes(x: Array) -> Array:
    """|x|, with the average size standing in for zeros, and 0 for what is not finite."""
    sizes = np.where(np.isfinite(x), np.abs(x), 0)
    usual = float(sizes.mean()) if sizes.any() else 1.0
    return np.where(x == 0, usual, sizes)
