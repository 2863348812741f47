"""Making values, with PyTorch's arguments: untracked Variables, float32 unless told otherwise."""

from typing import Any

import numpy as np

from minigrad.array.habits import check_device, sizes
from minigrad.autodiff.owner import constant
from minigrad.autodiff.variable import Variable
from minigrad.core.dtypes import FLOAT32, cast, is_float
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor, as_tensor
from minigrad.core.state import is_recording
from minigrad.ops import draws, order
from minigrad.ops.arithmetic import minimum
from minigrad.ops.convert import stop_gradient
from minigrad.ops.logic import where
from minigrad.ops.notices import provided
from minigrad.ops.unary import floor, log


def _made(
    values: Tensor, usual: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Variable:
    check_device(device)
    dtype = np.dtype(usual if dtype is None else dtype)
    in_a_transform = isinstance(values, Traced) and values._layer.level
    if in_a_transform and not (values.requires_grad and is_recording(values._layer.level)):
        made = constant(cast(stop_gradient(values), dtype))
    else:
        made = Variable(values, False, dtype)
    return made.requires_grad_(requires_grad)


def _narrowed(values: Any) -> Any:
    """The dtype for Python's numbers."""
    dtype = np.asarray(values).dtype
    return {"d": FLOAT32, "D": np.complex64}.get(dtype.char, dtype)


def tensor(
    data: Any, dtype: Any = None, requires_grad: bool = False, *, device: Any = None
) -> Variable:
    """A copy of `data`. An array keeps its dtype, and Python's floats become float32."""
    own = getattr(data, "dtype", None)
    return _made(data, _narrowed(data) if own is None else own, dtype, device, requires_grad)


def from_numpy(array: Any) -> Variable:
    """`tensor`. Unlike PyTorch's, it copies."""
    return tensor(array)


def zeros(*size: Any, **options: Any) -> Variable:
    """Zeros of this size. Like the rest, it takes `dtype`, `requires_grad` and `device`."""
    return _made(np.zeros(sizes(size)), FLOAT32, **options)


def ones(*size: Any, **options: Any) -> Variable:
    """Ones of this size."""
    return _made(np.ones(sizes(size)), FLOAT32, **options)


def full(size: Any, fill_value: Any, **options: Any) -> Variable:
    """One number, repeated. An integer gives integers."""
    return _made(np.full(size, fill_value), _narrowed(fill_value), **options)


def eye(n: int, m: int | None = None, **options: Any) -> Variable:
    """Ones on the diagonal, and zeros elsewhere."""
    return _made(np.eye(n, m), FLOAT32, **options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Variable:
    """From `start` up to, but without, `end`. Integers give integers."""
    if step == 0:
        raise ValueError("arange: step must not be 0")
    values = np.arange(0, start, step) if end is None else np.arange(start, end, step)
    return _made(values, _narrowed(values), **options)


def linspace(start: Any, end: Any, steps: int, **options: Any) -> Variable:
    """`steps` evenly spaced numbers, from `start` to `end`."""
    return _made(np.linspace(start, end, steps), FLOAT32, **options)


def _uniform(size: Any) -> Tensor:
    return draws.uniform_like(draws.per_example(np.broadcast_to(False, size)), 0.0, 1.0)


def _float_dtype(options: dict[str, Any]) -> Any:
    if not is_float(dtype := np.dtype(options.get("dtype") or FLOAT32)):
        raise TypeError(f"random values of dtype {dtype} cannot be drawn; see randint")
    return dtype


def rand(*size: Any, **options: Any) -> Variable:
    """Even draws from 0 up to, but without, 1."""
    dtype = _float_dtype(options)
    below_one = float(np.nextafter(dtype.type(1), dtype.type(0)))
    return _made(minimum(_uniform(sizes(size)), below_one), dtype, **options)


def randn(*size: Any, **options: Any) -> Variable:
    """Draws from the standard normal distribution."""
    like = draws.per_example(np.broadcast_to(False, sizes(size)))
    return _made(draws.normal_like(like, 0.0, 1.0), _float_dtype(options), **options)


def randint(low: int = 0, high: Any = None, size: Any = None, **options: Any) -> Variable:
    """Even draws from `range(low, high)`. `randint(high, size)` starts at 0."""
    low, high, size = (
        (0, low, high) if size is None else (0, low, size) if high is None else (low, high, size)
    )
    if size is None or not 0 < high - low <= 2**40:
        raise ValueError("randint: expected a size, and from 1 to 2⁴⁰ numbers in range(low, high)")
    return _made(floor(_uniform(size) * (high - low)).astype(np.int64) + low, np.int64, **options)


def randperm(n: int, **options: Any) -> Variable:
    """The numbers below `n`, in a random order."""
    return _made(order.argsort(_uniform(n)), np.int64, **options)


def bernoulli(input: Tensor) -> Variable:
    """Ones, each with the probability that `input` gives, and else zeros."""
    p = stop_gradient(input)
    p = provided(p, (p >= 0) & (p <= 1), "bernoulli takes probabilities from 0 to 1")
    return constant((_uniform(p.shape) < p).astype(p.dtype))


def multinomial(input: Tensor, num_samples: int, replacement: bool = False) -> Variable:
    """For each row of weights, `num_samples` positions that are drawn in proportion to them."""
    weights = stop_gradient(input).astype(np.float64)
    if weights.ndim not in (1, 2) or num_samples < 1:
        raise ValueError("multinomial: expected weights with one or two axes, and num_samples >= 1")
    enough = (weights > 0).sum(-1, keepdims=True) >= (1 if replacement else num_samples)
    message = "multinomial takes finite weights >= 0, with enough of them above 0"
    weights = provided(weights, (weights >= 0) & (weights < np.inf) & enough, message)
    if not replacement:  # a race, in which each waits for a time that its weight shortens
        waits = -log(1 - _uniform(weights.shape)) / where(weights > 0, weights, 1)
        return constant(
            order.topk(where(weights > 0, waits, np.inf), num_samples, largest=False)[1]
        )
    totals = weights.cumsum(-1)
    marks = _uniform((*weights.shape[:-1], num_samples)) * totals[..., -1:]
    return constant(order.searchsorted(totals, marks, right=True))


def _like(input: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    return options | {"dtype": options.get("dtype") or as_tensor(input).dtype}


def zeros_like(input: Tensor, **options: Any) -> Variable:
    """`zeros` in the shape and dtype of `input`."""
    return zeros(np.shape(input), **_like(input, options))


def ones_like(input: Tensor, **options: Any) -> Variable:
    """`ones` in the shape and dtype of `input`."""
    return ones(np.shape(input), **_like(input, options))


def full_like(input: Tensor, fill_value: Any, **options: Any) -> Variable:
    """`full` in the shape and dtype of `input`."""
    return full(np.shape(input), fill_value, **_like(input, options))


def rand_like(input: Tensor, **options: Any) -> Variable:
    """`rand` in the shape and dtype of `input`."""
    return rand(np.shape(input), **_like(input, options))


def randn_like(input: Tensor, **options: Any) -> Variable:
    """`randn` in the shape and dtype of `input`."""
    return randn(np.shape(input), **_like(input, options))
