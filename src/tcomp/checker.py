"""A program compiled, stored, loaded and run, against the reference."""

from collections.abc import Sequence
from io import BytesIO

from numpy.typing import ArrayLike
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tcomp import progress
from tcomp.arguments import conform, parameters
from tcomp.binary.reader import read
from tcomp.binary.writer import write
from tcomp.driver import load_ttir, lower, specialized
from tcomp.dtypes import Array
from tcomp.executable import Binary
from tcomp.frontend.source import Source
from tcomp.golden.calibrate import Judge
from tcomp.golden.compare import Tolerance
from tcomp.ir.functions import programs
from tcomp.ir.rewrite import clone
from tcomp.options import Options
from tcomp.report.check import Output, ProgramReport
from tcomp.transforms.ttir.round_weights import RoundWeights


class Checker:
    """A source, and the binary that it gives after a trip through bytes."""

    def __init__(self, source: Source | ModuleOp, options: Options, tolerance: Tolerance) -> None:
        self.options, self.tolerance = options, tolerance
        self.module = source if isinstance(source, ModuleOp) else load_ttir(source)
        """What the binary must compute: the source, with its weights rounded if that was asked."""
        self.lowered = clone(self.module)
        write(lower(self.lowered, options), stored := BytesIO())
        self.package = read(stored.getbuffer().toreadonly())
        self.binary = Binary(self.package)
        specialized(self.module, options.target)
        if options.weight_dtypes:
            RoundWeights(options.weight_dtypes).apply(Context(), self.module)
        self.functions = programs(self.module)

    def judge_of(self, index: int, inputs: Sequence[Array]) -> Judge:
        return Judge(self.functions[index], inputs, self.tolerance, self.options)

    def check(self, index: int, arrays: Sequence[ArrayLike], strict: bool) -> ProgramReport:
        program = self.package.programs[index]
        inputs = conform(arrays, parameters(program), program.location)
        progress.show(f"running @{program.name}")
        return self.judge(index, inputs, self.binary.run(*inputs, function=index, strict=strict))

    def judge(self, index: int, inputs: Sequence[Array], actual: Sequence[Array]) -> ProgramReport:
        program = self.package.programs[index]
        outputs = zip(program.outputs, self.judge_of(index, inputs)(actual), strict=True)
        return ProgramReport(
            program.name,
            program.location,
            [Output(port.name, program.spec(port), c) for port, c in outputs],
        )
