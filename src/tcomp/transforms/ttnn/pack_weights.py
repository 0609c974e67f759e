"""Store rounded weights as block floats.

Needs: layouts. Guarantees: no `bfp.round` is left. The host packs, since the device's own typecast
is less accurate. A matmul reads the packed tiles, and any other op an unpacked copy.

    %w = bfp.round(constant)      ->      %w = to_tensor_spec(constant : bfp8 tiles) : in DRAM
"""

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tcomp.core import blockfloat
from tcomp.core.dtypes import DType, TensorSpec, convert
from tcomp.dialects import bfp, ttnn
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.dense import DenseAttr
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, retype, rewrite
from tcomp.ir.types import spec_of
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.targets.tenstorrent import IN_DRAM
from tcomp.transforms.ttnn.placing import converted


class PackWeights(Pass):
    name = "ttnn-weight-dtype-conversion"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, {bfp.RoundOp: _pack})


def _pack(op: bfp.RoundOp, emit: Emitter) -> SSAValue:
    on_host = Placement(Space.HOST, Layout.TILE, packing=op.format.data)
    packed_type = placed_type(TensorSpec(op.spec.shape, DType.BF16), on_host)
    source = op.input.owner
    if isinstance(source, ttnn.ToTensorSpecOp):
        source = source.input.owner
    if isinstance(source, ttnn.CONSTANTS):
        elements = source.value.data.mapped(  # Rounded first, so that bf16 holds it.
            lambda values: convert(blockfloat.rounded(values, op.format.data), DType.BF16),
            source.value.data.spec._replace(dtype=DType.BF16),
            op.format.data,
        )
        packed = Emitter(emit.point, source.location)(type(source)(DenseAttr(elements)))
        retype(packed, packed_type)
    else:
        unpacked = (spec_of(op.input).dtype, replace(on_host, packing=None))
        tiles = converted(emit, op.input, unpacked)
        packed = emit(ttnn.TypecastOp.create(operands=[tiles], result_types=[packed_type]))
    sent = converted(emit, packed, (DType.BF16, replace(IN_DRAM, packing=op.format.data)))
    for use in list(op.result.uses):
        user = use.operation
        multiplies = isinstance(user, ttnn.MatmulOp | ttnn.LinearOp) and use.index < 2
        if multiplies and ttnn.ON_HOST_BECAUSE not in user.attributes:
            user.operands[use.index] = sent
    return emit(ttnn.TypecastOp.create(operands=[sent], result_types=op.result_types))
