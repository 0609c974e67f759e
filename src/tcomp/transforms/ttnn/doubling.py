"""Pools as elementwise ops, one axis after the other, so that no core holds a window.

Two neighbouring windows of n pixels make one of 2n, so a window takes about log2(n) steps.

    max_pool(%x, kernel 4)      ->      %y = maximum(%x[:-1], %x[1:]);  maximum(%y[:-2], %y[2:])
"""

import math
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, convert
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.dialects.ops.window import Slide
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, reshaped, sliced, widened
from tcomp.transforms.ttnn.taps import excerpt

Pool = ttir.MaxPool2dOp.TTNN | ttnn.AvgPool2dOp


def by_doubling(op: Pool, emit: Emitter) -> SSAValue:
    """An average is summed in f32."""
    images = reshaped(emit, op.input, op.image())
    is_max = isinstance(op, ttir.MaxPool2dOp.TTNN)
    images = images if is_max else widened(emit, images)
    for axis, slide in enumerate(op.slides(), 1):
        images = _pooled(emit, images, axis, slide, is_max)
    if isinstance(op, ttnn.AvgPool2dOp):
        divisors = convert(_divisors(op), spec_of(images).dtype)
        images = emit(ttir.DivOp(images, emit(ttir.ConstantOp(divisors))))
    return reshaped(emit, cast(emit, images, op.spec.dtype), op.spec.shape)


def _pooled(emit: Emitter, images: SSAValue, axis: int, slide: Slide, is_max: bool) -> SSAValue:
    positions = slide.positions(shape_of(images)[axis])
    span = (positions - 1) * slide.stride + slide.reach
    images = excerpt(emit, images, axis, -slide.before, span, -math.inf if is_max else 0.0)

    # Blocks that no window divides are reduced first.
    block = math.gcd(slide.kernel, slide.stride if positions > 1 else 0)
    if block > 1 and slide.dilation == 1:
        shape, reduction = shape_of(images), ttir.MaxOp if is_max else ttir.SumOp
        stacks = (math.prod(shape[:axis]) * span // block, block, math.prod(shape[axis + 1 :]))
        images = emit(reduction(reshaped(emit, images, stacks), [1], True))
        images = reshaped(emit, images, resized(shape, axis, span // block))
        slide = replace(slide, kernel=slide.kernel // block, stride=max(slide.stride // block, 1))

    def joined(first: SSAValue, second: SSAValue, taps: int) -> SSAValue:
        """Each window of `first`, which has so many taps, with that of `second` which follows."""
        rest = range(taps * slide.dilation, shape_of(second)[axis])
        both = sliced(emit, first, axis, range(len(rest))), sliced(emit, second, axis, rest)
        return emit(ttir.MaximumOp(*both) if is_max else ttir.AddOp(*both))

    windows, taps = images, 1
    for bit in f"{slide.kernel:b}"[1:]:
        windows, taps = joined(windows, windows, taps), 2 * taps
        if bit == "1":
            windows, taps = joined(windows, images, taps), taps + 1
    return sliced(emit, windows, axis, range(0, shape_of(windows)[axis], slide.stride))


def _divisors(op: ttnn.AvgPool2dOp) -> Array:
    """1 x Height x Width x 1, with a size of 1 along an axis where all windows have the same."""
    if override := plain(op.divisor_override):
        return np.full((1, 1, 1, 1), override)
    counts = []
    for size, slide in zip(op.image()[1:3], op.slides(), strict=True):
        starts = np.arange(slide.positions(size)) * slide.stride - slide.before
        ends = (-slide.before, size + slide.after) if plain(op.count_include_pad) else (0, size)
        count = np.clip(starts + slide.kernel, *ends) - np.clip(starts, *ends)
        counts.append(count if np.ptp(count) else count[:1])
    return np.outer(*counts)[None, :, :, None]
