"""Values and gradients against PyTorch, wherever it has the op and is right."""

import numpy as np
import pytest

from tests.ops.checks import assert_close, gradients, results, rows, weights
from tests.ops.samples import Sample

# PyTorch has no counterpart of these.
ABSENT = {"astype", "cofactors", "cofactors_change", "other_products", "scatter_or"}
ABSENT |= {"assemble", "checked_index", "repeat_index", "bag_numbers"}
ABSENT |= {"cumprod_derivative", "cumprod_gradient"}
ABSENT |= {"gamma", "erfcinv", "betainc", "betaln", "sparse_matmul", "provided", "alarm"}
# Its arguments differ, or the signs of its vectors may. test_decompositions.py has these.
ABSENT |= {"eigh", "svd", "svd[Vh]", "qr", "qr[R]", "lstsq", "solve_triangular", "cho_solve"}
# It leaves the winner of repeated writes undefined, and gives the losers gradient too.
WRONG = {"scatter", "index_put", "scatter_nd", "setitem"}
WRONG |= {"digamma", "polygamma"}  # its trigamma is good to 5e-10 only
# Its conventions at kinks, ties or infinities differ from ours, or it gives NaN there.
SMOOTH_ONLY = {"logaddexp", "logsumexp", "softmax", "log_softmax", "cross_entropy", "pow"}
SMOOTH_ONLY |= {"cross_entropy[probabilities]", "searchsorted", "unique", "unique_with_counts"}
SMOOTH_ONLY |= {"topk", "max_pool2d", "sign"}


class Unsupported(Exception):
    """PyTorch does not take these arguments."""


