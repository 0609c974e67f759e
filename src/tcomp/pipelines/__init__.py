"""The passes in their order, and the checks between phases."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.options import Options
from tcomp.pipelines import common, ttnn

PASSES: dict[str, type[ModulePass]] = {
    **{step.name: step for step in (*common.PASSES, *ttnn.PASSES)},
    "ttir-to-ttnn-runtime-pipeline": ttnn.ToTTNN,
}
"""By their names in `tcomp opt`, which are upstream's where it has the same pass."""


def to_ttir(module: ModuleOp) -> None:
    common.ToTTIR().apply(Context(), module)


def to_ttnn(module: ModuleOp, options: Options) -> None:
    ttnn.ToTTNN(options.optimize, options.narrow, options.fallback).apply(Context(), module)
