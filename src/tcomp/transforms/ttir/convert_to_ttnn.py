"""Rewrite TTIR as TTNN, with no layouts yet.

Needs: inlined and decomposed TTIR. Guarantees: no TTIR is left, in shapes that the library
takes. Most ops become their twin; the rules here are for those that the library spells otherwise.

    ttir.broadcast %x, [512, 512]     ->      ttnn.repeat %x, 512x512
    ttir.conv2d %x : 1x8x8x16         ->      reshape(ttnn.conv2d(reshape(%x) : 1x1x64x16))
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import TILE, DType, convert
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import Attention, DecodeAttention
from tcomp.dialects.ops.base import Signature, resized, shape_of, signed
from tcomp.dialects.ops.collectives import Collective
from tcomp.dialects.ops.contraction import Linear, Matmul
from tcomp.dialects.ops.creation import fill_attribute
from tcomp.dialects.ops.elementwise import Binary, Elementwise
from tcomp.dialects.ops.movement import Repeat
from tcomp.dialects.ops.window import flattened
from tcomp.ir.attributes import boolean, f32, i32_list, plain
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.targets.ttnn.needs import batches_broadcast, broadcasts_implicitly
from tcomp.transforms.common.reshaping import (
    cast,
    expanded,
    permuted,
    reshaped,
    scalar,
    sliced,
    splat,
    unpermuted,
    widened,
)
from tcomp.transforms.linalg.labels import label, labels
from tcomp.transforms.ttir.decompose import elementwise
from tcomp.transforms.ttir.lower_collectives import lower_collective

TWINS = dict(ttnn.TWINS)
del TWINS[ttir.ProdOp]  # It becomes a running product, which takes other types.


class ConvertTTIRToTTNN(Pass):
    name = "convert-ttir-to-ttnn"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, convert_to_ttnn)


def convert_to_ttnn(op: Operation, emit: Emitter) -> list[SSAValue] | None:
    if op.dialect_name() not in ("ttir", "stablehlo", "chlo") and not isinstance(op, CallOp):
        return None
    if type(op) not in _RULES and type(op) not in TWINS and not isinstance(op, Collective):
        raise _undecomposed(op)
    lowered = lower_collective(op, emit) if isinstance(op, Collective) else None
    given = lowered or _RULES.get(type(op), _twin)(op, emit)
    # Rules infer their types, which for an op that converts is not the declared one.
    pairs = zip([given] if isinstance(given, SSAValue) else given, op.results, strict=True)
    return [cast(emit, value, spec_of(result).dtype) for value, result in pairs]


def _twin(op: Signature, emit: Emitter) -> Sequence[SSAValue]:
    twin = TWINS[type(op)]
    shared = {k: v for k, v in op.properties.items() if k in twin.get_irdl_definition().properties}
    if "dim" in shared:  # TTIR has three spellings for it.
        shared["dim"] = signed(plain(shared["dim"]), 8 if twin is ttnn.SortOp else 32)
    for name in shared.keys() & {"begins", "ends", "step", "dim_arg"}:
        shared[name] = i32_list(plain(shared[name]))
    if isinstance(op, ttir.ClampScalarOp):
        # Converted now, because the op may go on to run in a wider type.
        number = float if op.compute_dtype().is_float else int
        shared |= ttir.ClampScalarOp(op.input, *map(number, op.bounds())).properties
    if isinstance(op, ttir.SoftmaxOp):  # The library's default gives zeros for scores near 100.
        shared["numericStable"] = boolean(True)
    operands = _broadcastable(op, emit) if isinstance(op, Elementwise) else op.operands
    emit.insert(
        call := twin.create(operands=operands, result_types=op.result_types, properties=shared)
    )
    label(call, labels(op))
    return call.results


def _broadcastable(op: Elementwise, emit: Emitter) -> Sequence[SSAValue]:
    if broadcasts_implicitly(list(map(shape_of, op.operands))):
        return op.operands
    return [expanded(emit, operand, op.spec.shape) for operand in op.operands]


def _undecomposed(op: Operation) -> Exception:
    if isinstance(op, ttir.Boundary | ttir.ShardingConstraintOp):
        return error_at(op, "needs a mesh and --ttir-partition first")
    if isinstance(op, Elementwise) and type(op) not in elementwise.RULES:
        return error_at(op, "has no TTNN twin, and no formula in scalar/formulas.py")
    return error_at(op, "needs --stablehlo-to-ttir-pipeline and --ttir-to-ttir-decomposition first")


def _constant(op: ttir.ConstantOp | ttir.ShardedConstantOp, emit: Emitter) -> SSAValue:
    elements = op.value.data
    if elements.is_splat and (fill := fill_attribute(elements.stored)) is not None:
        return emit(ttnn.FullOp(op.spec, fill))
    return emit(op.TTNN(op.value))


def _sign(op: ttir.SignOp, emit: Emitter) -> SSAValue:
    """The library's takes only floats, and no integer changes its sign on becoming one."""
    return emit(
        ttnn.SignOp(op.input if op.spec.dtype.is_float else cast(emit, op.input, DType.F32))
    )


