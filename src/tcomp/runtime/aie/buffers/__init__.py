"""Running programs on memrefs. Bytes move by the binary's descriptors, and in no other way.

The model has the host, one memory tile and one core. New buffers hold zeros, each transfer ends
before the next begins, and a buffer that a loop allocates lasts for one iteration.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from tcomp.binary.model import Program
from tcomp.dtypes import Array, DType, TensorSpec
from tcomp.errors import Error
from tcomp.layout import view
from tcomp.runtime.aie.buffers.steps import Buffer, Step, Transfer, read_steps
from tcomp.runtime.aie.buffers.trace import Trace
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Allocation, Peak, Usage
from tcomp.targets.aie import Npu, npu

HOST_BYTES = 2**32
"""This limit is the simulator's, not the hardware's."""

_MEMORIES = {"shim": "dram", "mem": "l2", "core": "l1"}


class BufferMachine(Machine):
    def audit(self, program: Program) -> Usage:
        audit = _Audit(program, npu(self.target))
        audit.follow(read_steps(program, npu(self.target)))
        for port in program.outputs:
            if port.tensor not in audit.live:
                raise Error(f"result {port.name} is no buffer, or was deallocated", port.location)
        audit.usage.allocations = list(audit.allocations.values())
        return audit.usage

    def prepare(self, program: Program, strict: bool) -> Runner:
        return partial(_run, program, read_steps(program, npu(self.target)))


class _Audit(Trace):
    def __init__(self, program: Program, device: Npu) -> None:
        super().__init__({})
        self._program = program
        self._held = Counter[str]()
        self.allocations: dict[int, Allocation] = {}
        self.usage = Usage(
            {_MEMORIES[kind.name]: Peak(kind.memory_bytes or HOST_BYTES) for kind in device.kinds}
        )

    def allocated(self, buffer: Buffer) -> None:
        tensor, memory = self._program.tensors[buffer.tensor], _MEMORIES[buffer.tile.name]
        self.allocations[buffer.tensor] = Allocation(tensor, buffer.spec.nbytes, buffer.location)
        self._held[memory] += buffer.spec.nbytes
        if self._held[memory] > (peak := self.usage.peaks[memory]).bytes:
            peak.bytes, peak.location = self._held[memory], buffer.location
            beside = (each for each in self.live.values() if each.tile is buffer.tile)
            peak.live = [self.allocations[each.tensor] for each in beside]

    def freed(self, buffer: Buffer) -> None:
        self._held[_MEMORIES[buffer.tile.name]] -= buffer.spec.nbytes

    def move(self, transfer: Transfer, target: int, source: int) -> None:
        buffer, _, access = transfer.source
        self.usage.descriptors += 1
        self.usage.transferred += access.count * buffer.spec.dtype.itemsize


class _Run(Trace):
    def __init__(self, arguments: dict[int, Array]) -> None:
        index = TensorSpec((), DType.I64)
        super().__init__({n: int(x) for n, x in arguments.items() if TensorSpec.of(x) == index})
        self._arguments = arguments
        self.memory: dict[int, Array] = {}

    def allocated(self, buffer: Buffer) -> None:
        if buffer.argument is None:
            self.memory[buffer.tensor] = np.zeros(buffer.spec.size, buffer.spec.dtype.numpy)
        else:
            self.memory[buffer.tensor] = self._arguments[buffer.argument].flatten()

    def freed(self, buffer: Buffer) -> None:
        del self.memory[buffer.tensor]

    def move(self, transfer: Transfer, target: int, source: int) -> None:
        reading = view(self.memory[transfer.source.buffer.tensor][source:], transfer.source.access)
        writing = view(self.memory[transfer.target.buffer.tensor][target:], transfer.target.access)
        writing[...] = reading.reshape(writing.shape)


def _run(program: Program, steps: Sequence[Step], inputs: Sequence[Array]) -> list[Array]:
    run = _Run({port.tensor: array for port, array in zip(program.inputs, inputs, strict=True)})
    run.follow(steps)
    results: list[Array] = []
    for position, port in enumerate(program.outputs):
        again = any(port.tensor == earlier.tensor for earlier in program.outputs[:position])
        result = run.memory[port.tensor].reshape(program.spec(port).shape)
        results.append(result.copy() if again else result)
    return results
