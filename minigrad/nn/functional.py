"""The network functions, where PyTorch keeps them. Any name of `mg`'s ops is found here too."""

from collections.abc import Sequence
from typing import Any

from minigrad.autodiff.in_place import assign
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor, as_tensor
from minigrad.ops import activations, index, network, shape
from minigrad.ops import softmax as softmaxes
from minigrad.ops.settings import is_plainly

logsigmoid = activations.log_sigmoid
_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def __getattr__(name: str) -> Any:
    if name not in index.HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return index.find(name)


def _maybe_in_place(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    """A call with `inplace` may be made for its effect alone."""
    if not inplace or result is input:
        return result
    if isinstance(input, Traced):
        assign(input, ..., result, through_views=True)
    else:
        input[...] = result
    return result


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """See `mg.relu`."""
    return _maybe_in_place(input, activations.relu(input), inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """See `mg.leaky_relu`."""
    return _maybe_in_place(input, activations.leaky_relu(input, negative_slope), inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """See `mg.elu`."""
    return _maybe_in_place(input, activations.elu(input, alpha), inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """See `mg.silu`."""
    return _maybe_in_place(input, activations.silu(input), inplace)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """See `mg.dropout`."""
    return _maybe_in_place(input, network.dropout(input, p, training), inplace)


def _dim(input: Tensor, dim: int | None) -> int:
    if dim is None and as_tensor(input).ndim > 2:
        raise ValueError("softmax: an input of over two axes needs dim=")
    return -1 if dim is None else dim


def softmax(input: Tensor, dim: int | None = None) -> Tensor:
    """See `mg.softmax`."""
    return softmaxes.softmax(input, _dim(input, dim))


def log_softmax(input: Tensor, dim: int | None = None) -> Tensor:
    """See `mg.log_softmax`."""
    return softmaxes.log_softmax(input, _dim(input, dim))


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    """`mg.pad`, with PyTorch's pairs: from the last axis backward, where a negative one cuts."""
    x = as_tensor(input)
    if len(pad) % 2 or len(pad) > 2 * x.ndim or mode not in _MODES:
        raise ValueError(f"pad: expected up to {x.ndim} pairs, and a mode among {list(_MODES)}")
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    value = None if is_plainly(value, 0) else value  # which any mode takes
    kept = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode == "reflect" and min(pad, default=0) < 0:  # what is cut still shows in the mirror
        return shape.pad(x, widths, mode, value)[kept]
    return shape.pad(x[kept], widths, _MODES[mode], value)
