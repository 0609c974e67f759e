"""Judging a program's results against the reference, with the error that its own types allow.

Most results are right to the last place or two, and need one run of the reference. For the others
it runs again with other roundings, as often as it takes to explain the difference, up to a limit.
"""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import ConstantLike
from xdsl.utils.type import get_element_type_or_self

from tcomp.dialects.signatures.base import Precision, Signature, TensorOp
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dtypes import Array, DType, convert
from tcomp.golden.compare import Calibration, Comparison, Tolerance, Verdict, compare
from tcomp.golden.ties import chooser_behind, near_ties
from tcomp.ir.functions import functions_named_by, outputs_of, return_of
from tcomp.ir.types import is_memref, spec_of
from tcomp.reference.arithmetic import Declared, Jittered, Unrounded
from tcomp.reference.interpreter import interpret
from tcomp.targets.ttnn_library import NEEDS
from tcomp.transforms.ttir.convert_to_ttnn import TWINS
from tcomp.transforms.ttir.narrow_types import NARROWED

_JITTERED_PAIRS = 3


def judge(
    function: FuncOp,
    inputs: Sequence[Array],
    actual: Sequence[Array],
    tolerance: Tolerance,
    narrow: bool,
) -> list[Comparison]:
    outputs = outputs_of(function)
    inexact = _inexact(function, narrow)
    choosers = {i: op for i, value in enumerate(outputs) if (op := chooser_behind(value))}
    watched = [op.input for op in choosers.values()]
    expected = interpret(function, inputs, also=watched)
    samples: list[list[Array]] = []

    def calibration(i: int) -> Calibration:
        ties = None
        if i in choosers and samples:
            op, at = choosers[i], len(outputs) + watched.index(choosers[i].input)
            held = _narrowed(op, op.operand_dtype()) if narrow else op.operand_dtype()
            ties = near_ties(op, actual[i], expected[at], [convert(s[at], held) for s in samples])
        return Calibration(outputs[i] not in inexact, [sample[i] for sample in samples], ties)

    results = [
        compare(actual[i], expected[i], tolerance, calibration(i)) for i in range(len(outputs))
    ]
    for arithmetic in () if tolerance.is_explicit else _other_roundings(narrow):
        doubtful = [
            i for i, r in enumerate(results) if r.verdict is Verdict.FAIL and outputs[i] in inexact
        ]
        if not doubtful:
            break
        samples.append(interpret(function, inputs, arithmetic, watched))
        for i in doubtful:
            results[i] = compare(actual[i], expected[i], tolerance, calibration(i))
    return results


def _other_roundings(narrow: bool) -> Iterator[Declared]:
    yield Unrounded()
    for seed in range(_JITTERED_PAIRS):
        for sign in (1, -1):
            yield Jittered(seed, sign, _narrowed if narrow else lambda _, dtype: dtype)


def _narrowed(op: Signature, dtype: DType) -> DType:
    """The type that `--narrow` lets an op hold its floats in."""
    twin = TWINS.get(op.meaning)
    needs = NEEDS.get(twin.name) if twin else None
    return DType.BF16 if needs and DType.F32 not in needs.dtypes else NARROWED.get(dtype, dtype)


def _inexact(function: FuncOp, narrow: bool) -> set[SSAValue]:
    """The values that depend on how some float is rounded."""
    found: set[SSAValue] = set()
    for op in function.body.block.ops:
        if isinstance(op, LoadCachedOp):
            setup, returned = _inexact(op.function(), narrow), return_of(op.function()).operands
            found.update(
                loaded for loaded, value in zip(op.results, returned, strict=True) if value in setup
            )
        elif isinstance(op, Signature):
            computed = op.compute_dtype() if isinstance(op, TensorOp) else op.operand_dtype()
            floats = {dtype for dtype in (computed, spec_of(op.results[0]).dtype) if dtype.is_float}
            rounds = op.PRECISION is Precision.ROUNDS and bool(floats)
            narrows = narrow and any(_narrowed(op, dtype) is not dtype for dtype in floats)
            if rounds or narrows or not found.isdisjoint(op.operands):
                found.update(op.results)
        elif any(_rounds(inner) or not found.isdisjoint(inner.operands) for inner in op.walk()):
            found.update(op.results, filter(is_memref, (*function.args, *outputs_of(function))))
    return found


def _rounds(op: Operation) -> bool:
    """For an op of any dialect. One of ours may say that it does not, by its `PRECISION`."""
    if any(_rounds(inner) for function in functions_named_by(op) for inner in function.walk()):
        return True
    computes = op.dialect_name() in ("arith", "math") and not op.has_trait(ConstantLike)
    if getattr(op, "PRECISION", Precision.ROUNDS if computes else None) is not Precision.ROUNDS:
        return False
    values = (*op.operands, *op.results)
    return any(isinstance(get_element_type_or_self(value.type), AnyFloat) for value in values)
