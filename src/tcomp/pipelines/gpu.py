"""From TTIR to a GPU's matrix units."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.backend.linalg import LinalgSerializer
from tcomp.backend.serialize import Distributions
from tcomp.binary.model import Package
from tcomp.options import Options
from tcomp.pipelines.common import Backend, Pipeline, refuse_host_ops, simplifying
from tcomp.transforms.linalg.fuse_elementwise import FuseElementwise
from tcomp.transforms.ttir.convert_to_linalg import ConvertTTIRToLinalg
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost


@dataclass(frozen=True)
class _ToGPU(Pipeline):
    name = "ttir-to-gpu-pipeline"

    options: Options

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield from simplifying(self.options)
        yield ConvertTTIRToLinalg()
        yield FuseElementwise()
        yield LeaveOnHost()
        if not self.options.fallback:
            refuse_host_ops(module)


class _GPU(Backend):
    passes = ()
    stages = ()

    def default_target(self, module: ModuleOp) -> str:
        return "gfx942"

    def pipeline(self, target: str, options: Options, until: str | None = None) -> Pipeline:
        return _ToGPU(options)

    def serialize(self, module: ModuleOp, target: str, distributions: Distributions) -> Package:
        return LinalgSerializer.package(module, target, distributions)


BACKEND = _GPU()
