"""The ops that put a convolution's weight and bias in the form that the device multiplies by.

A weight becomes 1 x 1 x Rows x Columns, with a row for each place in the window and each input of a
group, and a column for each output. The declared shape may be larger, by padding that the library
chooses. Here all of that comes last and holds zeros, so only a convolution can read such a tensor.
"""

import math
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, TensorType
from xdsl.irdl import operand_def, prop_def

from tcomp.core.dtypes import Shape, format_shape, round_up
from tcomp.dialects.ops.attributes import DeviceType
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.ir.attributes import plain


class Preparation(TensorOp):
    PRECISION: ClassVar = Precision.EXACT

    input = operand_def(TensorType)
    device = operand_def(DeviceType)

    def holding(self, rows: int, columns: int) -> Shape:
        """The declared shape, given that it has room for such a matrix."""
        *ones, height, width = (1, 1, *self.spec.shape)
        if math.prod(ones) != 1 or height < rows or width < columns:
            raise self.error(
                f"{format_shape(shape_of(self.input))} becomes a matrix of at least "
                f"{rows}x{columns}, but the result is declared {format_shape(self.spec.shape)}"
            )
        return self.spec.shape


class PrepareConv2dWeightsOp(Preparation):
    name = "ttnn.prepare_conv2d_weights"

    def infer_shape(self) -> Shape:
        outputs, *window = self.of_rank("weight", self.input, 4)
        return self.holding(math.prod(window), outputs)


class PrepareConvTranspose2dWeightsOp(Preparation):
    """Unless `mirror_kernel`, the weight comes with its window already mirrored."""

    name = "ttnn.prepare_conv_transpose2d_weights"
    groups = prop_def(IntegerAttr)
    mirror_kernel = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))

    def infer_shape(self) -> Shape:
        inputs, per_group, height, width = self.of_rank("weight", self.input, 4)
        if (groups := plain(self.groups)) < 1 or inputs % groups:
            raise self.error(f"{groups} groups must divide the {inputs} input channels")
        return self.holding(height * width * inputs // groups, per_group * groups)


class BiasPreparation(Preparation):
    def infer_shape(self) -> Shape:
        return self.holding(1, math.prod(shape_of(self.input)))


class PrepareConv2dBiasOp(BiasPreparation):
    name = "ttnn.prepare_conv2d_bias"


class PrepareConvTranspose2dBiasOp(BiasPreparation):
    name = "ttnn.prepare_conv_transpose2d_bias"


class PrepareConv3dWeightsOp(Preparation):
    """This one has the library's order, since tt-mlir used to spell it out.

    Groups become zeros, and so do more inputs up to a multiple of `alignment`. The rows go through
    blocks of `c_in_block` inputs, in each through the window, and at each place through the block.
    """

    name = "ttnn.prepare_conv3d_weights"
    groups = prop_def(IntegerAttr)
    c_in_block = prop_def(IntegerAttr)
    alignment = prop_def(IntegerAttr)

    def aligned_inputs(self) -> int:
        return round_up(shape_of(self.input)[1] * plain(self.groups), plain(self.alignment))

    def infer_shape(self) -> Shape:
        outputs, _, *window = self.of_rank("weight", self.input, 5)
        groups, block, alignment = map(plain, (self.groups, self.c_in_block, self.alignment))
        if min(groups, alignment, block + 1) < 1 or outputs % groups:
            raise self.error(
                f"groups must divide the {outputs} outputs, and alignment be positive, got "
                f"{groups} and {alignment}, with blocks of {block}"
            )
        if block and self.aligned_inputs() % block:
            raise self.error(f"blocks of {block} must divide {self.aligned_inputs()} inputs")
        return self.aligned_inputs() * math.prod(window), outputs
