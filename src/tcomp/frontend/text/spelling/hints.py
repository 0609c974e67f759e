"""Properties of single TTNN ops that change no value. They are kept as discardable attributes."""

from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.dialects.ops.contraction import Activating
from tcomp.dialects.ops.normalization import GroupNorm
from tcomp.dialects.ops.pooling import FlatPooling
from tcomp.dialects.ttnn.mesh import PreAllGather
from tcomp.dialects.ttnn.prepared import Preparation

_OF_THE_CONVOLUTION = """
    batch_size compute_config conv2d_config conv2d_slice_config dilation groups has_bias in_channels
    input_dtype input_height input_memory_config input_tensor_layout input_width kernel_size
    out_channels output_dtype output_padding padding stride weights_format
""".split()  # noqa: SIM905
"""From these the library works out the padding, which the result's type already has."""

_HINTS = {
    Preparation: _OF_THE_CONVOLUTION,
    Activating: ("conv2d_config", "conv3d_config", "matmul_program_config"),
    FlatPooling: ("in_place_halo",),
    GroupNorm: ("core_grid",),
    MeshOp: ("cq_id", "num_links", "sub_device_id", "topology"),
    PreAllGather: ("use_2d_core_grid",),
}


def set_hints_aside(op: Signature) -> None:
    hints = next((keys for kind, keys in _HINTS.items() if isinstance(op, kind)), ())
    for key in op.properties.keys() & hints - op.get_irdl_definition().properties.keys():
        op.attributes[key] = op.properties.pop(key)
