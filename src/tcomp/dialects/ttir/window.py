"""TTIR's pooling and upsampling. Four paddings are top, left, bottom, right."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, TensorType
from xdsl.ir import Attribute, Data, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import irdl_attr_definition, operand_def, opt_prop_def, prop_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.dialects.ops.window import (
    Image,
    PoolingChoice,
    Slide,
    Sliding,
    Upsample,
    Windowed,
    flattened,
)
from tcomp.ir.attributes import IntOrList, boolean, i32_array, plain
from tcomp.ir.definition import op_definition

Sizes = int | Sequence[int]

CHANNELS_LAST = (0, 1, 2, 3)
_FLATTENED_KEYS = ("batch_size", "input_height", "input_width")


def for_both_axes(sizes: Sizes) -> Attribute:
    return i32_array(sizes if isinstance(sizes, Iterable) else (sizes, sizes))


@irdl_attr_definition
class FlattenedAttr(Data[Shape], SpacedOpaqueSyntaxAttribute):
    """The batch, height and width of images that are held as 1 x 1 x Pixels x Channels."""

    name = "ttir.flattened_compat"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        sizes: list[int] = []
        for key in _FLATTENED_KEYS:
            if sizes:
                parser.parse_punctuation(",")
            parser.parse_keyword(key)
            parser.parse_punctuation("=")
            sizes.append(parser.parse_integer(allow_boolean=False, allow_negative=False))
        return tuple(sizes)

    def print_parameter(self, printer: Printer) -> None:
        pairs = zip(_FLATTENED_KEYS, self.data, strict=True)
        printer.print_string(", ".join(f"{key} = {size}" for key, size in pairs))


class MaybeFlat(Sliding):
    """tt-mlir flattens images halfway through its pipeline, and notes their sizes on the op."""

    flattened_compat_info = opt_prop_def(FlattenedAttr)

    def image(self) -> Image:
        if self.flattened_compat_info is None:
            return super().image()
        (batch, height, width), shape = self.flattened_compat_info.data, shape_of(self.operands[0])
        if shape != flattened(image := Image(batch, height, width, shape[-1])):
            raise self.error(
                f"flattened images of {format_shape(image)} have shape "
                f"{format_shape(flattened(image))}, but the input is {format_shape(shape)}"
            )
        return image

    def shape_for(self, image: Image) -> Shape:
        return super().shape_for(image) if self.flattened_compat_info is None else flattened(image)


class Pooling(MaybeFlat):
    """Pools images of Batch x Height x Width x Channels."""

    input = operand_def(TensorType)
    kernel = prop_def(IntOrList)
    stride = prop_def(IntOrList)
    dilation = prop_def(IntOrList)
    padding = prop_def(IntOrList)
    ceil_mode = prop_def(BoolAttr)

    def slides(self) -> tuple[Slide, Slide]:
        kernel = self.pair("kernel", self.kernel)
        return self.slides_of(kernel, self.sides(self.padding), plain(self.ceil_mode))


def _pooling(
    kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> dict[str, Attribute]:
    sizes = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    return {name: for_both_axes(size) for name, size in sizes.items()} | {
        "ceil_mode": boolean(ceil_mode)
    }


class Pool2d(Pooling, Windowed):
    def __init__(
        self,
        input: SSAValue,
        kernel: Sizes,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        ceil_mode: bool,
        **others: Attribute,
    ) -> None:
        super().__init__(
            input, declared=None, **_pooling(kernel, stride, padding, dilation, ceil_mode), **others
        )


@op_definition
class MaxPool2dOp(Pool2d):
    name = "ttir.max_pool2d"
    PRECISION: ClassVar = Precision.EXACT


@op_definition
class AvgPool2dOp(Pool2d):
    """The divisor counts padding if `count_include_pad`, and never what hangs over in ceil mode."""

    name = "ttir.avg_pool2d"
    FLOAT_ONLY: ClassVar = True
    count_include_pad = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))


@op_definition
class MaxPool2dWithIndicesOp(Pooling, PoolingChoice):
    name = "ttir.max_pool2d_with_indices"

    def __init__(
        self,
        input: SSAValue,
        kernel: Sizes,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        ceil_mode: bool,
    ) -> None:
        super().__init__(input, **_pooling(kernel, stride, padding, dilation, ceil_mode))


@op_definition
class GlobalAvgPool2dOp(TensorOp):
    """The mean over height and width, which are the two axes before the last."""

    name = "ttir.global_avg_pool2d"
    ADDS_TERMS: ClassVar = True
    FLOAT_ONLY: ClassVar = True
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        super().__init__(input)

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 3)
        if len(shape := shape_of(self.input)) == 3 and shape[0] != 1:
            raise self.error(
                f"the batch must be kept, but in {format_shape(shape)} it is also the height"
            )
        return (*shape[:-3], 1, 1, shape[-1])


@op_definition
class Upsample2dOp(Upsample):
    name = "ttir.upsample2d"
