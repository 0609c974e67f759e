"""Compute in types that the device has, at the cost of range or precision. Only under `--narrow`.

Guarantees: inside a function no tensor has a type in `NARROWED`, but for its arguments and
results, which keep theirs and are converted.

    %1 = add(%arg0, %arg0) : i64          %0 = typecast(%arg0) : i32
    return %1                     ->      %1 = add(%0, %0) : i32
                                          return typecast(%1) : i64
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from tcomp.dialects import ttir
from tcomp.dialects.signatures.base import Signature
from tcomp.dtypes import DType, TensorSpec, convert
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import functions, return_of
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.types import is_tensor, spec_of, tensor_type
from tcomp.transforms.reshaping import cast

NARROWED = {
    DType.F64: DType.F32,
    DType.F16: DType.BF16,
    DType.I64: DType.I32,
    DType.U64: DType.U32,
}


@dataclass(frozen=True)
class NarrowTypes(ModulePass):
    """Compute in 32 bits for 64, and in bf16 for f16."""

    name = "ttir-element-type-normalization"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _narrow(function)


def _narrowed(value: SSAValue) -> TensorSpec:
    spec = spec_of(value)
    return TensorSpec(spec.shape, NARROWED.get(spec.dtype, spec.dtype))


def _narrow(function: FuncOp) -> None:
    block, done = function.body.block, return_of(function)
    for op in block.ops:
        if isinstance(op, Signature) and op.depends_on_width():
            _refuse_narrowing(op)
    for op in block.ops:
        for result in filter(is_tensor, op.results):
            retype(result, tensor_type(_narrowed(result)))
        if isinstance(op, ttir.ConstantOp) and op.value.data.spec != op.spec:
            op.value = _saturated(op.value.data, op.spec)
    for argument in reversed(block.args):
        uses = list(argument.uses)
        emit = Emitter(InsertPoint.at_start(block), argument.location)
        converted = cast(emit, argument, _narrowed(argument).dtype)
        for use in uses:
            if use.operation is not done:
                use.operation.operands[use.index] = converted
    declared = zip(done.operands, function.function_type.outputs, strict=True)
    done.operands = [cast(Emitter.before(done), v, spec_of(type_).dtype) for v, type_ in declared]


def _refuse_narrowing(op: Signature) -> None:
    for value in (*op.operands, *op.results):
        if (dtype := spec_of(value).dtype) in NARROWED:
            raise op.error(
                f"works on the bits of {dtype}, so it cannot be narrowed to {NARROWED[dtype]}; "
                "compile without --narrow"
            )


def _saturated(elements: Elements, spec: TensorSpec) -> DenseAttr:
    """Models use the ends of i64 as sentinels. Wrapping would make those 0 and -1."""
    values = convert(convert(elements.stored, DType.F64), spec.dtype)
    return DenseAttr(Elements(np.broadcast_to(values, spec.shape)))
