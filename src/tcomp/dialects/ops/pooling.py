"""Pooling and upsampling."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.dialects.ops.sorting import Choice
from tcomp.dialects.ops.window import (
    Flat,
    MaybeFlat,
    Sizes,
    Slide,
    Sliding,
    Windowed,
    flat_window,
    for_both_axes,
    per_spatial_axis,
)
from tcomp.ir.attributes import IntOrList, boolean, i32_array, plain, si32
from tcomp.ir.types import spec_of


class Pooling(MaybeFlat):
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
            kernel=for_both_axes(kernel),
            stride=for_both_axes(stride),
            padding=for_both_axes(padding),
            dilation=for_both_axes(dilation),
            ceil_mode=boolean(ceil_mode),
            **others,
        )

    def slides(self) -> tuple[Slide, Slide]:
        kernel = self.pair("kernel", self.kernel)
        return self.slides_of(kernel, self.sides(self.padding), plain(self.ceil_mode))


class FlatPooling(Flat):
    input = operand_def(TensorType)
    channels = prop_def(IntegerAttr)
    ceil_mode = prop_def(BoolAttr)
    reallocate_halo_output = opt_prop_def(BoolAttr)
    config_tensors_in_dram = opt_prop_def(BoolAttr)

    def __init__(self, like: Pooling, input: SSAValue) -> None:
        image, (down, across) = like.image(), like.slides()
        super().__init__(
            input,
            declared=None,
            batch_size=si32(image.batch),
            input_height=si32(image.height),
            input_width=si32(image.width),
            channels=si32(image.channels),
            padding=i32_array((down.before, across.before, down.after, across.after)),
            ceil_mode=boolean(down.ceil_mode),
            count_include_pad=like.properties.get("count_include_pad"),
            divisor_override=like.properties.get("divisor_override"),
            **flat_window(down, across),
        )

    def slides(self) -> tuple[Slide, Slide]:
        kernel = self.pair("kernel_size", self.kernel_size)
        return self.slides_of(kernel, self.sides(self.padding), plain(self.ceil_mode))

    def output_channels(self) -> int:
        self.agree("channels", channels := self.image().channels)
        return channels


class MaxPool2dOp(Pooling, Windowed):
    name = "ttir.max_pool2d"
    PRECISION: ClassVar = Precision.EXACT

    class TTNN(FlatPooling, Windowed):
        name = "ttnn.max_pool2d"
        PRECISION: ClassVar = Precision.EXACT


class Averaging(Windowed):
    """The divisor counts padding if `count_include_pad`, and never what hangs over in ceil mode."""

    FLOAT_ONLY: ClassVar = True

    count_include_pad = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    divisor_override = opt_prop_def(IntegerAttr)
    """The divisor for every window, unless it is 0."""


class AvgPool2dOp(Pooling, Averaging):
    name = "ttir.avg_pool2d"

    class TTNN(FlatPooling, Averaging):
        name = "ttnn.avg_pool2d"


class PoolingChoice(Sliding, Choice):
    """Each window's largest element, and where it is in its image: `row * width + column`."""

    def count(self) -> int:
        return self.image().height * self.image().width

    def verify_(self) -> None:
        self.require_integers("indices", self.indices)
        super().verify_()


class MaxPool2dWithIndicesOp(Pooling, PoolingChoice):
    name = "ttir.max_pool2d_with_indices"

    class TTNN(FlatPooling, PoolingChoice):
        name = "ttnn.max_pool2d_with_indices"


class GlobalAverage(TensorOp):
    """The mean over height and width, which are the two axes before the last."""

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


class GlobalAvgPool2dOp(GlobalAverage):
    name = "ttir.global_avg_pool2d"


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


class Upsample2dOp(Upsample):
    name = "ttir.upsample2d"

    class TTNN(Upsample):
        name = "ttnn.upsample"
