"""The rows, as page.js reads them. Layers repeat themselves, so equal values are stored once."""

import json
import math
from collections.abc import Hashable, Sequence
from typing import Any

from tcomp.cli.page.rows import Row, Timeline
from tcomp.core.dtypes import format_shape
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.runtime.estimate import Cost

_NOT_FINITE = 1e300
"""JSON has no infinity."""


def as_json(mesh: Mesh, programs: Sequence[tuple[Sequence[Row], Timeline | None]]) -> str:
    """With no `<`, so nothing in it can end the script element that holds it."""
    values: dict[Hashable, int] = {}

    def encoded(row: Row) -> list[int]:
        fields = (
            *(row.kind, row.name, row.module, row.place, row.type, row.layout, row.bytes),
            row.cost and _cost(row.cost),
            tuple(_rounded(min(error, _NOT_FINITE)) for error in row.errors),
            tuple(_cut(*cut) for cut in row.cuts),
            row.host_reason,
            int(row.is_culprit),
            row.sent,
        )
        return [*(values.setdefault(each, len(values)) for each in fields), *row.takes]

    written = [
        {
            "rows": list(map(encoded, rows)),
            "held": timeline.weights + timeline.state if timeline else 0,
            "activations": timeline.activations if timeline else [],
        }
        for rows, timeline in programs
    ]
    data = {"mesh": mesh, "programs": written, "values": list(values)}
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")


def _cost(cost: Cost) -> tuple[Any, ...]:
    parts = cost.compute, cost.dram, cost.links, cost.overhead, cost.host
    return cost.bound, *map(_rounded, (cost.seconds, cost.low, cost.high, *parts))


def _cut(name: str, sharding: MeshSharding) -> tuple[str, str, tuple[str, ...]]:
    """
    >>> _cut("w", MeshSharding.along(Mesh(1, 3), (2, 8), (None, 0)))
    ('w', '2x8', ('[0:1, :]', '[1:2, :]', 'nothing'))
    """

    def written(box: Sequence[range]) -> str:
        pairs = zip(box, sharding.shape, strict=True)
        parts = (":" if len(part) == size else f"{part.start}:{part.stop}" for part, size in pairs)
        return f"[{', '.join(parts)}]" if math.prod(map(len, box)) else "nothing"

    return name, format_shape(sharding.shape), tuple(map(written, sharding.boxes))
