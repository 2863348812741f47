"""Matrix and tensor products."""

import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels import products
from minigrad.kernels.addressing import check_axes
from minigrad.kernels.reduce import broadcast_axes
from minigrad.kernels.types import Array, Shape
from minigrad.ops.arithmetic import mul
from minigrad.ops.shape import broadcast_to
from minigrad.ops.subscript import add_at
from minigrad.ops.traits import composite, internal, view


@internal
@Op.declare(linear=True, accepts=dtypes.NUMBERS)
def sparse_matmul(matrix: Any, x: Array) -> Array:
    """matrix @ x, for a SciPy sparse matrix, which is a constant."""
    if matrix.ndim != 2 or not x.ndim or matrix.shape[1] != x.shape[-min(2, x.ndim)]:
        raise ValueError(f"shapes {matrix.shape} and {x.shape} do not fit")
    rows = np.moveaxis(x, -min(2, x.ndim), 0)
    out = np.asarray(matrix @ rows.reshape(len(rows), math.prod(rows.shape[1:])))
    out = out.astype(x.dtype) if x.dtype.kind == out.dtype.kind and out.dtype.kind in "fc" else out
    return np.moveaxis(out.reshape(len(out), *rows.shape[1:]), 0, -min(2, x.ndim))


sparse_matmul.backward(x=lambda g, matrix: sparse_matmul(matrix.T, g))


class _Product(Op):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        if len(args) == 2 and hasattr(type(args[0]), "tocsr"):
            return sparse_matmul(*args)
        if len(args) == 2 and hasattr(type(args[1]), "tocsr"):
            x, matrix = as_tensor(args[0]), args[1].T
            return sparse_matmul(matrix, x) if x.ndim < 2 else sparse_matmul(matrix, x.mT).mT
        return super().__call__(*args, **kwargs)


@_Product.declare(linear=("x", "y"))
def matmul(x: Array, y: Array, /) -> Array:
    """x @ y, with NumPy's treatment of vectors and of stacks. One may be SciPy's sparse matrix."""
    if not x.ndim or not y.ndim or x.shape[-1] != y.shape[-min(2, y.ndim)]:
        raise ValueError(
            f"shapes {x.shape} and {y.shape} do not fit: the last axis of x must match "
            "the rows of y"
        )
    return products.matmul(x, y)


def as_rows(x: Tensor) -> Tensor:
    """`x` as a matrix, with all axes but the last merged."""
    return x if x.ndim == 2 else x.reshape(products.rows_shape(x.shape))


def _product_for(shape: Shape, a: Tensor, b: Tensor) -> Tensor:
    """a @ b, as the gradient of an input of `shape`, which a stack may have shared."""
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    if a.shape[:-2] == b.shape[:-2] == shape[:-2] or rows * columns <= (rows + columns) * terms:
        return matmul(a, b)
    # The products would be larger than their factors, so the shared axes join the sum.
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shared = broadcast_axes(stack, shape[:-2])

    def joined(z: Tensor) -> Tensor:
        z = z.reshape((1,) * (len(stack) + 2 - z.ndim) + z.shape)
        kept = [axis for axis in range(len(stack)) if axis not in shared]
        sizes = *[z.shape[axis] for axis in kept], terms * math.prod(stack[n] for n in shared)
        return z.transpose((*kept, *shared, z.ndim - 2, z.ndim - 1)).reshape((*sizes, z.shape[-1]))

    return matmul(joined(a.mT).mT, joined(b)).reshape(shape) if shared else matmul(a, b)


def _matmul_x_rule(g: Tensor, x_shape: Shape, y: Tensor) -> Tensor:
    if y.ndim == 1:
        return g[..., None] * y
    if len(x_shape) == 1:
        return matmul(y, g) if y.ndim == 2 else matmul(y, g[..., None])[..., 0]
    return _product_for(x_shape, g, y.swapaxes(-1, -2))


def _matmul_y_rule(g: Tensor, x: Tensor, y_shape: Shape) -> Tensor:
    if len(y_shape) == 1:
        return matmul(g.reshape(-1), as_rows(x))
    if x.ndim == 1:
        return x[:, None] * g[..., None, :]
    if len(y_shape) == 2:  # one product over the whole stack, in place of many and a sum
        return matmul(as_rows(x).T, as_rows(g))
    return _product_for(y_shape, x.swapaxes(-1, -2), g)


matmul.backward(x=_matmul_x_rule, y=_matmul_y_rule)


# Attention's two products. They are plain ones, except that a pair which `mask` rules out cannot
# bring in a NaN or an infinity, in either direction.


@internal
@Op.declare(linear=("x", "y"))
def masked_matmul(mask: Array, x: Array, y: Array) -> Array:
    """x @ y, for an `x` that is 0 outside `mask`."""
    with np.errstate(invalid="ignore"):
        out = matmul(x, y)
        if np.isfinite(out).all():
            return out
        x = np.where(mask | np.isfinite(x), x, 0)
        bad = ~np.isfinite(y).all((*range(y.ndim - 2), -1))
        out = matmul(x[..., ~bad], y[..., ~bad, :])
        for j in np.flatnonzero(bad):
            terms = x[..., j, None] * y[..., j, None, :]
            out += np.where(mask[..., j, None] | np.isfinite(terms), terms, 0)
    return out


@internal
@Op.declare(linear=("x", "y"))
def pair_products(mask: Array, x: Array, y: Array) -> Array:
    """Each row of `x` times each row of `y`, of which only those inside `mask` matter."""
    with np.errstate(invalid="ignore"):
        out = matmul(x, y.mT)
    finite = np.isfinite(x).all() and np.isfinite(y).all()
    return out if finite else np.where(mask | np.isfinite(out), out, 0)


