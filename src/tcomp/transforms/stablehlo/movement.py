"""Constants and static data movement, all of which TTIR can say.

TTIR's broadcast keeps the rank and the order of axes, so one `broadcast_in_dim` can take three ops:

    %1 = stablehlo.broadcast_in_dim %0, dims = [2, 0] : 3x4 -> 4x5x3

    %a = ttir.permute %0, [1, 0]      : 4x3       only where dims are out of order
    %b = ttir.reshape %a              : 4x1x3     only where the rank changes
    %1 = ttir.broadcast %b, [1, 5, 1] : 4x5x3
"""

from collections.abc import Hashable, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from tcomp.core.dtypes import DType, Shape, convert
from tcomp.dialects import stablehlo, ttir
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.forms import Numbering
from tcomp.ir.rewrite import Emitter, Rule, replace_op
from tcomp.ir.types import spec_of
from tcomp.ir.walk import ops_in
from tcomp.transforms.common.reshaping import expanded, permuted, reshaped, splat
from tcomp.transforms.stablehlo.known import known, require_static_shape, static_sizes
from tcomp.transforms.ttir.evaluation import constant


def filled(op: stablehlo.OneResult, emit: Emitter, value: float) -> SSAValue:
    return splat(emit, convert(value, op.spec.dtype), op.spec.shape)


def sliced(emit: Emitter, value: SSAValue, ranges: Mapping[int, range]) -> SSAValue:
    """`ranges` are by axis. The other axes are kept whole."""
    whole = list(map(range, shape_of(value)))
    taken = [ranges.get(axis, all_) or range(0) for axis, all_ in enumerate(whole)]
    if taken == whole:
        return value
    ends = [r[-1] + 1 if r else 0 for r in taken]
    return emit(ttir.SliceStaticOp(value, [r.start for r in taken], ends, [r.step for r in taken]))


def joined(emit: Emitter, parts: Sequence[SSAValue], axis: int) -> SSAValue:
    parts = [part for part in parts if shape_of(part)[axis]] or parts[:1]
    return parts[0] if len(parts) == 1 else emit(ttir.ConcatOp(parts, axis))


def flipped(emit: Emitter, value: SSAValue, axes: Sequence[int]) -> SSAValue:
    axes = [axis for axis in axes if shape_of(value)[axis] > 1]
    return emit(ttir.ReverseOp(value, axes)) if axes else value


def padded(
    emit: Emitter, x: SSAValue, fill: SSAValue, low: Shape, high: Shape, interior: Shape
) -> SSAValue:
    """As `stablehlo.pad`. To dilate `a b c`, each is padded as a row of its own: `a 0 b 0 c 0`."""
    surplus = [0] * len(low)
    for axis, gap in enumerate(interior):
        shape = shape_of(x)
        if gap and shape[axis] > 1:
            rows = reshaped(emit, x, (*shape[: axis + 1], 1, *shape[axis + 1 :]))
            none = (0,) * (len(shape) + 1)
            rows = _edged(emit, rows, fill, none, resized(none, axis + 1, gap))
            x = reshaped(emit, rows, resized(shape, axis, shape[axis] * (gap + 1)))
            surplus[axis] = gap
    high = tuple(after - extra for after, extra in zip(high, surplus, strict=True))
    x = _edged(emit, x, fill, *(tuple(max(n, 0) for n in side) for side in (low, high)))
    cuts = enumerate(zip(shape_of(x), low, high, strict=True))
    return sliced(emit, x, {i: range(max(-lo, 0), n + min(hi, 0)) for i, (n, lo, hi) in cuts})


