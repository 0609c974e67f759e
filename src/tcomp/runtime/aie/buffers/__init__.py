"""Running programs on memrefs."""

from tcomp.binary.model import Program
from tcomp.runtime.execute import Executable, require_kernels
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage


class BufferMachine(Machine):
    def audit(self, program: Program) -> Usage:
        require_kernels(program)
        return Usage({})

    def prepare(self, program: Program, strict: bool) -> Runner:
        return Executable(program).run
