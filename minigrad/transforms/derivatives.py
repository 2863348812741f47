"""Functions that turn a function into its derivative. They nest to any depth, in any order.

They take floats, arrays, Variables, and nested lists, tuples and dicts of those. Plain inputs give
plain results, unless a result depends on a tracked Variable that the function closes over.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from minigrad.autodiff.observers import visible
from minigrad.core import dtypes
from minigrad.core.state import next_number
from minigrad.core.trees import leaves, rebuild
from minigrad.transforms import calls, carried_over, restart
from minigrad.transforms.forward import ForwardLayer, Seed
from minigrad.transforms.jacobians import all_derivatives
from minigrad.transforms.trace import Trace, differentiable, matched

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


def _trace_call(
    name: str,
    f: Function,
    argnums: Argnums,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    has_aux: bool = False,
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
    rest = [arg for n, arg in enumerate(args) if n not in numbers and n - len(args) not in numbers]
    return Trace(name, of_chosen, chosen[0] if single else chosen, has_aux, [rest, kwargs])


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns both `f`'s result and its gradient, as `grad` defines it."""

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        trace = _trace_call("value_and_grad", f, argnums, args, kwargs, has_aux)
        return (trace.value(), trace.aux()) if has_aux else trace.value(), trace.gradient()

    return both


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False, **unknown: Any) -> Function:
    """A function that returns the gradient of the scalar `f` for the arguments at `argnums`.

    With `has_aux`, `f` returns a pair (scalar, other), and the function (gradient, other).

    >>> print(mg.grad(mg.grad(lambda x: x**3))(2.0))
    12.0
    """
    if unknown and callable(f):
        raise TypeError(f"grad has no argument {next(iter(unknown))!r}")
    if not callable(f):
        raise TypeError(
            "grad takes a function. For the gradient of a value u for x, as PyTorch's grad(u, x) "
            "gives, write mg.gradients(u, x, create_graph=True)"
        )

    def gradient(*args: Any, **kwargs: Any) -> Any:
        trace = _trace_call("grad", f, argnums, args, kwargs, has_aux)
        return (trace.gradient(), trace.aux()) if has_aux else trace.gradient()

    return gradient


def vjp(f: Function, *xs: Any) -> tuple[Any, Function]:
    """`f(*xs)`, and a pullback from a gradient of that value to a tuple of gradients for `xs`."""
    trace = Trace("vjp", lambda args: f(*args), xs)
    return trace.value(), trace.pullback


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`f(*primals)`, and its rate of change as they move along `tangents`.

    This is forward mode: one pass, whose memory does not grow with its length.

    >>> value, tangent = mg.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    >>> print(value, tangent)
    6.0 3.0
    """
    if not isinstance(primals, tuple | list):
        primals, tangents = (primals,), (tangents,)
    if found := restart.tried(lambda: _in_forward_mode(f, primals, tangents)):
        return found
    trace = Trace("jvp", lambda args: f(*args), primals)
    seeds = matched("jvp", tangents, primals, trace.inputs)
    pulled, probes = trace.transposed()
    rates = [trace.handed_out(rate, tangents) for rate in trace.pull(pulled, seeds, probes)]
    return trace.value(), rebuild(trace.output_tree, rates)


def _in_forward_mode(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    since, given = next_number(), leaves(primals)
    values = [differentiable("jvp", leaf) for leaf in given]
    rates = matched("jvp", tangents, primals, values)
    layer = ForwardLayer()
    inputs = [
        layer.wrap(visible(x), Seed(dtypes.cast(calls.bare(v), dtypes.working_dtype(x.dtype))))
        for x, v in zip(values, rates, strict=True)
    ]
    passed = [calls.stand_in(x._frozen(), g) for x, g in zip(inputs, given, strict=True)]
    try:
        tree = calls.run("jvp", lambda: f(*rebuild(primals, passed)), primals, layer, since=since)
        outputs = [calls.own_value("jvp", leaf) for leaf in leaves(tree)]
    finally:
        carried_over.close(layer)
    calls.check_unshared("jvp", given, zip(passed, inputs, strict=True), None)
    rates = [layer.rate_of(y) for y in outputs]
    return (
        rebuild(tree, [calls.handed_out(y, calls.has_variables(primals), since) for y in outputs]),
        rebuild(
            tree,
            [calls.handed_out(v, calls.has_variables([primals, tangents]), since) for v in rates],
        ),
    )


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns every derivative of `f`, in the shape `output.shape + input.shape`.

    It runs `f` once, and then batched passes: backward from each element of the output, or forward
    from each of the input if those are fewer. Nested outputs hold nested inputs.
    """

    def derivatives(*args: Any, **kwargs: Any) -> Any:
        return all_derivatives(_trace_call("jacobian", f, argnums, args, kwargs))

    return derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns every second derivative of the scalar `f`."""
    return jacobian(grad(f, argnums), argnums)


def hvp(f: Function, x: Any, v: Any, *args: Any) -> Any:
    """The Hessian of the scalar `f(x, *args)` times `v`, at the cost of about two gradients."""
    return Trace("hvp", lambda x: grad(f)(x, *args), x, others=args).pullback(v)
