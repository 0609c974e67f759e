"""The Python functions that need the compiler."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tcomp.binary.detach import copying, detached
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.compilation import Compilation
from tcomp.checker.diagnose import Inquiry, explained
from tcomp.checker.examination import examine
from tcomp.checker.reference import interpreter
from tcomp.checker.report import Report
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.core.files import PathLike
from tcomp.core.input_shapes import InputShapes
from tcomp.core.options import Options
from tcomp.frontend import text as mlir
from tcomp.frontend.source import Module, Outline, Source, lends_weights, resolved, weights_of
from tcomp.ir.functions import input_names, programs
from tcomp.ir.locations import location_of
from tcomp.ir.types import passed_spec
from tcomp.pipelines.driver import load_ttir, lower, specialized, without_collecting
from tcomp.runtime.arguments import Function, Parameter, conform, parameters, select
from tcomp.runtime.binary import Binary
from tcomp.runtime.summary import Summary, summarize
from tcomp.targets import family_of


def parse(text: str, *, name: str = "<text>") -> Module:
    """Read and verify MLIR text, for use as a source. `name` stands for the file in messages."""
    if not isinstance(text, str):
        raise Error(f"parse takes MLIR text as a str, got {type(text).__name__}")
    return Module(mlir.parse(mlir.pieces_of(text, name), dynamic=True))


def _options(keywords: dict[str, Any]) -> Options:
    """A misspelt target is refused before the source is read."""
    options = Options.of(keywords)
    if options.target is not None:
        family_of(options.target)
    return options


def compile(source: Source, **options: Any) -> Binary:
    """Compile every public function.

    Options: `target`, `optimize`, `narrow`, `fallback`, `dtype`, `keep_f32`, `weight_dtype`,
    `passes` and `input_shapes`.
    """
    chosen, source = _options(options), resolved(source)
    if not lends_weights(source):
        return Binary(lower(load_ttir(source, chosen.input_shapes), chosen))
    keeps_types = not (chosen.narrow or chosen.weight_dtypes)
    with without_collecting(), copying(weights_of(source) if keeps_types else ()) as ready:
        package = lower(load_ttir(source, chosen.input_shapes), chosen)
        Binary(package)  # Refuses what does not fit.
        return Binary(detached(package, ready))


def inspect(source: Source | Binary, **options: Any) -> Summary:
    """The summary of a source under the compile options, fit or not. It needs no weights."""
    if isinstance(source, Binary):
        if options:
            raise Error(f"a binary is compiled already, so it takes no {', '.join(options)}")
        return source.summary()
    chosen = _options(options)
    if isinstance(source, str | os.PathLike):
        source = Outline(source)
    return summarize(lower(load_ttir(source, chosen.input_shapes), chosen))


def interpret(
    source: Source,
    *arrays: ArrayLike,
    function: Function = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> list[Array]:
    """The reference's results for one program: in float64, rounded as the IR declares."""
    shapes = InputShapes.of(input_shapes).seeing(arrays, function)
    candidates = programs(specialized(load_ttir(source, shapes), None))
    chosen = candidates[select([program.sym_name.data for program in candidates], function)]
    named = zip(input_names(chosen), chosen.args, strict=True)
    wanted = [Parameter(name, passed_spec(value), location_of(value)) for name, value in named]
    inputs = conform(arrays, wanted, location_of(chosen))
    return [np.array(result, order="C") for result in interpreter.interpret(chosen, inputs)]


def check(
    source: Source,
    *arrays: ArrayLike,
    function: Function = None,
    against: Source | None = None,
    strict: bool = False,
    device: str = "cpu",
    each_pass: bool = False,
    reproducer: PathLike | None = None,
    init: str = "randn",
    seed: int = 0,
    atol: float | None = None,
    rtol: float | None = None,
    pcc: float | None = None,
    **options: Any,
) -> Report:
    """Compile, serialize, load and run, and compare with the reference.

    With no arrays, every program is checked (or just `function`), on generated arguments.
    A failure names the first op and pass that go wrong; `reproducer` is a folder for a small case.
    If another compiler made `source` from `against`, the expected results are that one's.
    """
    tolerance = Tolerance(atol, rtol, pcc)
    options["input_shapes"] = InputShapes.of(options.get("input_shapes")).seeing(arrays, function)
    compilation = Compilation(resolved(source), _options(options), tolerance, device, against)
    names = [program.name for program in compilation.package.programs]
    chosen = range(len(names)) if function is None and not arrays else [select(names, function)]
    reports = []
    for index in chosen:
        program = compilation.package.programs[index]
        inputs = conform(arrays, parameters(program), program.location) if arrays else None
        examination = examine(compilation, index, inputs, strict=strict, init=init, seed=seed)
        reports.append(explained(examination, Inquiry(strict, each_pass, reproducer)))
    return Report(reports)
