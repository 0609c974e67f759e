"""Rules for reductions and normalizations."""

from itertools import pairwise
from typing import Any

import numpy as np

from tcomp.checker.reference.rule import Rules, extremes
from tcomp.core.dtypes import Array
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.normalization import BatchNorm, GroupNorm, Softmax
from tcomp.dialects.ops.reduction import ArgMax, Cumulative, Reducing, Reduction, Scan
from tcomp.ir.attributes import plain

rules = Rules()


def candidates(op: Reducing, x: Array) -> Array:
    """`x` in the result's shape, with one more axis for all that goes into each element."""
    return np.moveaxis(x, op.axes(), range(-len(op.axes()), 0)).reshape(*op.spec.shape, op.count())


@rules.of(ttir.SumOp)
def sum_(op: Reduction, x: Array) -> Any:
    return np.sum(candidates(op, x), -1, x.dtype)


@rules.of(ttir.ProdOp)
def prod(op: Reducing, x: Array) -> Any:
    return np.prod(candidates(op, x), -1, x.dtype)


@rules.of(ttir.CumSumOp, ttir.CumProdOp)
def scan(op: Scan, x: Array) -> Array:
    combine = np.add if op.meaning is ttir.CumSumOp else np.multiply
    return combine.accumulate(x, plain(op.dim), x.dtype)


@rules.of(ttir.CumulativeOp)
def cumulative(op: Cumulative, x: Array) -> Array:
    combine: Any = {"max": np.maximum, "min": np.minimum, "logsumexp": np.logaddexp}
    lines = np.moveaxis(x, plain(op.dim), 0).copy()
    for before, line in pairwise(lines[:: -1 if plain(op.reverse) else 1, None]):
        line[...] = combine[op.reduction.data](before, line)
    return np.moveaxis(lines, 0, plain(op.dim))


@rules.of(ttir.ReduceBitwiseAndOp, ttir.ReduceBitwiseOrOp, ttir.ReduceBitwiseXorOp)
def bitwise(op: Reduction, x: Array) -> Any:
    """Bit by bit, from how many of the elements have it."""
    bits = np.ones((), x.dtype) << np.arange(op.operand_dtype().bits).astype(x.dtype)
    counts = np.count_nonzero(candidates(op, x)[..., None] & bits.astype(x.dtype), -2)
    tests = {"and": counts == op.count(), "or": counts > 0, "xor": counts % 2 == 1}
    return np.sum(bits * tests[op.name.rpartition("_")[2]], -1).astype(x.dtype)


@rules.of(ttir.MeanOp)
def mean(op: Reduction, x: Array) -> Any:
    return sum_(op, x) / np.float64(op.count())


@rules.of(ttir.MaxOp, ttir.ReduceOrOp)
def max_(op: Reduction, x: Array) -> Any:
    return np.max(candidates(op, x), -1, initial=extremes(x)[0])


@rules.of(ttir.MinOp, ttir.ReduceAndOp)
def min_(op: Reduction, x: Array) -> Any:
    return np.min(candidates(op, x), -1, initial=extremes(x)[1])


@rules.of(ttir.ArgMaxOp)
def argmax(op: ArgMax, x: Array) -> Any:
    return np.argmax(candidates(op, x), -1)


@rules.of(ttir.SoftmaxOp)
def softmax(op: Softmax, x: Array) -> Any:
    axis = plain(op.dimension)
    powers = np.exp(x - np.max(x, axis, keepdims=True, initial=-np.inf))
    return powers / np.sum(powers, axis, keepdims=True)


def _affine(y: Array, weight: Array | None, bias: Array | None) -> Any:
    return y * (1 if weight is None else weight) + (-0.0 if bias is None else bias)


@rules.of(ttir.LayerNormOp, ttir.RMSNormOp)
def norm(
    op: ttir.ShapedNorm | ttnn.LastAxisNorm, x: Array, weight: Array | None, bias: Array | None
) -> Any:
    axes, count = tuple(range(-len(op.normalized()), 0)), np.prod(op.normalized())
    if op.meaning is ttir.LayerNormOp:
        x = x - np.sum(x, axes, keepdims=True) / count
    y = x / np.sqrt(np.sum(x**2, axes, keepdims=True) / count + plain(op.epsilon))
    return _affine(y, weight, bias)


@rules.of(ttir.GroupNormOp)
def group_norm(
    op: GroupNorm, x: Array, mask: Array | None, weight: Array | None, bias: Array | None
) -> Any:
    moved = np.moveaxis(x, op.channel_axis(), -1)
    axes = tuple(range(1, x.ndim))
    normalized = [
        (group - group.mean(axes, keepdims=True))
        / np.sqrt(group.var(axes, keepdims=True) + plain(op.epsilon))
        for group in (np.split(moved, plain(op.num_groups), -1) if x.size else ())
    ]
    y = np.concatenate(normalized or [moved], -1)
    weight, bias = (v if v is None else v.ravel() for v in (weight, bias))
    return np.moveaxis(_affine(y, weight, bias), -1, op.channel_axis())


@rules.of(ttir.BatchNormInferenceOp)
def batch_norm(op: BatchNorm, x: Array, *statistics: Array) -> Any:
    shape = [size if axis == op.channel_axis() else 1 for axis, size in enumerate(x.shape)]
    scale, offset, mean, variance = (values.reshape(shape) for values in statistics)
    return (x - mean) / np.sqrt(variance + plain(op.epsilon)) * scale + offset


@rules.of(ttnn.BatchNormInferenceOp)
def library_batch_norm(
    op: BatchNorm, x: Array, mean: Array, variance: Array, weight: Array, bias: Array
) -> Any:
    return batch_norm(op, x, weight, bias, mean, variance)
