"""A source compiled, stored and loaded, with the stages on the way that a check compares."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from io import BytesIO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tcomp import pipelines
from tcomp.binary.globals import stateless
from tcomp.binary.model import Package, Program
from tcomp.binary.reader import read
from tcomp.binary.writer import write
from tcomp.checker.against.original import Original, originals
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.equivalence import SameTypes
from tcomp.checker.systems import advised
from tcomp.checker.weightless import require_weights
from tcomp.core.dtypes import Array, convert
from tcomp.core.options import Options
from tcomp.frontend.source import Source, oracles_of
from tcomp.ir.rewrite import clone
from tcomp.pipelines.driver import Observer, load_ttir, lower, specialized
from tcomp.pipelines.mesh import on_mesh
from tcomp.pipelines.precision import rounding_weights
from tcomp.runtime.binary import Binary
from tcomp.runtime.engine import Engine
from tcomp.runtime.machine import Runner, machine_for


class Compilation(Observer):
    """A source, and the binary that it gives after a trip through bytes."""

    def __init__(
        self,
        source: Source | ModuleOp,
        options: Options,
        tolerance: Tolerance,
        device: str = "cpu",
        against: Source | None = None,
    ) -> None:
        """`against` is what another compiler made `source` from."""
        self.options, self.tolerance, self.device = options, tolerance, device
        shapes = options.input_shapes
        self.source = source if isinstance(source, ModuleOp) else load_ttir(source, shapes)
        on_mesh(require_weights(self.source), options)
        self.oracles = {} if isinstance(source, ModuleOp) else oracles_of(source, self.source)
        self.originals = [] if against is None else originals(self.source, against, shapes)
        self.typed = self.source
        """With the types that the options give its values."""
        self.lowered = clone(self.source)
        package = lower(self.lowered, options, self)
        if not isinstance(source, ModuleOp):
            package = advised(package, source, options)
        write(package, stored := BytesIO())
        self.stored = read(stored.getbuffer().toreadonly())
        self.package = stateless(self.stored)
        """Its programs as pure functions, of which the questions are asked."""
        if self.originals:
            drawing = map(Original.drawing, self.originals, self.package.programs)
            self.package = replace(self.package, programs=tuple(drawing))
        self.binary = Binary(self.stored, device)
        self.engine = Engine.of(device, self.package.target)
        specialized(self.source, options.target)
        if self.is_lossy:
            specialized(self.typed, options.target)

    def admitted(self, index: int, drawn: Sequence[Array]) -> list[Array]:
        """With only the values that the original takes, if there is one."""
        return self.originals[index].admitted(drawn) if self.originals else list(drawn)

    def as_held(self, index: int, inputs: Sequence[Array]) -> list[Array]:
        """In the types that the binary takes. The options may have narrowed those of its state."""
        program = self.stored.programs[index]
        pairs = zip(inputs, program.inputs, strict=True)
        return [convert(x, program.spec(port).dtype) if port.state else x for x, port in pairs]

    def prepared(self, package: Package, program: Program) -> Runner:
        """Another form of one of its programs, on the same device."""
        return machine_for(package, program).prepare(False, self.engine)

    @property
    def is_generated(self) -> bool:
        """Or may be: on a mesh, the chips' work together can pay where one's would not."""
        if self.package.mesh.size > 1:
            return self.engine.worth < math.inf
        return self._is_worth_generating

    @property
    def _is_worth_generating(self) -> bool:
        return any(map(self.engine.vectors_for, self.package.programs))

    @property
    def device_for_parts(self) -> str:
        """One on which a part gets the kernels that it has in the whole, small as it is."""
        return "native" if self.device == "cpu" and self._is_worth_generating else self.device

    def settled(self, is_lossy: bool) -> None:
        if is_lossy:
            self.typed = clone(self.lowered)

    @property
    def is_lossy(self) -> bool:
        return self.typed is not self.source

    @cached_property
    def rounded(self) -> ModuleOp:
        """The source, with its weights rounded if that was asked."""
        module, target = self.source, pipelines.choose(self.source, self.options.target)[1]
        for step in rounding_weights(self.source, target, self.options):
            step.apply(Context(), module := clone(module))
        return module

    @cached_property
    def same_types(self) -> SameTypes:
        return SameTypes(self.typed, self.options)
