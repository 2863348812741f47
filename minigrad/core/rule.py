"""Backward rules, and how their parameter names decide what the tape keeps."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from minigrad.core import dtypes, foreign
from minigrad.core.errors import RuleError
from minigrad.core.layers import Traced
from minigrad.core.parameters import Parameters
from minigrad.core.stashes import Stash
from minigrad.kernels.types import Shape

OUT = -1  # the result follows the arguments in the list that a rule picks from


class Wish(NamedTuple):
    """One thing that a rule asks for: the value or shape at a place in the flat arguments."""

    place: int | slice | None  # None asks for the input's position within `*args`
    shape_only: bool = False


class Outline(NamedTuple):
    """What the engine remembers of each argument, to check a user's rule against."""

    shape: Shape
    dtype: Any  # the Python type, for anything that is no array


class Notes(NamedTuple):
    """What is saved last for a rule that is run with checks."""

    outlines: list[Any]  # of the arguments, and then of the result
    stash: Stash | None


def outline(value: Any) -> Any:
    """The Outline of a value."""
    return Outline(getattr(value, "shape", ()), getattr(value, "dtype", type(value)))


def shape_of(value: Any) -> Any:
    """`np.shape`, without the detour that it takes for a Variable."""
    return value.shape if hasattr(value, "shape") else np.shape(value)


