"""An NPU's three memories, as a summary names them."""

from tcomp.binary.model import TensorType
from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Location
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.aie import CORE, HOST_BYTES, MEM, SHIM, TileKind

MEMORIES = {SHIM.name: "dram", MEM.name: "l2", CORE.name: "l1"}


def no_usage() -> Usage:
    return Usage.of(dram=HOST_BYTES, l2=MEM.memory_bytes, l1=CORE.memory_bytes)


def allocation(kind: TileKind, spec: TensorSpec, location: Location) -> Allocation:
    placement = Placement(Space.DRAM if kind is SHIM else Space.L1, Layout.ROW_MAJOR)
    return Allocation(TensorType(spec, placement), spec.nbytes, location)
