"""Noting in a module's metadata how its constants were cut, which their stacks do not tell."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Operation

from tcomp.ir.attributes import i64_array
from tcomp.ir.functions import METADATA
from tcomp.ir.locations import location_of
from tcomp.layout.cut_weights import CUT_WEIGHTS, weight_key
from tcomp.layout.mesh import MeshSharding


def note_cut_weights(module: ModuleOp, cut: Iterable[tuple[Operation, MeshSharding]]) -> None:
    """Each op is a sharded constant, or the whole one whose location it has."""
    keys: dict[MeshSharding, set[str]] = {}
    for op, sharding in cut:
        if place := location_of(op):
            keys.setdefault(sharding, set()).add(weight_key(place))
    records = [
        DictionaryAttr(
            {
                "shape": i64_array(sharding.shape),
                "edges": i64_array(sharding.edges()),
                "weights": ArrayAttr(map(StringAttr, sorted(weights))),
            }
        )
        for sharding, weights in keys.items()
    ]
    if records:
        known = module.attributes.get(METADATA)
        others = known.data if isinstance(known, DictionaryAttr) else {}
        module.attributes[METADATA] = DictionaryAttr({**others, CUT_WEIGHTS: ArrayAttr(records)})
