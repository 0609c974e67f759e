"""Running programs for a GPU: its own kernels on `cuda` or in the `emulator`, or else a simulation.

There, by default a packed tensor is an array of its stored shape, with whatever strides spare a
copy. In strict mode its memory is in the stored order too, and the matrix unit reads that by lanes.
"""

from tcomp.runtime import execute
from tcomp.runtime.devices.gpu import strict
from tcomp.runtime.devices.gpu.audit import audit
from tcomp.runtime.engine import Engine
from tcomp.runtime.kernels import linalg
from tcomp.runtime.kernels.linalg import tiled
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage
from tcomp.targets.gpu import GPUS

KERNELS = {**execute.KERNELS, **linalg.KERNELS, **tiled.KERNELS}
_STRICT_KERNELS = {**KERNELS, **strict.KERNELS}


class GPU(Machine):
    def audit(self) -> Usage:
        execute.require_kernels(self.program, KERNELS)
        return audit(self.package, self.program, GPUS[self.package.target])

    def prepare(self, strict: bool, engine: Engine) -> Runner:
        if strict:
            return execute.Executable(self.program, _STRICT_KERNELS).run
        return execute.Executable(self.program, KERNELS, engine).run


MACHINE = GPU
