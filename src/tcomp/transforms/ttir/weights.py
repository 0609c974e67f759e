"""Which arguments are weights. Most exporters do not say, so their use must show it."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from tcomp.dialects import bfp, ttir, ttnn
from tcomp.dialects.signatures.base import shape_of
from tcomp.dialects.signatures.contraction import Product
from tcomp.dialects.signatures.elementwise import Binary, Typecast
from tcomp.dialects.signatures.movement import Embedding, Movement
from tcomp.dialects.signatures.window import Convolution
from tcomp.dialects.ttcore import WEIGHT_DTYPE, Role, is_weight, role_of
from tcomp.ir.functions import argument_attribute, functions_named_by
from tcomp.ir.types import is_tensor, spec_of

CONVERSIONS = (Movement, Typecast, bfp.RoundOp, ttnn.ToTensorSpecOp)
"""With one operand, they give a weight another form."""


def weight_arguments(function: FuncOp) -> list[BlockArgument]:
    """Those marked as weights, and unmarked ones that stand where a weight would."""
    used = {origin_of(value) for op in function.body.block.ops for value in _weight_operands(op)}
    return [
        argument
        for i, argument in enumerate(function.args)
        if is_weight(function, i)
        or argument_attribute(function, i, WEIGHT_DTYPE)
        or (argument in used and role_of(function, i) is Role.DEFAULT)
    ]


def origin_of(value: SSAValue) -> SSAValue:
    """Before any conversion, and before a scale for each row or column, as quantized ones have."""
    while isinstance(op := value.owner, (*CONVERSIONS, Binary)):
        sizes = [spec_of(operand).size for operand in op.tensor_operands()]
        if len(sizes) > 1 and not (isinstance(op, Binary) and min(sizes) < max(sizes)):
            break
        value = op.operands[sizes.index(max(sizes))]
    return value


def _weight_operands(op: Operation) -> list[SSAValue]:
    if isinstance(op, Product | ttir.DotGeneralOp):
        left, right = op.operands[:2]
        is_computed = any(map(is_tensor, getattr(origin_of(right).owner, "operands", ())))
        return [left if is_computed else right]
    if isinstance(op, Convolution | ttir.SpatialConvolution | Embedding):
        return [op.operands[1]]
    if functions_named_by(op):  # A scan over layers takes them stacked.
        return [value for value in op.operands if is_tensor(value) and len(shape_of(value)) > 1]
    return []
