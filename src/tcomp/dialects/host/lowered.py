"""A stand-in for host code that cannot be read."""

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.irdl import prop_def, var_operand_def, var_result_def

from tcomp.dialects.base import DialectOp


class LoweredOp(DialectOp):
    """A call of a function that tt-mlir has lowered to LLVM. It can be inspected, but not run."""

    name = "host.lowered"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    function = prop_def(StringAttr)
