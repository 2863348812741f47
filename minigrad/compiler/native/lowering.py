"""What each op is, in the jobs that native code has. The tests hold these to the ops' kernels."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from minigrad.compiler.native import images
from minigrad.compiler.native.tensors import INDEX, Tensor, Unsupported, apply, matmul
from minigrad.compiler.program import Method, Node, Rows, Value, nested
from minigrad.core.op import Op
from minigrad.kernels import activations
from minigrad.kernels.addressing import check_axes
from minigrad.kernels.reduce import broadcast_axes

exp, log, sqrt, tanh, maximum, minimum, where = (
    partial(apply, name) for name in ("exp", "log", "sqrt", "tanh", "maximum", "minimum", "where")
)


def lowered(node: Node, argument: Callable[..., Any]) -> Any:
    """The tensor that `node` makes. `argument` gives a tensor or a number for a Value."""
    function, name = node.function, _NUMPY_NAMES.get(node.name, node.name)
    is_op = isinstance(function, Op)
    is_plain = isinstance(function, np.ufunc) or function is getattr(operator, node.name, None)
    if "raise" in node.errors.values():
        raise Unsupported
    if node.is_users or all(value.constant is not None for value in node.reads):
        raise Unsupported
    if name in _ELEMENTWISE and (is_op or is_plain) and not node.kwargs:
        return _elementwise(node, _ELEMENTWISE[name], argument)
    is_ours = is_op or str(getattr(function, "__module__", "")).startswith("minigrad.")
    if type(function) is Method or function is np.asarray or (is_op and name in _COPIES):
        table = _METHODS
    elif is_ours or is_plain:
        table = _OTHERS | images.LOWERINGS
    else:
        raise Unsupported
    args = list(node.args)
    if name == "assemble":  # its keys are of more use as they are
        args[1] = [[_as_slice(part) for part in key] for key in args[1]]
    args, kwargs = nested(lambda leaf: argument(leaf, True), (args, node.kwargs))
    if name not in table or (kwargs.keys() - {"axis", "keepdims", "order", "casting", "copy"}):
        raise Unsupported
    try:
        return table[name](node.out, *args, **kwargs)
    except TypeError:  # arguments that only NumPy's own method takes
        raise Unsupported from None


def _elementwise(node: Node, function: Callable[..., Any], argument: Callable[..., Any]) -> Any:
    """Constants go into the code. A float input is as weak as Python's floats are in NumPy."""
    values = [arg for arg in node.args if type(arg) is Value]
    strong = [value.dtype for value in values if value.kind is not float]
    if not strong:
        raise Unsupported
    first = next((value for value in values if value.constant is None), values[0])
    args = [argument(arg, arg is first) for arg in node.args]
    weak = np.result_type(*strong, 1.0)
    return function(
        *[
            x.astype(weak) if type(arg) is Value and arg.kind is float else x
            for arg, x in zip(node.args, args, strict=True)
        ]
    )


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(-x))


def _softplus(x: Any) -> Any:
    """log1p(u) is log(1 + u), corrected for the rounding of that sum."""
    small = exp(-abs(x))
    rounded = (1 + small) - 1
    return maximum(x, 0) + where(rounded == 0, small, log(1 + small) * (small / rounded))


def _power(x: Any, y: Any) -> Any:
    if isinstance(y, Tensor) or y not in (0.5, 1, 2, 3, 4, -1, -2) or x.dtype.kind != "f":
        raise Unsupported
    x = x.astype(np.result_type(x.dtype, y))
    if y == 0.5:
        return sqrt(x)
    product = reduce(operator.mul, [x] * abs(int(y)))
    return product if y > 0 else 1 / product


def _gelu(x: Any, approximate: str = "none", value: Any = None, is_slope: bool = False) -> Any:
    if approximate == "none":
        if x.dtype != np.float32:
            raise Unsupported
        return apply("gelu_slope" if is_slope else "gelu", x)
    x, scale, cubic = maximum(x, -40), 2 * activations.TANH_SCALE, activations.TANH_CUBIC
    x = minimum(x, 40) if is_slope else x
    gate = _sigmoid(scale * x * (1 + cubic * x * x))
    return gate + x * gate * (1 - gate) * scale * (1 + 3 * cubic * x * x) if is_slope else x * gate


