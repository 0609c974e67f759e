"""Convolutions on images of other sizes, of whose results only a part is kept."""

from xdsl.ir import SSAValue

from tcomp.core.dtypes import TILE, TensorSpec
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.convolution import FlatConvolution
from tcomp.dialects.ops.window import Image, flattened
from tcomp.ir.attributes import i32
from tcomp.ir.rewrite import Emitter, rebuilt, retype
from tcomp.ir.types import tensor_type
from tcomp.transforms.common.reshaping import reshaped, sliced

_LEAST_WIDTH = 3


def is_too_narrow(op: FlatConvolution) -> bool:
    """Its kernel has a table of two bytes for each pixel of the result, and a row takes four."""
    result = op.output_image()
    is_matmul = all(s.reach == s.stride == 1 and not s.before + s.after for s in op.slides())
    return (
        result.width < _LEAST_WIDTH and result.batch * result.height >= TILE // 2 and not is_matmul
    )


def widened(op: FlatConvolution, emit: Emitter) -> SSAValue:
    """With zeros to the right of its images, and less the columns that they add to its result."""
    columns, (_, across) = op.output_image().width, op.slides()
    padding = (0, 0, 0, 0, 0, (_LEAST_WIDTH - columns) * across.stride, 0, 0)
    images = emit(ttir.PadOp(reshaped(emit, op.input, op.image()), padding, 0.0))
    kept = sliced(emit, _applied(op, emit, images), 2, range(columns))
    return reshaped(emit, kept, op.spec.shape)


def in_halves(op: FlatConvolution, emit: Emitter) -> SSAValue | None:
    """A transposed convolution of each half of the images' longer side, if that is long enough.

    A half takes along the neighbours that add to its part of the result.
    """
    image, result = op.image(), op.output_image()
    axis = 1 if image.height >= image.width else 2
    size, slide = image[axis], op.slides()[axis - 1]
    half, overlap = size // 2, 1 + max(slide.reach, slide.before + slide.after) // slide.stride
    if half < 3 * overlap:
        return None
    images, middle = reshaped(emit, op.input, image), half * slide.stride
    parts = []
    for taken, kept in (
        (range(half + overlap), range(middle)),
        (range(half - overlap, size), range(middle, result[axis])),
    ):
        part, offset = (
            _applied(op, emit, sliced(emit, images, axis, taken)),
            taken[0] * slide.stride,
        )
        parts.append(sliced(emit, part, axis, range(kept.start - offset, kept.stop - offset)))
    return reshaped(emit, emit(ttir.ConcatOp(parts, axis)), op.spec.shape)


def _applied(op: FlatConvolution, emit: Emitter, images: SSAValue) -> SSAValue:
    """What it gives for these images. Neither is flattened."""
    image = Image(*shape_of(images))
    copy = rebuilt(op, [reshaped(emit, images, flattened(image)), *op.operands[1:]], op.result.type)
    copy.properties |= {"input_height": i32(image.height), "input_width": i32(image.width)}
    retype(copy.result, tensor_type(TensorSpec(copy.infer_shape(), op.spec.dtype)))
    return reshaped(emit, emit(copy), copy.output_image())
