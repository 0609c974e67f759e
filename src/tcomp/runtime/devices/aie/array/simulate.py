"""One run of a design: its pools, a process for each core and DMA, and the host's sequence."""

from collections.abc import Mapping, Sequence

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.runtime.devices.aie.array import processes
from tcomp.runtime.devices.aie.array.cores import CoreProgram
from tcomp.runtime.devices.aie.array.design import Core, Design, Fifo, Pool, Tile, Transfer, Wait
from tcomp.runtime.devices.aie.array.processes import Blocked, Port, Process, Steps
from tcomp.runtime.devices.aie.array.streams import Channel, ShimChannel, TileChannel, stream
from tcomp.targets.aie import QUEUE_DEPTH

_POISON = 0xFF
"""What an object holds before it is written: NaN as any float, and -1 as any integer."""


class Simulator:
    """For a design that has passed its audit. Runs share nothing that they write."""

    def __init__(self, design: Design) -> None:
        self.design = design
        bodies = {id(core.body): core.body for core in design.cores}
        programs = {key: CoreProgram(body) for key, body in bodies.items()}
        self._programs = [programs[id(core.body)] for core in design.cores]

    def run(self, buffers: Sequence[Array]) -> None:
        """`buffers` are the sequence's arguments, contiguous, and are changed in place."""
        array = _Array(self.design, buffers)
        for core, program in zip(self.design.cores, self._programs, strict=True):
            array.add_core(core, program)
        with np.errstate(all="ignore"):
            processes.run(array.host)


class _Array:
    def __init__(self, design: Design, arguments: Sequence[Array]) -> None:
        self._arguments = [array.reshape(-1).view(f"u{array.itemsize}") for array in arguments]
        self._buffers = {}
        for number, buffer in design.buffers.items():
            self._buffers[number] = np.zeros(buffer.spec.shape, buffer.spec.dtype.numpy)
            if buffer.initial is not None:
                self._buffers[number][...] = buffer.initial
        self._objects = {
            pool: list(np.full((pool.depth, pool.spec.nbytes), _POISON, np.uint8))
            for pool in design.pools
        }
        self._ports: dict[tuple[Pool, bool], list[Port]] = {}
        self._shims: dict[Fifo, ShimChannel] = {}
        self.host = Process("the host", _sequence(design.sequence, self._shims), talks_to_host=True)
        for fifo in design.fifos.values():
            if not fifo.shared:
                self._add_dma(fifo)

    def _port(self, fifo: Fifo, pool: Pool, writes: bool, process: Process) -> Port:
        peers = self._ports.setdefault((pool, not writes), [])
        port = Port(fifo.name, self._objects[pool], writes, peers, process)
        self._ports.setdefault((pool, writes), []).append(port)
        return port

    def _add_dma(self, fifo: Fifo) -> None:
        dma = Process(f"the DMA of @{fifo.name}")
        channels: list[Channel] = []
        for end in fifo.ends:
            if end.pool:
                port = self._port(fifo, end.pool, bool(channels), dma)
                channels.append(TileChannel(fifo, end, port))
            else:
                self._shims[fifo] = ShimChannel(self._arguments, self.host, dma, fifo.location)
                channels.append(self._shims[fifo])
                dma.talks_to_host = True
        dma.steps = stream(channels[0], channels[1:])

    def add_core(self, core: Core, program: CoreProgram) -> None:
        process, ports = Process(str(core.tile)), {}
        for number, writes in program.ports:
            fifo = core.fifos[number]
            ends = [fifo.producer] if writes else fifo.consumers
            (pool,) = (end.pool for end in ends if end.tile == core.tile and end.pool)
            ports[number, writes] = self._port(fifo, pool, writes, process)
        process.steps = program.run(ports, [self._buffers[number] for number in core.buffers])


def _sequence(steps: Sequence[Transfer | Wait], shims: Mapping[Fifo, ShimChannel]) -> Steps:
    programmed: dict[tuple[Tile, int], Transfer] = {}
    for step in steps:
        channel, name = shims[step.fifo], step.fifo.name
        if isinstance(step, Wait):
            while not channel.tokens:
                if not any(transfer.issues_token for transfer in channel.queue):
                    raise Error(
                        f"deadlock: the host waits for a token of @{name}, but has started no "
                        "transfer that will issue one; a transfer from the host needs issue_token",
                        step.location,
                    )
                yield Blocked(f"a token of @{name}", channel.dma, step.location)
            channel.tokens -= 1
            continue
        earlier = programmed.get((step.fifo.shim, step.descriptor))
        if earlier and any(earlier is running for running in shims[earlier.fifo].queue):
            raise Error(
                f"descriptor {step.descriptor} of {step.fifo.shim} is rewritten, but no wait has "
                f"shown that its transfer for @{earlier.fifo.name} at {earlier.location} is done",
                step.location,
            )
        while len(channel.queue) > QUEUE_DEPTH:
            yield Blocked(f"room in the queue of @{name}", channel.dma, step.location)
        programmed[step.fifo.shim, step.descriptor] = step
        channel.queue.append(step)
    for fifo, channel in shims.items():
        if channel.queue and fifo.reaches_host:
            raise Error(
                f"the sequence ends before this transfer from @{fifo.name} is known to be done; "
                "each needs an aiex.npu.dma_wait",
                channel.queue[0].location,
            )
