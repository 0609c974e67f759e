"""The passes in their order, and which back end takes a source.

A back end is a module here that holds a `Backend`. Importing one imports all its passes, so each
has a `Declaration` below, from which it can be chosen without importing the others.
"""

from enum import Enum
from importlib import import_module
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.passes import ModulePass

from tcomp.core.errors import Error
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.types import is_memref
from tcomp.pipelines import common
from tcomp.pipelines.common import Backend
from tcomp.targets import FAMILIES, family_of


class Level(Enum):
    """How far a source has been lowered already. If it holds several, the first here decides."""

    DESIGN = "aie ops"
    BUFFERS = "memrefs"
    DATA_TILED = "encodings"
    LINALG = "linalg ops"
    LAID_OUT = "Tenstorrent's layouts"
    GRAPH = "plain tensors"


class Declaration(NamedTuple):
    module: str
    family: str
    takes: tuple[Level, ...]
    stages: tuple[str, ...]
    """Where its pipeline can stop, for `--emit`."""

    def load(self) -> Backend:
        backend: Backend = import_module(f"tcomp.pipelines.{self.module}").BACKEND
        return backend


BACKENDS = (
    Declaration("tenstorrent", "tenstorrent", takes=(Level.GRAPH,), stages=("ttnn",)),
    Declaration("ttmetal", "tenstorrent", takes=(Level.LAID_OUT,), stages=("ttmetal",)),
    Declaration(
        "gpu", "gpu", takes=(Level.GRAPH, Level.LINALG, Level.DATA_TILED), stages=("linalg",)
    ),
    Declaration(
        "aie", "aie", takes=(Level.GRAPH, Level.LINALG, Level.DESIGN), stages=("linalg", "aie")
    ),
    Declaration("dma", "aie", takes=(Level.BUFFERS,), stages=("dma",)),
    Declaration("cpu", "cpu", takes=(Level.GRAPH, Level.LINALG), stages=("llvm",)),
)
"""With no target asked for, the first that can take a source does."""

_LEVEL_OF_DIALECT = {
    "aie": Level.DESIGN,
    "amdaie": Level.BUFFERS,
    "memref": Level.BUFFERS,
    "iree_encoding": Level.DATA_TILED,
    "iree_codegen": Level.DATA_TILED,
    "tcomp": Level.DATA_TILED,
    "linalg": Level.LINALG,
    "tensor": Level.LINALG,
    "ttmetal": Level.LAID_OUT,
}


def level_of(module: ModuleOp) -> Level:
    """By its ops, and by its types: memrefs, encodings and layouts may come with no op."""
    dialects = {op.dialect_name() for op in module.walk()}
    found = {_LEVEL_OF_DIALECT.get(dialect) for dialect in dialects}
    for function in functions(module):
        values = [*function.args, *(result for op in function.body.ops for result in op.results)]
        encodings = {v.type.encoding.name for v in values if isinstance(v.type, TensorType)}
        if any(map(is_memref, function.args)):
            found.add(Level.BUFFERS)
        if any(name.startswith("iree_") for name in encodings):
            found.add(Level.DATA_TILED)
        # On TTNN's own ops its layouts are finished TTNN, and on TTIR's they are data to move.
        moves_data = "ttnn.ttnn_layout" in encodings and "ttir" in dialects
        if moves_data or "ttcore.metal_layout" in encodings:
            found.add(Level.LAID_OUT)
        elif "ttnn.ttnn_layout" in encodings:  # Any linalg is what tt-mlir has hoisted to the CPU.
            found.discard(Level.LINALG)
    return next((level for level in Level if level in found), Level.GRAPH)


def choose(module: ModuleOp, target: str | None, stage: str | None = None) -> tuple[Backend, str]:
    """The back end and the target. With none asked for, the source or the stage implies it.

    >>> graph = ModuleOp([])
    >>> choose(graph, None)[1], choose(graph, None, "linalg")[1], choose(graph, None, "aie")[1]
    ('wormhole', 'gfx942', 'npu1')
    >>> choose(graph, "npu2", "ttnn")
    Traceback (most recent call last):
    tcomp.core.errors.Error: there is no ttnn stage on the way to npu2; its stages are ttir, \
linalg, aie
    """
    level = level_of(module)
    able = [each for each in BACKENDS if level in each.takes]
    fitting = [each for each in able if target is None or each.family == family_of(target)]
    if not fitting:
        targets = ", ".join(name for each in able for name in FAMILIES[each.family])
        message = f"a source with {level.value} is for {targets}, not {target}"
        raise Error(message, location_of(module))

    chosen = next((each for each in fitting if stage in each.stages), fitting[0])
    backend = chosen.load()
    target = target or backend.default_target(module)
    if stage is not None and stage not in chosen.stages:
        stages = ", ".join(("ttir", *chosen.stages))
        raise Error(f"there is no {stage} stage on the way to {target}; its stages are {stages}")
    return backend, target


def passes() -> dict[str, type[ModulePass]]:
    """By their names in `tcomp opt`, which are upstream's where it has the same pass."""
    steps = [*common.PASSES, *(step for each in BACKENDS for step in each.load().passes)]
    return {step.name: step for step in steps}
