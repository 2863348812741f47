"""Every loop, under one name."""

from minigrad.kernels.fast.exponentials import exp, gelu, gelu_slope, sigmoid, tanh
from minigrad.kernels.fast.indexing import add_rows, gather, scatter_add, scatter_extreme
from minigrad.kernels.fast.passes import adam, cumsum, cumsum_down, top_indices
from minigrad.kernels.fast.pooling import first_maxima, to_cells

__all__ = [
    "adam",
    "add_rows",
    "cumsum",
    "cumsum_down",
    "exp",
    "first_maxima",
    "gather",
    "gelu",
    "gelu_slope",
    "scatter_add",
    "scatter_extreme",
    "sigmoid",
    "tanh",
    "to_cells",
    "top_indices",
]
