"""Give every tensor a layout.

Guarantees: a tensor that had none is tiled and interleaved in DRAM, as in tt-mlir, or in host
memory if the device cannot hold it. A constant starts on the host and is then sent.

    tensor<64x40xf32>     ->      tensor<64x40xf32, #ttnn_layout<..., memref<2x2xtile, dram>>>
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.dialects import ttnn
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.placement import ON_HOST
from tcomp.transforms.ttnn.placing import converted, default_placement


class AssignLayouts(Pass):
    name = "ttnn-layout"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            results = [result for op in function.body.block.ops for result in op.results]
            for value in (*function.args, *results):
                if is_tensor(value) and not has_layout(value):
                    _assign(value)
            function.update_function_type()


def _assign(value: SSAValue) -> None:
    spec, source = spec_of(value), value.owner
    if isinstance(source, Operation):  # If another target left it on the host, we decide anew.
        source.attributes.pop(ttnn.ON_HOST_BECAUSE, None)
    if not isinstance(source, ttnn.CONSTANTS):
        return retype(value, placed_type(spec, default_placement(spec)))
    retype(value, placed_type(spec, ON_HOST))
    uses, emit = list(value.uses), Emitter(InsertPoint.after(source), source.location)
    sent = converted(emit, value, (spec.dtype, default_placement(spec)))
    for use in uses:
        use.operation.operands[use.index] = sent
    return None
