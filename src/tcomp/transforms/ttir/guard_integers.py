"""Keep integers integers in the ops that `--narrow` lets the device do in f32.

Needs: decomposed TTIR. Guarantees: while its values stay within 2**24, such an op wraps and divides
by zero as it is defined to, where a float would saturate.

    matmul(%a, %b) : i8       ->      i8(matmul(i32(%a), i32(%b)))
    div(%a, %b) : u32         ->      where(%b == 0, 4294967295, div(%a, %b))
"""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.ir.functions import programs
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, replace_op
from tcomp.ir.types import spec_of, tensor_type
from tcomp.targets.ttnn import NEEDS
from tcomp.transforms.common.reshaping import cast, splat
from tcomp.transforms.ttir.convert_to_ttnn import TWINS


class GuardIntegers(Pass):
    """Give the defined result where integer arithmetic in floats would give another."""

    name = "ttir-guard-integers"

    def run(self, module: ModuleOp) -> None:
        for op in [op for function in programs(module) for op in function.body.block.ops]:
            if isinstance(op, TensorOp) and _computes_integers_in_floats(op):
                emit, dtype = Emitter.before(op), op.spec.dtype
                word = dtype if dtype.bits >= 32 else DType.I32
                operands = [cast(emit, value, word) for value in op.operands]
                wide = rebuilt(op, operands, tensor_type(op.spec._replace(dtype=word)))
                replace_op(op, cast(emit, _guarded(emit, wide), dtype))


def _computes_integers_in_floats(op: TensorOp) -> bool:
    twin = TWINS.get(ttir.CumProdOp if isinstance(op, ttir.ProdOp) else type(op))
    needs = NEEDS.get(twin.name) if twin else None
    return (
        needs is not None
        and all(dtype.is_float for dtype in needs.dtypes)
        and op.PRECISION is Precision.ROUNDS
        and op.spec.dtype.numpy.kind in "iu"
        and all(spec_of(value).dtype is op.spec.dtype for value in op.operands)
    )


def _guarded(emit: Emitter, op: TensorOp) -> SSAValue:
    def number(n: int) -> SSAValue:
        return splat(emit, np.array(n).astype(op.spec.dtype.numpy), (1,) * op.spec.rank)

    def where(value: SSAValue, n: int, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        return emit(ttir.WhereOp(emit(ttir.EqualOp(value, number(n))), then, otherwise))

    result = emit(op)
    if isinstance(op, ttir.PowOp):
        return where(op.lhs, 0, where(op.rhs, 0, number(1), number(0)), result)
    if not isinstance(op, ttir.DivOp):
        return result
    if op.spec.dtype.numpy.kind == "i":
        result = where(op.rhs, -1, emit(ttir.SubtractOp(number(0), op.lhs)), result)
    return where(op.rhs, 0, number(-1), result)
