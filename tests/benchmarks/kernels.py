"""Single kernels on plain float32 arrays, in minigrad and in PyTorch."""

import numpy as np


def inputs(rows, columns):
    random = np.random.default_rng(0)
    x, values = random.standard_normal((2, rows, columns), np.float32)
    return {
        "x": x,
        "values": values,
        "flat": x.reshape(-1),
        "table": np.resize(x, (x.size // 64, 64)),
        "updates": np.resize(values, (x.size // 64, 64)),
        "rows": random.integers(x.size // 64, size=x.size // 64),
        "index": random.integers(columns, size=x.shape),
        "ids": random.integers(50_000, size=x.size),
        "edges": np.sort(random.standard_normal(10_000, np.float32)),
    }


# By name: the expression in minigrad, and in PyTorch.
KERNELS = {
    "select": ("mg.select(table, 0, rows)", "table.index_select(0, rows)"),
    "select_add": ("mg.select_add(table, 0, rows, updates)", "table.index_add(0, rows, updates)"),
    "gather": ("mg.gather(x, 1, index)", "x.gather(1, index)"),
    "scatter_add": ("mg.scatter_add(x, 1, index, values)", "x.scatter_add(1, index, values)"),
    "scatter_max": (
        "mg.scatter_max(x, 1, index, values)",
        "x.scatter_reduce(1, index, values, 'amax')",
    ),
    "sort_with_indices": ("mg.sort_with_indices(x)[0]", "x.sort()[0]"),
    "topk": ("mg.topk(x, 10)[0]", "x.topk(10)[0]"),
    "unique_with_counts": (
        "mg.unique_with_counts(ids)[2]",
        "ids.unique(return_inverse=True, return_counts=True)[2]",
    ),
    "searchsorted": ("mg.searchsorted(edges, flat)", "torch.searchsorted(edges, flat)"),
    "cumsum, last axis": ("mg.cumsum(x, 1)", "x.cumsum(1)"),
    "cumsum, first axis": ("mg.cumsum(x, 0)", "x.cumsum(0)"),
    "logsumexp": ("mg.logsumexp(x, 1)", "x.logsumexp(1)"),
    "exp": ("mg.exp(x)", "x.exp()"),
    "tanh": ("mg.tanh(x)", "x.tanh()"),
    "sigmoid": ("mg.sigmoid(x)", "x.sigmoid()"),
    "gelu": ("mg.gelu(x)", "torch.nn.functional.gelu(x)"),
}


def calls(library, rows, columns):
    """For each kernel, a function that runs it."""
    names = inputs(rows, columns)
    if library == "PyTorch":
        import torch

        names = {name: torch.from_numpy(array) for name, array in names.items()} | {"torch": torch}
    else:
        import minigrad as mg

        names["mg"] = mg
    return {
        name: eval(f"lambda: {pair[library == 'PyTorch']}", names) for name, pair in KERNELS.items()
    }
