"""Running programs for a GPU's matrix units."""

from tcomp.binary.model import Program
from tcomp.runtime import execute, linalg
from tcomp.runtime.execute import Executable, require_kernels
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage

_KERNELS = {**execute.KERNELS, **linalg.KERNELS}


class GPU(Machine):
    def audit(self, program: Program) -> Usage:
        require_kernels(program, _KERNELS)
        return Usage({})

    def prepare(self, program: Program, strict: bool) -> Runner:
        return Executable(program, _KERNELS).run


MACHINE = GPU
