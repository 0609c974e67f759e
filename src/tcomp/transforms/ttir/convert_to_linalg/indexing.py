"""Ops that read or write at indices in a tensor. `tensor.extract` refuses those out of range.

A generic cannot write at a computed place. So each place of the result asks whether an index names
it, which is worth while only for a few indices.
"""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Scalars
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.ir.dense import Elided
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition
from tcomp.transforms.common.reshaping import cast, reshaped, widened
from tcomp.transforms.linalg.building import (
    empty,
    extracted,
    generic,
    loop_counters,
    padded,
    sliced,
)
from tcomp.transforms.ttir.convert_to_linalg.elementwise import pointwise
from tcomp.transforms.ttir.leave_on_host import explain

_FEW_INDICES = 16
_FEW_STEPS = 1 << 20
"""A scatter takes a step for each index at each place. It must stay within one of these."""

_COMBINERS: dict[Combiner, Definition] = {
    Combiner.REPLACE: lambda old, new: new,
    Combiner.SUM: m.add,
    Combiner.PROD: m.multiply,
    Combiner.MIN: m.minimum,
    Combiner.MAX: m.maximum,
}


def _unbroadcast(index: SSAValue) -> SSAValue:
    return op.input if isinstance(op := index.owner, ttir.BroadcastOp) else index


def at_integers(position: int, rule: Rule) -> Rule:
    """For an op whose operand at that position may hold floats. The host names a bad one."""

    def guarded(op: TensorOp, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
        if (dtype := spec_of(op.operands[position]).dtype).is_float:
            explain(op, f"its indices are {dtype}, not integers")
            return None
        return rule(op, emit)

    return guarded


def _embedding(op: ttir.EmbeddingOp, emit: Emitter) -> SSAValue:
    shape, table = op.spec.shape, reshaped(emit, op.weight, shape_of(op.weight)[-2:])
    loops = tuple(range(len(shape)))

    def body(s: Scalars, row: SSAValue, _: SSAValue) -> SSAValue:
        return extracted(s, table, [row, s.add(linalg.IndexOp(loops[-1]))], "rows of the table")

    output = empty(emit, shape, linalg.element_of(op.result)), loops
    return generic(emit, len(loops), [(op.input, loops[:-1])], output, body)


def _progression(index: SSAValue, axis: int, size: int) -> range | None:
    """The indices, if they are known, evenly spaced along the axis, alike across it, and valid."""
    if not isinstance(op := index.owner, ttir.ConstantOp) or isinstance(op.value.data, Elided):
        return None
    if op.spec.size != op.spec.shape[axis]:
        return None
    line: list[int] = op.value.data.array.astype(np.int64).ravel().tolist()
    if not (step := line[1] - line[0] if len(line) > 1 else 1):
        return None
    taken = range(line[0], line[-1] + step, step)
    is_valid = min(line) >= 0 and max(line) < size
    return taken if is_valid and len(taken) == len(line) and list(taken) == line else None


def _gather(op: ttir.GatherOp, emit: Emitter) -> SSAValue:
    """A reversal has been decomposed into one, and needs no index."""
    shape, axis, index = op.spec.shape, op.along(), _unbroadcast(op.index)
    taken = _progression(index, axis, shape_of(op.input)[axis])
    if taken and len(taken) == shape[axis]:
        kept = [taken if i == axis else range(size) for i, size in enumerate(shape)]
        return sliced(emit, op.input, kept)

    def body(s: Scalars, place: SSAValue) -> SSAValue:
        indices = loop_counters(s, len(shape))
        indices[axis] = place
        return extracted(s, op.input, indices)

    return pointwise(emit, [index], shape, linalg.element_of(op.result), body)


def _stepping(count: int, step: int, size: int) -> Callable[[Scalar, Scalar], Scalar]:
    """The nth index of a slice. If either end is outside the axis, that end, for the error."""

    def index(first: Scalar, nth: Scalar) -> Scalar:
        last = first + (count - 1) * step
        later = m.select((last >= 0) & (last < size), first + nth * step, last)
        return m.select((first >= 0) & (first < size), later, first)

    return index


def _slice_dynamic(op: ttir.SliceDynamicOp, emit: Emitter) -> SSAValue:
    shape, lines = op.spec.shape, []
    loops = tuple(range(len(shape)))
    for axis, bounds in enumerate(zip(shape, op.steps(), shape_of(op.input), strict=True)):

        def line(s: Scalars, first: SSAValue, bounds: Shape = bounds) -> SSAValue:
            nth = s.cast(s.add(linalg.IndexOp(0)), i64)
            return s.trace(_stepping(*bounds), s.cast(first, i64), nth)

        first = sliced(emit, op.begins, [range(axis, axis + 1)])
        lines.append((pointwise(emit, [first], (shape[axis],), i64, line), (axis,)))
    output = empty(emit, shape, linalg.element_of(op.result)), loops
    return generic(emit, len(loops), lines, output, lambda s, *at: extracted(s, op.input, at[:-1]))


def checked(emit: Emitter, index: SSAValue, size: int, counts: str) -> SSAValue:
    """The same indices as i32, by way of a table of all the valid ones."""
    valid = emit(ttir.ConstantOp(np.arange(size, dtype=np.int32)))
    shape, element = shape_of(index), linalg.element_of(valid)
    return pointwise(emit, [index], shape, element, lambda s, i: extracted(s, valid, [i], counts))


def has_few_indices(scatter: Operation, count: int) -> bool:
    """Whether each place of the result can afford to ask that many. If not, the op says so."""
    if count <= _FEW_INDICES or count * spec_of(scatter.results[0]).size <= _FEW_STEPS:
        return True
    explain(scatter, f"a kernel would test {count:,} indices for each element")
    return False


def _scatter(op: ttir.ScatterOp, emit: Emitter) -> SSAValue | None:
    shape, axis, sizes = op.spec.shape, op.along(), shape_of(op.index)
    if not has_few_indices(op, sizes[axis]):
        return None
    combine = _COMBINERS[op.scatter_reduce_type.data]
    x = widened(emit, op.input) if combine in (m.add, m.multiply) else op.input
    rank, wide = len(shape), linalg.element_of(x)
    index = checked(emit, op.index, shape[axis], f"elements of dimension {axis}")
    low, high = [0] * rank, [0 if i == axis else shape[i] - sizes[i] for i in range(rank)]
    index, source = padded(emit, index, low, high, -1), padded(emit, op.source, low, high, 0)

    def written(at: Scalar, place: Scalar, new: Scalar, old: Scalar) -> Scalar:
        return m.select(at == place, combine(old, new), old)

    def body(s: Scalars, at: SSAValue, new: SSAValue, old: SSAValue) -> SSAValue:
        return s.trace(written, at, s.add(linalg.IndexOp(axis)), s.cast(new, wide), old)

    loops = tuple(range(rank))
    inputs = [(value, resized(loops, axis, rank)) for value in (index, source)]
    return cast(emit, generic(emit, rank + 1, inputs, (x, loops), body), op.spec.dtype)


RULES: dict[type[Operation], Rule] = {
    ttir.EmbeddingOp: at_integers(0, _embedding),
    ttir.GatherOp: _gather,
    ttir.SliceDynamicOp: at_integers(1, _slice_dynamic),
    ttir.ScatterOp: _scatter,
}
