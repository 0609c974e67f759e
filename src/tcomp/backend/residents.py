"""The tensors in which a program's weights reach the device.

A run may send a weight, use it and free it, so that no two are there at once. Nobody serves a model
that way, so the audit counts each of these as if it were there from start to end.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from tcomp.binary.model import Op, Program
from tcomp.layout.placement import Retained
from tcomp.targets.ttnn import NEEDS

_CONVERSIONS = """
    bfp.round linalg.pack linalg.transpose tcomp.repack tensor.collapse_shape tensor.expand_shape
    ttnn.from_device ttnn.permute ttnn.reshape ttnn.slice_static ttnn.to_device ttnn.to_layout
    ttnn.to_memory_config ttnn.typecast ttnn.distribute_tensor ttnn.mesh_partition
""".split()  # noqa: SIM905


def with_residents(program: Program, weights: Collection[int]) -> Program:
    """`weights` are the positions of the arguments that are weights."""

    def on_device(tensor: int) -> bool:
        return program.tensors[tensor].placement.on_device

    arguments = [program.inputs[position].tensor for position in weights]
    frees = (op for op in program.ops if op.name == "ttnn.deallocate")
    if retained := {op.operands[0]: why for op in frees if (why := op.attributes.get("retained"))}:
        kept = [tensor for tensor in arguments if tensor in retained and on_device(tensor)]
        return replace(program, residents=(*kept, *_slots(program, retained)))

    forms = {*arguments, *(tensor for op in program.setup for tensor in op.results)}
    homes = {tensor: tensor for tensor in forms if on_device(tensor)}
    """For a form of a weight that starts on the device, the tensor that it starts as."""
    residents, sent = set[int](), _bound_for_the_device(program)
    for op in program.ops:
        if op.name.endswith(".constant"):
            forms.update(op.results)
        elif op.name in _CONVERSIONS and op.operands[0] in forms:
            forms.update(op.results)
            if op.operands[0] in homes:
                homes[op.results[0]] = homes[op.operands[0]]
        elif op.results:
            serves = _fetches(op) or not sent.isdisjoint(op.results)
            read = (t for t in forms.intersection(op.operands) if on_device(t) or serves)
            residents.update(homes.get(tensor, tensor) for tensor in read)
    return replace(program, residents=tuple(sorted(residents)))


def _slots(program: Program, retained: Mapping[int, str]) -> tuple[int, ...]:
    """tt-mlir's TTNN says what stays. Only a trace's slots are there before they are made."""
    slots = {tensor for tensor, why in retained.items() if why == Retained.SLOT}
    made = {op.results[0] for op in program.ops if op.name in ("ttnn.assign", "ttnn.to_device")}
    return tuple(sorted(slots & made))


def _bound_for_the_device(program: Program) -> set[int]:
    """The tensors that are there or lead there, such as a stack from which the host picks one."""
    found = {i for i, tensor in enumerate(program.tensors) if tensor.placement.on_device}
    for op in reversed(program.ops):
        if not found.isdisjoint(op.results):
            found.update(op.operands)
    return found


def _fetches(op: Op) -> bool:
    """Whether the device reads operands that the binary places in host memory."""
    if op.programs:
        return any(not inner.host_reason for body in op.programs for inner in body.ops)
    if op.name in NEEDS:
        return NEEDS[op.name].weights_on_host and not op.host_reason
    return op.name.startswith(("linalg.", "tensor.", "iree_codegen.")) and not op.host_reason