def _to_whole_number(op: ttir.FloorOp | ttir.CeilOp, emit: Emitter) -> SSAValue:
    return _twin(op, emit)[0] if op.operand_dtype().is_float else op.input


def _remainder(op: ttir.RemainderOp, emit: Emitter) -> SSAValue:
    """The library's has the sign of the divisor."""
    return truncated_remainder(emit, ttnn.RemainderOp, *_broadcastable(op, emit))


def truncated_remainder(emit: Emitter, kind: type[Binary], a: SSAValue, b: SSAValue) -> SSAValue:
    """With the sign of `a`, from a `kind` of remainder that may have the sign of either."""
    if not (dtype := spec_of(a).dtype).is_signed:
        return emit(kind(a, b))
    negative = emit(ttir.LessThanOp(a, scalar(emit, 0, a)))
    if dtype.is_float:
        size = emit(kind(emit(ttir.AbsOp(a)), emit(ttir.AbsOp(b))))
        keeps_zero = emit(ttir.WhereOp(emit(ttir.EqualOp(size, a)), a, size))  # As -0 is not < 0.
        return emit(ttir.WhereOp(negative, emit(ttir.NegOp(size)), keeps_zero))
    # The least integer has no absolute value, so integers are corrected afterwards.
    given = emit(kind(a, b))
    opposite = emit(ttir.NotEqualOp(negative, emit(ttir.LessThanOp(given, scalar(emit, 0, a)))))
    wrong = emit(ttir.LogicalAndOp(opposite, emit(ttir.NotEqualOp(given, scalar(emit, 0, a)))))
    return emit(ttir.WhereOp(wrong, emit(ttir.SubtractOp(given, b)), given))


def _repeat(op: Repeat, emit: Emitter) -> SSAValue:
    return emit(ttnn.RepeatOp(op.input, op.repeats))


def _pad(op: ttir.PadOp, emit: Emitter) -> SSAValue:
    # Converted now, because the op may go on to run in a wider type.
    value = float(convert(plain(op.value), op.spec.dtype))
    return emit(ttnn.PadOp(op.input, plain(op.padding), value))


def _embedding(op: ttir.EmbeddingOp, emit: Emitter) -> SSAValue:
    shape = shape_of(op.input)
    indices = op.input if len(shape) in (1, 2) else reshaped(emit, op.input, (1, math.prod(shape)))
    table = reshaped(emit, op.weight, shape_of(op.weight)[-2:])
    return reshaped(emit, emit(ttnn.EmbeddingOp(indices, table)), op.spec.shape)


def _gather(op: ttir.GatherOp, emit: Emitter) -> SSAValue:
    """The library cannot give a vector its shape back."""
    if op.spec.rank > 1:
        return _twin(op, emit)[0]
    x, index = (reshaped(emit, vector, (1, spec_of(vector).size)) for vector in op.operands)
    return reshaped(emit, emit(ttir.GatherOp(x, index, 1)), op.spec.shape)


def _fill_cache(op: ttir.FillCacheOp, emit: Emitter) -> SSAValue:
    """The library writes whole tiles, so the rest of the last one is written back as it is."""
    if op.start is not None:
        return _twin(op, emit)[0]
    (users, heads, length, width), first = shape_of(op.input), plain(op.batch_offset)
    entries: SSAValue = op.input
    if (end := min(length + -length % TILE, op.spec.shape[2])) > length:
        begins, ends = (first, 0, length, 0), (first + users, heads, end, width)
        rest = emit(ttir.SliceStaticOp(op.cache, begins, ends, (1, 1, 1, 1)))
        entries = emit(ttir.ConcatOp([entries, rest], 2))
    return emit(ttnn.FillCacheOp(op.cache, entries, first))


