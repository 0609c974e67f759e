"""Cancel the reshapes that lowering put in, and take activations into the matmuls before them.

Needs: TTNN with no layouts. Guarantees: the same values but for rounding.

    conv2d(reshape(relu(reshape(%y : 1x1x49x64) : 1x7x7x64)))     ->      conv2d(relu(%y))
    gelu(linear(%x, %w, %b))                  ->      linear(%x, %w, %b) {activation = "gelu"}
"""

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.dtypes import TILE, DType
from tcomp.ir.passes import Pass
from tcomp.ir.walk import ops_in
from tcomp.targets.ttnn import NEEDS
from tcomp.targets.ttnn.needs import BROADCAST_AXES
from tcomp.transforms.common.rule_tables import apply_rules, plain_blocks, together
from tcomp.transforms.ttir import views
from tcomp.transforms.ttir.convert_to_ttnn import ConvertTTIRToTTNN
from tcomp.transforms.ttir.erase_inverse import Reshaping
from tcomp.transforms.ttir.fusion import matmul
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile

PROFILE = Profile(
    keeps={
        **dict.fromkeys(Fused, ANY_TYPE),
        # In any other type it would run on the host, where its parts need not.
        Fused.ATTENTION: NEEDS["ttnn.scaled_dot_product_attention"].dtypes,
        # The device cannot hold a cache of f16, so for the parts it would be sent in every run.
        Fused.CACHE_ATTENTION: (*NEEDS["ttnn.prefill_attention"].dtypes, DType.F16),
    },
    tile=TILE,
    max_rank=BROADCAST_AXES,
)


class FuseTTNN(Pass):
    name = "ttnn-fusing"

    def run(self, module: ModuleOp) -> None:
        for block in plain_blocks(module):
            apply_rules(ops_in(block), together(views.RULES, matmul.ACTIVATING))
            Reshaping.improve(block, PROFILE)
        ConvertTTIRToTTNN().run(module)  # The rules write TTIR.
