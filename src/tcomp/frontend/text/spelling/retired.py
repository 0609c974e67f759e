"""Ops that TTIR once had. They last only until the text has been upgraded."""

from collections.abc import Sequence

from xdsl.irdl import var_operand_def, var_result_def

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.collect import parts
from tcomp.dialects.ops.base import Signature


class Retired(Signature):
    inputs = var_operand_def()
    outputs = var_result_def()

    def infer(self) -> Sequence[TensorSpec]:
        raise self.error("cannot stand here")

    def verify_(self) -> None:
        self.infer()


class ConvolutionOp(Retired):
    name = "ttir.convolution"


class PoolingOp(Retired):
    name = "ttir.pooling"


class YieldOp(Retired):
    """Ends the body of a scatter."""

    name = "ttir.yield"


OPS = {op.name: op for op in parts("ttir", Retired, globals())}
