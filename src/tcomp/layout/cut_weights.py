"""How a binary's constants were cut among its chips. Only a report needs that: a run has stacks."""

from collections.abc import Mapping
from typing import Any

from tcomp.core.errors import Location
from tcomp.layout.mesh import Mesh, MeshSharding

CUT_WEIGHTS = "cut_weights"
"""In the metadata, a list of records: a `shape`, the `edges` of its boxes, and its `weights`."""


def weight_key(place: Location) -> str:
    return f"{place.module}:{place.line}:{place.column}"


def cut_weights(metadata: Mapping[str, Any], mesh: Mesh) -> dict[str, list[MeshSharding]]:
    """By `weight_key`. A weight that is used in two ways may be cut in both."""
    found: dict[str, list[MeshSharding]] = {}
    for record in metadata.get(CUT_WEIGHTS, ()):
        sharding = MeshSharding.from_edges(mesh, tuple(record["shape"]), record["edges"])
        for key in record["weights"]:
            found.setdefault(key, []).append(sharding)
    return found
