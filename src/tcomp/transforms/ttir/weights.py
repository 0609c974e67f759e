"""Which arguments are weights. Most exporters do not say, so their use must show it."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.convolution import Convolution
from tcomp.dialects.ops.indexing import Embedding
from tcomp.dialects.ttcore import WEIGHT_DTYPE, Role, is_weight, role_of
from tcomp.ir.functions import argument_attribute, functions_named_by
from tcomp.ir.state import states
from tcomp.ir.types import is_tensor
from tcomp.ir.walk import ops_in
from tcomp.transforms.ttir.dataflow import Dataflow

LAYERS = (Contraction, ttir.DotGeneralOp, Convolution, ttir.SpatialConvolution, Embedding)


def weight_arguments(function: FuncOp) -> list[BlockArgument]:
    """Those marked as weights, and unmarked ones that stand where a weight would."""
    used = _weight_sources(ops_in(function.body.block))
    kept = {state.argument for state in states(function)}
    return [
        argument
        for i, argument in enumerate(function.args)
        if is_weight(function, i)
        or argument_attribute(function, i, WEIGHT_DTYPE)
        or (argument in used and argument not in kept and role_of(function, i) is Role.DEFAULT)
    ]


def _weight_sources(ops: list[Operation]) -> set[SSAValue]:
    """All that leads to an operand of a layer, but for the data on the left of the first.

    A weight may be unpacked, scaled or picked from a stack on its way, so any op is followed.
    """
    flow, layers = Dataflow(ops), [op for op in ops if isinstance(op, LAYERS)]

    def sources(values: list[SSAValue]) -> set[SSAValue]:
        return flow.upstream(values, lambda owner: not isinstance(owner, LAYERS))

    lefts, rights = ([op.operands[side] for op in layers] for side in (0, 1))
    carried = (value for op in ops if functions_named_by(op) for value in op.operands)
    stacked = [value for value in carried if is_tensor(value) and len(shape_of(value)) > 1]
    return sources(rights + stacked) | (sources(lefts) - sources(lefts[:1]))
