"""TTNN's ops that make a tensor from nothing, besides `full` and `constant`."""

from typing import ClassVar

from xdsl.irdl import opt_operand_def, prop_def

from tcomp.core.dtypes import Shape
from tcomp.dialects.ops import creation
from tcomp.dialects.ops.attributes import DeviceType, ShapeAttr


class Uniform(creation.Creation):
    """Read as a `full`."""

    FILL: ClassVar = 0

    device = opt_operand_def(DeviceType)
    shape = prop_def(ShapeAttr)

    def infer_shape(self) -> Shape:
        return self.shape.data


class ZerosOp(Uniform):
    name = "ttnn.zeros"


class OnesOp(Uniform):
    name = "ttnn.ones"
    FILL: ClassVar = 1


class EmptyOp(Uniform):
    name = "ttnn.empty"


class ArangeOp(creation.Arange):
    """Along the last axis."""

    name = "ttnn.arange"
    TWIN: ClassVar = creation.ArangeOp
    device = opt_operand_def(DeviceType)

    def along(self) -> int:
        return self.axis(-1, self.spec.rank)


class RandOp(creation.Rand):
    name = "ttnn.rand"
    TWIN: ClassVar = creation.RandOp
    device = opt_operand_def(DeviceType)
    size = prop_def(ShapeAttr)
