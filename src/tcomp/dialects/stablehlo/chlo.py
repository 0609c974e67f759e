"""CHLO: special functions, arithmetic that broadcasts, and top-k."""

from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import BoolAttr, FloatAttr, IntegerAttr, TensorType
from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.core.dtypes import DType, Shape, TensorSpec, format_shape
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.stablehlo.base import BOOLEANS, FLOATS, INTEGERS, Ints, OneResult, Op
from tcomp.dialects.stablehlo.elementwise import (
    Binary,
    Comparison,
    Elementwise,
    FloatTest,
    FloatUnary,
    Selection,
)
from tcomp.dialects.stablehlo.movement import Constant
from tcomp.dialects.stablehlo.syntax import Properties, flag, integer
from tcomp.ir.attributes import Number, plain
from tcomp.ir.types import spec_of


class AsinOp(FloatUnary):
    name = "chlo.asin"


class AcosOp(FloatUnary):
    name = "chlo.acos"


class AtanOp(FloatUnary):
    name = "chlo.atan"


class ChloTanOp(FloatUnary):
    name = "chlo.tan"


class SinhOp(FloatUnary):
    name = "chlo.sinh"


class CoshOp(FloatUnary):
    name = "chlo.cosh"


class AsinhOp(FloatUnary):
    name = "chlo.asinh"


class AcoshOp(FloatUnary):
    name = "chlo.acosh"


class AtanhOp(FloatUnary):
    name = "chlo.atanh"


class ErfOp(FloatUnary):
    name = "chlo.erf"


class ErfcOp(FloatUnary):
    name = "chlo.erfc"


class ErfInvOp(FloatUnary):
    name = "chlo.erf_inv"


class LgammaOp(FloatUnary):
    name = "chlo.lgamma"


class DigammaOp(FloatUnary):
    name = "chlo.digamma"


class BesselI1eOp(FloatUnary):
    name = "chlo.bessel_i1e"


class SquareOp(FloatUnary):
    name = "chlo.square"
    DTYPES: ClassVar = INTEGERS + FLOATS


class ConjOp(FloatUnary):
    name = "chlo.conj"
    FUNCTION: ClassVar = "convert"


class IsInfOp(FloatTest):
    name = "chlo.is_inf"


class IsPosInfOp(FloatTest):
    name = "chlo.is_pos_inf"


class IsNegInfOp(FloatTest):
    name = "chlo.is_neg_inf"


class NextAfterOp(Binary):
    name = "chlo.next_after"
    DTYPES: ClassVar = FLOATS


class PolygammaOp(Binary):
    name = "chlo.polygamma"
    DTYPES: ClassVar = FLOATS


class ZetaOp(Binary):
    name = "chlo.zeta"
    DTYPES: ClassVar = FLOATS


class MulHiOp(Binary):
    name = "chlo.mulhi"
    DTYPES: ClassVar = INTEGERS


class Broadcasting(Elementwise):
    """As in numpy, unless `broadcast_dimensions` places the axes of the operand of lower rank."""

    broadcast_dimensions = opt_prop_def(Ints)

    def aligned(self) -> list[Shape]:
        """The operands' shapes, at the result's rank."""
        shapes = list(map(shape_of, self.operands))
        rank, lowest = max(map(len, shapes)), min(map(len, shapes))
        if self.broadcast_dimensions is None or lowest == rank:
            return [(1,) * (rank - len(shape)) + shape for shape in shapes]
        dims = self.ints("broadcast_dimensions", lowest)
        if list(dims) != sorted(set(dims) & set(range(rank))):
            raise self.error(
                f"broadcast_dimensions must rise and be below {rank}, got {list(dims)}"
            )
        smaller = min(shapes, key=len)
        sizes = dict(zip(dims, smaller, strict=True))
        placed = tuple(sizes.get(axis, 1) for axis in range(rank))
        return [shape if len(shape) == rank else placed for shape in shapes]

    def infer_shape(self) -> Shape:
        try:
            return np.broadcast_shapes(*self.aligned())
        except ValueError:
            shapes = " and ".join(map(format_shape, self.aligned()))
            raise self.error(f"{shapes} do not broadcast: sizes must be equal or 1") from None


class BroadcastBinary(Broadcasting, Binary):
    pass


