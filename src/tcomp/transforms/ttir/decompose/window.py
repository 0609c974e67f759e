"""Convolution and pooling, on images of Batch x Height x Width x Channels."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.reshaping import permuted, reshaped, sliced, taken_at, unpermuted

_SPELLING = ("flattened_compat_info", "batch_dim", "height_dim", "width_dim", "channel_dim")


def _on_plain_images(op: ttir.MaybeFlat, emit: Emitter) -> list[SSAValue] | None:
    is_flat = op.flattened_compat_info is not None
    axes = ttir.CHANNELS_LAST if is_flat else op.image_axes()
    if not is_flat and axes == ttir.CHANNELS_LAST:
        return None
    images = reshaped(emit, permuted(emit, op.operands[0], axes), op.image())
    output = tuple(op.output_image())
    emit.insert(
        plainly := op.create(
            operands=[images, *op.operands[1:]],
            result_types=[tensor_type(TensorSpec(output, spec_of(r).dtype)) for r in op.results],
            properties={k: v for k, v in op.properties.items() if k not in _SPELLING},
        )
    )
    pairs = zip(plainly.results, op.results, strict=True)
    return [reshaped(emit, unpermuted(emit, new, axes), shape_of(old)) for new, old in pairs]


def _bias(op: ttir.SpatialConvolution, emit: Emitter) -> SSAValue | None:
    return op.bias and reshaped(emit, op.bias, (1, 1, 1, shape_of(op.weight)[0]))


def _from_images(op: ttir.SpatialConvolution, emit: Emitter, images: SSAValue) -> SSAValue:
    axes = op.image_axes()
    return unpermuted(emit, reshaped(emit, images, [op.spec.shape[axis] for axis in axes]), axes)


def _conv1d(op: ttir.Conv1dOp, emit: Emitter) -> SSAValue:
    """On images one pixel high."""
    signals, (slide,) = permuted(emit, op.input, op.image_axes()), op.slides()
    batch, length, channels = shape_of(signals)
    conv = ttir.Conv2dOp(
        reshaped(emit, signals, (batch, 1, length, channels)),
        reshaped(emit, op.weight, (*shape_of(op.weight)[:2], 1, slide.kernel)),
        _bias(op, emit),
        (1, slide.stride),
        (0, slide.before, 0, slide.after),
        (1, slide.dilation),
        plain(op.groups),
    )
    return _from_images(op, emit, emit(conv))


def _conv3d(op: ttir.Conv3dOp, emit: Emitter) -> SSAValue:
    """Each plane of the result is one image, whose channels are those of all planes under it."""
    volumes, (deep, down, across) = permuted(emit, op.input, op.image_axes()), op.slides()
    padding, planes = (down.before, across.before), deep.positions(shape_of(volumes)[1])
    if op.padding_mode.data == "replicate":
        for axis, slide in enumerate((deep, down, across), 1):
            if slide.before:
                nearest = np.pad(np.arange(shape_of(volumes)[axis]), slide.before, "edge")
                volumes = taken_at(emit, volumes, axis, nearest)
        padding = (0, 0)
    elif deep.before:
        volumes = emit(ttir.PadOp(volumes, (0, 0, deep.before, deep.after, *[0] * 6), 0.0))
    batch, _, height, width, channels = shape_of(volumes)
    outputs, per_group, *_ = shape_of(op.weight)
    groups, span = plain(op.groups), (planes - 1) * deep.stride + 1
    shifted = [
        sliced(emit, volumes, 1, range(k, k + span, deep.stride))
        for k in range(0, deep.reach, deep.dilation)
    ]
    # A group's channels must stay together, so the planes are stacked inside each group.
    by_group = (batch * planes, height, width * groups, per_group)
    stacked = emit(ttir.ConcatOp([reshaped(emit, part, by_group) for part in shifted], 3))
    weight = permuted(emit, op.weight, (0, 2, 1, 3, 4))
    conv = ttir.Conv2dOp(
        reshaped(emit, stacked, (batch * planes, height, width, deep.kernel * channels)),
        reshaped(emit, weight, (outputs, deep.kernel * per_group, down.kernel, across.kernel)),
        _bias(op, emit),
        (down.stride, across.stride),
        padding,
        (down.dilation, across.dilation),
        groups,
    )
    return _from_images(op, emit, emit(conv))


RULES: dict[type[Operation], Rule] = {
    ttir.Conv1dOp: _conv1d,
    ttir.Conv2dOp: _on_plain_images,
    ttir.Conv3dOp: _conv3d,
    ttir.ConvTranspose2dOp: _on_plain_images,
    ttir.MaxPool2dOp: _on_plain_images,
    ttir.AvgPool2dOp: _on_plain_images,
    ttir.MaxPool2dWithIndicesOp: _on_plain_images,
}
