"""What a row of the sample table holds, and the arrays that samples are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

ANY, NUMBERS, REALS = "biufc", "iufc", "biuf"


def _is_input(value):
    return isinstance(value, np.ndarray) and value.dtype == np.float64


def _map_inputs(function, args):
    """`args` with `function` applied to each float64 array, in lists of arrays too."""
    return [
        function(arg)
        if _is_input(arg)
        else _map_inputs(function, arg)
        if type(arg) is list
        else arg
        for arg in args
    ]


class Sample:
    """One call. Its *inputs* are the float64 arrays among `args`; `kwargs` are all constants.

    `smooth` is False at a kink, a tie or a non-finite value, where finite differences say nothing.
    """

    def __init__(self, *args, smooth=True, **kwargs):
        self.args, self.kwargs, self.smooth = args, kwargs, smooth
        self.inputs = []
        _map_inputs(self.inputs.append, args)
        for array in self.inputs:
            array.flags.writeable = False  # many tests share them

    def call(self, function, inputs):
        """Call `function` with `inputs` in place of this sample's own."""
        remaining = iter(inputs)
        return function(*_map_inputs(lambda _: next(remaining), self.args), **self.kwargs)

    def __repr__(self):
        parts = [*map(_brief, self.args), *(f"{k}={_brief(v)}" for k, v in self.kwargs.items())]
        return f"({', '.join(parts)})"


def _brief(value):
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else repr(value)


class Bad(Sample):
    """A call that must raise `error`."""

    def __init__(self, error, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.error = error


@dataclass
class Row:
    """An op or a function made of ops, with all that the generic tests need to know about it."""

    function: Callable
    reference: Callable  # takes the same arguments, and uses neither minigrad nor PyTorch
    samples: Sequence[Sample]
    bad: Sequence[Bad] = ()
    accepts: str = ANY  # the kinds of dtype that the inputs may have
    integers: str = "keep"  # what becomes of integer inputs: "keep", "float" or "widen"
    differentiable: bool = True
    output: int = 0  # of several results, the one that gradients pass through
    through: Sequence[str] = ()  # the internal ops that it runs, up to its second derivative
    syntax: Callable | None = None  # the same call, written with an operator
    every_dtype: bool = True  # or else it is held to float32 and float64 alone
    is_real: bool = True  # or else its result is complex, and test_complex.py checks its gradient
    name: str = ""

    def __post_init__(self):
        self.name = self.name or self.function.__name__

    def bind(self, sample, dtype=np.float64):
        """`f` and `inputs`, such that `f(*inputs)` is the sample's call and gives one result."""

        def f(*inputs):
            out = sample.call(self.function, inputs)
            return out[self.output] if isinstance(out, tuple | list) else out

        return f, [array.astype(dtype, copy=False) for array in sample.inputs]

    def __repr__(self):
        return self.name


_generator = np.random.default_rng(0)


def between(low, high, *shape):
    """Random values from `low` to `high`."""
    return np.asarray(_generator.uniform(low, high, shape))


def positive(*shape):
    """Random values from 0.3 to 2."""
    return between(0.3, 2, *shape)


def signed(*shape):
    """Random values of both signs, clear of the kinks at 0."""
    return np.asarray(positive(*shape) * _generator.choice([-1, 1], shape))


def integers(low, high, *shape):
    """Random int64 values in `range(low, high)`."""
    return np.asarray(_generator.integers(low, high, shape))


def bools(*shape):
    """A random mask."""
    return np.asarray(_generator.random(shape) < 0.5)


def floats(*values):
    """The given numbers, or rows of numbers, as float64."""
    return np.array(values, np.float64)


def strided(array):
    """The values of `array` with gaps between them in memory, backwards and in Fortran order."""
    if array.ndim == 0:
        return array
    view = np.zeros([2 * size for size in array.shape], array.dtype, order="F")
    view = view[(slice(None, None, -2),) * array.ndim]
    view[...] = array
    return view
