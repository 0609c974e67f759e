"""Running TTNN and ttmetal. What simulates device memory is imported only if it is used."""

from dataclasses import replace
from functools import cached_property

from tcomp.binary.model import Program
from tcomp.runtime.devices.tenstorrent.audit import audit
from tcomp.runtime.execute import KERNELS, Executable, require_kernels
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage
from tcomp.targets.tenstorrent import Device, device_named


class Tenstorrent(Machine):
    @cached_property
    def device(self) -> Device:
        if not self.figures:
            return device_named(self.target)
        from tcomp.targets.description import described

        return described(self.target, self.figures)

    def audit(self, program: Program) -> Usage:
        computing = [op for op in program.ops if not op.name.startswith("ttmetal.")]
        if _is_metal(program):
            from tcomp.runtime.devices.tenstorrent.metal import Audit

            usage = Audit(program, self.device).usage
        else:
            usage = audit(program, self.device)
        require_kernels(replace(program, ops=tuple(computing)))
        return usage

    def prepare(self, program: Program, strict: bool) -> Runner:
        if not (strict or _is_metal(program)):
            return Executable(program).run
        from tcomp.runtime.devices.tenstorrent.metal import Metal
        from tcomp.runtime.devices.tenstorrent.strict import Strict

        return (Metal if _is_metal(program) else Strict)(program, self.device, KERNELS).run


def _is_metal(program: Program) -> bool:
    return any(op.name.startswith("ttmetal.") for op in program.ops)


MACHINE = Tenstorrent
