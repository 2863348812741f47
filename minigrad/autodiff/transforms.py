"""Functions that turn a function into its derivative. They nest to any depth, in any order.

They take floats, arrays, Variables, and nested lists, tuples and dicts of those. Plain inputs give
plain results, unless a result depends on a tracked Variable that the function closes over.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from minigrad.autodiff.trace import Trace

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


def _trace_call(
    name: str, f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Trace:
    """Trace `f` as a function of the arguments at `argnums` alone."""
    single = not isinstance(argnums, Sequence)
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise ValueError(f"{name}: argnums is {argnums}, but there are {len(args)} arguments")
    if len({number % len(args) for number in numbers}) < len(numbers):
        raise ValueError(f"{name}: argnums {argnums} names an argument twice")

    def of_chosen(chosen: Any) -> Any:
        merged = list(args)
        for number, value in zip(numbers, [chosen] if single else chosen, strict=True):
            merged[number] = value
        return f(*merged, **kwargs)

    chosen = tuple(args[number] for number in numbers)
    return Trace(name, of_chosen, chosen[0] if single else chosen)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns both `f`'s scalar value and its gradient, as `grad` defines it."""

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        trace = _trace_call("value_and_grad", f, argnums, args, kwargs)
        return trace.value(), trace.gradient()

    return both


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the gradient of the scalar `f` for the arguments at `argnums`.

    >>> print(mg.grad(mg.grad(lambda x: x**3))(2.0))
    12.0
    """

    def gradient(*args: Any, **kwargs: Any) -> Any:
        return _trace_call("grad", f, argnums, args, kwargs).gradient()

    return gradient


def vjp(f: Function, *xs: Any) -> tuple[Any, Function]:
    """`f(*xs)`, and a pullback from a gradient of that value to a tuple of gradients for `xs`."""
    trace = Trace("vjp", lambda args: f(*args), xs)
    return trace.value(), trace.pullback


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`f(*primals)`, and its rate of change as they move along `tangents`.

    It costs one forward and two backward passes: the pullback is linear, and is itself pulled back.

    >>> value, tangent = mg.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    >>> print(value, tangent)
    6.0 3.0
    """
    if not isinstance(primals, tuple | list):
        primals, tangents = (primals,), (tangents,)
    trace = Trace("jvp", lambda args: f(*args), primals)
    return trace.value(), trace.push_forward(tangents)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns every derivative of `f`, in the shape `output.shape + input.shape`.

    It costs one backward pass per element of the output. Nested outputs hold nested inputs.
    """

    def all_derivatives(*args: Any, **kwargs: Any) -> Any:
        return _trace_call("jacobian", f, argnums, args, kwargs).jacobian()

    return all_derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns every second derivative of the scalar `f`."""
    return jacobian(grad(f, argnums), argnums)


def hvp(f: Function, x: Any, v: Any, *args: Any) -> Any:
    """The Hessian of the scalar `f(x, *args)` times `v`, at the cost of about two gradients."""
    return Trace("hvp", lambda x: grad(f)(x, *args), x).pullback(v)
