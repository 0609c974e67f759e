"""Running programs for this machine, whose memory is all that they can be short of."""

from collections import ChainMap

from tcomp.binary.model import Program
from tcomp.core.limits import machine_memory
from tcomp.runtime import execute
from tcomp.runtime.engine import Engine
from tcomp.runtime.kernels import linalg
from tcomp.runtime.kernels.kernel import working_type
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Allocation, Usage

KERNELS = ChainMap(execute.KERNELS, linalg.KERNELS)


class CPU(Machine):
    def audit(self) -> Usage:
        execute.require_kernels(self.program, KERNELS)
        usage = Usage.of(dram=machine_memory())
        _count_memory(self.program, usage)
        return usage

    def prepare(self, strict: bool, engine: Engine) -> Runner:
        return execute.Executable(self.program, KERNELS, engine).run


def _count_memory(program: Program, usage: Usage) -> None:
    """Op by op, as numpy's kernels would hold them. Fused kernels store fewer of the tensors."""
    setup = execute.computing(program.setup)
    ops = (*setup, *execute.computing(program.ops))
    liveness = Liveness(
        ops, is_view=lambda op: KERNELS[op.name].view and op.name != "ttnn.typecast"
    )
    loaded = {tensor for op in program.setup for tensor in op.results}
    liveness.keep([t for t in loaded if liveness.buffer_end(t) >= len(setup)])
    liveness.keep(port.tensor for port in (*program.inputs, *program.outputs))

    def working_bytes(tensor: int) -> int:
        spec = program.tensors[tensor].spec
        return spec.nbytes if tensor in loaded else spec.size * working_type(spec.dtype).itemsize

    live = {
        p.tensor: Allocation(program.tensors[p.tensor], working_bytes(p.tensor), p.location)
        for p in program.inputs
    }
    usage.allocations += live.values()
    peak, now = usage.peaks["dram"], sum(held.stored_bytes for held in live.values())
    peak.reach(now, program.location, live.values())
    for time, op in enumerate(ops):
        for tensor in op.results:
            if liveness.buffer(tensor) == tensor and op.name not in ("ttnn.full", "tensor.empty"):
                size = (
                    op.attributes["data"].nbytes
                    if op.name == "bfp.constant"
                    else working_bytes(tensor)
                )
                live[tensor] = Allocation(program.tensors[tensor], size, op.location)
                usage.allocations.append(live[tensor])
                now += size
        inner = Usage.of(dram=0)
        for called in op.programs:
            _count_memory(called, inner)
        peak.reach(now + inner.peaks["dram"].bytes, op.location, live.values())
        now -= sum(
            live.pop(buffer).stored_bytes for buffer in liveness.freed(time) if buffer in live
        )


MACHINE = CPU
