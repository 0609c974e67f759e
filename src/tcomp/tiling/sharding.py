"""A tensor's shards on a Tenstorrent grid of cores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tcomp.core.dtypes import TILE, Shape, format_shape, round_up
from tcomp.layout.tenstorrent import Storage
from tcomp.tiling import checks
from tcomp.tiling.checks import TilingError

MAX_CORES = 1024


class Sharding(NamedTuple):
    """A placement, and the grid of cores that holds its shards in row-major order."""

    placement: Storage
    cores: Shape

    @staticmethod
    def of(
        tensor_dims: Sequence[int], grid: Sequence[int], tiled: bool, strategy: str | None
    ) -> "Sharding":
        shape = tuple(checks.dims("tensor_dims", tensor_dims))
        cores = tuple(checks.dims("grid", grid))
        if len(cores) != 2 or math.prod(cores) > MAX_CORES:
            raise TilingError(
                f"a grid is rows by columns, of at most {MAX_CORES:,} cores, "
                f"but is {format_shape(cores)}"
            )
        with checks.as_tiling_error():
            if strategy is None:
                return Sharding(Storage.sharded(shape, cores, tiled=tiled), cores)
            return Sharding(Storage.by_strategy(shape, strategy, cores, tiled=tiled), cores)

    @property
    def stored(self) -> Shape:
        """The rows and columns that each core stores, padding included."""
        unit = TILE if self.placement.tiled else 1
        return tuple(round_up(size, unit) for size in self.placement.shard)

    def __str__(self) -> str:
        """
        >>> print(Sharding.of((53, 63), (3, 2), tiled=True, strategy=None))
        53x63 on 3x2 cores: shards of 18x32, stored as 1x1 tiles; 46% padding
        """
        placement = self.placement
        tiles = f", stored as {format_shape(placement.stored_shard)} tiles" * placement.tiled
        padding = 1 - math.prod(placement.shape) / (placement.banks * placement.bank_size)
        share = f"{min(max(padding, 0.01), 0.99):.0%}" if padding else "no"  # Never 0% or 100%.
        return (
            f"{format_shape(placement.shape)} on {format_shape(self.cores)} cores: "
            f"shards of {format_shape(placement.shard)}{tiles}; {share} padding"
        )
