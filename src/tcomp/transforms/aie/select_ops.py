"""Rewrite as linalg the TTIR that an array can run: matmuls, elementwise ops and transposes.

Needs: decomposed TTIR. Guarantees: the rest stays TTIR, as do the bodies of the host's loops,
and is told why. Truth values convert too, since fusion may leave them inside a core.
A convolution's matmul is the array's, and its windows are the host's.

    softmax(ttir.matmul(%a, %b))      ->      softmax(linalg.matmul ins(%a, %b))
"""

import math
from functools import partial

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.core.errors import byte_size
from tcomp.dialects import linalg, ttir
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.normalization import Normalization
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.functions import is_public
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, Rule, between
from tcomp.ir.types import spec_of
from tcomp.targets.aie import HOST_BYTES
from tcomp.transforms.aie.nests import NO_DESIGN, NO_REDUCTIONS, TYPES, lacks_type
from tcomp.transforms.linalg.labels import label
from tcomp.transforms.ttir.convert_to_linalg import convert_to_linalg, type_obstacle, window
from tcomp.transforms.ttir.leave_on_host import explain

_ON_THE_ARRAY = Contraction | Elementwise | ttir.TypecastOp | ttir.PermuteOp | ttir.BroadcastOp
_HOST_SHARES = {
    ttir.Conv2dOp: "the host gathers its patches, and the array multiplies them",
    ttir.ConvTranspose2dOp: "the array multiplies, and the host adds up the windows",
}
_MOST_WINDOW_BYTES = HOST_BYTES // 16
"""The host's own kernel takes a few windows at a time, and so needs no memory for them."""


class SelectArrayOps(Pass):
    name = "convert-ttir-to-linalg-for-aie"

    def run(self, module: ModuleOp) -> None:
        rules = window.rules(TYPES, permutes_weights=False)
        shared: dict[type[Operation], Rule] = {
            op: partial(_shared, rules[op]) for op in _HOST_SHARES
        }
        convert_to_linalg(module, TYPES, _obstacle, label_all=True, own_rules=shared)


def _shared(rule: Rule, op: ttir.ImageConvolution, emit: Emitter) -> SSAValue:
    """The host's steps count as one op, which has the convolution's name."""
    previous, result = op.prev_op, rule(op, emit)
    assert isinstance(result, SSAValue)
    for step in between(previous, op):
        if isinstance(step, linalg.PadOp | linalg.FillOp):
            explain(step, _HOST_SHARES[type(op)])
            step.attributes[ttir.COMPLETES] = ArrayAttr([])
        elif isinstance(step, linalg.GenericOp) and None in map(linalg.axes_of, step.maps()):
            explain(step, _HOST_SHARES[type(op)])
            label(step, [op.name])
    return result


def _convolution_obstacle(op: ttir.ImageConvolution) -> str | None:
    if not window.is_matmul(op):
        return f"its {plain(op.groups)} groups are too small to be matmuls"
    if op.spec.dtype is DType.BOOL:
        return lacks_type(DType.BOOL)
    is_transposed = isinstance(op, ttir.ConvTranspose2dOp)
    pixels, others = (
        (op.image(), op.output_image()) if is_transposed else (op.output_image(), op.image())
    )
    elements = math.prod((*pixels[:3], others.channels, *op.weight_shape()[2:]))
    if (size := elements * op.spec.dtype.itemsize) > _MOST_WINDOW_BYTES:
        return f"its windows would take {byte_size(size)}, over {byte_size(_MOST_WINDOW_BYTES)}"
    return None


def _obstacle(op: Operation) -> str | None:
    if isinstance(op, Reduction | Normalization) and not isinstance(op, ttir.BatchNormInferenceOp):
        return NO_REDUCTIONS
    if isinstance(op, ttir.ImageConvolution) and (reason := _convolution_obstacle(op)):
        return reason
    if not isinstance(op, _ON_THE_ARRAY | ttir.ImageConvolution):
        return NO_DESIGN
    dtypes = (spec_of(value).dtype for value in (*op.operands, op.result))
    if other := next((dtype for dtype in dtypes if dtype not in (*TYPES, DType.BOOL)), None):
        return lacks_type(other)
    if not (isinstance(function := op.parent_op(), FuncOp) and is_public(function)):
        return "it is inside control flow, which the host runs"
    return type_obstacle(op)
