"""What a program's kernels take of L1, on top of its tensors."""

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.runtime.usage import L1_SMALL, Kernel, Peak, Usage
from tcomp.targets.tenstorrent import Device
from tcomp.targets.ttnn.l1 import TABLES, Launch, kernel_bytes


def kernel_of(op: Op, program: Program, device: Device) -> Kernel:
    """What `op` takes on its fullest core while it runs."""
    counts = device.counts_kernels and not op.host_reason
    return Kernel(op.name, kernel_bytes(op.name, _launch(op, program, device)) if counts else 0)


def with_tables(usage: Usage, program: Program, device: Device) -> Usage:
    """`usage` with the program's L1-small, if it has any. Equal ops share their tables."""
    peak, seen = Peak(device.l1_small_capacity), set[object]()

    def count(caller: Program) -> None:
        for op in (*caller.setup, *caller.ops):
            for called in op.programs:
                count(called)
            if op.name in TABLES and not op.host_reason:
                launch = _launch(op, caller, device)
                if (key := (op.name, *launch.tensors(), str(op.attributes))) not in seen:
                    seen.add(key)
                    size = TABLES[op.name](launch)
                    peak.reach(peak.bytes + size, op.location, kernel=Kernel(op.name, size))

    if device.counts_kernels:
        count(program)
    if peak.bytes:
        usage.peaks[L1_SMALL] = peak
    return usage


def _launch(op: Op, program: Program, device: Device) -> Launch:
    types = program.tensors
    operands = [None if number == ABSENT else types[number] for number in op.operands]
    return Launch(device, operands, [types[number] for number in op.results], op.attributes)