def _argmax(op: ttir.ArgMaxOp, emit: Emitter) -> SSAValue:
    if len(op.axes()) != 1:
        raise _undecomposed(op)
    (axis,), last = op.axes(), len(shape_of(op.input)) - 1
    if not op.operand_dtype().is_float and axis != last:
        # The library searches integers along the last axis only.
        rows = permuted(emit, op.input, [*range(axis), *range(axis + 1, last + 1), axis])
        return reshaped(emit, emit(ttnn.ArgMaxOp(rows, last, False)), op.spec.shape)
    return emit(ttnn.ArgMaxOp(op.input, axis, plain(op.keep_dim)))


def _prod(op: ttir.ProdOp, emit: Emitter) -> SSAValue:
    """The library's rounds to bf16 after every factor. Its running product does not."""
    if len(op.axes()) != 1:
        raise _undecomposed(op)
    if not (count := op.count()):
        return splat(emit, convert(1, op.spec.dtype), op.spec.shape)
    running = emit(ttir.CumProdOp(op.input, axis := op.axes()[0]))
    return reshaped(emit, sliced(emit, running, axis, range(count - 1, count)), op.spec.shape)


def _norm(op: ttir.ShapedNorm, emit: Emitter) -> SSAValue:
    if len(op.normalized()) != 1:
        raise _undecomposed(op)
    norm = ttnn.LayerNormOp if isinstance(op, ttir.LayerNormOp) else ttnn.RMSNormOp
    return emit(norm(op.input, op.weight, op.bias, plain(op.epsilon)))


def _group_norm(op: ttir.GroupNormOp, emit: Emitter) -> SSAValue:
    channel = op.channel_axis()
    order = [*(axis for axis in range(op.spec.rank) if axis != channel), channel]
    moved = permuted(emit, op.input, order)
    batch, *pixels, channels = shape_of(moved)
    norm = ttnn.GroupNormOp(op, reshaped(emit, moved, (batch, 1, math.prod(pixels), channels)))
    return unpermuted(emit, reshaped(emit, emit(norm), shape_of(moved)), order)


def _batch_norm(op: ttir.BatchNormInferenceOp, emit: Emitter) -> SSAValue:
    channel, shape = op.channel_axis(), op.spec.shape
    others = [axis for axis in range(len(shape)) if axis != channel]
    sizes = [shape[axis] for axis in others]
    if len(shape) == 4:
        order, nchw = [others[0], channel, *others[1:]], [sizes[0], shape[channel], *sizes[1:]]
    else:  # As one image, whose last two sizes are as large as can be: tiles pad those.
        order, nchw = (
            [channel, *others],
            [1, shape[channel], math.prod(sizes[:-1]), math.prod(sizes[-1:])],
        )
    moved = permuted(emit, op.operand, order)
    mean, variance, scale, offset = (
        reshaped(emit, value, (1, shape[channel], 1, 1))
        for value in (op.mean, op.variance, op.scale, op.offset)
    )
    norm = ttnn.BatchNormInferenceOp(
        reshaped(emit, moved, nchw), mean, variance, scale, offset, plain(op.epsilon)
    )
    return unpermuted(emit, reshaped(emit, emit(norm), shape_of(moved)), order)


def _matmul(op: Matmul | Linear, emit: Emitter) -> SSAValue:
    """The library takes no vectors, few batch broadcasts, and a bias of one row only."""
    a = op.a if len(shape_of(op.a)) > 1 else reshaped(emit, op.a, (1, *shape_of(op.a)))
    b = op.b if len(shape_of(op.b)) > 1 else reshaped(emit, op.b, (*shape_of(op.b), 1))
    if not batches_broadcast(*(batches := (shape_of(a)[:-2], shape_of(b)[:-2]))):
        batch = op.broadcast(*batches)
        a, b = (expanded(emit, factor, batch + shape_of(factor)[-2:]) for factor in (a, b))
    bias = op.bias if isinstance(op, ttir.LinearOp) else None
    row = op.contracted_shape()[-1:] if len(shape_of(op.b)) > 1 else None
    if bias is not None and shape_of(bias)[-1:] == row == (spec_of(bias).size,):
        linear = ttnn.LinearOp(a, b, reshaped(emit, bias, row), *op.transposes())
        return reshaped(emit, emit(linear), op.spec.shape)
    if bias is not None:
        a, b, bias = (widened(emit, value) for value in (a, b, bias))
    product = reshaped(emit, emit(ttnn.MatmulOp(a, b, *op.transposes())), op.contracted_shape())
    return reshaped(
        emit, product if bias is None else emit(ttir.AddOp(product, bias)), op.spec.shape
    )


