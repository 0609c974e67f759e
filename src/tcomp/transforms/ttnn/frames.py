"""Convolutions as matmuls, whose kernel holds no window and no halo.

A convolution multiplies the frames that its windows see by its weights. A transposed one makes a
frame from each pixel, and adds the frames up where they overlap. Frames are cut from blocks of one
stride, so each axis takes `kernel / stride` slices. No weight is padded, as 0 * inf would be NaN.

    conv(%x : 16000x1, 402x1x400, stride 160)     ->      matmul(frames : 98x400, 402x400)
"""

import math
from collections.abc import Sequence
from functools import reduce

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
_MOST_BLOCKS = 32
_SIDEWAYS = (0, 2, 1, 3)


def suits(op: FlatConvolution, room: int) -> bool:
    """Whether it takes long strides, few to a window, and its frames take at most `room` bytes."""
    slides = op.slides()
    if op.is_prepared() or any(s.reach > s.kernel or _blocks(s) > _MOST_BLOCKS for s in slides):
        return False
    coarse, fine = op.output_image(), op.image()
    if isinstance(op, TransposedConvolution):
        coarse, fine = fine, coarse
    frames = TensorSpec((*coarse[:3], *op.window(), fine.channels), DType.F32)
    # Tiles pad the channels of each group, where in the op's own images they pad only the last.
    padding = TensorSpec((*fine[:3], plain(op.groups) - 1, TILE), DType.F32)
    is_coarse = math.prod(s.stride for s in slides) >= _LEAST_STEP
    return is_coarse and frames.nbytes + padding.nbytes <= room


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


def _shares(slide: Slide, channels: int) -> list[range]:
    """The part of a frame that lies in each of its blocks.

    >>> _shares(Slide(400, 160, 1, 0, 0), channels=1)
    [range(0, 160), range(160, 320), range(320, 400)]
    """
    frame, block = slide.kernel * channels, slide.stride * channels
    return [range(at, min(at + block, frame)) for at in range(0, frame, block)]


def _unfolded(emit: Emitter, images: SSAValue, slide: Slide) -> SSAValue:
    """From N x H x W x C, the frames along the width: N x H x Positions x (Kernel * C)."""
    batch, height, width, channels = shape_of(images)
    positions = slide.positions(width)
    count = positions + _blocks(slide) - 1
    pixels = excerpt(emit, images, 2, -slide.before, count * slide.stride)
    blocks = reshaped(emit, pixels, (batch, height, count, slide.stride * channels))
    parts = [
        sliced(emit, sliced(emit, blocks, 2, range(i, i + positions)), 3, range(len(share)))
        for i, share in enumerate(_shares(slide, channels))
    ]
    return emit(ttir.ConcatOp(parts, 3)) if len(parts) > 1 else parts[0]


def _overlap_added(emit: Emitter, frames: SSAValue, slide: Slide, width: int) -> SSAValue:
    """The adjoint of `_unfolded`, for images of that width."""
    batch, height, positions, frame = shape_of(frames)
    channels, count = frame // slide.kernel, positions + _blocks(slide) - 1
    parts = (
        excerpt(emit, sliced(emit, frames, 3, share), 3, 0, slide.stride * channels)
        for share in _shares(slide, channels)
    )
    shifted = (excerpt(emit, part, 2, -i, count) for i, part in enumerate(parts))
    blocks = reduce(lambda a, b: emit(ttir.AddOp(a, b)), shifted)
    pixels = reshaped(emit, blocks, (batch, height, count * slide.stride, channels))
    return excerpt(emit, pixels, 2, slide.before, width)


def _arranged(
    emit: Emitter, value: SSAValue, order: Sequence[int], shape: Sequence[int] | None = None
) -> SSAValue:
    """Permuted, and then perhaps reshaped. No permute is spent on axes of size 1."""
    sizes = shape_of(value)
    moved = value if moves_nothing(sizes, order) else permuted(emit, value, order)
    return reshaped(emit, moved, shape or [sizes[axis] for axis in order])
