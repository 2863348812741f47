"""PyTorch's names for what minigrad has under NumPy's."""

from typing import Any

import numpy as np

from minigrad.array.habits import merged
from minigrad.autodiff.owner import constant
from minigrad.core.layers import Traced
from minigrad.core.op import as_tensor
from minigrad.core.random import seed
from minigrad.ops.convert import copy
from minigrad.ops.joins import concatenate
from minigrad.ops.products import matmul
from minigrad.ops.shape import expand_dims

cat = concatenate
unsqueeze = expand_dims
mm = bmm = matmul
manual_seed = seed
float16, float32, float64, int32, int64 = np.float16, np.float32, np.float64, np.int32, np.int64
complex64, complex128, double, long = np.complex64, np.complex128, np.float64, np.int64


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Any:
    """`input` with the axes from `start_dim` to `end_dim` made one."""
    return merged(as_tensor(input), start_dim, end_dim)


def chunk(input: Any, chunks: int, dim: int = 0) -> Any:
    """At most `chunks` parts along `dim`, as Variables."""
    own: Any = input if isinstance(input, Traced) else constant(copy(input))
    return own.chunk(chunks, dim)
