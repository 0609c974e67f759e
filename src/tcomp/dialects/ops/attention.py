"""Scaled dot-product attention, and the ops that split its heads and join them."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import BoolAttr, FloatAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)

from tcomp.core.dtypes import DType, Shape, TensorSpec, format_shape
from tcomp.dialects.ops.base import MultiResultOp, shape_of, unsigned
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ops.normalization import Normalization
from tcomp.ir.attributes import boolean, f32, plain
from tcomp.ir.types import spec_of


class Attending(Normalization):
    """`softmax(scale * query @ key.T + mask) @ value`, where heads may share keys in groups.

    A sink is one more score for each head, which takes its share of the softmax and has no value.
    As in PyTorch, a query that may see nothing gives zeros.
    """

    scale = opt_prop_def(FloatAttr)

    def terms(self) -> list[SSAValue]:
        """The operands that the library scales with the scores: a sink, and a mask for decoding."""
        return [term for term in self.slots()[4:] if term is not None]

    def term_factor(self) -> float:
        return self.factor() if plain(self.properties.get("scales_terms")) else 1.0

    def factor(self) -> float:
        """The scale, which is one over the root of the head size unless it is given."""
        width = shape_of(self.operands[0])[-1]
        return max(width, 1) ** -0.5 if self.scale is None else float(plain(self.scale))

    def keys(self, batch: int, heads: int, width: int) -> int:
        """How many keys there are, given that they suit such queries."""
        key, value = map(spec_of, self.operands[1:3])
        key_batch, key_heads, length, key_width = self.of_rank("key", self.operands[1], 4)
        if key != value:
            raise self.error(f"the key and the value must have one type, got {key} and {value}")
        if (key_batch, key_width) != (batch, width):
            raise self.error(
                f"the key must have the query's batch, {batch}, and head size, {width}, got {key}"
            )
        self.require_sharing(heads, key_heads)
        return length

    def require_sharing(self, heads: int, key_heads: int) -> None:
        if key_heads == 0 or heads % key_heads:
            raise self.error(f"the {key_heads} key heads must divide the {heads} query heads")

    def window(self) -> int | None:
        size: int | None = plain(self.properties.get("sliding_window_size"))
        if size is not None and size < 1:
            raise self.error(f"the sliding window must hold at least 1 key, got {size}")
        return size

    def verify_(self) -> None:
        super().verify_()
        self.window()
        if (query := spec_of(self.operands[0])).dtype is not self.spec.dtype:
            raise self.error(f"the result must have the query's type, {query}, got {self.spec}")

    def infer_dtype(self) -> DType:
        if not (query := spec_of(self.operands[0])).dtype.is_float:
            raise self.error(f"the query must hold floats, got {query}")
        return query.dtype


class MaskedAttending(Attending):
    """Attention that is either causal or takes a mask."""

    is_causal = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    scales_terms = opt_prop_def(BoolAttr)
    """Ours, for what TTNN text means: the library multiplies `terms()` by the scale as well."""

    def check_mask(self, mask: SSAValue | None, scores: Shape) -> None:
        if mask is None:
            return
        if plain(self.is_causal):
            raise self.error("takes no attention mask when is_causal is true")
        shape = self.of_rank("attention mask", mask, 4)
        if shape[3] != scores[3] or any(
            n not in (1, m) for n, m in zip(shape, scores, strict=True)
        ):
            raise self.error(
                f"the attention mask must be {format_shape(scores)}, or 1 in any dimension "
                f"but the last, got {format_shape(shape)}"
            )
        if (spec := spec_of(mask)).dtype is DType.BOOL:
            raise self.error(f"the attention mask is added to the scores, so it cannot be {spec}")


class Attention(MaskedAttending):
    """On Batch x Heads x Length x Width.

    In a sliding window of n, a causal query sees its last n keys, and others n / 2 to each side.
    """

    query = operand_def(TensorType)
    key = operand_def(TensorType)
    value = operand_def(TensorType)
    attention_mask = opt_operand_def(TensorType)
    attention_sink = opt_operand_def(TensorType)
    sliding_window_size = opt_prop_def(IntegerAttr)
    blind_is_nan = opt_prop_def(BoolAttr)
    """Ours, for attention fused from a softmax: there a query that sees nothing gives NaN."""

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        query: SSAValue,
        key: SSAValue,
        value: SSAValue,
        mask: SSAValue | None = None,
        sink: SSAValue | None = None,
        is_causal: bool = False,
        scale: float | None = None,
        sliding_window: int | None = None,
        blind_is_nan: bool = False,
    ) -> None:
        super().__init__(
            query,
            key,
            value,
            mask,
            sink,
            is_causal=boolean(is_causal),
            scale=None if scale is None else f32(scale),
            sliding_window_size=None if sliding_window is None else unsigned(sliding_window),
            blind_is_nan=boolean(True) if blind_is_nan else None,
        )

    def infer_shape(self) -> Shape:
        batch, heads, length, width = shape = self.of_rank("query", self.query, 4)
        keys = self.keys(batch, heads, width)
        self.check_mask(self.attention_mask, (batch, heads, length, keys))
        if plain(self.is_causal) and length != keys:
            raise self.error(f"is_causal needs as many queries as keys, got {length} and {keys}")
        if self.attention_sink and (sink := shape_of(self.attention_sink)) != (1, heads, 1, 1):
            raise self.error(f"the attention sink must be 1x{heads}x1x1, got {format_shape(sink)}")
        return shape


class ScaledDotProductAttentionOp(Attention):
    name = "ttir.scaled_dot_product_attention"

    class TTNN(Attention):
        name = "ttnn.scaled_dot_product_attention"


class DecodeAttention(MaskedAttending):
    """One query for each user, as 1 x Users x Heads x Width. A sink is the first column.

    If causal, a user sees the keys up to and including the one at `cur_pos_tensor[user]`, which
    must be in the cache, and reads no others. In a sliding window of n, it sees only the last n.
    """

    SELECTOR: ClassVar = 4

    query = operand_def(TensorType)
    key = operand_def(TensorType)
    value = operand_def(TensorType)
    attention_mask = opt_operand_def(TensorType)
    cur_pos_tensor = opt_operand_def(TensorType)
    attention_sink = opt_operand_def(TensorType)
    sliding_window_size = opt_prop_def(IntegerAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        query: SSAValue,
        key: SSAValue,
        value: SSAValue,
        mask: SSAValue | None,
        positions: SSAValue,
        sink: SSAValue | None,
        scale: float | None,
        sliding_window: int | None = None,
    ) -> None:
        super().__init__(
            query,
            key,
            value,
            mask,
            positions,
            sink,
            is_causal=boolean(mask is None),
            scale=None if scale is None else f32(scale),
            sliding_window_size=None if sliding_window is None else unsigned(sliding_window),
        )

    def terms(self) -> list[SSAValue]:
        return [term for term in (self.attention_mask, self.attention_sink) if term is not None]

    def is_data(self, position: int) -> bool:
        return self.cur_pos_tensor is None or position != 3 + (self.attention_mask is not None)

    def infer_shape(self) -> Shape:
        steps, users, heads, width = shape = self.of_rank("query", self.query, 4)
        if steps != 1:
            raise self.error(
                f"the query must be 1 x Users x Heads x Width, got {format_shape(shape)}"
            )
        self._check_positions(users)
        self.check_mask(self.attention_mask, (users, 1, heads, self.keys(users, heads, width)))
        if self.attention_sink is not None:
            rows, columns = self.of_rank("attention sink", self.attention_sink, 2)
            if rows < heads or not columns:
                raise self.error(
                    f"the attention sink needs a row for each of {heads} heads, "
                    f"got {rows}x{columns}"
                )
        return shape

    def _check_positions(self, users: int) -> None:
        """TTNN's op may go without them, unless it is causal."""
        if (positions := self.cur_pos_tensor) is not None:
            self.require_integers("current positions", positions)
        elif self.TWIN and not plain(self.is_causal):
            return
        if positions is None or shape_of(positions) != (users,):
            given = spec_of(positions) if positions else "none"
            raise self.error(f"each of the {users} users needs one current position, got {given}")


