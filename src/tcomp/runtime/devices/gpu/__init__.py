"""Running programs for a GPU's matrix units, on the CPU.

By default a packed tensor is an array of its stored shape, with whatever strides spare a copy. In
strict mode its memory is in the stored order too, and the matrix unit reads that lane by lane.
"""

from tcomp.binary.model import Program
from tcomp.runtime import execute
from tcomp.runtime.devices.gpu import kernels, strict
from tcomp.runtime.devices.gpu.audit import audit
from tcomp.runtime.kernels import linalg
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage
from tcomp.targets.gpu import GPUS

_KERNELS = {**execute.KERNELS, **linalg.KERNELS, **kernels.KERNELS}
_STRICT_KERNELS = {**_KERNELS, **strict.KERNELS}


class GPU(Machine):
    def audit(self, program: Program) -> Usage:
        execute.require_kernels(program, _KERNELS)
        return audit(program, GPUS[self.target])

    def prepare(self, program: Program, strict: bool) -> Runner:
        return execute.Executable(program, _STRICT_KERNELS if strict else _KERNELS).run


MACHINE = GPU
