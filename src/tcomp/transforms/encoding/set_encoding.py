"""Put encodings on the operands of matmuls, and carry them on through parallel generics.

Needs: linalg on tensors. It knows no target. Guarantees: the same values.

    %0 = matmul(%x, %w)                 %0 = matmul(set_encoding(%x), set_encoding(%w))
    %1 = generic(%0, %bias)     ->      %1 = generic(%0, set_encoding(%bias))
    return %1                           return unset_encoding(%1)
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import linalg
from tcomp.dialects.encoding import (
    EncodingAttr,
    SetEncodingOp,
    UnsetEncodingOp,
    Use,
    encoding_of,
    with_encoding,
)
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite, users
from tcomp.transforms.encoding.resolve import is_tileable
from tcomp.transforms.linalg.building import is_parallel_generic, on_operands, reads


class SetEncodings(Pass):
    name = "iree-dispatch-creation-set-encoding"

    propagate: bool = True

    def run(self, module: ModuleOp) -> None:
        rewrite(module, self._encode)

    def _encode(self, op: Operation, emit: Emitter) -> Sequence[SSAValue] | None:
        if not isinstance(op, linalg.Structured) or any(map(encoding_of, op.operands)):
            return None
        uses = _of_product(op) or (_inherited(op) if self.propagate else None)
        if uses is None:
            return None
        operands = [_encoded(emit, *pair) for pair in zip(op.operands, uses, strict=True)]
        return [emit(UnsetEncodingOp(result)) for result in on_operands(emit, op, operands)]


def _of_product(op: linalg.Structured) -> list[Use] | None:
    if not op.results or not is_tileable(op):
        return None
    types, maps = tuple(map(linalg.element_of, op.operands)), tuple((m,) for m in op.maps())
    return [Use(index, types, maps, op.loops()) for index in range(3)]


def _inherited(op: linalg.Structured) -> list[Use] | None:
    """If an input that spans all the loops was packed, the others are packed to match."""
    if not is_parallel_generic(op) or any(None in axes for _, axes in reads(op)[len(op.inputs) :]):
        return None
    for value, lead in reads(op):
        if not isinstance(unset := value.owner, UnsetEncodingOp) or _is_reduced(value):
            continue
        spans = None not in lead and len(lead) == len(op.loops())
        if spans and isinstance(encoding := encoding_of(unset.source), EncodingAttr):
            return [_along(encoding.data, lead, axes) for _, axes in reads(op)]
    return None


def _is_reduced(value: SSAValue) -> bool:
    """A reduction reads it unpacked, so there is nothing left to save."""
    structured = (op for op in users(value) if isinstance(op, linalg.Structured))
    return any(op.reduced() and not is_tileable(op) for op in structured)


def _along(use: Use, lead: linalg.Axes, axes: linalg.Axes) -> Use:
    if axes == lead:
        return use
    further = linalg.map_of(len(lead), (None if a is None else lead.index(a) for a in axes))
    chains = list(use.user_indexing_maps)
    if chains:
        chains[use.operand_index] += (further,)
    return replace(use, user_indexing_maps=tuple(chains))


def _encoded(emit: Emitter, value: SSAValue, use: Use) -> SSAValue:
    encoding, op = EncodingAttr(use), value.owner
    if linalg.element_of(value) == value.type:
        return value
    if isinstance(op, UnsetEncodingOp) and encoding_of(op.source) == encoding:
        return op.source
    if isinstance(op, linalg.EmptyOp | linalg.FillOp):
        empty = emit(linalg.EmptyOp(with_encoding(value.type, encoding)))
        if isinstance(op, linalg.EmptyOp):
            return empty
        return on_operands(emit, op, [*op.inputs, empty])[0]
    return emit(SetEncodingOp(value, encoding))
