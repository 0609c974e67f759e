"""Ops on i8 and i16 that give the same bits if those types are taken as unsigned, as in tt-mlir.

Each operand's sign is extended by hand, the op works in i32, and its result's low bits are kept:

    maximum(%a, %b) : i8     ->     maximum(extend(%a), extend(%b)) & 255, cast to i8

where extend(x) is (x & 255 ^ 128) - 128, in i32. That is -56 for 200 and for -56 alike.
"""

from xdsl.ir import SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Signature, TensorOp
from tcomp.dialects.ops.creation import Constant
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.rewrite import Emitter, rebuilt
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.reshaping import cast, scalar

_SHORT = (DType.I8, DType.I16)
_ON_THEIR_OWN_BITS = (Constant, ttir.EmptyOp, ttir.BitcastConvertOp, ttir.LogicalRightShiftOp)


def _reads_signs(op: Signature) -> bool:
    only_moves = isinstance(op, Movement) and not isinstance(op, ttir.PadOp)
    is_short = any(spec_of(value).dtype in _SHORT for value in (*op.operands, *op.results))
    return is_short and not (only_moves or isinstance(op, _ON_THEIR_OWN_BITS))


def with_signs(op: Signature, emit: Emitter) -> list[SSAValue] | None:
    if not _reads_signs(op):
        return None
    specs = list(map(spec_of, op.results))
    held = [spec._replace(dtype=DType.I32) if spec.dtype in _SHORT else spec for spec in specs]
    wide = rebuilt(op, [_extended(emit, x) for x in op.operands], *map(tensor_type, held))
    emit.insert(wide)
    saturates = isinstance(op, TensorOp) and op.operands and op.compute_dtype().is_float
    pairs = zip(wide.results, specs, strict=True)
    return [_shortened(emit, x, spec.dtype, bool(saturates)) for x, spec in pairs]


def _extended(emit: Emitter, x: SSAValue) -> SSAValue:
    if (dtype := spec_of(x).dtype) not in _SHORT:
        return x
    low = _low_bits(emit, cast(emit, x, DType.I32), dtype)
    half = scalar(emit, 2 ** (dtype.bits - 1), low)
    return emit(ttir.SubtractOp(emit(ttir.BitwiseXorOp(low, half)), half))


def _shortened(emit: Emitter, x: SSAValue, dtype: DType, saturates: bool) -> SSAValue:
    if dtype not in _SHORT:
        return x
    if saturates:
        half = 2 ** (dtype.bits - 1)
        x = emit(ttir.ClampScalarOp(x, -half, half - 1))
    return cast(emit, _low_bits(emit, x, dtype), dtype)


def _low_bits(emit: Emitter, x: SSAValue, dtype: DType) -> SSAValue:
    return emit(ttir.BitwiseAndOp(x, scalar(emit, 2**dtype.bits - 1, x)))
