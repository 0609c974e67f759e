"""Matmuls, as a contraction into zeros and then a generic for the bias and the rounding."""

from collections.abc import Collection, Sequence
from functools import partial

from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.core.dtypes import DType, Shape
from tcomp.dialects import linalg, ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.contraction import Contraction
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import primitives as m
from tcomp.transforms.common.reshaping import reshaped
from tcomp.transforms.linalg.building import filled
from tcomp.transforms.ttir.convert_to_linalg.elementwise import aligned, computed, wide

WIDENINGS = {DType.I8: DType.I32, DType.BF16: DType.F32, DType.F16: DType.F32}
"""Those that a matrix unit may do for itself."""


def narrowest(op: TensorOp, narrow_factors: Collection[DType]) -> tuple[SSAValue, SSAValue]:
    """Its first two operands, from before a cast that the matrix unit can do."""
    a, b = (value.owner for value in op.operands[:2])
    if isinstance(a, ttir.TypecastOp) and isinstance(b, ttir.TypecastOp):
        narrow = spec_of(a.input).dtype
        is_taken = narrow in narrow_factors and WIDENINGS.get(narrow) is op.spec.dtype
        if is_taken and narrow is spec_of(b.input).dtype:
            return a.input, b.input
    return op.operands[0], op.operands[1]


def accumulator(element: Attribute) -> Attribute:
    return i32 if element in (i8, i16) else wide(element)


def with_bias(
    emit: Emitter, total: SSAValue, bias: Sequence[SSAValue], result: SSAValue
) -> SSAValue:
    """The sums and the bias, if there is one, rounded to the type of `result`."""
    if not bias and total.type == result.type:
        return total
    return computed(emit, m.add if bias else lambda x: x, total, *bias, result=result)


def _factor(
    emit: Emitter, value: SSAValue, batch: Shape, own: list[int]
) -> tuple[SSAValue, list[int]]:
    """Without the batch axes that it broadcasts, and with the loop of each axis that is left."""
    shape = shape_of(value)
    axes = [*aligned(shape[:-2], batch), *own]
    kept = {loop: size for loop, size in zip(axes, shape, strict=True) if loop is not None}
    return reshaped(emit, value, list(kept.values())), list(kept)


def _matmul(narrow_factors: Collection[DType], op: Contraction, emit: Emitter) -> SSAValue:
    a, b = narrowest(op, narrow_factors)
    (flip_a, flip_b), shape = op.transposes(), op.contracted_shape()
    has_rows, has_columns = len(shape_of(a)) > 1, len(shape_of(b)) > 1
    batch, k = shape[: len(shape) - has_rows - has_columns], len(shape)
    left, right = [len(batch)] * has_rows + [k], [k] + [k - 1] * has_columns
    a, left = _factor(emit, a, batch, left[::-1] if flip_a else left)
    b, right = _factor(emit, b, batch, right[::-1] if flip_b else right)

    summed = accumulator(linalg.element_of(op.result))
    maps = [linalg.map_of(k + 1, axes) for axes in (left, right, range(k))]
    total = emit(linalg.contraction_of(a, b, filled(emit, shape, summed, 0), maps))
    return with_bias(emit, total, op.operands[2:], op.result)


def rules(narrow_factors: Collection[DType]) -> dict[type[Operation], Rule]:
    return dict.fromkeys((ttir.MatmulOp, ttir.LinearOp), partial(_matmul, narrow_factors))
