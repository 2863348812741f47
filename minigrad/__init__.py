"""minigrad: a small deep-learning framework on NumPy, with a tape that you can read."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from minigrad.autodiff.variable import Variable
from minigrad.core.op import Op
from minigrad.core.random import get_rng_state, seed, set_rng_state
from minigrad.core.state import enable_grad, no_grad
from minigrad.kernels.threads import set_num_threads
from minigrad.ops.activations import (
    elu,
    gelu,
    gelu_mul,
    leaky_relu,
    log_sigmoid,
    relu,
    relu_mul,
    sigmoid,
    sigmoid_mul,
    silu,
    silu_mul,
    softplus,
)
from minigrad.ops.arithmetic import add, clamp, div, logaddexp, maximum, minimum, mul, pow, sub
from minigrad.ops.elements import gather, scatter, scatter_add, scatter_max, scatter_min, scatter_or
from minigrad.ops.joins import concatenate, split, stack
from minigrad.ops.linalg import cholesky, det, inv, slogdet, solve
from minigrad.ops.logic import isinf, isnan, where
from minigrad.ops.order import (
    argsort,
    nonzero,
    searchsorted,
    sort,
    sort_with_indices,
    topk,
    unique,
    unique_with_counts,
)
from minigrad.ops.products import einsum, matmul
from minigrad.ops.reductions import all, any, argmax, argmin, max, mean, min, norm, std, sum, var
from minigrad.ops.scans import cumprod, cumsum, prod
from minigrad.ops.shape import (
    broadcast_to,
    diagonal,
    expand_dims,
    flip,
    moveaxis,
    pad,
    repeat,
    reshape,
    roll,
    squeeze,
    swapaxes,
    tile,
    transpose,
    tril,
    triu,
)
from minigrad.ops.slices import embedding, index_put, index_select, select, select_add, take
from minigrad.ops.softmax import log_softmax, logsumexp, softmax
from minigrad.ops.unary import (
    abs,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    cbrt,
    ceil,
    cos,
    cosh,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    log,
    log1p,
    log2,
    log10,
    neg,
    reciprocal,
    round,
    rsqrt,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
    trunc,
)

if _TYPE_CHECKING:
    from minigrad import data, nn, optim
    from minigrad.autodiff.gradients import gradients
    from minigrad.autodiff.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
    from minigrad.check.anomaly import detect_anomaly
    from minigrad.check.gradcheck import gradcheck
    from minigrad.check.report import GradcheckError
    from minigrad.checkpoint import load, save
    from minigrad.ops.classification import cross_entropy, nll_loss
    from minigrad.ops.convolution import conv1d, conv2d
    from minigrad.ops.coordinates import gather_nd, scatter_nd
    from minigrad.ops.losses import binary_cross_entropy_with_logits, huber_loss, l1_loss, mse_loss
    from minigrad.ops.network import dropout, linear, one_hot, scaled_dot_product_attention
    from minigrad.ops.normalization import batch_norm, layer_norm, rms_norm
    from minigrad.ops.pooling import avg_pool2d, max_pool2d
    from minigrad.show.tape import Tape
else:
    # What Variable itself does not need is loaded at first use, to keep `import minigrad` quick.
    _HOMES = {
        "autodiff.gradients": "gradients",
        "autodiff.transforms": "grad hessian hvp jacobian jvp value_and_grad vjp",
        "check.anomaly": "detect_anomaly",
        "check.gradcheck": "gradcheck",
        "check.report": "GradcheckError",
        "checkpoint": "load save",
        "ops.classification": "cross_entropy nll_loss",
        "ops.convolution": "conv1d conv2d",
        "ops.coordinates": "gather_nd scatter_nd",
        "ops.losses": "binary_cross_entropy_with_logits huber_loss l1_loss mse_loss",
        "ops.network": "dropout linear one_hot scaled_dot_product_attention",
        "ops.normalization": "batch_norm layer_norm rms_norm",
        "ops.pooling": "avg_pool2d max_pool2d",
        "show.tape": "Tape",
    }

    def __getattr__(name: str) -> object:
        if name in ("data", "nn", "optim"):
            return _import_module(f"minigrad.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(_import_module(f"minigrad.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'minigrad' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "GradcheckError",
    "Op",
    "Tape",
    "Variable",
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "broadcast_to",
    "cbrt",
    "ceil",
    "cholesky",
    "clamp",
    "concatenate",
    "conv1d",
    "conv2d",
    "cos",
    "cosh",
    "cross_entropy",
    "cumprod",
    "cumsum",
    "data",
    "det",
    "detect_anomaly",
    "diagonal",
    "div",
    "dropout",
    "einsum",
    "elu",
    "embedding",
    "enable_grad",
    "erf",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "flip",
    "floor",
    "gather",
    "gather_nd",
    "gelu",
    "gelu_mul",
    "get_rng_state",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "huber_loss",
    "hvp",
    "index_put",
    "index_select",
    "inv",
    "isinf",
    "isnan",
    "jacobian",
    "jvp",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_sigmoid",
    "log_softmax",
    "logaddexp",
    "logsumexp",
    "matmul",
    "max",
    "max_pool2d",
    "maximum",
    "mean",
    "min",
    "minimum",
    "moveaxis",
    "mse_loss",
    "mul",
    "neg",
    "nll_loss",
    "nn",
    "no_grad",
    "nonzero",
    "norm",
    "one_hot",
    "optim",
    "pad",
    "pow",
    "prod",
    "reciprocal",
    "relu",
    "relu_mul",
    "repeat",
    "reshape",
    "rms_norm",
    "roll",
    "round",
    "rsqrt",
    "save",
    "scaled_dot_product_attention",
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_min",
    "scatter_nd",
    "scatter_or",
    "searchsorted",
    "seed",
    "select",
    "select_add",
    "set_num_threads",
    "set_rng_state",
    "sigmoid",
    "sigmoid_mul",
    "sign",
    "silu",
    "silu_mul",
    "sin",
    "sinh",
    "slogdet",
    "softmax",
    "softplus",
    "solve",
    "sort",
    "sort_with_indices",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "sub",
    "sum",
    "swapaxes",
    "take",
    "tan",
    "tanh",
    "tile",
    "topk",
    "transpose",
    "tril",
    "triu",
    "trunc",
    "unique",
    "unique_with_counts",
    "value_and_grad",
    "var",
    "vjp",
    "where",
]