def _attention(op: Attention | DecodeAttention, emit: Emitter) -> SSAValue:
    """The library takes heads of whole tiles, and a mask with all of its rows."""
    if isinstance(op, DecodeAttention) and plain(op.is_causal):  # Padding would copy the cache.
        return _twin(op, emit)[0]
    operands, properties, width = list(op.operands), dict(op.properties), op.spec.shape[3]
    if (mask := op.attention_mask) is not None:
        operands[3] = expanded(emit, mask, resized(shape_of(mask), 2, op.spec.shape[2]))
    # f64 stays on the host, where an f32 `scale` would cost it precision.
    if (extra := -width % TILE) and op.spec.dtype is not DType.F64:
        operands[:3] = (emit(ttir.PadOp(x, (*[0] * 7, extra), 0.0)) for x in operands[:3])
        properties["scale"] = f32(op.factor())
    call = TWINS[type(op)].create(
        operands=operands, result_types=[operands[0].type], properties=properties
    )
    return sliced(emit, emit(call), 3, range(width))


def _conv2d(op: ttir.ImageConvolution, emit: Emitter) -> SSAValue:
    if op.image_axes() != ttir.CHANNELS_LAST:
        raise _undecomposed(op)
    conv = ttnn.Conv2dOp if isinstance(op, ttir.Conv2dOp) else ttnn.ConvTranspose2dOp
    pixels = reshaped(emit, op.input, flattened(op.image()))
    bias = None if op.bias is None else reshaped(emit, op.bias, (1, 1, 1, op.output_channels()))
    return reshaped(emit, emit(conv(op, pixels, bias, ttnn.device_for(emit))), op.spec.shape)


def _pool(op: ttir.Pooling, emit: Emitter) -> list[SSAValue]:
    twin: Any = TWINS[type(op)]
    emit.insert(pool := twin(op, reshaped(emit, op.input, flattened(op.image()))))
    return [reshaped(emit, result, shape_of(op.results[0])) for result in pool.results]


_RULES: dict[type[Operation], Callable[[Any, Emitter], SSAValue | Sequence[SSAValue]]] = {
    ttir.ConstantOp: _constant,
    ttir.ShardedConstantOp: _constant,
    ttir.BroadcastOp: _repeat,
    ttir.RepeatOp: _repeat,
    ttir.ReshapeOp: lambda op, emit: emit(ttnn.ReshapeOp(op.input, op.spec.shape)),
    ttir.PadOp: _pad,
    ttir.EmbeddingOp: _embedding,
    ttir.GatherOp: _gather,
    ttir.SignOp: _sign,
    ttir.FloorOp: _to_whole_number,
    ttir.CeilOp: _to_whole_number,
    ttir.ScaledDotProductAttentionOp: _attention,
    ttir.ScaledDotProductAttentionDecodeOp: _attention,
    ttir.RemainderOp: _remainder,
    ttir.ArgMaxOp: _argmax,
    ttir.ProdOp: _prod,
    ttir.FillCacheOp: _fill_cache,
    ttir.GroupNormOp: _group_norm,
    ttir.LayerNormOp: _norm,
    ttir.RMSNormOp: _norm,
    ttir.BatchNormInferenceOp: _batch_norm,
    ttir.MatmulOp: _matmul,
    ttir.LinearOp: _matmul,
    ttir.Conv2dOp: _conv2d,
    ttir.ConvTranspose2dOp: _conv2d,
    ttir.MaxPool2dWithIndicesOp: _pool,
    ttir.MaxPool2dOp: _pool,
    ttir.AvgPool2dOp: _pool,
    ttir.FullOp: lambda op, emit: splat(emit, op.element(), op.spec.shape),
}
