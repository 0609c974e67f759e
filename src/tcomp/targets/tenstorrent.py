"""Tenstorrent's chips, and how a tensor occupies their memory."""

import math
from dataclasses import dataclass
from enum import StrEnum

from tcomp.dtypes import DType, Shape, TensorSpec
from tcomp.errors import Error

TILE = 32
"""A tile's height and width, in elements."""

STORABLE = (DType.BF16, DType.F32, DType.I32, DType.U32, DType.U16, DType.U8)
"""The element types that device memory can hold."""

Core = tuple[int, int]
"""A core's row and column."""


class Space(StrEnum):
    HOST = "system_memory"
    DRAM = "dram"
    L1 = "l1"


class Layout(StrEnum):
    ROW_MAJOR = "row_major"
    TILE = "tile"


class Sharding(StrEnum):
    HEIGHT = "height_sharded"
    WIDTH = "width_sharded"
    BLOCK = "block_sharded"


@dataclass(frozen=True)
class Shards:
    """A tensor cut into equal blocks, one to a core."""

    kind: Sharding
    grid: Shape
    shape: Shape
    """One block, in tiles if the tensor is tiled."""
    core_ranges: tuple[tuple[Core, Core], ...]
    """Rectangles of cores, each by its first and last corner."""

    @property
    def cores(self) -> list[Core]:
        return [
            (y, x)
            for (top, left), (bottom, right) in self.core_ranges
            for y in range(top, bottom + 1)
            for x in range(left, right + 1)
        ]


@dataclass(frozen=True)
class Placement:
    """Where and how a tensor is stored. On the device, one with no shards is interleaved."""

    space: Space
    layout: Layout
    shards: Shards | None = None

    @property
    def on_device(self) -> bool:
        return self.space is not Space.HOST

    def __str__(self) -> str:
        return f"{self.layout} in {self.space}" + (f", {self.shards.kind}" if self.shards else "")


ON_HOST = Placement(Space.HOST, Layout.ROW_MAJOR)
IN_DRAM = Placement(Space.DRAM, Layout.TILE)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def matrix_shape(shape: Shape, layout: Layout) -> tuple[int, int]:
    """The tensor as the one matrix that the device sees, in tiles if it is tiled.

    Each matrix of a batch is padded to whole tiles on its own, so small last dimensions are dear:

    >>> matrix_shape((2, 3, 5), Layout.ROW_MAJOR), matrix_shape((2, 3, 5), Layout.TILE)
    ((6, 5), (2, 1))
    """
    *batch, rows, columns = (1, 1, *shape)
    if layout is Layout.TILE:
        rows, columns = -(-rows // TILE), -(-columns // TILE)
    return math.prod(batch) * rows, columns


@dataclass(frozen=True)
class Device:
    name: str
    grid: tuple[int, int]
    """Rows and columns of worker cores."""
    l1_size: int
    l1_base: int
    """The first address that programs may use; firmware sits below it."""
    l1_alignment: int
    dram_channels: int
    dram_base: int
    dram_end: int
    dram_alignment: int

    @property
    def cores(self) -> list[Core]:
        return [(y, x) for y in range(self.grid[0]) for x in range(self.grid[1])]

    @property
    def l1_capacity(self) -> int:
        """Usable bytes on one core."""
        return self.l1_size - self.l1_base

    @property
    def dram_capacity(self) -> int:
        return self.dram_channels * (self.dram_end - self.dram_base)

    def pages(self, spec: TensorSpec, placement: Placement) -> tuple[int, int]:
        """The count and the size of a tensor's pages: tiles or rows, or its shards if it has any.

        >>> WORMHOLE.pages(TensorSpec((64, 5), DType.F32), IN_DRAM)
        (2, 4096)
        >>> WORMHOLE.pages(TensorSpec((64, 5), DType.F32), Placement(Space.DRAM, Layout.ROW_MAJOR))
        (64, 32)
        """
        shards, itemsize = placement.shards, spec.dtype.itemsize
        rows, columns = shards.shape if shards else matrix_shape(spec.shape, placement.layout)
        if placement.layout is Layout.TILE:
            count, size = rows * columns, TILE * TILE * itemsize
        else:
            alignment = {Space.DRAM: self.dram_alignment, Space.L1: self.l1_alignment}
            count, size = rows, round_up(columns * itemsize, alignment.get(placement.space, 1))
        return (math.prod(shards.grid), count * size) if shards else (count, size)

    def stored_bytes(self, spec: TensorSpec, placement: Placement) -> int:
        """The memory that a tensor takes, with its padding."""
        return math.prod(self.pages(spec, placement))


# Figures: the built-in system descriptors in tt-mlir's lib/Dialect/TTCore/IR/TTCoreOpsTypes.cpp.
WORMHOLE = Device(
    name="wormhole",
    grid=(8, 8),
    l1_size=1_499_136,
    l1_base=1_024,
    l1_alignment=16,
    dram_channels=12,
    dram_base=1_024,
    dram_end=1_073_741_824,
    dram_alignment=32,
)
BLACKHOLE = Device(
    name="blackhole",
    grid=(10, 13),
    l1_size=1_572_864,
    l1_base=98_304,
    l1_alignment=16,
    dram_channels=8,
    dram_base=64,
    dram_end=4_276_383_744,
    dram_alignment=64,
)
DEVICES = {device.name: device for device in (WORMHOLE, BLACKHOLE)}


def device_named(name: str) -> Device:
    if name not in DEVICES:
        raise Error(f"unknown target {name!r}; the targets are {', '.join(DEVICES)}")
    return DEVICES[name]
