"""What a program's kernels take of L1, on top of its tensors."""

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.runtime.usage import L1_SMALL, Kernel, Peak, Usage
from tcomp.targets.tenstorrent import Device
from tcomp.targets.ttnn.l1 import TABLES, Launch, kernel_bytes


def is_dump(program: Program) -> bool:
    """Whether tt-mlir made it, so that its runtime calls the library and adds no configs."""
    return any("retained" in op.attributes for op in program.ops)


def kernel_of(op: Op, program: Program, device: Device, held: int, as_written: bool) -> Kernel:
    """What `op` takes on its fullest core while it runs, beside the `held` bytes of tensors."""
    if op.host_reason or not device.counts_kernels:
        return Kernel(op.name, 0)
    launch = _launch(op, program, device, as_written)._replace(held=held)
    return Kernel(op.name, kernel_bytes(op.name, launch))


def with_tables(usage: Usage, program: Program, device: Device) -> Usage:
    """`usage` with the program's L1-small, if it has any. Equal ops share their tables."""
    as_written, seen = is_dump(program), set[object]()
    peak = Peak(device.l1_small if as_written else device.l1_small_capacity)

    def count(caller: Program) -> None:
        for op in (*caller.setup, *caller.ops):
            for called in op.programs:
                count(called)
            if op.name in TABLES and not op.host_reason:
                launch = _launch(op, caller, device, as_written)
                key = op.name, *launch.tensors(), str(op.attributes)
                if launch.runs_on_cores and key not in seen:
                    seen.add(key)
                    size = TABLES[op.name](launch)
                    peak.reach(peak.bytes + size, op.location, kernel=Kernel(op.name, size))

    if device.counts_kernels:
        count(program)
    if peak.bytes:
        usage.peaks[L1_SMALL] = peak
    return usage


def _launch(op: Op, program: Program, device: Device, as_written: bool) -> Launch:
    types = program.tensors
    operands = [None if number == ABSENT else types[number] for number in op.operands]
    results = [types[number] for number in op.results]
    config = op.attributes.get("config", {} if as_written else None)
    return Launch(device, operands, results, op.attributes, config)
