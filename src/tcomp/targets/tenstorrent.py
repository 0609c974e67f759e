"""Tenstorrent's chips, and how a tensor occupies their memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from tcomp.core.blockfloat import tile_bytes
from tcomp.core.dtypes import TILE, DType, Shape, TensorSpec, format_shape, round_up
from tcomp.core.errors import Error
from tcomp.layout.placement import Core, Layout, Placement, Sharding, Space

if TYPE_CHECKING:
    from tcomp.layout.tenstorrent import Storage

STORABLE = (DType.BF16, DType.F32, DType.I32, DType.U32, DType.U16, DType.U8)
"""The element types that device memory can hold."""

IN_DRAM = Placement(Space.DRAM, Layout.TILE)

# Whoever opens a device chooses how much of L1 is L1-small. So that a program fits under either
# choice, L1 loses the larger, and L1-small holds the smaller.
SCRIPT_L1_SMALL = 32 * 1024
"""The choice of our scripts."""
RUNTIME_L1_SMALL = 64 * 1024
"""The choice of tt-mlir's runtime, in its include/Constants.h."""


def matrix_shape(shape: Shape, layout: Layout) -> Shape:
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
    """One chip, as a program finds it."""

    name: str
    chip: str
    """The architecture: wormhole or blackhole."""
    grid: tuple[int, int]
    """Rows and columns of worker cores, less those that are harvested or that dispatch."""
    l1_size: int
    l1_base: int
    """The first address that programs may use; firmware sits below it."""
    l1_small: int
    """The bytes at the top of L1 that a runtime may set aside for tables, such as a halo's."""
    l1_alignment: int
    dram_channels: int
    dram_base: int
    dram_end: int
    dram_alignment: int
    counts_kernels: bool = True
    """Whether their L1 is part of a verdict. The first release had no regard to it."""

    @property
    def cores(self) -> list[Core]:
        return [(y, x) for y in range(self.grid[0]) for x in range(self.grid[1])]

    @property
    def l1_end(self) -> int:
        return self.l1_size - self.l1_small

    @property
    def l1_capacity(self) -> int:
        """The bytes on one core for tensors and circular buffers."""
        return self.l1_end - self.l1_base

    @property
    def l1_small_capacity(self) -> int:
        """The bytes of L1-small on one core that every runtime grants."""
        return min(self.l1_small, SCRIPT_L1_SMALL)

    @property
    def dram_capacity(self) -> int:
        return self.dram_channels * (self.dram_end - self.dram_base)

    def alignment(self, space: Space) -> int:
        return {Space.DRAM: self.dram_alignment, Space.L1: self.l1_alignment}.get(space, 1)

    def base(self, space: Space) -> int:
        return self.l1_base if space is Space.L1 else self.dram_base

    def banks(self, placement: Placement) -> Sequence[int]:
        """The DRAM channels or the cores, numbered row by row, that hold a tensor's parts.

        >>> from tcomp.layout.placement import Shards
        >>> WORMHOLE.banks(Placement(Space.L1, Layout.TILE, Shards(Sharding.BLOCK, (2, 2), (1, 1))))
        [0, 1, 8, 9]
        """
        shards, (rows, columns) = placement.shards, self.grid
        in_dram = placement.space is Space.DRAM
        available = self.dram_channels if in_dram else rows * columns
        if shards is None:
            return range(available if placement.on_device else 1)
        count, has = math.prod(shards.grid), f"{self.name} has"
        has += f" {available} DRAM channels" if in_dram else f" {rows}x{columns} cores"
        in_order = in_dram or not (shards.core_ranges or shards.kind is Sharding.BLOCK)
        corner = (math.prod(shards.grid[:-1]) - 1, shards.grid[-1] - 1)
        ranges = () if in_order else shards.core_ranges or (((0, 0), corner),)
        for _, (bottom, right) in ranges:
            if bottom >= rows or right >= columns:
                raise Error(
                    f"a grid of {format_shape(shards.grid)} shards reaches the core in row "
                    f"{bottom}, column {right}, and {has}"
                )
        named = [
            y * columns + x
            for (top, left), (bottom, right) in ranges
            for y in range(top, bottom + 1)
            for x in range(left, right + 1)
        ]
        banks: Sequence[int] = range(available) if in_order else list(dict.fromkeys(named))
        if count > len(banks):
            limit = has if in_order else f"its core ranges hold {len(banks)}"
            raise Error(f"a grid of {format_shape(shards.grid)} is {count} shards, and {limit}")
        return banks[:count]

    def nodes(self, placement: Placement) -> list[tuple[int, ...]]:
        """Those banks as the NoC names them: a core's row and column, or a channel's number."""
        in_l1 = placement.space is Space.L1
        return [divmod(bank, self.grid[1]) if in_l1 else (bank,) for bank in self.banks(placement)]

    @lru_cache(maxsize=4096)  # noqa: B019  Devices live as long as the process.
    def storage(self, spec: TensorSpec, placement: Placement) -> "Storage":
        """Where in its banks each element of a tensor is."""
        # Most runs never need the algebra, and it slows their start.
        from tcomp.layout.tenstorrent import Storage, collapse

        tiled, shards = placement.layout is Layout.TILE, placement.shards
        linear = placement.linear or collapse(spec.shape, pad_to=TILE if tiled else 1)
        if shards:
            return Storage(spec.shape, linear, shards.grid, shards.shape, tiled)
        align = max(self.alignment(placement.space) // spec.dtype.itemsize, 1)
        return Storage.interleaved(
            spec.shape, len(self.banks(placement)), tiled=tiled, linear=linear, align=align
        )

    def pages(self, spec: TensorSpec, placement: Placement) -> tuple[int, int]:
        """The count and the size of a tensor's pages: tiles or rows, or its shards if it has any.

        >>> WORMHOLE.pages(TensorSpec((64, 5), DType.F32), IN_DRAM)
        (2, 4096)
        >>> WORMHOLE.pages(TensorSpec((64, 5), DType.F32), Placement(Space.DRAM, Layout.ROW_MAJOR))
        (64, 32)
        """
        itemsize, alignment = spec.dtype.itemsize, self.alignment(placement.space)
        shape = matrix_shape(spec.shape, placement.layout)
        if placement.shards or placement.linear:
            shape = self.storage(spec, placement).stored_shard
        if placement.layout is Layout.TILE:
            tile = tile_bytes(placement.packing) if placement.packing else TILE * TILE * itemsize
            count, size = math.prod(shape), tile
        else:
            count, size = math.prod(shape[:-1]), shape[-1] * itemsize
        if placement.shards:
            count, size = math.prod(placement.shards.grid), count * size
        return count, round_up(size, alignment)

    def bank_bytes(self, spec: TensorSpec, placement: Placement) -> int:
        """What a tensor reserves in each of its banks: the same range in all."""
        count, size = self.pages(spec, placement)
        return -(-count // len(self.banks(placement))) * size

    def stored_bytes(self, spec: TensorSpec, placement: Placement) -> int:
        """The memory that a tensor takes, with its padding."""
        return math.prod(self.pages(spec, placement))


# The grid is that of an n150 in tt-metal's core_descriptors/wormhole_b0_80_arch.yaml. Firmware
# varies, so the addresses are the tightest in tt-mlir's recorded descriptors of such chips.
WORMHOLE = Device(
    name="wormhole",
    chip="wormhole",
    grid=(8, 8),
    l1_size=1_499_136,
    l1_base=104_224,
    l1_small=RUNTIME_L1_SMALL,
    l1_alignment=16,
    dram_channels=12,
    dram_base=1_920_032,
    dram_end=1_073_104_608,
    dram_alignment=32,
)
# What ttnn 0.81.1 reports of its mock P150. The top of DRAM is what tt-mlir keeps for kernels.
BLACKHOLE = Device(
    name="blackhole",
    chip="blackhole",
    grid=(10, 11),
    l1_size=1_572_864,
    l1_base=111_744,
    l1_small=RUNTIME_L1_SMALL,
    l1_alignment=16,
    dram_channels=8,
    dram_base=1_048_704,
    dram_end=4_275_530_880,
    dram_alignment=64,
)
_CARDS = (
    replace(WORMHOLE, name="n150"),
    # The mock of a P100 differs by one harvested channel, so the others hold 8/7 of the kernels.
    replace(BLACKHOLE, name="p100", dram_channels=7, dram_end=4_275_150_976),
    replace(BLACKHOLE, name="p150"),
    # The chips of larger systems. A Galaxy's have more cores, which we have no descriptor for.
    *(replace(WORMHOLE, name=name) for name in ("n300", "t3000", "galaxy")),
    replace(BLACKHOLE, name="p300"),
)
DEVICES = {device.name: device for device in (WORMHOLE, BLACKHOLE, *_CARDS)}


def device_named(name: str) -> Device:
    if name not in DEVICES:
        raise Error(f"unknown device {name!r}; the devices are {', '.join(DEVICES)}")
    return DEVICES[name]
