"""The ops whose rounding to bf16 moves the results most.

An op's own error says little: most are forgiven further on, and a small one before a subtraction is
magnified. So the reference rounds just some of the ops, and the set that moves the results most is
halved, again and again. That finds the few that matter in a few runs each.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from xdsl.ir import Operation

from tcomp.checker.reference.chips import mapped
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.trial import Trial
from tcomp.core import progress
from tcomp.core.dtypes import Array, DType, convert, saturated
from tcomp.core.errors import Error
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ops.creation import Creation
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.functions import functions
from tcomp.ir.types import is_tensor, spec_of
from tcomp.transforms.ttir.mixed_precision import MixedPrecision
from tcomp.transforms.ttir.op_patterns import matching

Measure = Callable[[Sequence[Array]], float]
"""From a program's results, how far they have moved."""


def ops_of(trial: Trial) -> list[Operation]:
    return [op for function in functions(trial.compilation.source) for op in function.body.ops]


def worst_ops(trial: Trial, measure: Measure, runs: int) -> Iterator[tuple[Operation, float]]:
    """Each with how far it alone moves the results, roughly from the worst."""
    ops = _narrowed(trial)
    groups: list[tuple[float, int, int]] = []

    def measured(start: int, stop: int) -> None:
        progress.show(f"ranking ops: {runs} runs to go")
        try:
            effect = measure(_InBf16(set(ops[start:stop])).program(trial.source, trial.inputs))
        except Error:  # Such as an index that is now out of range.
            effect = float("inf")
        heapq.heappush(groups, (-effect, start, stop))

    if ops:
        measured(0, len(ops))
    while groups and groups[0][0]:
        effect, start, stop = heapq.heappop(groups)
        if stop - start == 1:
            yield ops[start], -effect
        elif (runs := runs - 2) >= 0:
            measured(start, middle := (start + stop) // 2)
            measured(middle, stop)


def _narrowed(trial: Trial) -> list[Operation]:
    """The ops that compute, and that the options have made coarser."""
    options, ops = trial.compilation.options, ops_of(trial)
    bodies = list(functions(trial.compilation.source))
    wide = MixedPrecision(bodies, matching(ops, options.keep_f32)).wide
    types = (DType.F16, DType.F32, DType.F64) if options.dtype else (DType.F16,)
    return [
        op
        for op in ops
        if isinstance(op, Signature)
        and not isinstance(op, Creation | Movement | Typecast)
        and op not in wide
        and any(spec_of(value).dtype in types for value in op.tensor_operands())
    ]


class _InBf16(Run):
    def __init__(self, ops: set[Operation]) -> None:
        super().__init__()
        self._ops = ops

    def results(self, op: Operation) -> Sequence[Any]:
        if op not in self._ops:
            return super().results(op)
        alone = Run()
        alone.absent = self.absent
        for value in filter(is_tensor, op.operands):
            alone.values[value] = mapped(partial(_through_bf16, saturated), self.values[value])
        return [mapped(partial(_through_bf16, convert), result) for result in alone.results(op)]


def _through_bf16(cast: Callable[[Array, DType], Array], values: Array) -> Array:
    dtype = DType.of(values.dtype)
    return convert(cast(values, DType.BF16), dtype) if dtype.is_float else values
