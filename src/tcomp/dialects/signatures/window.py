"""Ops that slide a window over images: convolution and pooling."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Attribute

from tcomp.dialects.signatures.base import TensorOp, shape_of
from tcomp.dtypes import Shape, format_shape
from tcomp.ir.attributes import plain


class Image(NamedTuple):
    batch: int
    height: int
    width: int
    channels: int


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


class Windowed(TensorOp):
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
        if len(shape := shape_of(self.operands[0])) != 4:
            raise self.error(f"the input must have 4 dimensions, got {format_shape(shape)}")
        return self.shape_for(self.output_image())

    def pair(self, name: str, attribute: Attribute) -> tuple[int, int]:
        """A size for height and width, written as one number or two."""
        written = plain(attribute)
        values = (written, written) if isinstance(written, int) else written
        if len(values) != 2 or min(values) < 1:
            raise self.error(f"{name} must be one or two positive numbers, got {list(values)}")
        return values[0], values[1]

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


class Convolution(Windowed):
    """Cross-correlation with a weight of Outputs x Inputs/groups x Height x Width, plus a bias."""

    def weight_shape(self) -> Shape:
        if len(shape := shape_of(self.operands[1])) != 4 or 0 in shape[2:]:
            raise self.error(
                f"the weight must be Out x In x Height x Width, got {format_shape(shape)}"
            )
        return shape

    def output_channels(self) -> int:
        (outputs, per_group, *_), inputs = self.weight_shape(), self.image().channels
        groups = plain(self.properties["groups"])
        if groups < 1 or inputs % groups or outputs % groups:
            raise self.error(
                f"{groups} groups must divide the {inputs} input and {outputs} output channels"
            )
        if per_group * groups != inputs:
            raise self.error(
                f"the weight takes {per_group} channels in each of {groups} groups, "
                f"but the input has {inputs}"
            )
        for bias in map(shape_of, self.tensor_operands()[2:]):
            if sorted(bias) != sorted((1, 1, 1, outputs)):
                raise self.error(
                    f"the bias must have 4 dimensions and one value for each of the {outputs} "
                    f"output channels, got {format_shape(bias)}"
                )
        return outputs
