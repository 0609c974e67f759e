"""The Python functions that need the compiler."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from tcomp.backend.globals import initial_state
from tcomp.binary.detach import copying, detached
from tcomp.binary.reader import is_binary
from tcomp.checker.accuracy import accuracy, passage_of
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.compilation import Compilation
from tcomp.checker.diagnose import Inquiry, explained
from tcomp.checker.report import Report
from tcomp.checker.stateful.following import Examiner
from tcomp.checker.stateful.interface import conformed, from_the_start
from tcomp.checker.systems import compiled
from tcomp.checker.weightless import require_weights
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.core.files import PathLike
from tcomp.core.input_shapes import InputShapes
from tcomp.core.limits import without_collecting
from tcomp.core.options import Options
from tcomp.frontend import text as mlir
from tcomp.frontend.source import Module, Outline, Source, lends_weights, resolved, weights_of
from tcomp.ir.functions import programs
from tcomp.pipelines.driver import load_ttir, specialized
from tcomp.pipelines.mesh import on_mesh
from tcomp.runtime.arguments import Function, select
from tcomp.runtime.binary import Binary, load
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
    `passes`, `input_shapes`, `mesh` and `shard`.
    """
    chosen, source = _options(options), resolved(source)
    if not lends_weights(source):
        return Binary(compiled(source, chosen))
    keeps_types = not (chosen.narrow or chosen.weight_dtypes)
    with without_collecting(), copying(weights_of(source) if keeps_types else ()) as ready:
        package = compiled(source, chosen)
        Binary(package)  # Refuses what does not fit.
        return Binary(detached(package, ready))


@without_collecting()
def inspect(source: Source | Binary, **options: Any) -> Summary:
    """The summary of a source under the compile options, fit or not. It needs no weights."""
    chosen = _options(options)
    if isinstance(source, str | os.PathLike):
        source = load(source) if is_binary(source) else resolved(Outline(source))
    if not isinstance(source, Binary):
        return summarize(compiled(source, chosen))
    if options:
        raise Error(f"a binary is compiled already, so it takes no {', '.join(options)}")
    return source.summary()


def interpret(
    source: Source,
    *arrays: ArrayLike,
    function: Function = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    mesh: str | Sequence[int] | None = None,
) -> list[Array]:
    """The reference's results for one program: in float64, rounded as the IR declares.

    It takes and gives what `Binary.run` does, and so starts from the initial state.
    `mesh` is for a source that has collectives and declares none.
    """
    shapes = InputShapes.of(input_shapes).seeing(arrays, function)
    module = on_mesh(require_weights(load_ttir(source, shapes)), _options({"mesh": mesh}))
    candidates = programs(specialized(module, None))
    chosen = candidates[select([program.sym_name.data for program in candidates], function)]
    return from_the_start(chosen, arrays, initial_state(candidates))


def check(
    source: Source,
    *arrays: ArrayLike,
    function: Function = None,
    against: Source | None = None,
    text: str | None = None,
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
    One with state is followed through several steps of a session.
    A failure names the first op and pass that go wrong; `reproducer` is a folder for a small case.
    If another compiler made `source` from `against`, the expected results are that one's.
    A language model is also scored on `text`, beside transformers' own.
    """
    tolerance = Tolerance(atol, rtol, pcc)
    options["input_shapes"] = InputShapes.of(options.get("input_shapes")).seeing(arrays, function)
    compiling, source = _options(options), resolved(source)
    passage = None if text is None else passage_of(source, text)
    compilation = Compilation(source, compiling, tolerance, device, against)
    names = [program.name for program in compilation.package.programs]
    chosen = range(len(names)) if function is None and not arrays else [select(names, function)]
    examiner, reports = Examiner(compilation, strict=strict, init=init, seed=seed), []
    for index in chosen:
        given = conformed(compilation.stored.programs[index], arrays) if arrays else None
        examination = examiner.examine(index, list(given.values()) if given else None)
        reports.append(explained(examination, Inquiry(strict, each_pass, reproducer)))
    return Report(reports, accuracy(compilation, passage, strict) if passage else None)
