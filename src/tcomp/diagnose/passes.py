"""Running the IR after every pass, to find the first that changes a result."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.checker import Checker
from tcomp.driver import lower
from tcomp.dtypes import Array
from tcomp.errors import Error
from tcomp.golden.compare import Comparison, Verdict
from tcomp.ir.functions import programs
from tcomp.ir.rewrite import clone
from tcomp.reference.interpreter import interpret


class Stage(NamedTuple):
    name: str
    outcome: Comparison | str
    """Of the worst result, or why the IR cannot be run."""


def _fingerprint(module: ModuleOp) -> list[Hashable]:
    return [(op, *op.operands, *op.result_types, *op.properties.items()) for op in module.walk()]


def stages(checker: Checker, index: int, inputs: Sequence[Array]) -> list[Stage]:
    """Each pass that changed the IR, up to the first after which a result is wrong."""
    module, judge, found = clone(checker.module), checker.judge_of(index, inputs), list[Stage]()
    before = _fingerprint(module)

    def observe(step: ModulePass) -> None:
        nonlocal before
        if before == (before := _fingerprint(module)) or blame(found):
            return None
        try:
            results = judge(interpret(programs(module)[index], inputs))
        except Error as error:
            return found.append(Stage(step.name, error.message))
        worst = max(results, key=lambda r: (r.verdict is Verdict.FAIL, r.error), default=None)
        return found.append(Stage(step.name, worst or "it has no results"))

    lower(module, replace(checker.options, weight_dtype=None), observe)
    return found


def blame(stages: Sequence[Stage]) -> str | None:
    unseen: list[str] = []
    for name, outcome in stages:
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
        for name, outcome in stages
    ]
