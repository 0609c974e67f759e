"""Convolutions."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.attributes import DeviceType
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.contraction import Activating
from tcomp.dialects.ops.window import (
    Flat,
    Image,
    MaybeFlat,
    Sizes,
    Slide,
    Windowed,
    flat_window,
    for_both_axes,
    per_spatial_axis,
)
from tcomp.ir.attributes import IntOrList, i32, i32_array, i64, plain
from tcomp.ir.types import spec_of


class Convolving(TensorOp):
    """Takes an input, a weight and perhaps a bias, with the channels in groups."""

    ADDS_TERMS: ClassVar = True

    groups = prop_def(IntegerAttr)

    def weight_shape(self) -> Shape:
        return shape_of(self.operands[1])

    def output_channels(self) -> int:
        return self.weight_shape()[0]

    def check_bias_rank(self) -> None:
        for bias in self.tensor_operands()[2:]:
            self.of_rank("bias", bias, len(shape_of(self.operands[0])))

    def suits_bias(self, shape: Shape, outputs: int) -> bool:
        return math.prod(shape) == outputs and outputs in shape

    def fan_in(self) -> int:
        """How many products go into one element of the result."""
        return math.prod(self.weight_shape()[1:])

    def grouped_channels(self, inputs: int, outputs: int, per_group: int) -> int:
        """`outputs`, given that the groups and the weight suit the channels."""
        groups = plain(self.groups)
        self.check_bias_rank()
        if groups < 1 or inputs % groups or outputs % groups:
            raise self.error(
                f"{groups} groups must divide the {inputs} input and {outputs} output channels"
            )
        if per_group * groups != inputs:
            raise self.error(
                f"the weight takes {per_group} channels in each of {groups} groups, "
                f"but the input has {inputs}"
            )
        return outputs

    def verify_(self) -> None:
        super().verify_()
        outputs = self.output_channels()
        for bias in map(shape_of, self.tensor_operands()[2:]):
            if not self.suits_bias(bias, outputs):
                raise self.error(
                    f"the bias must have one value for each of the {outputs} output channels, "
                    f"got {format_shape(bias)}"
                )


class Convolution(Windowed, Convolving):
    """Cross-correlation with a weight of Outputs x Inputs/groups x Height x Width, plus a bias."""

    def weight_shape(self) -> Shape:
        if len(shape := shape_of(self.operands[1])) != 4 or 0 in shape[2:]:
            raise self.error(
                f"the weight must have 4 dimensions and a kernel, got {format_shape(shape)}"
            )
        return shape

    def output_channels(self) -> int:
        outputs, per_group, *_ = self.weight_shape()
        return self.grouped_channels(self.image().channels, outputs, per_group)


class TransposedConvolution(Convolution):
    """A convolution's adjoint. The weight is Inputs x Outputs/groups x Height x Width.

    Each pixel adds the whole kernel to the result, `stride` apart. The padding is then cut off.
    """

    output_padding = prop_def(IntOrList)

    def extras(self) -> Shape:
        """How many more rows there are at the bottom, and columns at the right."""
        return per_spatial_axis(self, "output_padding", self.output_padding, 2, least=0)

    def output_channels(self) -> int:
        (taken, per_group, *_), inputs = self.weight_shape(), self.image().channels
        groups = plain(self.groups)
        if taken != inputs:
            raise self.error(f"the weight takes {taken} channels, but the input has {inputs}")
        return self.grouped_channels(inputs, per_group * groups, inputs // max(groups, 1))

    def output_image(self) -> Image:
        image, extras = self.image(), self.extras()
        rows, columns = (
            (size - 1) * slide.stride + slide.reach + extra - slide.before - slide.after
            for size, slide, extra in zip(image[1:3], self.slides(), extras, strict=True)
        )
        if min(rows, columns) < 0:
            raise self.error(f"the padding cuts off more than there is, leaving {rows}x{columns}")
        return Image(image.batch, rows, columns, self.output_channels())

    def fan_in(self) -> int:
        down, across = self.slides()
        inputs = self.image().channels // int(plain(self.groups))
        return inputs * down.kernel * across.kernel // (down.stride * across.stride)


class InAnyLayout(Convolving):
    """TTIR's convolutions, whose attributes say which axis of the input is which."""

    DIMS: ClassVar[tuple[str, ...]]
    """Those attributes, in the order batch, space, channels."""

    input = operand_def(TensorType)
    weight = operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    stride = prop_def(IntOrList)
    padding = prop_def(IntOrList)

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue,
        bias: SSAValue | None,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
        image_axes: Shape | None = None,
        **others: Attribute,
    ) -> None:
        """The channels are last unless `image_axes` says otherwise."""
        super().__init__(
            input,
            weight,
            bias,
            declared=None,
            stride=self.spelt(stride),
            padding=self.spelt(padding),
            dilation=self.spelt(dilation),
            groups=i32(groups),
            **self.dims(image_axes),
            **others,
        )

    def spelt(self, sizes: Sizes) -> Attribute:
        return i32_array(sizes) if isinstance(sizes, Iterable) else i32(sizes)

    def dims(self, image_axes: Shape | None) -> dict[str, Attribute]:
        return dict(zip(self.DIMS, map(i64, image_axes or range(len(self.DIMS))), strict=True))

    def image_axes(self) -> Shape:
        """The input's axes in the order batch, space, channels."""
        axes = [plain(self.properties[name]) for name in self.DIMS]
        if sorted(axes) != list(range(len(axes))):
            raise self.error(
                f"the *_dim attributes must name axes 0 to {len(axes) - 1}, once each, got {axes}"
            )
        return tuple(axes)


