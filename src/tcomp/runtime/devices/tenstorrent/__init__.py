"""Running TTNN and ttmetal. What simulates device memory is imported only if it is used."""

from dataclasses import replace
from functools import cached_property, partial

from tcomp.core.limits import without_collecting
from tcomp.layout.placement import Space
from tcomp.runtime.devices.tenstorrent.audit import audit, require_one_placement
from tcomp.runtime.devices.tenstorrent.kernels import kernels_for
from tcomp.runtime.engine import Engine
from tcomp.runtime.execute import Executable, require_kernels
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.mesh.collectives import COLLECTIVES
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.description import recorded
from tcomp.targets.tenstorrent import Device


class Tenstorrent(Machine):
    @cached_property
    def device(self) -> Device:
        return recorded(self.package.target, self.package.device)

    @cached_property
    def _is_metal(self) -> bool:
        return any(op.name.startswith("ttmetal.") for op in self.program.ops)

    @property
    def _is_on_mesh(self) -> bool:
        """Even one chip may have a collective, with itself."""
        ops = self.program.walk()
        return self.package.mesh.size > 1 or any(op.name in COLLECTIVES for op in ops)

    def audit(self) -> Usage:
        require_one_placement(self.package)
        computing = [op for op in self.program.ops if not op.name.startswith("ttmetal.")]
        if self._is_metal:
            from tcomp.runtime.devices.tenstorrent.metal import Audit

            usage = Audit(self.program, self.device).usage
        else:
            usage = audit(self.program, self.device, self.package.mesh)
        known = kernels_for(self.program)
        require_kernels(replace(self.program, ops=tuple(computing)), known, COLLECTIVES)
        return usage

    def occupied(self, held: Allocation) -> dict[str, int]:
        if (space := held.tensor.placement.space) is Space.L1:
            return {space: self.device.bank_bytes(*held.tensor)}
        return {space: held.stored_bytes} if space is Space.DRAM else {}

    def prepare(self, strict: bool, engine: Engine) -> Runner:
        if self._is_on_mesh:
            return self._on_mesh(strict, engine)
        if not (strict or self._is_metal):
            return Executable(self.program, kernels_for(self.program), engine).run
        from tcomp.runtime.devices.tenstorrent.metal import Metal
        from tcomp.runtime.devices.tenstorrent.strict import Strict

        return (Metal if self._is_metal else Strict)(self.program, self.device).run

    @without_collecting()
    def _on_mesh(self, strict: bool, engine: Engine) -> Runner:
        from tcomp.runtime.mesh.runner import in_lockstep, on_stacks

        given = self.program, self.package.mesh, kernels_for(self.program)
        if not strict:
            return on_stacks(*given, engine)
        from tcomp.runtime.devices.tenstorrent.strict import frames_on

        return in_lockstep(*given, partial(frames_on, self.device))


MACHINE = Tenstorrent
