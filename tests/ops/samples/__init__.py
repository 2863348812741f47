"""The table of op samples. Each row pairs an op with an independent reference and its inputs."""

from tests.ops.samples import (
    arithmetic,
    elementwise,
    images,
    indexing,
    linalg,
    losses,
    mathematics,
    network,
    order,
    reductions,
    shape,
)
from tests.ops.samples.table import Bad, Row, Sample

_FAMILIES = (elementwise, arithmetic, reductions, shape, indexing, order, linalg, network, losses)
ROWS: list[Row] = [row for family in (*_FAMILIES, mathematics, images) for row in family.ROWS]
BY_NAME = {row.name: row for row in ROWS}

__all__ = ["BY_NAME", "ROWS", "Bad", "Row", "Sample"]
