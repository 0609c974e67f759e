"""What convolution and pooling share: a window that slides over images.

In TTIR, four paddings are top, left, bottom, right. TTNN's ops take their images flattened to
1 x 1 x Pixels x Channels.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute, Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition, opt_prop_def, prop_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import Signature, TensorOp, shape_of
from tcomp.ir.attributes import IntList, i32_array, plain

Sizes = int | Sequence[int]
CHANNELS_LAST = (0, 1, 2, 3)
_FLATTENED_KEYS = ("batch_size", "input_height", "input_width")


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


def for_both_axes(sizes: Sizes) -> Attribute:
    return i32_array(sizes if isinstance(sizes, Iterable) else (sizes, sizes))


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


def flat_window(down: Slide, across: Slide) -> dict[str, Attribute]:
    return {
        "kernel_size": i32_array((down.kernel, across.kernel)),
        "stride": i32_array((down.stride, across.stride)),
        "dilation": i32_array((down.dilation, across.dilation)),
    }
