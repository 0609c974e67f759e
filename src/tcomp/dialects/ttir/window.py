"""TTIR's convolution and pooling. Four paddings are top, left, bottom, right."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def

from tcomp.dialects.signatures.base import Precision
from tcomp.dialects.signatures.window import Convolution, Slide, Windowed
from tcomp.dtypes import Shape
from tcomp.ir.attributes import IntOrList, boolean, i32, i32_array, i64, plain

Sizes = int | Sequence[int]

CHANNELS_LAST = (0, 1, 2, 3)


def _sizes(sizes: Sizes) -> Attribute:
    return i32_array((sizes, sizes) if isinstance(sizes, int) else sizes)


@irdl_op_definition
class Conv2dOp(Convolution):
    name = "ttir.conv2d"
    input = operand_def(TensorType)
    weight = operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    stride = prop_def(IntOrList)
    dilation = prop_def(IntOrList)
    padding = prop_def(IntOrList)
    groups = prop_def(IntegerAttr)
    batch_dim = prop_def(IntegerAttr, default_value=IntegerAttr(0, 64))
    height_dim = prop_def(IntegerAttr, default_value=IntegerAttr(1, 64))
    width_dim = prop_def(IntegerAttr, default_value=IntegerAttr(2, 64))
    channel_dim = prop_def(IntegerAttr, default_value=IntegerAttr(3, 64))

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue,
        bias: SSAValue | None,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
        image_axes: Shape = CHANNELS_LAST,
    ) -> None:
        batch_dim, height_dim, width_dim, channel_dim = map(i64, image_axes)
        super().__init__(
            input,
            weight,
            bias,
            stride=_sizes(stride),
            padding=_sizes(padding),
            dilation=_sizes(dilation),
            groups=i32(groups),
            batch_dim=batch_dim,
            height_dim=height_dim,
            width_dim=width_dim,
            channel_dim=channel_dim,
        )

    def image_axes(self) -> Shape:
        axes = tuple(
            map(plain, (self.batch_dim, self.height_dim, self.width_dim, self.channel_dim))
        )
        if sorted(axes) != list(CHANNELS_LAST):
            raise self.error(
                f"the four *_dim attributes must name axes 0 to 3, once each, got {list(axes)}"
            )
        return axes

    def slides(self) -> tuple[Slide, Slide]:
        return self.slides_of(self.weight_shape()[2:], self.sides(self.padding))


class Pool2d(Windowed):
    """Pools images of Batch x Height x Width x Channels."""

    input = operand_def(TensorType)
    kernel = prop_def(IntOrList)
    stride = prop_def(IntOrList)
    dilation = prop_def(IntOrList)
    padding = prop_def(IntOrList)
    ceil_mode = prop_def(BoolAttr)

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
            input,
            declared=None,
            kernel=_sizes(kernel),
            stride=_sizes(stride),
            padding=_sizes(padding),
            dilation=_sizes(dilation),
            ceil_mode=boolean(ceil_mode),
            **others,
        )

    def slides(self) -> tuple[Slide, Slide]:
        kernel = self.pair("kernel", self.kernel)
        return self.slides_of(kernel, self.sides(self.padding), plain(self.ceil_mode))


@irdl_op_definition
class MaxPool2dOp(Pool2d):
    name = "ttir.max_pool2d"
    PRECISION: ClassVar = Precision.EXACT


@irdl_op_definition
class AvgPool2dOp(Pool2d):
    """The divisor counts padding if `count_include_pad`, and never what hangs over in ceil mode."""

    name = "ttir.avg_pool2d"
    FLOAT_ONLY: ClassVar = True
    count_include_pad = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
