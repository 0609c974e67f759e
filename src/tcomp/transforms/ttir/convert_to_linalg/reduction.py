"""Reductions, and the normalizations that are made of them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, ceil_div
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Scalars
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition
from tcomp.transforms.common.reshaping import cast, reshaped, sliced
from tcomp.transforms.linalg.building import counters, empty, filled, generic, nest, padded
from tcomp.transforms.ttir.convert_to_linalg.elementwise import computed, pointwise, wide

_BLOCK = 16
"""Of a running sum, in which each element takes this many additions."""


def reduced(
    emit: Emitter, x: SSAValue, axes: Sequence[int], keep: bool, start: Any, combine: Definition
) -> SSAValue:
    """In f32, if `x` is a narrower float."""
    shape, element = shape_of(x), wide(linalg.element_of(x))
    loops = tuple(range(len(shape)))
    kept = tuple(None if loop in axes else loop for loop in loops if keep or loop not in axes)
    total = filled(emit, tuple(1 if loop is None else shape[loop] for loop in kept), element, start)

    def body(s: Scalars, term: SSAValue, so_far: SSAValue) -> SSAValue:
        return s.trace(combine, s.cast(term, element), so_far)

    return generic(emit, len(loops), [(x, loops)], (total, kept), body)


def _fold(start: Any, combine: Definition, op: Reduction, emit: Emitter) -> SSAValue:
    total = reduced(emit, op.input, op.axes(), plain(op.keep_dim), start, combine)
    if total.type == op.result.type:
        return total
    return computed(emit, lambda x: x, total, result=op.result)


def _mean(op: Reduction, emit: Emitter) -> SSAValue:
    total = reduced(emit, op.input, op.axes(), plain(op.keep_dim), 0, m.add)
    return computed(emit, lambda x: x / op.count(), total, result=op.result)


def _ends(x: SSAValue) -> tuple[float, float]:
    """The least and the greatest value of its type."""
    if (dtype := spec_of(x).dtype) is DType.BOOL:
        return False, True
    if dtype.is_float:
        return -math.inf, math.inf
    return np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max


def _extreme(op: Reduction, emit: Emitter) -> SSAValue:
    least, greatest = _ends(op.input)
    start, combine = (least, m.maximum) if isinstance(op, ttir.MaxOp) else (greatest, m.minimum)
    return _fold(start, combine, op, emit)


def _argmax(op: ttir.ArgMaxOp, emit: Emitter) -> SSAValue:
    """The largest element, and then the first place that has it. Threads can share either."""
    x, (axis,), count = op.input, op.axes(), op.count()
    peak = reduced(emit, x, [axis], True, _ends(x)[0], m.maximum)

    def if_largest(x: Scalar, peak: Scalar, place: Scalar) -> Scalar:
        return m.select((x == peak) | (x != x), place, count)

    def body(s: Scalars, x: SSAValue, peak: SSAValue) -> SSAValue:
        place = s.cast(s.add(linalg.IndexOp(axis)), element)
        return s.trace(if_largest, s.cast(x, peak.type), peak, place)

    element = i32 if count < 2**31 else i64
    places = pointwise(emit, [x, peak], shape_of(x), element, body)
    first = reduced(emit, places, [axis], plain(op.keep_dim), count, m.minimum)
    return cast(emit, first, op.spec.dtype)


def _cumsum(op: ttir.CumSumOp, emit: Emitter) -> SSAValue:
    sums = _running_sums(emit, op.input, op.axis(plain(op.dim), op.spec.rank))
    return cast(emit, sums, op.spec.dtype)


def _running_sums(emit: Emitter, x: SSAValue, axis: int) -> SSAValue:
    """In linear time: within each block, and then over the blocks' totals in the same way."""
    shape = shape_of(x)
    if (size := shape[axis]) <= _BLOCK:
        return _short_running_sums(emit, x, axis)
    count, none = ceil_div(size, _BLOCK), (0,) * len(shape)
    whole = padded(emit, x, none, resized(none, axis, -size % _BLOCK), 0)
    blocks = reshaped(emit, whole, (*shape[:axis], count, _BLOCK, *shape[axis + 1 :]))
    within = _short_running_sums(emit, blocks, axis + 1)
    totals = sliced(
        emit, sliced(emit, within, axis, range(count - 1)), axis + 1, range(_BLOCK - 1, _BLOCK)
    )
    earlier = padded(
        emit, _running_sums(emit, totals, axis), resized((*none, 0), axis, 1), (*none, 0), 0
    )
    sums = reshaped(emit, computed(emit, m.add, within, earlier), shape_of(whole))
    return sliced(emit, sums, axis, range(size))


