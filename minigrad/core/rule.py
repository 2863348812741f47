"""A backward rule, and how its parameter names decide what the tape keeps."""

import inspect
import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.parameters import Parameters

OUT = -1  # the result follows the arguments in the list that a rule picks from


class Wish(NamedTuple):
    """One thing that a rule asks for: the value or shape at a place in the flat arguments."""

    place: int | slice | None  # None asks for the input's position within `*args`
    shape_only: bool = False


def _shape_of(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


class Rule:
    """The function that turns the gradient of an op's result into that of one input."""

    def __init__(
        self, parameters: Parameters, position: int, function: Callable[..., Any], builtin: bool
    ) -> None:
        self.op_name = parameters.op_name
        self.builtin = builtin
        self.position = position
        self.input = parameters.label(position)
        self.function = function
        self._within_variadic = position - len(parameters.names)
        self.wishes = [self._resolve(name, parameters) for name in self._wish_names()]
        read = [place for place, shape_only in self.wishes if not shape_only]
        self._reads = {place for place in read if isinstance(place, int)}
        self._reads_from = min((p.start for p in read if isinstance(p, slice)), default=math.inf)
        # From the flat arguments followed by the result, picks what `function` takes after `g`.
        self.pick: Callable[[Sequence[Any]], Sequence[Any]] = self._make_picker()

    def needs(self, position: int) -> bool:
        """Whether the rule reads the value of the argument at `position`."""
        return position in self._reads or position >= self._reads_from

    def _wish_names(self) -> list[str]:
        if not callable(self.function):
            raise TypeError(f"{self}: expected a function, got {self.function!r}")
        if self.builtin and not hasattr(self.function, "__wrapped__"):  # quicker, at import
            code = self.function.__code__
            return list(code.co_varnames[1 : code.co_argcount])
        declared = list(inspect.signature(self.function).parameters.values())
        if not declared or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in declared):
            raise TypeError(f"{self} must take the gradient first, then plain named parameters")
        return [p.name for p in declared[1:]]

    def _resolve(self, name: str, parameters: Parameters) -> Wish:
        places: dict[str, int | slice] = {"out": OUT}
        places |= {label: position for position, label in enumerate(parameters.names)}
        if parameters.variadic:
            places[parameters.variadic] = slice(len(parameters.names), OUT)
        if name in places:
            return Wish(places[name])
        if name.removesuffix("_shape") in places:
            return Wish(places[name.removesuffix("_shape")], shape_only=True)
        if name == "position" and self._within_variadic >= 0:
            return Wish(None)
        raise ValueError(
            f"{self} asks for {name!r}. It may ask for {', '.join(places)}, "
            "or for any of those followed by _shape"
        )

    def _make_picker(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        if not self.builtin:  # all the shapes come last, to check the rule's answer against
            return lambda values: [*self._pick_one_by_one(values), list(map(_shape_of, values))]
        places = [p for p, shape_only in self.wishes if isinstance(p, int) and not shape_only]
        if len(places) < len(self.wishes):
            return self._pick_one_by_one
        if len(places) > 1:
            return itemgetter(*places)
        return itemgetter(slice(places[0], places[0] + 1 or None) if places else slice(0))

    def _pick_one_by_one(self, values: Sequence[Any]) -> Sequence[Any]:
        picked: list[Any] = []
        for place, shape_only in self.wishes:
            if place is None:
                picked.append(self._within_variadic)
            elif not shape_only:
                picked.append(values[place])
            elif isinstance(place, slice):
                picked.append([value.shape for value in values[place]])
            else:
                value = values[place]
                picked.append(value.shape if type(value) is np.ndarray else np.shape(value))
        return picked

    def __str__(self) -> str:
        return f"the backward rule of {self.op_name} for {self.input}"
