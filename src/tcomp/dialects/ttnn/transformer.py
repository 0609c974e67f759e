"""The library's fused ops for transformers, which tt-mlir finds in a model and we do not."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, FloatAttr, IntegerAttr, TensorType
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)

from tcomp.core.dtypes import TILE, Shape, TensorSpec, format_shape, round_up
from tcomp.dialects.ops import attention
from tcomp.dialects.ops.base import MultiResultOp, Signature, TensorOp, resized, shape_of, unsigned
from tcomp.dialects.ops.cache import UpdateCache
from tcomp.dialects.ops.contraction import Activating
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ops.normalization import Normalization
from tcomp.ir.attributes import plain
from tcomp.ir.types import spec_of


def _in_whole_tiles(op: TensorOp, shape: Shape) -> Shape:
    """The library may count a result's padding among its rows. Here those rows hold zeros."""
    padded = resized(shape, 2, round_up(shape[2], TILE))
    return padded if op.spec.shape == padded else shape


class NLPConcatHeadsOp(attention.ConcatenateHeads):
    name = "ttnn.nlp_concat_heads"
    TWIN: ClassVar = attention.ConcatenateHeadsOp

    def infer_shape(self) -> Shape:
        batch, *others = super().infer_shape()
        return (batch, 1, *others)


class NLPConcatHeadsDecodeOp(Movement):
    """Of Steps x Users x Heads x Width, the first heads, as Steps x 1 x Users x Heads*Width."""

    name = "ttnn.nlp_concat_heads_decode"
    input = operand_def(TensorType)
    num_heads = prop_def(IntegerAttr)

    def infer_shape(self) -> Shape:
        steps, users, heads, width = self.of_rank("input", self.input, 4)
        if not 1 <= (count := plain(self.num_heads)) <= heads:
            raise self.error(f"num_heads must be from 1 to {heads}, got {count}")
        return _in_whole_tiles(self, (steps, 1, users, count * width))


