"""What it takes for a chip's cores to read and write tensors."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tcomp.core.dtypes import TILE, ceil_div
from tcomp.layout.placement import Layout, Space
from tcomp.runtime.estimate.cost import Cost, overlapped
from tcomp.targets import rates
from tcomp.targets.tenstorrent import Device, matrix_shape
from tcomp.targets.ttnn.l1.launch import Launch, Typed

Rule = Callable[[Launch], Cost]


class Flow(NamedTuple):
    """Pages that pass between a tensor's memory and the cores that work on them."""

    space: Space
    pages: float
    bytes: float

    def times(self, share: float) -> "Flow":
        return Flow(self.space, self.pages * share, self.bytes * share)


def flow(device: Device, tensor: Typed) -> Flow:
    """All of a tensor, in tiles or in rows."""
    spec, placement = tensor
    rows, columns = matrix_shape(spec.shape, placement.layout)
    pages = rows * columns if placement.layout is Layout.TILE else rows
    return Flow(placement.space, pages, device.stored_bytes(*tensor))


def flows(op: Launch, tensors: Sequence[Typed | None]) -> list[Flow]:
    """Shards in L1 have none: they are worked on where they lie."""
    return [flow(op.device, tensor) for tensor in tensors if tensor and not is_local(tensor)]


def is_local(tensor: Typed) -> bool:
    return tensor[1].space is Space.L1 and tensor[1].shards is not None


def tile_count(tensor: Typed) -> int:
    """Rows are packed into tiles with no padding between matrices."""
    spec, placement = tensor
    if placement.layout is Layout.TILE:
        return math.prod(matrix_shape(spec.shape, Layout.TILE))
    return ceil_div(spec.size, TILE * TILE)


def cores_for(op: Launch, pieces: float) -> int:
    """Those that hold its shards, or else as many as it has pieces of work for."""
    held = [math.prod(t[1].shards.grid) for t in op.tensors() if t[1].shards and is_local(t)]
    return min(held or [math.prod(op.device.grid), max(math.ceil(pieces), 1)])


def seconds_of(op: Launch, cycles: float) -> float:
    return cycles / rates.rates_of(op.device).clock


def noc_seconds(op: Launch, size: float, share: float = 1.0) -> float:
    """For one core to send or receive so many bytes."""
    return seconds_of(op, size / (rates.rates_of(op.device).noc * share))


def dram_seconds(op: Launch, size: float, is_near: bool = False) -> float:
    share = rates.SHARDED_DRAM_SHARE if is_near else rates.DRAM_SHARE
    return size / (rates.rates_of(op.device).dram_channel * op.device.dram_channels * share)


def streamed(
    op: Launch,
    doubt: float,
    cores: int,
    *,
    cycles: float = 0.0,
    page_cycles: float | None = None,
    reads: Sequence[Flow] | None = None,
    writes: Sequence[Flow] | None = None,
    computes: bool = True,
) -> Cost:
    """Each core reads pages, works for `cycles` and writes pages, on a processor for each job.

    Unless told otherwise it reads and writes all its tensors, and waits for a page of each in turn.
    """
    reads = flows(op, op.operands) if reads is None else reads
    writes = flows(op, op.results) if writes is None else writes
    size = sum(each.bytes for each in (*reads, *writes) if each.space is Space.DRAM)
    compute, dram = seconds_of(op, cycles), dram_seconds(op, size)
    sides = (reads, rates.READING_SHARE), (writes, rates.WRITING_SHARE)
    for side, share in (each for each in sides if each[0]):
        waits = math.ceil(max(each.pages for each in side) / cores) * (
            page_cycles or rates.ROUND_TRIP_CYCLES
        )
        moved = sum(each.bytes for each in side) / cores
        seconds = seconds_of(op, waits) + noc_seconds(op, moved, share)
        if any(each.space is Space.DRAM for each in side):
            dram = max(dram, seconds)
        else:
            compute = max(compute, seconds)
    overhead = rates.rates_of(op.device).start if computes else rates.LAUNCH
    return overlapped(doubt, overhead, compute, dram)