class ScaledDotProductAttentionDecodeOp(DecodeAttention):
    name = "ttir.scaled_dot_product_attention_decode"

    class TTNN(DecodeAttention):
        name = "ttnn.scaled_dot_product_attention_decode"


class PrefillAttention(Attending):
    """Ours: queries of Batch x Heads x Queries x Width that stand at `start` in whole caches.

    Query i sees the keys up to and including the one at `start + i`, which must be in the cache.
    In a sliding window of n, it sees only the last n. A key that no query sees is not read.
    """

    SELECTOR: ClassVar = 3

    query = operand_def(TensorType)
    key = operand_def(TensorType)
    value = operand_def(TensorType)
    start = operand_def(TensorType)
    sliding_window_size = opt_prop_def(IntegerAttr)

    def __init__(
        self,
        query: SSAValue,
        key: SSAValue,
        value: SSAValue,
        start: SSAValue,
        scale: float | None = None,
        sliding_window: int | None = None,
    ) -> None:
        super().__init__(
            query,
            key,
            value,
            start,
            scale=None if scale is None else f32(scale),
            sliding_window_size=None if sliding_window is None else unsigned(sliding_window),
        )

    def infer_shape(self) -> Shape:
        batch, heads, queries, width = shape = self.of_rank("query", self.query, 4)
        if queries > (keys := self.keys(batch, heads, width)):
            raise self.error(f"{queries} queries do not fit a cache of {keys} positions")
        self.require_one_integer("start", self.start)
        return shape


