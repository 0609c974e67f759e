"""From TTIR to an AIE array."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.backend.aie import ArraySerializer
from tcomp.backend.serialize import Distributions
from tcomp.binary.model import Package
from tcomp.core.options import Options
from tcomp.dialects import aie
from tcomp.ir.verify import error_at
from tcomp.pipelines.common import Backend, Pipeline, optimizing, refuse_host_ops, simplifying
from tcomp.targets.aie import CORE
from tcomp.transforms.aie.convert_from_linalg import ConvertLinalgToAIE
from tcomp.transforms.aie.nests import NO_DESIGN, TYPES
from tcomp.transforms.aie.select_ops import SelectArrayOps
from tcomp.transforms.linalg.fuse_elementwise import FuseElementwise
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile

# Not attention, whose matmuls would leave the array; nor convolutions, which run on the host.
_PROFILE = Profile(
    {
        **dict.fromkeys((Fused.ACTIVATION, Fused.LINEAR, Fused.NARROWED), TYPES),
        # The host does every reduction. Whole, a norm goes there once; in parts, once for each.
        Fused.NORMALIZATION: ANY_TYPE,
    }
)


def _devices(module: ModuleOp) -> Iterator[aie.DeviceOp]:
    for op in module.ops:
        if isinstance(op, ModuleOp):
            yield from _devices(op)
        elif isinstance(op, aie.DeviceOp):
            yield op


class _ToAIE(Pipeline):
    name = "ttir-to-aie-pipeline"

    target: str
    options: Options
    until: str | None

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        for device in _devices(module):
            if (own := device.shape()[0]) != self.target:
                raise error_at(device, f"this design is for {own}, not {self.target}")
        yield from simplifying()
        if self.options.optimize:
            yield from optimizing(_PROFILE)
        yield SelectArrayOps()
        if self.options.optimize:
            yield FuseElementwise(max_inputs=CORE.channels)
        if self.until == "linalg":
            return
        yield ConvertLinalgToAIE(self.target)
        yield LeaveOnHost(NO_DESIGN, ttir_names=True)
        if not self.options.fallback:
            refuse_host_ops(module)


class _AIE(Backend):
    passes = (SelectArrayOps, ConvertLinalgToAIE)

    def default_target(self, module: ModuleOp) -> str:
        return next((device.shape()[0] for device in _devices(module)), "npu1")

    def pipeline(self, target: str, options: Options, until: str | None = None) -> Pipeline:
        return _ToAIE(target, options, until)

    def serialize(self, module: ModuleOp, target: str, distributions: Distributions) -> Package:
        return ArraySerializer.package(module, target, distributions)


BACKEND = _AIE()
