"""Take in host memory each weight that the device only reads in a smaller type.

Needs: layouts. Guarantees: the device never has to hold all such weights in both types.

    func @main(%w : f32 in DRAM)                  func @main(%w : f32 on the host)
    matmul(%x, to_tensor_spec(%w) : bfp8)    ->   matmul(%x, to_tensor_spec(%w) : bfp8)
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tcomp.dialects import bfp, ttnn
from tcomp.dialects.ops.collectives import MeshPartition
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Movement
from tcomp.dialects.ttcore.placed import placement_of
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.functions import programs
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, retype, users
from tcomp.ir.types import spec_of
from tcomp.layout.placement import ON_HOST
from tcomp.transforms.ttir.weights import weight_arguments
from tcomp.transforms.ttnn.placing import converted, form_of

_CONVERSIONS = (Movement, MeshPartition, Typecast, bfp.RoundOp, ttnn.ToTensorSpecOp)
"""With one operand, they give a weight another form."""


class ConvertWeightsOnHost(Pass):
    name = "ttnn-convert-weights-on-host"

    def run(self, module: ModuleOp) -> None:
        for function in programs(module):
            for weight in weight_arguments(function):
                if placement_of(weight).on_device and _only_shrinks(weight):
                    _take_on_host(weight)
            function.update_function_type()


def _only_shrinks(value: SSAValue) -> bool:
    def shrinks(result: SSAValue) -> bool:
        before, after = spec_of(value).dtype, spec_of(result).dtype
        smaller = after.is_float and after.bits < before.bits
        return bool(placement_of(result).packing) or smaller or _only_shrinks(result)

    return bool(users(value)) and all(
        isinstance(op, _CONVERSIONS) and len(op.tensor_operands()) == 1 and shrinks(op.result)
        for op in users(value)
    )


def _take_on_host(weight: SSAValue) -> None:
    form = form_of(weight)
    retype(weight, placed_type(spec_of(weight), ON_HOST))
    for use in list(weight.uses):
        if not isinstance(user := use.operation, ttnn.ToTensorSpecOp):
            user.operands[use.index] = converted(Emitter.before(user), weight, form)
