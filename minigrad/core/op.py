"""An op: a forward kernel on arrays, and the rules that send a gradient back through it."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from inspect import Signature
from types import DynamicClassAttribute
from typing import Any, Self, TypeAlias

from numpy import ndarray

from minigrad.core import dtypes, foreign
from minigrad.core.dtypes import promote
from minigrad.core.errors import blame
from minigrad.core.layers import Traced, apply, capturing, first_hook
from minigrad.core.parameters import Parameters
from minigrad.core.rule import Rules
from minigrad.kernels.types import as_array

# A plain array or a Variable. Ops and rules serve both, and give back the sort that they got.
Tensor: TypeAlias = Any


class Op:
    """Turn a function on NumPy arrays into an op; then attach its rules with `backward`.

    >>> @mg.Op
    ... def cube(x):
    ...     return x**3
    >>> cube.backward(x=lambda g, x: g * 3 * x**2)
    >>> print(mg.grad(cube)(2.0))
    12.0

    The inputs that have rules reach the kernel as arrays of one dtype, and it returns an array or
    a tuple of them. `Op.declare` sets traits:

    - `accepts`: the dtypes that those inputs may have.
    - `elementwise`: each result depends on the inputs at its own position only.
    - `routes`: the rules only move, add up or drop gradient, so a zero from them is a discard.
    - `exact`: the kernel only moves values, so low precision need not pass through float32.
    - `linear`: the op is linear in all those inputs together (True), or in each one named.
    - `view`: NumPy would make the result a window onto the first input.
    - `random`: the kernel draws from minigrad's generator.
    """

    def __init__(
        self,
        kernel: Callable[..., Any],
        *,
        accepts: dtypes.Accepts = dtypes.ANY,
        elementwise: bool = False,
        routes: bool = False,
        exact: bool = False,
        linear: bool | Sequence[str] = False,
        view: bool = False,
        random: bool = False,
    ) -> None:
        update_wrapper(self, kernel, updated=())
        self.builtin = (getattr(kernel, "__module__", None) or "").startswith("minigrad.")
        self.name: str = getattr(kernel, "__name__", type(kernel).__name__)
        self.name = self.name.lstrip("_") if self.builtin else self.name
        self.accepts, self.elementwise, self.routes = accepts, elementwise, routes
        self.exact, self.linear, self.differentiable = exact, linear, True
        self.is_view = view
        self.is_random = random
        self.in_place: Callable[..., Any] | None = None  # the kernel, writing into argument 0
        self.unfused: Callable[..., Any] | None = None  # for a fused op, what it stands for
        self.parameters = Parameters(self.name, kernel, self.builtin)
        self.rules = Rules(self.parameters)
        self.rule_functions = self.rules.functions
        self.kernel = self.parameters.call
        if not self.builtin:
            self.kernel = partial(foreign.run_kernel, self.kernel)

    @classmethod
    def declare(cls, **traits: Any) -> Callable[[Callable[..., Any]], Self]:
        """A decorator like `@Op`, with traits: `@Op.declare(elementwise=True)`."""
        return partial(cls, **traits)

    def backward(
        self, joint: Callable[..., Any] | None = None, /, **rules: Callable[..., Any]
    ) -> None:
        """Attach a rule to each named input, or one `joint` rule that returns all the gradients.

        A rule takes `g`, the gradient of the result, and then by name whatever it needs: any
        parameter of the kernel, `out`, or `<input>_shape`. The tape keeps nothing else. A rule for
        `*args` may also take `position`, which says which of them it is being run for.
        """
        self.rules.attach(joint, rules)

    def not_differentiable(self, *operands: str) -> None:
        """Declare that results are never tracked, and name the inputs that are arrays of values."""
        self.rules.add_operands(operands)
        self.differentiable = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        if kwargs or len(args) != self.parameters.arity:
            args = self.parameters.flatten(args, kwargs)
        return first_hook().process(self, args) if self.builtin else foreign.call(self, args)

    def run(self, values: list[Any], traced: bool = False) -> Any:
        """Run the kernel on flat arguments; or if some are `traced`, the next layer.

        `values` is left holding what the kernel saw and then what it returned: all that a rule can
        ask for.
        """
        if not traced and capturing():
            return capturing().run(self, values)
        try:
            positions = self.rules.fixed_operands or self.rules.operands_among(values)
            narrow = promote(values, positions, self.accepts, not self.exact)
            out = apply(self, tuple(values)) if traced else self.kernel(*values)
        except Exception as error:
            raise blame(self.name, error, self.parameters.labelled(values)) from error.__cause__
        if type(out) is not ndarray and not isinstance(out, tuple | Traced):
            out = as_array(out)  # NumPy gives scalars for 0-d arrays
        values.append(out)
        return out if narrow is None else dtypes.rounded(out, narrow)

    def run_in_place(self, values: list[Any]) -> None:
        """Write the result into the first of the plain `values`."""
        assert self.in_place is not None
        try:
            capturing().run_in_place(self, values) if capturing() else self.in_place(*values)
        except Exception as error:
            raise blame(self.name, error, self.parameters.labelled(values)) from error.__cause__

    def operands(self, count: int) -> Sequence[int]:
        """The positions, among `count` flat arguments, of the arrays that the op computes with."""
        return self.rules.operands(count)

    def label(self, position: int) -> str:
        """The name of the flat argument at `position`."""
        return self.parameters.label(position)

    @DynamicClassAttribute  # a property that the class itself does not show
    def __signature__(self) -> Signature:
        return self.parameters.shown_signature()

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        return self  # as a static method does. It makes `help` show the signature

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]  # pickled by name, like a function

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def as_tensor(value: Any) -> Tensor:
    """A Variable as it is, and anything else as an array."""
    return value if isinstance(value, Traced) else as_array(value)


def as_tuple(out: Any) -> tuple[Any, ...]:
    """An op's results, whether it has one or several."""
    return out if isinstance(out, tuple) else (out,)
