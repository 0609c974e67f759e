"""The error of every op in a binary, on every chip, for the page that `check --html` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.checker.compare.drift import relative_error
from tcomp.checker.reference.arithmetic import UNROUNDED
from tcomp.checker.reference.interpreter import interpret
from tcomp.checker.report import Findings, ProgramReport
from tcomp.checker.trial import Trial
from tcomp.core import progress
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.ir.types import is_memref
from tcomp.layout.mesh import Mesh
from tcomp.runtime.binary import Binary
from tcomp.runtime.watcher import watched_by

_EXACT = replace(UNROUNDED, lossless=True)
"""Block floats are a rounding too."""


def findings(trial: Trial, report: ProgramReport) -> Findings:
    """Each op's result in a run, against the same IR in float64: rounding and kernels' faults.

    A pass's fault is in both, and shows only as the report's culprit.
    """
    progress.show("measuring each op's error")
    compilation, program = trial.compilation, trial.program
    function = trial.function(compilation.lowered)
    ops = {i: op for i, op in enumerate(program.ops) if op.results}
    names = {op.name for op in ops.values()}
    twins = [op for op in function.body.block.ops if op.results and op.name in names]
    on_buffers = "ttmetal.alloc" in names or any(is_memref(op.results[0]) for op in twins)
    if [op.name for op in twins] != [op.name for op in ops.values()] or on_buffers:
        return Findings(report, {})
    try:
        values = interpret(function, trial.held, _EXACT, also=[op.results[0] for op in twins])
        tensors = [op.results[0] for op in ops.values()]
        exact = dict(zip(tensors, values[len(values) - len(twins) :], strict=True))
        with watched_by(drift := _Drift(program.name, compilation.package.mesh, exact)):
            Binary(compilation.package, compilation.device).run(*trial.held, function=trial.index)
    except Error:
        return Findings(report, {})
    errors = {
        i: drift.errors[op.results[0]] for i, op in ops.items() if op.results[0] in drift.errors
    }
    return Findings(report, errors)


class _Drift:
    """A `Watcher`, which compares each result as it comes, and keeps none."""

    def __init__(self, name: str, mesh: Mesh, exact: Mapping[int, Array]) -> None:
        self._name, self._mesh, self._exact = name, mesh, exact
        self.errors: dict[int, list[float]] = {}
        """By tensor, and then by chip."""

    def entered(self, program: Program) -> None:
        pass

    def left(self, program: Program, results: Sequence[Array]) -> None:
        pass

    def computed(self, program: Program, op: Op, results: Sequence[Array]) -> None:
        if program.name != self._name or not op.results or op.results[0] not in self._exact:
            return
        pair, local = (results[0], self._exact[op.results[0]]), program.tensors[op.results[0]].spec
        if self._mesh.size == 1:
            pair = (pair[0][None, None], pair[1][None, None])
        if all(stack.shape[2:] == local.shape for stack in pair):
            self.errors[op.results[0]] = _by_chip(*pair, self._mesh)


def _by_chip(actual: Array, exact: Array, mesh: Mesh) -> list[float]:
    """
    >>> _by_chip(np.array([[[1.0], [3.0]]]), np.array([[[2.0]]]), Mesh(2, 2))
    [0.5, 0.5, 0.5, 0.5]
    """
    actual, exact = np.broadcast_arrays(actual, exact)
    errors = np.empty(actual.shape[:2])
    for chip in np.ndindex(errors.shape):
        errors[chip] = relative_error(actual[(*chip, ...)], exact[(*chip, ...)])
    return list(map(float, np.broadcast_to(errors, mesh).flat))
