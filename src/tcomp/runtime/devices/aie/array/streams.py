"""A FIFO's stream: the bytes that one DMA reads, and that one on each consumer's tile writes."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.core.errors import Location
from tcomp.layout.access import Access
from tcomp.layout.descriptors import visits_nothing_twice
from tcomp.layout.execution import view
from tcomp.runtime.devices.aie.array.design import End, Fifo, Transfer
from tcomp.runtime.devices.aie.array.processes import Blocked, Port, Process, Steps, Waiting


class TileChannel:
    """Its descriptors go round the objects of a pool."""

    def __init__(self, fifo: Fifo, end: End, port: Port) -> None:
        self._fifo, self._end, self._port = fifo, end, port
        self._repeats = 1 if port.writes else fifo.repeats
        self._finished = 0

    def start(self) -> Waiting[tuple[Array, Access | None]]:
        yield from self._port.acquire(1, self._fifo.location)
        _, _, part, walk = self._end
        data = self._port.object(0)[part.start : part.stop]
        return (data.view(f"u{self._fifo.spec.dtype.itemsize}") if walk else data), walk

    def finish(self) -> None:
        self._finished += 1
        if self._finished % self._repeats == 0:
            self._port.release(1)


class ShimChannel:
    """Its descriptors come from the host, through a queue."""

    def __init__(self, buffers: Sequence[Array], host: Process, dma: Process, at: Location) -> None:
        self.queue = deque[Transfer]()
        self.tokens = 0
        self.dma = dma
        self._buffers = buffers
        self._idle = Blocked("a transfer", host, at)
        self._iteration = 0

    def start(self) -> Waiting[tuple[Array, Access | None]]:
        while not self.queue:
            yield self._idle
        transfer = self.queue[0]
        (_, stride), *dims = transfer.walk.dims
        walk = Access.of(transfer.walk.offset + self._iteration * stride, dims)
        return self._buffers[transfer.argument], walk

    def finish(self) -> None:
        self._iteration = (self._iteration + 1) % self.queue[0].walk.sizes[0]
        if not self._iteration:
            self.tokens += self.queue.popleft().issues_token


Channel = TileChannel | ShimChannel
"""Runs one descriptor after another. `start` waits for the next, and gives its buffer: bytes, or
elements and a walk."""


def stream(source: Channel, sinks: Sequence[Channel]) -> Steps:
    """It holds nothing itself: a byte leaves its source when every sink has a place for it."""
    writers = [_Writer(sink) for sink in sinks]
    while True:
        buffer, walk = yield from source.start()
        data = np.ascontiguousarray(view(buffer, walk)).ravel().view(np.uint8) if walk else buffer
        while data.size:
            count = data.size
            for writer in writers:
                if not writer.room.size:
                    yield from writer.start()
                count = min(count, writer.room.size)
            for writer in writers:
                writer.write(data[:count])
            if not (data := data[count:]).size:
                source.finish()
            yield None


class _Writer:
    """Gathers a descriptor's bytes in the stream's order, and stores them when it has them all."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.room: Array = np.empty(0, np.uint8)

    def start(self) -> Steps:
        self._buffer, self._walk = yield from self._channel.start()
        self._gathered = self._buffer
        if self._walk:
            self._gathered = np.empty(self._walk.count, self._buffer.dtype)
        self.room = self._gathered.view(np.uint8)

    def write(self, data: Array) -> None:
        self.room[: data.size] = data
        self.room = self.room[data.size :]
        if self.room.size:
            return
        if self._walk and not visits_nothing_twice(self._walk):
            # The last visit must win, and numpy writes a strided view in an order of its own.
            self._buffer[self._walk.addresses()] = self._gathered
        elif self._walk:
            view(self._buffer, self._walk)[...] = self._gathered.reshape(self._walk.sizes)
        self._channel.finish()
