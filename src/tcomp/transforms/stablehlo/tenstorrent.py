"""Tenstorrent's composites and custom calls, as the TTIR ops that they name.

    stablehlo.composite "tenstorrent.rms_norm" %x, %w {epsilon = 1e-6, ...}   ->   ttir.rms_norm

A composite means what its decomposition computes. So where its attributes leave something open, or
TTIR's op cannot take its operands, it is left to be inlined.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.core.dtypes import DType, Shape, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.dialects import stablehlo, ttir
from tcomp.dialects.ops.base import resized, shape_of, unsigned
from tcomp.ir.attributes import boolean, f32, plain
from tcomp.ir.dense import DenseAttr
from tcomp.ir.functions import function_named
from tcomp.ir.rewrite import Emitter, users
from tcomp.ir.types import spec_of
from tcomp.ir.verify import verify_op
from tcomp.ir.walk import walk
from tcomp.transforms.common.reshaping import cast, permuted, reshaped, scalar, sliced, splat

SettingT = TypeVar("SettingT", bool, int, float)


@dataclass(frozen=True)
class _Call:
    """A composite or a custom call."""

    operands: Sequence[SSAValue]
    settings: Mapping[str, Attribute]
    emit: Emitter
    decomposition: FuncOp | None = None

    def taken(self, fewest: int, most: int | None = None) -> list[Any]:
        """The operands, and None for each that is absent."""
        most = most or fewest
        if not fewest <= (count := len(self.operands)) <= most:
            raise Error(f"takes {f'{fewest} to ' * (fewest < most)}{most} operands, got {count}")
        return [*self.operands, *[None] * (most - count)]

    def optional(self, name: str, kind: type[SettingT]) -> SettingT | None:
        """torch-xla writes a custom call's settings as strings."""
        if (value := plain(self.settings.get(name))) is None:
            return None
        try:
            return kind({"true": 1, "false": 0}[str(value).lower()] if kind is bool else value)
        except (KeyError, OverflowError, TypeError, ValueError):
            raise Error(f"{name} must be of type {kind.__name__}, got {value!r}") from None

    def setting(self, name: str, kind: type[SettingT], default: SettingT | None = None) -> SettingT:
        value = self.optional(name, kind)
        if (value := default if value is None else value) is None:
            raise Error(f"needs the setting '{name}'")
        return value

    def sizes(self, name: str) -> Shape:
        written = self.settings.get(name)
        sizes = written.plain().tolist() if isinstance(written, DenseAttr) else plain(written)
        if not isinstance(sizes, list | tuple) or not all(type(size) is int for size in sizes):
            raise Error(f"needs the setting '{name}', a list of integers")
        return tuple(sizes)

    def announced(self, required: int, *flags: str) -> list[Any]:
        """The operands, of which those after the `required` are there if their flag says so."""
        present = [True] * required + [self.setting(flag, bool, False) for flag in flags]
        given = iter(self.taken(sum(present)))
        return [next(given) if is_there else None for is_there in present]

    def results(self, op: Operation) -> Sequence[SSAValue]:
        self.emit.insert(op)
        verify_op(op)
        return op.results


def from_composite(op: stablehlo.CompositeOp, emit: Emitter) -> Sequence[SSAValue] | None:
    """None if it is to be inlined. One on scalars is, since it may be in a reduction's body."""
    if op.label.data not in _RULES or not any(map(shape_of, op.operands)):
        return None
    body = function_named(op.decomposition, op)
    try:
        return _convert(op, op.label.data, _Call(op.operands, _settings(op), emit, body))
    except Error:
        return None


def from_custom_call(op: stablehlo.CustomCallOp, emit: Emitter) -> Sequence[SSAValue]:
    try:
        return _convert(op, op.target, _Call(op.operands, _settings(op), emit))
    except Error as error:
        raise op.error(f"@{op.target}: {error.message}") from None


def _settings(op: Operation) -> dict[str, Attribute]:
    written = op.attributes | op.properties
    keys = ("mhlo.frontend_attributes", "tt.composite_attributes", "composite_attributes")
    found = (entries for key in keys if isinstance(entries := written.get(key), DictionaryAttr))
    return {name: value for entries in found for name, value in entries.data.items()}


def _convert(op: Operation, name: str, call: _Call) -> Sequence[SSAValue]:
    values, declared = _RULES[name](call), stablehlo.specs_of(op.results)
    if list(map(shape_of, values)) != [spec.shape for spec in declared]:
        found = stablehlo.listed(stablehlo.specs_of(values))
        raise Error(f"the result must be {found}, but is declared {stablehlo.listed(declared)}")
    return [cast(call.emit, x, spec.dtype) for x, spec in zip(values, declared, strict=True)]


