"""TTNN's convolution and pooling, on images flattened to 1 x 1 x Pixels x Channels."""

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Precision, shape_of
from tcomp.dialects.ops.window import (
    Convolution,
    Image,
    PoolingChoice,
    Slide,
    Sliding,
    TransposedConvolution,
    Upsample,
    Windowed,
    flattened,
)
from tcomp.dialects.ttnn.attributes import DeviceType
from tcomp.ir.attributes import IntList, boolean, i32, i32_array, plain, si32
from tcomp.ir.definition import op_definition


class Flat(Sliding):
    batch_size = prop_def(IntegerAttr)
    input_height = prop_def(IntegerAttr)
    input_width = prop_def(IntegerAttr)
    kernel_size = prop_def(IntList)
    stride = prop_def(IntList)
    padding = prop_def(IntList)
    dilation = prop_def(IntList)

    def image(self) -> Image:
        shape = shape_of(self.operands[0])
        batch, height, width = map(plain, (self.batch_size, self.input_height, self.input_width))
        image = Image(batch, height, width, shape[-1])
        if min(image) < 0 or shape not in (image, flattened(image)):
            raise self.error(f"{format_shape(shape)} does not hold images of {format_shape(image)}")
        return image

    def shape_for(self, image: Image) -> Shape:
        return flattened(image)

    def agree(self, name: str, actual: int | Shape) -> None:
        if (written := plain(self.properties[name])) != actual:
            raise self.error(f"{name} is {written}, but the operands have {actual}")


def _window(down: Slide, across: Slide) -> dict[str, Attribute]:
    return {
        "kernel_size": i32_array((down.kernel, across.kernel)),
        "stride": i32_array((down.stride, across.stride)),
        "dilation": i32_array((down.dilation, across.dilation)),
    }


class FlatConvolution(Flat, Convolution):
    """Four paddings are top, bottom, left, right: unlike TTIR's, and unlike pooling's."""

    input = operand_def(TensorType)
    weight = operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    device = operand_def(DeviceType)
    in_channels = prop_def(IntegerAttr)
    out_channels = prop_def(IntegerAttr)
    groups = prop_def(IntegerAttr)

    def __init__(
        self, like: ttir.ImageConvolution, input: SSAValue, bias: SSAValue | None, device: SSAValue
    ) -> None:
        image, (down, across) = like.image(), like.slides()
        extra = i32_array(like.extras()) if isinstance(like, TransposedConvolution) else None
        super().__init__(
            input,
            like.weight,
            bias,
            device,
            declared=None,
            batch_size=i32(image.batch),
            input_height=i32(image.height),
            input_width=i32(image.width),
            in_channels=i32(image.channels),
            out_channels=i32(like.output_channels()),
            groups=i32(plain(like.groups)),
            padding=i32_array((down.before, down.after, across.before, across.after)),
            output_padding=extra,
            **_window(down, across),
        )

    def slides(self) -> tuple[Slide, Slide]:
        sides = self.sides(self.padding)
        if len(plain(self.padding)) == 4:
            sides = (*sides[::2], *sides[1::2])
        return self.slides_of(self.weight_shape()[2:], sides)

    def verify_(self) -> None:
        super().verify_()
        self.agree("in_channels", self.image().channels)
        self.agree("out_channels", self.output_channels())
        self.agree("kernel_size", self.weight_shape()[2:])


@op_definition
class Conv2dOp(FlatConvolution):
    name = "ttnn.conv2d"
    TWIN: ClassVar = ttir.Conv2dOp


@op_definition
class ConvTranspose2dOp(FlatConvolution, TransposedConvolution):
    name = "ttnn.conv_transpose2d"
    TWIN: ClassVar = ttir.ConvTranspose2dOp


class Pooling(Flat):
    input = operand_def(TensorType)
    channels = prop_def(IntegerAttr)
    ceil_mode = prop_def(BoolAttr)
    reallocate_halo_output = opt_prop_def(BoolAttr)
    config_tensors_in_dram = opt_prop_def(BoolAttr)

    def slides(self) -> tuple[Slide, Slide]:
        kernel = self.pair("kernel_size", self.kernel_size)
        return self.slides_of(kernel, self.sides(self.padding), plain(self.ceil_mode))

    def output_channels(self) -> int:
        self.agree("channels", channels := self.image().channels)
        return channels


def _pooling(like: ttir.Pooling) -> dict[str, Attribute | None]:
    image, (down, across) = like.image(), like.slides()
    return {
        "batch_size": si32(image.batch),
        "input_height": si32(image.height),
        "input_width": si32(image.width),
        "channels": si32(image.channels),
        "padding": i32_array((down.before, across.before, down.after, across.after)),
        "ceil_mode": boolean(down.ceil_mode),
        "count_include_pad": like.properties.get("count_include_pad"),
        **_window(down, across),
    }


class Pool2d(Pooling, Windowed):
    def __init__(self, like: ttir.Pooling, input: SSAValue) -> None:
        super().__init__(input, declared=None, **_pooling(like))


@op_definition
class MaxPool2dOp(Pool2d):
    name = "ttnn.max_pool2d"
    TWIN: ClassVar = ttir.MaxPool2dOp
    PRECISION: ClassVar = Precision.EXACT


@op_definition
class AvgPool2dOp(Pool2d):
    name = "ttnn.avg_pool2d"
    TWIN: ClassVar = ttir.AvgPool2dOp
    FLOAT_ONLY: ClassVar = True
    count_include_pad = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))


@op_definition
class MaxPool2dWithIndicesOp(Pooling, PoolingChoice):
    name = "ttnn.max_pool2d_with_indices"
    TWIN: ClassVar = ttir.MaxPool2dWithIndicesOp

    def __init__(self, like: ttir.Pooling, input: SSAValue) -> None:
        super().__init__(input, **_pooling(like))


@op_definition
class UpsampleOp(Upsample):
    name = "ttnn.upsample"
    TWIN: ClassVar = ttir.Upsample2dOp
