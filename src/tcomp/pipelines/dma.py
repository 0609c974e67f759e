"""From copies between memrefs to DMA descriptors."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.options import Options
from tcomp.pipelines.common import Backend, Pipeline, refuse_host_ops, simplifying
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost


@dataclass(frozen=True)
class _ToDMA(Pipeline):
    name = "memref-to-dma-pipeline"

    options: Options

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield from simplifying(self.options)
        yield LeaveOnHost()
        if not self.options.fallback:
            refuse_host_ops(module)


class _DMA(Backend):
    passes = ()
    stages = ()

    def default_target(self, module: ModuleOp) -> str:
        return "npu1"

    def pipeline(self, target: str, options: Options, until: str | None = None) -> Pipeline:
        return _ToDMA(options)


BACKEND = _DMA()
