"""Which of NumPy's exponentials is the quicker on this CPU."""

import math
from functools import cache

import numpy as np

from minigrad.kernels.types import DType


@cache
def quickest(dtype: DType) -> tuple[np.ufunc, float]:
    """`power` and `scale` with power(scale·x) = eˣ, for a caller that multiplies `x` anyway.

    Where NumPy has vector code for 2ˣ, it takes half the time of eˣ; elsewhere, several times it.
    """
    loops = np.lib.introspect.opt_func_info("^exp2$").get("exp2", {})
    is_vectorised = not loops.get(2 * dtype.char, {}).get("current", "baseline").startswith("base")
    return (np.exp2, 1 / math.log(2)) if is_vectorised else (np.exp, 1.0)
