"""A GPU program in a binary. Work on weights alone, such as packing them, is done once, at load."""

from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.backend.linalg import LinalgSerializer
from tcomp.binary.model import Op
from tcomp.dialects.encoding import InnerTiledOp, RepackOp


class GPUSerializer(LinalgSerializer):
    def body(self, function: FuncOp) -> list[Op]:
        known: set[int] = set()
        ops = []
        for op in super().body(function):
            if op.results and not op.host_reason and known.issuperset(op.operands):
                known.update(op.results)
                self.setup.append(op)
            else:
                ops.append(op)
        return ops

    def attributes(self, op: Operation) -> dict[str, Any]:
        if isinstance(op, InnerTiledOp):
            return {"kind": op.kind.data.fields(), "loops": tuple(op.outer_loops())}
        if isinstance(op, RepackOp):
            before, after = (packing.fields() for packing in op.packings())
            return {"shape": op.logical_shape, "before": before, "after": after}
        return super().attributes(op)
