"""Running programs for this machine, whose memory is all that they can be short of."""

from collections import ChainMap
from collections.abc import Sequence
from functools import partial

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array
from tcomp.core.errors import Location
from tcomp.core.limits import machine_memory
from tcomp.runtime import execute
from tcomp.runtime.engine import Engine
from tcomp.runtime.kernels import linalg
from tcomp.runtime.kernels.kernel import widened
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.steps import computing
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.ttnn import IN_PLACE

KERNELS = ChainMap(execute.KERNELS, linalg.KERNELS)
_SPLATS = ("ttnn.full", "tensor.empty")


class CPU(Machine):
    def audit(self) -> Usage:
        execute.require_kernels(self.program, KERNELS)
        usage = Usage.of(dram=machine_memory())
        _count_memory(self.program, usage)
        return usage

    def prepare(self, strict: bool, engine: Engine) -> Runner:
        return execute.Executable(self.program, KERNELS, engine).run


def _is_view(program: Program, op: Op) -> bool:
    """A cast is one if it only widens a float to f32."""
    if op.name != "ttnn.typecast":
        return KERNELS[op.name].view
    source, result = (program.tensors[t].spec.dtype for t in (*op.operands, *op.results))
    return result in (source, widened(source))


def _updates_in_place(program: Program, ops: Sequence[Op]) -> set[int]:
    """The results of those writes to state after which nothing reads its old value."""
    liveness = Liveness(ops, partial(_is_view, program))
    liveness.keep(port.tensor for port in program.outputs)
    state, found = {port.tensor for port in program.inputs if port.state}, set[int]()
    for time, op in enumerate(ops):
        if op.name in IN_PLACE and (cache := op.operands[0]) in state | found:
            readers = [liveness.buffer(tensor) for tensor in op.operands].count(cache)
            if liveness.buffer_end(cache) == time and readers == 1:
                found.add(op.results[0])
    return found


def _count_memory(program: Program, usage: Usage) -> None:
    """Op by op, as numpy's kernels would hold them. Fused kernels store fewer of the tensors."""
    setup = computing(program.setup)
    ops, weights = (
        (*setup, *computing(program.ops)),
        {t for op in setup for t in op.results},
    )
    weights |= {op.results[0] for op in ops if op.name.endswith(".constant")}
    updated = _updates_in_place(program, ops)

    def is_view(op: Op) -> bool:
        return _is_view(program, op) or not updated.isdisjoint(op.results)

    liveness = Liveness(ops, is_view)
    liveness.keep([tensor for tensor in weights if liveness.buffer_end(tensor) >= len(setup)])
    liveness.keep(port.tensor for port in (*program.inputs, *program.outputs))
    live: dict[int, Allocation] = {}

    def allocate(number: int, location: Location, packed: Array | None = None) -> int:
        """Only a weight is held in a type narrower than f32."""
        spec = (tensor := program.tensors[number]).spec
        held = spec if number in weights else spec._replace(dtype=widened(spec.dtype))
        live[number] = Allocation(tensor, (held if packed is None else packed).nbytes, location)
        usage.allocations.append(live[number])
        return live[number].stored_bytes

    peak, now = usage.peaks["dram"], sum(allocate(p.tensor, p.location) for p in program.inputs)
    peak.reach(now, program.location, live.values())
    for time, op in enumerate(ops):
        if not (is_view(op) or op.name in _SPLATS):
            packed = op.attributes["data"] if op.name == "bfp.constant" else None
            now += sum(allocate(tensor, op.location, packed) for tensor in op.results)
        inner = Usage.of(dram=0)
        for called in op.programs:
            _count_memory(called, inner)
        peak.reach(now + inner.peaks["dram"].bytes, op.location, live.values())
        if time >= len(setup):
            usage.history.append({"dram": now})
        now -= sum(live.pop(each).stored_bytes for each in liveness.freed(time) if each in live)
    usage.weights = {t: held for t, held in live.items() if t in weights or t in program.residents}
    usage.state = {port.state: live[port.tensor] for port in program.inputs if port.state}


MACHINE = CPU