class ImageConvolution(InAnyLayout, MaybeFlat, Convolution):
    DIMS: ClassVar = ("batch_dim", "height_dim", "width_dim", "channel_dim")

    dilation = prop_def(IntOrList)
    batch_dim = prop_def(IntegerAttr, default_value=IntegerAttr(0, 64))
    height_dim = prop_def(IntegerAttr, default_value=IntegerAttr(1, 64))
    width_dim = prop_def(IntegerAttr, default_value=IntegerAttr(2, 64))
    channel_dim = prop_def(IntegerAttr, default_value=IntegerAttr(3, 64))

    def spelt(self, sizes: Sizes) -> Attribute:
        return for_both_axes(sizes)

    def slides(self) -> tuple[Slide, Slide]:
        return self.slides_of(self.weight_shape()[2:], self.sides(self.padding))


class LibraryConvolution(Activating, Convolving):
    """TTNN's convolutions. The weight and the bias may be prepared: see `ttnn.prepared`."""

    input = operand_def(TensorType)
    weight = operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    device = operand_def(DeviceType)
    in_channels = prop_def(IntegerAttr)
    out_channels = prop_def(IntegerAttr)

    def window(self) -> Shape:
        size = plain(self.properties["kernel_size"])
        return size if isinstance(size, tuple) else (size,)

    def filters_shape(self) -> Shape:
        """Outputs x Inputs/groups x Window, by the attributes."""
        inputs = plain(self.in_channels) // max(plain(self.groups), 1)
        return (plain(self.out_channels), inputs, *self.window())

    def unprepared_shape(self) -> Shape:
        return self.filters_shape()

    def is_prepared(self) -> bool:
        (outputs, *rows), shape = self.filters_shape(), shape_of(self.weight)
        is_matrix = shape != self.unprepared_shape() and len(shape) > 1 and set(shape[:-2]) <= {1}
        return is_matrix and shape[-2] >= math.prod(rows) > 0 and shape[-1] >= outputs

    def weight_shape(self) -> Shape:
        return self.unprepared_shape() if self.is_prepared() else super().weight_shape()

    def suits_bias(self, shape: Shape, outputs: int) -> bool:
        is_padded = self.is_prepared() and math.prod(shape) == shape[-1] >= outputs
        return is_padded or super().suits_bias(shape, outputs)


