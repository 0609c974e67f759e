"""The source at its own types, which a framework's results and a lower precision's are held to."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.checker.compare.arrays import Calibration, Comparison, Tolerance, Verdict, compare
from tcomp.checker.compare.calibrate import Expectation, fused, noisy
from tcomp.checker.compare.drift import Drift, drift
from tcomp.checker.compare.ties import chooser_behind, chosen, standing
from tcomp.checker.reference.arithmetic import DECLARED, Arithmetic
from tcomp.checker.reference.chips import alike
from tcomp.checker.reference.interpreter import interpret, values_in
from tcomp.checker.reference.kernel_error import UNDERFLOW
from tcomp.checker.slicing import per_chip_values, with_bodies
from tcomp.core.dtypes import Array, DType, TensorSpec, convert
from tcomp.ir.functions import cone, outputs_of, siblings
from tcomp.ir.mesh import outer_specs
from tcomp.ir.types import is_tensor, spec_of
from tcomp.transforms.ttir.dataflow import Dataflow

_APPROXIMATIONS = 2.0**-16
"""Frameworks trade the last places of their special functions for speed."""


class Declared:
    """For one program on one set of arguments. An index counts as the value that it chooses."""

    def __init__(self, function: FuncOp, inputs: Sequence[Array]) -> None:
        self.function, self.inputs, self._outputs = function, inputs, outputs_of(function)
        own = per_chip_values(function)
        whole = ((i, value) for i, value in enumerate(self._outputs) if value not in own)
        self._choosers = {i: op for i, value in whole if (op := chooser_behind(value))}
        watched = [op.input for op in self._choosers.values()]
        self._candidates = {i: len(self._outputs) + n for n, i in enumerate(self._choosers)}
        specs = [*outer_specs(function)[1], *map(spec_of, watched)]

        def evaluate(arithmetic: Arithmetic) -> list[Array]:
            pairs = zip(interpret(function, inputs, arithmetic, watched), specs, strict=True)
            return [convert(x, spec.dtype).reshape(spec.shape) for x, spec in pairs]

        others = chain(fused(1 / 4), noisy(DECLARED, 1 / 4, _types_inside(function)))
        self._expectation = Expectation(evaluate, DECLARED, others)
        self.results = self._expectation.values[: len(self._outputs)]

    def compare(self, index: int, theirs: Array) -> Comparison:
        """With a framework's result. It fuses and rounds as it likes, within its types."""
        expected, values = self.results[index], self._expectation.values
        if TensorSpec.of(theirs) != TensorSpec.of(expected) or index not in self._choosers:
            return self._expectation.compare(index, theirs, _floor(expected))
        op, at = self._choosers[index], self._candidates[index]

        def against(samples: Sequence[Sequence[Array]]) -> Comparison:
            got, wanted = (chosen(op, indices, values[at]) for indices in (theirs, expected))
            others = [chosen(op, expected, sample[at]) for sample in samples]
            others += [chosen(op, sample[index], values[at]) for sample in samples]
            return compare(got, wanted, Tolerance(), _floor(values[at])._replace(samples=others))

        result = self._expectation.settled(against, theirs.size)
        if result.verdict is not Verdict.FAIL:
            return result
        return compare(theirs, expected, Tolerance(), Calibration())

    def comparable(self, index: int, actual: Array) -> tuple[Array, Array]:
        """A result and what it should be, as numbers whose distance means something."""
        if index not in self._choosers:
            return actual, self.results[index]
        op, values = self._choosers[index], self._expectation.values[self._candidates[index]]
        return standing(op, actual, self.results[index], values)

    def drift(self, index: int, actual: Array, in_parts: bool = True) -> Drift:
        actual, expected = self.comparable(index, actual)
        if (wrong := np.count_nonzero(actual != expected)) and index in self._exact:
            return Drift(np.inf, f"{wrong:,} of {expected.size:,} integers change")
        return drift(actual, expected, in_parts)

    @cached_property
    def _exact(self) -> set[int]:
        return set(filter(self._is_integer_arithmetic, range(len(self._outputs))))

    def _is_integer_arithmetic(self, index: int) -> bool:
        """Only whole numbers lead to the result, so there is no such thing as nearly right.

        Floats may carry them, as when a matmul counts the ones of a mask.
        """
        ops = cone(self.function, [output := self._outputs[index]])
        values = [output, *dict.fromkeys(value for op in ops for value in op.operands)]
        floats = list(filter(_float_type, values))
        unseen = {value for op in with_bodies(ops) for value in op.operands}.difference(values[1:])
        if not all(map(is_tensor, (*values, *unseen))) or any(map(_float_type, (output, *unseen))):
            return False
        given = [value for value in floats if not getattr(value.owner, "operands", ())]
        return self._are_whole(given) and self._are_whole(floats)  # The first needs less memory.

    def _are_whole(self, values: Sequence[SSAValue]) -> bool:
        found = values_in(self.function, self.inputs, values).values() if values else ()
        return all(np.array_equal(x, np.floor(x)) for each in found for _, (x,) in alike([each]))


def _types_inside(function: FuncOp) -> dict[Operation, DType]:
    """The 16-bit type that a framework may round each op's terms to.

    That is its own, or if it is one of the f32 steps that an op was imported as, that op's.
    """
    ops = [op for each in siblings(function).values() for op in each.body.ops]
    flow = Dataflow(ops, lambda value: _float_type(value) is not None)
    found: dict[Operation, DType] = {}
    for dtype in (DType.F16, DType.BF16):
        values = (value for op in ops for value in op.operands if _float_type(value) is dtype)
        makers = (value.owner for value in flow.downstream(values))
        found |= {op: dtype for op in makers if isinstance(op, Operation)}
    return found


def _float_type(value: SSAValue) -> DType | None:
    return dtype if is_tensor(value) and (dtype := spec_of(value).dtype).is_float else None


def _floor(expected: Array) -> Calibration:
    dtype = DType.of(expected.dtype)
    if not dtype.is_float:
        return Calibration()
    unit = 2.0**-36 if dtype is DType.F64 else _APPROXIMATIONS
    return Calibration(unit, dtype.epsilon, 2.0**-24 if dtype is DType.F16 else UNDERFLOW)
