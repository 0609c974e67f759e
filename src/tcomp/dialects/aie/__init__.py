"""mlir-aie's `aie` and `aiex` dialects, at the level of object FIFOs.

The verifiers here check that a design makes sense. Whether the hardware has the descriptors,
channels and memory for it is checked when its binary is loaded.
"""

from xdsl.ir import Dialect

from tcomp.dialects.aie.device import BufferOp, CoreOp, DeviceOp, EndOp, TileOp
from tcomp.dialects.aie.fifos import (
    AcquireOp,
    LinkOp,
    ObjectFifoOp,
    ObjectFifoType,
    Port,
    ReleaseOp,
    SubviewAccessOp,
    SubviewType,
)
from tcomp.dialects.aie.sequence import (
    DmaMemcpyNdOp,
    DmaWaitOp,
    LaunchOp,
    OldRuntimeSequenceOp,
    RuntimeSequenceOp,
)
from tcomp.dialects.collect import ops_named

__all__ = [
    "AIE",
    "AIEX",
    "AcquireOp",
    "BufferOp",
    "CoreOp",
    "DeviceOp",
    "DmaMemcpyNdOp",
    "DmaWaitOp",
    "EndOp",
    "LaunchOp",
    "LinkOp",
    "ObjectFifoOp",
    "OldRuntimeSequenceOp",
    "Port",
    "ReleaseOp",
    "RuntimeSequenceOp",
    "SubviewAccessOp",
    "SubviewType",
    "TileOp",
]

AIE = Dialect("aie", ops_named("aie", globals()), [ObjectFifoType, SubviewType])
AIEX = Dialect("aiex", ops_named("aiex", globals()))
