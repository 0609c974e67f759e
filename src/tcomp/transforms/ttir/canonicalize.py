"""Drop data movement that does nothing, merge chains of it, and erase unused ops.

Guarantees: the same bits. It does no arithmetic, not even on constants.

    reshape(reshape(%x, 1x512x768), 512x768)      ->      %x
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.movement import Permute, Reshape
from tcomp.ir.attributes import plain
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, Rule, rebuilt, rewrite
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import permuted, reshaped, splat
from tcomp.transforms.ttir.evaluation import splat_element


class Canonicalize(Pass):
    name = "canonicalize"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, RULES)


def _if_same_type(op: TensorOp, emit: Emitter) -> SSAValue | None:
    """For ops that can only be the identity when they keep the type."""
    x = op.operands[0]
    is_same = spec_of(x) == op.spec and x.type == op.result.type  # The first is quick to fail.
    return x if is_same and len(op.operands) == 1 else None


def _of_splat(op: TensorOp, emit: Emitter) -> SSAValue | None:
    element = splat_element(op.operands[0])
    return None if element is None else splat(emit, element, op.spec.shape)


def _repeat(op: TensorOp, emit: Emitter) -> SSAValue | None:
    return _if_same_type(op, emit) or _of_splat(op, emit)


def _reshape(op: ttir.ReshapeOp, emit: Emitter) -> SSAValue | None:
    if isinstance(source := op.input.owner, Reshape):
        return reshaped(emit, source.input, op.spec.shape)
    return _if_same_type(op, emit) or _of_splat(op, emit)


def _permute(op: ttir.PermuteOp, emit: Emitter) -> SSAValue | None:
    order = plain(op.permutation)
    if isinstance(source := op.input.owner, Permute):
        return permuted(emit, source.input, [plain(source.permutation)[axis] for axis in order])
    return op.input if list(order) == sorted(order) else _of_splat(op, emit)


def _slice(op: ttir.SliceStaticOp, emit: Emitter) -> SSAValue | None:
    return op.input if op.ranges() == list(map(range, shape_of(op.input))) else None


def _concat(op: ttir.ConcatOp, emit: Emitter) -> SSAValue | None:
    parts = [part for part in op.operands if all(shape_of(part))]
    is_uniform = all(spec_of(part).dtype is op.spec.dtype for part in op.operands)
    if is_uniform and 0 < len(parts) < len(op.operands):
        return parts[0] if len(parts) == 1 else emit(rebuilt(op, parts, op.result.type))
    return _if_same_type(op, emit)


RULES: dict[type[Operation], Rule] = {
    ttir.ReshapeOp: _reshape,
    ttir.PermuteOp: _permute,
    ttir.BroadcastOp: _repeat,
    ttir.RepeatOp: _repeat,
    ttir.SliceStaticOp: _slice,
    ttir.ConcatOp: _concat,
    ttir.PadOp: _if_same_type,
    ttir.TypecastOp: _if_same_type,
}