def _short_running_sums(emit: Emitter, x: SSAValue, axis: int) -> SSAValue:
    """Each is the sum of a window as long as the axis, which has zeros before it."""
    shape, element = shape_of(x), wide(linalg.element_of(x))
    *indices, tap = counters(len(shape) + 1)
    indices[axis] += tap
    none, size = (0,) * len(shape), shape[axis]
    terms = padded(emit, x, resized(none, axis, size - 1), none, 0), indices
    window = empty(emit, [size], element), [tap]  # It only gives that loop its bound.

    def body(s: Scalars, term: SSAValue, _: SSAValue, so_far: SSAValue) -> SSAValue:
        return s.trace(m.add, s.cast(term, element), so_far)

    return nest(emit, (*shape, size), [terms, window], filled(emit, shape, element, 0), body)


def _softmax(op: ttir.SoftmaxOp, emit: Emitter) -> SSAValue:
    axes = [op.axis(plain(op.dimension), op.spec.rank)]
    peak = reduced(emit, op.input, axes, True, -math.inf, m.maximum)
    powers = computed(emit, lambda x, peak: m.exponential(x - peak), op.input, peak)
    total = reduced(emit, powers, axes, True, 0, m.add)
    return computed(emit, m.divide, powers, total, result=op.result)


def _norm(op: ttir.ShapedNorm, emit: Emitter) -> SSAValue:
    axes = range(op.spec.rank)[-len(op.normalized()) :]
    return _normalized(op, emit, op.input, axes, op.weight, op.bias)


def _normalized(
    op: ttir.ShapedNorm | ttir.GroupNormOp,
    emit: Emitter,
    x: SSAValue,
    axes: Sequence[int],
    weight: SSAValue | None,
    bias: SSAValue | None,
) -> SSAValue:
    count, like = math.prod(shape_of(x)[axis] for axis in axes), x
    if not isinstance(op, ttir.RMSNormOp):
        total = reduced(emit, x, axes, True, 0, m.add)
        x = computed(emit, lambda x, total: x - total / count, x, total)
    squares = reduced(emit, x, axes, True, 0, lambda x, so_far: x * x + so_far)
    affine = {step: v for step, v in ((m.multiply, weight), (m.add, bias)) if v}

    def formula(x: Scalar, squares: Scalar, *parameters: Scalar) -> Scalar:
        y = x / m.sqrt(squares / count + plain(op.epsilon))
        for step, parameter in zip(affine, parameters, strict=True):
            y = step(y, parameter)
        return y

    return computed(emit, formula, x, squares, *affine.values(), result=like)


def _group_norm(op: ttir.GroupNormOp, emit: Emitter) -> SSAValue:
    shape, axis, groups = op.spec.shape, op.channel_axis(), plain(op.num_groups)
    split = (groups, shape[axis] // groups)
    x = reshaped(emit, op.input, (*shape[:axis], *split, *shape[axis + 1 :]))
    across = [each for each in range(1, len(shape) + 1) if each != axis]
    per_channel = (*split, *[1] * (len(shape) - 1 - axis))
    weight, bias = (each and reshaped(emit, each, per_channel) for each in (op.weight, op.bias))
    return reshaped(emit, _normalized(op, emit, x, across, weight, bias), shape)


def _batch_norm(op: ttir.BatchNormInferenceOp, emit: Emitter) -> SSAValue:
    axis = op.channel_axis()
    channels = [size if i == axis else 1 for i, size in enumerate(op.spec.shape)]

    def formula(x: Scalar, scale: Scalar, offset: Scalar, mean: Scalar, variance: Scalar) -> Scalar:
        return (x - mean) / m.sqrt(variance + plain(op.epsilon)) * scale + offset

    statistics = (reshaped(emit, value, channels) for value in op.statistics())
    return computed(emit, formula, op.operand, *statistics, result=op.result)


RULES: dict[type[Operation], Rule] = {
    ttir.SumOp: partial(_fold, 0, m.add),
    ttir.ProdOp: partial(_fold, 1, m.multiply),
    ttir.MeanOp: _mean,
    ttir.MaxOp: _extreme,
    ttir.MinOp: _extreme,
    ttir.ArgMaxOp: _argmax,
    ttir.CumSumOp: _cumsum,
    ttir.SoftmaxOp: _softmax,
    ttir.LayerNormOp: _norm,
    ttir.RMSNormOp: _norm,
    ttir.GroupNormOp: _group_norm,
    ttir.BatchNormInferenceOp: _batch_norm,
}
