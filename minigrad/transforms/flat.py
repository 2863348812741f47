"""A nest of arrays as one vector, and back."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.core.op import Tensor, as_tensor
from minigrad.core.trees import leaves, rebuild, tree_map
from minigrad.kernels.types import DType
from minigrad.ops.convert import astype
from minigrad.ops.joins import concatenate


def ravel_tree(tree: Any) -> tuple[Tensor, Callable[[Any], Any]]:
    """All the elements of `tree` as one vector, and the function that makes such a tree of one.

    Both ways are recorded, and the leaves get back their shapes and dtypes. A leaf keeps the
    vector's dtype if it would otherwise lose digits, an imaginary part or a gradient.

    >>> vector, unravel = mg.ravel_tree({"w": np.ones((1, 2)), "b": 5.0})
    >>> vector, unravel(2 * vector)
    (array([1., 1., 5.]), {'w': array([[2., 2.]]), 'b': array(10.)})
    """
    parts = [as_tensor(leaf) for leaf in leaves(tree)]
    layout = [(part.shape, part.dtype) for part in parts]
    ends = [0, *accumulate(math.prod(shape) for shape, _ in layout)]
    skeleton = tree_map(lambda _: 0, tree)

    def unravel(vector: Any) -> Any:
        vector = as_tensor(vector)
        if vector.shape != (ends[-1],):
            raise ValueError(f"unravel: expected shape ({ends[-1]},), not {vector.shape}")
        pieces = [
            _restored(vector[start:end].reshape(shape), dtype)
            for (shape, dtype), start, end in zip(layout, ends, ends[1:], strict=False)
        ]
        return rebuild(skeleton, pieces)

    return concatenate(parts, None) if parts else np.zeros(0), unravel


def _restored(piece: Tensor, dtype: DType) -> Tensor:
    if piece.dtype.kind == "c" and dtype.kind != "c":
        if isinstance(piece, Traced) or piece.imag.any():
            return piece.copy()
        piece = piece.real
    if dtype.kind not in "biu":
        fits = True
    elif isinstance(piece, Traced):
        fits = piece.dtype.kind in "biu"
    else:
        fits = np.array_equal(piece, astype(piece, dtype))
    return astype(piece, dtype) if fits else piece.copy()
