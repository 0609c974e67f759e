"""Rewrite as linalg the TTIR that an array can run: matmuls, elementwise ops and transposes.

Needs: decomposed TTIR. Guarantees: the rest stays TTIR, as do the bodies of the host's loops,
and is told why. Truth values convert too, since fusion may leave them inside a core.

    softmax(ttir.matmul(%a, %b))      ->      softmax(linalg.matmul ins(%a, %b))
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.normalization import Normalization
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.functions import is_public
from tcomp.ir.passes import Pass
from tcomp.ir.types import spec_of
from tcomp.transforms.aie.nests import NO_DESIGN, NO_REDUCTIONS, TYPES, lacks_type
from tcomp.transforms.ttir.convert_to_linalg import convert_to_linalg, type_obstacle

_ON_THE_ARRAY = Contraction | Elementwise | ttir.TypecastOp | ttir.PermuteOp | ttir.BroadcastOp


class SelectArrayOps(Pass):
    name = "convert-ttir-to-linalg-for-aie"

    def run(self, module: ModuleOp) -> None:
        convert_to_linalg(module, TYPES, _obstacle, label_all=True)


def _obstacle(op: TensorOp) -> str | None:
    if isinstance(op, Reduction | Normalization) and not isinstance(op, ttir.BatchNormInferenceOp):
        return NO_REDUCTIONS
    if not isinstance(op, _ON_THE_ARRAY):
        return NO_DESIGN
    dtypes = (spec_of(value).dtype for value in (*op.operands, op.result))
    if other := next((dtype for dtype in dtypes if dtype not in (*TYPES, DType.BOOL)), None):
        return lacks_type(other)
    if not (isinstance(function := op.parent_op(), FuncOp) and is_public(function)):
        return "it is inside control flow, which the host runs"
    return type_obstacle(op)
