"""Running programs for an AIE array: a design on its own, or host ops that launch designs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tcomp.binary.model import Program
from tcomp.core.dtypes import Array
from tcomp.runtime.devices.aie.array.audit import audit
from tcomp.runtime.devices.aie.array.design import Design, is_design
from tcomp.runtime.devices.aie.array.host import HostProgram
from tcomp.runtime.devices.aie.array.simulate import Simulator
from tcomp.runtime.devices.aie.memory import allocation
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage
from tcomp.targets.aie import SHIM, npu


class ArrayMachine(Machine):
    """Bytes always move by descriptors here, so `strict` changes nothing."""

    def audit(self, program: Program) -> Usage:
        if not is_design(program):
            return HostProgram(program).audit(npu(self.target))
        usage = audit(Design(program), npu(self.target))
        usage.allocations = [allocation(SHIM, program.spec(p), p.location) for p in program.inputs]
        usage.peaks["dram"].note(usage.allocations, program.location)
        return usage

    def prepare(self, program: Program, strict: bool) -> Runner:
        if not is_design(program):
            return HostProgram(program).prepare()
        return partial(_run_design, Simulator(Design(program)), program)


def _run_design(simulator: Simulator, program: Program, inputs: Sequence[Array]) -> list[Array]:
    pairs = zip(program.inputs, inputs, strict=True)
    buffers = {port.tensor: np.array(array, order="C") for port, array in pairs}
    simulator.run(list(buffers.values()))
    return [buffers[port.tensor] for port in program.outputs]
