"""Gradients that are not minigrad's: a function that gives them, or a forward and a backward."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.check import causes
from minigrad.check.arguments import argument_names, as_array_if_floats, leaf_names
from minigrad.check.stillness import dice_of, rewinding
from minigrad.check.subject import Run, Subject, precision_of
from minigrad.core.dtypes import FLOAT64, is_float
from minigrad.core.errors import RuleError
from minigrad.core.trees import leaves, rebuild, tree_map
from minigrad.kernels.types import Array, DType


@dataclass
class Outside(Subject):
    """Its body gives the results, and `pull(point, seeds)` a gradient for each input."""

    pull: Callable[..., list[Any]] = field(kw_only=True)

    def run(self, point: Sequence[Array], on_op: Any = None) -> Run:
        return _OutsideRun(self, [array.astype(self.dtype) for array in point])


class _OutsideRun(Run):
    def __init__(self, subject: Outside, point: list[Array]) -> None:
        self.subject, self.point, self.calls, self.exits = subject, point, [], []
        with rewinding(subject.dice):
            self._take(float_arrays(subject.body(point, None)))  # type: ignore[arg-type]

    def row(self, weights: Array) -> tuple[list[Array], float]:
        subject, ends = self.subject, np.cumsum([y.size for y in self.outputs])
        seeds = [
            part.reshape(y.shape).astype(y.dtype if y.itemsize >= 4 else FLOAT64)
            for part, y in zip(np.split(weights, ends[:-1]), self.outputs, strict=True)
        ]
        with rewinding(subject.dice):
            try:
                found = subject.pull(self.point, seeds)
            except Exception as error:
                message = f"the gradient's code raised {type(error).__name__}: {error}"
                raise RuleError(message) from error
        gradients = [self._checked(number, gradient) for number, gradient in enumerate(found)]
        effects = [abs(x * g) for x, g in zip(self.point, gradients, strict=True)]
        eps = max(precision_of(self.values), float(np.finfo(subject.dtype).eps))
        total = sum(np.sum(e, where=np.isfinite(e)) for e in [*effects, abs(weights * self.values)])
        return gradients, eps * float(total)

    def _checked(self, number: int, gradient: Any) -> Array:
        """Shapes are strict. What cannot be compared is noted as a defect, and counts as zero."""
        shape = self.point[number].shape
        array = None if gradient is None else np.asarray(_plain(gradient))
        if array is None:
            cause = "no gradient was returned for it. If it is a constant, close over it"
        elif array.dtype.kind not in "biu" and not is_float(array.dtype):
            cause = f"its gradient is {array.dtype}, and should be real numbers"
        elif array.shape != shape:
            cause = causes.of_shape(array.shape, shape)
        else:
            return array.astype(FLOAT64)
        self.subject.defects[number] = cause
        return np.zeros(shape)


def _plain(value: Any) -> Any:
    return value.detach().data if isinstance(value, Variable) else value


def float_arrays(result: Any) -> list[Array]:
    """The results that can have a gradient. Python's integers count, as in `max(x, 0)`."""
    found = [np.array(float(x) if type(x) is int else _plain(x)) for x in leaves(result)]
    if any(array.dtype.kind == "c" for array in found):
        raise TypeError("gradcheck: a result is complex; return its real and imaginary parts")
    if floats := [array for array in found if is_float(array.dtype)]:
        return floats
    raise TypeError("gradcheck: the function must return at least one float result")


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float | np.ndarray | np.generic) and is_float(np.asarray(leaf).dtype)


def _holds_integers(value: Any) -> bool:
    kinds = [np.asarray(leaf).dtype.kind for leaf in leaves(value)]
    return not isinstance(value, dict) and bool(kinds) and set(kinds) <= {"i", "u"}


def _pair(result: Any, what: str) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"gradcheck: with {what}, not a {type(result).__name__}")
    return result


