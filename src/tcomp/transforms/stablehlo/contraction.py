"""Contractions become `ttir.dot_general`, and every convolution one `ttir.conv2d`."""

from functools import partial

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, Shape, TensorSpec, convert, promote
from tcomp.dialects import stablehlo, ttir
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.dialects.stablehlo import Window
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, permuted, reshaped, scalar, splat, unpermuted
from tcomp.transforms.stablehlo.elementwise import applied
from tcomp.transforms.stablehlo.known import static_sizes
from tcomp.transforms.stablehlo.movement import filled, flipped, joined, sliced
from tcomp.transforms.stablehlo.window import dilated_and_padded, visited


def _factors(op: stablehlo.OneResult, emit: Emitter) -> tuple[SSAValue, SSAValue]:
    """In the result's type, unless that would round them."""
    dtypes = [spec_of(value).dtype for value in (*op.operands[:2], op.result)]
    floats = [dtype for dtype in dtypes if dtype.is_float]
    dtype = promote(*floats) if floats else op.spec.dtype
    return cast(emit, op.operands[0], dtype), cast(emit, op.operands[1], dtype)


def _sums_nothing(op: stablehlo.OneResult) -> bool:
    return not all(spec_of(value).size for value in op.operands[:2])


def _contraction(op: stablehlo.Contraction, emit: Emitter) -> SSAValue:
    if _sums_nothing(op):
        return filled(op, emit, 0)
    product = emit(ttir.DotGeneralOp(*_factors(op, emit), *op.roles()))
    if isinstance(op, stablehlo.EinsumOp):
        product = permuted(emit, product, op.order())
    return cast(emit, product, op.spec.dtype)


def _ragged_dot(op: stablehlo.RaggedDotOp, emit: Emitter) -> SSAValue:
    """One contraction, with a copy of `lhs` for each group in which the other runs are zero."""
    (contracted, batch), (ragged, groups) = op.roles(), op.grouped()
    if ragged in batch[0] or _sums_nothing(op):
        return _contraction(op, emit)
    lhs, rhs = _factors(op, emit)
    copies = emit(ttir.WhereOp(_runs(op, emit), lhs, scalar(emit, 0, lhs)))
    summed, shared = ([axis + 1 for axis in axes[0]] for axes in (contracted, batch))
    over_groups = [0] * len(groups)
    pairs = (over_groups + summed, groups + contracted[1]), (shared, batch[1])
    product = emit(ttir.DotGeneralOp(copies, rhs, *pairs))
    if not groups:
        others = (axis for axis in range(op.spec.rank) if axis != len(shared))
        product = permuted(emit, product, [len(shared), *others])
    return cast(emit, product, op.spec.dtype)


def _runs(op: stablehlo.RaggedDotOp, emit: Emitter) -> SSAValue:
    """For each group, where `lhs` is in its run. It broadcasts to Groups x the shape of `lhs`."""
    shape, leading, (ragged, _) = shape_of(op.lhs), op.leading(), op.grouped()
    order = [len(leading), *sorted(range(len(leading)), key=leading.__getitem__)]
    aligned = [
        shape_of(op.group_sizes)[-1],
        *(n if i in leading else 1 for i, n in enumerate(shape)),
    ]
    sizes = reshaped(emit, permuted(emit, cast(emit, op.group_sizes, DType.I32), order), aligned)
    ends = emit(ttir.CumSumOp(sizes, 0))
    line = TensorSpec(resized((1,) * len(aligned), ragged + 1, shape[ragged]), DType.I32)
    at, apply = emit(ttir.ArangeOp(line, ragged + 1)), partial(applied, emit)
    return apply("and", apply("ge", at, apply("subtract", ends, sizes)), apply("lt", at, ends))


def _dynamic_conv(op: stablehlo.DynamicConvOp, emit: Emitter) -> SSAValue:
    sides = static_sizes(op, "the padding", op.padding)
    if (spec := op.convolved(sides[::2], sides[1::2])) != op.spec:
        raise op.error(f"the result must be {spec}, but is declared {op.spec}")
    return _convolution(op, emit, sides[::2], sides[1::2])


