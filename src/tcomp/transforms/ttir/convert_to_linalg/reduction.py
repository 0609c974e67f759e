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
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition
from tcomp.transforms.common.reshaping import reshaped
from tcomp.transforms.linalg.building import filled, generic
from tcomp.transforms.ttir.convert_to_linalg.elementwise import computed, wide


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


def _extreme(op: Reduction, emit: Emitter) -> SSAValue:
    dtype, is_max = spec_of(op.input).dtype, isinstance(op, ttir.MaxOp)
    ends: tuple[float, float] = (False, True) if dtype is DType.BOOL else (-math.inf, math.inf)
    if dtype.is_signed and not dtype.is_float:
        ends = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    start, combine = (ends[0], m.maximum) if is_max else (ends[1], m.minimum)
    return _fold(start, combine, op, emit)


def _softmax(op: ttir.SoftmaxOp, emit: Emitter) -> SSAValue:
    axes = [op.axis(plain(op.dimension), op.spec.rank)]
    peak = reduced(emit, op.input, axes, True, -math.inf, m.maximum)
    powers = computed(emit, lambda x, peak: m.exponential(x - peak), op.input, peak)
    total = reduced(emit, powers, axes, True, 0, m.add)
    return computed(emit, m.divide, powers, total, result=op.result)


def _norm(op: ttir.ShapedNorm, emit: Emitter) -> SSAValue:
    x, axes = op.input, range(op.spec.rank)[-len(op.normalized()) :]
    count = math.prod(op.normalized())
    if isinstance(op, ttir.LayerNormOp):
        total = reduced(emit, x, axes, True, 0, m.add)
        x = computed(emit, lambda x, total: x - total / count, x, total)
    squares = reduced(emit, x, axes, True, 0, lambda x, so_far: x * x + so_far)
    affine = {step: v for step, v in ((m.multiply, op.weight), (m.add, op.bias)) if v}

    def formula(x: Scalar, squares: Scalar, *parameters: Scalar) -> Scalar:
        y = x / m.sqrt(squares / count + plain(op.epsilon))
        for step, parameter in zip(affine, parameters, strict=True):
            y = step(y, parameter)
        return y

    return computed(emit, formula, x, squares, *affine.values(), result=op.result)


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
    ttir.SoftmaxOp: _softmax,
    ttir.LayerNormOp: _norm,
    ttir.RMSNormOp: _norm,
    ttir.BatchNormInferenceOp: _batch_norm,
}
