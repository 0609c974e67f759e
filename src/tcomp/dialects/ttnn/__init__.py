"""TTNN: one op for each call into Tenstorrent's `ttnn` library.

An op that computes is defined in `dialects.ops`, under its TTIR twin, and needs a name here only
if other code names it. What the library demands of each op's operands is in `targets.ttnn`.
"""

from tcomp.dialects import ttir
from tcomp.dialects.collect import gather
from tcomp.dialects.ttnn import attributes, memory
from tcomp.dialects.ttnn.memory import *

# `ttir` gathers whole families, and so the twins too.
ACTIVATIONS = ttir.ACTIVATIONS
Activated = ttir.Activated
LastAxisNorm = ttir.LastAxisNorm

GreaterThanOp = ttir.TTNNGreaterThanOp
RemainderOp = ttir.TTNNRemainderOp
FillCacheOp = ttir.TTNNFillCacheOp
LinearOp = ttir.TTNNLinearOp
MatmulOp = ttir.TTNNMatmulOp
Conv2dOp = ttir.TTNNConv2dOp
ConvTranspose2dOp = ttir.TTNNConvTranspose2dOp
ConstantOp = ttir.TTNNConstantOp
FullOp = ttir.TTNNFullOp
TypecastOp = ttir.TTNNTypecastOp
WhereOp = ttir.TTNNWhereOp
EmbeddingOp = ttir.TTNNEmbeddingOp
PadOp = ttir.TTNNPadOp
RepeatOp = ttir.TTNNRepeatOp
ReshapeOp = ttir.TTNNReshapeOp
BatchNormInferenceOp = ttir.TTNNBatchNormInferenceOp
GroupNormOp = ttir.TTNNGroupNormOp
LayerNormOp = ttir.TTNNLayerNormOp
RMSNormOp = ttir.TTNNRMSNormOp
AvgPool2dOp = ttir.TTNNAvgPool2dOp
MaxPool2dWithIndicesOp = ttir.TTNNMaxPool2dWithIndicesOp
ArgMaxOp = ttir.TTNNArgMaxOp
SortOp = ttir.TTNNSortOp
TopKOp = ttir.TTNNTopKOp
GeluOp = ttir.TTNNGeluOp
GeluTanhOp = ttir.TTNNGeluTanhOp
NegOp = ttir.TTNNNegOp
SignOp = ttir.TTNNSignOp

ON_HOST_BECAUSE = "tcomp.host"
"""The attribute that marks an op as running on the host, and holds the reason."""

TTNN = gather("ttnn", vars(ttir), vars(memory), vars(attributes))
