"""The one front door: from anything that users hand over, to a module that passes may change."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, Location
from tcomp.core.files import PathLike
from tcomp.core.input_shapes import NO_SHAPES, InputShapes
from tcomp.frontend import bundle, hf, text
from tcomp.frontend.graph import Graph
from tcomp.frontend.hf.metadata import with_metadata
from tcomp.frontend.module import Module as Module
from tcomp.frontend.oracle import Oracle
from tcomp.frontend.text.dynamic import inputs_of
from tcomp.ir.functions import functions, programs
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import clone
from tcomp.ir.state import states


@dataclass(frozen=True)
class Outline:
    """A source file that is only to be sized, so that its weights may have been elided.

    What it compiles to holds invented values, and must never be run or saved.
    """

    path: PathLike


Source: TypeAlias = PathLike | Graph | Module | Outline | Mapping[str, "Source"] | Any
"""`Any` stands for PyTorch's and JAX's programs, whose packages may not be installed."""


def resolved(source: Source) -> Source:
    """The model, if `source` names one. Whoever reads a source twice should ask for this once."""
    if isinstance(source, Outline) and hf.is_named(source.path):
        return hf.pretrained(source.path, weights=False)
    return hf.pretrained(str(source)) if hf.is_named(source) else source


def framework_of(source: Source) -> str | None:
    if isinstance(source, str | os.PathLike):
        return "torch" if Path(source).suffix.lower() == ".pt2" else None
    packages = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    return next((name for name in ("torch", "jax") if name in packages), None)


def lends_weights(source: Source) -> bool:
    """Whether the module's constants lie in memory that the user can still change."""
    if isinstance(source, Mapping):
        return any(map(lends_weights, source.values()))
    return not isinstance(source, str | os.PathLike) and framework_of(source) == "torch"


def weights_of(source: Source) -> list[Array]:
    """Those that it lends, as far as can be told without reading it."""
    if isinstance(source, Mapping):
        return [x for each in filter(lends_weights, source.values()) for x in weights_of(each)]
    in_place = import_module("tcomp.frontend.torch.arrays").in_place
    return list(in_place(getattr(source, "state_dict", None)))


def oracles_of(source: Source, module: ModuleOp) -> dict[str, Oracle]:
    """The frameworks' own ways to run the programs of `module`, which was loaded from `source`.

    Each takes and gives what its program does, state included. A program may have none.
    """
    state = {each.sym_name.data: [x.name for x in states(each)] for each in programs(module)}
    sources = source if isinstance(source, Mapping) else {next(iter(state)): source}
    found = {
        name: import_module("tcomp.frontend.jax").oracle(each)
        for name, each in _written_in("jax", sources).items()
    }
    if exported := _written_in("torch", sources):
        found |= import_module("tcomp.frontend.torch").oracles(exported, state)
    return found


def _written_in(framework: str, sources: Mapping[str, Source]) -> dict[str, Source]:
    return {name: each for name, each in sources.items() if framework_of(each) == framework}


def _load_together(sources: Mapping[str, Source], shapes: InputShapes, verbatim: bool) -> ModuleOp:
    """PyTorch's come last, and at once: what is state in one depends on all of the others."""
    bundle.require_names(sources)
    exported = _written_in("torch", sources)
    own = {name: shapes.within(name, index) for index, name in enumerate(sources)}
    modules = {x: _read(sources[x], own[x], verbatim) for x in sources if x not in exported}
    if exported:
        state = bundle.state_names(modules)
        modules |= import_module("tcomp.frontend.torch").load_together(exported, own, state)
    return bundle.joined({name: modules[name] for name in sources})


def load(source: Source, shapes: InputShapes = NO_SHAPES, *, verbatim: bool = True) -> ModuleOp:
    """Static: a dynamic source is specialised to `shapes`."""
    module = _read(source, shapes, verbatim)
    if shapes.named:
        shapes.require_used([(each.sym_name.data, inputs_of(each)) for each in programs(module)])
    return module


def _read(source: Source, shapes: InputShapes, verbatim: bool) -> ModuleOp:
    if isinstance(source := resolved(source), hf.Pretrained):
        return with_metadata(_read(source.programs, shapes, verbatim), source.metadata)
    if isinstance(source, Mapping):
        return _load_together(source, shapes, verbatim)
    if is_outline := isinstance(source, Outline):
        source = source.path
    if isinstance(source, Graph):
        module = source._module()
        if not (source._outputs or source._states):
            raise Error("the graph has no outputs; add them with Graph.output", location_of(module))
    elif isinstance(source, Module):
        text.specialize(module := clone(source._module), shapes)
    elif isinstance(source, str) and "\n" in source:
        raise Error("a str is taken as a path; for MLIR text, pass tcomp.parse(text)")
    elif (framework := framework_of(source)) is not None:
        module = import_module(f"tcomp.frontend.{framework}").load(source, shapes)
    elif isinstance(source, str | os.PathLike):
        if os.path.isfile(Path(source, "config.json")):  # noqa: PTH113  Path's may raise.
            raise Error(
                f"this is a model's folder; write {hf.PREFIX}{source}", Location(str(source))
            )
        pieces = text.read_pieces(source)
        module = text.parse(pieces, verbatim=verbatim, elided=is_outline, dynamic=True)
        text.specialize(module, shapes)
    else:
        raise Error(
            "a source is a path, a Graph, the result of tcomp.parse, a torch ExportedProgram, "
            f"JAX's Lowered or Exported, or a dict of these, got {type(source).__name__}"
        )
    if not programs(module):
        raise Error("there is no public function to compile", location_of(module))
    if any(function.sym_name.data.startswith("tt.mark") for function in functions(module)):
        import_module("tcomp.transforms.stablehlo.marks").respell_marking_calls(module)
    return module
