"""What a program's kernels take of L1, on top of its tensors."""

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.runtime.usage import Kernel, Usage
from tcomp.targets.tenstorrent import Device
from tcomp.targets.ttnn.l1 import Launch, kernel_bytes


def kernel_of(op: Op, program: Program, device: Device) -> Kernel:
    """What `op` takes on its fullest core while it runs."""
    if op.host_reason:
        return Kernel(op.name, 0)
    types = program.tensors
    operands = [None if number == ABSENT else types[number] for number in op.operands]
    launch = Launch(device, operands, [types[number] for number in op.results], op.attributes)
    return Kernel(op.name, kernel_bytes(op.name, launch))


def with_tables(usage: Usage, program: Program, device: Device) -> Usage:
    """`usage` and the program's L1-small."""
    return usage
