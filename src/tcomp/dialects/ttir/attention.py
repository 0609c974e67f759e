"""TTIR's attention, and the ops that split its heads and join them."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)

from tcomp.core.dtypes import Shape, TensorSpec
from tcomp.dialects.ops.attention import Attention, DecodeAttention
from tcomp.dialects.ops.base import MultiResultOp, shape_of, unsigned
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.attributes import boolean, plain
from tcomp.ir.definition import op_definition


@op_definition
class ScaledDotProductAttentionOp(Attention):
    name = "ttir.scaled_dot_product_attention"


@op_definition
class ScaledDotProductAttentionDecodeOp(DecodeAttention):
    name = "ttir.scaled_dot_product_attention_decode"


@op_definition
class ConcatenateHeadsOp(Movement):
    """Batch x Heads x Length x Width becomes Batch x Length x Heads*Width."""

    name = "ttir.concatenate_heads"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        super().__init__(input)

    def infer_shape(self) -> Shape:
        batch, heads, length, width = self.of_rank("input", self.input, 4)
        return batch, length, heads * width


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


@op_definition
class SplitQueryKeyValueAndSplitHeadsOp(MultiResultOp):
    """Cuts Batch x Length x Hidden into queries, keys and values of Batch x Heads x Length x Width.

    If there is a second operand, it holds the keys and the values.
    """

    name = "ttir.split_query_key_value_and_split_heads"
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
