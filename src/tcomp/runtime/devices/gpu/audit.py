"""What a program needs of a GPU, found with no data."""

from tcomp.binary.model import ABSENT, Op, Package, Program, TensorType
from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error, Location
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.runtime import execute
from tcomp.runtime.devices.gpu.logical import logical_shapes
from tcomp.runtime.devices.in_place import in_state
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.native.gpu.device import room
from tcomp.runtime.steps import computing
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets import ASSEMBLY
from tcomp.targets.gpu import GPU

_IN_MEMORY = Placement(Space.DRAM, Layout.ROW_MAJOR)
_VIEWS = ("tensor.expand_shape", "tensor.collapse_shape")
_DESTINATIONS = ("tensor.empty", "linalg.fill")
"""What these give takes no memory but that of the op that writes over it."""


def audit(package: Package, program: Program, gpu: GPU) -> Usage:
    for op in program.walk():
        if op.name == "iree_codegen.inner_tiled":
            _require_instruction(op, gpu)
    usage = Usage.of(dram=gpu.memory, l1=gpu.shared_bytes)
    _count_memory(program, usage)
    _count_transfers(program, usage)
    peak = usage.peaks["dram"]
    if gpu.name in ASSEMBLY and usage.fits and _ample_bytes(package) > gpu.memory:
        others = (each for each in package.programs if each is not program)
        bodies = [body for each in others for body in _called(each)]  # They keep their weights.
        planned = sum(_planned_bytes(each, gpu.name) for each in (program, *bodies))
        peak.reach(planned, peak.location, peak.live)
    return usage


def _require_instruction(op: Op, gpu: GPU) -> None:
    if (name := op.attributes["kind"]["intrinsic"]) not in gpu.intrinsics:
        known = ", ".join(gpu.intrinsics)
        raise Error(f"{gpu.name} has no instruction {name}; it has {known}", op.location)


def _on_device(op: Op) -> bool:
    return op.name not in execute.KERNELS


def _count_memory(program: Program, usage: Usage) -> None:
    """A buffer lives from its first use on the device to its last. Weights and state stay.

    Weights are packed on the host, so only their last form counts.
    """
    ops = (*program.setup, *program.ops)
    updates = in_state(program, (*_VIEWS, "tensor.scatter"))
    liveness = Liveness(
        ops, is_view=lambda op: op.name in _VIEWS or not updates.isdisjoint(op.results)
    )
    state = {port.tensor: port.state for port in program.inputs if port.state}
    read = {tensor for op in program.ops if _on_device(op) for tensor in op.operands}
    loaded = [tensor for op in program.setup for tensor in op.results if tensor in read]
    lasting = dict.fromkeys(map(liveness.buffer, (*state, *loaded, *program.residents)))
    liveness.keep([*lasting, *(port.tensor for port in program.outputs)])
    free = {op.results[0] for op in ops if op.name in _DESTINATIONS}
    logical = logical_shapes(program)
    places = {tensor: op.location for op in ops for tensor in op.results}
    places |= {port.tensor: port.location for port in program.inputs}

    peak, live = usage.peaks["dram"], dict[int, Allocation]()

    def hold(tensor: int, location: Location) -> None:
        if tensor not in live and tensor not in free:
            stored = program.tensors[tensor].spec
            spec = TensorSpec(logical.get(tensor, stored.shape), stored.dtype)
            place = places.get(tensor, location)
            live[tensor] = Allocation(TensorType(spec, _IN_MEMORY), stored.nbytes, place)
            usage.allocations.append(live[tensor])

    for tensor in lasting:
        hold(tensor, program.location)
    peak.note(live.values(), program.location)
    usage.weights = {tensor: held for tensor, held in live.items() if tensor not in state}
    usage.state = {name: live[tensor] for tensor, name in state.items()}
    for index, op in enumerate(program.ops, len(program.setup)):
        for tensor in (*op.operands, *op.results) if _on_device(op) else ():
            hold(liveness.buffer(tensor), op.location)
        usage.history.append({"dram": peak.note(live.values(), op.location)})
        for buffer in liveness.freed(index):
            live.pop(buffer, None)


def _called(program: Program) -> list[Program]:
    return [body for op in program.ops for body in op.programs]


def _ample_bytes(package: Package) -> int:
    """If there is so much, no plan need be made to know that its programs fit.

    It is each weight once, and all other tensors side by side, twice over.
    """
    weights, others = dict[int, int](), 0
    for program in package.programs:
        loaded = {t for op in program.setup if op.name not in _DESTINATIONS for t in op.results}
        used = {tensor for op in program.ops for tensor in (*op.operands, *op.results)}
        used.update(port.tensor for port in (*program.inputs, *program.outputs))
        shared = used & loaded & program.globals.keys()
        weights |= {program.globals[tensor]: _room(program, tensor) for tensor in shared}
        others += sum(_room(program, tensor) for tensor in used - shared - {ABSENT})
        others += sum(map(_all_bytes, _called(program)))
    return sum(weights.values()) + 2 * others


def _room(program: Program, tensor: int) -> int:
    return room(program.tensors[tensor].spec.nbytes)


def _all_bytes(program: Program) -> int:
    return sum(room(x.spec.nbytes) for x in program.tensors) + sum(
        map(_all_bytes, _called(program))
    )


def _planned_bytes(program: Program, chip: str) -> int:
    """What a run on the GPU allocates. Fusion mostly lowers it, but can keep operands longer."""
    from tcomp.runtime.native.gpu import memory, partition

    weights = {
        tensor: memory.blank_weight(program.tensors[tensor].spec, op.name in _DESTINATIONS)
        for op in program.setup
        for tensor in op.results
    }
    ops = partition.partition(program, computing(program.ops), weights, chip)
    placed = memory.Placement(partition.plans_of(ops))
    state = sum(_room(program, port.tensor) for port in program.inputs if port.state)
    called = sum(_planned_bytes(body, chip) for body in _called(program))
    return placed.weight_bytes + state + placed.workspace_bytes + called


def _count_transfers(program: Program, usage: Usage) -> None:
    """Each tensor that one side makes in a run, and the other reads. State is on the device."""
    made = {tensor: _on_device(op) for op in program.ops for tensor in op.results}
    made |= {port.tensor: bool(port.state) for port in program.inputs}
    read = {(tensor, _on_device(op)) for op in program.ops for tensor in op.operands}
    read |= {(port.tensor, bool(port.state)) for port in program.outputs}
    moved = [tensor for tensor, side in read if made.get(tensor, side) != side]
    usage.descriptors = len(moved)
    usage.transferred = sum(program.tensors[tensor].spec.nbytes for tensor in moved)
