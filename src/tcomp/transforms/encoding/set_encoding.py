"""Put encodings on the operands of matmuls, and carry them on through parallel generics.

Needs: linalg on tensors. Guarantees: the same values. The encodings name no target, but a matmul
gets none if the target's tiles would be nearly all padding, as for a batch of short dot products.

    %0 = matmul(%x, %w)                 %0 = matmul(set_encoding(%x), set_encoding(%w))
    %1 = generic(%0, %bias)     ->      %1 = generic(%0, set_encoding(%bias))
    return %1                           return unset_encoding(%1)
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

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
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused, rewrite_ops, users
from tcomp.ir.types import dtype_of
from tcomp.ir.walk import ops_in
from tcomp.targets.gpu import DEFAULT, GPU
from tcomp.transforms.encoding.resolve import gpu_for, is_tileable, operand_packing
from tcomp.transforms.encoding.tiles import Tiles
from tcomp.transforms.linalg.building import is_parallel_generic, on_operands, reads

_MOST_GROWTH = 8
"""How many times their size a matmul's three tensors may take, together, once they are padded."""
_NEGLIGIBLE_BYTES = 1 << 20
"""Up to this size they may grow by any factor."""


class SetEncodings(Pass):
    name = "iree-dispatch-creation-set-encoding"

    propagate: bool = True
    target: str = DEFAULT

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            is_wasteful = cache(partial(_is_wasteful, gpu_for(function, self.target)))
            rewrite_ops(ops_in(function.body.block), partial(self._encode, is_wasteful))
            erase_unused(ops_in(function.body.block))

    def _encode(
        self, is_wasteful: Callable[[Use], bool], op: Operation, emit: Emitter
    ) -> Sequence[SSAValue] | None:
        if not isinstance(op, linalg.Structured) or any(map(encoding_of, op.operands)):
            return None
        if (uses := _of_product(op)) and is_wasteful(uses[0]):
            return None
        uses = uses or (_inherited(op) if self.propagate else None)
        if uses is None:
            return None
        operands = [_encoded(emit, *pair) for pair in zip(op.operands, uses, strict=True)]
        return [emit(UnsetEncodingOp(result)) for result in on_operands(emit, op, operands)]


def _of_product(op: linalg.Structured) -> list[Use] | None:
    if not op.results or not is_tileable(op):
        return None
    types, maps = tuple(map(linalg.element_of, op.operands)), tuple((m,) for m in op.maps())
    return [Use(index, types, maps, op.loops()) for index in range(3)]


def _is_wasteful(gpu: GPU, use: Use) -> bool:
    """One small size is not enough: a row by a large weight pads little beside that weight."""
    if (mma := Tiles(gpu).of(use)) is None:
        return False
    maps = [affine for (affine,) in use.user_indexing_maps]
    roles, logical, stored = linalg.Roles.of(maps), 0, 0
    for operand, (affine, element) in enumerate(zip(maps, use.element_types, strict=True)):
        axes, width = linalg.axes_of(affine), dtype_of(element).itemsize
        shape = affine.eval([size or 1 for size in use.iteration_sizes], ())
        logical += math.prod(shape) * width
        stored += math.prod(operand_packing(mma, operand, roles, axes).padded_shape(shape)) * width
    return stored > max(_MOST_GROWTH * logical, _NEGLIGIBLE_BYTES)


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
