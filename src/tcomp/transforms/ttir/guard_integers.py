"""Keep integers integers in the ops that `--narrow` lets the device do in f32.

Needs: decomposed TTIR. Guarantees: while its values stay within 2**24, such an op wraps and divides
by zero as it is defined to, where a float would saturate. The other ops that the library
lacks for a 32-bit integer are spelt with ones that it has, and are always exact.

    matmul(%a, %b) : i8       ->      i8(matmul(i32(%a), i32(%b)))
    div(%a, %b) : u32         ->      where(%b == 0, 4294967295, div(%a, %b))
"""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Precision, Signature, TensorOp
from tcomp.ir.attributes import plain
from tcomp.ir.functions import programs
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, replace_op
from tcomp.ir.types import spec_of, tensor_type
from tcomp.targets.ttnn import NEEDS
from tcomp.targets.ttnn.needs import Needs
from tcomp.transforms.common.reshaping import cast, reshaped, scalar, splat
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
            elif isinstance(op, ttir.MaxOp | ttir.MinOp) and _ranks_words(op):
                replace_op(op, _by_digits(Emitter.before(op), op))
            elif isinstance(op, TensorOp) and (exact := _unsigned(Emitter.before(op), op)):
                replace_op(op, exact)


def computes_only_in_floats(op: Signature, needs: Needs) -> bool:
    """Arithmetic that the library has for no integer. Nothing else may round one to a float."""
    return op.PRECISION is Precision.ROUNDS and all(dtype.is_float for dtype in needs.dtypes)


def _computes_integers_in_floats(op: TensorOp) -> bool:
    twin = TWINS.get(ttir.CumProdOp if isinstance(op, ttir.ProdOp) else type(op))
    needs = NEEDS.get(twin.name) if twin else None
    return (
        needs is not None
        and computes_only_in_floats(op, needs)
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


def _ranks_words(op: ttir.MaxOp | ttir.MinOp) -> bool:
    return op.operand_dtype() in (DType.I32, DType.U32) and spec_of(op.input).size > 0


def _by_digits(emit: Emitter, op: ttir.MaxOp | ttir.MinOp) -> SSAValue:
    """The top 24 bits, which an f32 holds, and then the low 8 of the elements that tie on those.

    The library's own reduction of i32 was observed to be right only along the last axis.
    """

    def extreme(x: SSAValue) -> SSAValue:
        found = emit(type(op)(cast(emit, x, DType.F32), op.axes(), True))
        return cast(emit, found, op.operand_dtype())

    low = emit(ttir.BitwiseAndOp(op.input, scalar(emit, 255, op.input)))
    top = extreme(high := emit(ttir.SubtractOp(op.input, low)))
    loser = scalar(emit, 0 if isinstance(op, ttir.MaxOp) else 255, low)
    rest = extreme(emit(ttir.WhereOp(emit(ttir.EqualOp(high, top)), low, loser)))
    return cast(emit, reshaped(emit, emit(ttir.AddOp(top, rest)), op.spec.shape), op.spec.dtype)


def _unsigned(emit: Emitter, op: TensorOp) -> SSAValue | None:
    """For ops that the library has for i32, but not for ui32."""
    data = [value for i, value in enumerate(op.operands) if op.is_data(i)]
    if {spec_of(value).dtype for value in data} != {DType.U32}:
        return None

    def signed(value: SSAValue) -> SSAValue:
        return emit(ttir.BitcastConvertOp(value, DType.I32))

    if isinstance(op, ttir.ArgMaxOp):  # With the top bit flipped, both types have one order.
        flipped = emit(ttir.BitwiseXorOp(op.input, scalar(emit, 2**31, op.input)))
        return emit(rebuilt(op, [signed(flipped)], op.result.type))
    if op.spec.dtype is not DType.U32:
        return None
    if isinstance(op, ttir.AbsOp | ttir.ReluOp):
        return op.input
    if isinstance(op, ttir.ClampScalarOp):
        data += [scalar(emit, int(bound), op.input) for bound in op.bounds()]
    if isinstance(op, ttir.ClampScalarOp | ttir.ClampTensorOp):
        x, low, high = data
        return emit(ttir.MinimumOp(emit(ttir.MaximumOp(x, low)), high))
    if not _ignores_sign(op):
        return None
    operands = [signed(x) if op.is_data(i) else x for i, x in enumerate(op.operands)]
    result = emit(rebuilt(op, operands, tensor_type(op.spec._replace(dtype=DType.I32))))
    return emit(ttir.BitcastConvertOp(result, DType.U32))


def _ignores_sign(op: TensorOp) -> bool:
    if isinstance(op, ttir.ScatterOp):
        return plain(op.scatter_reduce_type) not in ("min", "max")
    return isinstance(op, ttir.SumOp | ttir.CumSumOp | ttir.NegOp)
