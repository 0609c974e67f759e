"""Convolutions as matmuls, and pooling as reductions, on Batch x Height x Width x Channels.

A convolution multiplies a matrix of patches (im2col), with a row for each pixel of the result, by
its filters. A transposed one multiplies the pixels as they are, and then adds up the products that
fall on each place (col2im). Groups are a batch of matmuls.

    conv2d(%x : 2x8x8x3, %w : 16x3x3x3)     ->      %0 = generic ins(pad(%x)) { yield }
                                                    %1 = collapse_shape %0 : 128x27
                                                    expand_shape linear(%1, %w : 16x27)
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineExpr

from tcomp.core.dtypes import Array, DType, Shape, ceil_div
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Scalars
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.window import Slide, Windowed
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import dtype_of, spec_of
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Definition
from tcomp.transforms.common.reshaping import cast, permuted, reshaped
from tcomp.transforms.linalg.building import Indexed, counters, empty, filled, nest, padded
from tcomp.transforms.ttir.convert_to_linalg.contraction import accumulator, narrowest, with_bias
from tcomp.transforms.ttir.convert_to_linalg.elementwise import computed, wide

_LEAST_COLUMNS = 8
"""Of a matrix instruction. With fewer filters in a group, patches cost more than they save."""


def _under(slide: Slide, position: AffineExpr, tap: AffineExpr) -> AffineExpr:
    """The pixel under one tap of the window."""
    return position * slide.stride + tap * slide.dilation - slide.before


def _takes_each_pixel(slide: Slide) -> bool:
    """Whether the windows are the pixels themselves."""
    return (slide.kernel, slide.stride, slide.before, slide.after) == (1, 1, 0, 0)


def _reaching(slide: Slide, place: AffineExpr, nth: AffineExpr) -> tuple[AffineExpr, AffineExpr]:
    """In a transposed convolution, the nth pixel and tap whose product falls on a place.

    They solve `pixel * stride + tap * dilation == place + before`. Where nothing does, the tap lies
    beyond the kernel. With a stride of 2, place 5 gets tap 1 of pixel 2 and tap 3 of pixel 1:

    >>> solutions = _reaching(Slide(4, 2, 1, 0, 0), *counters(2))
    >>> [[index.eval((5, nth), ()) for index in solutions] for nth in (0, 1)]
    [[2, 1], [1, 3]]
    """
    stride, dilation, place = slide.stride, slide.dilation, place + slide.before
    common = math.gcd(stride, dilation)
    period, step = stride // common, dilation // common
    first = place // common * pow(step, -1, period) % period
    # The offset keeps the dividend positive.
    pixel = (place - first * dilation + stride * dilation) // stride - nth * step - dilation
    tap = first + nth * period
    return pixel, tap if common == 1 else tap + (place % common).ceil_div(common) * slide.kernel


def _most_reaching(slide: Slide) -> int:
    return ceil_div(slide.kernel, slide.stride // math.gcd(slide.stride, slide.dilation))


def _within(emit: Emitter, read: Indexed, loops: Shape, fill: Any) -> Indexed:
    """The same read, of a tensor that is padded as far as the indices leave it."""
    (x, indices), points = read, np.indices(loops, sparse=True)
    reached = [np.asarray(index.eval(points, ())) for index in indices]  # type: ignore[arg-type]
    low = [max(-int(each.min()), 0) for each in reached]
    high = [max(int(each.max()) + 1 - n, 0) for each, n in zip(reached, shape_of(x), strict=True)]
    shifted = [index + by if by else index for index, by in zip(indices, low, strict=True)]
    return padded(emit, x, low, high, fill), shifted


def _over_windows(
    emit: Emitter, read: Indexed, loops: Shape, start: Any, combine: Definition
) -> SSAValue:
    """Reduces the last two of six loops. `start` is the padding too, so it must change nothing.

    As in linalg's pooling ops, an operand that is never read gives those loops their bounds.
    """
    element = linalg.element_of(read[0])
    window = empty(emit, loops[4:], element), counters(6)[4:]
    element = wide(element) if combine is m.add else element

    def body(s: Scalars, term: SSAValue, _: SSAValue, so_far: SSAValue) -> SSAValue:
        return s.trace(combine, s.cast(term, element), so_far)

    inputs = [_within(emit, read, loops, start), window]
    return nest(emit, loops, inputs, filled(emit, loops[:4], element, start), body)


def _collapsed(emit: Emitter, x: SSAValue, *groups: Sequence[int]) -> SSAValue:
    shape = tuple(math.prod(shape_of(x)[axis] for axis in group) for group in groups)
    return emit(linalg.CollapseShapeOp(x, groups, linalg.tensor_of(linalg.element_of(x), shape)))


def is_matmul(op: ttir.ImageConvolution) -> bool:
    """Whether it is lowered to one. If not, it is one reduction over its windows."""
    groups = plain(op.groups)
    is_wide = groups == 1 or op.output_channels() // groups >= _LEAST_COLUMNS
    return is_wide or isinstance(op, ttir.ConvTranspose2dOp)


@dataclass(frozen=True)
class _Convolutions:
    narrow_factors: Collection[DType]
    permutes_weights: bool

    def forward(self, op: ttir.Conv2dOp, emit: Emitter) -> SSAValue:
        x, weight = narrowest(op, self.narrow_factors)
        if not is_matmul(op):
            return _directly(op, emit, x, weight)
        groups, outputs = plain(op.groups), op.output_channels()
        batch = (groups,) * (groups > 1)
        if self.permutes_weights and shape_of(weight)[2:] != (1, 1):
            weight = permuted(emit, weight, (0, 2, 3, 1))
        filters = reshaped(emit, weight, (*batch, outputs // groups, op.fan_in()))
        bias = op.bias and reshaped(emit, op.bias, (groups, 1, -1) if batch else (outputs,))
        left, right = (cast(emit, v, op.spec.dtype) for v in (self._patches(op, emit, x), filters))
        pixels = emit(ttir.LinearOp(left, right, bias, transpose_b=True))
        if batch:
            pixels = _collapsed(emit, permuted(emit, pixels, (1, 0, 2)), [0], [1, 2])
        return emit(linalg.ExpandShapeOp(pixels, [[0, 1, 2], [3]], op.result.type))

    def _patches(self, op: ttir.Conv2dOp, emit: Emitter, x: SSAValue) -> SSAValue:
        """Pixels x Taps, after an axis for the groups if there are several."""
        (down, across), groups, channels = op.slides(), plain(op.groups), op.weight_shape()[1]
        if groups == 1 and all(map(_takes_each_pixel, op.slides())):
            return _collapsed(emit, x, [0, 1, 2], [3])
        group, image, row, column, *taps = counters(7)
        if self.permutes_weights:
            (i, j, channel), sizes = taps, (down.kernel, across.kernel, channels)
        else:
            (channel, i, j), sizes = taps, (channels, down.kernel, across.kernel)
        if groups > 1:
            channel += group * channels
        loops = (groups, *op.spec.shape[:3], *sizes)
        indices = image, _under(down, row, i), _under(across, column, j), channel
        read, output = _within(emit, (x, indices), loops, 0), linalg.element_of(x)
        patches = nest(emit, loops, [read], empty(emit, loops, output), lambda s, x, _: x)
        rows = [[0], [1, 2, 3]] if groups > 1 else [[0, 1, 2, 3]]
        return _collapsed(emit, patches, *rows, [4, 5, 6])

    def transposed(self, op: ttir.ConvTranspose2dOp, emit: Emitter) -> SSAValue:
        x, weight = narrowest(op, self.narrow_factors)
        (down, across), groups, given = op.slides(), plain(op.groups), op.image()
        inputs, outputs = given.channels // groups, op.weight_shape()[1]
        pixels, batch = _collapsed(emit, x, [0, 1, 2], [3]), (groups,) * (groups > 1)
        if batch:
            pixels = permuted(emit, reshaped(emit, pixels, (-1, groups, inputs)), (1, 0, 2))
        if self.permutes_weights:
            weight = permuted(emit, weight, (0, 2, 3, 1))
        filters, sizes = reshaped(emit, weight, (*batch, inputs, -1)), shape_of(weight)[1:]
        summed = dtype_of(accumulator(linalg.element_of(op.result)))
        products = emit(ttir.MatmulOp(cast(emit, pixels, summed), cast(emit, filters, summed)))
        products = reshaped(emit, products, (groups, *given[:3], *sizes))

        image, row, column, channel, *nth = counters(6)
        (row, i), (column, j) = _reaching(down, row, nth[0]), _reaching(across, column, nth[1])
        group = channel // outputs if batch else AffineExpr.constant(0)
        own = channel % outputs if batch else channel
        taps = (i, j, own) if self.permutes_weights else (own, i, j)
        loops = (*op.spec.shape, _most_reaching(down), _most_reaching(across))
        read = products, (group, image, row, column, *taps)
        return _finished(op, emit, _over_windows(emit, read, loops, 0, m.add))


def _finished(op: ttir.ImageConvolution, emit: Emitter, total: SSAValue) -> SSAValue:
    bias = [reshaped(emit, each, (op.output_channels(),)) for each in op.operands[2:]]
    return with_bias(emit, total, bias, op.result)


def _directly(op: ttir.Conv2dOp, emit: Emitter, x: SSAValue, weight: SSAValue) -> SSAValue:
    """For a depthwise convolution, and others with few filters in a group."""
    (down, across), groups = op.slides(), plain(op.groups)
    outputs, channels, *kernel = op.weight_shape()
    weight = reshaped(emit, weight, (groups, outputs // groups, channels, *kernel))
    weight = permuted(emit, weight, (3, 4, 2, 0, 1))
    loops = (*op.spec.shape[:3], groups, outputs // groups, *kernel, channels)
    image, row, column, group, output, i, j, channel = counters(len(loops))
    indices = image, _under(down, row, i), _under(across, column, j), group * channels + channel
    inputs = [_within(emit, (x, indices), loops, 0), (weight, (i, j, channel, group, output))]
    element = accumulator(linalg.element_of(op.result))

    def body(s: Scalars, a: SSAValue, b: SSAValue, so_far: SSAValue) -> SSAValue:
        return s.trace(lambda a, b, c: c + a * b, s.cast(a, element), s.cast(b, element), so_far)

    total = nest(emit, loops, inputs, filled(emit, loops[:5], element, 0), body)
    return _finished(op, emit, _collapsed(emit, total, [0], [1], [2], [3, 4]))


def _pooled(op: Windowed, emit: Emitter, start: Any, combine: Definition) -> SSAValue:
    (down, across), (image, row, column, channel, i, j) = op.slides(), counters(6)
    indices = image, _under(down, row, i), _under(across, column, j), channel
    loops = (*op.spec.shape, down.kernel, across.kernel)
    return _over_windows(emit, (op.operands[0], indices), loops, start, combine)


def _max_pool(op: ttir.MaxPool2dOp, emit: Emitter) -> SSAValue:
    if (dtype := op.spec.dtype).is_float:
        return _pooled(op, emit, -math.inf, m.maximum)
    return _pooled(op, emit, np.iinfo(dtype.numpy).min if dtype.is_signed else 0, m.maximum)


def _counted(slide: Slide, size: int, with_padding: bool) -> Array:
    """For each position of a window, how many of its taps an average counts.

    >>> _counted(Slide(3, 2, 1, 1, 1, ceil_mode=True), 4, with_padding=False)
    array([2, 3, 1])
    """
    starts = np.arange(slide.positions(size)) * slide.stride - slide.before
    taps = starts[:, None] + np.arange(slide.kernel) * slide.dilation
    is_counted = taps < size + slide.after if with_padding else (taps >= 0) & (taps < size)
    return np.asarray(is_counted.sum(1))


def _avg_pool(op: ttir.AvgPool2dOp, emit: Emitter) -> SSAValue:
    total, (down, across) = _pooled(op, emit, 0, m.add), op.slides()
    (_, height, width, _), with_padding = op.image(), plain(op.count_include_pad)
    counts = np.outer(_counted(down, height, with_padding), _counted(across, width, with_padding))
    if (divisor := plain(op.divisor_override)) or counts.min() == counts.max():
        return computed(emit, lambda x: x / (divisor or int(counts.max())), total, result=op.result)
    divisors = emit(ttir.ConstantOp(counts[:, :, None].astype(spec_of(total).dtype.numpy)))
    return computed(emit, m.divide, total, divisors, result=op.result)


def rules(
    narrow_factors: Collection[DType], permutes_weights: bool = True
) -> dict[type[Operation], Rule]:
    """`permutes_weights` puts a patch's channels last, as they are in the image, so that it is
    gathered in long runs. That pays where the weights are permuted once, at load."""
    convolutions = _Convolutions(narrow_factors, permutes_weights)
    return {
        ttir.Conv2dOp: convolutions.forward,
        ttir.ConvTranspose2dOp: convolutions.transposed,
        ttir.MaxPool2dOp: _max_pool,
        ttir.AvgPool2dOp: _avg_pool,
    }