def _gelu(call: _Call, by_tanh: bool) -> Sequence[SSAValue]:
    by_tanh |= plain(call.settings.get("approximate")) == "tanh"
    return call.results((ttir.GeluTanhOp if by_tanh else ttir.GeluOp)(*call.taken(1)))


def _affine(call: _Call) -> tuple[SSAValue, SSAValue | None, SSAValue | None]:
    """A norm's input, weight and bias. Only the decomposition tells a lone bias from a weight."""
    x, weight, bias = call.taken(1, 3)
    if len(call.operands) == 2 and call.decomposition and _is_added(call.decomposition.args[1]):
        return x, None, weight
    return x, weight, bias


def _is_added(value: SSAValue) -> bool:
    return any(
        _is_added(user.results[0])
        if len(user.operands) == len(user.results) == 1
        else isinstance(user, stablehlo.AddOp)
        for user in users(value)
    )


def _epsilon(call: _Call, default: float) -> float:
    """With none given, PyTorch's differs from tt-mlir's, and the decomposition has PyTorch's."""
    return call.setting("epsilon", float, None if call.decomposition else default)


def _norm(call: _Call, kind: type[ttir.ShapedNorm]) -> Sequence[SSAValue]:
    return call.results(kind(*_affine(call), call.sizes("normalized_shape"), _epsilon(call, 1e-5)))


def _distributed_norm(call: _Call) -> Sequence[SSAValue]:
    """Its operands are the input, a weight and a residual."""
    axis, epsilon = unsigned(call.setting("cluster_axis", int)), f32(_epsilon(call, 1e-5))
    norm = ttir.DistributedRMSNormOp(*call.taken(1, 3), cluster_axis=axis, epsilon=epsilon)
    return call.results(norm)


def _group_norm(call: _Call) -> Sequence[SSAValue]:
    x, weight, bias = _affine(call)
    groups, axis = call.setting("num_groups", int), call.setting("channel_dim", int)
    image = reshaped(call.emit, x, shape_of(x) + (1,) * (4 - len(shape_of(x))))
    (y,) = call.results(ttir.GroupNormOp(image, weight, bias, groups, _epsilon(call, 1e-12), axis))
    return [reshaped(call.emit, y, shape_of(x))]


def _top_k(call: _Call) -> Sequence[SSAValue]:
    (x,), k, axis = call.taken(1), call.setting("k", int, 1), call.setting("dim", int, -1)
    return call.results(ttir.TopKOp(x, k, axis, call.setting("largest", bool, True)))


def _argmax(call: _Call) -> Sequence[SSAValue]:
    (x,), axis = call.taken(1), call.setting("dim", int, -1)
    return call.results(ttir.ArgMaxOp(x, [axis], call.setting("keepdim", bool, False)))


def _gather(call: _Call) -> Sequence[SSAValue]:
    x, index = call.taken(2)
    if spec_of(index).dtype.is_float:
        raise Error(f"the index must hold integers, got {spec_of(index)}")
    index = cast(call.emit, index, DType.U32)
    return call.results(ttir.GatherOp(x, index, call.setting("dim", int)))


def _attend(call: _Call, *operands: Any, scale: float | None = None) -> SSAValue:
    query, key, value, mask, *sinks = operands
    attention = ttir.ScaledDotProductAttentionOp(
        query,
        key,
        value,
        mask,
        sinks[0] if sinks else None,
        is_causal=call.setting("is_causal", bool, True),
        scale=call.optional("scale", float) if scale is None else scale,
        sliding_window=call.optional("sliding_window_size", int),
    )
    return call.results(attention)[0]


