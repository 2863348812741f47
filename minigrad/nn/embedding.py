"""Tables of vectors that are looked up by index. Their gradients are always row-sparse."""

from typing import Any, Self

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core.layers import write
from minigrad.core.op import Tensor
from minigrad.kernels.types import Shape
from minigrad.nn import init
from minigrad.nn.arguments import check_choice, check_size, layer_input, new_parameter
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.arithmetic import maximum
from minigrad.ops.convert import rounds_once
from minigrad.ops.elements import scatter_max
from minigrad.ops.logic import where
from minigrad.ops.shape import broadcast_to
from minigrad.ops.slices import bag_numbers, checked_index, embedding, select_add
from minigrad.ops.subscript import setitem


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
            write(setitem, self.weight, self.padding_idx, 0)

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
        index = checked_index(input, self.num_embeddings, 0)
        bags, count = self._bags(index.shape, offsets)
        if self.padding_idx is not None:  # it goes to an extra bag, which is dropped
            bags = where(index.reshape(-1) == self.padding_idx, count, bags)
        scales = None
        if per_sample_weights is not None:
            scales = layer_input(per_sample_weights, self.weight)
            if self.mode != "sum" or scales.shape != index.shape:
                raise ValueError(
                    f"EmbeddingBag: per_sample_weights needs mode='sum' and the input's shape "
                    f"{index.shape}, not mode={self.mode!r} and shape {scales.shape}"
                )
            scales = scales.reshape(-1, 1)
        vectors = embedding(index.reshape(-1), self.weight, self.padding_idx)
        return _pool(vectors, scales, bags, count, self.mode)

    def _bags(self, shape: Shape, offsets: Tensor | None) -> tuple[Tensor, int]:
        """The number of the bag that each index is in, and how many bags there are."""
        if len(shape) == 2 and offsets is None:
            return np.arange(shape[0]).repeat(shape[1]), shape[0]
        if len(shape) != 1 or offsets is None or np.ndim(offsets) != 1:
            raise ValueError(
                "EmbeddingBag: pass a 2-D input alone, or a 1-D input with 1-D offsets; "
                f"the input has shape {shape}"
            )
        bags = bag_numbers(offsets, shape[0], self.include_last_offset)
        return bags, len(offsets) - self.include_last_offset


@rounds_once
def _pool(vectors: Variable, scales: Tensor | None, bags: Tensor, count: int, mode: str) -> Tensor:
    """Combine the `vectors` that have the same number in `bags`, for the first `count` numbers."""
    sizes = select_add(np.zeros((count + 1, 1), vectors.dtype), 0, bags, 1)
    start = np.zeros((count + 1, vectors.shape[1]), vectors.dtype)
    if mode == "max":
        start = where(sizes > 0, -np.inf, start)
        places = broadcast_to(bags[:, None], vectors.shape)
        return scatter_max(start, 0, places, vectors)[:count].copy()
    sums = select_add(start, 0, bags, vectors if scales is None else vectors * scales)
    return (sums if mode == "sum" else sums / maximum(sizes, 1))[:count].copy()