class PrefillAttentionOp(PrefillAttention):
    name = "ttir.prefill_attention"

    class TTNN(PrefillAttention):
        name = "ttnn.prefill_attention"


class ConcatenateHeads(Movement):
    """Batch x Heads x Length x Width becomes Batch x Length x Heads*Width."""

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        super().__init__(input)

    def infer_shape(self) -> Shape:
        batch, heads, length, width = self.of_rank("input", self.input, 4)
        return batch, length, heads * width


class ConcatenateHeadsOp(ConcatenateHeads):
    name = "ttir.concatenate_heads"

    class TTNN(ConcatenateHeads):
        name = "ttnn.concatenate_heads"


class Heads(NamedTuple):
    """Where some heads lie side by side in the last axis of `source`."""

    source: SSAValue
    start: int
    heads: int
    width: int
    transposed: bool = False

    @property
    def shape(self) -> Shape:
        batch, length, _ = shape_of(self.source)
        return (
            batch,
            self.heads,
            *((self.width, length) if self.transposed else (length, self.width)),
        )


class SplitHeads(MultiResultOp):
    """Cuts Batch x Length x Hidden into queries, keys and values of Batch x Heads x Length x Width.

    If there is a second operand, it holds the keys and the values.
    """

    input_tensor = operand_def(TensorType)
    kv_input_tensor = opt_operand_def(TensorType)
    num_heads = prop_def(IntegerAttr)
    num_kv_heads = opt_prop_def(IntegerAttr)
    transpose_key = prop_def(BoolAttr)
    query = result_def(TensorType)
    key = result_def(TensorType)
    value = result_def(TensorType)

    def __init__(
        self,
        input: SSAValue,
        kv_input: SSAValue | None,
        heads: int,
        kv_heads: int | None,
        transpose_key: bool,
    ) -> None:
        super().__init__(
            input,
            kv_input,
            num_heads=unsigned(heads),
            num_kv_heads=None if kv_heads is None else unsigned(kv_heads),
            transpose_key=boolean(transpose_key),
        )

    def parts(self) -> tuple[Heads, Heads, Heads]:
        heads = plain(self.num_heads)
        kv_heads = heads if self.num_kv_heads is None else plain(self.num_kv_heads)
        if min(heads, kv_heads) < 1:
            raise self.error(
                f"there must be at least 1 head of each kind, got {heads} and {kv_heads}"
            )
        if (source := self.kv_input_tensor) is None:
            source = self.input_tensor
            width = kv_width = self._width("input", source, heads + 2 * kv_heads)
            start = heads * width
        else:
            width = self._width("input", self.input_tensor, heads)
            start, kv_width = 0, self._width("key and value input", source, 2 * kv_heads)
        return (
            Heads(self.input_tensor, 0, heads, width),
            Heads(source, start, kv_heads, kv_width, plain(self.transpose_key)),
            Heads(source, start + kv_heads * kv_width, kv_heads, kv_width),
        )

    def _width(self, what: str, source: SSAValue, heads: int) -> int:
        if (hidden := self.of_rank(what, source, 3)[-1]) % heads:
            raise self.error(
                f"the {what}'s last dimension, {hidden}, does not split into {heads} heads"
            )
        return hidden // heads

    def infer(self) -> Sequence[TensorSpec]:
        return [TensorSpec(part.shape, self.operand_dtype()) for part in self.parts()]


class SplitQueryKeyValueAndSplitHeadsOp(SplitHeads):
    name = "ttir.split_query_key_value_and_split_heads"

    class TTNN(SplitHeads):
        name = "ttnn.split_query_key_value_and_split_heads"
