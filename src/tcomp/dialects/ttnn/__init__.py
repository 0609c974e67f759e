"""TTNN: one op for each call into Tenstorrent's `ttnn` library.

An op that computes is defined in `dialects.ops`, inside its TTIR twin, and needs a name here only
if other code names it. Those that only tt-mlir writes are in this package's other files.
What the library demands of each op's operands is in `targets.ttnn`.
"""

from xdsl.ir import Operation

from tcomp.dialects import ttir
from tcomp.dialects.collect import gather
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ttnn import (
    activations,
    arithmetic,
    attributes,
    convolution,
    creation,
    memory,
    mesh,
    prepared,
    trace,
    transformer,
)
from tcomp.dialects.ttnn.memory import *

TWINS: dict[type[Operation], type[Signature]] = {
    op: op.TTNN for op in ttir.TTIR.operations if hasattr(op, "TTNN")
}

ACTIVATIONS = ttir.ACTIVATIONS
Activated = ttir.Activated
LastAxisNorm = ttir.LastAxisNorm

GreaterThanOp = ttir.GreaterThanOp.TTNN
RemainderOp = ttir.TTNNRemainderOp
FillCacheOp = ttir.FillCacheOp.TTNN
PrefillAttentionOp = ttir.PrefillAttentionOp.TTNN
LinearOp = ttir.LinearOp.TTNN
MatmulOp = ttir.MatmulOp.TTNN
Conv2dOp = ttir.Conv2dOp.TTNN
ConvTranspose2dOp = ttir.ConvTranspose2dOp.TTNN
ConstantOp = ttir.ConstantOp.TTNN
ShardedConstantOp = ttir.ShardedConstantOp.TTNN
FullOp = ttir.FullOp.TTNN
TypecastOp = ttir.TypecastOp.TTNN
WhereOp = ttir.WhereOp.TTNN
EmbeddingOp = ttir.EmbeddingOp.TTNN
PadOp = ttir.PadOp.TTNN
RepeatOp = ttir.RepeatOp.TTNN
ReshapeOp = ttir.ReshapeOp.TTNN
BatchNormInferenceOp = ttir.TTNNBatchNormInferenceOp
GroupNormOp = ttir.GroupNormOp.TTNN
LayerNormOp = ttir.LayerNormOp.TTNN
RMSNormOp = ttir.RMSNormOp.TTNN
AvgPool2dOp = ttir.AvgPool2dOp.TTNN
MaxPool2dWithIndicesOp = ttir.MaxPool2dWithIndicesOp.TTNN
ArgMaxOp = ttir.ArgMaxOp.TTNN
SortOp = ttir.SortOp.TTNN
TopKOp = ttir.TopKOp.TTNN
GeluOp = ttir.GeluOp.TTNN
GeluTanhOp = ttir.GeluTanhOp.TTNN
NegOp = ttir.NegOp.TTNN
SignOp = ttir.SignOp.TTNN

CONSTANTS = (ConstantOp, ShardedConstantOp)
"""The ops whose values a binary stores."""

ON_HOST_BECAUSE = "tcomp.host"
"""The attribute that marks an op as running on the host, and holds the reason."""

TTNN = gather(
    "ttnn",
    {op.name: op for op in TWINS.values()},
    *map(vars, (activations, arithmetic, convolution, creation, mesh, prepared, transformer)),
    *map(vars, (ttir, attributes, memory, trace)),
)
