"""TTNN's matrix products."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tcomp.dialects import ttir
from tcomp.dialects.signatures.contraction import Linear, Matmul


@irdl_op_definition
class MatmulOp(Matmul):
    name = "ttnn.matmul"
    TWIN: ClassVar = ttir.MatmulOp


@irdl_op_definition
class LinearOp(Linear):
    name = "ttnn.linear"
    TWIN: ClassVar = ttir.LinearOp
