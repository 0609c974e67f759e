"""Convolutions as matmuls, whose kernel holds no window and no halo.

A convolution multiplies the frames that its windows see by its weights. A transposed one makes a
frame from each pixel, and adds the frames up where they overlap. Frames are cut from blocks of one
stride, in log2(kernel / stride) steps an axis. No weight is padded, as 0 * inf would be NaN.

    conv(%x : 16000x1, 402x1x400, stride 160)     ->      matmul(frames : 98x400, 402x400)
"""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from tcomp.core.dtypes import TILE, DType, TensorSpec
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.convolution import FlatConvolution, TransposedConvolution
from tcomp.dialects.ops.window import Slide
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.common.reshaping import permuted, reshaped, sliced, widened
from tcomp.transforms.ttir.views import moves_nothing
from tcomp.transforms.ttnn.taps import excerpt, finished

_LEAST_STEP = 8
"""The product of the strides, below which the library's convolution wastes little."""
_MOST_TAPS = 64
_SIDEWAYS = (0, 2, 1, 3)


def is_too_long(op: FlatConvolution) -> bool:
    """To plan a transposed one of 128 taps, the library can take gigabytes of the host's memory."""
    return isinstance(op, TransposedConvolution) and max(op.window()) > _MOST_TAPS


def suits(op: FlatConvolution, room: int) -> bool:
    """Whether it takes long strides or is too long, and its frames take at most `room` bytes."""
    slides = op.slides()
    if op.is_prepared() or any(s.reach > s.kernel for s in slides):
        return False
    coarse, fine = op.output_image(), op.image()
    if isinstance(op, TransposedConvolution):
        coarse, fine = fine, coarse
    frames = TensorSpec((*coarse[:3], *op.window(), fine.channels), DType.F32)
    # Tiles pad the channels of each group, where in the op's own images they pad only the last.
    padding = TensorSpec((*fine[:3], plain(op.groups) - 1, TILE), DType.F32)
    is_coarse = math.prod(s.stride for s in slides) >= _LEAST_STEP
    return (is_coarse or is_too_long(op)) and frames.nbytes + padding.nbytes <= room


def by_matmul(op: FlatConvolution, emit: Emitter) -> SSAValue:
    """Groups are a batch of matmuls, and until they are joined they count as more images."""
    groups, (batch, height, width, channels) = plain(op.groups), op.image()
    pixels = reshaped(emit, op.input, (batch * height * width, groups, channels // groups))
    images = (groups * batch, height, width, channels // groups)
    convolve = _scattered if isinstance(op, TransposedConvolution) else _gathered
    results = convolve(op, emit, _arranged(emit, pixels, (1, 0, 2), images))
    by_group = reshaped(emit, results, (groups, op.spec.shape[2], op.spec.shape[3] // groups))
    return finished(op, emit, _arranged(emit, by_group, (1, 0, 2), op.spec.shape))


def _gathered(op: FlatConvolution, emit: Emitter, images: SSAValue) -> SSAValue:
    groups, (down, across) = plain(op.groups), op.slides()
    columns = _arranged(emit, _unfolded(emit, images, across), _SIDEWAYS)
    frames = _unfolded(emit, columns, down)
    depth = shape_of(frames)[3]
    factors = [
        _arranged(emit, frames, _SIDEWAYS, (groups, op.spec.shape[2], depth)),
        _arranged(emit, op.weight, (0, 2, 3, 1), (groups, op.spec.shape[3] // groups, depth)),
    ]
    if op.bias is not None or op.activation is not None:  # So that it is rounded once.
        factors = [widened(emit, factor) for factor in factors]
    return emit(ttir.MatmulOp(factors[0], factors[1], transpose_b=True))


def _scattered(op: FlatConvolution, emit: Emitter, images: SSAValue) -> SSAValue:
    groups, (down, across), result = plain(op.groups), op.slides(), op.output_image()
    *pixels, inputs = shape_of(images)
    frame = math.prod(op.weight_shape()[1:])
    rows = reshaped(emit, images, (groups, math.prod(pixels) // groups, inputs))
    weights = _arranged(emit, op.weight, (0, 3, 2, 1), (groups, inputs, frame))
    products = emit(ttir.MatmulOp(widened(emit, rows), widened(emit, weights)))
    columns = _overlap_added(emit, reshaped(emit, products, (*pixels, frame)), across, result.width)
    sideways = _overlap_added(emit, _arranged(emit, columns, _SIDEWAYS), down, result.height)
    return _arranged(emit, sideways, _SIDEWAYS)


def _blocks(slide: Slide) -> int:
    """How many strides a window reaches into."""
    return -(-slide.kernel // slide.stride)


def _unfolded(emit: Emitter, images: SSAValue, slide: Slide) -> SSAValue:
    """From N x H x W x C, the frames along the width: N x H x Positions x (Kernel * C).

    Each step adds to a frame the end of a later one. With a stride of 160, 100 frames of 160
    become 99 of 320, and then 98 of 400.
    """
    batch, height, width, channels = shape_of(images)
    block, frame = slide.stride * channels, slide.kernel * channels
    count, held = slide.positions(width) + _blocks(slide) - 1, 1
    pixels = excerpt(emit, images, 2, -slide.before, count * slide.stride)
    frames = reshaped(emit, pixels, (batch, height, count, block))
    while step := min(held, _blocks(slide) - held):
        later = sliced(emit, frames, 2, range(step, count))
        ends = range((held - step) * block, min(held * block, frame - step * block))
        count, held = count - step, held + step
        parts = [sliced(emit, frames, 2, range(count)), sliced(emit, later, 3, ends)]
        frames = emit(ttir.ConcatOp(parts, 3))
    return sliced(emit, frames, 3, range(frame))


def _overlap_added(emit: Emitter, frames: SSAValue, slide: Slide, width: int) -> SSAValue:
    """The adjoint of `_unfolded`, for images of that width.

    Each step adds the second half of a frame to the first half of a later one.
    """
    batch, height, count, frame = shape_of(frames)
    channels, held = frame // slide.kernel, _blocks(slide)
    block = slide.stride * channels
    while held > 1:
        held = -(-held // 2)
        count += held
        first, second = (
            excerpt(emit, excerpt(emit, frames, 3, shift * block, held * block), 2, -shift, count)
            for shift in (0, held)
        )
        frames = emit(ttir.AddOp(first, second))
    blocks = excerpt(emit, frames, 3, 0, block)
    pixels = reshaped(emit, blocks, (batch, height, count * slide.stride, channels))
    return excerpt(emit, pixels, 2, slide.before, width)


def _arranged(
    emit: Emitter, value: SSAValue, order: Sequence[int], shape: Sequence[int] | None = None
) -> SSAValue:
    """Permuted, and then perhaps reshaped. No permute is spent on axes of size 1."""
    sizes = shape_of(value)
    moved = value if moves_nothing(sizes, order) else permuted(emit, value, order)
    return reshaped(emit, moved, shape or [sizes[axis] for axis in order])
