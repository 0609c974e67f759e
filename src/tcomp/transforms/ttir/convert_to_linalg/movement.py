"""Data movement. What an indexing map can say becomes a generic, which fusion then folds away."""

from itertools import accumulate, pairwise
from math import prod
from operator import mul

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, Shape, convert
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Axes
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.movement import Repeat
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule, rebuilt, users
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, taken_at, widened
from tcomp.transforms.linalg.building import concatenated, empty, generic, padded, sliced
from tcomp.transforms.ttir.convert_to_linalg.elementwise import aligned, computed
from tcomp.transforms.ttir.evaluation import constant


def _copy(op: TensorOp, emit: Emitter, axes: Axes) -> SSAValue:
    shape = op.spec.shape
    output = empty(emit, shape, linalg.element_of(op.result)), aligned(shape, shape)
    return generic(emit, len(shape), [(op.operands[0], axes)], output, lambda s, x, _: x)


def _permute(op: ttir.PermuteOp, emit: Emitter) -> SSAValue:
    return _copy(op, emit, tuple(map(plain(op.permutation).index, range(op.spec.rank))))


def _repeat(op: Repeat, emit: Emitter) -> SSAValue:
    if op.is_broadcast:
        return _copy(op, emit, aligned(shape_of(op.input), op.spec.shape))
    return _repeated(emit, op.input, op.repeats, (1,) * op.spec.rank)


def _repeat_interleave(op: ttir.RepeatInterleaveOp, emit: Emitter) -> SSAValue:
    ones = (1,) * op.spec.rank
    axis = op.axis(plain(op.dim), len(ones))
    return _repeated(emit, op.input, ones, resized(ones, axis, plain(op.repeats)))


def _repeated(emit: Emitter, x: SSAValue, outside: Shape, inside: Shape) -> SSAValue:
    """Each axis has copies of its whole, and each element has copies of itself.

    It is a broadcast along new axes, which are then merged with the old.
    """
    loops: list[int] = []
    axes, groups = [], []
    for before, size, after in zip(outside, shape_of(x), inside, strict=True):
        group = [*[before] * (before > 1), size, *[after] * (after > 1)]
        axes.append(len(loops) + (before > 1))
        groups.append(range(len(loops), len(loops) + len(group)))
        loops += group
    if len(loops) == len(axes):
        return x
    element, merged = linalg.element_of(x), (prod(loops[i] for i in group) for group in groups)
    output = empty(emit, loops, element), tuple(range(len(loops)))
    copies = generic(emit, len(loops), [(x, tuple(axes))], output, lambda s, x, _: x)
    return emit(linalg.CollapseShapeOp(copies, groups, linalg.tensor_of(element, tuple(merged))))


def _upsample(op: ttir.Upsample2dOp, emit: Emitter) -> SSAValue:
    if op.mode.data == "nearest":
        return _repeated(emit, op.input, (1, 1, 1, 1), (1, *op.scales(), 1))
    x = widened(emit, op.input)
    for axis, scale in enumerate(op.scales(), 1):
        x = _interpolated(emit, x, axis, scale) if scale > 1 else x
    return cast(emit, x, op.spec.dtype)


def _interpolated(emit: Emitter, x: SSAValue, axis: int, scale: int) -> SSAValue:
    """Each new pixel is its own old one, drawn toward the neighbour on its side of the centre."""
    size, dtype = shape_of(x)[axis], spec_of(x).dtype
    own, phase = np.divmod(np.arange(size * scale), scale)
    offset = (2 * phase + 1 - scale) / (2 * scale)
    neighbours = np.clip(own + np.sign(offset).astype(int), 0, size - 1)
    pull = emit(ttir.ConstantOp(convert(np.abs(offset), dtype).reshape(-1, *[1] * (3 - axis))))
    near, far = (taken_at(emit, x, axis, indices) for indices in (own, neighbours))
    return computed(emit, lambda near, far, pull: near * (1 - pull) + far * pull, near, far, pull)


def _pad(op: ttir.PadOp, emit: Emitter) -> SSAValue:
    low, high = plain(op.padding)[::2], plain(op.padding)[1::2]
    return padded(emit, op.input, low, high, convert(plain(op.value), op.spec.dtype))


def _concat(op: ttir.ConcatOp, emit: Emitter) -> SSAValue:
    return concatenated(emit, op.inputs, op.axis(plain(op.dim), op.spec.rank))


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
    if not linalg.is_signless(linalg.element_of(op.result)):  # arith has no such constants.
        signed = op.spec._replace(dtype=DType.of(f"i{op.spec.dtype.bits}"))
        bits = op.value.data.mapped(lambda x: x.view(signed.dtype.numpy), signed)
        return cast(emit, constant(emit, bits), op.spec.dtype)
    return emit(linalg.ConstantOp(op.value))


RULES: dict[type[Operation], Rule] = {
    ttir.PermuteOp: _permute,
    ttir.BroadcastOp: _repeat,
    ttir.RepeatOp: _repeat,
    ttir.RepeatInterleaveOp: _repeat_interleave,
    ttir.Upsample2dOp: _upsample,
    ttir.SliceStaticOp: lambda op, emit: sliced(emit, op.input, op.ranges()),
    ttir.PadOp: _pad,
    ttir.ConcatOp: _concat,
    ttir.ReshapeOp: _reshape,
    ttir.ConstantOp: _constant,
}