class NLPCreateQKVHeadsDecodeOp(MultiResultOp):
    """Cuts 1 x 1 x Users x Hidden into queries, keys and values of 1 x Users x Heads x Width.

    With a `batch_offset`, only `slice_size` users from that one on.
    """

    name = "ttnn.nlp_create_qkv_heads_decode"
    SELECTOR: ClassVar = 1

    input = operand_def(TensorType)
    batch_offset = opt_operand_def(TensorType)
    num_heads = prop_def(IntegerAttr)
    num_kv_heads = opt_prop_def(IntegerAttr)
    slice_size = opt_prop_def(IntegerAttr)
    overlap_qk_coregrid = opt_prop_def(BoolAttr)
    query = result_def(TensorType)
    key = result_def(TensorType)
    value = result_def(TensorType)

    def heads(self) -> Shape:
        shared = self.num_heads if self.num_kv_heads is None else self.num_kv_heads
        return plain(self.num_heads), plain(shared), plain(shared)

    def infer(self) -> Sequence[TensorSpec]:
        (*ones, users, hidden), heads = self.of_rank("input", self.input, 4), self.heads()
        if ones != [1, 1] or min(heads) < 1 or hidden % sum(heads):
            raise self.error(
                f"the input must be 1 x 1 x Users x Hidden, with {sum(heads)} heads side by side, "
                f"got {format_shape(shape_of(self.input))}"
            )
        if self.batch_offset is not None or self.slice_size is not None:
            size = plain(self.slice_size) or 0
            if not (self.batch_offset and spec_of(self.batch_offset).size == 1 <= size <= users):
                raise self.error(f"a slice needs one batch_offset, and a size from 1 to {users}")
            users = size
        dtype = self.operand_dtype()
        return [TensorSpec((1, users, count, hidden // sum(heads)), dtype) for count in heads]


class PagedUpdateCacheOp(UpdateCache):
    """With no page table, which is how tt-mlir writes every `update_cache` since late 2025.

    `input[0, b, h]` is written at `cache[b, h, update_index[b]]`. Further heads are padding.
    """

    name = "ttnn.paged_update_cache"
    batch_offset = opt_prop_def(IntegerAttr)  # type: ignore[assignment]
    share_cache = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def infer_shape(self) -> Shape:
        users, heads, _, width = cache = self.of_rank("cache", self.cache, 4)
        if plain(self.share_cache) or self.batch_offset is not None:
            raise self.error("each user must have its own cache, with no sharing and no offset")
        padded = max(heads, self.of_rank("input", self.input, 4)[2])
        self.require_shape("input", self.input, (1, users, padded, width))
        self.require_shape("update_index", self.update_index, (users,))
        return cache


class Rotary(TensorOp):
    """`input * cos + rotated(input) * sin`, with the caches' rows that `cache_rows` names."""

    ADDS_TERMS: ClassVar = True
    FLOAT_ONLY: ClassVar = True

    def cache_rows(self) -> range:
        """One for each of the input's, or one for all."""
        return range(shape_of(self.operands[0])[2])

    def rotated_shape(self, unit: int) -> Shape:
        names = ("input", "cos_cache", "sin_cache")
        shape, cos, sin = (self.of_rank(*x, 4) for x in zip(names, self.operands, strict=False))
        suits = cos == sin and cos[3] == shape[3] and self.cache_rows().stop <= cos[2]
        if not suits or any(n not in (1, m) for n, m in zip(cos[:2], shape[:2], strict=True)):
            raise self.error(
                f"{format_shape(shape)} needs two caches as wide, of at least "
                f"{self.cache_rows().stop} rows, got {format_shape(cos)} and {format_shape(sin)}"
            )
        if shape[3] % unit:
            raise self.error(f"the width must be a multiple of {unit}, got {shape[3]}")
        return shape


class RotaryEmbeddingOp(Rotary):
    """Rotated, the halves [a, b] of a row are [-b, a]."""

    name = "ttnn.rotary_embedding"
    input = operand_def(TensorType)
    cos_cache = operand_def(TensorType)
    sin_cache = operand_def(TensorType)
    token_index = opt_prop_def(IntegerAttr)

    def cache_rows(self) -> range:
        """With no `token_index`, caches of 1 x Users x 1 x Width have a row for each user."""
        if (token := plain(self.token_index)) is not None:
            return range(token, token + 1)
        _, users, rows, _ = shape_of(self.cos_cache)
        return range(1) if users > 1 == rows else super().cache_rows()

    def infer_shape(self) -> Shape:
        return _in_whole_tiles(self, self.rotated_shape(2))


class RotaryEmbeddingLlamaOp(Rotary):
    """Each run of 32 in a row is rotated by multiplying it with `trans_mat`."""

    name = "ttnn.rotary_embedding_llama"
    input = operand_def(TensorType)
    cos_cache = operand_def(TensorType)
    sin_cache = operand_def(TensorType)
    trans_mat = operand_def(TensorType)
    is_decode_mode = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def cache_rows(self) -> range:
        return range(1) if plain(self.is_decode_mode) else super().cache_rows()

    def infer_shape(self) -> Shape:
        self.require_shape("trans_mat", self.trans_mat, (1, 1, TILE, TILE))
        return self.rotated_shape(TILE)


class FlashMlaPrefillOp(attention.MaskedAttending):
    """Attention whose values are `head_dim_v` wide. If absent, they are the start of each key.

    The library multiplies the mask by the scale as well.
    """

    name = "ttnn.flash_mla_prefill"
    query = operand_def(TensorType)
    key = operand_def(TensorType)
    value = opt_operand_def(TensorType)
    attention_mask = opt_operand_def(TensorType)
    head_dim_v = prop_def(IntegerAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def infer_shape(self) -> Shape:
        batch, heads, length, width = self.of_rank("query", self.query, 4)
        key_heads, size = self.of_rank("key", self.key, 4)[1], plain(self.head_dim_v)
        self.require_shape("key", self.key, (batch, key_heads, length, width))
        self.require_sharing(heads, key_heads)
        if self.value is not None:
            self.require_shape("value", self.value, (batch, key_heads, length, size))
        elif not 1 <= size <= width:
            raise self.error(f"head_dim_v must be from 1 to the key's {width}, got {size}")
        self.check_mask(self.attention_mask, (batch, heads, length, length))
        return batch, heads, length, size


class IndexerScoreOp(TensorOp):
    """DeepSeek's score of each key for each query: over the heads, the sum of `relu(q . k) * w`.

    Query i stands at position `chunk_start_idx + i`, and later keys get minus infinity.
    """

    name = "ttnn.indexer_score_dsa"
    FLOAT_ONLY: ClassVar = True

    query = operand_def(TensorType)
    key = operand_def(TensorType)
    weights = operand_def(TensorType)
    chunk_start_idx = prop_def(IntegerAttr, default_value=unsigned(0))

    def infer_shape(self) -> Shape:
        batch, heads, queries, width = self.of_rank("query", self.query, 4)
        keys = self.of_rank("key", self.key, 4)[2]
        self.require_shape("key", self.key, (batch, 1, keys, width))
        self.require_shape("weights", self.weights, (batch, heads, queries, 1))
        return batch, 1, queries, keys


class DitRMSNormUnaryFusedOp(Activating, Normalization):
    """`activation(rms_norm(input + residual_input) * weight + bias)`, along the last axis."""

    name = "ttnn.dit_rms_norm_unary_fused"
    input = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    residual_input = opt_operand_def(TensorType)
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-5, 32))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 1)
        shape = shape_of(self.input)
        for name, wanted in (
            ("weight", shape[-1:]),
            ("bias", shape[-1:]),
            ("residual_input", shape),
        ):
            if (operand := getattr(self, name)) is not None:
                self.require_shape(name, operand, wanted)
        return shape


class RMSNormResidualOp(Signature):
    """Read as an `add` and an `rms_norm`, whose results it gives both."""

    name = "ttnn.rms_norm_residual"
    input = operand_def(TensorType)
    residual = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-12, 32))
    output = result_def(TensorType)
    sum = result_def(TensorType)

    def infer(self) -> Sequence[TensorSpec]:
        return [spec_of(self.input)] * 2
