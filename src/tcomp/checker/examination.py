"""Checking a program: on the given arguments, and on as many others as it takes to exercise it."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

import numpy as np

from tcomp.checker.against.draws import for_source
from tcomp.checker.blank import (
    are_to_blame,
    has_no_number,
    inconclusive,
    is_blank,
    is_nan,
    with_finite_constants,
)
from tcomp.checker.compare.arrays import NOT_FINITE, Verdict
from tcomp.checker.compilation import Compilation
from tcomp.checker.coverage import Coverage, ending_loops
from tcomp.checker.inputs import NONE_KEPT, Kept, generate
from tcomp.checker.report import ProgramReport
from tcomp.checker.slicing import variable_values
from tcomp.checker.trial import Trial
from tcomp.core import progress
from tcomp.core.dtypes import Array
from tcomp.core.errors import CheckFailed, Error
from tcomp.ir.functions import outputs_of, programs
from tcomp.ir.types import is_memref


class Examination(NamedTuple):
    report: ProgramReport
    trial: Trial
    """That which the report is about: the first, unless another has failed."""
    first: Trial


class Origin(Enum):
    """Of the first arguments."""

    DRAWN = auto()
    FILLED = auto()
    GIVEN = auto()

    @staticmethod
    def of(arrays: Sequence[Array] | None, init: str) -> "Origin":
        if arrays is not None:
            return Origin.GIVEN
        return Origin.DRAWN if init == "randn" else Origin.FILLED


def examine(
    compilation: Compilation,
    index: int,
    arrays: Sequence[Array] | None = None,
    *,
    strict: bool = False,
    init: str = "randn",
    seed: int = 0,
) -> Examination:
    """As a pure function. `arrays` have the program's types. With none, arguments are drawn."""
    program, origin = compilation.package.programs[index], Origin.of(arrays, init)
    function, is_drawn = programs(compilation.source)[index], origin is Origin.DRAWN
    given = generate(program, init, seed) if arrays is None else list(arrays)
    given = ending_loops(function, program, given, seed) if is_drawn else given
    first = Trial(
        compilation, index, compilation.admitted(index, given) if arrays is None else given
    )
    try:
        report = first.run(strict)
    except Error as error:
        small = small_integers(first.inputs)
        if not (is_drawn and small) or isinstance(error, CheckFailed):
            raise
        report = (first := Trial(compilation, index, small)).run(strict)
    if report.verdict is Verdict.FAIL:
        return Examination(report, first, first)
    return pursued(first, report, origin, strict, seed)


def pursued(
    first: Trial,
    report: ProgramReport,
    origin: Origin,
    strict: bool,
    seed: int,
    kept: Kept = NONE_KEPT,
) -> Examination:
    """Goes on from a trial that has not failed, to the cases that its arguments left out."""
    compilation, index, program, function = (
        first.compilation,
        first.index,
        first.program,
        first.source,
    )
    is_drawn = origin is Origin.DRAWN
    results, blank = first.results, _blank_results(first)
    if not (is_drawn or blank) or not program.inputs or any(map(is_memref, function.args)):
        idle = [i for i in blank if has_no_number(results[i])]
        return Examination(inconclusive(report, results, idle), first, first)

    coverage, notes = Coverage(function, program, blank, is_drawn, kept), []
    if is_drawn:
        coverage.reaches_more(first.inputs)
    kinds, draws = [], coverage.draws(seed)
    if first.pair and is_drawn:
        draws = chain(draws, for_source(first.pair.original, program, first.inputs, seed))
    for kind, inputs in draws:
        progress.show(f"checking with {kind}")
        trial = Trial(compilation, index, compilation.admitted(index, inputs))
        try:
            other = trial.run(strict, is_main=False)
        except Error:  # The program refuses these arguments.
            continue
        if other.verdict is Verdict.FAIL:
            note = f"the first arguments passed; these were drawn with {kind}"
            return Examination(noted(other, [note]), trial, first)
        kinds.append(kind)
    if kinds:
        notes.append(f"also checked on arguments with {', '.join(dict.fromkeys(kinds))}")

    if is_drawn:
        notes += coverage.notes()
        idle = coverage.stuck() + [i for i in coverage.blank if has_no_number(results[i])]
    elif len(blank) == len(results) and (
        origin is Origin.FILLED or are_to_blame(first.inputs, results)
    ):
        idle = blank
    else:
        idle = [i for i in coverage.blank if is_nan(results[i])]
        if idle and (variant := _without_nan_constants(first, strict, seed)):
            notes.append(note := "also checked with 1 for each constant that is not finite")
            if variant.report.verdict is Verdict.FAIL:
                return Examination(noted(variant.report, [note]), variant.trial, first)
            idle = [i for i in idle if variant.report.outputs[i].comparison.detail == NOT_FINITE]
    return Examination(inconclusive(noted(report, notes), results, idle), first, first)


def small_integers(arrays: Sequence[Array]) -> list[Array] | None:
    """Integers may be indices by way of arithmetic, which no distribution sees through."""
    if not any(x.dtype.kind in "iu" for x in arrays):
        return None
    return [np.asarray(x % 2) if x.dtype.kind in "iu" else x for x in arrays]


def _blank_results(trial: Trial) -> list[int]:
    """A constant may be anything but NaN."""
    if not (blank := [i for i, result in enumerate(trial.results) if is_blank(result)]):
        return []
    variable, outputs = variable_values(trial.source), outputs_of(trial.source)
    return [i for i in blank if outputs[i] in variable or is_nan(trial.results[i])]


def _without_nan_constants(trial: Trial, strict: bool, seed: int) -> Examination | None:
    """If one of them makes a result NaN, no arguments can show whether the rest is right."""
    options, tolerance = trial.compilation.options, trial.compilation.tolerance
    if trial.pair or (module := with_finite_constants(trial.compilation.source)) is None:
        return None
    compilation = Compilation(module, options, tolerance, trial.compilation.device)
    return examine(compilation, trial.index, strict=strict, seed=seed)


def noted(report: ProgramReport, notes: Sequence[str]) -> ProgramReport:
    return replace(report, notes=[*report.notes, *notes])
