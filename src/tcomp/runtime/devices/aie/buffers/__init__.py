"""Running programs on memrefs. Bytes pass between memories by the binary's descriptors alone.

The model has the host, one memory tile and one core. New buffers hold zeros, each transfer ends
before the next begins, and a buffer that a loop allocates lasts for one iteration.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from tcomp.binary.model import Program
from tcomp.core.dtypes import Array, convert
from tcomp.core.errors import Error
from tcomp.layout.execution import view
from tcomp.runtime.devices.aie.buffers.indices import Index
from tcomp.runtime.devices.aie.buffers.steps import (
    Buffer,
    Compute,
    Part,
    Step,
    Transfer,
    read_steps,
)
from tcomp.runtime.devices.aie.buffers.trace import Trace
from tcomp.runtime.devices.aie.memory import MEMORIES, allocation, no_usage
from tcomp.runtime.engine import Engine
from tcomp.runtime.kernels.kernel import working_type
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.aie import npu


class BufferMachine(Machine):
    def audit(self) -> Usage:
        audit = _Audit()
        audit.follow(read_steps(self.program, npu(self.package.target)))
        for port in self.program.outputs:
            if port.tensor not in audit.live:
                raise Error(f"result {port.name} is no buffer, or was deallocated", port.location)
        audit.usage.allocations = list(audit.allocations.values())
        return audit.usage

    def prepare(self, strict: bool, engine: Engine) -> Runner:
        return partial(_run, self.program, read_steps(self.program, npu(self.package.target)))


class _Audit(Trace):
    def __init__(self) -> None:
        super().__init__()
        self._held = Counter[str]()
        self.allocations: dict[int, Allocation] = {}
        self.usage = no_usage()

    def allocated(self, buffer: Buffer) -> None:
        memory = MEMORIES[buffer.tile.name]
        self.allocations[buffer.tensor] = allocation(buffer.tile, buffer.spec, buffer.location)
        self._held[memory] += buffer.spec.nbytes
        beside = (self.allocations[t] for t, each in self.live.items() if each.tile is buffer.tile)
        self.usage.peaks[memory].reach(self._held[memory], buffer.location, beside)

    def freed(self, buffer: Buffer) -> None:
        self._held[MEMORIES[buffer.tile.name]] -= buffer.spec.nbytes

    def move(self, transfer: Transfer, target: int, source: int) -> None:
        buffer, _, access = transfer.source
        self.usage.descriptors += 1
        self.usage.transferred += access.count * buffer.spec.dtype.itemsize

    def compute(self, step: Compute) -> None:
        for operand in step.operands:
            if isinstance(operand, Part):
                self.offset(operand)


class _Run(Trace):
    def __init__(self, arguments: dict[int, Array]) -> None:
        super().__init__()
        self.memory: dict[int, Array] = {}
        for tensor, array in arguments.items():
            self._set(tensor, array)

    def allocated(self, buffer: Buffer) -> None:
        if buffer.argument is None:
            self.memory[buffer.tensor] = np.zeros(buffer.spec.size, buffer.spec.dtype.numpy)
        else:
            self.memory[buffer.tensor] = self.memory[buffer.argument].flatten()

    def freed(self, buffer: Buffer) -> None:
        del self.memory[buffer.tensor]

    def move(self, transfer: Transfer, target: int, source: int) -> None:
        writing = self._view(transfer.target, target)
        writing[...] = self._view(transfer.source, source).reshape(writing.shape)

    def compute(self, step: Compute) -> None:
        results = step.kernel(*map(self._value, step.operands))
        for output, result in zip(step.outputs, results, strict=True):
            if isinstance(output, Part):
                dtype = output.buffer.spec.dtype
                self._view(output, self.offset(output))[...] = convert(result, dtype)
            else:
                self._set(output, result)

    def _set(self, tensor: int, array: Array) -> None:
        self.memory[tensor] = array
        if array.dtype == np.int64 and not array.ndim:
            self.indices[tensor] = int(array)

    def _value(self, operand: Part | Index | int) -> Array:
        if isinstance(operand, Part):
            stored = self._view(operand, self.offset(operand))
            return stored.astype(working_type(operand.buffer.spec.dtype), copy=False)
        return self.memory[operand] if isinstance(operand, int) else np.array(operand(self.indices))

    def _view(self, part: Part, offset: int) -> Array:
        return view(self.memory[part.buffer.tensor][offset:], part.access)


def _run(
    program: Program, steps: Sequence[Step], inputs: Sequence[Array], in_place: bool = False
) -> list[Array]:
    run = _Run({port.tensor: array for port, array in zip(program.inputs, inputs, strict=True)})
    with np.errstate(all="ignore"):
        run.follow(steps)
    results: list[Array] = []
    for position, port in enumerate(program.outputs):
        again = any(port.tensor == earlier.tensor for earlier in program.outputs[:position])
        result = run.memory[port.tensor].reshape(program.spec(port).shape)
        results.append(result.copy() if again else result)
    return results