class FlatConvolution(Flat, LibraryConvolution, Convolution):
    """Four paddings are top, bottom, left, right: unlike TTIR's, and unlike pooling's."""

    def __init__(
        self, like: ImageConvolution, input: SSAValue, bias: SSAValue | None, device: SSAValue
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
            **flat_window(down, across),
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


class Conv2dOp(ImageConvolution):
    name = "ttir.conv2d"

    class TTNN(FlatConvolution):
        name = "ttnn.conv2d"


class ConvTranspose2dOp(ImageConvolution, TransposedConvolution):
    name = "ttir.conv_transpose2d"

    class TTNN(FlatConvolution, TransposedConvolution):
        name = "ttnn.conv_transpose2d"

        def unprepared_shape(self) -> Shape:
            outputs = plain(self.out_channels) // max(plain(self.groups), 1)
            return (plain(self.in_channels), outputs, *self.window())


class AlongAxes(Convolving):
    """Cross-correlation on any number of axes, by a weight of Outputs x Inputs/groups x Kernel."""

    @abstractmethod
    def image_axes(self) -> Shape: ...

    @abstractmethod
    def slides(self) -> Sequence[Slide]: ...

    def infer_shape(self) -> Shape:
        axes = self.image_axes()
        shape = self.of_rank("input", self.operands[0], len(axes))
        batch, *sizes, inputs = (shape[axis] for axis in axes)
        if len(self.weight_shape()) != len(axes):
            self.of_rank("weight", self.operands[1], len(axes))
        outputs, per_group, *_ = self.weight_shape()
        result = [batch]
        for axis, size, slide in zip(axes[1:-1], sizes, self.slides(), strict=True):
            padded = slide.before + size + slide.after
            if not slide.kernel or slide.reach > padded:
                raise self.error(
                    f"the window spans {slide.reach}, but dimension {axis} is {padded} once padded"
                )
            result.append(slide.positions(size))
        result.append(self.grouped_channels(inputs, outputs, per_group))
        return tuple(result[axes.index(axis)] for axis in range(len(axes)))


class AlongOneAxis(AlongAxes):
    """Two paddings are left and right."""

    def slides(self) -> Sequence[Slide]:
        (stride,), (dilation,) = (
            per_spatial_axis(self, name, self.properties[name], 1)
            for name in ("stride", "dilation")
        )
        padding = self.properties["padding"]
        lone = isinstance(written := plain(padding), tuple) and len(written) == 1
        sides = per_spatial_axis(self, "padding", padding, 1 if lone else 2, least=0)
        return [Slide(self.weight_shape()[2], stride, dilation, sides[0], sides[-1])]


class AlongThreeAxes(AlongAxes):
    """Padding is the same on both sides: zeros, or with `replicate` copies of the edge."""

    dilation = opt_prop_def(IntOrList)
    padding_mode = prop_def(StringAttr, default_value=StringAttr("zeros"))

    def slides(self) -> Sequence[Slide]:
        if (mode := self.padding_mode.data) not in ("zeros", "replicate"):
            raise self.error(f"padding_mode must be 'zeros' or 'replicate', got {mode!r}")
        if mode == "replicate" and not (spec := spec_of(self.operands[0])).size:
            raise self.error(f"{spec} has no edge to replicate")
        strides = per_spatial_axis(self, "stride", self.properties["stride"], 3)
        dilations = per_spatial_axis(self, "dilation", self.properties.get("dilation", i32(1)), 3)
        paddings = per_spatial_axis(self, "padding", self.properties["padding"], 3, least=0)
        sizes = zip(self.weight_shape()[2:], strides, dilations, paddings, paddings, strict=True)
        return [Slide(*each) for each in sizes]


class SpatialConvolution(InAnyLayout, AlongAxes):
    batch_dim = prop_def(IntegerAttr, default_value=IntegerAttr(0, 64))


class Conv1dOp(SpatialConvolution, AlongOneAxis):
    name = "ttir.conv1d"

    DIMS: ClassVar = ("batch_dim", "length_dim", "channel_dim")

    dilation = prop_def(IntOrList)
    length_dim = prop_def(IntegerAttr, default_value=IntegerAttr(1, 64))
    channel_dim = prop_def(IntegerAttr, default_value=IntegerAttr(2, 64))


class Conv3dOp(SpatialConvolution, AlongThreeAxes):
    name = "ttir.conv3d"

    DIMS: ClassVar = ("batch_dim", "depth_dim", "height_dim", "width_dim", "channel_dim")

    depth_dim = prop_def(IntegerAttr, default_value=IntegerAttr(1, 64))
    height_dim = prop_def(IntegerAttr, default_value=IntegerAttr(2, 64))
    width_dim = prop_def(IntegerAttr, default_value=IntegerAttr(3, 64))
    channel_dim = prop_def(IntegerAttr, default_value=IntegerAttr(4, 64))

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue,
        bias: SSAValue | None,
        stride: Sizes,
        padding: Sizes,
        groups: int,
        padding_mode: str = "zeros",
        image_axes: Shape | None = None,
    ) -> None:
        TensorOp.__init__(
            self,
            input,
            weight,
            bias,
            declared=None,
            stride=self.spelt(stride),
            padding=self.spelt(padding),
            groups=i32(groups),
            padding_mode=StringAttr(padding_mode),
            **self.dims(image_axes),
        )