def counterparts(torch):
    """PyTorch's way of making each call, where the same name and arguments do not do."""
    F = torch.nn.functional

    def reduction(function, **fixed):
        def reduce(x, axis=None, keepdims=False, ddof=None):
            if axis == ():  # which PyTorch takes for all axes
                raise Unsupported
            options = fixed if ddof is None else {"correction": ddof}
            return function(
                x, tuple(range(x.ndim)) if axis is None else axis, keepdim=keepdims, **options
            )

        return reduce

    def prod(x, axes, keepdim):
        for axis in sorted(np.ravel(axes).astype(int) % max(x.ndim, 1), reverse=True):
            x = x.prod(int(axis), keepdim)
        return x

    def normalizer(function):
        def normalize(x, axis=-1):
            if not isinstance(axis, int):
                raise Unsupported
            return function(x, axis)

        return normalize

    def scan(function):
        return lambda x, axis=None: function(
            x.flatten() if axis is None or not x.ndim else x, axis or 0
        )

    def tensors(function):
        return lambda *args: function(*[torch.as_tensor(a, dtype=torch.float64) for a in args])

    def wrapped(index, size):
        return torch.as_tensor(index, dtype=torch.int64) % max(size, 1)

    def take(x, index, axis=None):
        x, axis = (x.flatten(), 0) if axis is None else (x, axis % x.ndim)
        index = wrapped(index, x.shape[axis])
        picked = x.index_select(axis, index.flatten())
        return picked.reshape(x.shape[:axis] + index.shape + x.shape[axis + 1 :])

    def spread(values, shape):
        return torch.as_tensor(values, dtype=torch.float64).expand(shape)

    def scatter(reduce):
        def write(x, axis, index, values):
            index = wrapped(index, x.shape[axis])
            return x.scatter_reduce(axis, index, spread(values, index.shape), reduce)

        return write

    def select_add(x, axis, index, values):
        values = spread(values, take(x, index, axis).shape)
        return x.index_add(axis, wrapped(index, x.shape[axis]), values)

    def getitem(x, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
            raise Unsupported
        if len(parts) == 3 and isinstance(parts[0], int):  # NumPy counts it as an index array
            raise Unsupported
        return x[parts]  # it would take a bare list of lists for a tuple

    def gather_nd(x, index):
        index = torch.as_tensor(index)
        if index.shape[-1] == 0:
            raise Unsupported
        return x[index.unbind(-1)]

    def writing(read, reduce):
        def write(x, place, values):
            numbers = read(torch.arange(x.numel()).reshape(x.shape), place)
            values = spread(values, numbers.shape).flatten()
            return x.flatten().scatter_reduce(0, numbers.flatten(), values, reduce).reshape(x.shape)

        return write

    def sort(x, axis=-1, descending=False):
        return x.sort(dim=axis, descending=descending, stable=True)

    def topk(x, k, axis=-1, largest=True, sorted=True):
        return (x if k else torch.atleast_1d(x)).topk(k, axis, largest)

    def clamp(x, min=None, max=None):
        if min is None and max is None:
            raise Unsupported
        return x.clamp(*[None if b is None else spread(b, np.shape(b)) for b in (min, max)])

    def pad(x, pad_width, mode="constant", constant_values=0):
        if mode != "constant" or torch.is_tensor(constant_values):
            raise Unsupported
        widths = np.broadcast_to(pad_width, (x.ndim, 2))[::-1].ravel().tolist()
        return F.pad(x, widths, value=constant_values)

    def triangle(function):
        return lambda x, k=0: function(x.expand(len(x), -1) if x.ndim == 1 else x, k)

    def ints(value):
        return np.ravel(value).astype(int).tolist()

    def roll(x, shift, axis=None):
        if axis is None:
            return x.roll(shift)
        return x.roll(*map(ints, np.broadcast_arrays(ints(shift), ints(axis))))

    def expand_dims(x, axis):
        for one in ints(axis):
            x = x.unsqueeze(one)
        return x

    def dot(x, y):
        return torch.tensordot(x, y, ([-1], [-min(2, y.ndim)])) if x.ndim else x * y

    def tensordot(x, y, axes=2):
        return torch.tensordot(x, y, axes if isinstance(axes, int) else [*map(ints, axes)])

    def solve(a, b):
        if a.ndim == 3 and b.ndim == 2:  # PyTorch would take b for a stack of vectors
            b = b[None]
        return torch.linalg.solve(a, b)

    def labelled(function):
        def loss(input, target, **options):
            target = target if torch.is_tensor(target) else torch.tensor(target, dtype=torch.int64)
            return function(input, target, **options)

        return loss

    def binary_cross_entropy(*args, pos_weight=None, **options):
        pos_weight = pos_weight and torch.tensor(pos_weight, dtype=torch.float64)
        if len(args) == 3:  # it has no gradient for the weight
            losses = binary_cross_entropy(
                *args[:2], reduction="none", pos_weight=pos_weight.tolist()
            )
            return (args[2] * losses).mean()
        return F.binary_cross_entropy_with_logits(*args, pos_weight=pos_weight, **options)

    def batch_norm(x, mean, variance, *args, **options):
        if mean is not None and mean.requires_grad:  # it has no gradient for the statistics
            raise Unsupported
        return F.batch_norm(x, mean, variance, *args, **options)

    def normalized(function):
        return lambda x, shape, *args, **options: function(x, ints(shape), *args, **options)

    def attention(query, key, value, attn_mask=None, **options):
        if attn_mask is not None:
            attn_mask = torch.atleast_2d(attn_mask)
        return F.scaled_dot_product_attention(query, key, value, attn_mask, **options)

    return {
        **{name: tensors(getattr(torch, name)) for name in BINARY},
        **{name: reduction(getattr(torch, name)) for name in ("sum", "mean", "any", "all")},
        **{name: reduction(getattr(torch, name), correction=0) for name in ("var", "std")},
        **{name: scan(getattr(torch, name)) for name in ("cumsum", "cumprod")},
        **{name: normalizer(getattr(torch, name)) for name in ("softmax", "log_softmax")},
        **{name: getattr(torch.linalg, name) for name in ("inv", "det", "slogdet")},
        **{f"scatter_{ours}": scatter(theirs) for ours, theirs in REDUCE.items()},
        **{f"scatter_nd[{ours}]": writing(gather_nd, theirs) for ours, theirs in REDUCE.items()},
        **{name: getattr(torch.special, name) for name in ("gammaln", "ndtr", "log_ndtr", "i1")},
        **{name: getattr(torch.fft, name) for name in ("irfft", "irfft2", "irfftn")},
        "erfcx": torch.special.erfcx,
        "gammainc": tensors(torch.special.gammainc),
        "imag": lambda x: (x + 0j).imag,
        "logcumsumexp": scan(torch.logcumsumexp),
        "eigvalsh": lambda a: torch.linalg.eigvalsh((a + a.mT) / 2),
        "svdvals": torch.linalg.svdvals,
        "pinv": torch.linalg.pinv,
        "expm": torch.linalg.matrix_exp,
        "equal": tensors(torch.eq),
        "floor_divide": tensors(lambda x, y: (x / y).floor()),
        "bitwise_and": lambda x, y: x & y,
        "bitwise_or": lambda x, y: x | y,
        "bitwise_xor": lambda x, y: x ^ y,
        "invert": torch.bitwise_not,
        "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
        "copy": torch.clone,
        "stop_gradient": torch.detach,
        "log_sigmoid": F.logsigmoid,
        "softplus": lambda x: F.softplus(x, threshold=100),
        "relu_mul": lambda a, b: F.relu(a) * b,
        "gelu_mul": lambda a, b: F.gelu(a) * b,
        "silu_mul": lambda a, b: F.silu(a) * b,
        "sigmoid_mul": lambda a, b: F.sigmoid(a) * b,
        "clamp": clamp,
        "where": lambda mask, x, y: torch.where(torch.as_tensor(mask).bool(), x, y),
        "dot": dot,
        "tensordot": tensordot,
        "prod": reduction(prod),
        "max": reduction(torch.amax),
        "min": reduction(torch.amin),
        "norm": reduction(lambda x, axes, keepdim: torch.linalg.vector_norm(x, 2, axes, keepdim)),
        "logsumexp": reduction(torch.logsumexp),
        "argmax": lambda x, axis=None, keepdims=False: x.argmax(axis, keepdims),
        "argmin": lambda x, axis=None, keepdims=False: x.argmin(axis, keepdims),
        "reshape": lambda x, shape: x.reshape(ints(shape)),
        "transpose": lambda x, axes=None: x.permute(
            ints(range(x.ndim)[::-1] if axes is None else axes)
        ),
        "expand_dims": expand_dims,
        "broadcast_to": lambda x, shape: x.broadcast_to(ints(shape)),
        "flip": lambda x, axis=None: x.flip(ints(range(x.ndim) if axis is None else axis)),
        "roll": roll,
        "pad": pad,
        "tile": lambda x, reps: x.tile(ints(reps)),
        "repeat": torch.repeat_interleave,
        "tril": triangle(torch.tril),
        "triu": triangle(torch.triu),
        "concatenate": lambda xs, axis=0: torch.cat(
            [x.flatten() for x in xs] if axis is None else xs, axis or 0
        ),
        "split": torch.tensor_split,
        "select": lambda x, axis, index: take(x, index, axis),
        "select_add": select_add,
        "take": take,
        "embedding": lambda index, weight: F.embedding(wrapped(index, len(weight)), weight),
        "gather": lambda x, axis, index: x.gather(axis, wrapped(index, x.shape[axis])),
        "gather_nd": gather_nd,
        "getitem": getitem,
        "add_at": writing(getitem, "sum"),
        "sort": lambda *args, **options: sort(*args, **options).values,
        "argsort": lambda *args, **options: sort(*args, **options).indices,
        "sort_with_indices": sort,
        "topk": topk,
        "unique_with_counts": lambda x: x.flatten().unique(return_inverse=True, return_counts=True),
        "solve": solve,
        "cholesky": lambda a: torch.linalg.cholesky((a + a.mT) / 2),
        "layer_norm": normalized(F.layer_norm),
        "rms_norm": normalized(F.rms_norm),
        "batch_norm": batch_norm,
        "scaled_dot_product_attention": attention,
        "one_hot": lambda labels, *n: F.one_hot(torch.as_tensor(labels, dtype=torch.int64), *n),
        "nll_loss": labelled(F.nll_loss),
        "cross_entropy": labelled(F.cross_entropy),
        "cross_entropy[probabilities]": F.cross_entropy,
        "binary_cross_entropy_with_logits": binary_cross_entropy,
    }


BINARY = ["add", "sub", "mul", "div", "remainder", "pow", "maximum", "minimum", "logaddexp"]
BINARY += ["not_equal", "less", "less_equal", "greater", "greater_equal"]
REDUCE = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def as_tensors(torch, sample):
    def constant(value):
        is_constant = isinstance(value, np.ndarray) and not any(value is x for x in sample.inputs)
        return torch.from_numpy(value.copy()) if is_constant else value

    options = {name: constant(value) for name, value in sample.kwargs.items()}
    return Sample(*map(constant, sample.args), **options)


def torch_gradients(torch, out, leaves, g):
    found = torch.autograd.grad(out, leaves, torch.from_numpy(g), materialize_grads=True)
    return [gradient.numpy() for gradient in found]


@rows(lambda row: row.name not in ABSENT | WRONG)
@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's advice on its own speed
def test_values_and_gradients_match_torch(row, torch):
    theirs = counterparts(torch).get(row.name) or getattr(torch.nn.functional, row.name, None)
    theirs = theirs or getattr(torch, row.name)
    compared = 0
    for sample in row.samples:
        if not sample.smooth and row.name in SMOOTH_ONLY:
            continue
        leaves = [torch.tensor(x.copy(), requires_grad=row.differentiable) for x in sample.inputs]
        try:
            references = results(as_tensors(torch, sample).call(theirs, leaves))
        except Unsupported:
            continue
        compared += 1
        outs = results(sample.call(row.function, sample.inputs))
        for out, desired in zip(outs, references, strict=True):
            assert_close(out, desired.detach().numpy(), 1e-10, 1e-10, sample)
        singular = row.name == "det" and (np.abs(outs[0]) < 1e-9).any()  # it gives 0 there
        if row.differentiable and all(np.isfinite(x).all() for x in sample.inputs) and not singular:
            f, inputs = row.bind(sample)
            g = weights(outs[row.output].shape)
            slopes = torch_gradients(torch, references[row.output], leaves, g)
            for found, desired in zip(gradients(f, *inputs, g=g), slopes, strict=True):
                assert_close(found, desired, 1e-10, 1e-10, sample)
    assert compared >= len(row.samples) / 3
