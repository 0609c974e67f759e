"""A change of layout, as the reads that each destination core makes over the NoC."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tcomp.core.dtypes import TILE, Array, format_shape, round_up
from tcomp.core.errors import Error, plural
from tcomp.layout.access import Access, Copy
from tcomp.layout.execution import move
from tcomp.layout.planner import direct_copies
from tcomp.layout.tenstorrent import Storage

MAX_READS = 2**16
"""For one change of storage. A nest of loops counts once, however many trips it makes."""


class Read(NamedTuple):
    """A loop nest of contiguous reads from one bank into another. Offsets are within the banks."""

    source_bank: int
    destination_bank: int
    copy: Copy

    @property
    def bursts(self) -> int:
        """How many reads the loops make. Each moves `copy.run` elements."""
        return self.copy.source.count // self.copy.run


def plan_reads(source: Storage, destination: Storage, *, carry_padding: bool = False) -> list[Read]:
    """The reads that move a tensor between any two storages, sorted by destination bank.

    From one core to 2x2, each core reads its two tiles at once:

    >>> whole, split = (Storage.sharded((64, 128), grid, tiled=True) for grid in [(1, 1), (2, 2)])
    >>> [(read.copy.source.offset, read.bursts, read.copy.run) for read in plan_reads(whole, split)]
    [(0, 1, 2048), (2048, 1, 2048), (4096, 1, 2048), (6144, 1, 2048)]

    With `carry_padding`, a tile that is the same on both sides moves whole even if part of it is
    padding. That takes fewer reads, but overwrites the destination's padding with the source's.
    """
    shape = source.shape
    if carry_padding and _share_tiles(source, destination):
        source, destination = _as_whole_tiles(source), _as_whole_tiles(destination)
    # With a gap after each bank, no loop inside a bank can merge with a loop over banks.
    pitch = 2 * max(source.bank_size, destination.bank_size)
    copies, count = [], 0
    for copy in direct_copies(source.layout(pitch), destination.layout(pitch)):
        copies.append(copy)
        count += math.prod(size for size, *strides in copy.loops if max(strides) >= pitch)
        if count > MAX_READS:
            raise Error(
                f"moving {format_shape(shape)} from shards of {format_shape(source.shard)} to "
                f"shards of {format_shape(destination.shard)} takes more than {MAX_READS:,} reads, "
                "which is the limit; use shards of whole tiles, or go by way of the host"
            )
    routes: defaultdict[tuple[int, int], list[Copy]] = defaultdict(list)
    for copy in copies:
        for read in _split_by_bank(copy, pitch):
            routes[read.destination_bank, read.source_bank].append(read.copy)
    return [
        Read(source_bank, destination_bank, copy)
        for (destination_bank, source_bank), route in sorted(routes.items())
        for copy in _join_runs(route)
    ]


def execute_reads(
    reads: Iterable[Read], source: Sequence[Array] | Array, destination: Sequence[Array] | Array
) -> None:
    """Run `reads` between two memories, each indexed by bank."""
    for read in reads:
        move(read.copy, _bank(source, read.source_bank), _bank(destination, read.destination_bank))


def _bank(memory: Sequence[Array] | Array, number: int) -> Array:
    if not 0 <= number < len(memory):
        raise Error(f"a read names bank {number}, but its memory has {plural(len(memory), 'bank')}")
    return memory[number]


def _share_tiles(source: Storage, destination: Storage) -> bool:
    """Whether both cut the same physical space into the same tiles."""
    return (source.shape, source.linear) == (destination.shape, destination.linear) and all(
        side.tiled and (side.shard[axis] % TILE == 0 or side.shard[axis] >= side.extent[axis])
        for side in (source, destination)
        for axis in (-2, -1)
    )


def _as_whole_tiles(storage: Storage) -> Storage:
    """The same storage, seen as a tensor that fills every tile it touches."""
    shape, shard = (
        (*sizes[:-2], *(round_up(size, TILE) for size in sizes[-2:]))
        for sizes in (storage.extent, storage.shard)
    )
    axes = range(len(shape))
    identity = tuple(tuple(int(row == column) for column in axes) for row in axes)
    return replace(storage, shape=shape, linear=identity, shard=shard)


def _split_by_bank(copy: Copy, pitch: int) -> Iterator[Read]:
    """Unroll the loops that step from bank to bank, and keep the others."""
    inside = Copy.of(0, 0, [loop for loop in copy.loops if max(loop[1:]) < pitch])
    across = [loop for loop in copy.loops if max(loop[1:]) >= pitch]
    sources = Access.of(copy.source.offset, [(size, stride) for size, stride, _ in across])
    targets = Access.of(copy.destination.offset, [(size, stride) for size, _, stride in across])
    for source, target in zip(sources, targets, strict=True):
        local = Copy(
            inside.source.shifted(source % pitch), inside.destination.shifted(target % pitch)
        )
        yield Read(source // pitch, target // pitch, local)


def _join_runs(copies: list[Copy]) -> list[Copy]:
    """Merge copies whose runs continue one another on both sides, under the same outer loops."""
    joined: list[Copy] = []
    by_end: dict[tuple[object, ...], int] = {}
    for copy in sorted(copies, key=lambda copy: copy.destination.offset):
        run, outer = copy.run, copy.repeats
        source, target = copy.source.offset, copy.destination.offset
        place = by_end.pop((source, target, *outer), len(joined))
        if place == len(joined):
            joined.append(copy)
        else:
            first = joined[place]
            starts = first.source.offset, first.destination.offset
            joined[place] = Copy.of(*starts, [*outer, (source + run - starts[0], 1, 1)])
        by_end[source + run, target + run, *outer] = place
    return joined
