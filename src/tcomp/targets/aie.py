"""AMD's AI Engine arrays in Ryzen AI NPUs.

The figures come from these sources. None was measured on hardware.

- [model] Xilinx/mlir-aie, `include/aie/Dialect/AIE/IR/AIETargetModel.h`.
- [verifier] Xilinx/mlir-aie, `verifyStridesWraps` in `lib/Dialect/AIEX/IR/AIEXDialect.cpp`.
- [driver] Xilinx/aie-rt, `driver/src/global/xaiemlgbl_reginit.c` and `xaiemlgbl_params.h`.

mlir-aie uses one set of DMA limits for both generations. [driver] describes npu1's only, so for
npu2 the figures that rest on it alone are assumed.
"""

from dataclasses import dataclass

from tcomp.core.errors import Error
from tcomp.layout.descriptors import DescriptorLimits

QUEUE_DEPTH = 4  # [driver]
"""The transfers that wait on a channel, beside the one that it runs."""
MAX_REPEATS = 256  # [verifier]
"""Of one entry in a channel's queue."""
STACK_BYTES = 1024
"""What mlir-aie sets aside in a core's memory by default."""
HOST_BYTES = 2**35
"""What a program may hold in the host's memory. This is the simulator's limit, not hardware's."""


@dataclass(frozen=True)
class TileKind:
    """What every tile of one kind has."""

    name: str
    rows: range
    memory_bytes: int
    descriptors: int
    channels: int
    """DMA channels in each direction."""
    limits: DescriptorLimits


SHIM = TileKind(
    "shim",
    rows=range(1),  # [model]
    memory_bytes=0,  # It reads and writes the host's memory.
    descriptors=16,  # [model]
    channels=2,  # [driver]
    limits=DescriptorLimits(
        max_sizes=(2**32 - 1, 1023, 1023),  # [verifier]; only the length bounds the outermost.
        max_stride=2**20,  # [verifier]
        max_length=2**32 - 1,  # [driver]
        max_iterations=63,  # [driver]; [verifier] allows 64, and 63 satisfies both.
    ),
)

# These two have an iteration field as well, but an object FIFO's dimensions cannot name it. Their
# outermost size has no field, and is held to the limit of the others to stay on the safe side.
MEM = TileKind(
    "mem",
    rows=range(1, 2),  # [model]
    memory_bytes=512 * 1024,  # [model]
    descriptors=48,  # [model]
    channels=6,  # [driver]
    limits=DescriptorLimits(
        max_sizes=(1023,) * 4,  # Four dimensions: [driver]. Ten bits: [verifier].
        max_stride=2**17,  # [verifier]
        max_length=2**17 - 1,  # [driver]
    ),
)
CORE = TileKind(
    "core",
    rows=range(2, 6),  # [model]
    memory_bytes=64 * 1024,  # [model]
    descriptors=16,  # [model]
    channels=2,  # [driver]
    limits=DescriptorLimits(
        max_sizes=(255,) * 3,  # Three dimensions: [driver]. Eight bits: [verifier].
        max_stride=2**13,  # [verifier]
        max_length=2**14 - 1,  # [driver]
    ),
)


@dataclass(frozen=True)
class Npu:
    """An array of columns, each with a shim, a memory tile and four cores."""

    name: str
    columns: int
    kinds: tuple[TileKind, ...] = (SHIM, MEM, CORE)

    def tile(self, name: str) -> TileKind:
        for kind in self.kinds:
            if kind.name == name:
                return kind
        names = ", ".join(kind.name for kind in self.kinds)
        raise Error(f"{self.name} has no tile called {name!r}; its tiles are {names}")

    def holding(self, space: int) -> TileKind:
        """The tile whose DMA walks over a memref in one of iree-amd-aie's memory spaces."""
        if space not in range(len(self.kinds)):
            raise Error(f"memory spaces are 0 (host), 1 (memory tile) and 2 (core), got {space}")
        return self.kinds[space]


NPUS = {
    "npu1": Npu("npu1", columns=4),  # [model]; a fifth column has no shim DMA.
    "npu2": Npu("npu2", columns=8),  # [model]
}


def npu(name: str) -> Npu:
    if name not in NPUS:
        raise Error(f"there is no AIE target {name!r}; the targets are {', '.join(NPUS)}")
    return NPUS[name]
