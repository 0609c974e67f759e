"""TTNN's attention."""

from typing import ClassVar

from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attention, DecodeAttention
from tcomp.ir.definition import op_definition


@op_definition
class ScaledDotProductAttentionOp(Attention):
    name = "ttnn.scaled_dot_product_attention"
    TWIN: ClassVar = ttir.ScaledDotProductAttentionOp


@op_definition
class ScaledDotProductAttentionDecodeOp(DecodeAttention):
    name = "ttnn.scaled_dot_product_attention_decode"
    TWIN: ClassVar = ttir.ScaledDotProductAttentionDecodeOp
