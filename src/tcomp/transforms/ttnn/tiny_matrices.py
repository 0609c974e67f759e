"""Matmuls of tiny matrices and norms of short rows, as elementwise ops and reductions.

Those can work in any shape, where a 2x2 matrix takes a tile. They work in f32, to round only once.
"""

from xdsl.ir import SSAValue

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, permuted, reshaped, scalar, widened
from tcomp.transforms.linalg.labels import label
from tcomp.transforms.ttir.axes import of_rank
from tcomp.transforms.ttir.fusion.matmul import swapped

_SHORT = 4
"""A matmul's terms are all held at once, which takes so many times the memory of its result."""


def spelt_out(op: TensorOp, emit: Emitter) -> SSAValue | None:
    if not isinstance(op, ttnn.Activated | ttnn.LastAxisNorm) or not op.spec.dtype.is_float:
        return None
    if isinstance(op, ttnn.Activated):
        return _small_matmul(op, emit) if op.factor_shapes()[0][-1] <= _SHORT else None
    return _short_norm(op, emit) if op.spec.shape[-1] <= _SHORT else None


def _small_matmul(op: ttnn.Activated, emit: Emitter) -> SSAValue:
    def factor(position: int, new_axis: int) -> SSAValue:
        value = widened(emit, op.operands[position])
        if op.transposes()[position]:
            value = permuted(emit, value, swapped(range(spec_of(value).rank)))
        shape = list(of_rank(shape_of(value), op.spec.rank))
        shape.insert(op.spec.rank - new_axis, 1)
        return reshaped(emit, value, shape)

    terms = ttir.MultiplyOp(factor(0, 0), factor(1, 2))
    label(terms, [ttir.MatmulOp.name])  # For the summary to count them as a matmul's.
    total = emit(ttir.SumOp(emit(terms), [-2], False))
    for bias in op.operands[2:]:
        total = emit(ttir.AddOp(total, widened(emit, bias)))
    if op.activation is not None:
        total = emit(ttnn.ACTIVATIONS[op.activation.data](total))
    return cast(emit, total, op.spec.dtype)


def _short_norm(op: ttnn.LastAxisNorm, emit: Emitter) -> SSAValue:
    x = widened(emit, op.input)
    if isinstance(op, ttnn.LayerNormOp):
        x = emit(ttir.SubtractOp(x, emit(ttir.MeanOp(x, [-1], True))))
    variance = emit(ttir.MeanOp(emit(ttir.MultiplyOp(x, x)), [-1], True))
    scale = emit(ttir.RsqrtOp(emit(ttir.AddOp(variance, scalar(emit, plain(op.epsilon), x)))))
    x = emit(ttir.MultiplyOp(x, scale))
    for kind, vector in ((ttir.MultiplyOp, op.weight), (ttir.AddOp, op.bias)):
        x = x if vector is None else emit(kind(x, widened(emit, vector)))
    return cast(emit, x, op.spec.dtype)