masked_matmul.backward(
    x=lambda g, mask, y: pair_products(mask, g, y),
    y=lambda g, mask, x: masked_matmul(mask.mT, x.mT, g),
)
pair_products.backward(
    x=lambda g, mask, y: masked_matmul(mask, g, y),
    y=lambda g, mask, x: masked_matmul(mask.mT, g.mT, x),
)


@Op.declare(linear=("xs",))
def _einsum(terms: tuple[str, ...], result: str, *xs: Array) -> Array:
    """The sum of products of `xs`, whose axes are lettered `terms`, that is lettered `result`."""
    # Planning the contraction takes longer than a small one does.
    plan = len(xs) > 1 and sum(x.size for x in xs) > 4096 and xs[0].dtype.kind in "fc"
    out = np.einsum(f"{','.join(terms)}->{result}", *xs, optimize=plan)
    return out.copy() if len(xs) == 1 else out  # of one array, it may be a view


@view
def _relettered(x: Array, term: str, result: str) -> Array:
    """An einsum that sums nothing, which NumPy makes a view."""
    return np.einsum(f"{term}->{result}", x)


_relettered.backward(x=lambda g, x, term, result: _einsum_rule(g, (term,), result, [x], 0))


def _einsum_rule(
    g: Tensor, terms: tuple[str, ...], result: str, xs: Sequence[Tensor], position: int
) -> Tensor:
    """Exchange the input's letters with the result's, and contract again."""
    own, shape = terms[position], xs[position].shape
    other_terms = (result, *terms[:position], *terms[position + 1 :])
    sizes = dict(zip(own, shape, strict=True))
    shared = "".join(c for c in sizes if sizes[c] != 1 and c in "".join(other_terms))
    gradient = _einsum(other_terms, shared, g, *xs[:position], *xs[position + 1 :])
    # A letter that only this input has was summed over, so its gradient is spread along it.
    found = dict(zip(shared, gradient.shape, strict=True))
    gradient = broadcast_to(gradient.reshape([found.get(c, 1) for c in sizes]), [*sizes.values()])
    if len(sizes) == len(own):
        return gradient
    # A repeated letter read a diagonal, so only the diagonal gets gradient.
    grid = dict(zip(sizes, np.indices(gradient.shape, sparse=True), strict=True))
    return add_at(np.zeros(shape, g.dtype), tuple(grid[c] for c in own), gradient)


_einsum.backward(xs=_einsum_rule)


def _spell_out(subscripts: str, ranks: list[int]) -> tuple[tuple[str, ...], str]:
    """One letter for every axis of every input and of the result, with no `...` left."""
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"{subscripts!r} has {len(terms)} inputs, but {len(ranks)} were given")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for term, rank, count in zip(terms, ranks, hidden, strict=True):
        if count < 0 or (count and "..." not in term):
            raise ValueError(f"{term!r} does not fit an array of {rank} dimensions")
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(hidden)]
    if not arrow:
        uses = Counter(inputs.replace("...", "").replace(",", ""))
        result = "..." + "".join(sorted(c for c in uses if uses[c] == 1))
    elif spare and "..." not in result:
        raise ValueError(f"the result of {subscripts!r} must say where the axes of ... go")
    spelled = [
        t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)
    ]
    return tuple(spelled), result.replace("...", spare)


@composite
def einsum(subscripts: str, *operands: Tensor) -> Tensor:
    """A sum of products in Einstein's notation, as `np.einsum`.

    >>> mg.einsum("ii", np.array([[1, 2], [3, 4]]))
    array(5)
    """
    if not isinstance(subscripts, str):
        raise TypeError("the first argument must be a string such as 'ij,jk->ik'")
    terms, result = _spell_out(subscripts, [as_tensor(x).ndim for x in operands])
    if len(terms) == 1 and terms[0] and set(terms[0]) == set(result):
        return _relettered(operands[0], terms[0], result)
    return _einsum(terms, result, *operands)


@internal
@composite
def tensordot(x: Tensor, y: Tensor, axes: Any = 2) -> Tensor:
    """The sum of products over the paired `axes` of `x` and `y`, as `np.tensordot`."""
    x, y = as_tensor(x), as_tensor(y)
    if isinstance(axes, int | np.integer):
        axes = (tuple(range(-axes, 0)), tuple(range(axes)))
    x_axes, y_axes = check_axes(axes[0], x.ndim), check_axes(axes[1], y.ndim)
    if [x.shape[a] for a in x_axes] != [y.shape[a] for a in y_axes]:
        raise ValueError(f"axes {x_axes} of x and {y_axes} of y differ in size")
    x_term = string.ascii_lowercase[: x.ndim]
    paired = {b: x_term[a] for a, b in zip(x_axes, y_axes, strict=True)}
    y_term = "".join(paired.get(b, string.ascii_uppercase[b]) for b in range(y.ndim))
    result = "".join(c for c in x_term + y_term if c not in paired.values())
    return _einsum((x_term, y_term), result, x, y)


@internal
@composite
def dot(x: Tensor, y: Tensor) -> Tensor:
    """The product that `np.dot` gives."""
    ranks = as_tensor(x).ndim, as_tensor(y).ndim
    if 0 in ranks:
        return mul(x, y)
    return matmul(x, y) if ranks[1] <= 2 else tensordot(x, y, (-1, -2))
