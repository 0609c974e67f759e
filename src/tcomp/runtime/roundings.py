"""Giving each conversion that TTNN's types imply an op of its own, as kernels and loops need.

A `to_layout` may change the element type, and any op may give block floats. The audit counts the
program as it is written; this is only how its values are computed.

    %1 = matmul(%x, %w) : bfp8      ->      %2 = matmul(%x, %w) : bf16;  %1 = bfp.round(%2)
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tcomp.binary.model import Op, Program, TensorType
from tcomp.core.errors import Location

_TRANSFERS = ("ttnn.to_device", "ttnn.from_device", "ttnn.to_memory_config", "ttnn.to_layout")


def with_roundings(program: Program) -> Program:
    types = list(program.tensors)

    def unrounded(tensor: int) -> int:
        spec, placement = types[tensor]
        types.append(TensorType(spec, replace(placement, packing=None)))
        return len(types) - 1

    def rounding(source: int, tensor: int, location: Location) -> Op:
        format = types[tensor].placement.packing
        return Op("bfp.round", (source,), (tensor,), {"format": format}, location)

    def spelt_out(ops: Sequence[Op]) -> Iterator[Op]:
        for op in ops:
            if changes_type(op, types):
                op = replace(op, name="ttnn.typecast")
            if not (wide := {tensor: unrounded(tensor) for tensor in packed_by(op, types)}):
                yield op
                continue
            yield replace(op, results=tuple(wide.get(tensor, tensor) for tensor in op.results))
            yield from (rounding(wide[tensor], tensor, op.location) for tensor in wide)

    ports, first = list(program.inputs), []
    for i, port in enumerate(program.inputs):
        if types[port.tensor].placement.packing:
            ports[i] = replace(port, tensor=unrounded(port.tensor))
            first.append(rounding(ports[i].tensor, port.tensor, port.location))
    setup, ops = tuple(spelt_out(program.setup)), (*first, *spelt_out(program.ops))
    if len(types) == len(program.tensors) and not any(
        changes_type(op, types) for op in (*program.setup, *program.ops)
    ):
        return program
    return replace(program, tensors=tuple(types), inputs=tuple(ports), setup=setup, ops=ops)


def changes_type(op: Op, types: Sequence[TensorType]) -> bool:
    if op.name != "ttnn.to_layout":
        return False
    return types[op.operands[0]].spec.dtype is not types[op.results[0]].spec.dtype


def packed_by(op: Op, types: Sequence[TensorType]) -> list[int]:
    """Its results that are block floats, unless they come from its kernel as those already."""
    if op.name.startswith("bfp.") or not (
        packed := [tensor for tensor in op.results if types[tensor].placement.packing]
    ):
        return []
    moves = op.name in _TRANSFERS and (
        types[op.operands[0]].placement.packing == types[packed[0]].placement.packing
    )
    return [] if moves else packed
