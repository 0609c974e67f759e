"""A GPU program in a binary."""

from typing import Any

from xdsl.ir import Operation

from tcomp.backend.linalg import LinalgSerializer
from tcomp.dialects.encoding import InnerTiledOp, RepackOp
from tcomp.ir.attributes import plain
from tcomp.transforms.encoding.packed import ITERATION_SIZES


class GPUSerializer(LinalgSerializer):
    def attributes(self, op: Operation) -> dict[str, Any]:
        if isinstance(op, InnerTiledOp):
            tiling = {"kind": op.kind.data.fields(), "loops": tuple(op.outer_loops())}
            sizes = plain(op.attributes.get(ITERATION_SIZES))
            return tiling | ({"sizes": tuple(sizes)} if sizes else {})
        if isinstance(op, RepackOp):
            before, after = (packing.fields() for packing in op.packings())
            return {"shape": op.logical_shape, "before": before, "after": after}
        return super().attributes(op)
