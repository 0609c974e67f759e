"""Ops that slide a window over images: convolution and pooling."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import (
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    operand_def,
    prop_def,
)

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import Signature, TensorOp, shape_of
from tcomp.dialects.ops.sorting import Choice
from tcomp.ir.attributes import (
    IntOrList,
    i32_array,
    plain,
    si32,
)
from tcomp.ir.types import spec_of


class Image(NamedTuple):
    batch: int
    height: int
    width: int
    channels: int


def flattened(image: Image) -> Shape:
    return (1, 1, image.batch * image.height * image.width, image.channels)


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: bool = False

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def positions(self, size: int) -> int:
        """In ceil mode the last window may hang over the end, but not start beyond the image.

        >>> Slide(3, 2, 1, 0, 0).positions(6), Slide(3, 2, 1, 0, 0, ceil_mode=True).positions(6)
        (2, 3)
        >>> Slide(2, 2, 1, 1, 1, ceil_mode=True).positions(3)
        2
        """
        room = self.before + size + self.after - self.reach
        if not self.ceil_mode:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last + (last * self.stride < self.before + size)


def per_spatial_axis(
    op: Signature, name: str, attribute: Attribute, axes: int, least: int = 1
) -> Shape:
    """A size for each axis, written as one number for all or as a list."""
    written = plain(attribute)
    values: Shape = (written,) * axes if isinstance(written, int) else written
    if len(values) != axes:
        raise op.error(f"{name} must be one number or a list of {axes}, got {list(values)}")
    if min(values) < least:
        raise op.error(f"{name} must be at least {least}, got {list(values)}")
    return values


def grouped_channels(op: Signature, inputs: int, outputs: int, per_group: int) -> int:
    """`outputs`, given that a convolution's groups and weight suit its channels."""
    groups = plain(op.properties["groups"])
    for bias in op.tensor_operands()[2:]:
        op.of_rank("bias", bias, len(shape_of(op.operands[0])))
    if groups < 1 or inputs % groups or outputs % groups:
        raise op.error(
            f"{groups} groups must divide the {inputs} input and {outputs} output channels"
        )
    if per_group * groups != inputs:
        raise op.error(
            f"the weight takes {per_group} channels in each of {groups} groups, "
            f"but the input has {inputs}"
        )
    return outputs


def check_bias(op: Signature, outputs: int) -> None:
    for bias in map(shape_of, op.tensor_operands()[2:]):
        if math.prod(bias) != outputs or outputs not in bias:
            raise op.error(
                f"the bias must have one value for each of the {outputs} output channels, "
                f"got {format_shape(bias)}"
            )


class Sliding(Signature):
    """Each dialect spells the image and the window in its own way; these methods read either."""

    @abstractmethod
    def slides(self) -> tuple[Slide, Slide]:
        """Down the rows, and across the columns."""

    def image_axes(self) -> Shape:
        """The operand's axes in the order batch, height, width, channels."""
        return (0, 1, 2, 3)

    def image(self) -> Image:
        """The sizes of the first operand."""
        return Image(*(shape_of(self.operands[0])[axis] for axis in self.image_axes()))

    def shape_for(self, image: Image) -> Shape:
        """The shape in which this op holds an image."""
        return tuple(image[self.image_axes().index(axis)] for axis in range(4))

    def output_channels(self) -> int:
        return self.image().channels

    def output_image(self) -> Image:
        image, slides = self.image(), self.slides()
        for name, size, slide in zip(("height", "width"), image[1:3], slides, strict=True):
            if slide.reach > (padded := slide.before + size + slide.after):
                raise self.error(
                    f"the window spans {slide.reach}, but the padded {name} is {padded}"
                )
        rows, columns = slides[0].positions(image.height), slides[1].positions(image.width)
        return Image(image.batch, rows, columns, self.output_channels())

    def infer_shape(self) -> Shape:
        self.of_rank("input", self.operands[0], 4)
        return self.shape_for(self.output_image())

    def pair(self, name: str, attribute: Attribute) -> Shape:
        return per_spatial_axis(self, name, attribute, 2)

    def sides(self, padding: Attribute) -> tuple[int, ...]:
        """Top, left, bottom and right, written as one number, two or four."""
        written = plain(padding)
        values: tuple[int, ...] = (written,) * 4 if isinstance(written, int) else written
        if len(values) not in (2, 4) or min(values) < 0:
            raise self.error(
                f"padding must be one, two or four numbers, none negative, got {list(values)}"
            )
        return values * (4 // len(values))

    def slides_of(
        self, kernel: Shape, sides: Shape, ceil_mode: bool = False
    ) -> tuple[Slide, Slide]:
        stride = self.pair("stride", self.properties["stride"])
        dilation = self.pair("dilation", self.properties["dilation"])
        down, across = (
            Slide(kernel[i], stride[i], dilation[i], sides[i], sides[i + 2], ceil_mode)
            for i in (0, 1)
        )
        return down, across


class Windowed(Sliding, TensorOp):
    ADDS_TERMS: ClassVar = True


class PoolingChoice(Sliding, Choice):
    """Each window's largest element, and where it is in its image: `row * width + column`."""

    def count(self) -> int:
        return self.image().height * self.image().width

    def verify_(self) -> None:
        self.require_integers("indices", self.indices)
        super().verify_()


class Convolution(Windowed):
    """Cross-correlation with a weight of Outputs x Inputs/groups x Height x Width, plus a bias."""

    def weight_shape(self) -> Shape:
        if len(shape := shape_of(self.operands[1])) != 4 or 0 in shape[2:]:
            raise self.error(
                f"the weight must have 4 dimensions and a kernel, got {format_shape(shape)}"
            )
        return shape

    def output_channels(self) -> int:
        outputs, per_group, *_ = self.weight_shape()
        return grouped_channels(self, self.image().channels, outputs, per_group)

    def verify_(self) -> None:
        super().verify_()
        check_bias(self, self.output_channels())

    def fan_in(self) -> int:
        """How many products go into one element of the result."""
        return math.prod(self.weight_shape()[1:])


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
        groups = plain(self.properties["groups"])
        if taken != inputs:
            raise self.error(f"the weight takes {taken} channels, but the input has {inputs}")
        return grouped_channels(self, inputs, per_group * groups, inputs // max(groups, 1))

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
        inputs = self.image().channels // int(plain(self.properties["groups"]))
        return inputs * down.kernel * across.kernel // (down.stride * across.stride)


class Upsample(TensorOp):
    """Enlarges Batch x Height x Width x Channels as PyTorch does, with corners not aligned."""

    ADDS_TERMS: ClassVar = True

    input = operand_def(TensorType)
    scale_factor = prop_def(IntOrList)
    mode = prop_def(StringAttr, default_value=StringAttr("nearest"))

    def __init__(self, input: SSAValue, scale: int | Sequence[int], mode: str) -> None:
        factor = i32_array(scale) if isinstance(scale, Iterable) else si32(scale)
        super().__init__(input, scale_factor=factor, mode=StringAttr(mode))

    def scales(self) -> Shape:
        return per_spatial_axis(self, "scale_factor", self.scale_factor, 2)

    def infer_shape(self) -> Shape:
        batch, height, width, channels = self.of_rank("input", self.input, 4)
        if self.mode.data not in ("nearest", "bilinear"):
            raise self.error(f"the mode must be 'nearest' or 'bilinear', got {self.mode.data!r}")
        if self.mode.data == "bilinear" and not self.operand_dtype().is_float:
            raise self.error(f"bilinear upsampling takes floats, got {spec_of(self.input)}")
        down, across = self.scales()
        return batch, height * down, width * across, channels
