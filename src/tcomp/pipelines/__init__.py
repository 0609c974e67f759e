"""The passes in their order, and the checks between phases. Each family of targets has a module."""

from importlib import import_module

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.passes import ModulePass

from tcomp.core.errors import Error
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.types import is_memref
from tcomp.pipelines import common
from tcomp.pipelines.common import Backend
from tcomp.targets import FAMILIES, family_of

_BACKENDS = {
    "tenstorrent": "tenstorrent",
    "ttmetal": "tenstorrent",
    "gpu": "gpu",
    "aie": "aie",
    "dma": "aie",
}
"""Each module that holds a `Backend`, with its family of targets."""

_WRITTEN_FOR = {
    "aie": ("aie",),
    "amdaie": ("dma",),
    "memref": ("dma",),
    "iree_encoding": ("gpu",),
    "iree_codegen": ("gpu",),
    "tcomp": ("gpu",),
    "linalg": ("gpu", "aie"),
    "tensor": ("gpu", "aie"),
    "ttmetal": ("ttmetal",),
}
"""The back ends that can take each dialect. The first dialect here that a module holds decides."""

_IN_TYPES = {"ttmetal": "Tenstorrent's layouts", "iree_encoding": "encodings", "memref": "memrefs"}
"""What a source may hold in its types alone, with no op of the dialect."""


def _backend(name: str) -> Backend:
    backend: Backend = import_module(f"tcomp.pipelines.{name}").BACKEND
    return backend


def _dialects(module: ModuleOp) -> set[str]:
    """Those of its ops, and those that its types call for."""
    found = {op.dialect_name() for op in module.walk()}
    for function in functions(module):
        values = [*function.args, *(result for op in function.body.ops for result in op.results)]
        if any(map(is_memref, function.args)):
            found.add("memref")
        encodings = {v.type.encoding.name for v in values if isinstance(v.type, TensorType)}
        if any(name.startswith("iree_") for name in encodings):
            found.add("iree_encoding")
        if "ttcore.metal_layout" in encodings or (
            "ttnn.ttnn_layout" in encodings and "ttir" in found
        ):
            found.add("ttmetal")
    return found


def choose(module: ModuleOp, target: str | None, stage: str | None = None) -> tuple[Backend, str]:
    """The back end and the target. With none asked for, the module or the stage implies it."""
    dialects = _dialects(module)
    native = next((name for name in _WRITTEN_FOR if name in dialects), None)
    able = _WRITTEN_FOR[native] if native else ("tenstorrent", "gpu", "aie")
    if target is None:
        staged = (name for name in able if stage is None or stage in _backend(name).stages)
        backend = _backend(next(staged, able[0]))
        return backend, backend.default_target(module)
    for name in able:
        if _BACKENDS[name] == family_of(target):
            return _backend(name), target
    targets = ", ".join(each for name in able for each in FAMILIES[_BACKENDS[name]])
    what = _IN_TYPES.get(native or "", f"{native} ops")
    raise Error(f"a source with {what} is for {targets}, not {target}", location_of(module))


def passes() -> dict[str, type[ModulePass]]:
    """By their names in `tcomp opt`, which are upstream's where it has the same pass."""
    steps = [*common.PASSES, *(step for name in _BACKENDS for step in _backend(name).passes)]
    return {step.name: step for step in steps}
