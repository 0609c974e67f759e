"""The steps from a source to a binary, shared by the functions and the commands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp import pipelines
from tcomp.backend.distributions import distributions
from tcomp.backend.residents import with_residents
from tcomp.binary.model import Package
from tcomp.core import progress
from tcomp.core.errors import Error
from tcomp.core.input_shapes import NO_SHAPES, InputShapes
from tcomp.core.limits import within_memory, without_collecting
from tcomp.core.options import Options
from tcomp.frontend.source import Source, load
from tcomp.frontend.text import context
from tcomp.ir.attributes import plain
from tcomp.ir.dense import DenseAttr, Elided
from tcomp.ir.functions import METADATA, programs
from tcomp.ir.locations import location_of
from tcomp.ir.state import states
from tcomp.ir.verify import verify
from tcomp.ir.walk import walk
from tcomp.pipelines.common import Backend, ToTTIR
from tcomp.pipelines.mesh import on_mesh
from tcomp.pipelines.precision import lowering_precision
from tcomp.targets import family_of
from tcomp.transforms.ttir.round_weights import FoldRoundedWeights


class Observer:
    """Watches a compilation. The module that it was given changes in place."""

    def passed(self, step: ModulePass) -> None:
        """Called after each pass."""

    def settled(self, is_lossy: bool) -> None:
        """Called once every value has its type. `is_lossy` if a pass has narrowed any."""


@within_memory()
@without_collecting()
def load_ttir(source: Source, shapes: InputShapes = NO_SHAPES) -> ModuleOp:
    progress.show("reading")
    module = load(source, shapes, verbatim=False)
    ToTTIR().run(module)
    return module


def specialized(module: ModuleOp, target: str | None) -> ModuleOp:
    """`module`, changed so that its programs take and give the arrays that the target's would."""
    backend, target = pipelines.choose(module, target)
    backend.specialize(module, target)
    return module


def lower_to(stage: str, module: ModuleOp, options: Options) -> None:
    backend, target = _choose(module, options, stage)
    _apply(backend.lowering(module, target, options, stage), module, target, options, Observer())


@within_memory()
@without_collecting()
def lower(module: ModuleOp, options: Options, observer: Observer | None = None) -> Package:
    """Leaves `module` as the IR that was serialized."""
    backend, target = _choose(module, options)
    how_to_draw = list(map(distributions, programs(module)))
    weights = list(map(backend.weights, programs(module)))
    is_whole = has_weights(module)
    steps = backend.lowering(module, target, options, None)
    _apply(steps, module, target, options, observer or Observer())
    package = backend.serialize(module, target, how_to_draw)
    metadata = plain(module.attributes.get(METADATA)) or {}
    written = tuple(map(with_residents, package.programs, weights))
    return replace(package, programs=written, metadata=metadata, has_weights=is_whole)


def _choose(module: ModuleOp, options: Options, stage: str | None = None) -> tuple[Backend, str]:
    """And settle the mesh. Off Tenstorrent, even a target that is only implied has one chip."""
    backend, target = pipelines.choose(module, options.target, stage)
    has_meshes = family_of(target) == "tenstorrent"
    on_mesh(module, options if has_meshes else replace(options, target=target))
    return backend, target


def has_weights(module: ModuleOp) -> bool:
    values = (value for op in walk(module) for value in op.properties.values())
    constants = (value.data for value in values if isinstance(value, DenseAttr))
    initial = (state.initial for function in programs(module) for state in states(function))
    return not any(isinstance(each, Elided) for each in (*constants, *initial))


def _apply(
    steps: Iterator[ModulePass], module: ModuleOp, target: str, options: Options, observer: Observer
) -> None:
    """`steps` is lazy: it looks at `module` only after the user's and the lossy passes have run."""
    given, known, ran = options.passes, context(), []
    waiting = dict(given) if isinstance(given, Mapping) else {}

    def run(step: ModulePass) -> None:
        progress.show(f"compiling: {step.name}")
        step.apply(known, module)
        ran.append(step.name)
        observer.passed(step)
        if step.name in waiting:
            run(_users(waiting.pop(step.name)))

    for own in () if isinstance(given, Mapping) else given:
        run(_users(own))
    before = len(ran)
    for step in lowering_precision(module, target, options):
        run(step)
    observer.settled(is_lossy := len(ran) > before)
    if is_lossy:
        run(FoldRoundedWeights())
    for step in steps:
        run(step)
    for name in waiting:
        raise Error(f"no pass {name!r} ran; the passes were {', '.join(dict.fromkeys(ran))}")


def _users(step: Any) -> ModulePass:
    if not isinstance(step, ModulePass):
        raise Error(f"a pass must be an instance of xdsl.passes.ModulePass, got {step!r}")

    @dataclass(frozen=True)
    class Verified(ModulePass):
        name = getattr(step, "name", type(step).__name__)

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            step.apply(ctx, op)
            _inherit_locations(op)
            try:
                verify(op)
            except Error as error:
                message = f"pass {self.name} made invalid IR: {error.message}"
                raise Error(message, error.location) from None

    return Verified()


def _inherit_locations(module: ModuleOp) -> None:
    """xDSL's rewriters leave a new op with no location, so it gets that of what uses it."""
    for op in module.walk(reverse=True):
        if location_of(op) is None:
            user = next((use.operation for result in op.results for use in result.uses), None)
            op.location = (user or op.parent_op() or module).location
