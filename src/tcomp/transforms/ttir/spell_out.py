"""Spell out each op that tt-mlir would compute otherwise than we do.

Needs: inlined TTIR, decomposed if it is `for_ttnn`. Guarantees: the same values but for rounding,
from ops on whose meaning the two agree, with attributes of the types that tt-mlir takes. Ops on
tensors with layouts are not rewritten.

    gelu_tanh(%x)                          ->     %x * sigmoid(1.596 * %x + 0.071 * %x**3)
    attention(%q, ..., %sink) {scale = s}  ->     attention(%q * s, ..., %sink) {scale = 1}
"""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import TILE, DType, convert
from tcomp.core.errors import located
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attending, Attention, DecodeAttention
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.ir.attributes import f32, plain
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, Rule, rebuilt, replace_op
from tcomp.ir.types import is_plain, spec_of
from tcomp.ir.walk import ops_in
from tcomp.transforms.common.reshaping import (
    cast,
    permuted,
    reshaped,
    scalar,
    sliced,
    unpermuted,
    widened,
)
from tcomp.transforms.ttir import spell_out_caches
from tcomp.transforms.ttir.attribute_types import retype_attributes
from tcomp.transforms.ttir.convert_to_ttnn import truncated_remainder
from tcomp.transforms.ttir.decompose import elementwise, rows
from tcomp.transforms.ttir.extend_signs import with_signs
from tcomp.transforms.ttir.functions import expand_formula, function_of

_Rules = dict[type[Operation], Rule]


class SpellOut(Pass):
    name = "ttir-spell-out"

    for_ttnn: bool = False
    """Whether we go on to lower the ops, so that only tt-mlir's runtime is to agree with us."""

    def run(self, module: ModuleOp) -> None:
        rules = _ALWAYS | (_FOR_ITS_RUNTIME if self.for_ttnn else _FOR_ITS_COMPILER)
        for op in _ttir_ops(module):  # First, since what they make is spelt out further.
            _apply((_CACHES_IN_TTNN if self.for_ttnn else spell_out_caches.RULES).get(type(op)), op)
        for op in _ttir_ops(module):
            with located(location_of(op)):
                retype_attributes(op)
            _apply(rules.get(type(op)), op)
        for op in () if self.for_ttnn else _ttir_ops(module):
            _apply(with_signs, op)


def _ttir_ops(module: ModuleOp) -> list[Operation]:
    ops = (op for each in functions(module) for op in ops_in(each.body.block))
    return [op for op in ops if op.dialect_name() == "ttir"]


def _apply(rule: Rule | None, op: Operation) -> None:
    """Not by `rewrite`: some rules keep the op, which they must not see again."""
    applies = op.parent and all(map(is_plain, (*op.operands, *op.results)))
    if rule and applies and (replacement := rule(op, Emitter.before(op))) is not None:
        replace_op(op, replacement)


def _computed_on(op: Elementwise, emit: Emitter) -> list[SSAValue]:
    return [cast(emit, operand, op.compute_dtype()) for operand in op.operands]


def _gelu_tanh(op: ttir.GeluTanhOp, emit: Emitter) -> SSAValue:
    return expand_formula(emit, function_of(op), _computed_on(op, emit), op.spec.dtype)


def _attention(op: Attention | DecodeAttention, emit: Emitter) -> SSAValue:
    """The library scales a sink, and a mask for decoding, unless the scale is 1.

    To a query that sees no key it gives the mean of the values.
    """
    operands, mask = list(op.operands), op.attention_mask
    fused = rebuilt(op, operands, op.result.type)
    is_nan = plain(fused.properties.pop("blind_is_nan", None))
    decodes = mask is not None and op.spec.shape[2] == 1  # tt-mlir lowers one query as a decode.
    if op.factor() != 1 and (op.terms() or decodes):
        fused.operands[0] = _times(emit, op.query, op.factor())
        fused.properties["scale"] = f32(1)
    result = emit(fused)
    if mask is None or op.attention_sink is not None or not _may_hide_all(mask):
        return result
    fill = scalar(emit, math.nan if is_nan else 0, result)
    return emit(ttir.WhereOp(_blind(op, mask, emit), fill, result))


def _times(emit: Emitter, x: SSAValue, factor: float) -> SSAValue:
    dtype = spec_of(x).dtype
    wide = x if float(convert(factor, dtype)) == factor else widened(emit, x)
    return cast(emit, emit(ttir.MultiplyOp(wide, scalar(emit, factor, wide))), dtype)


def _may_hide_all(mask: SSAValue) -> bool:
    """False if each row is known to have an element that is not -inf."""
    match op := mask.owner:
        case _ if not spec_of(mask).dtype.is_float or not spec_of(mask).size:
            return False
        case ttir.ConstantOp():
            return bool(np.any(convert(op.value.data.stored, DType.F32) == -np.inf))
        case ttir.BroadcastOp() | ttir.ReshapeOp() | ttir.PermuteOp() | ttir.WhereOp():
            assert isinstance(op, TensorOp)
            return any(_may_hide_all(x) for i, x in enumerate(op.operands) if op.is_data(i))
    return True


