"""The library's convolutions along one axis and along three. We lower both to `conv2d`."""

import math
from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr
from xdsl.irdl import opt_prop_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops import convolution
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.attributes import IntList, plain


class ChannelsLast(convolution.LibraryConvolution, convolution.AlongAxes):
    SIZES: ClassVar[tuple[str, ...]]
    """The attributes that repeat the input's shape."""

    batch_size = prop_def(IntegerAttr)
    padding = prop_def(IntList)

    def image_axes(self) -> Shape:
        return tuple(range(len(self.SIZES)))

    def check_bias_rank(self) -> None:
        """It is one row, of any rank."""

    def verify_(self) -> None:
        super().verify_()
        shape, weight = shape_of(self.input), self.weight_shape()
        said = tuple(plain(self.properties[name]) for name in self.SIZES), self.unprepared_shape()
        if said != (shape, weight):
            raise self.error(
                f"the attributes are for {' by '.join(map(format_shape, said))}, "
                f"but the operands are {format_shape(shape)} and {format_shape(weight)}"
            )


class Conv1dOp(ChannelsLast, convolution.AlongOneAxis):
    """Its result is flattened, as that of `conv2d` is."""

    name = "ttnn.conv1d"
    TWIN: ClassVar = convolution.Conv1dOp
    SIZES: ClassVar = ("batch_size", "input_length", "in_channels")

    input_length = prop_def(IntegerAttr)
    kernel_size = prop_def(IntegerAttr)
    stride = prop_def(IntegerAttr)
    dilation = prop_def(IntegerAttr)

    def infer_shape(self) -> Shape:
        batch, length, channels = super().infer_shape()
        return (1, 1, batch * length, channels)


class Conv3dOp(ChannelsLast, convolution.AlongThreeAxes):
    """A weight of two dimensions is as `prepare_conv3d_weights` gives it, with no groups left."""

    name = "ttnn.conv3d"
    TWIN: ClassVar = convolution.Conv3dOp
    SIZES: ClassVar = ("batch_size", "input_depth", "input_height", "input_width", "in_channels")

    input_depth = prop_def(IntegerAttr)
    input_height = prop_def(IntegerAttr)
    input_width = prop_def(IntegerAttr)
    kernel_size = prop_def(IntList)
    stride = prop_def(IntList)
    c_in_block = opt_prop_def(IntegerAttr)
    """In text, a part of `conv3d_config`."""

    def block(self) -> int:
        """How many input channels lie together in a prepared weight."""
        return int(plain(self.c_in_block) or plain(self.in_channels))

    def is_prepared(self) -> bool:
        if len(shape := shape_of(self.weight)) != 2:
            return False
        inputs, outputs = plain(self.in_channels), plain(self.out_channels)
        rows = inputs * math.prod(self.window())
        if shape != (rows, outputs) or self.block() < 1 or inputs % self.block():
            raise self.error(
                f"a prepared weight must be {rows}x{outputs}, in blocks that divide the {inputs} "
                f"channels, got {format_shape(shape)} in blocks of {self.block()}"
            )
        return True
