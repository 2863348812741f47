"""Tables of vectors that are looked up by index. Their gradients are always row-sparse."""

from typing import Any, Self

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core.op import Tensor
from minigrad.kernels.addressing import as_index, check_index
from minigrad.kernels.types import Array
from minigrad.nn import init
from minigrad.nn.arguments import check_choice, check_size, layer_input, new_parameter
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.convert import rounds_once
from minigrad.ops.elements import scatter_max
from minigrad.ops.slices import embedding, select_add


class _Table(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        dtype: Any = None,
    ) -> None:
        check_choice(self, "max_norm", max_norm, None)
        check_choice(self, "norm_type", norm_type, 2.0)
        check_choice(self, "scale_grad_by_freq", scale_grad_by_freq, False)
        self.num_embeddings = check_size(self, "num_embeddings", num_embeddings)
        self.embedding_dim = check_size(self, "embedding_dim", embedding_dim)
        if padding_idx is not None:
            if check_size(self, "padding_idx", padding_idx, -num_embeddings) >= num_embeddings:
                raise ValueError(
                    f"{type(self).__name__}: padding_idx must be below num_embeddings, "
                    f"{num_embeddings}, not {padding_idx}"
                )
            padding_idx %= num_embeddings
        self.padding_idx, self.sparse = padding_idx, sparse
        self.weight = new_parameter((num_embeddings, embedding_dim), dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight._writable()[self.padding_idx] = 0

    @classmethod
    def from_pretrained(cls, embeddings: Any, freeze: bool = True, **options: Any) -> Self:
        """A table with a copy of the 2-D `embeddings`, which is not trained if `freeze`."""
        weight = Parameter(embeddings, not freeze, options.pop("dtype", None))
        if weight.ndim != 2:
            raise ValueError(f"from_pretrained: embeddings must be 2-D, not {weight.shape}")
        table = cls(len(weight), weight.shape[1], dtype=weight.dtype, **options)
        table.weight = weight
        return table


class Embedding(_Table):
    """One vector for each index. Row `padding_idx` starts at zero and gets no gradient.

    >>> mg.nn.Embedding(10, 4)([[1, 2, 1]]).shape
    (1, 3, 4)
    """

    def forward(self, input: Tensor) -> Tensor:
        return embedding(input, self.weight, self.padding_idx)


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of the vectors in each bag of indices; 0 for an empty bag.

    The bags are the rows of a 2-D input, or the runs of a 1-D input that start at `offsets`.

    >>> table = mg.nn.EmbeddingBag.from_pretrained([[1.0], [2.0], [6.0]])
    >>> table([0, 1, 2], offsets=[0, 1]).data
    array([[1.],
           [4.]])
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        *,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        dtype: Any = None,
    ) -> None:
        self.mode = check_choice(self, "mode", mode, "sum", "mean", "max")
        self.include_last_offset = include_last_offset
        options = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
        super().__init__(num_embeddings, embedding_dim, *options, dtype=dtype)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        index = check_index(input, self.num_embeddings, 0)
        sizes = self._bag_sizes(index, offsets)
        kept = np.flatnonzero(index != (-1 if self.padding_idx is None else self.padding_idx))
        bags = np.repeat(np.arange(len(sizes)), sizes)[kept]
        scales = None
        if per_sample_weights is not None:
            scales = layer_input(per_sample_weights, self.weight)
            if self.mode != "sum" or scales.shape != index.shape:
                raise ValueError(
                    f"EmbeddingBag: per_sample_weights needs mode='sum' and the input's shape "
                    f"{index.shape}, not mode={self.mode!r} and shape {scales.shape}"
                )
            scales = scales.reshape(-1, 1)[kept]
        vectors = embedding(index.reshape(-1)[kept], self.weight)
        return _pool(vectors, scales, bags, len(sizes), self.mode)

    def _bag_sizes(self, index: Array, offsets: Tensor | None) -> Array:
        if index.ndim == 2 and offsets is None:
            return np.full(len(index), index.shape[1])
        if index.ndim != 1 or offsets is None or np.ndim(offsets) != 1:
            raise ValueError(
                "EmbeddingBag: pass a 2-D input alone, or a 1-D input with 1-D offsets; "
                f"the input has shape {index.shape}"
            )
        edges = as_index(offsets)
        if edges.dtype.kind not in "iu":
            raise TypeError(f"EmbeddingBag: offsets must be integers, not {edges.dtype}")
        edges = edges.astype(np.int64)
        if not self.include_last_offset:
            edges = np.append(edges, len(index))
        if not len(edges) or edges[0] != 0 or edges[-1] != len(index) or any(np.diff(edges) < 0):
            raise ValueError(
                f"EmbeddingBag: offsets must rise from 0 to "
                f"{'exactly' if self.include_last_offset else 'at most'} the input's length, "
                f"{len(index)}, not {np.asarray(offsets)}"
            )
        return np.diff(edges)


@rounds_once
def _pool(vectors: Variable, scales: Tensor | None, bags: Array, count: int, mode: str) -> Tensor:
    """Combine the `vectors` that have the same number in `bags`."""
    sizes = np.bincount(bags, minlength=count)[:, None]
    start = np.zeros((count, vectors.shape[1]), vectors.dtype)
    if mode == "max":
        start[sizes[:, 0] > 0] = -np.inf
        return scatter_max(start, 0, np.broadcast_to(bags[:, None], vectors.shape), vectors)
    sums = select_add(start, 0, bags, vectors if scales is None else vectors * scales)
    return sums if mode == "sum" else sums / np.maximum(sizes, 1).astype(sums.dtype)
