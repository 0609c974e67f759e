"""Reductions, and the normalizations that are made of them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Scalars
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import reshaped
from tcomp.transforms.linalg.building import Formula, filled, generic
from tcomp.transforms.ttir.convert_to_linalg.elementwise import (
    add,
    extremum,
    multiply,
    pointwise,
    wide,
)


def reduced(
    emit: Emitter, x: SSAValue, axes: Sequence[int], keep: bool, start: Any, combine: Formula
) -> SSAValue:
    """In f32, if `x` is a narrower float."""
    shape, element = shape_of(x), wide(linalg.element_of(x))
    loops = tuple(range(len(shape)))
    kept = tuple(None if loop in axes else loop for loop in loops if keep or loop not in axes)
    total = filled(emit, tuple(1 if loop is None else shape[loop] for loop in kept), element, start)

    def body(s: Scalars, term: SSAValue, so_far: SSAValue) -> SSAValue:
        return combine(s, s.cast(term, element), so_far)

    return generic(emit, len(loops), [(x, loops)], (total, kept), body)


def _finished(op: TensorOp, emit: Emitter, formula: Formula, *operands: SSAValue) -> SSAValue:
    """The op's result: a formula on widened operands, rounded once."""
    element = linalg.element_of(op.result)

    def body(s: Scalars, *elements: SSAValue) -> SSAValue:
        return s.cast(formula(s, *(s.cast(x, wide(x.type)) for x in elements)), element)

    return pointwise(emit, operands, op.spec.shape, element, body)


def _fold(start: Any, combine: Formula, op: Reduction, emit: Emitter) -> SSAValue:
    total = reduced(emit, op.input, op.axes(), plain(op.keep_dim), start, combine)
    return total if total.type == op.result.type else _finished(op, emit, lambda s, x: x, total)


def _over(s: Scalars, total: SSAValue, count: int) -> SSAValue:
    return s("arith.divf", total, s.constant(count, total.type))


def _mean(op: Reduction, emit: Emitter) -> SSAValue:
    total = reduced(emit, op.input, op.axes(), plain(op.keep_dim), 0, add)
    return _finished(op, emit, lambda s, x: _over(s, x, op.count()), total)


def _extreme(op: Reduction, emit: Emitter) -> SSAValue:
    dtype, is_max = spec_of(op.input).dtype, isinstance(op, ttir.MaxOp)
    ends: tuple[float, float] = (False, True) if dtype is DType.BOOL else (-math.inf, math.inf)
    if dtype.is_signed and not dtype.is_float:
        ends = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    start, combine = (ends[0], extremum("max")) if is_max else (ends[1], extremum("min"))
    return _fold(start, combine, op, emit)


def _step(emit: Emitter, formula: Formula, x: SSAValue, statistic: SSAValue) -> SSAValue:
    """A formula on `x` and one of its statistics, in the latter's type."""
    element = linalg.element_of(statistic)

    def body(s: Scalars, a: SSAValue, b: SSAValue) -> SSAValue:
        return formula(s, s.cast(a, element), b)

    return pointwise(emit, [x, statistic], shape_of(x), element, body)


def _softmax(op: ttir.SoftmaxOp, emit: Emitter) -> SSAValue:
    axes = [op.axis(plain(op.dimension), op.spec.rank)]
    peak = reduced(emit, op.input, axes, True, -math.inf, extremum("max"))
    powers = _step(emit, lambda s, x, m: s("math.exp", s("arith.subf", x, m)), op.input, peak)
    total = reduced(emit, powers, axes, True, 0, add)
    return _finished(op, emit, lambda s, x, t: s("arith.divf", x, t), powers, total)


def _norm(op: ttir.ShapedNorm, emit: Emitter) -> SSAValue:
    x, axes = op.input, range(op.spec.rank)[-len(op.normalized()) :]
    count = math.prod(op.normalized())
    if isinstance(op, ttir.LayerNormOp):
        total = reduced(emit, x, axes, True, 0, add)
        x = _step(emit, lambda s, x, t: s("arith.subf", x, _over(s, t, count)), x, total)
    squares = reduced(emit, x, axes, True, 0, lambda s, x, t: add(s, s("arith.mulf", x, x), t))
    affine = [(name, v) for name, v in (("arith.mulf", op.weight), ("arith.addf", op.bias)) if v]

    def formula(s: Scalars, x: SSAValue, total: SSAValue, *parameters: SSAValue) -> SSAValue:
        variance = add(s, _over(s, total, count), s.constant(plain(op.epsilon), x.type))
        y = s("arith.divf", x, s("math.sqrt", variance))
        for (name, _), parameter in zip(affine, parameters, strict=True):
            y = s(name, y, parameter)
        return y

    return _finished(op, emit, formula, x, squares, *(value for _, value in affine))


def _batch_norm(op: ttir.BatchNormInferenceOp, emit: Emitter) -> SSAValue:
    axis = op.channel_axis()
    channels = [size if i == axis else 1 for i, size in enumerate(op.spec.shape)]

    def formula(s: Scalars, x: SSAValue, *statistics: SSAValue) -> SSAValue:
        scale, offset, mean, variance = statistics
        deviation = s("math.sqrt", add(s, variance, s.constant(plain(op.epsilon), x.type)))
        return add(
            s, multiply(s, s("arith.divf", s("arith.subf", x, mean), deviation), scale), offset
        )

    statistics = (reshaped(emit, value, channels) for value in op.statistics())
    return _finished(op, emit, formula, op.operand, *statistics)


RULES: dict[type[Operation], Rule] = {
    ttir.SumOp: partial(_fold, 0, add),
    ttir.ProdOp: partial(_fold, 1, multiply),
    ttir.MeanOp: _mean,
    ttir.MaxOp: _extreme,
    ttir.MinOp: _extreme,
    ttir.SoftmaxOp: _softmax,
    ttir.LayerNormOp: _norm,
    ttir.RMSNormOp: _norm,
    ttir.BatchNormInferenceOp: _batch_norm,
}