def _clamp(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _of_bools(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(x: Any) -> Any:
        if x.dtype != bool:
            raise Unsupported
        return function(x)

    return checked


def _clipped(out: Value, grad: Any, norm: Any, max_norm: Any) -> Any:
    factor = max_norm / (norm + 1e-6)
    return grad * where((factor < 1) & (norm < math.inf), factor, 1).astype(grad.dtype)


_NUMPY_NAMES = {"truediv": "div", "divide": "div", "subtract": "sub", "multiply": "mul"}
_NUMPY_NAMES |= {"negative": "neg", "absolute": "abs", "power": "pow"}
_NUMPY_NAMES |= {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}
_NUMPY_NAMES |= {"equal": "eq", "not_equal": "ne", "and_": "and", "or_": "or"}
_NUMPY_NAMES |= {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_DIRECT = "add sub mul div neg abs lt le gt ge eq ne and or xor exp log sqrt tanh maximum minimum"
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, name) for name in [*_DIRECT.split(), "where"]},
    "pow": _power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, abs(x))),
    "invert": _of_bools(operator.invert),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "attains": lambda x, extreme: (x == extreme) | (x != x),
    "clamp": _clamp,
    "relu": lambda x: maximum(x, 0),
    "leaky_relu": lambda x, slope: where(x > 0, x, x * float(slope)) if slope else maximum(x, 0),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "log_sigmoid": lambda x: -_softplus(-x),
    "silu": lambda x: maximum(x, -1e4) * _sigmoid(x),
    "gelu": _gelu,
    "gelu_slope": partial(_gelu, is_slope=True),
}


# Each of the rest is given the Value that it is to make, and then the op's arguments.


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduced(out: Value, x: Tensor, axis: Any = None, keepdims: bool = False) -> Any:
        if type(keepdims) is not bool:
            raise Unsupported
        return function(x, check_axes(axis, x.ndim))

    return reduced


