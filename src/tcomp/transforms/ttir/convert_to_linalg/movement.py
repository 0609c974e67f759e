"""Data movement. What an indexing map can say becomes a generic, which fusion then folds away."""

from itertools import accumulate, pairwise
from operator import mul

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Axes
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.movement import Repeat
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule, rebuilt, users
from tcomp.transforms.linalg.building import empty, generic
from tcomp.transforms.ttir.convert_to_linalg.elementwise import aligned


def _copy(op: TensorOp, emit: Emitter, axes: Axes) -> SSAValue:
    shape = op.spec.shape
    output = empty(emit, shape, linalg.element_of(op.result)), aligned(shape, shape)
    return generic(emit, len(shape), [(op.operands[0], axes)], output, lambda s, x, _: x)


def _permute(op: ttir.PermuteOp, emit: Emitter) -> SSAValue:
    return _copy(op, emit, tuple(map(plain(op.permutation).index, range(op.spec.rank))))


def _repeat(op: Repeat, emit: Emitter) -> SSAValue | None:
    axes = aligned(shape_of(op.operands[0]), op.spec.shape)
    return _copy(op, emit, axes) if op.is_broadcast else None


def _reshape(op: ttir.ReshapeOp, emit: Emitter) -> SSAValue:
    before, after = shape_of(op.input), op.spec.shape
    if (matmul := _unflattened(op, emit)) is not None:
        return matmul
    if [size for size in before if size != 1] == [size for size in after if size != 1]:
        loops = (loop for loop, size in enumerate(after) if size != 1)
        return _copy(op, emit, tuple(None if size == 1 else next(loops) for size in before))
    cuts = sorted({*accumulate(before, mul)} & {*accumulate(after, mul)} - {1})
    common, value = tuple(b // a for a, b in pairwise([1, *cuts])), op.input
    if common != before:
        collapsed = TensorType(linalg.element_of(value), common)
        value = emit(linalg.CollapseShapeOp(value, _groups(before, cuts), collapsed))
    if common != after:
        value = emit(linalg.ExpandShapeOp(value, _groups(after, cuts), op.result.type))
    return value


def _groups(shape: Shape, cuts: list[int]) -> list[list[int]]:
    """The axes, in runs that end where the product of the sizes so far is a cut.

    >>> _groups((1, 2, 3, 4, 1), [6, 24])
    [[0, 1, 2], [3, 4]]
    """
    run = [sum(cut < reached for cut in cuts) for reached in accumulate(shape, mul)]
    return [[axis for axis in range(len(shape)) if run[axis] == i] for i in range(len(cuts))]


def _unflattened(op: ttir.ReshapeOp, emit: Emitter) -> SSAValue | None:
    """Exporters flatten a layer's input to a matrix and back, which would unpack it each time."""
    matmul, shape = op.input.owner, op.spec.shape
    if not isinstance(matmul, Contraction) or len(users(op.input)) > 1 or matmul.transposes()[0]:
        return None
    flat, weight, *bias = matmul.operands
    if not isinstance(flattening := flat.owner, ttir.ReshapeOp) or len(shape_of(weight)) != 2:
        return None
    rows, columns = shape_of(flattening.input), matmul.spec.shape[-1:]
    fits = rows[-1:] == shape_of(flat)[-1:] and shape == rows[:-1] + columns and len(shape) > 1
    if not fits or any(shape_of(value) not in (columns, (1, *columns)) for value in bias):
        return None
    return emit(rebuilt(matmul, [flattening.input, weight, *bias], op.result.type))


def _constant(op: ttir.ConstantOp, emit: Emitter) -> SSAValue | None:
    """One that the host reads stays TTIR."""
    if any(user.dialect_name() not in ("linalg", "tensor") for user in users(op.result)):
        return None
    return emit(linalg.ConstantOp(op.value))


RULES: dict[type[Operation], Rule] = {
    ttir.PermuteOp: _permute,
    ttir.BroadcastOp: _repeat,
    ttir.RepeatOp: _repeat,
    ttir.ReshapeOp: _reshape,
    ttir.ConstantOp: _constant,
}
