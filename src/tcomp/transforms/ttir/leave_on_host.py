"""Run on the host whatever TTIR a target has not taken for itself.

Needs: decomposed TTIR. Guarantees: no TTIR is left. The host has one set of kernels for every
target, and they are named as TTNN names them. Each op says why it is there.

    ttir.softmax(%x)      ->      ttnn.softmax(%x) {tcomp.host = "gfx942 has no kernel for it"}
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from tcomp.dialects import ttnn
from tcomp.transforms.ttir.convert_to_ttnn import ConvertTTIRToTTNN

_NO_WORK = (ttnn.ConstantOp, ttnn.FullOp, ttnn.GetDeviceOp, ttnn.ReshapeOp)


@dataclass(frozen=True)
class LeaveOnHost(ModulePass):
    """Run on the host whatever TTIR is left."""

    name = "ttir-leave-on-host"

    reason: str = "the target has no kernel for it"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ConvertTTIRToTTNN().apply(ctx, op)
        for inner in op.walk():
            if inner.dialect_name() in ("ttnn", "host") and not isinstance(inner, _NO_WORK):
                inner.attributes.setdefault(ttnn.ON_HOST_BECAUSE, StringAttr(self.reason))
