"""A compiled program and its source, on one set of arguments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.checker.against.fingerprints import Side
from tcomp.checker.against.original import Original, divides_integers
from tcomp.checker.against.overflow import Overflowing, has_unstable_softmax
from tcomp.checker.compare.arrays import (
    VACUOUS,
    Comparison,
    Verdict,
    closeness,
    failure,
)
from tcomp.checker.compare.calibrate import Expectation
from tcomp.checker.copies import Copies, whole_results
from tcomp.checker.declared import Declared
from tcomp.checker.equivalence import floor_of
from tcomp.checker.reference.arithmetic import DECLARED, Arithmetic
from tcomp.checker.reference.interpreter import first_op, interpret
from tcomp.checker.slicing import with_bodies
from tcomp.core import progress
from tcomp.core.dtypes import Array, DType, convert
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import outer_specs
from tcomp.ir.types import is_tensor, spec_of


class Pair:
    def __init__(self, compiled: FuncOp, original: Original, inputs: Sequence[Array]) -> None:
        self.compiled, self.original, self.inputs = compiled, original.function, inputs
        self.arithmetic, self.loose = original.arithmetic, original.loose
        is_riskier = has_unstable_softmax(compiled) and not has_unstable_softmax(self.original)
        self.on_device = Overflowing() if is_riskier else DECLARED
        self._specs = outer_specs(self.original)[1]

    def side(self, function: FuncOp) -> Side:
        """Either of the two, without rounding."""
        loose = self.loose[function]
        nudged = next(self.arithmetic.variants(loose)) if loose else None
        return Side(function, self.inputs, self.arithmetic, nudged)

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self.compiled, self.inputs, self.arithmetic)

    @cached_property
    def _unrounded(self) -> list[Expectation]:
        """That of the compiled program, then that of its source."""

        def evaluate(function: FuncOp, arithmetic: Arithmetic) -> list[Array]:
            if function is self.compiled and arithmetic is self.arithmetic:
                results = self._copies.collected()
            else:
                results = interpret(function, self.inputs, arithmetic)
            return [self.as_original(i, x, DType.F64) for i, x in enumerate(results)]

        progress.show("running both programs without rounding")
        return [
            Expectation(partial(evaluate, side), self.arithmetic, self.arithmetic.variants(loose))
            for side, loose in self.loose.items()
        ]

    @cached_property
    def declared(self) -> Declared:
        progress.show("running the source")
        return Declared(self.original, self.inputs)

    def as_original(self, index: int, result: Array, floats: DType | None = None) -> Array:
        """In the source's type, as tt-mlir's runtime hands it back, or in `floats` for a float."""
        shape, dtype = self._specs[index]
        return convert(result, floats if floats and dtype.is_float else dtype).reshape(shape)

    def faithful(self, index: int, result: Array) -> Comparison:
        """The same in exact arithmetic, and no sooner out of range, as a naive softmax is."""
        answer = self._if_defined(self.same_meaning(index))
        if answer.ok and self.on_device is not DECLARED:
            result = self._overflowing[index]
        if not answer.ok or np.isfinite(result).all() or self._has_wider_range:
            return answer
        actual, expected = self.as_original(index, result), self.declared.results[index]
        lost = np.isfinite(expected) & ~np.isfinite(actual)
        return failure(actual.astype(float), expected.astype(float), lost) if lost.any() else answer

    @cached_property
    def _overflowing(self) -> list[Array]:
        return interpret(self.compiled, self.inputs, self.on_device)

    def _if_defined(self, answer: Comparison) -> Comparison:
        """What an integer division by 0 gives is the device's to choose."""

        def by_zero(op: Operation, operands: Sequence[Array], _: Sequence[Array]) -> bool:
            return divides_integers(op) and not operands[1].all()

        has_any = any(map(divides_integers, with_bodies(self.original.body.ops)))
        if answer.ok or not (has_any and (op := first_op(self.original, self.inputs, by_zero))):
            return answer
        reason = f"the source divides integers by 0 at {location_of(op)}"
        return Comparison(Verdict.INCONCLUSIVE, f"{answer.detail}; {reason}")

    @property
    def _has_wider_range(self) -> bool:
        """Whether the source is in f64, which no device has. Its loss is one of precision."""
        values = (value for op in self.original.body.ops for value in op.operands)
        return any(spec_of(value).dtype is DType.F64 for value in filter(is_tensor, values))

    def same_meaning(self, index: int) -> Comparison:
        """With no rounding on either side, they must agree to f32's last places."""
        (ours, theirs), floor = self._unrounded, floor_of(DType.F32)

        def test(copy: Array) -> Comparison:
            result = self.as_original(index, copy, DType.F64)
            answer = theirs.compare(index, result, floor)
            if answer.verdict is not Verdict.FAIL or not self.loose[self.compiled]:
                return answer
            backwards = ours.compare(index, theirs.values[index], floor)
            if (
                backwards.verdict is Verdict.FAIL
                or ours.compare(index, result, floor).verdict is Verdict.FAIL
            ):
                return answer
            return backwards

        answer = self._copies.judged(index, test, index in whole_results(self.original))
        return replace(answer, detail=f"with no rounding on either side, {answer.detail}")

    def precise(self, index: int, result: Array, judge: bool, pcc: float | None) -> Comparison:
        """The binary's result, against the source's at its own types."""
        actual, expected = self.as_original(index, result), self.declared.results[index]
        if judge and (moved := self.declared.drift(index, actual)).ruins:
            exact = self._unrounded[1].values[index]
            if self.declared.drift(index, convert(exact, DType.of(expected.dtype))).ruins:
                return Comparison(Verdict.INCONCLUSIVE, f"{VACUOUS}: {moved.description}")
            return self._if_defined(Comparison(Verdict.DEGRADED, moved.description, moved.share))
        return closeness(actual, expected, pcc)
