"""From TTIR or linalg to a GPU's matrix units."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from tcomp.backend.gpu import GPUSerializer
from tcomp.backend.serialize import Distributions
from tcomp.binary.model import Package
from tcomp.core.options import Options
from tcomp.ir.functions import functions
from tcomp.pipelines.common import (
    Backend,
    Pipeline,
    optimizing,
    refuse_host_ops,
    simplifying,
    verify_our_work,
)
from tcomp.targets.gpu import DEFAULT, GPUS
from tcomp.transforms.common.hoist_constants import HoistConstants
from tcomp.transforms.encoding.materialize import MaterializeEncodings
from tcomp.transforms.encoding.resolve import ResolveEncodings, check_encoded_ops, described_gpu
from tcomp.transforms.encoding.set_encoding import SetEncodings
from tcomp.transforms.linalg.fuse_elementwise import FuseElementwise
from tcomp.transforms.ttir.convert_to_linalg import ConvertTTIRToLinalg
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile

# Not attention: it would be spelt out again with f32 weights, which not every matrix unit takes.
# Nor convolutions, which run on the host and would take their batch norms with them.
_PROFILE = Profile(
    dict.fromkeys((Fused.ACTIVATION, Fused.NORMALIZATION, Fused.LINEAR, Fused.NARROWED), ANY_TYPE)
)


class _ToGPU(Pipeline):
    name = "ttir-to-gpu-pipeline"

    target: str
    options: Options
    until: str | None

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        check_encoded_ops(module)
        yield from simplifying()
        if self.options.optimize:
            yield from optimizing(_PROFILE)
        yield ConvertTTIRToLinalg(self.target)
        if self.options.optimize:
            yield FuseElementwise()

        yield SetEncodings(propagate=self.options.optimize)
        yield MaterializeEncodings(self.target, guard_padding=True)
        yield LeaveOnHost(f"{self.target} has no kernel for it", ttir_names=True)
        if self.until is None:  # The linalg stage stays one function, as IREE would write it.
            yield HoistConstants(expand=True)
        verify_our_work(module, self.name)
        if not self.options.fallback:
            refuse_host_ops(module)


class _GPU(Backend):
    passes = (
        ConvertTTIRToLinalg,
        FuseElementwise,
        SetEncodings,
        ResolveEncodings,
        MaterializeEncodings,
    )

    def default_target(self, module: ModuleOp) -> str:
        described = (gpu.name for gpu in map(described_gpu, functions(module)) if gpu)
        return next((name for name in described if name in GPUS), DEFAULT)

    def pipeline(self, target: str, options: Options, until: str | None = None) -> Pipeline:
        return _ToGPU(target, options, until)

    def specialize(self, module: ModuleOp, target: str) -> None:
        ResolveEncodings(target).run(module)

    def weights(self, function: FuncOp) -> list[int]:
        """linalg does not tell weights from inputs, and a launch needs both in memory."""
        return list(range(len(function.args)))

    def serialize(self, module: ModuleOp, target: str, distributions: Distributions) -> Package:
        return GPUSerializer.package(module, target, distributions)


BACKEND = _GPU()
