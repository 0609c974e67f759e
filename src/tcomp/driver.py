"""The steps from a source to a checked binary, shared by the functions and the commands."""

from collections.abc import Sequence
from io import BytesIO

from numpy.typing import ArrayLike
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tcomp import pipelines
from tcomp.arguments import conform, parameters
from tcomp.backend.distributions import distributions
from tcomp.binary.model import Package
from tcomp.binary.reader import read
from tcomp.binary.writer import write
from tcomp.dtypes import Array
from tcomp.errors import Error
from tcomp.executable import Binary
from tcomp.frontend.source import Source, load
from tcomp.golden.calibrate import judge
from tcomp.golden.compare import Tolerance
from tcomp.ir.functions import programs
from tcomp.ir.rewrite import clone
from tcomp.options import Options
from tcomp.pipelines.common import ToTTIR
from tcomp.report.check import Output, ProgramReport


def load_ttir(source: Source) -> ModuleOp:
    module = load(source)
    ToTTIR().apply(Context(), module)
    return module


def specialized(module: ModuleOp, target: str | None) -> ModuleOp:
    """`module`, changed so that its programs take and give the arrays that the target's would."""
    backend, target = pipelines.choose(module, target)
    backend.specialize(module, target)
    return module


def lower_to(stage: str, module: ModuleOp, options: Options) -> None:
    backend, target = pipelines.choose(module, options.target, stage)
    if stage not in backend.stages:
        stages = ", ".join(("ttir", *backend.stages))
        raise Error(f"there is no {stage} stage on the way to {target}; its stages are {stages}")
    backend.pipeline(target, options, stage).apply(Context(), module)


def lower(module: ModuleOp, options: Options) -> Package:
    """Uses up `module`."""
    backend, target = pipelines.choose(module, options.target)
    how_to_draw = list(map(distributions, programs(module)))
    backend.pipeline(target, options).apply(Context(), module)
    return backend.serialize(module, target, how_to_draw)


class Checker:
    """A source, and the binary that it gives after a trip through bytes."""

    def __init__(self, source: Source, options: Options, tolerance: Tolerance) -> None:
        module = load_ttir(source)
        write(lower(clone(module), options), stored := BytesIO())
        self.package = read(stored.getbuffer().toreadonly())
        self.binary = Binary(self.package)
        self._functions = programs(specialized(module, options.target))
        self._narrow = options.narrow
        self._tolerance = tolerance

    def check(self, index: int, arrays: Sequence[ArrayLike], strict: bool) -> ProgramReport:
        program = self.package.programs[index]
        inputs = conform(arrays, parameters(program), program.location)
        return self.judge(index, inputs, self.binary.run(*inputs, function=index, strict=strict))

    def judge(self, index: int, inputs: Sequence[Array], actual: Sequence[Array]) -> ProgramReport:
        program = self.package.programs[index]
        comparisons = judge(self._functions[index], inputs, actual, self._tolerance, self._narrow)
        outputs = zip(program.outputs, comparisons, strict=True)
        return ProgramReport(
            program.name,
            program.location,
            [Output(port.name, program.spec(port), c) for port, c in outputs],
        )
