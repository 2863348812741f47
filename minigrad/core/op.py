"""An op: a forward kernel on arrays, and one backward rule per differentiable input."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper, wraps
from inspect import unwrap
from typing import Any, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np

from minigrad.core import dtypes
from minigrad.core.dtypes import FLOAT32, FLOAT64
from minigrad.core.errors import RuleError, blame
from minigrad.core.ownership import read_only
from minigrad.core.parameters import Parameters
from minigrad.core.rule import Rule
from minigrad.kernels.types import Array

# A plain array or a Variable. Ops and rules serve both, and give back the sort that they got.
Tensor: TypeAlias = Any

P = ParamSpec("P")
R = TypeVar("R")

ndarray = np.ndarray


class Interceptor:
    """An argument that takes over any op it is passed to. Variable is one."""

    __slots__ = ()

    def _intercept(self, op: "Op", args: tuple[Any, ...]) -> Any:
        raise NotImplementedError


class Op:
    """Turn a function on NumPy arrays into an op; then attach its rules with `backward`.

    >>> @mg.Op
    ... def cube(x):
    ...     return x**3
    >>> cube.backward(x=lambda g, x: g * 3 * x**2)
    >>> print(mg.grad(cube)(2.0))
    12.0

    The inputs that have rules reach the kernel as arrays of one dtype. `Op.declare` sets traits:

    - `accepts`: the dtypes that those inputs may have.
    - `elementwise`: each result depends on the inputs at its own position only.
    - `routes`: the rules only move, add up or drop gradient, so a zero from them is a discard.
    - `exact`: the kernel only moves values, so low precision need not pass through float32.
    """

    def __init__(
        self,
        kernel: Callable[..., Any],
        *,
        accepts: dtypes.Accepts = dtypes.ANY,
        elementwise: bool = False,
        routes: bool = False,
        exact: bool = False,
    ) -> None:
        update_wrapper(self, kernel, updated=())
        self.name: str = getattr(kernel, "__name__", type(kernel).__name__)
        # Users' kernels and rules get read-only arrays, and what they return is checked.
        self.builtin = (getattr(kernel, "__module__", None) or "").startswith("minigrad.")
        if self.builtin:
            self.name = self.name.lstrip("_")
        self.accepts, self.elementwise, self.routes, self.exact = (
            accepts,
            elementwise,
            routes,
            exact,
        )
        self.parameters = Parameters(self.name, kernel)
        self.differentiable = True
        self.rule_functions: dict[str, Callable[..., Any]] = {}
        self.rules = _Rules(self._make_rule)
        self._operands: tuple[int, ...] = ()
        self._variadic_operands = False
        self._arity = self.parameters.arity
        self._kernel = self.parameters.call if self.builtin else self._guarded_kernel
        self._takes_floats = "f" in accepts.kinds
        # Set for a built-in elementwise op that takes one or two arrays, and nothing else.
        self.plain_kernel: Callable[..., Any] | None = None

    @classmethod
    def declare(cls, **traits: Any) -> Callable[[Callable[..., Any]], Self]:
        """A decorator like `@Op`, with traits: `@Op.declare(elementwise=True)`."""
        return partial(cls, **traits)

    def backward(self, /, **rules: Callable[..., Any]) -> None:
        """Attach a rule to each named input.

        A rule takes `g`, the gradient of the result, and then by name whatever it needs: any
        parameter of the kernel, `out`, or `<input>_shape`. The tape keeps nothing else. A rule for
        `*args` may also take `position`, which says which of them it is being run for.
        """
        for name, function in rules.items():
            Rule(self.parameters, self._position(name), function, self.builtin)  # typos fail here
        self._add_operands(list(rules))
        self.rule_functions |= rules
        self.rules.clear()
        simple = self.builtin and self.elementwise and self._takes_floats and not self.exact
        if simple and len(self._operands) == self._arity <= 2:
            self.plain_kernel = self._kernel

    def not_differentiable(self, *operands: str) -> None:
        """Declare that results are never tracked, and name the inputs that are arrays of values."""
        self._add_operands(operands)
        self.differentiable = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        if kwargs or len(args) != self._arity:
            args = self.parameters.flatten(args, kwargs)
        for arg in args:
            if isinstance(arg, Interceptor):
                return arg._intercept(self, args)
        return self.run(list(args))

    def run(self, values: list[Any]) -> Array:
        """Run the kernel on flat, plain arguments.

        `values` is left holding what the kernel saw and then what it returned: all that a rule can
        ask for.
        """
        try:
            dtype = None
            if not self._ready(values):
                dtype = self._unify(values)
            out = self._kernel(*values)
            if type(out) is not ndarray:
                out = np.asarray(out)
        except Exception as error:
            raise blame(self.name, error, self.parameters.labelled(values)) from error.__cause__
        values.append(out)
        if dtype is not None and not self.exact and out.dtype == dtypes.working_dtype(dtype):
            return dtypes.cast(out, dtype)
        return out

    def operands(self, count: int) -> Sequence[int]:
        """The positions, among `count` flat arguments, of the arrays that the op computes with."""
        if self._variadic_operands:
            return (*self._operands, *range(len(self.parameters.names), count))
        return self._operands

    def label(self, position: int) -> str:
        """The name of the flat argument at `position`."""
        return self.parameters.label(position)

    def _ready(self, values: list[Any]) -> bool:
        """Settle the usual case quickly: float32 or float64 throughout, and Python numbers."""
        dtype = number = None
        for position in self._operands:
            value = values[position]
            if type(value) is ndarray:
                if dtype is None:
                    dtype = value.dtype
                elif dtype is not value.dtype:
                    return False
            elif number is None and (type(value) is float or type(value) is int):
                number = position
            elif value is not None:
                return False
        if (dtype is not FLOAT32 and dtype is not FLOAT64) or self._variadic_operands:
            return False
        if number is not None and self._takes_floats:
            values[number] = np.array(values[number], dtype)
        return self._takes_floats

    def _unify(self, values: list[Any]) -> np.dtype[Any] | None:
        positions = [p for p in self.operands(len(values)) if values[p] is not None]
        if not positions:
            return None
        arrays, dtype = dtypes.unify([values[p] for p in positions], self.accepts, not self.exact)
        for position, array in zip(positions, arrays, strict=True):
            values[position] = array
        return dtype

    def _guarded_kernel(self, *values: Any) -> Array:
        out = self.parameters.call(*map(read_only, values))
        if isinstance(out, Interceptor):
            raise TypeError("the kernel used a Variable that is not one of its own arguments")
        if out is None or isinstance(out, tuple) or not dtypes.kind_of(np.asarray(out).dtype):
            raise TypeError(
                f"the kernel must return one array of numbers, not {type(out).__name__}"
            )
        return np.array(out)  # a copy, in case the kernel keeps the array and writes to it again

    def _position(self, name: str) -> int:
        names = [*self.parameters.names, *filter(None, [self.parameters.variadic])]
        if name not in names:
            raise ValueError(f"{self.name} has no input {name!r}; it has {', '.join(names)}")
        return names.index(name)

    def _add_operands(self, names: Sequence[str]) -> None:
        named = {self._position(name) for name in names if name != self.parameters.variadic}
        self._operands = tuple(sorted(named.union(self._operands)))
        self._variadic_operands |= self.parameters.variadic in names

    def _make_rule(self, position: int) -> Rule:
        label = self.label(position)

        def missing(g: Tensor) -> Tensor:
            raise RuleError(
                f"{self.name} has no backward rule for {label}, which is tracked. Pass it through "
                f"detach(), or attach a rule with {self.name}.backward({label}=...)",
                self.name,
            )

        function = self.rule_functions.get(label.partition("[")[0], missing)
        return Rule(self.parameters, position, function, self.builtin)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]  # pickled by name, like a function

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class _Rules(dict[int, Rule]):
    """An op's rules by argument position, made at first use because `*args` has no end."""

    def __init__(self, make: Callable[[int], Rule]) -> None:
        self._make = make

    def __missing__(self, position: int) -> Rule:
        return self.setdefault(position, self._make(position))


def composite(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that is made of ops, so needs no rule. Its errors bear its own name."""

    @wraps(function)
    def named(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except (IndexError, ValueError, TypeError) as error:
            given = dict(zip(unwrap(function).__code__.co_varnames, args, strict=False)) | kwargs
            raise blame(function.__name__, error, given) from error.__cause__

    return named


def as_tensor(value: Any) -> Tensor:
    """A Variable as it is, and anything else as an array."""
    return value if isinstance(value, Interceptor) else np.asarray(value)
