"""Why a check failed, and what a lower precision costs."""

import shlex
import tempfile
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from tcomp.checker.compare.arrays import Verdict
from tcomp.checker.diagnose import imports, parting, passes, precision
from tcomp.checker.diagnose.reduce import Reproducer, reduce
from tcomp.checker.diagnose.sharded import is_cut_as_in
from tcomp.checker.examination import Examination
from tcomp.checker.report import ProgramReport, Question, place_and_origin
from tcomp.core.files import PathLike, reporting
from tcomp.ir.locations import location_of


@dataclass(frozen=True)
class Inquiry:
    """What the user asked of a check, beyond its verdict."""

    strict: bool = False
    each_pass: bool = False
    reproducer: PathLike | None = None
    """The folder to write one into."""
    always_write: bool = False
    """Whether to write one even so, into a temporary folder."""


def explained(examination: Examination, asked: Inquiry) -> ProgramReport:
    report, trial, _ = examination
    notes, blame = list(report.notes), None
    stages = cache(partial(passes.stages, trial))
    if asked.each_pass:
        notes += passes.table(stages())
        blame = passes.blame(stages())
        report = replace(report, a_pass_failed=blame is not None)
    if report.session_fault:  # No op is wrong, so there is nothing to shrink.
        return replace(report, notes=notes)
    if trial.pair and report.verdict is Verdict.DEGRADED and not trial.compilation.is_lossy:
        place, lines = parting.first_loss(trial.pair)
        return replace(report, notes=[*notes, *lines], culprit=place)
    if report.verdict is not Verdict.FAIL:
        ranking = precision.ranking(trial, report.verdict is Verdict.DEGRADED)
        return replace(report, notes=[*notes, *precision.lines(ranking)], ranking=ranking)
    failed = [i for i, out in enumerate(report.outputs) if out.comparison.verdict is Verdict.FAIL]
    if failed and report.outputs[failed[0]].question is Question.IMPORTED:
        place, lines = imports.first_difference(trial, failed[0])
        return replace(report, notes=[*notes, *lines], culprit=place)
    if trial.pair and failed and report.outputs[failed[0]].question is Question.FAITHFUL:
        place, lines = parting.first_difference(trial.pair, failed[0])
        return replace(report, notes=[*notes, *lines], culprit=place)
    is_miscompiled = any(report.outputs[i].question is Question.COMPILED for i in failed)
    change = None
    if trial.compilation.package.mesh.size > 1 and (is_miscompiled or blame):
        change = next((each.change for each in stages() if each.change), None)
    writes = asked.reproducer or asked.each_pass or asked.always_write
    small = reduce(trial, asked.strict) if writes or not change else None
    if change:
        place, lines = parting.first_change(*change)
        notes += [*lines, *filter(None, [passes.blame(stages())])]
    elif small:
        place, blame = location_of(small.culprit), blame or passes.blame(passes.stages(small.trial))
        notes += _first_op(small)
        if not is_cut_as_in(small.trial.program, trial.program):
            notes.append("  that is how it fails alone; the whole program has other shards of it")
        notes += [blame] if blame else _kernels(small, asked.strict)
    else:
        return replace(report, notes=[*notes, *filter(None, [passes.blame(stages())])])
    if small and writes:
        notes.append(_written(small, report.name, asked))
    return replace(report, notes=notes, culprit=place)


def _first_op(small: Reproducer) -> list[str]:
    place = place_and_origin(location_of(small.culprit))
    lines = [f"the first op to diverge is {small.culprit.name} at {place}"]
    lines += [f"  inside {op.name} at {location_of(op)}" for op in small.around]
    others = [op for op in small.ops if op is not small.culprit and op.operands]
    lines += [f"  together with {op.name} at {location_of(op)}" for op in others[:9]]
    lines.append(f"  its own error, on correct inputs: {small.own.error:.1e}; {small.own.detail}")
    if small.accumulated:
        total = small.accumulated
        lines.append(f"  accumulated error, from the arguments: {total.error:.1e}; {total.detail}")
    return lines


def _kernels(small: Reproducer, strict: bool) -> list[str]:
    ops = small.trial.program.walk()
    names = dict.fromkeys(op.name for op in ops if op.results)
    lines = [f"the IR is right after every step, so the fault is in running it: {', '.join(names)}"]
    if small.trial.compilation.tolerance.is_explicit and small.trial.is_op_by_op:
        fault = small.trial.run_op_by_op(strict)
        rounding = "each of them rounds as its type says, so the tolerance is finer than that"
        lines.append(f"  the first that is wrong: {fault}" if fault else f"  {rounding}")
    return lines


def _written(small: Reproducer, name: str, asked: Inquiry) -> str:
    with reporting("create", "a temporary folder"):
        folder = Path(asked.reproducer or tempfile.mkdtemp(prefix="tcomp-"))
    source, arrays = small.write(folder, name)
    words = ["tcomp", "check", str(source), *(["--input", str(arrays)] if arrays else [])]
    words += small.trial.compilation.options.as_flags() + ["--strict"] * asked.strict
    if (device := small.trial.compilation.device) != "cpu":
        words.append(f"--device={device}")
    words += [
        f"--{k}={v}" for k, v in vars(small.trial.compilation.tolerance).items() if v is not None
    ]
    own = " (from Python, with your passes)" if small.trial.compilation.options.passes else ""
    return f"to reproduce it{own}: {shlex.join(words)}"
