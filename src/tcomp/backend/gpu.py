"""A GPU program in a binary."""

from typing import Any

from xdsl.ir import Operation

from tcomp.backend.linalg import LinalgSerializer
from tcomp.dialects.encoding import InnerTiledOp, RepackOp


class GPUSerializer(LinalgSerializer):
    def attributes(self, op: Operation) -> dict[str, Any]:
        if isinstance(op, InnerTiledOp):
            return {"kind": op.kind.data.fields(), "loops": tuple(op.outer_loops())}
        if isinstance(op, RepackOp):
            before, after = (packing.fields() for packing in op.packings())
            return {"shape": op.logical_shape, "before": before, "after": after}
        return super().attributes(op)
