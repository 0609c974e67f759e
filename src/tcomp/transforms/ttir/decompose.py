"""Spell TTIR's general ops with fewer, simpler ones.

Guarantees: an op's data operands have the type it computes in, and only `typecast` converts;
convolutions are channel-last; argmax and norms work on one axis; the ops in `_RULES` that have a
more general cousin are gone.

    dot_general(%a, %b), contracting [1] with [1]     ->      matmul(%a, permute(%b, [1, 0]))
    add(%bf16, %f32) : bf16                           ->      typecast(add(typecast(%bf16), %f32))
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tcomp.dialects import ttir
from tcomp.dialects.signatures.base import TensorOp, shape_of
from tcomp.dialects.signatures.creation import Creation
from tcomp.dialects.signatures.reduction import Reduction
from tcomp.dtypes import DType, convert
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule, rebuilt, retype, rewrite
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.reshaping import cast, permuted, reshaped, splat, unpermuted


@dataclass(frozen=True)
class Decompose(ModulePass):
    """Spell TTIR's general ops with fewer, simpler ones."""

    name = "ttir-to-ttir-decomposition"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _decompose)


def _decompose(op: Operation, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
    if not isinstance(op, TensorOp) or op.dialect_name() != "ttir":
        return None
    rule = _RULES.get(type(op))
    return _explicit_casts(op, emit) or (rule(op, emit) if rule else None)


def _explicit_casts(op: TensorOp, emit: Emitter) -> SSAValue | None:
    if isinstance(op, Creation | ttir.TypecastOp):
        return None
    dtype = op.compute_dtype()
    operands = [cast(emit, v, dtype) if op.is_data(i) else v for i, v in enumerate(op.operands)]
    if isinstance(op, ttir.WhereOp) and spec_of(op.first).dtype is not dtype:
        operands[0] = cast(emit, op.first, DType.BOOL)
    if operands == list(op.operands) and op.infer_dtype() is op.spec.dtype:
        return None
    uniform = rebuilt(op, operands, op.result.type)
    retype(uniform.result, tensor_type(uniform.infer()))
    return cast(emit, emit(uniform), op.spec.dtype)


def _typecast(op: ttir.TypecastOp, emit: Emitter) -> SSAValue | None:
    source = spec_of(op.input)
    if op.spec.dtype is not DType.BOOL or source.dtype is DType.BOOL:
        return None
    return emit(
        ttir.NotEqualOp(op.input, splat(emit, convert(0, source.dtype), (1,) * source.rank))
    )


def _uniform(value: int) -> Rule:
    return lambda op, emit: splat(emit, convert(value, op.spec.dtype), op.spec.shape)


def _reshape(op: TensorOp, emit: Emitter) -> SSAValue:
    return reshaped(emit, op.operands[0], op.spec.shape)


def _as_reduction(reduction: type[Reduction]) -> Rule:
    return lambda op, emit: emit(reduction(op.input, op.axes(), plain(op.keep_dim)))


def _dot_general(op: ttir.DotGeneralOp, emit: Emitter) -> SSAValue:
    a, b = op.factors()
    batch = a.sizes(a.batch)
    rows, depth, columns = map(math.prod, (a.sizes(a.free), a.sizes(a.contracted), b.sizes(b.free)))
    left = permuted(emit, op.lhs, a.batch + a.free + a.contracted)
    right = permuted(emit, op.rhs, b.batch + b.contracted + b.free)
    product = ttir.MatmulOp(
        reshaped(emit, left, (*batch, rows, depth)), reshaped(emit, right, (*batch, depth, columns))
    )
    return reshaped(emit, emit(product), op.spec.shape)


def _conv2d(op: ttir.Conv2dOp, emit: Emitter) -> SSAValue | None:
    if (axes := op.image_axes()) == ttir.CHANNELS_LAST:
        return None
    sizes = map(plain, (op.stride, op.padding, op.dilation, op.groups))
    channels_last = ttir.Conv2dOp(permuted(emit, op.input, axes), op.weight, op.bias, *sizes)
    return unpermuted(emit, emit(channels_last), axes)


def _argmax(op: ttir.ArgMaxOp, emit: Emitter) -> SSAValue | None:
    axes, shape = op.axes(), shape_of(op.input)
    if len(axes) == 1:
        return None
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    moved = permuted(emit, op.input, [*kept, *axes])
    rows = reshaped(emit, moved, [*(shape[axis] for axis in kept), op.count()])
    return reshaped(emit, emit(ttir.ArgMaxOp(rows, [-1], False)), op.spec.shape)


def _norm(op: ttir.ShapedNorm, emit: Emitter) -> SSAValue | None:
    if len(normalized := op.normalized()) == 1:
        return None
    row = [math.prod(normalized)]
    rows = reshaped(emit, op.input, [*op.spec.shape[: -len(normalized)], *row])
    weight, bias = (None if v is None else reshaped(emit, v, row) for v in (op.weight, op.bias))
    return reshaped(emit, emit(type(op)(rows, weight, bias, row, plain(op.epsilon))), op.spec.shape)


_RULES: dict[type[Operation], Rule] = {
    ttir.TypecastOp: _typecast,
    ttir.EmptyOp: _uniform(0),
    ttir.ZerosOp: _uniform(0),
    ttir.OnesOp: _uniform(1),
    ttir.FullOp: lambda op, emit: splat(emit, op.element(), op.spec.shape),
    ttir.SqueezeOp: _reshape,
    ttir.UnsqueezeOp: _reshape,
    ttir.TransposeOp: lambda op, emit: permuted(emit, op.input, op.permutation()),
    ttir.ReduceOrOp: _as_reduction(ttir.MaxOp),
    ttir.ReduceAndOp: _as_reduction(ttir.MinOp),
    ttir.DotGeneralOp: _dot_general,
    ttir.Conv2dOp: _conv2d,
    ttir.ArgMaxOp: _argmax,
    ttir.LayerNormOp: _norm,
    ttir.RMSNormOp: _norm,
}