class _ByHand:
    """Calls the user's functions on fresh plain arrays, and matches gradients to arguments."""

    def __init__(self, f: Any, inputs: Sequence[Any], gradient: Any, backward: Any) -> None:
        self.f, self.gradient, self.backward = f, gradient, backward
        self.names = argument_names(f, len(inputs))
        self.inputs = [as_array_if_floats(rebuild(x, map(_plain, leaves(x)))) for x in inputs]
        if gradient is not None and inputs and _holds_integers(self.inputs[0]):
            self.inputs[0] = np.array(self.inputs[0], FLOAT64)  # a start that SciPy takes too
        self.checked = [p for p, leaf in enumerate(leaves(self.inputs)) if _is_float(leaf)]
        self.positions: list[int] = []  # the arguments that the gradients are for
        self.notes: list[str] = []

    def arguments(self, point: Sequence[Array]) -> list[Any]:
        """Copies, since such code often writes into what it is given."""
        given = [x.copy() if isinstance(x, np.ndarray) else x for x in leaves(self.inputs)]
        for place, array in zip(self.checked, point, strict=True):
            was_array = isinstance(given[place], np.ndarray)
            given[place] = array.copy() if was_array else array[()]
        return rebuild(self.inputs, given)

    def value(self, point: Sequence[Any], _: Any = None) -> Any:
        result = self.f(*self.arguments(point))
        if self.backward is not None:
            return _pair(result, "backward=, the function must return (out, cache)")[0]
        if self.gradient is True:
            return _pair(result, "gradient=True, the function must return (value, gradient)")[0]
        return result

    def answer(self, point: Sequence[Array], seeds: list[Array]) -> Any:
        """What the user's gradient code returns."""
        if self.backward is not None:
            out, cache = self.f(*self.arguments(point))
            supply = iter(copy.deepcopy(seeds))
            parts = [
                next(supply) if _is_float(_plain(x)) or type(x) is int else None
                for x in leaves(out)
            ]
            return self.backward(rebuild(out, [x if x is None else x[()] for x in parts]), cache)
        if self.gradient is True:
            return self.f(*self.arguments(point))[1]
        return self.gradient(*self.arguments(point))

    def settle(self, answer: Any) -> None:
        """Decide which arguments the gradients are for. Any other floats are settings."""
        floats = [p for p, x in enumerate(self.inputs) if any(map(_is_float, leaves(x)))]
        alike = [p for p in floats if _shapes(self.inputs[p]) == _shapes(answer)]
        if self.backward is None and alike == floats[:1]:
            floats = alike
        arrays = [p for p in floats if not isinstance(self.inputs[p], dict | float)] or floats
        items = self._items(answer, floats)
        readings = [floats, arrays, list(range(len(self.inputs)))]
        if self.backward is None and not isinstance(answer, tuple):
            readings.append(floats[:1])  # the rest are data, as SciPy's `args` are
        self.positions = next((r for r in readings if len(r) == len(items)), arrays)
        if len(items) > len(self.positions):
            raise RuleError(f"{len(items)} gradients were returned for {len(floats)} float inputs")
        found, settled, place = self._by_leaf(answer), [], 0
        for position, (argument, name) in enumerate(zip(self.inputs, self.names, strict=True)):
            for leaf, label in zip(leaves(argument), leaf_names(argument, name), strict=True):
                is_given = found.get(place) is not None
                if (
                    _is_float(leaf)
                    and position in self.positions
                    and (is_given or np.ndim(leaf) or leaf is argument)
                ):
                    settled.append(place)
                elif _is_float(leaf) and (np.ndim(leaf) or leaf is argument):
                    self.notes.append(
                        f"no gradient was returned for {label}, so it was not checked"
                    )
                elif is_given and np.asarray(leaf).dtype.kind in "iu" and np.any(found[place]):
                    self.notes.append(f"{label} is an integer, so it was not checked; pass floats")
                place += 1
        if not settled:
            raise RuleError("no gradient was returned for any input; nest it as they are nested")
        self.checked = settled

    def _items(self, answer: Any, positions: list[int]) -> list[Any]:
        """An item for each argument that has a gradient."""
        first = self.inputs[positions[0]]
        if len(positions) == 1 and isinstance(first, dict | list | tuple):
            return [answer]
        if isinstance(answer, dict) and not isinstance(first, dict):
            return [answer.get(self.names[position]) for position in positions]
        is_array = isinstance(first, np.ndarray) and first.ndim and type(answer) is list
        if is_array and all(np.ndim(item) == 0 for item in leaves(answer)):
            return [answer]  # one gradient, written as a list of numbers
        return list(answer) if isinstance(answer, tuple | list) else [answer]

    def _by_leaf(self, answer: Any) -> dict[int, Any]:
        items = dict(zip(self.positions, self._items(answer, self.positions), strict=False))
        return dict(enumerate(x for p, a in enumerate(self.inputs) for x in _like(a, items.get(p))))

    def pull(self, point: Sequence[Array], seeds: list[Array]) -> list[Any]:
        found = self._by_leaf(self.answer(point, seeds))
        gradients = [found[place] for place in self.checked]
        if self.backward is not None:
            return gradients
        return [_times(seeds, g, x.shape) for g, x in zip(gradients, point, strict=True)]


