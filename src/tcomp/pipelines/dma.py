"""From copies between memrefs to DMA descriptors."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.backend.dma import BufferSerializer
from tcomp.core.options import Options
from tcomp.pipelines.common import Backend, Pipeline, check_lowered
from tcomp.transforms.common.inline import Inline
from tcomp.transforms.dma.canonicalize import CanonicalizeDma
from tcomp.transforms.dma.convert_to_dma import ConvertToDma
from tcomp.transforms.dma.legalize import LegalizeDma
from tcomp.transforms.dma.place_compute import PlaceCompute
from tcomp.transforms.dma.subsume_loops import SubsumeLoops


class ToDma(Pipeline):
    """From copies between memrefs, to DMAs that each fit a descriptor."""

    name = "memref-to-dma-pipeline"

    target: str = "npu1"
    optimize: bool = True
    fallback: bool = True

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield Inline()
        yield ConvertToDma()
        if self.optimize:
            yield SubsumeLoops()
        yield LegalizeDma(self.target)  # It merges dimensions too, where the limits allow.
        yield PlaceCompute()
        check_lowered(module, self.fallback)


class _Dma(Backend):
    passes = (ConvertToDma, CanonicalizeDma, SubsumeLoops, LegalizeDma, PlaceCompute, ToDma)
    serializer = BufferSerializer

    def default_target(self, module: ModuleOp) -> str:
        return "npu1"

    def lowering(
        self, module: ModuleOp, target: str, options: Options, until: str | None
    ) -> Iterator[ModulePass]:
        return ToDma(target, options.optimize, options.fallback).passes(module)


BACKEND = _Dma()
