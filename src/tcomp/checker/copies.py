"""Results of which several chips have a copy. Callers get the first chip's, but all must be right.

A chip with a wrong copy is a fault that waits to show: in the next step, if the result is state,
and on any runtime that reads another chip. Only a source can excuse it, by dropping copies itself.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.func import FuncOp

from tcomp.checker.compare.arrays import Comparison, Verdict, identical, worst
from tcomp.checker.reference.arithmetic import Arithmetic
from tcomp.checker.reference.chips import named
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.mesh import boxes_of
from tcomp.checker.reference.ports import collected, versions
from tcomp.checker.slicing import per_chip_values, with_bodies
from tcomp.core.dtypes import Array
from tcomp.dialects.ops.sharding import Boundary
from tcomp.ir.functions import outputs_of
from tcomp.ir.mesh import mesh_of
from tcomp.transforms.ttir.dataflow import Dataflow


def whole_results(source: FuncOp) -> set[int]:
    """Those to which it gives one value, without taking one chip's word for another's."""
    outputs, mesh = outputs_of(source), mesh_of(source)
    if mesh.size == 1:
        return set(range(len(outputs)))
    ops = list(with_bodies(source.body.ops))
    joins = (op for op in ops if isinstance(op, Boundary) and not op.to_shards)
    chosen = (op.result for op in joins if len(set(boxes_of(op, mesh))) < mesh.size)
    excused = Dataflow(ops).downstream(chosen) | per_chip_values(source)
    return {i for i, value in enumerate(outputs) if value not in excused}


class Copies:
    """The results of a run of the reference, as each chip has them."""

    def __init__(self, function: FuncOp, inputs: Sequence[Array], arithmetic: Arithmetic) -> None:
        self._function = function
        self._held: list[Any] = Run(arithmetic).held(function, inputs, outputs_of(function))

    def __len__(self) -> int:
        return len(self._held)

    def collected(self) -> list[Array]:
        return collected(self._function, self._held)

    def judged(self, index: int, test: Callable[[Array], Comparison], all: bool) -> Comparison:
        """The result that callers get, and then if `all` count, the other copies."""
        others: Iterator[tuple[Any, Array]] = versions(self._function, index, self._held[index])
        _, first = next(others)
        if (answer := test(first)).verdict is Verdict.FAIL or not all:
            return answer
        answers = {chip: test(x) for chip, x in others if not identical(x, first)}
        if not (wrong := [chip for chip in answers if answers[chip].verdict is Verdict.FAIL]):
            return worst([answer, *answers.values()])
        where = f"the first chip's copy is right, but not that on {named(wrong)}"
        return replace(answers[wrong[0]], detail=f"{where}: {answers[wrong[0]].detail}")
