"""TTNN's attention."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tcomp.dialects import ttir
from tcomp.dialects.signatures.attention import Attention, DecodeAttention


@irdl_op_definition
class ScaledDotProductAttentionOp(Attention):
    name = "ttnn.scaled_dot_product_attention"
    TWIN: ClassVar = ttir.ScaledDotProductAttentionOp


@irdl_op_definition
class ScaledDotProductAttentionDecodeOp(DecodeAttention):
    name = "ttnn.scaled_dot_product_attention_decode"
    TWIN: ClassVar = ttir.ScaledDotProductAttentionDecodeOp
