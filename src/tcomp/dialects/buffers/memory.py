"""Reading and writing memrefs."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, StringAttr, SymbolNameConstraint
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from tcomp.core.errors import plural
from tcomp.dialects.base import DialectOp
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at


def _require_one_index_an_axis(op: Operation, buffer_at: int) -> None:
    buffer: SSAValue = op.operands[buffer_at]
    if (given := len(op.operands) - buffer_at - 1) != (rank := spec_of(buffer).rank):
        raise error_at(op, f"{buffer.type} takes {plural(rank, 'subscript')}, got {given}")


class LoadOp(memref.LoadOp):
    def verify_(self) -> None:
        _require_one_index_an_axis(self, 0)
        super().verify_()  # type: ignore[no-untyped-call]


class StoreOp(memref.StoreOp):
    def verify_(self) -> None:
        _require_one_index_an_axis(self, 1)
        super().verify_()  # type: ignore[no-untyped-call]


class GlobalOp(DialectOp):
    """A declaration, such as mlir-aie prints for each FIFO. No op here can refer to it."""

    name = "memref.global"

    sym_visibility = opt_prop_def(StringAttr)
    sym_name = prop_def(SymbolNameConstraint())
    type = prop_def(MemRefType)

    assembly_format = "($sym_visibility^)? $sym_name `:` $type attr-dict"


class CopyOp(DialectOp):
    name = "memref.copy"

    source = operand_def(MemRefType)
    target = operand_def(MemRefType)

    assembly_format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"

    def verify_(self) -> None:
        if (source := spec_of(self.source)) != (target := spec_of(self.target)):
            raise self.error(f"both sides need one shape and type, got {source} and {target}")