def _convolution(op: stablehlo.Convolution, emit: Emitter, low: Shape, high: Shape) -> SSAValue:
    if _sums_nothing(op):
        return filled(op, emit, 0)
    (batch, feature, *image), kernel_order, (out_batch, out_feature, *out) = (
        op.dimension_numbers.data
    )
    x, kernel = _factors(op, emit)
    x, kernel = permuted(emit, x, [batch, *image, feature]), permuted(emit, kernel, kernel_order)
    reversals = enumerate(op.ints("window_reversal", len(image), default=0), start=2)
    kernel = flipped(emit, kernel, [axis for axis, is_reversed in reversals if is_reversed])
    if (batch_groups := plain(op.batch_group_count)) > 1:
        x = _batch_to_features(emit, x, batch_groups)
    groups = batch_groups * plain(op.feature_group_count)
    result = _channels_last(emit, x, kernel, op.windows(low, high), groups)
    order = [out_batch, *out, out_feature]
    result = reshaped(emit, result, [op.spec.shape[axis] for axis in order])
    return cast(emit, unpermuted(emit, result, order), op.spec.dtype)


def _batch_to_features(emit: Emitter, x: SSAValue, groups: int) -> SSAValue:
    """Groups of the batch become groups of features."""
    batch, *image, features = shape_of(x)
    split = reshaped(emit, x, (groups, batch // groups, *image, features))
    moved = permuted(emit, split, [*range(1, len(image) + 2), 0, len(image) + 2])
    return reshaped(emit, moved, (batch // groups, *image, groups * features))


def _channels_last(
    emit: Emitter, x: SSAValue, kernel: SSAValue, windows: list[Window], groups: int
) -> SSAValue:
    """The elements of the convolution, in the order batch, positions, features."""
    # conv2d itself pads two axes at most, only outward, and makes no holes.
    if len(windows) > 2 or any(w.base_dilation > 1 or w.low < 0 or w.high < 0 for w in windows):
        zero = splat(emit, convert(0, spec_of(x).dtype), ())
        x = dilated_and_padded(emit, x, zero, [Window(1), *windows, Window(1)])
        windows = [Window(w.size, w.stride, w.dilation) for w in windows]
    while len(windows) > 2:
        x, kernel = _fold_first_axis(emit, x, kernel, windows.pop(0))
    ones = (1,) * (2 - len(windows))
    down, across = [Window(1)] * len(ones) + windows
    conv = ttir.Conv2dOp(
        reshaped(emit, x, (shape_of(x)[0], *ones, *shape_of(x)[1:])),
        reshaped(emit, kernel, (*shape_of(kernel)[:2], *ones, *shape_of(kernel)[2:])),
        None,
        stride=(down.stride, across.stride),
        padding=(down.low, across.low, down.high, across.high),
        dilation=(down.dilation, across.dilation),
        groups=groups,
    )
    return emit(conv)


def _fold_first_axis(
    emit: Emitter, x: SSAValue, kernel: SSAValue, window: Window
) -> tuple[SSAValue, SSAValue]:
    """One spatial axis fewer: its positions join the batch, and its window the features."""
    (batch, length, *image, features), (outputs, inputs, _, *taps) = shape_of(x), shape_of(kernel)
    count = window.positions(length)
    parts = [sliced(emit, x, {1: visited(window, offset, count)}) for offset in range(window.size)]
    columns = [reshaped(emit, part, (batch * count, *image, features, 1)) for part in parts]
    stacked = joined(emit, columns, len(image) + 2)
    return (
        reshaped(emit, stacked, (batch * count, *image, features * window.size)),
        reshaped(emit, kernel, (outputs, inputs * window.size, *taps)),
    )


RULES: dict[type[Operation], Rule] = {
    stablehlo.Contraction: _contraction,
    stablehlo.RaggedDotOp: _ragged_dot,
    stablehlo.ConvolutionOp: lambda op, emit: _convolution(op, emit, *op.sides()),
    stablehlo.DynamicConvOp: _dynamic_conv,
}
