"""The ops that work as well with their axes in another order."""

import math
from collections.abc import Sequence
from typing import TypeGuard, TypeVar

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape, TensorSpec
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.movement import Concat, Pad, Repeat, Slice
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import rebuilt
from tcomp.ir.types import tensor_type

T = TypeVar("T")

_REDUCTIONS = (ttir.SumOp, ttir.MeanOp, ttir.MaxOp, ttir.MinOp)


def is_reduction(op: TensorOp) -> TypeGuard[Reduction]:
    """Whether it reduces, with no regard to the order of the elements."""
    return op.meaning in _REDUCTIONS


def can_reorder(op: Operation) -> TypeGuard[TensorOp]:
    if not isinstance(op, TensorOp):
        return False
    return isinstance(op, Elementwise | Concat | Slice | Pad | Repeat) or is_reduction(op)


def full_shape(op: TensorOp) -> Shape:
    """The result's shape, with a 1 for each axis that a reduction drops."""
    if not is_reduction(op):
        return op.spec.shape
    return tuple(1 if axis in op.axes() else n for axis, n in enumerate(shape_of(op.input)))


def of_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def picked(items: Sequence[T], order: Sequence[int]) -> tuple[T, ...]:
    return tuple(items[axis] for axis in order)


def inverse(order: Sequence[int]) -> Shape:
    return tuple(map(order.index, range(len(order))))


def last(axis: int, rank: int) -> Shape:
    """The order that puts `axis` last."""
    return (*range(axis), *range(axis + 1, rank), axis)


def squarest(size: int) -> Shape:
    """
    >>> squarest(4096 * 5), squarest(7)
    ((128, 160), (1, 7))
    """
    rows = next(n for n in range(math.isqrt(size), 0, -1) if size % n == 0)
    return rows, size // rows


def in_shape(op: TensorOp, operands: Sequence[SSAValue], shape: Shape) -> TensorOp:
    """A copy of an op whose properties say nothing of shapes."""
    return rebuilt(op, operands, tensor_type(TensorSpec(shape, op.spec.dtype)))


def reordered(op: TensorOp, operands: Sequence[SSAValue], order: Sequence[int]) -> Operation:
    """On operands permuted by `order`, what gives the result so permuted, in its `full_shape`."""
    first = operands[0]
    if isinstance(op, Concat):
        return ttir.ConcatOp(operands, order.index(plain(op.dim) % len(order)))
    if isinstance(op, Slice):
        bounds = (picked(plain(bound), order) for bound in (op.begins, op.ends, op.step))
        return ttir.SliceStaticOp(first, *bounds)
    if isinstance(op, Pad):
        padding = [n for pair in picked(op.pairs(), order) for n in pair]
        return ttir.PadOp(first, padding, plain(op.value))
    if isinstance(op, Repeat):
        repeat = ttir.BroadcastOp if op.is_broadcast else ttir.RepeatOp
        return repeat(first, picked(op.repeats, order))
    if is_reduction(op):
        assert issubclass(op.meaning, Reduction)
        return op.meaning(first, sorted(map(order.index, op.axes())), True)
    return in_shape(op, operands, picked(op.spec.shape, order))
