"""Judging a program's results against the reference, with the error that its own types allow.

Most results are right to the last place or two, and need one run of the reference. For the others
it runs again with other roundings, as often as it takes to explain the difference, up to a limit.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import ConstantLike
from xdsl.utils.type import get_element_type_or_self

from tcomp import progress
from tcomp.dialects.signatures.base import Precision, Signature, TensorOp
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dtypes import Array, DType, convert
from tcomp.golden.compare import Calibration, Comparison, Tolerance, Verdict, compare
from tcomp.golden.ties import chooser_behind, near_ties, repeats
from tcomp.ir.functions import functions_named_by, outputs_of, return_of
from tcomp.ir.types import is_memref, spec_of
from tcomp.options import Options
from tcomp.reference.arithmetic import Declared, Jittered, SingleProducts, Unrounded
from tcomp.reference.interpreter import interpret
from tcomp.targets.ttnn_library import NEEDS
from tcomp.transforms.ttir.convert_to_ttnn import TWINS
from tcomp.transforms.ttir.narrow_types import NARROWED

_JITTERED_PAIRS = 6
_USUAL_RUNS, _FEW = 8, 16
"""The runs past these are only for a result with so few wrong values that it may be chance."""


class Judge:
    """For one program on one set of arguments. Its runs of the reference serve every call."""

    def __init__(
        self, function: FuncOp, inputs: Sequence[Array], tolerance: Tolerance, options: Options
    ) -> None:
        self._function, self._inputs, self._tolerance = function, inputs, tolerance
        self._storage = partial(_held_in, options)
        self._outputs = outputs_of(function)
        self._inexact = _inexact(function, self._storage)
        self._choosers = {i: op for i, v in enumerate(self._outputs) if (op := chooser_behind(v))}
        self._watched = [op.input for op in self._choosers.values()]
        progress.show("running the reference")
        self._expected = interpret(function, inputs, also=self._watched)
        self._samples: list[list[Array]] = []
        self._roundings = (
            iter(()) if tolerance.is_explicit else _other_roundings(function, self._storage)
        )

    def __call__(self, actual: Sequence[Array]) -> list[Comparison]:
        results = [self._compare(i, array) for i, array in enumerate(actual)]
        while True:
            failed = (i for i, r in enumerate(results) if r.wrong or r.verdict is Verdict.FAIL)
            doubtful = [i for i in failed if self._outputs[i] in self._inexact]
            if len(self._samples) >= _USUAL_RUNS:
                doubtful = [i for i in doubtful if 0 < results[i].wrong <= _FEW]
            if not doubtful or (arithmetic := next(self._roundings, None)) is None:
                return results
            progress.show(f"running the reference with another rounding, {len(self._samples) + 1}")
            self._samples.append(interpret(self._function, self._inputs, arithmetic, self._watched))
            for i in doubtful:
                results[i] = self._compare(i, actual[i])

    def _compare(self, i: int, actual: Array) -> Comparison:
        expected, samples, ties = self._expected, self._samples, None
        others = [sample[i] for sample in samples]
        if (op := self._choosers.get(i)) and samples:
            at = len(self._outputs) + self._watched.index(op.input)
            held = self._storage(op, op.operand_dtype())
            ties = near_ties(op, actual, expected[at], [convert(s[at], held) for s in samples])
            if ties is not None and actual.shape == expected[i].shape:
                # Each index of such a row may be that of some correct result, but not of one.
                spoilt = repeats(op, actual) & ~repeats(op, expected[i])
                others = [np.where(spoilt, expected[i], other) for other in others]
        exact = self._outputs[i] not in self._inexact
        calibration = Calibration(exact, others, ties)
        return compare(actual, expected[i], self._tolerance, calibration)


Storage = Callable[[Signature, DType], DType]


def _other_roundings(function: FuncOp, storage: Storage) -> Iterator[Declared]:
    single = SingleProducts()
    products = (op for op in function.body.ops if isinstance(op, TensorOp) and op.ADDS_TERMS)
    if any(single.working_type(op) is storage(op, DType.F32) is DType.F32 for op in products):
        yield single
    yield Unrounded()
    for seed in range(_JITTERED_PAIRS):
        for sign in (1, -1):
            yield Jittered(seed, sign, storage)


def _held_in(options: Options, op: Signature, dtype: DType) -> DType:
    """The type in which the options let an op hold floats of a declared type."""
    if not options.narrow or not dtype.is_float:
        return dtype
    twin = TWINS.get(op.meaning)
    needs = NEEDS.get(twin.name) if twin else None
    in_bf16 = options.dtype or (needs and DType.F32 not in needs.dtypes)
    return DType.BF16 if in_bf16 else NARROWED.get(dtype, dtype)


def _inexact(function: FuncOp, storage: Storage) -> set[SSAValue]:
    """The values that depend on how some float is rounded."""
    found: set[SSAValue] = set()
    for op in function.body.block.ops:
        if isinstance(op, LoadCachedOp):
            setup, returned = _inexact(op.function(), storage), return_of(op.function()).operands
            found.update(
                loaded for loaded, value in zip(op.results, returned, strict=True) if value in setup
            )
        elif isinstance(op, Signature):
            computed = op.compute_dtype() if isinstance(op, TensorOp) else op.operand_dtype()
            floats = {dtype for dtype in (computed, spec_of(op.results[0]).dtype) if dtype.is_float}
            rounds = op.PRECISION is Precision.ROUNDS and bool(floats)
            narrows = any(storage(op, dtype) is not dtype for dtype in floats)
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
