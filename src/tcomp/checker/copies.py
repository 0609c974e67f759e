"""Results of which several chips have a copy. Callers get the first chip's, but all must be right.

A chip with a wrong copy is a fault that waits to show: in the next step, if the result is state,
and on any runtime that reads another chip. Only a source can excuse it, by dropping copies itself.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from tcomp.binary.model import Op, Program
from tcomp.checker.compare.arrays import Comparison, Tolerance, Verdict, compare, identical, worst
from tcomp.checker.reference.arithmetic import Arithmetic
from tcomp.checker.reference.boxes import first_holders, unpadded, within
from tcomp.checker.reference.chips import from_stack, named, on
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.mesh import boxes_of
from tcomp.checker.reference.ports import collected, versions
from tcomp.checker.slicing import per_chip_values, with_bodies
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects.ops.sharding import Boundary
from tcomp.ir.functions import outputs_of
from tcomp.ir.mesh import mesh_of, result_port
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
        return _of_copies(answers[wrong[0]], wrong)


class Stacks:
    """A `Watcher` that keeps a binary's results as each chip has them. `function` is its IR."""

    def __init__(self, function: FuncOp) -> None:
        self._function, self._mesh, self._stacks = function, mesh_of(function), list[Array]()

    def entered(self, program: Program) -> None:
        pass

    def computed(self, program: Program, op: Op, results: Sequence[Array]) -> None:
        pass

    def left(self, program: Program, results: Sequence[Array]) -> None:
        if program.name == self._function.sym_name.data:
            self._stacks = list(map(np.copy, results))

    def judged(
        self, index: int, answer: Comparison, expected: Array, tolerance: Tolerance, all: bool
    ) -> Comparison:
        """`answer` is for what callers got. This adds the chips, and the copies if `all` count."""
        port, dtype = result_port(self._function, index), DType.of(expected.dtype)
        held, expected = (
            from_stack(self._stacks[index], self._mesh),
            expected.reshape(port.outer.shape),
        )
        whole = [tuple(map(range, port.local.shape))] * self._mesh.size
        boxes = port.sharding.boxes if port.sharding else whole
        wanted = from_stack(expected, self._mesh) if port.presharded else expected
        chips = range(len(boxes)) if all or port.presharded else first_holders(boxes).values()
        bounds, wrong = replace(tolerance, pcc=None), dict[int, Comparison]()
        for chip in sorted(chips):
            right = within(on(chip, wanted), boxes[chip])
            own = unpadded(on(chip, held), boxes[chip])
            if (found := compare(convert(own, dtype), right, bounds)).verdict is Verdict.FAIL:
                wrong[chip] = found
        if not wrong:
            return answer
        if answer.verdict is Verdict.FAIL:
            return replace(answer, detail=f"{answer.detail}, on {named(wrong)}")
        return _of_copies(wrong[min(wrong)], wrong)


def _of_copies(first: Comparison, chips: Iterable[int]) -> Comparison:
    where = f"the first chip's copy is right, but not that on {named(chips)}"
    return replace(first, detail=f"{where}: {first.detail}")
