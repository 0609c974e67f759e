"""TTNN: one op for each call into Tenstorrent's `ttnn` library.

An op that computes is defined in `dialects.ops`, under its TTIR twin, and needs a name here only
if other code names it. What the library demands of each op's operands is in `targets.ttnn`.
"""

from xdsl.ir import Dialect

from tcomp.dialects import ttir
from tcomp.dialects.collect import ops_named
from tcomp.dialects.ops import (
    binary,
    cache,
    contraction,
    convolution,
    creation,
    elementwise,
    indexing,
    movement,
    normalization,
    pooling,
    reduction,
    sorting,
    unary,
)
from tcomp.dialects.ops.attributes import DeviceType, ShapeAttr
from tcomp.dialects.ttnn import memory
from tcomp.dialects.ttnn.attributes import BufferTypeAttr, LayoutAttr
from tcomp.dialects.ttnn.memory import *

ACTIVATIONS = contraction.ACTIVATIONS
Activated = contraction.Activated
LastAxisNorm = normalization.LastAxisNorm

GreaterThanOp = binary.TTNNGreaterThanOp
RemainderOp = binary.TTNNRemainderOp
FillCacheOp = cache.TTNNFillCacheOp
LinearOp = contraction.TTNNLinearOp
MatmulOp = contraction.TTNNMatmulOp
Conv2dOp = convolution.TTNNConv2dOp
ConvTranspose2dOp = convolution.TTNNConvTranspose2dOp
ConstantOp = creation.TTNNConstantOp
FullOp = creation.TTNNFullOp
TypecastOp = elementwise.TTNNTypecastOp
WhereOp = elementwise.TTNNWhereOp
EmbeddingOp = indexing.TTNNEmbeddingOp
PadOp = movement.TTNNPadOp
RepeatOp = movement.TTNNRepeatOp
ReshapeOp = movement.TTNNReshapeOp
BatchNormInferenceOp = normalization.TTNNBatchNormInferenceOp
GroupNormOp = normalization.TTNNGroupNormOp
LayerNormOp = normalization.TTNNLayerNormOp
RMSNormOp = normalization.TTNNRMSNormOp
AvgPool2dOp = pooling.TTNNAvgPool2dOp
MaxPool2dWithIndicesOp = pooling.TTNNMaxPool2dWithIndicesOp
ArgMaxOp = reduction.TTNNArgMaxOp
SortOp = sorting.TTNNSortOp
TopKOp = sorting.TTNNTopKOp
GeluOp = unary.TTNNGeluOp
GeluTanhOp = unary.TTNNGeluTanhOp
NegOp = unary.TTNNNegOp
SignOp = unary.TTNNSignOp

ON_HOST_BECAUSE = "tcomp.host"
"""The attribute that marks an op as running on the host, and holds the reason."""

TTNN = Dialect(
    "ttnn",
    # `ttir` gathers whole families, and so the twins too.
    ops_named("ttnn", vars(ttir)) + ops_named("ttnn", vars(memory)),
    [BufferTypeAttr, DeviceType, LayoutAttr, ShapeAttr],
)
