"""Running TTNN."""

from tcomp.binary.model import Program
from tcomp.runtime.execute import Executable, require_kernels
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.tenstorrent.audit import audit
from tcomp.runtime.usage import Usage
from tcomp.targets.tenstorrent import device_named


class Tenstorrent(Machine):
    def audit(self, program: Program) -> Usage:
        usage = audit(program, device_named(self.target))
        require_kernels(program)
        return usage

    def prepare(self, program: Program, strict: bool) -> Runner:
        return Executable(program).run


MACHINE = Tenstorrent
