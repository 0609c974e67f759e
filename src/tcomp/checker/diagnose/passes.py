"""Running the IR after every pass, to find the first that changes a result."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.checker.against.fingerprints import Side
from tcomp.checker.compare.arrays import Comparison, Verdict, worst
from tcomp.checker.slicing import per_chip_values
from tcomp.checker.trial import Trial
from tcomp.core.errors import Error
from tcomp.ir.mesh import mesh_of
from tcomp.ir.rewrite import clone
from tcomp.pipelines.driver import Observer, lower


class Stage(NamedTuple):
    name: str
    outcome: Comparison | str
    """Of the worst result, or why the IR cannot be run."""
    change: "Change | None" = None
    """If it is the first to be wrong, and has values that differ between chips."""


class Change(NamedTuple):
    wrong: Side
    right: Sequence[Side]
    """The last stage that was, and the source, which still has the values that fusion hides."""
    result: int


def _fingerprint(module: ModuleOp) -> list[Hashable]:
    return [(op, *op.operands, *op.result_types, *op.properties.items()) for op in module.walk()]


def stages(trial: Trial) -> list[Stage]:
    """Each pass that changed the IR, up to the first after which a result is wrong."""
    module = clone(trial.compilation.source)
    lower(module, trial.compilation.options, stepper := _Stepper(trial, module))
    return stepper.stages


class _Stepper(Observer):
    def __init__(self, trial: Trial, module: ModuleOp) -> None:
        self.stages: list[Stage] = []
        self._trial, self._module, self._before = trial, module, _fingerprint(module)
        self._is_settled = not trial.compilation.is_lossy
        self._right = trial.compilation.source

    def settled(self, is_lossy: bool) -> None:
        self._is_settled, self._right = True, self._trial.compilation.typed

    def passed(self, step: ModulePass) -> None:
        before, self._before = self._before, _fingerprint(self._module)
        if before == self._before or blame(self.stages):
            return
        try:
            results = self._trial.equivalent(self._module, self._is_settled)
        except Error as error:
            self.stages.append(Stage(step.name, error.message))
        else:
            outcome = worst(results) if results else "it has no results"
            self.stages.append(Stage(step.name, outcome, self._change(results)))

    def _change(self, results: Sequence[Comparison]) -> Change | None:
        if mesh_of(self._module).size == 1:
            return None
        before, self._right = self._right, clone(self._module)
        trial, after, is_settled = self._trial, self._right, self._is_settled
        wrong = [i for i, each in enumerate(results) if each.verdict is Verdict.FAIL]
        if not (wrong and per_chip_values(trial.function(after))):
            return None
        source = trial.compilation.typed if is_settled else trial.compilation.source
        right = [trial.side(module, is_settled) for module in dict.fromkeys((before, source))]
        return Change(trial.side(after, is_settled), right, wrong[0])


def blame(stages: Sequence[Stage]) -> str | None:
    unseen: list[str] = []
    for name, outcome, _ in stages:
        if isinstance(outcome, str):
            unseen.append(name)
        elif outcome.verdict is not Verdict.FAIL:
            unseen = []
        elif unseen:
            return (
                f"the result is first wrong after {name}, the first stage that can be run since "
                f"{', '.join(unseen)}"
            )
        else:
            return f"the first pass to change the result is {name}"
    return None


def table(stages: Sequence[Stage]) -> list[str]:
    if not stages:
        return ["no pass changes the IR"]
    width = max(len(stage.name) for stage in stages)
    return ["after each pass that changes the IR:"] + [
        f"  {name:<{width}}  {f'not run: {outcome}' if isinstance(outcome, str) else outcome}"
        for name, outcome, _ in stages
    ]
