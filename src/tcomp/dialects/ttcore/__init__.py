"""ttcore: what tt-mlir's dialects share.

Its other attributes (`meshes`, `shard_status`, `system_desc`, ...) describe a deployment and not
the computation; they are carried along as text.
"""

from xdsl.ir import Dialect

from tcomp.dialects.ops.attributes import ReduceTypeAttr
from tcomp.dialects.ttcore import attributes, layout, ops
from tcomp.dialects.ttcore.attributes import *
from tcomp.dialects.ttcore.ops import *

TTCore = Dialect(
    "ttcore",
    [ops.DeviceModuleOp, ops.DeviceOp, ops.LoadCachedOp],
    [
        attributes.ArgumentTypeAttr,
        ReduceTypeAttr,
        attributes.TileType,
        layout.MemorySpaceAttr,
        layout.MetalLayoutAttr,
        layout.OldLayoutAttr,
    ],
)