def _torch_attention(call: _Call) -> Sequence[SSAValue]:
    """It may have no axis for heads, and a mask of booleans or of fewer axes."""
    *inputs, mask = call.taken(3, 4)
    if call.decomposition and any("rng" in op.name for op in walk(call.decomposition)):
        raise Error("it has dropout")
    emit, query = call.emit, inputs[0]

    def with_heads(x: SSAValue) -> SSAValue:
        shape = (1,) * (spec_of(query).rank - spec_of(x).rank) + shape_of(x)
        return reshaped(emit, x, (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape)

    if mask is not None and spec_of(mask).dtype is DType.BOOL:
        dtype, shape = spec_of(query).dtype, shape_of(mask)
        seen, hidden = (splat(emit, convert(bias, dtype), shape) for bias in (0, -math.inf))
        mask = emit(ttir.WhereOp(mask, seen, hidden))
    result = _attend(call, *map(with_heads, inputs), mask and with_heads(mask))
    return [reshaped(emit, result, shape_of(query))]


def _attention(call: _Call) -> Sequence[SSAValue]:
    """Older front ends pass a mask without saying so."""
    if call.setting("has_attention_sink", bool, False):
        return [_attend(call, *call.announced(3, "has_attention_mask", "has_attention_sink"))]
    return [_attend(call, *call.taken(3, 4))]


def _decode_attention(call: _Call) -> Sequence[SSAValue]:
    *inputs, positions, mask, sink = call.announced(4, "has_attention_mask", "has_attention_sink")
    query, key, value = inputs
    scale = call.optional("scale", float)
    op = ttir.ScaledDotProductAttentionDecodeOp(query, key, value, mask, positions, sink, scale)
    op.properties["is_causal"] = boolean(call.setting("is_causal", bool, True))
    return call.results(op)


def _latent_attention(call: _Call) -> Sequence[SSAValue]:
    """The values have a width of their own, and by default are the first columns of the keys."""
    query, key, value, mask = call.announced(2, "has_value", "has_attention_mask")
    inputs, width = [query, key, value or key], call.setting("head_dim_v", int)
    if any(spec_of(x).rank != 4 for x in inputs) or shape_of(query)[3] != shape_of(key)[3]:
        raise Error(f"cannot attend with {stablehlo.listed(stablehlo.specs_of(inputs))}")
    widths = [shape_of(x)[3] for x in inputs]
    if not 0 < width <= widths[2]:
        raise Error(f"head_dim_v must be from 1 to {widths[2]}, got {width}")
    padded = (
        x if own == max(widths) else call.emit(ttir.PadOp(x, [0] * 7 + [max(widths) - own], 0))
        for x, own in zip(inputs, widths, strict=True)
    )
    scale = call.setting("scale", float, max(widths[0], 1) ** -0.5)
    return [sliced(call.emit, _attend(call, *padded, mask, scale=scale), 3, range(width))]


def _indexer_score(call: _Call) -> Sequence[SSAValue]:
    """The weighted sum over heads of `relu(query @ key.T)`, or -inf for a key in the future."""
    (query, key, weights), emit = call.taken(3), call.emit
    if any(spec_of(x).rank != 4 for x in call.operands):
        raise Error(f"cannot score with {stablehlo.listed(stablehlo.specs_of(call.operands))}")
    products = emit(ttir.MatmulOp(query, permuted(emit, key, [0, 1, 3, 2])))
    scores = emit(
        ttir.SumOp(emit(ttir.MultiplyOp(emit(ttir.ReluOp(products)), weights)), [1], True)
    )
    rows, columns = (
        emit(ttir.ArangeOp(TensorSpec(resized((1,) * 4, i, shape_of(scores)[i]), DType.I32), i))
        for i in (2, 3)
    )
    last = emit(ttir.AddOp(rows, scalar(emit, call.setting("chunk_start_idx", int, 0), rows)))
    is_seen = emit(ttir.LessEqualOp(columns, last))
    return [emit(ttir.WhereOp(is_seen, scores, scalar(emit, -math.inf, scores)))]


def _fill_cache(call: _Call) -> Sequence[SSAValue]:
    cache, x = call.taken(2)
    return call.results(ttir.FillCacheOp(cache, x, call.setting("batch_offset", int)))


def _update_cache(call: _Call) -> Sequence[SSAValue]:
    """PyTorch's update is Users x Heads x 1 x Width, and TTIR's 1 x Heads x Users x Width."""
    cache, x, position = call.taken(3)
    if spec_of(x).rank == 4 and shape_of(x)[0] > shape_of(x)[2] == 1:
        x = permuted(call.emit, x, [2, 1, 0, 3])
    return call.results(ttir.UpdateCacheOp(cache, x, position, call.setting("batch_offset", int)))


_RULES: dict[str, Callable[[_Call], Sequence[SSAValue]]] = {
    "tenstorrent.gelu": lambda call: _gelu(call, by_tanh=False),
    "tenstorrent.gelu_tanh": lambda call: _gelu(call, by_tanh=True),
    "tenstorrent.rms_norm": lambda call: _norm(call, ttir.RMSNormOp),
    "tenstorrent.layer_norm": lambda call: _norm(call, ttir.LayerNormOp),
    "tenstorrent.distributed_rms_norm": _distributed_norm,
    "tenstorrent.group_norm": _group_norm,
    "tenstorrent.topk": _top_k,
    "tenstorrent.topk_values": lambda call: _top_k(call)[:1],
    "tenstorrent.topk_indices": lambda call: _top_k(call)[1:],
    "tenstorrent.argmax": _argmax,
    "tenstorrent.gather": _gather,
    "tenstorrent.gather_dim": _gather,
    "tenstorrent.scaled_dot_product_attention": _torch_attention,
    "tt.scaled_dot_product_attention": _attention,
    "tt.scaled_dot_product_attention_decode": _decode_attention,
    "tt.flash_mla_prefill": _latent_attention,
    "tt.indexer_score_dsa": _indexer_score,
    "tt.fill_cache": _fill_cache,
    "tt.update_cache": _update_cache,
}
assert _RULES.keys() == set(stablehlo.TENSTORRENT)