def _shapes(tree: Any) -> Any:
    return tree_map(lambda leaf: np.shape(_plain(leaf)), tree)


def _like(argument: Any, gradient: Any) -> Iterator[Any]:
    """What `gradient` has for each leaf of `argument`, or None."""
    if isinstance(argument, dict):
        for key, item in argument.items():
            yield from _like(item, gradient.get(key) if isinstance(gradient, dict) else None)
    elif isinstance(argument, list | tuple):
        is_sequence = isinstance(gradient, list | tuple) or np.ndim(_plain(gradient))
        items = list(gradient) if is_sequence else []
        for item, own in zip(argument, items + [None] * len(argument), strict=False):
            yield from _like(item, own)
    elif argument is not None:
        yield gradient


def _times(seeds: list[Array], derivative: Any, shape: tuple[int, ...]) -> Any:
    """The seed times a gradient, a Jacobian, or an elementwise function's derivative."""
    if derivative is None:
        return None
    seed = seeds[0] if len(seeds) == 1 else np.concatenate(seeds, None)
    derivative = np.asarray(_plain(derivative))
    if seed.ndim and derivative.shape == seed.shape + shape:
        used = seed != 0  # an infinite slope elsewhere is no fault of this row
        return np.tensordot(seed[used], derivative[used], 1)
    if seed.size == 1:
        return seed.reshape(()) * derivative
    if derivative.shape == seed.shape == shape:
        return np.where(seed == 0, 0, seed * derivative)
    raise ValueError(
        f"for a result of shape {seed.shape} it must return a Jacobian of shape "
        f"{seed.shape + shape}, not {derivative.shape}"
    )


def by_hand(
    f: Callable[..., Any], inputs: Sequence[Any], gradient: Any, backward: Any, dtype: DType
) -> Outside:
    """The subject for `gradient=` or `backward=`."""
    user = _ByHand(f, inputs, gradient, backward)
    if not user.checked:
        raise ValueError("gradcheck: there is nothing to check; pass float inputs")
    given, dice = leaves(user.inputs), dice_of(f)
    point = [np.array(given[place], dtype) for place in user.checked]
    with rewinding(dice):
        seeds = [np.ones_like(y) for y in float_arrays(user.value(point))]
    with rewinding(dice):
        try:
            answer = user.answer(point, seeds)
        except Exception as error:
            raise RuleError(
                f"the gradient's code raised {type(error).__name__}: {error}"
            ) from error
    user.settle(answer)
    labels = [
        x for a, name in zip(user.inputs, user.names, strict=True) for x in leaf_names(a, name)
    ]
    return Outside(
        user.value,
        [np.array(given[place], dtype).astype(FLOAT64) for place in user.checked],
        [labels[place] for place in user.checked],
        dice,
        dtype,
        user.notes,
        arguments=user.inputs,
        pull=user.pull,
    )
