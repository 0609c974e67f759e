"""Further arguments, for the cases that ordinary random ones never reach.

Normal values never tie, are never 0 or infinite, and seldom pass 6. On them `>=` is `>`, `isfinite`
is true and `relu6` is `relu`. So the reference tries arguments of other kinds, and those that
reach a new case are worth a check.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.binary.model import Program
from tcomp.checker.blank import is_blank
from tcomp.checker.cases import Cases, cases_of, landmarks_of
from tcomp.checker.edges import KINDS, drawn
from tcomp.checker.inputs import NONE_KEPT, Kept
from tcomp.checker.reference.chips import alike
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.ports import distributed
from tcomp.checker.slicing import variable_values, with_bodies
from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error, plural
from tcomp.dialects import host
from tcomp.ir.functions import cone, functions_named_by, outputs_of
from tcomp.ir.locations import location_of
from tcomp.ir.types import is_tensor, spec_of

_SMALL = 1 << 21
"""A program whose values have fewer elements gets more draws, and for its lesser cases too."""

_STEPS = 50_000
"""The most ops that the reference runs to try a draw."""

_STALLS = 2
"""After so many draws that took more, no others are tried."""


def _variable_ops(function: FuncOp, fixed: Container[int] = ()) -> list[Operation]:
    variable = variable_values(function, fixed)
    return [op for op in with_bodies(function.body.ops) if not variable.isdisjoint(op.operands)]


def is_small(function: FuncOp) -> bool:
    values = (v for op in _variable_ops(function) for v in (*op.operands, *op.results))
    return sum(spec_of(value).size for value in values if is_tensor(value)) < _SMALL


def _stays_blank(result: Any) -> bool:
    """On every chip. What an infinite argument makes of it does not count."""
    numbers = np.array([x for _, (x,) in alike([result])], np.float64)
    return is_blank(np.where(np.isfinite(numbers), numbers, np.nan))


class Coverage:
    """The cases that no arguments have reached yet: of ops, and for results, not to be blank."""

    def __init__(
        self,
        function: FuncOp,
        program: Program,
        blank: Sequence[int],
        of_ops: bool,
        kept: Kept = NONE_KEPT,
    ) -> None:
        self._function, self._program, self._kept = function, program, kept
        self.blank = {i: outputs_of(function)[i] for i in blank}
        ops, self.is_small = _variable_ops(function, kept), is_small(function)
        watched = ops if of_ops else ()
        self._cases = {op: cases for op in watched if (cases := cases_of(op, self.is_small))}
        self.unreached: dict[Operation, list[str]] = {op: [] for op in self._cases}
        """An empty list stands for all the cases of an op that has not run."""
        self._idle = set(self._cases)
        """Those of them whose result has been blank every time."""
        self._stalls = 0
        self._landmarks = sorted({n for op in ops if cases_of(op, False) for n in landmarks_of(op)})

    def stuck(self) -> list[int]:
        """The results that are still blank, after an op that is too for want of some case.

        Any other is constant by nature, as the softmax of one value is.
        """
        idle = self._idle.intersection(self.unreached)
        return [i for i, v in self.blank.items() if not idle.isdisjoint(cone(self._function, [v]))]

    def notes(self) -> list[str]:
        """On the ops whose meaning turns on a case that was never reached."""
        if not (ops := [op for op in self.unreached if cases_of(op, lesser_too=False)]):
            return []
        cases = " or ".join(self.unreached[ops[0]]) or "any"
        more = f", nor all those of {plural(len(ops) - 1, 'more op')}" if len(ops) > 1 else ""
        return [
            f"no draw reached the case '{cases}' of {ops[0].name} at {location_of(ops[0])}{more}"
        ]

    def reaches_more(self, arrays: Sequence[Array]) -> bool:
        """Runs just the ops that lead to a case which is still open."""
        block, blank = self._function.body.block, list(self.blank.values())
        open_ = (op for op in block.ops if not self.unreached.keys().isdisjoint(with_bodies([op])))
        if not (wanted := [*(result for op in open_ for result in op.results), *blank]):
            return False
        skipped = {*block.ops} - {*cone(self._function, wanted)}
        probe = _Probe(skipped, {op: self._cases[op] for op in self.unreached})
        try:
            with np.errstate(all="ignore"):
                probe.block(block, distributed(self._function, arrays), blank)
        except Error:  # Such as an index out of range, which extreme arguments may be.
            self._stalls += not probe.steps_left
            return False
        self.blank = {i: v for i, v in self.blank.items() if _stays_blank(probe.values[v])}
        self._idle -= probe.varied
        is_new = len(self.blank) < len(blank)
        for op, cases in probe.found.items():
            missing = self.unreached.pop(op) or list(cases)
            if left := [name for name in missing if not cases[name]]:
                self.unreached[op] = left
            is_new |= len(left) < len(missing)
        return is_new

    def draws(self, seed: int) -> Iterator[tuple[str, list[Array]]]:
        """Each set of arguments that reaches more than those before it, with its kind."""
        for number, kind in enumerate(self._kinds(), 1):
            if not (self.unreached or self.blank) or self._stalls == _STALLS:
                return
            arrays = drawn(self._program, kind, [seed, number], self._landmarks, self._kept)
            if self.reaches_more(arrays):
                yield kind, arrays

    def _kinds(self) -> Iterator[str]:
        yield from [*KINDS] * (6 if self.is_small else 1)
        for _ in range(8 * len(self._landmarks) * self.is_small):  # An index takes one at a time.
            if any(isinstance(op, host.CaseOp) for op in self.unreached):
                yield "ties"


def ending_loops(
    function: FuncOp, program: Program, usual: list[Array], seed: int, kept: Kept = NONE_KEPT
) -> list[Array]:
    """The first arguments on which the loops end soon. Newton's root of -1 never converges."""
    if not any(map(_runs_until_done, with_bodies(function.body.ops))):
        return usual
    others = (
        drawn(program, kind, [seed], (), kept) for kind in ("positive values", "small values")
    )
    for arrays in chain([usual], others):
        with suppress(Error), np.errstate(all="ignore"):
            _Probe(set(), {}).block(function.body.block, distributed(function, arrays))
            return arrays
    return usual


def _runs_until_done(op: Operation) -> bool:
    """Whether it is a loop that goes by floats or a flag, and not by a count."""
    if not isinstance(op, host.WhileOp):
        return False
    (condition,) = functions_named_by(op, "condition")
    read = (spec_of(value).dtype for value in condition.args if value.uses)
    return any(dtype.is_float or dtype is DType.BOOL for dtype in read)


class _Probe(Run):
    def __init__(self, skipped: set[Operation], watched: dict[Operation, Cases]) -> None:
        super().__init__()
        self._skipped, self._watched = skipped, watched
        self.found: dict[Operation, dict[str, bool]] = {}
        """Whether each case held anywhere, in any turn of a loop."""
        self.steps_left = _STEPS
        self.varied: set[Operation] = set()

    def results(self, op: Operation) -> Sequence[Any]:
        if op in self._skipped:
            return [None] * len(op.results)
        if not self.steps_left:
            raise Error("these arguments keep a loop going for too long")
        self.steps_left -= 1
        results = super().results(op)
        if op in self._watched:
            self.varied.update([] if all(map(_stays_blank, results[:1])) else [op])
            found = self.found.setdefault(op, {})
            tensors = (self.values[value] for value in op.operands if is_tensor(value))
            for _, operands in alike(tensors, self.absent):
                cases = self._watched[op](*(x.astype(np.float64) for x in operands))
                for name, holds in cases.items():
                    found[name] = found.get(name) or bool(np.any(holds))
        return results
