"""How a Variable prints, in a terminal and in a notebook."""

import numpy as np

from minigrad.core import dtypes
from minigrad.core.layers import raw
from minigrad.core.op import Tensor
from minigrad.kernels.types import Array
from minigrad.ops.sparse import Patches

_LARGEST_GRID = (12, 10)  # rows and columns; anything larger is shown as abridged text
# Colours come from the notebook's theme, but for a red that reads on light and on dark.
_TABLE = '<table style="margin:0;border-collapse:collapse;font-family:monospace;color:inherit">'
_CELL = '<td style="padding:.15em .6em;text-align:right;border:1px solid #8884">'
_GRADIENT_STYLE = ' style="color:#d9482b"'


def _details(variable: Tensor) -> list[str]:
    dtype, entry = variable.dtype, variable._entry
    details = [] if dtype.name in ("float64", "int64", "bool") else [f"dtype={dtype}"]
    if hidden := raw(variable).ndim - variable.ndim:
        details.append(f"mapped over {'axis 0' if hidden == 1 else f'the first {hidden} axes'}")
    if dtypes.is_float(dtype) and not variable.requires_grad:
        details.append("requires_grad=False")
    if variable.name is not None:
        details.append(f"name={variable.name!r}")
    if entry is not None and entry.op is not None:
        details.append(f"op={entry.name}")
    return details


def as_text(variable: Tensor) -> str:
    """The repr of a Variable."""
    kind, array = type(variable).__name__, raw(variable)
    values = np.array2string(array, separator=", ", prefix=f"{kind}(")
    shape = [f"shape={array.shape}"] if array.size == 0 or "..." in values else []
    return f"{kind}({', '.join([values, *shape, *_details(variable)])})"


def _grid(array: Array) -> str:
    rows = np.atleast_2d(array)
    if rows.ndim > 2 or any(np.greater(rows.shape, _LARGEST_GRID)) or rows.size == 0:
        return f"<pre>{np.array2string(array, precision=4, threshold=100)}</pre>"
    spec = ".4g" if dtypes.kind_of(array.dtype) in "fc" else ""
    cells = ("".join(f"{_CELL}{value:{spec}}</td>" for value in row) for row in rows.tolist())
    return f"{_TABLE}{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def as_html(variable: Tensor, grad: Array | Patches | None) -> str:
    """A Variable as a heading, with its values and gradient side by side."""
    import html  # needed in notebooks only

    kind, array = type(variable).__name__, raw(variable)
    heading = ", ".join([f"shape={array.shape}", *_details(variable)])
    panels = {"data": _grid(array)}
    if isinstance(grad, Patches) and array.size > np.prod(_LARGEST_GRID):
        index, rows = grad.rows()
        panels[f"grad, in rows {np.array2string(index, threshold=12)}"] = _grid(rows)
    elif grad is not None:
        panels["grad"] = _grid(np.asarray(grad))
    body = "".join(
        f"<div{'' if title == 'data' else _GRADIENT_STYLE}><em>{title}</em>{grid}</div>"
        for title, grid in panels.items()
    )
    return (
        f"<div><code>{html.escape(f'{kind}({heading})')}</code>"
        f'<div style="display:flex;flex-wrap:wrap;gap:.5em 2em">{body}</div></div>'
    )
