"""Giving each conversion that TTNN's types imply an op of its own, as kernels and scripts need.

A `to_layout` may change the element type, an op's operands may differ in theirs, and any op may
give block floats. The audit counts a program as it is written; this is how its values come about.

    %1 = matmul(%x, %w) : bfp8      ->      %2 = matmul(%x, %w) : bf16;  %1 = bfp.round(%2)
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tcomp import scalar
from tcomp.binary.model import Op, Program, TensorType
from tcomp.core.dtypes import DType, promote
from tcomp.core.errors import Location
from tcomp.targets.ttnn import NEEDS

_MOVES = {
    f"ttnn.{op}" for op in ("to_device", "from_device", "to_memory_config", "to_layout", "reshape")
}
"""These leave each block of values together, if the rows stay as long."""


def with_conversions(program: Program) -> Program:
    """The program itself, if it implies none. New tensors are numbered after its own."""
    spelling = _Spelling(program.tensors)
    ports, first = list(program.inputs), []
    for i, port in enumerate(program.inputs):
        if program.tensors[port.tensor].placement.packing:
            ports[i] = replace(port, tensor=spelling.unpacked(port.tensor))
            first.append(spelling.rounding(ports[i].tensor, port.tensor, port.location))
    setup, ops = tuple(spelling.ops(program.setup)), (*first, *spelling.ops(program.ops))
    if len(spelling.types) == len(program.tensors):
        return program
    return replace(
        program, tensors=tuple(spelling.types), inputs=tuple(ports), setup=setup, ops=ops
    )


class _Spelling:
    def __init__(self, types: Sequence[TensorType]) -> None:
        self.types = list(types)

    def unpacked(self, like: int, dtype: DType | None = None) -> int:
        spec, placement = self.types[like]
        spec = spec._replace(dtype=dtype or spec.dtype)
        self.types.append(TensorType(spec, replace(placement, packing=None)))
        return len(self.types) - 1

    def rounding(self, source: int, tensor: int, location: Location) -> Op:
        format = self.types[tensor].placement.packing
        return Op("bfp.round", (source,), (tensor,), {"format": format}, location)

    def ops(self, ops: Sequence[Op]) -> Iterator[Op]:
        for op in ops:
            if casts := self._casts(op):
                yield from casts.values()
                op = replace(
                    op,
                    operands=tuple(casts[t].results[0] if t in casts else t for t in op.operands),
                )
            wide = {tensor: self.unpacked(tensor) for tensor in self._packed_by(op)}
            yield replace(op, results=tuple(wide.get(t, t) for t in op.results)) if wide else op
            yield from (self.rounding(wide[tensor], tensor, op.location) for tensor in wide)

    def _dtype(self, tensor: int) -> DType:
        return self.types[tensor].spec.dtype

    def _casts(self, op: Op) -> dict[int, Op]:
        """By operand, for those that are not yet of the type in which the op computes."""
        dtype = self._computes_in(op)
        return {
            t: Op("ttnn.typecast", (t,), (self.unpacked(t, dtype),), {}, op.location)
            for t in (dict.fromkeys(_data(op)) if dtype else ())
            if self._dtype(t) is not dtype
        }

    def _computes_in(self, op: Op) -> DType | None:
        """None if its kernel takes the operands as they are, as any does floats of two widths."""
        if op.name == "ttnn.to_layout":
            return self._dtype(op.results[0])
        if not (
            op.name in NEEDS and op.operands and self.types[op.operands[0]].placement.on_device
        ):
            return None
        if op.name.removeprefix("ttnn.") not in scalar.BY_TTNN_OP:
            return None
        dtypes = set(map(self._dtype, _data(op)))
        if all(dtype.is_float for dtype in dtypes):
            return None
        needs_floats = all(dtype.is_float for dtype in NEEDS[op.name].dtypes)
        if any(d.is_float for d in dtypes) or (
            needs_floats and self._dtype(op.results[0]).is_float
        ):
            return DType.F32
        return promote(*dtypes)

    def _packed_by(self, op: Op) -> list[int]:
        """Its results that are block floats, unless they come from its kernel as those already."""
        packed = [tensor for tensor in op.results if self.types[tensor].placement.packing]
        if not packed or op.name.startswith("bfp."):
            return []
        packings = {self.types[tensor].placement.packing for tensor in (*op.operands[:1], *packed)}
        widths = {self.types[tensor].spec.shape[-1:] for tensor in (*op.operands[:1], *packed)}
        return [] if op.name in _MOVES and len(packings) == len(widths) == 1 else packed


def _data(op: Op) -> Sequence[int]:
    return op.operands[1:] if op.name == "ttnn.where" else op.operands
