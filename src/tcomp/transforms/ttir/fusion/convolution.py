"""Batch norm, and any scale or shift of each channel, taken into the convolution before it.

    batch_norm(conv2d(%x, %w))    ->    conv2d(%x, %w * %s, %offset - %mean * %s)

The new ops work on weights alone, so they can run once, at load. A scale must be a weight, and
finite: an infinite one would turn a sum of mixed signs into NaN.
"""

import math
from typing import NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.elementwise import Binary
from tcomp.dialects.ttcore.attributes import Role, role_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, rebuilt
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, reshaped, scalar, widened
from tcomp.transforms.common.rule_tables import Rules
from tcomp.transforms.ttir.broadcasts import count
from tcomp.transforms.ttir.evaluation import evaluated
from tcomp.transforms.ttir.fold_literals import CORRECTLY_ROUNDED
from tcomp.transforms.ttir.fusion.terms import Term
from tcomp.transforms.ttir.profile import Fused, Profile


class _Weights:
    """The values that depend on nothing but constants, and arguments marked as weights."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, bool] = {}

    def __contains__(self, value: SSAValue) -> bool:
        pending = [value]
        while pending:
            last = pending.pop()
            if isinstance(last, BlockArgument):
                function = last.block.parent_op()
                role = role_of(function, last.index) if isinstance(function, FuncOp) else None
                self._known[last] = role in (Role.PARAMETER, Role.CONSTANT)
            elif not isinstance(op := last.owner, TensorOp):
                self._known[last] = False
            elif unknown := [operand for operand in op.operands if operand not in self._known]:
                pending += [last, *unknown]
            else:
                self._known[last] = all(self._known[operand] for operand in op.operands)
        return self._known[value]


class _Source(NamedTuple):
    """A convolution, and the reshapes and permutes that alone use its result, in order."""

    conv: ttir.ImageConvolution
    views: list[TensorOp]

    def remade(self, emit: Emitter, weight: SSAValue, bias: SSAValue | None) -> SSAValue:
        conv = self.conv
        operands = [conv.input, weight]
        if bias is not None:
            bias = cast(emit, bias, conv.spec.dtype)
            operands.append(reshaped(emit, bias, (1, 1, 1, conv.output_channels())))
        value = emit(rebuilt(conv, operands, conv.result.type))
        for view in self.views:
            value = emit(rebuilt(view, [value], view.result.type))
        return value

    def bias(self, emit: Emitter) -> SSAValue | None:
        return self.conv.bias and _vector(emit, self.conv.bias)

    def scaled_weight(self, emit: Emitter, by: type[Binary], scale: SSAValue) -> SSAValue:
        conv, shape = self.conv, shape_of(self.conv.weight)
        if isinstance(conv, ttir.Conv2dOp):
            rows, factors = (shape[0], math.prod(shape[1:])), (shape[0], 1)
            weight, scale = reshaped(emit, conv.weight, rows), reshaped(emit, scale, factors)
        else:
            groups = plain(conv.groups)
            weight = reshaped(emit, conv.weight, (groups, shape[0] // groups, shape[1], -1))
            scale = reshaped(emit, scale, (groups, 1, shape[1], 1))
        scaled = cast(
            emit, emit(by(cast(emit, weight, spec_of(scale).dtype), scale)), conv.spec.dtype
        )
        return reshaped(emit, scaled, shape)


def _source(value: SSAValue, channels: int, stride: int) -> _Source | None:
    """The convolution whose channels lie `stride` elements apart in `value`."""
    views: list[TensorOp] = []
    while value.has_one_use() and isinstance(op := value.owner, ttir.ReshapeOp | ttir.PermuteOp):
        if isinstance(op, ttir.PermuteOp):
            shape = op.spec.shape
            steps = [(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]
            if (channels, stride) not in steps:
                return None
            axis = plain(op.permutation)[steps.index((channels, stride))]
            stride = math.prod(shape_of(op.input)[axis + 1 :])
        views.insert(0, op)
        value = op.input
    if not isinstance(conv := value.owner, ttir.ImageConvolution) or not value.has_one_use():
        return None
    fits = conv.spec.dtype.is_float and (channels, stride) == (conv.spec.shape[-1], 1)
    return _Source(conv, views) if fits and all(shape_of(conv.weight)) else None


def _vector(emit: Emitter, value: SSAValue) -> SSAValue:
    return reshaped(emit, value, (spec_of(value).size,))


_STEPS = (
    *CORRECTLY_ROUNDED,
    ttir.PowOp,
    ttir.ExpOp,
    ttir.RsqrtOp,
    ttir.ReciprocalOp,
    ttir.TypecastOp,
)


def _elements(value: SSAValue, depth: int = 10) -> Array:
    """Those of a weight, with 1 for those of an argument. NaN where they are not known."""
    op, (shape, dtype) = value.owner, spec_of(value)
    if isinstance(value, BlockArgument):
        return np.broadcast_to(1.0, shape)
    if isinstance(op, ttir.ConstantOp):
        return np.broadcast_to(op.value.data.stored.astype(float), shape)
    if depth and isinstance(op, ttir.ReshapeOp | ttir.BroadcastOp):
        return evaluated(op, _elements(op.input, depth - 1))
    if depth and dtype.is_float and isinstance(op, _STEPS):
        exact = evaluated(op, *(_elements(operand, depth - 1) for operand in op.operands))
        return convert(exact, dtype).astype(float)
    return np.broadcast_to(np.nan, shape)


class _Folder:
    def __init__(self) -> None:
        self._weights = _Weights()

    def _can_scale(self, source: _Source, *by: SSAValue) -> bool:
        """f16 has too little range for a scaled weight to keep its digits."""
        return (
            source.conv.spec.dtype is not DType.F16
            and all(value in self._weights for value in (source.conv.weight, *by))
            and all(np.isfinite(_elements(value)).all() for value in by)
        )

    def batch_norm(self, op: ttir.BatchNormInferenceOp, emit: Emitter) -> SSAValue | None:
        shape, axis, epsilon = op.spec.shape, op.channel_axis(), plain(op.epsilon)
        source = _source(op.operand, shape[axis], math.prod(shape[axis + 1 :]))
        if source is None or not self._can_scale(source, op.scale, op.variance):
            return None
        if epsilon <= 0 or (_elements(op.variance) < 0).any():
            return None
        gain, offset, mean, variance = (widened(emit, _vector(emit, v)) for v in op.statistics())
        root = emit(ttir.SqrtOp(emit(ttir.AddOp(variance, scalar(emit, epsilon, variance)))))
        scale = emit(ttir.DivOp(gain, root))
        if (bias := source.bias(emit)) is not None:
            mean = emit(ttir.SubtractOp(mean, widened(emit, bias)))
        bias = emit(ttir.SubtractOp(offset, emit(ttir.MultiplyOp(mean, scale))))
        return source.remade(emit, source.scaled_weight(emit, ttir.MultiplyOp, scale), bias)

    def per_channel(self, op: Binary, emit: Emitter) -> SSAValue | None:
        kind, operands = type(op), Term.root(op).operands(type(op))
        for position in (0, 1) if kind in (ttir.AddOp, ttir.MultiplyOp) else (0,):
            image, other = op.operands[position], operands[1 - position]
            varying = [i for i, run in enumerate(other.broadcast) if not run.repeats]
            if len(varying) != 1 or shape_of(image) != op.spec.shape:
                continue
            stride = math.prod(run.size for run in other.broadcast[varying[0] + 1 :])
            if (source := _source(image, count(other.broadcast), stride)) is None:
                continue
            if kind in (ttir.AddOp, ttir.SubtractOp):
                return _shifted(source, kind, other, emit)
            if not self._can_scale(source, other.value):
                continue
            if kind is ttir.MultiplyOp or _elements(other.value).all():
                scale, bias = _per_channel(source, other, emit), source.bias(emit)
                weight = source.scaled_weight(emit, kind, scale)
                return source.remade(emit, weight, bias and emit(kind(bias, scale)))
        return None


def _per_channel(source: _Source, term: Term, emit: Emitter) -> SSAValue:
    return _vector(emit, cast(emit, term.value, source.conv.spec.dtype))


def _shifted(source: _Source, kind: type[Binary], by: Term, emit: Emitter) -> SSAValue:
    shift = _per_channel(source, by, emit)
    if (bias := source.bias(emit)) is not None:
        shift = emit(kind(bias, shift))
    elif kind is ttir.SubtractOp:
        shift = emit(ttir.NegOp(shift))
    return source.remade(emit, source.conv.weight, shift)


def rules(profile: Profile) -> Rules:
    folder = _Folder()
    kinds = (ttir.AddOp, ttir.SubtractOp, ttir.MultiplyOp, ttir.DivOp)
    return {
        ttir.BatchNormInferenceOp: [profile.where_wanted(Fused.CONVOLUTION, folder.batch_norm)],
        **{kind: [profile.where_wanted(Fused.CONVOLUTION, folder.per_channel)] for kind in kinds},
    }
