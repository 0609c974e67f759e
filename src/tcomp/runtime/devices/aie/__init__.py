"""Running programs for AMD's NPUs: designs for the array, and plain copies between memrefs."""

from tcomp.binary.model import Program
from tcomp.runtime.devices.aie.array import ArrayMachine
from tcomp.runtime.devices.aie.buffers import BufferMachine
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage

_ON_BUFFERS = ("amdaie.", "memref.", "scf.")


class NPU(Machine):
    def _machine(self, program: Program) -> Machine:
        on_buffers = any(op.name.startswith(_ON_BUFFERS) for op in program.ops)
        return BufferMachine(self.target) if on_buffers else ArrayMachine(self.target)

    def audit(self, program: Program) -> Usage:
        return self._machine(program).audit(program)

    def prepare(self, program: Program, strict: bool) -> Runner:
        return self._machine(program).prepare(program, strict)


MACHINE = NPU
