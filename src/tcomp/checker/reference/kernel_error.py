"""How far a correct kernel may be from the exact result, before it rounds to the result's type.

Kernels work in f32, or in f64 for f64. A sum of large terms can be small, and carries the error of
the terms. So each element is measured against its own terms, not against its size or its tensor's.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tcomp.checker.reference import RULES
from tcomp.checker.reference.contraction import unactivated
from tcomp.checker.reference.elementwise import fused_binary
from tcomp.checker.reference.rule import Rule
from tcomp.checker.reference.window import convolved
from tcomp.core.dtypes import TILE, Array, DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attending
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.collectives import Combining, DistributedNorm
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.convolution import Convolving
from tcomp.dialects.ops.indexing import Scatter
from tcomp.dialects.ops.normalization import BatchNorm, GroupNorm, TrailingNorm
from tcomp.dialects.ops.reduction import Cumulative, Reducing
from tcomp.dialects.ops.rows import RowsScatter
from tcomp.dialects.ops.window import Windowed
from tcomp.dialects.ttnn.activations import ACTIVATION_LISTS, FusedBinaryOp
from tcomp.dialects.ttnn.mesh import LayerNormPostAllGatherOp
from tcomp.dialects.ttnn.transformer import DitRMSNormUnaryFusedOp, IndexerScoreOp, Rotary
from tcomp.ir.attributes import plain

STEPS = 8
"""The error of one function, in units of the last place."""
UNDERFLOW = 2.0**-119
"""Less may be 0 in f32: any subnormal, a sigmoid whose `exp` overflows, and `x` times that."""

_EXPONENTIAL = (
    ttir.ErfcOp,
    ttir.Exp2Op,
    ttir.GeluOp,
    ttir.GeluTanhOp,
    ttir.MishOp,
    ttir.SigmoidOp,
    ttir.SiluOp,
    ttir.SoftmaxOp,
)
"""They round an exponent on the way, and the exponential magnifies that."""


class Terms(NamedTuple):
    size: Array
    """For each element of the result, the magnitude of what went into it."""
    length: int = 0
    """How many are added one after the other, at most."""


def working_epsilon(dtype: DType) -> float:
    return (dtype if dtype is DType.F64 else DType.F32).epsilon


def kernel_error(dtype: DType, value: Array, terms: Terms) -> Array:
    """Random roundings add up as the root of their count; those of equal terms, as the count."""
    steps = (STEPS + 2 * math.sqrt(terms.length)) * working_epsilon(dtype)
    error: Array = terms.size * steps
    if terms.length:
        error += np.abs(value) * ((STEPS + terms.length / 8) * working_epsilon(dtype))
    return error


def terms_of(op: TensorOp, operands: Sequence[Array | None], value: Array) -> Terms:
    """`value` is the exact result. The size is infinite where f32 would overflow on the way."""
    rule = RULES[op.meaning]
    if not value.size:
        return Terms(np.abs(value))
    if isinstance(op, Attending | DistributedNorm | DitRMSNormUnaryFusedOp):
        return Terms(_finite(rule(op, *operands, as_terms=True)), 64)
    if isinstance(op, TrailingNorm | GroupNorm):
        return _of_norm(op, operands, value)
    if isinstance(op, LayerNormPostAllGatherOp):
        return _of_gathered_sums(op, operands, value)
    if isinstance(op, BatchNorm):
        mean = 3 if isinstance(op, ttir.BatchNormInferenceOp) else 1
        signed = (-abs(x) if i == mean else abs(x) for i, x in enumerate(_present(operands)))
        return Terms(_finite(np.abs(rule(op, *signed))))
    if isinstance(op, FusedBinaryOp):
        return _of_steps(op, operands, value)
    if isinstance(op, Rotary | IndexerScoreOp):
        squared = map(np.square, _present(operands))
        return Terms(np.sqrt(_finite(rule(op, *squared, as_terms=True))), TILE)
    if isinstance(op, Cumulative) and op.reduction.data == "logsumexp":
        return Terms(_finite(np.abs(value)) + 1, _count(op))
    if op.meaning in _EXPONENTIAL:
        return Terms(_finite(np.abs(value) * (1 + np.abs(np.log(np.abs(value))))), 16)
    if op.meaning in (ttir.ProdOp, ttir.CumProdOp):
        return Terms(np.abs(value), _count(op))
    if isinstance(op, Combining):
        if op.reduce_type.data != "sum":
            return Terms(np.zeros(value.shape))
        size = np.sqrt(_finite(rule(op, *map(np.square, _present(operands)))))
        return Terms(_unless_overflowing(op, size, size * math.sqrt(len(operands))), len(operands))
    if not (op.ADDS_TERMS or op.meaning is ttir.CumSumOp or isinstance(op, Scatter | RowsScatter)):
        return Terms(np.abs(value))
    squares = (x if x is None or i == op.SELECTOR else np.square(x) for i, x in enumerate(operands))
    summing: Rule = (
        unactivated
        if isinstance(op, Contraction)
        else convolved
        if isinstance(op, Convolving)
        else rule
    )
    size = np.sqrt(_finite(summing(op, *squares)))
    return Terms(_unless_overflowing(op, size, size * math.sqrt(_count(op))), _count(op))


def _count(op: TensorOp) -> int:
    match op:
        case Contraction() | ttir.DotGeneralOp():
            return op.depth()
        case Convolving():
            return op.fan_in()
        case Reducing():
            return min(op.count(), 4096)  # Longer ones are summed in pairs.
        case Windowed():
            return math.prod(slide.kernel for slide in op.slides())
    return min(max(shape_of(op.operands[0]), default=1), 4096)


def _of_steps(op: FusedBinaryOp, operands: Sequence[Array | None], value: Array) -> Terms:
    """Each step errs, and those after it magnify that: by how much, a run with its error shows."""
    (a, b), size, nudge = _present(operands), np.abs(value), 2.0**-20

    def rounded(name: str, x: Array) -> Any:
        is_exponential = any(kind.name == f"ttir.{name}" for kind in _EXPONENTIAL)
        return x * (1 + nudge * (1 + is_exponential * _finite(np.abs(np.log(np.abs(x))))))

    def in_range(name: str, x: Array) -> Array:
        return np.select([abs(x) < UNDERFLOW, abs(x) > DType.F32.largest], [x * 0, x * np.inf], x)

    for step in range(1 + sum(len(plain(op.properties[key])) for key in ACTIVATION_LISTS)):
        size = size + _finite(np.abs(fused_binary(op, a, b, {step: rounded}) - value)) / nudge
        if op.compute_dtype() is not DType.F64:
            lost = np.abs(fused_binary(op, a, b, {step: in_range}) - value)
            size = size + _finite(lost) / (STEPS * DType.F32.epsilon)
    return Terms(size, 16)


def _of_norm(op: TrailingNorm | GroupNorm, operands: Sequence[Array | None], value: Array) -> Terms:
    """A rounded mean shifts a whole row, by its share of the row's deviation."""
    x, (weight, bias) = _present(operands)[0], operands[-2:]
    if isinstance(op, GroupNorm):
        rows = np.moveaxis(x, op.channel_axis(), 1).reshape(len(x), plain(op.num_groups), -1)
        along = [-1 if axis == op.channel_axis() else 1 for axis in range(x.ndim)]
        weight, bias = (v if v is None else v.reshape(along) for v in (weight, bias))
    else:
        rows = x.reshape(*x.shape[: -len(op.normalized())], 1, -1)
    squares = np.vecdot(rows, rows)
    size = np.abs(value) + (0 if bias is None else np.abs(bias))
    shape = squares.shape[:-1] + (1,) * (x.ndim - squares.ndim + 1)
    if op.meaning is not ttir.RMSNormOp:
        variance = rows.var(-1) + plain(op.properties["epsilon"])
        shift = np.fmax.reduce(np.sqrt(squares / rows.shape[-1] / variance), -1).reshape(shape)
        size = size + shift * (1 if weight is None else np.abs(weight))
    return Terms(
        _unless_overflowing(op, _finite(size), np.fmax.reduce(squares, -1).reshape(shape)), 64
    )


def _of_gathered_sums(op: TensorOp, operands: Sequence[Array | None], value: Array) -> Terms:
    """Its variance is a difference, of the sums of squares and of the mean's square."""
    (x, sums, weight, bias), nudge = operands, 2.0**-30
    assert sums is not None
    size = np.abs(value) + (0 if bias is None else np.abs(bias).ravel())
    for kind in (0, 1):
        moved = sums + nudge * np.abs(sums) * (np.arange(sums.shape[-1]) // TILE % 2 == kind)
        size = size + np.abs(RULES[op.meaning](op, x, moved, weight, bias) - value) / nudge
    return Terms(_finite(size), 16)


def _unless_overflowing(op: TensorOp, size: Array, partial_sums: Array) -> Array:
    if op.compute_dtype() is DType.F64 or not (partial_sums > DType.F32.largest).any():
        return size
    return np.where(np.isfinite(partial_sums) & (partial_sums > DType.F32.largest), np.inf, size)


def _present(operands: Sequence[Array | None]) -> list[Array]:
    return [x for x in operands if x is not None]


def _finite(size: Any) -> Array:
    """An operand that is not finite excuses nothing."""
    finite = np.isfinite(size)
    return np.asarray(size) if finite.all() else np.where(finite, size, 0)