class BroadcastAddOp(BroadcastBinary):
    name = "chlo.broadcast_add"


class BroadcastMultiplyOp(BroadcastBinary):
    name = "chlo.broadcast_multiply"


class BroadcastMaximumOp(BroadcastBinary):
    name = "chlo.broadcast_maximum"


class BroadcastMinimumOp(BroadcastBinary):
    name = "chlo.broadcast_minimum"


class BroadcastSubtractOp(BroadcastBinary):
    name = "chlo.broadcast_subtract"
    DTYPES: ClassVar = INTEGERS + FLOATS


class BroadcastDivideOp(BroadcastBinary):
    name = "chlo.broadcast_divide"
    DTYPES: ClassVar = INTEGERS + FLOATS


class BroadcastRemainderOp(BroadcastBinary):
    name = "chlo.broadcast_remainder"
    DTYPES: ClassVar = INTEGERS + FLOATS


class BroadcastPowerOp(BroadcastBinary):
    name = "chlo.broadcast_power"
    DTYPES: ClassVar = INTEGERS + FLOATS


class BroadcastAtan2Op(BroadcastBinary):
    name = "chlo.broadcast_atan2"
    DTYPES: ClassVar = FLOATS


class BroadcastNextAfterOp(BroadcastBinary):
    name = "chlo.broadcast_next_after"
    DTYPES: ClassVar = FLOATS


class BroadcastPolygammaOp(BroadcastBinary):
    name = "chlo.broadcast_polygamma"
    DTYPES: ClassVar = FLOATS


class BroadcastZetaOp(BroadcastBinary):
    name = "chlo.broadcast_zeta"
    DTYPES: ClassVar = FLOATS


class BroadcastAndOp(BroadcastBinary):
    name = "chlo.broadcast_and"
    DTYPES: ClassVar = BOOLEANS + INTEGERS


class BroadcastOrOp(BroadcastBinary):
    name = "chlo.broadcast_or"
    DTYPES: ClassVar = BOOLEANS + INTEGERS


class BroadcastXorOp(BroadcastBinary):
    name = "chlo.broadcast_xor"
    DTYPES: ClassVar = BOOLEANS + INTEGERS


class BroadcastShiftLeftOp(BroadcastBinary):
    name = "chlo.broadcast_shift_left"
    DTYPES: ClassVar = INTEGERS


class BroadcastShiftRightArithmeticOp(BroadcastBinary):
    name = "chlo.broadcast_shift_right_arithmetic"
    DTYPES: ClassVar = INTEGERS


class BroadcastShiftRightLogicalOp(BroadcastBinary):
    name = "chlo.broadcast_shift_right_logical"
    DTYPES: ClassVar = INTEGERS


class BroadcastCompareOp(Broadcasting, Comparison):
    name = "chlo.broadcast_compare"


class BroadcastSelectOp(Broadcasting, Selection):
    name = "chlo.broadcast_select"


class ChloConstantOp(Constant):
    name = "chlo.constant"


class ConstantLikeOp(OneResult):
    name = "chlo.constant_like"
    operand = operand_def(TensorType)
    value = prop_def(Number)

    def infer(self) -> TensorSpec:
        assert isinstance(self.value, IntegerAttr | FloatAttr)
        return TensorSpec(shape_of(self.operand), DType.of(str(self.value.type)))


class TopK(Op):
    """The `k` largest along the last axis, falling in the total order. Of equals, the first."""

    operand = operand_def(TensorType)
    k = prop_def(IntegerAttr)
    values = result_def(TensorType)
    indices = result_def(TensorType)

    def infer(self) -> list[TensorSpec]:
        source, k = spec_of(self.operand), plain(self.k)
        if not source.rank or not 0 <= k <= source.shape[-1]:
            raise self.error(f"the last dimension of {source} has no {k} elements to choose")
        return [TensorSpec((*source.shape[:-1], k), dtype) for dtype in (source.dtype, DType.I32)]


class TopKOp(TopK):
    name = "chlo.top_k"
    CLAUSES: ClassVar = {"k": integer("k"), "is_stable": flag("is_stable")}
    is_stable = opt_prop_def(BoolAttr)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        with parser.in_parens():
            return super().parse_arguments(parser, properties)
