"""Running programs for AMD's NPUs: designs for the array, and plain copies between memrefs."""

from tcomp.binary.model import Package, Program
from tcomp.runtime.devices.aie.array.design import is_design
from tcomp.runtime.devices.aie.array.machines import DesignMachine, HostMachine
from tcomp.runtime.devices.aie.buffers import BufferMachine
from tcomp.runtime.machine import Machine

_ON_BUFFERS = ("amdaie.", "memref.", "scf.")


def _machine(package: Package, program: Program) -> Machine:
    if any(op.name.startswith(_ON_BUFFERS) for op in program.ops):
        return BufferMachine(package, program)
    return (DesignMachine if is_design(program) else HostMachine)(package, program)


MACHINE = _machine
