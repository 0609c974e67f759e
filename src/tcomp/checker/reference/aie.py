"""What a design computes, with queues of any length in place of its DMAs and memories.

A FIFO is a string of bytes for each consumer. Whoever needs more of one runs its producer until
there is enough. So nothing here can deadlock for lack of room, or see an object being reused.
"""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation
from xdsl.traits import ConstantLike, IsTerminator

from tcomp.checker.reference.buffers import visits
from tcomp.checker.reference.interpreter import GeneralRule, Run
from tcomp.core.dtypes import Array, convert
from tcomp.core.errors import located
from tcomp.dialects import aie, buffers
from tcomp.dialects.aie.device import device_of, enclosing
from tcomp.ir.attributes import plain
from tcomp.ir.functions import function_named
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import users
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at

MAX_ITERATIONS = 2**20
"""Of the loops that use FIFOs, in all the cores together, for one transfer to the host."""

Fifo = aie.ObjectFifoOp


def _visited(op: aie.DmaMemcpyNdOp) -> Array:
    offsets, sizes, strides = op.lists
    return visits(zip(sizes, strides, strict=True), int(np.dot(offsets, strides)))


class _Network:
    def __init__(self, device: aie.DeviceOp, run: Run) -> None:
        self._device = device
        self._queues: dict[tuple[Fifo, int], bytearray] = defaultdict(bytearray)
        self._awaited: dict[Fifo, deque[tuple[aie.DmaMemcpyNdOp, Array]]] = defaultdict(deque)
        self._iterations = 0
        self._run = Run(run.arithmetic)
        for op in device.body.ops:
            if isinstance(op, aie.BufferOp):
                self._run.values[op.result] = _initial(op)
            elif op.has_trait(ConstantLike):
                self._run.values.update(zip(op.results, self._run.results(op), strict=True))
        self._held: dict[tuple[Fifo, int], list[Array]] = defaultdict(list)
        self._cores = {
            core.place: self._block(core.body.block, ()) for core in device.all(aie.CoreOp)
        }
        self._links = {
            fifo: passing
            for link in device.all(aie.LinkOp)
            for passing in [self._link(link)]
            for fifo in link.sides()[1]
        }
        self._running: set[Iterator[None]] = set()

    def _send(self, fifo: Fifo, data: Array) -> None:
        if (dims := plain(fifo.dimensions)[0]) != ():
            data = data.reshape(-1).view(fifo.spec.dtype.numpy)[visits(dims)]
        for end in range(1, len(fifo.operands)):
            self._queues[fifo, end] += data.tobytes() * fifo.repeats

    def _receive(self, fifo: Fifo, end: int, count: int) -> Array:
        queue = self._queues[fifo, end]
        while len(queue) < count:
            producer = self._links.get(fifo) or self._cores.get(fifo.places[0])
            if producer is None or producer in self._running:
                raise error_at(fifo, f"deadlock: nothing can send more to @{fifo.sym_name.data}")
            self._running.add(producer)
            if next(producer, "ended"):
                raise error_at(fifo, f"deadlock: the producer of @{fifo.sym_name.data} has ended")
            self._running.remove(producer)
        data = np.frombuffer(queue[:count], np.uint8)
        del queue[:count]
        if dims := plain(fifo.dimensions)[end]:
            streamed = data.view(fifo.spec.dtype.numpy).copy()
            data.view(streamed.dtype)[visits(dims)] = streamed
        return data

    def _link(self, link: aie.LinkOp) -> Iterator[None]:
        (ins, outs), parts, place = link.sides(), link.parts(), link.place()
        whole = np.zeros(link.whole().spec.nbytes, np.uint8)
        while True:
            for fifo, part in ((fifo, parts[fifo]) for fifo in ins):
                whole[part.start : part.stop] = self._receive(
                    fifo, fifo.places.index(place, 1), len(part)
                )
            for fifo in outs:
                self._send(fifo, whole[parts[fifo].start : parts[fifo].stop])
            yield

    def _block(self, block: Block, arguments: Sequence[Any]) -> Generator[None, None, list[Any]]:
        """Pauses after each release of an object that it has produced."""
        values = self._run.values
        values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            operands = [values[value] for value in op.operands]
            if op.has_trait(IsTerminator):
                return operands
            with located(location_of(op)):
                results = yield from self._op(op, operands)
            values.update(zip(op.results, results, strict=True))
        return []

    def _op(self, op: Operation, operands: list[Any]) -> Generator[None, None, Sequence[Any]]:
        match op:
            case aie.AcquireOp() | aie.ReleaseOp():
                return (yield from self._port(op))
            case aie.SubviewAccessOp():
                return [operands[0][plain(op.index)]]
            case CallOp():
                callee = self._device.lookup(op.callee.string_value(), FuncOp, op)
                return (yield from self._block(callee.body.block, operands))
            case buffers.IfOp():
                taken = op.true_region if operands[0] else op.false_region
                return (yield from self._block(taken.block, ())) if taken.blocks else []
            case buffers.ForOp() if any(isinstance(inner, _OURS) for inner in op.walk()):
                start, stop, step, *carried = operands
                if step < 1:
                    raise error_at(op, f"a step must be positive, got {step}")
                for index in range(start, stop, step):
                    self._iterations += 1
                    if self._iterations > MAX_ITERATIONS:
                        raise error_at(
                            op, f"the reference's limit is {MAX_ITERATIONS:,} iterations"
                        )
                    carried = yield from self._block(op.body.block, [type(start)(index), *carried])
                return carried
        return self._run.results(op)

    def _port(self, op: aie.AcquireOp | aie.ReleaseOp) -> Generator[None, None, list[Any]]:
        fifo, core = op.fifo(), enclosing(op, aie.CoreOp)
        assert core is not None
        end = 0 if op.produces else fifo.places.index(core.place, 1)
        held, spec = self._held[fifo, end], fifo.spec
        if isinstance(op, aie.AcquireOp):
            while len(held) < op.count:
                data = (
                    self._receive(fifo, end, spec.nbytes)
                    if end
                    else np.zeros(spec.nbytes, np.uint8)
                )
                held.append(data.view(spec.dtype.numpy).reshape(spec.shape))
            return [held[: op.count]]
        if op.count > len(held):
            raise error_at(op, f"releases {op.count} objects, but the core holds {len(held)}")
        released, held[:] = held[: op.count], held[op.count :]
        if op.produces:
            for data in released:
                self._send(fifo, data)
            yield
        return []

    def start(self, op: aie.DmaMemcpyNdOp, buffer: Array) -> None:
        fifo = self._device.lookup(op.metadata.string_value(), Fifo, op)
        if fifo.tiles[0].is_shim:
            self._send(fifo, buffer.reshape(-1)[_visited(op)])
        else:
            self._awaited[fifo].append((op, buffer))

    def finish(self, fifo: Fifo) -> None:
        """Its oldest transfer to the host, if it has any."""
        if self._awaited[fifo]:
            op, buffer = self._awaited[fifo].popleft()
            end, at = [tile.is_shim for tile in fifo.tiles].index(True), _visited(op)
            self._iterations = 0
            buffer.flat[at] = self._receive(fifo, end, at.size * buffer.itemsize).view(buffer.dtype)

    def finish_all(self) -> None:
        for fifo, awaited in self._awaited.items():
            while awaited:
                self.finish(fifo)


