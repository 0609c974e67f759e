"""Was it compiled right? The IR before and after, both run with rounding switched off.

Correct passes change only where values are rounded. Without rounding, the two sides agree to f32's
last places whatever the program's types, and a fault at any depth stands out.
"""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial

from xdsl.dialects.builtin import AnyFloat, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import ConstantLike
from xdsl.utils.type import get_element_type_or_self

from tcomp.checker.compare.arrays import Calibration, Comparison
from tcomp.checker.compare.calibrate import Expectation, noisy
from tcomp.checker.copies import Copies
from tcomp.checker.reference.arithmetic import FLOATS, Arithmetic
from tcomp.checker.reference.interpreter import interpret, packing_of
from tcomp.checker.reference.kernel_error import UNDERFLOW
from tcomp.core.dtypes import Array, DType, saturated
from tcomp.core.options import Options
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.types import dtype_of
from tcomp.transforms.ttir.fold_literals import literal_of
from tcomp.transforms.ttir.narrow_types import is_constant

NOISE = 1 / 8
"""What passes work out for themselves, such as attention's scale, they round to f32."""
_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715
_OF_GELU = (0.5**0.5, 2**0.5, _CUBIC, _SLOPE, 2 * _SLOPE, _SLOPE * _CUBIC, 2 * _SLOPE * _CUBIC)
_GATES = (ttir.ErfOp, ttir.ErfcOp, ttir.SigmoidOp, ttir.TanhOp)


def floor_of(finest: DType) -> Calibration:
    """How far apart two runs without rounding may be, if no op is meant to be finer than that."""
    unit = 2.0**-44 if finest is DType.F64 else 4 * DType.F32.epsilon
    return Calibration(unit, underflow=UNDERFLOW)


class Equivalence:
    """A way to run a module, and any correct compilation of it, so that their results agree."""

    def __init__(self, arithmetic: Arithmetic, finest: DType = DType.F32) -> None:
        self._arithmetic, self._floor = arithmetic, floor_of(finest)

    def expectation(self, function: FuncOp, inputs: Sequence[Array]) -> Expectation:
        arithmetic = self.arithmetic(function)
        return Expectation(
            partial(interpret, function, inputs), arithmetic, noisy(arithmetic, NOISE)
        )

    def compare(
        self,
        expectation: Expectation,
        function: FuncOp,
        inputs: Sequence[Array],
        whole: Container[int],
    ) -> list[Comparison]:
        """Of the results in `whole`, every chip's copy counts."""
        results = Copies(function, inputs, self.arithmetic(function))
        return [
            results.judged(i, partial(expectation.compare, i, floor=self._floor), i in whole)
            for i in range(len(results))
        ]

    def arithmetic(self, function: FuncOp) -> Arithmetic:
        return self._arithmetic


LOSSLESS = Equivalence(Arithmetic(FLOATS, lossless=True))
"""For the passes that choose types: without rounding of any kind, they change nothing."""


class SameTypes(Equivalence):
    """For the passes after the types are settled. They may move a rounding, but not coarsen it.

    Rounding stays on for a type that nothing computes in, since a cast to it is meant for its own
    sake, and for weights and constants, which are rounded once and for all.
    """

    def __init__(self, settled: ModuleOp, options: Options) -> None:
        ops = list(settled.walk())
        types = {dtype for op in ops if _rounds(op) for dtype in _float_types(op)}
        if options.narrow:
            types |= {DType.F32} if options.dtype else {DType.F32, DType.BF16}
        if types - {DType.F64}:
            types.add(DType.F32)
        finest = DType.F64 if types == {DType.F64} else DType.F32
        super().__init__(Arithmetic(frozenset(types), ideals=dict(ideals(ops))), finest)
        self._coarsest: dict[Attribute, float] = {}
        """By place in the source. Under `--narrow` alone, the device's needs decide."""
        for op in ops if options.dtype or not options.narrow else ():
            steps = (dtype.epsilon for dtype in _float_types(op))
            self._coarsest[op.location] = max((self._coarsest.get(op.location, 0), *steps))

    def arithmetic(self, function: FuncOp) -> Arithmetic:
        rounding: set[Operation] = set()
        for op in (function.parent_op() or function).walk():
            if packing_of(op):
                rounding.update(_conversions_to(op.operands[0]))
            elif _rounds_a_constant(op) or self._is_too_coarse(op):
                rounding.add(op)
        return replace(self._arithmetic, rounding=rounding)

    def _is_too_coarse(self, op: Operation) -> bool:
        if not isinstance(op, TensorOp) or not op.operands or op.spec.dtype.bits > 16:
            return False
        narrows = not op.spec.dtype.holds(op.operand_dtype())
        allowed = self._coarsest.get(op.location) or math.inf
        return (narrows or op.PRECISION is Precision.ROUNDS) and op.spec.dtype.epsilon > allowed


def _rounds(op: Operation) -> bool:
    """For an op of any dialect. One of ours may say that it does not, by its `PRECISION`."""
    computes = op.dialect_name() in ("arith", "math") and not op.has_trait(ConstantLike)
    return getattr(op, "PRECISION", Precision.ROUNDS if computes else None) is Precision.ROUNDS


def _float_types(op: Operation) -> set[DType]:
    elements = (get_element_type_or_self(value.type) for value in (*op.operands, *op.results))
    found = {dtype_of(element) for element in elements if isinstance(element, AnyFloat)}
    if isinstance(op, TensorOp) and op.PRECISION is Precision.ROUNDS:
        found |= {op.compute_dtype()} & FLOATS
    return found


def _rounds_a_constant(op: Operation) -> bool:
    return ttir.SATURATING in op.attributes and is_constant(op.operands[0])


def _conversions_to(value: SSAValue) -> Iterator[Operation]:
    while isinstance(op := value.owner, TensorOp) and len(op.tensor_operands()) == 1:
        if op.PRECISION is Precision.ROUNDS:
            return
        yield op
        value = op.operands[0]


def ideals(ops: Sequence[Operation]) -> Iterator[tuple[float, float]]:
    """The literals that fusion may replace by the numbers that they stand for.

    In bf16, `sum(x) * 0.0013046` is how a framework spells the mean of 768 values.
    """
    has_gates = any(isinstance(op, _GATES) for op in ops)
    for op in (op for op in ops if isinstance(op, ttir.MultiplyOp | ttir.DivOp)):
        for value, other in (op.operands, op.operands[::-1]):
            if not (literal := _literal(value)) or not math.isfinite(literal):
                continue
            step = max(t.epsilon for t in FLOATS if t.has_digits_for(literal))
            candidates = dict.fromkeys(_OF_GELU if has_gates else (), step)
            if isinstance(total := _before_views(other).owner, ttir.SumOp) and total.count():
                candidates |= dict.fromkeys((total.count(), 1 / total.count()), step / 2)
            for ideal, distance in candidates.items():
                if 0 < abs(abs(literal) / ideal - 1) <= distance:
                    yield literal, math.copysign(ideal, literal)


def _before_views(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, Movement | Typecast) and len(op.operands) == 1:
        if _rounds_a_constant(op):
            break
        value = op.operands[0]
    return value


def _literal(value: SSAValue) -> float | None:
    op = (value := _before_views(value)).owner
    if isinstance(op, Typecast):
        element = literal_of(op.input)
        return None if element is None else float(saturated(element, op.spec.dtype))
    return None if (element := literal_of(value)) is None else float(element)
