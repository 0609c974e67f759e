"""A program for the processor in a binary."""

from dataclasses import replace

from xdsl.ir import Operation

from tcomp.backend.linalg import LinalgSerializer
from tcomp.backend.serialize import in_blocks
from tcomp.binary.model import Op
from tcomp.dialects import bfp, ttnn


class CPUSerializer(LinalgSerializer):
    def op(self, op: Operation) -> Op:
        """A constant that is only rounded to block floats is stored as those."""
        written = super().op(op)
        if isinstance(op, bfp.RoundOp):
            if _packing(op.input.owner):
                return replace(written, name="ttnn.typecast", attributes={})
            return in_blocks(written, op.format.data)
        packing = _packing(op)
        return in_blocks(written, packing, op.properties.get("value")) if packing else written


def _packing(op: object) -> str | None:
    if isinstance(op, ttnn.ConstantOp) and op.result.has_one_use():
        (use,) = op.result.uses
        return use.operation.format.data if isinstance(use.operation, bfp.RoundOp) else None
    return None
