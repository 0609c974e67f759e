"""The error of every op in a binary, for the page that `check --html` writes."""

from dataclasses import replace

import numpy as np

from tcomp.binary.model import Port
from tcomp.checker.compare.drift import relative_error
from tcomp.checker.reference.arithmetic import UNROUNDED
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.report import Findings, ProgramReport
from tcomp.checker.trial import Trial
from tcomp.core import progress
from tcomp.core.errors import Error


def findings(trial: Trial, report: ProgramReport) -> Findings:
    """Each op's result in a run, against the same IR in float64: rounding and kernels' faults.

    A pass's fault is in both, and shows only as the report's culprit.
    """
    progress.show("measuring each op's error")
    program, function = trial.program, trial.function(trial.compilation.lowered)
    ops = {i: op for i, op in enumerate(program.ops) if op.results}
    names = {op.name for op in ops.values()}
    twins = [op for op in function.body.block.ops if op.name in names]
    if [op.name for op in twins] != [op.name for op in ops.values()] or "ttmetal.alloc" in names:
        return Findings(report, {})
    ports = tuple(Port("", op.results[0], op.location) for op in ops.values())
    package, inputs = trial.compilation.package, trial.held
    run, watched = Run(UNROUNDED), [op.results[0] for op in twins]
    try:
        traced = trial.compilation.prepared(package, replace(program, outputs=ports))(inputs)
        with np.errstate(all="ignore"):
            run.block(function.body.block, inputs, watched)
    except Error:
        return Findings(report, {})
    pairs = zip(ops, traced, (run.values[value] for value in watched), strict=True)
    return Findings(
        report,
        {i: relative_error(got, exact) for i, got, exact in pairs if got.shape == exact.shape},
    )
