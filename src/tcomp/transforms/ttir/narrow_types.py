"""Compute in types that the device has, at the cost of range or precision. Only under `--narrow`.

Guarantees: inside a function no tensor has a type in `NARROWED`, but for its arguments and
results, and for what ops on the host take and give. Those keep theirs and are converted.

    %1 = add(%arg0, %arg0) : i64          %0 = typecast(%arg0) : i32
    return %1                     ->      %1 = add(%0, %0) : i32
                                          return typecast(%1) : i64
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from tcomp.dialects import ttir
from tcomp.dialects.signatures.base import Signature
from tcomp.dtypes import DType, saturated
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import programs
from tcomp.ir.locations import maker_of
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.types import is_tensor, spec_of, tensor_type
from tcomp.transforms.reshaping import cast

NARROWED = {
    DType.F64: DType.F32,
    DType.F16: DType.BF16,
    DType.I64: DType.I32,
    DType.U64: DType.U32,
}
IN_BF16 = NARROWED | {DType.F64: DType.BF16, DType.F32: DType.BF16}


@dataclass(frozen=True)
class NarrowTypes(ModulePass):
    """Compute in 32 bits for 64, and in bf16 for f16."""

    name = "ttir-element-type-normalization"

    bf16: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # A private function is the body of an op on the host, which keeps its types.
        for function in programs(op):
            _narrow(function, IN_BF16 if self.bf16 else NARROWED)


def _narrow(function: FuncOp, narrowed: Mapping[DType, DType]) -> None:
    def narrow(value: SSAValue) -> DType:
        return narrowed.get(dtype := spec_of(value).dtype, dtype)

    block = function.body.block
    declared = {op: op.operand_types for op in block.ops if not isinstance(op, Signature)}
    for op in block.ops:
        if isinstance(op, Signature) and op.depends_on_width():
            _refuse_narrowing(op, narrowed)
    kept: list[SSAValue] = list(block.args)
    for op in block.ops:
        if not isinstance(op, Signature):
            kept += op.results
            continue
        for result in op.results:
            retype(result, tensor_type(spec_of(result)._replace(dtype=narrow(result))))
    for op in list(block.ops):
        if isinstance(op, ttir.ConstantOp) and op.value.data.spec != op.spec:
            values = saturated(op.value.data.stored, op.spec.dtype)
            op.value = DenseAttr(Elements(np.broadcast_to(values, op.spec.shape)))
    for value in filter(is_tensor, reversed(kept)):
        uses, maker = [use for use in value.uses if use.operation not in declared], maker_of(value)
        point = (
            InsertPoint.after(maker)
            if isinstance(maker, Operation)
            else InsertPoint.at_start(block)
        )
        converted = cast(Emitter(point, maker.location), value, narrow(value)) if uses else value
        for use in uses:
            use.operation.operands[use.index] = converted
    for op, types in declared.items():
        emit, pairs = Emitter.before(op), zip(op.operands, types, strict=True)
        op.operands = [v if v.type == t else cast(emit, v, spec_of(t).dtype) for v, t in pairs]


def _refuse_narrowing(op: Signature, narrowed: Mapping[DType, DType]) -> None:
    for value in (*op.operands, *op.results):
        if (dtype := spec_of(value).dtype) in narrowed:
            raise op.error(
                f"works on the bits of {dtype}, so it cannot be narrowed to {narrowed[dtype]}; "
                "compile without --narrow and --dtype"
            )