class Rule:
    """The function that turns the gradient of an op's result into that of one input."""

    def __init__(self, rules: "Rules", position: int, function: Callable[..., Any]) -> None:
        self.parameters = parameters = rules.parameters
        self.op_name, self.input = parameters.op_name, parameters.label(position)
        self.position, self.function, self.joint = position, function, function is rules.joint
        self.builtin = parameters.builtin
        self.trusted = self.builtin and not self.joint  # any other is run with checks
        self._within_variadic = position - len(parameters.names)
        self.names = self._wish_names()
        self.wishes = list(map(self._resolve, self.names))
        read = [place for place, shape_only in self.wishes if not shape_only]
        self._reads = [place for place in read if isinstance(place, int) and place != OUT]
        self._reads_variadic = any(isinstance(place, slice) for place in read)
        # From the flat arguments followed by the result, picks what `function` takes after `g`.
        self.pick: Callable[[Sequence[Any]], Sequence[Any]] = self._make_picker()

    def reads(self, count: int) -> Sequence[int]:
        """The positions, among `count` flat arguments, of those whose values the rule reads."""
        if self._reads_variadic:
            return [*self._reads, *range(len(self.parameters.names), count)]
        return self._reads

    def ask(self, function: Callable[..., Any], saved: Sequence[Any]) -> Any:
        """Call a `function` whose parameters name some of what was `saved` for this rule."""
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        return function(*[saved[self.names.index(name)] for name in names])

    def _wish_names(self) -> list[str]:
        if not callable(self.function):
            raise TypeError(f"{self}: expected a function, got {self.function!r}")
        if self.trusted and not hasattr(self.function, "__wrapped__"):  # quicker, at import
            code = self.function.__code__
            return list(code.co_varnames[1 : code.co_argcount])
        declared = list(inspect.signature(self.function).parameters.values())
        if not declared or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in declared):
            raise TypeError(f"{self} must take the gradient first, then plain named parameters")
        return [p.name for p in declared[1:]]

    def _resolve(self, name: str) -> Wish:
        places: dict[str, int | slice] = {"out": OUT}
        places |= {label: position for position, label in enumerate(self.parameters.names)}
        if self.parameters.variadic:
            places[self.parameters.variadic] = slice(len(self.parameters.names), OUT)
        if name in places:
            return Wish(places[name])
        if name.removesuffix("_shape") in places:
            return Wish(places[name.removesuffix("_shape")], shape_only=True)
        if name == "position" and self._within_variadic >= 0 and not self.joint:
            return Wish(None)
        raise ValueError(
            f"{self} asks for {name!r}. It may ask for {', '.join(places)}, "
            "or for any of those followed by _shape"
        )

    def _make_picker(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        if not self.trusted:
            return self._pick_with_outlines
        places = [p for p, shape_only in self.wishes if isinstance(p, int) and not shape_only]
        if len(places) < len(self.wishes):
            return self._pick_one_by_one
        if len(places) == 1:  # a tuple in each case, which the garbage collector soon ignores
            (place,) = places
            return lambda values: (values[place],)
        return itemgetter(*places) if places else lambda _: ()

    def _pick_with_outlines(self, values: Sequence[Any]) -> Sequence[Any]:
        *args, out = values
        result = list(map(outline, out)) if isinstance(out, tuple) else outline(out)
        notes = Notes([*map(outline, args), result], foreign.stashed(self.function, args))
        return [*self._pick_one_by_one(values), notes]

    def _pick_one_by_one(self, values: Sequence[Any]) -> Sequence[Any]:
        picked: list[Any] = []
        for place, shape_only in self.wishes:
            if place is None:
                picked.append(self._within_variadic)
            elif not shape_only:
                picked.append(values[place])
            elif isinstance(place, slice) or (place == OUT and isinstance(values[OUT], tuple)):
                picked.append(list(map(shape_of, values[place])))
            else:
                picked.append(shape_of(values[place]))
        return picked

    def __str__(self) -> str:
        return f"the backward rule of {self.op_name} for {self.input}"


class Rules:
    """An op's rules by argument position, made at first use because `*args` has no end."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.functions: dict[str, Callable[..., Any]] = {}
        self.joint: Callable[..., Any] | None = None
        self.made: dict[int, Rule] = {}
        # By input, functions of what its rule saves: the elements that count, and those on a kink.
        self.uses: dict[str, Callable[..., Any]] = {}
        self.kinks: dict[str, Callable[..., Any]] = {}
        self.is_flat_on_kinks = False  # its slope there is 0, which neither side has
        self._named: tuple[int, ...] = ()
        self._variadic = False
        self.fixed_operands: tuple[int, ...] = ()  # empty if they differ from call to call

    def attach(
        self, joint: Callable[..., Any] | None, functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        """Take on a joint rule, or rules by input. A typo in any of them fails here."""
        if (joint is None) == (not functions):
            raise TypeError(
                f"{self.parameters.op_name}.backward takes one joint rule, or rules by input name"
            )
        trial = Rules(self.parameters)
        trial.joint = joint
        for name, function in functions.items():
            Rule(trial, self.parameters.position(name), function)
        if joint is not None:
            Rule(trial, 0, joint)
            self.functions.clear()
            self._named, self._variadic = (), False
        self.joint = joint
        self.functions.update(functions)
        self.add_operands(functions)
        self.made.clear()

    def add_operands(self, names: Iterable[str]) -> None:
        """Count these inputs among the arrays that the op computes with."""
        for name in names:
            if name == self.parameters.variadic:
                self._variadic = True
            else:
                self._named = tuple(sorted({*self._named, self.parameters.position(name)}))
        self.fixed_operands = () if self._variadic else self._named

    def operands(self, count: int) -> Sequence[int]:
        """Their positions among `count` flat arguments."""
        extra = range(len(self.parameters.names), count) if self._variadic else ()
        return (*self._named, *extra)

    def operands_among(self, values: Sequence[Any]) -> Sequence[int]:
        """The same; but a joint rule names no inputs, so for it they are the arrays of floats."""
        if self.joint is None:
            return self.operands(len(values))
        return [position for position, value in enumerate(values) if _holds_floats(value)]

    def __getitem__(self, position: int) -> Rule:
        return self.made.get(position) or self._make(position)

    def _make(self, position: int) -> Rule:
        name, label = self.parameters.op_name, self.parameters.label(position)

        def missing(g: Any) -> Any:
            attach = f", or attach a rule with {name}.backward({label}=...)"
            raise RuleError(
                f"{name} has no backward rule for {label}, which is tracked. Pass it through "
                f"detach(){'' if self.parameters.builtin else attach}",
                name,
            )

        function = self.joint or self.functions.get(label.partition("[")[0], missing)
        return self.made.setdefault(position, Rule(self, position, function))


def _holds_floats(value: Any) -> bool:
    if type(value) is list and value:
        return all(type(item) is float or _holds_floats(item) for item in value)
    return isinstance(value, np.ndarray | Traced) and dtypes.is_inexact(value.dtype)
