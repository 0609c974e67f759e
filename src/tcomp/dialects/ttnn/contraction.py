"""TTNN's matmuls."""

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import opt_prop_def

from tcomp.dialects import ttir
from tcomp.dialects.ops.contraction import Contraction, Linear, Matmul
from tcomp.dialects.ops.elementwise import Unary
from tcomp.ir.definition import op_definition

ACTIVATIONS: dict[str, type[Unary]] = {
    "relu": ttir.ReluOp,
    "relu6": ttir.Relu6Op,
    "gelu": ttir.GeluOp,
    "gelu_tanh": ttir.GeluTanhOp,
    "silu": ttir.SiluOp,
    "mish": ttir.MishOp,
    "sigmoid": ttir.SigmoidOp,
    "hardsigmoid": ttir.HardsigmoidOp,
    "tanh": ttir.TanhOp,
}


class Activated(Contraction):
    """A product that may apply one of `ACTIVATIONS` to its result, before that is rounded."""

    activation = opt_prop_def(StringAttr)

    def verify_(self) -> None:
        super().verify_()
        if self.activation is None:
            return
        if (name := self.activation.data) not in ACTIVATIONS:
            raise self.error(
                f"the activation must be one of {', '.join(ACTIVATIONS)}, got {name!r}"
            )
        if not (dtype := self.operand_dtype()).is_float:
            raise self.error(f"an activation needs floats, got {dtype}")


@op_definition
class MatmulOp(Matmul, Activated):
    name = "ttnn.matmul"
    TWIN: ClassVar = ttir.MatmulOp


@op_definition
class LinearOp(Linear, Activated):
    name = "ttnn.linear"
    TWIN: ClassVar = ttir.LinearOp
