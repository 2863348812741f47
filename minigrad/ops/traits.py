"""The usual kinds of op. `Op` says what each trait means."""

from collections.abc import Callable
from functools import wraps
from inspect import signature, unwrap
from typing import Any, ParamSpec, TypeVar

from minigrad.core import dtypes, spellings
from minigrad.core.errors import blame
from minigrad.core.layers import Traced
from minigrad.core.op import Op, Tensor, as_tuple
from minigrad.core.trees import leaves

F = TypeVar("F")
P = ParamSpec("P")
R = TypeVar("R")


class ViewOp(Op):
    """An op whose result NumPy would make a window onto its first argument."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        if kwargs or len(args) != self.parameters.arity:
            args = self.parameters.flatten(args, kwargs)
        result = super().__call__(*args)
        base: Tensor = args[0]
        if isinstance(base, Traced):
            result._link_to(base, self, args[1:])
        return result


elementwise = Op.declare(elementwise=True)
float_function = Op.declare(elementwise=True, accepts=dtypes.AS_FLOAT)
real_function = Op.declare(elementwise=True, accepts=dtypes.AS_REAL_FLOAT)
# Passes each element's gradient on, or drops it.
gate = Op.declare(elementwise=True, routes=True, accepts=dtypes.REALS)
# Copies or rearranges values.
move = Op.declare(routes=True, exact=True, linear=True)
view = ViewOp.declare(view=True, routes=True, exact=True, linear=True)
# Adds values up.
accumulate = Op.declare(routes=True, linear=True)
# Picks values by their order.
contest = Op.declare(routes=True, accepts=dtypes.REALS)


def update(kernel: Callable[..., None]) -> Op:
    """An op whose `kernel` changes its first argument. `write` lets it; a call gets a copy back."""

    @wraps(kernel)
    def on_a_copy(target: Any, *args: Any) -> Any:
        target = target.copy()
        kernel(target, *args)
        return target

    op = internal(Op(on_a_copy))
    op.not_differentiable()
    op.in_place = kernel
    return op


def internal(function: F) -> F:
    """Keep an op or a composite out of `mg`. It stands behind an operator, a rule or a layer."""
    vars(function)["is_internal"] = True
    return function


def fresh(result: R, given: Any = ()) -> R:
    """A function's `result`, which may be a view of what was `given`, but not of a temporary."""
    arguments = None
    for part in as_tuple(result):
        if isinstance(part, Traced) and isinstance(part._source, tuple):  # type: ignore[attr-defined]
            arguments = arguments or set(map(id, leaves(given)))
            part._cut_loose(arguments)  # type: ignore[attr-defined]
    return result


def composite(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that is made of ops, so needs no rule. Its errors bear its own name."""

    @wraps(function)
    def named(*args: P.args, **kwargs: P.kwargs) -> R:
        if not spellings.WORDS.isdisjoint(kwargs):
            names = signature(function).parameters
            args, kwargs = spellings.reworded(function.__name__, names, args, kwargs)  # type: ignore[assignment]
        try:
            return fresh(function(*args, **kwargs), (args, kwargs))
        except (IndexError, ValueError, TypeError) as error:
            given = dict(zip(unwrap(function).__code__.co_varnames, args, strict=False)) | kwargs
            raise blame(function.__name__, error, given) from error.__cause__

    vars(named)["is_composite"] = True
    return named
