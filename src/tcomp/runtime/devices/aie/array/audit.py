"""Checking, with no data, that an array has the descriptors, channels and memory for a design."""

from collections import Counter, defaultdict
from dataclasses import replace

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.core.errors import Error, Location, byte_size, located, plural
from tcomp.layout.access import Access
from tcomp.runtime.devices.aie.array.design import Design, End, Fifo, Tile, Transfer
from tcomp.runtime.devices.aie.memory import MEMORIES, allocation, no_usage
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.aie import CORE, MAX_REPEATS, SHIM, Npu

MAX_TRANSFER_BYTES = 2**30
"""In one iteration of a descriptor. This limit is the simulator's, not the hardware's."""

# The compiler stops at 63, which every source allows. mlir-aie takes 64, and designs use that.
_SHIM_LIMITS = replace(SHIM.limits, max_iterations=64)


def audit(design: Design, npu: Npu) -> Usage:
    """Raises `Error` for every lack but that of memory, which the result tells of."""
    _audit_places(design, npu)
    _audit_channels(design)
    usage = _memory(design)
    for transfer in design.transfers:
        with located(transfer.location):
            _audit_transfer(transfer, design.arguments[transfer.argument])
        usage.descriptors += 1
        usage.transferred += transfer.walk.count * transfer.dtype.itemsize
    return usage


def _audit_places(design: Design, npu: Npu) -> None:
    used = [(end.tile, fifo.location) for fifo in design.fifos.values() for end in fifo.ends]
    used += [(core.tile, core.location) for core in design.cores]
    used += [(buffer.tile, buffer.location) for buffer in design.buffers.values()]
    for tile, location in used:
        if tile.column not in range(npu.columns) or tile.row not in range(CORE.rows.stop):
            raise Error(f"{npu.name} has no tile ({tile.column}, {tile.row})", location)
    for core in design.cores:
        for buffer in (design.buffers[number] for number in core.buffers):
            if not core.tile.reaches(buffer.tile):
                raise Error(
                    f"{core.tile} cannot use a buffer on {buffer.tile}: a core reaches its own "
                    "memory, and that of the cores north, south and west of it",
                    core.location,
                )


def _audit_channels(design: Design) -> None:
    """Each end of a FIFO takes a DMA channel, and a descriptor for each object of its pool."""
    channels: dict[tuple[Tile, str], list[str]] = defaultdict(list)
    descriptors = Counter[Tile]()
    for fifo in (fifo for fifo in design.fifos.values() if not fifo.shared):
        with located(fifo.location):
            if not 0 < fifo.repeats <= MAX_REPEATS:
                raise Error(f"a repeat_count of {fifo.repeats} exceeds the limit of {MAX_REPEATS}")
            for number, end in enumerate(fifo.ends):
                tile, kind, direction = end.tile, end.tile.kind, "input" if number else "output"
                (users := channels[tile, direction]).append(f"@{fifo.name}")
                if len(users) > kind.channels:
                    raise Error(
                        f"{tile} has {kind.channels} {direction} channels, but needs one for each "
                        f"of {', '.join(users)}"
                    )
                descriptors[tile] += end.pool.depth if end.pool else 0
                if descriptors[tile] > kind.descriptors:
                    raise Error(
                        f"{tile} has {kind.descriptors} descriptors, but with @{fifo.name} it "
                        f"needs {descriptors[tile]}: one for each object at each end of a FIFO"
                    )
                _audit_walk(fifo, end)


def _audit_walk(fifo: Fifo, end: End) -> None:
    if end.pool is None:
        return
    walk, dtype = end.walk, fifo.spec.dtype
    if not end.part or not 0 <= end.part.start < end.part.stop <= end.pool.spec.nbytes:
        raise Error(f"@{fifo.name}'s part of a link lies outside the {end.pool.spec} it is in")
    if walk and (walk.count * dtype.itemsize != len(end.part) or walk.end > walk.count):
        raise Error(
            f"@{fifo.name}'s dimensions on {end.tile} must make one visit for each of "
            f"{plural(len(end.part) // dtype.itemsize, 'element')} and stay among them, but they "
            f"make {walk.count:,} and reach element {walk.end - 1:,}"
        )
    limits = end.tile.kind.limits
    problem = limits.violation(Access(end.part.start, (len(end.part),), (1,)), DType.I8)
    if problem := (walk and limits.violation(walk, dtype)) or problem:
        raise Error(f"no descriptor of {end.tile} can move @{fifo.name}'s {fifo.spec}: {problem}")


def _audit_transfer(transfer: Transfer, buffer: TensorSpec) -> None:
    walk, shim = transfer.walk, transfer.fifo.shim
    if transfer.descriptor not in range(SHIM.descriptors):
        raise Error(
            f"{shim} has descriptors 0 to {SHIM.descriptors - 1}, "
            f"but this transfer has id {transfer.descriptor}"
        )
    if walk.end > buffer.size:
        raise Error(f"the transfer reaches element {walk.end - 1:,}, but its buffer is {buffer}")
    again, *addressed = walk.dims
    once = Access.of(walk.offset, addressed)
    if (run := once.coalesced()).strides == (1,):  # As mlir-aie does: a run needs no dimensions.
        addressed = [(1, 0), (1, 0), *run.dims]
    if problem := _SHIM_LIMITS.violation(Access.of(walk.offset, [again, *addressed]), buffer.dtype):
        raise Error(f"no descriptor of {shim} can move {buffer.dtype} at {walk}: {problem}")
    if (moved := once.count * buffer.dtype.itemsize) > MAX_TRANSFER_BYTES:
        raise Error(
            f"a descriptor moves {byte_size(moved)} in one iteration, "
            f"and the simulator's limit is {byte_size(MAX_TRANSFER_BYTES)}"
        )


def _memory(design: Design) -> Usage:
    held: dict[Tile, list[Allocation]] = defaultdict(list)

    def hold(tile: Tile, spec: TensorSpec, location: Location) -> None:
        held[tile].append(allocation(tile.kind, spec, location))

    for pool in design.pools:
        hold(pool.tile, pool.spec._replace(shape=(pool.depth, *pool.spec.shape)), pool.location)
    for buffer in design.buffers.values():
        hold(buffer.tile, buffer.spec, buffer.location)
    for core in design.cores:
        hold(core.tile, TensorSpec((core.stack_bytes,), DType.I8), core.location)
        for op in core.body.walk():
            if op.name in ("memref.alloc", "memref.alloca"):
                hold(core.tile, core.body.tensors[op.results[0]].spec, op.location)

    usage = no_usage()
    for tile, live in held.items():
        largest = max(live, key=lambda each: each.stored_bytes)
        usage.peaks[MEMORIES[tile.kind.name]].note(live, largest.location)
    return usage
