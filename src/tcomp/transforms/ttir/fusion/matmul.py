"""What a matmul can do by itself: transpose its operands, add a bias, and activate.

relu(%x @ permute(%w, [1, 0]) + %b)       ->      linear(%x, %w, %b) {transpose_b, relu}
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.elementwise import Unary
from tcomp.dialects.ops.movement import Reshape
from tcomp.ir.attributes import boolean, plain
from tcomp.ir.rewrite import Emitter, rebuilt
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, permuted, reshaped
from tcomp.transforms.common.rule_tables import Rules
from tcomp.transforms.ttir.broadcasts import is_whole, one_per_column
from tcomp.transforms.ttir.fusion.terms import Term, as_result
from tcomp.transforms.ttir.profile import Fused, Profile


def swapped(order: Sequence[int]) -> list[int]:
    return [*order[:-2], order[-1], order[-2]]


def _turns_rows(op: ttir.PermuteOp) -> bool:
    """Whether the last axis becomes the one before. A permute that keeps it last is cheaper."""
    order = plain(op.permutation)
    return len(order) > 1 and bool(order[-2] == len(order) - 1)


def _transposed_operand(op: ttir.MatmulOp | ttir.LinearOp, emit: Emitter) -> SSAValue | None:
    for position, flag in enumerate(("transpose_a", "transpose_b")):
        factor = value = op.operands[position]
        if isinstance(value.owner, ttir.TypecastOp) and value.has_one_use():
            value = value.owner.input
        if not isinstance(permute := value.owner, ttir.PermuteOp) or not _turns_rows(permute):
            continue
        order = swapped(plain(permute.permutation))
        if order == sorted(order) or value.has_one_use():
            operands = list(op.operands)
            operands[position] = cast(
                emit, permuted(emit, permute.input, order), spec_of(factor).dtype
            )
            flipped = rebuilt(op, operands, op.result.type)
            flipped.properties = {**op.properties, flag: boolean(not op.transposes()[position])}
            return emit(flipped)
    return None


def _transposed_result(op: ttir.PermuteOp, emit: Emitter) -> SSAValue | None:
    """`(a @ b).T` is `b.T @ a.T`."""
    matmul = op.input.owner
    if not isinstance(matmul, ttir.MatmulOp) or not op.input.has_one_use():
        return None
    order, rank = plain(op.permutation), op.spec.rank
    if order[-1] != rank - 2 or {spec_of(factor).rank for factor in matmul.factors} != {rank}:
        return None
    flip_a, flip_b = matmul.transposes()
    turned = emit(ttir.MatmulOp(matmul.b, matmul.a, not flip_b, not flip_a))
    return permuted(emit, turned, [swapped(range(rank))[axis] for axis in order])


def _bias(root: ttir.AddOp, emit: Emitter) -> SSAValue | None:
    if not (dtype := root.spec.dtype).is_float:
        return None
    for total, bias in Term.root(root).either_way(ttir.AddOp):
        op = total.value.owner
        if not isinstance(op, ttir.MatmulOp | ttir.LinearOp) or len(op.operands) > 2:
            continue
        if total.shared or total.dtype is not dtype or not is_whole(total.broadcast):
            continue
        row = op.spec.shape[-1:]
        if len(shape_of(op.b)) == 2 and one_per_column(bias.broadcast, *row):
            vector = bias.shaped(emit, row, dtype)
            return as_result(emit, root, ttir.LinearOp(op.a, op.b, vector, *op.transposes()))
    return None


def _activation(root: Unary, emit: Emitter) -> SSAValue | None:
    value = root.input
    if isinstance(value.owner, Reshape) and value.has_one_use():
        value = value.owner.input
    if not isinstance(op := value.owner, ttnn.Activated) or op.activation is not None:
        return None
    if not value.has_one_use() or not op.spec.dtype.is_float:
        return None
    activated = rebuilt(op, op.operands, op.result.type)
    activated.properties = {**op.properties, "activation": StringAttr(_NAMES[root.meaning])}
    return reshaped(emit, emit(activated), root.spec.shape)


def rules(profile: Profile) -> Rules:
    return {
        ttir.MatmulOp: [_transposed_operand],
        ttir.LinearOp: [_transposed_operand],
        ttir.PermuteOp: [_transposed_result],
        ttir.AddOp: [profile.where_wanted(Fused.LINEAR, _bias)],
    }


_NAMES: dict[type, str] = {kind: name for name, kind in ttnn.ACTIVATIONS.items()}

ACTIVATING: Rules = {kind: [_activation] for kind in _NAMES}
"""On TTNN, since TTIR's matmuls have no activation."""