def _edged(emit: Emitter, x: SSAValue, fill: SSAValue, low: Shape, high: Shape) -> SSAValue:
    if not any(low + high):
        return x
    element, sides = known(fill), list(zip(low, high, strict=True))
    if not spec_of(x).size:
        return expanded(emit, fill, tuple(map(sum, zip(shape_of(x), low, high, strict=True))))
    # TTIR's pad takes its value as an f32.
    if element is not None and float(convert(element, DType.F32)) == element.item():
        return emit(ttir.PadOp(x, [n for pair in sides for n in pair], float(element)))
    for axis, pair in enumerate(sides):
        shapes = (resized(shape_of(x), axis, n) for n in pair)
        before, after = ([expanded(emit, fill, shape)] if shape[axis] else [] for shape in shapes)
        x = joined(emit, [*before, x, *after], axis)
    return x


def _dynamic_pad(op: stablehlo.DynamicPadOp, emit: Emitter) -> SSAValue:
    amounts = [static_sizes(op, "the padding", value) for value in op.operands[2:]]
    if (shape := op.padded_shape(*amounts)) != op.spec.shape:
        raise op.error(f"the padding gives shape {list(shape)}, but the result is {op.spec}")
    return padded(emit, op.operand, op.padding_value, *amounts)


def _broadcast_in_dim(op: stablehlo.BroadcastInDim, emit: Emitter) -> SSAValue:
    require_static_shape(op, *op.operands[1:])
    dims, shape = op.ints("broadcast_dimensions"), op.spec.shape
    sizes = dict(zip(dims, op.source.shape, strict=True))
    ordered = permuted(emit, op.operands[0], sorted(range(len(dims)), key=dims.__getitem__))
    aligned = reshaped(emit, ordered, [sizes.get(axis, 1) for axis in range(len(shape))])
    repeats = [size if sizes.get(axis, 1) == 1 else 1 for axis, size in enumerate(shape)]
    return aligned if set(repeats) <= {1} else emit(ttir.BroadcastOp(aligned, repeats))


def share_constants(block: Block) -> None:
    """JAX writes and broadcasts a constant anew at each use, and they can be half of a model."""
    seen: dict[Hashable, Operation] = {}
    key_of, shared = Numbering().key, (stablehlo.Constant, stablehlo.BroadcastInDim)
    for op in ops_in(block):
        if isinstance(op, shared) and (first := seen.setdefault(key_of(op), op)) is not op:
            replace_op(op, first.results)


def _reshape(op: stablehlo.Reshape, emit: Emitter) -> SSAValue:
    require_static_shape(op, *op.operands[1:])
    return reshaped(emit, op.operands[0], op.spec.shape)


def _iota(op: stablehlo.Iota, emit: Emitter) -> SSAValue:
    require_static_shape(op, *op.operands)
    return emit(ttir.ArangeOp(op.spec, plain(op.iota_dimension)))


RULES: dict[type[Operation], Rule] = {
    stablehlo.Constant: lambda op, emit: constant(emit, op.value.data),
    stablehlo.ConstantLikeOp: lambda op, emit: filled(op, emit, plain(op.value)),
    stablehlo.GetDimensionSizeOp: lambda op, emit: filled(op, emit, op.size()),
    stablehlo.ImagOp: lambda op, emit: filled(op, emit, 0),
    stablehlo.Iota: _iota,
    stablehlo.Reshape: _reshape,
    stablehlo.BroadcastInDim: _broadcast_in_dim,
    stablehlo.BroadcastOp: lambda op, emit: expanded(emit, op.operand, op.spec.shape),
    stablehlo.TransposeOp: lambda op, emit: permuted(emit, op.operand, op.ints("permutation")),
    stablehlo.ReverseOp: lambda op, emit: flipped(emit, op.operand, op.ints("dimensions")),
    stablehlo.ConcatenateOp: lambda op, emit: joined(emit, op.inputs, plain(op.dimension)),
    stablehlo.SliceOp: lambda op, emit: sliced(emit, op.operand, dict(enumerate(op.ranges()))),
    stablehlo.PadOp: lambda op, emit: padded(emit, op.operand, op.padding_value, *op.amounts()),
    stablehlo.DynamicPadOp: _dynamic_pad,
}