def _blind(op: Attending, mask: SSAValue, emit: Emitter) -> SSAValue:
    """For each query, whether the mask hides every key that it would see."""
    if window := plain(op.properties.get("sliding_window_size")):
        behind = np.subtract.outer(np.arange(op.spec.shape[2]), np.arange(shape_of(mask)[3]))
        band = np.where(2 * abs(behind) <= window, 0, -np.inf)[None, None]
        mask = emit(ttir.AddOp(mask, emit(ttir.ConstantOp(convert(band, spec_of(mask).dtype)))))
    top = emit(ttir.MaxOp(mask, [3], True))
    if isinstance(op, DecodeAttention):
        top = permuted(emit, top, [1, 0, 2, 3])
    return emit(ttir.LessThanOp(top, scalar(emit, -spec_of(top).dtype.largest, top)))


def _remainder(op: ttir.RemainderOp, emit: Emitter) -> SSAValue | None:
    """tt-mlir defines it with the sign of the dividend, and lowers it with that of the divisor."""
    if not op.compute_dtype().is_signed:
        return None
    remainder = truncated_remainder(emit, ttir.RemainderOp, *_computed_on(op, emit))
    return cast(emit, remainder, op.spec.dtype)


def _to_bool(op: ttir.TypecastOp, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
    """tt-mlir holds an i1 as a bf16, so its cast would keep the number."""
    return elementwise.RULES[type(op)](op, emit) if op.spec.dtype is DType.BOOL else None


def _group_norm(op: ttir.GroupNormOp, emit: Emitter) -> SSAValue:
    """As a layer norm of each group: the library's counts the padding of tiles among the pixels."""
    channel, rank = op.channel_axis(), op.spec.rank
    order = [0, channel, *(axis for axis in range(1, rank) if axis != channel)]
    moved = permuted(emit, widened(emit, op.input), order)
    batch, channels, *pixels = shape_of(moved)
    groups = plain(op.num_groups)
    size = channels // groups * math.prod(pixels)
    grouped = reshaped(emit, moved, (batch, groups, size))
    normal = emit(ttir.LayerNormOp(grouped, None, None, [size], plain(op.epsilon)))
    x = unpermuted(emit, reshaped(emit, normal, shape_of(moved)), order)
    for kind, vector in ((ttir.MultiplyOp, op.weight), (ttir.AddOp, op.bias)):
        if vector is not None:
            along = resized((1,) * rank, channel, channels)
            x = emit(kind(x, reshaped(emit, widened(emit, vector), along)))
    return cast(emit, x, op.spec.dtype)


def _fill_cache(op: ttir.FillCacheOp, emit: Emitter) -> SSAValue:
    """The library fills for one user at a time."""
    cache: SSAValue = op.cache
    for user in range(shape_of(op.input)[0]):
        entries = sliced(emit, op.input, 0, range(user, user + 1))
        cache = emit(ttir.FillCacheOp(cache, entries, plain(op.batch_offset) + user))
    return cache


def _from_whole_tiles(op: DecodeAttention, emit: Emitter) -> SSAValue | None:
    """A causal query sees none of the keys that are added."""
    length, width = shape_of(op.key)[2:]
    if not plain(op.is_causal) or not (length % TILE or width % TILE):
        return None

    def padded(x: SSAValue, rows: int) -> SSAValue:
        padding = (*[0] * 5, rows, 0, -width % TILE)
        return emit(ttir.PadOp(x, padding, 0.0)) if any(padding) else x

    heads = [padded(op.query, 0), *(padded(x, -length % TILE) for x in (op.key, op.value))]
    whole = rebuilt(op, [*heads, *op.operands[3:]], heads[0].type)
    whole.properties["scale"] = f32(op.factor())
    return sliced(emit, emit(whole), 3, range(width))


_ON_BITS = (ttir.BitwiseNotOp, ttir.BitwiseAndOp, ttir.BitwiseOrOp, ttir.BitwiseXorOp)

_ALWAYS: _Rules = {
    ttir.GeluTanhOp: _gelu_tanh,
    ttir.ScaledDotProductAttentionOp: _attention,
    ttir.ScaledDotProductAttentionDecodeOp: _attention,
}
_FOR_ITS_COMPILER: _Rules = {
    ttir.RemainderOp: _remainder,
    ttir.TypecastOp: _to_bool,
    **rows.RULES,
    **{op: elementwise.RULES[op] for op in _ON_BITS},
}
_CACHES_IN_TTNN: _Rules = {
    ttir.PrefillAttentionOp: spell_out_caches.masked_prefill,
    ttir.FillCacheOp: spell_out_caches.scattered_fill,
    ttir.ScaledDotProductAttentionDecodeOp: _from_whole_tiles,
}
_FOR_ITS_RUNTIME: _Rules = {ttir.GroupNormOp: _group_norm, ttir.FillCacheOp: _fill_cache}
