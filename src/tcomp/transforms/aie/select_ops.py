"""Rewrite as linalg the TTIR that an array can run: products, elementwise ops and transposes.

Needs: decomposed TTIR. Guarantees: the rest stays TTIR, as do the bodies of the host's loops.
Truth values convert too, since fusion may leave them inside a core.

    softmax(ttir.matmul(%a, %b))      ->      softmax(linalg.matmul ins(%a, %b))
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.ir.functions import is_public
from tcomp.ir.types import spec_of
from tcomp.transforms.aie.nests import TYPES
from tcomp.transforms.ttir.convert_to_linalg import convert_to_linalg


@dataclass(frozen=True)
class SelectArrayOps(ModulePass):
    """Rewrite as linalg the TTIR that an AIE array can run."""

    name = "convert-ttir-to-linalg-for-aie"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert_to_linalg(op, _suits)


def _suits(op: TensorOp) -> bool:
    kinds = Contraction | Elementwise | ttir.TypecastOp | ttir.PermuteOp | ttir.BroadcastOp
    types = {spec_of(value).dtype for value in (*op.operands, op.result)}
    in_program = isinstance(function := op.parent_op(), FuncOp) and is_public(function)
    return in_program and isinstance(op, kinds) and types <= {*TYPES, DType.BOOL}
