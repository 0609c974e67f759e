"""From TTIR to an AIE array."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.backend.aie import ArraySerializer
from tcomp.core.options import Options
from tcomp.dialects import aie
from tcomp.ir.verify import error_at
from tcomp.pipelines.common import Backend, optimizing, refuse_host_ops, simplifying
from tcomp.targets.aie import CORE
from tcomp.transforms.aie.convert_from_linalg import ConvertLinalgToAIE, ConvertLinalgToStoredAIE
from tcomp.transforms.aie.nests import NO_DESIGN, TYPES
from tcomp.transforms.aie.select_ops import SelectArrayOps
from tcomp.transforms.linalg.fuse_elementwise import FuseElementwise
from tcomp.transforms.linalg.sink_reshapes import SinkReshapes
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile

# Not attention, whose matmuls would leave the array; nor convolutions, since a batch norm
# would be folded into their weights in every run.
_PROFILE = Profile(
    {
        **dict.fromkeys((Fused.ACTIVATION, Fused.LINEAR, Fused.NARROWED), TYPES),
        # The host does every reduction. Whole, a norm goes there once; in parts, once for each.
        Fused.NORMALIZATION: ANY_TYPE,
    }
)


def _devices(module: ModuleOp) -> Iterator[aie.DeviceOp]:
    return (op for op in module.walk() if isinstance(op, aie.DeviceOp))


class _AIE(Backend):
    passes = (SelectArrayOps, ConvertLinalgToAIE)
    serializer = ArraySerializer

    def default_target(self, module: ModuleOp) -> str:
        return next((device.shape()[0] for device in _devices(module)), "npu1")

    def lowering(
        self, module: ModuleOp, target: str, options: Options, until: str | None
    ) -> Iterator[ModulePass]:
        for device in _devices(module):
            if (own := device.shape()[0]) != target:
                raise error_at(device, f"this design is for {own}, not {target}")
        yield from simplifying()
        if options.optimize:
            yield from optimizing(_PROFILE)
        yield SelectArrayOps()
        if options.optimize:
            yield FuseElementwise(max_inputs=CORE.channels)
            yield SinkReshapes()
            yield FuseElementwise(max_inputs=CORE.channels)
        if until == "linalg":
            return
        is_read = until or options.passes
        yield ConvertLinalgToAIE(target) if is_read else ConvertLinalgToStoredAIE(target)
        yield LeaveOnHost(NO_DESIGN, ttir_names=True)
        if not options.fallback:
            refuse_host_ops(module, options)


BACKEND = _AIE()