def _peak(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x.reduce("maximum", axes)


def _shifted(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """`x` less its peak, the exponentials of that, and their sum. A row of -inf counts as 1."""
    peak = maximum(_peak(x, axes), float(np.finfo(x.dtype).min))
    (peak < math.inf).require()
    powers = exp(shifted := x - peak)
    return shifted, powers, maximum(powers.sum(axes), 1)


def _softmax(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    _, powers, mass = _shifted(x, axes)
    return powers * (1 / mass)


def _log_softmax(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    shifted, _, mass = _shifted(x, axes)
    return shifted - log(mass)


def _logsumexp(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    peak = _finite(_peak(x, axes))
    return log(exp(x - peak).sum(axes)) + peak


def _center(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    first = x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]
    return (x - first) - (x - first).mean(axes)


def _variance(out: Value, x: Tensor, axis: Any, keepdims: bool, ddof: int) -> Tensor:
    axes = check_axes(axis, x.ndim)
    deviations, freedom = _center(x, axes), math.prod(x.shape[a] for a in axes) - float(ddof)
    return (deviations * deviations).sum(axes) / (freedom if freedom > 0 else math.nan)


def _inverse_rms(out: Value, x: Tensor, axes: tuple[int, ...], eps: float) -> Tensor:
    squares = (x * x).mean(axes) + eps
    ((squares < math.inf) & (squares >= 1e6 * float(np.finfo(x.dtype).tiny))).require()
    return 1 / sqrt(squares)


def _joint_norm(out: Value, order: float, *grads: Any) -> Tensor:
    if order != 2 or not all(type(g) is not Rows and g.dtype == np.float32 for g in grads):
        raise Unsupported  # in float64, the squares of float32 cannot leave the range
    wide = [g.astype(np.float64) for g in grads]
    return sqrt(sum((g * g).sum(tuple(range(g.ndim))).reshape() for g in wide))


def _finite(x: Tensor) -> Tensor:
    (abs(x) < math.inf).require()
    return x


def _labelled(scores: Tensor, labels: Tensor, ignore_index: int) -> tuple[Tensor, Tensor, Tensor]:
    """Where the labels are, which rows count, and how many do."""
    labels, classes = labels.astype(INDEX)[..., None], scores.shape[-1]
    kept = labels != ignore_index
    (((labels >= 0) & (labels < classes)) | ~kept).require()
    count = kept.astype(scores.dtype).sum((-2,))
    (count > 0).require()
    return (labels == scores.counting(classes)) & kept, kept, count


def _cross_entropy(out: Value, scores: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
    is_label, _, count = _labelled(scores, labels, ignore_index)
    return -where(is_label, _log_softmax(scores, (1,)), 0).sum((1,)).sum((0,)) / count


def _label_errors(out: Value, scores: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
    is_label, kept, count = _labelled(scores, labels, ignore_index)
    _finite(_peak(scores, (-1,)))
    errors = _softmax(scores, (scores.ndim - 1,)) - is_label.astype(scores.dtype)
    return where(kept, errors / count, 0)


def _checked_index(out: Any, index: Any, size: int, axis: int = 0) -> Tensor:
    if not isinstance(index, Tensor):
        raise Unsupported
    index = index.astype(INDEX)
    ((index >= -size) & (index < size)).require()
    return where(index < 0, index + size, index)


def _take(out: Any, x: Tensor, index: Any, axis: int | None) -> Tensor:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis % x.ndim)
    index = _checked_index(out, index, x.shape[axis])
    rows = x.transpose(axis, *range(axis), *range(axis + 1, x.ndim)).rows_at(index)
    count = index.ndim
    return rows.transpose(
        *range(count, count + axis), *range(count), *range(count + axis, rows.ndim)
    )


def _getitem(out: Value, x: Tensor, key: Any) -> Tensor:
    if not isinstance(key, Tensor) or key.dtype == bool:
        raise Unsupported
    return _take(out, x, key, 0)


def _as_slice(part: Any) -> Any:
    """A known index of neighbouring rows as a slice, and anything else as it is."""
    if type(part) is Value and part.constant is not None and part.size:
        first = int(part.constant.flat[0])
        if np.array_equal(part.constant, np.arange(first, first + part.size)):
            return slice(first, first + part.size)
    return part


def _assemble(out: Value, shape: Any, places: Any, *parts: Tensor) -> Tensor:
    whole, keys = parts[0].new(shape), [tuple(key) for key in places]
    is_indexed = [any(isinstance(part, Tensor) for part in key) for key in keys]
    if not any(is_indexed) and sum(whole[key].size for key in keys) == whole.size:
        covered = np.zeros(shape, bool)
        for key in keys:
            covered[key] = True
        if covered.all():
            for key, part in zip(keys, parts, strict=True):
                whole[key].assign(part, is_apart=True)
            return whole
    whole.assign(0)
    for key, part, indexed in zip(keys, parts, is_indexed, strict=True):
        if not indexed:
            whole[key].assign(whole[key] + part)
        elif len(key) == 1:
            whole.add_rows(key[0], part)
        else:
            raise Unsupported
    return whole


def _concatenate(out: Value, axis: int, edges: Any, *parts: Tensor) -> Tensor:
    whole = parts[0].new(out.shape, like=out.strides)
    for number, part in enumerate(parts):
        where_to = number if edges is None else slice(edges[number], edges[number + 1])
        whole[(*[slice(None)] * axis, where_to)].assign(part, is_apart=True)
    return whole


_COPIES = ("astype", "copy", "stop_gradient", "reshape")
_REDUCTIONS = {
    "sum": _reduction(Tensor.sum),
    "mean": _reduction(Tensor.mean),
    "max": _reduction(_peak),
    "min": _reduction(lambda x, axes: -_peak(-x, axes)),
    "any": _reduction(lambda x, axes: _peak((x != 0).astype(np.float32), axes) > 0),
    "all": _reduction(lambda x, axes: _peak((x == 0).astype(np.float32), axes) == 0),
}
_METHODS: dict[str, Callable[..., Any]] = {
    **_REDUCTIONS,
    **dict.fromkeys([*_COPIES, "asarray"], lambda out, x, *_, **__: x),
    "reshape": lambda out, x, *shape: x.copy().reshape(*out.shape),
}
_OTHERS: dict[str, Callable[..., Any]] = {
    **_REDUCTIONS,
    "sum_to_shape": lambda out, x, shape: x.sum(broadcast_axes(x.shape, shape)).reshape(*shape),
    "softmax": _reduction(_softmax),
    "log_softmax": _reduction(_log_softmax),
    "logsumexp": _reduction(_logsumexp),
    "center": _reduction(_center),
    "var": _variance,
    "inverse_rms": _inverse_rms,
    "joint_norm": _joint_norm,
    "clip_update": _clipped,
    "cross_entropy": _cross_entropy,
    "label_errors": _label_errors,
    "check_no_nan": lambda out, g: (g == g).require(),
    "matmul": lambda out, x, y: matmul(x, y),
    "linear": lambda out, x, weight, bias: matmul(x, weight.mT, bias),
    "masked_matmul": lambda out, mask, x, y: _finite(matmul(x, y)),
    "pair_products": lambda out, mask, x, y: _finite(matmul(x, y.mT)),
    "checked_index": _checked_index,
    "take": _take,
    "select": lambda out, x, axis, index: _take(out, x, index, axis),
    "embedding": lambda out, index, weight, padding_idx: _take(out, weight, index, 0),
    "getitem": _getitem,
    "assemble": _assemble,
    "concatenate": _concatenate,
    "stack": lambda out, axis, *parts: _concatenate(out, axis, None, *parts),
}