_OURS = (aie.AcquireOp, aie.ReleaseOp, aie.SubviewAccessOp, CallOp)


def _initial(op: aie.BufferOp) -> Array:
    if len({enclosing(user, aie.CoreOp) for user in users(op.result)}) > 1:
        raise error_at(
            op, "the reference cannot judge this design: cores share a buffer, so timing may matter"
        )
    shape, dtype = spec_of(op.result)
    return (
        np.array(op.initial_value.data.array) if op.initial_value else np.zeros(shape, dtype.numpy)
    )


_networks = WeakKeyDictionary[Run, _Network]()


def _on_shim(op: aie.DmaMemcpyNdOp | aie.DmaWaitOp, run: Run, *buffers: Array) -> list[Array]:
    device = device_of(op)
    network = _networks.get(run) or _networks.setdefault(run, _Network(device, run))
    if isinstance(op, aie.DmaWaitOp):
        network.finish(device.lookup(op.symbol.string_value(), Fifo, op))
    else:
        network.start(op, *buffers)
    following = op.next_op
    while following and following.has_trait(ConstantLike):
        following = following.next_op
    if following is None or following.has_trait(IsTerminator):
        network.finish_all()
    return []


def _launch(op: aie.LaunchOp, run: Run, *tensors: Array) -> list[Array]:
    if op.meaning and (meaning := function_named(op.meaning, op)):
        return run.call(meaning, tensors)
    sequence = op.sequence()
    padded = [np.zeros(spec.shape, spec.dtype.numpy) for spec in map(spec_of, sequence.args)]
    specs = map(spec_of, (*op.inputs, *op.outputs))
    corners = [
        x[tuple(map(slice, spec.shape)) or ...] for x, spec in zip(padded, specs, strict=True)
    ]
    for corner, tensor, value in zip(corners, tensors, op.inputs, strict=False):
        corner[...] = convert(tensor, spec_of(value).dtype)
    Run(run.arithmetic).call(sequence, padded)
    return corners[len(tensors) :]


rules: dict[type, GeneralRule] = {
    aie.DmaMemcpyNdOp: _on_shim,
    aie.DmaWaitOp: _on_shim,
    aie.LaunchOp: _launch,
}
