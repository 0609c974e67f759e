"""Where a tensor is stored, on any target.

Every binary is read with these types, so this module imports none of the algebra.
"""

from dataclasses import dataclass
from enum import StrEnum

from tcomp.core.dtypes import Shape

Core = tuple[int, int]
"""A core's row and column."""

LinearMap = tuple[Shape, ...]
"""For each physical axis, the coefficient of each logical index."""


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
    """One block in scalars, before it is padded to whole tiles."""
    core_ranges: tuple[tuple[Core, Core], ...] = ()
    """Rectangles of cores, each by its first and last corner. With none, the device chooses."""


@dataclass(frozen=True)
class Placement:
    """Where and how a tensor is stored. On the device, one with no shards is interleaved."""

    space: Space
    layout: Layout
    shards: Shards | None = None
    linear: LinearMap | None = None
    """From an index to a row and a column. None is the device's own way."""
    packing: str | None = None
    """The block float that the tiles are stored as, if they are."""

    @property
    def on_device(self) -> bool:
        return self.space is not Space.HOST

    def __str__(self) -> str:
        return f"{self.layout} in {self.space}" + (f", {self.shards.kind}" if self.shards else "")


ON_HOST = Placement(Space.HOST, Layout.ROW_MAJOR)


class Retained(StrEnum):
    """Why tt-mlir's runtime keeps a tensor on the device to the end of a run."""

    ARGUMENT = "argument"
    CACHED = "cached"
    SLOT = "slot"
    """A trace reads or writes it, so it is there before a run starts."""
    UNFREED = "unfreed"
