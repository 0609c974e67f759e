"""TTNN's ops that place and free tensors."""

from xdsl.dialects.builtin import BoolAttr, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.rewriter import InsertPoint

from tcomp.core.dtypes import DType, Shape, TensorSpec
from tcomp.dialects.base import DialectOp, PureOp
from tcomp.dialects.ops.attributes import DeviceType
from tcomp.dialects.ops.base import InOperandType, TensorOp, shape_of
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.definition import initialize
from tcomp.ir.rewrite import Emitter, retype
from tcomp.layout.placement import Placement


class GetDeviceOp(PureOp):
    name = "ttnn.get_device"
    mesh_shape = opt_prop_def(Attribute)
    mesh_offset = opt_prop_def(Attribute)
    device = result_def(DeviceType)


def device_for(emit: Emitter) -> SSAValue:
    """The device of the function being rewritten, which is its first op once anything needs it."""
    block = emit.point.block
    if isinstance(block.first_op, GetDeviceOp):
        return block.first_op.device
    at_start = Emitter(InsertPoint.at_start(block), emit.location)
    return at_start(GetDeviceOp.create(result_types=[DeviceType()]))


class Transfer(Movement):
    """The same values, stored as the result's type says."""

    input = operand_def(TensorType)

    def infer_shape(self) -> Shape:
        return shape_of(self.input)


class ToLayoutOp(Transfer):
    """It may convert the elements too, as a `typecast` does."""

    name = "ttnn.to_layout"

    def verify_(self) -> None:
        TensorOp.verify_(self)


class FromDeviceOp(Transfer):
    name = "ttnn.from_device"


class ToMemoryConfigOp(Transfer):
    name = "ttnn.to_memory_config"


class AssignOp(Transfer):
    """A copy, in a buffer of its own."""

    name = "ttnn.assign"


class ToDeviceOp(Movement):
    name = "ttnn.to_device"
    input = operand_def(TensorType)
    device = operand_def(DeviceType)

    def infer_shape(self) -> Shape:
        return shape_of(self.input)


class ToTensorSpecOp(InOperandType):
    """Changes type, layout and memory at once. It is split into the library's ops at the end."""

    name = "ttnn.to_tensor_spec"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DType, placement: Placement) -> None:
        super().__init__(input)
        retype(self.result, placed_type(TensorSpec(shape_of(input), dtype), placement))

    def infer_shape(self) -> Shape:
        return shape_of(self.input)


class DeallocateOp(DialectOp):
    """Drops a tensor. Its buffer goes with the last tensor that shares it, or now if `force`."""

    name = "ttnn.deallocate"
    input = operand_def(TensorType)
    force = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))
    retained = opt_prop_def(StringAttr)
    """A `Retained`, if the buffer stays."""

    def __init__(self, input: SSAValue) -> None:
        initialize(self, [input])
