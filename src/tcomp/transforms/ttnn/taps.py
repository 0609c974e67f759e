"""A convolution as the sum of several, each by some of the rows or columns of its kernel."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from tcomp.core.dtypes import DType, TensorSpec, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.dialects.ops.contraction import ACTIVATIONS
from tcomp.dialects.ops.convolution import FlatConvolution, TransposedConvolution
from tcomp.dialects.ops.window import Image, flattened
from tcomp.ir.attributes import i32, i32_array
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.reshaping import cast, reshaped, sliced, splat, widened
from tcomp.transforms.ttnn.cuts import Piece

_LEAST_REACH = 8
"""A shorter window is not what fills a core."""


class Taps(NamedTuple):
    """A way to share out the kernel of `op` along one axis of its images: 1 or 2."""

    op: FlatConvolution
    axis: int

    def shares(self, pieces: int) -> list[range]:
        kernel = self.op.window()[self.axis - 1]
        step = -(-kernel // pieces)
        return [range(at, min(at + step, kernel)) for at in range(0, kernel, step)]

    def piece(self, count: int) -> Piece:
        """By so many taps, in f32, with no padding along the axis, and with no bias."""
        op, axis, slide = self.op, self.axis, self.op.slides()[self.axis - 1]
        image, result = op.image(), op.output_image()
        reach = slide.dilation * (count - 1) + 1
        properties = {name: value for name, value in op.properties.items() if name != "activation"}
        if isinstance(op, TransposedConvolution):
            result = Image(*resized(result, axis, (image[axis] - 1) * slide.stride + reach))
            properties["output_padding"] = i32_array(resized(op.extras(), axis - 1, 0))
        else:
            image = Image(*resized(image, axis, (result[axis] - 1) * slide.stride + reach))
        sides = [(each.before, each.after) for each in op.slides()]
        sides[axis - 1] = (0, 0)
        weight = resized(op.weight_shape(), axis + 1, count)
        properties |= {
            "input_height": i32(image.height),
            "input_width": i32(image.width),
            "kernel_size": i32_array(weight[2:]),
            "padding": i32_array((*sides[0], *sides[1])),
        }
        dtype = DType.F64 if op.spec.dtype is DType.F64 else DType.F32
        operands = [TensorSpec(flattened(image), dtype), TensorSpec(weight, dtype), None]
        return Piece(operands, [TensorSpec(flattened(result), dtype)], properties)

    def apply(self, emit: Emitter, pieces: int) -> SSAValue:
        images = reshaped(emit, widened(emit, self.op.input), self.op.image())
        weight = widened(emit, self.op.weight)
        terms = (self._term(emit, images, weight, share) for share in self.shares(pieces))
        return finished(self.op, emit, reduce(lambda a, b: emit(ttir.AddOp(a, b)), terms))

    def _term(self, emit: Emitter, images: SSAValue, weight: SSAValue, share: range) -> SSAValue:
        op, axis, slide = self.op, self.axis, self.op.slides()[self.axis - 1]
        piece, offset = self.piece(len(share)), share.start * slide.dilation - slide.before
        if not (is_transposed := isinstance(op, TransposedConvolution)):
            span = (op.output_image()[axis] - 1) * slide.stride + (len(share) - 1) * slide.dilation
            images = excerpt(emit, images, axis, offset, span + 1)
        pixels = reshaped(emit, images, flattened(Image(*shape_of(images))))
        copy = op.create(
            operands=[pixels, sliced(emit, weight, axis + 1, share), op.device],
            result_types=list(map(tensor_type, piece.results)),
            properties=piece.properties,
            attributes=op.attributes,
        )
        term = emit(copy)
        if is_transposed:
            term = reshaped(emit, term, copy.output_image())
            term = excerpt(emit, term, axis, -offset, op.output_image()[axis])
        return reshaped(emit, term, op.spec.shape)


def taps(op: FlatConvolution) -> Iterator[Taps]:
    for axis, slide in enumerate(op.slides(), 1):
        if slide.reach >= _LEAST_REACH and not op.is_prepared():
            yield Taps(op, axis)


def finished(op: FlatConvolution, emit: Emitter, total: SSAValue) -> SSAValue:
    """The op's result, from the sum of its products."""
    if op.bias is not None:
        total = emit(ttir.AddOp(total, widened(emit, op.bias)))
    if op.activation is not None:
        total = emit(ACTIVATIONS[op.activation.data](total))
    return cast(emit, total, op.spec.dtype)


def excerpt(
    emit: Emitter, value: SSAValue, axis: int, start: int, count: int, fill: float = 0.0
) -> SSAValue:
    """So many places along an axis. Those that lie beyond either of its ends hold `fill`."""
    shape = shape_of(value)
    inside = range(max(start, 0), min(start + count, shape[axis]))
    if not inside:
        return splat(emit, convert(fill, spec_of(value).dtype), resized(shape, axis, count))
    value, padding = sliced(emit, value, axis, inside), [0] * (2 * len(shape))
    padding[2 * axis : 2 * axis + 2] = inside.start - start, start + count - inside.stop
    return emit(ttir.PadOp(value, padding, fill)) if any(padding) else value
