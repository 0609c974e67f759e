"""Batch normalization is spelt out in TTIR. Linear algebra and random bits go to the host."""

from functools import partial

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import convert
from tcomp.dialects import host, stablehlo, ttir
from tcomp.dialects.ops.base import resized
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import reshaped, splat
from tcomp.transforms.stablehlo.elementwise import applied
from tcomp.transforms.stablehlo.hosting import on_host


class _PerFeature:
    """Arithmetic on a batch norm's operand, with statistics shaped to broadcast over it."""

    def __init__(self, op: stablehlo.BatchNorm, emit: Emitter) -> None:
        self._op, self._emit = op, emit
        self._whole, self._each = op.types()
        self._axis = plain(op.feature_index)
        self._others = [axis for axis in range(self._whole.rank) if axis != self._axis]
        self.apply = partial(applied, emit)

    def broadcast(self, statistic: SSAValue) -> SSAValue:
        shape = resized((1,) * self._whole.rank, self._axis, self._each.size)
        return reshaped(self._emit, statistic, shape)

    def mean(self, x: SSAValue) -> SSAValue:
        return self._emit(ttir.MeanOp(x, self._others, False)) if self._others else x

    def sum(self, x: SSAValue) -> SSAValue:
        return self._emit(ttir.SumOp(x, self._others, False)) if self._others else x

    def centred(self, x: SSAValue, mean: SSAValue) -> SSAValue:
        return self.apply("subtract", x, self.broadcast(mean))

    def scaled(self, x: SSAValue, factor: SSAValue) -> SSAValue:
        return self.apply("multiply", x, self.broadcast(factor))

    def inverse_deviation(self, variance: SSAValue) -> SSAValue:
        epsilon = convert(plain(self._op.epsilon), spec_of(variance).dtype)
        return self.apply("rsqrt", self.apply("add", variance, splat(self._emit, epsilon, ())))


def _normalized(op: stablehlo.BatchNorm, emit: Emitter, *statistics: SSAValue) -> SSAValue:
    x, scale, offset, mean, variance = (*op.operands, *statistics)
    epsilon, axis = plain(op.epsilon), plain(op.feature_index)
    return emit(ttir.BatchNormInferenceOp(x, scale, offset, mean, variance, epsilon, axis))


def _training(op: stablehlo.BatchNormTrainingOp, emit: Emitter) -> list[SSAValue]:
    each = _PerFeature(op, emit)
    mean = each.mean(op.operand)
    variance = each.mean(each.apply("square", each.centred(op.operand, mean)))
    return [_normalized(op, emit, mean, variance), mean, variance]


def _grad(op: stablehlo.BatchNormGradOp, emit: Emitter) -> list[SSAValue]:
    """With n the normalized operand: `(g - mean(g) - n * mean(g * n)) * scale / deviation`."""
    each, g = _PerFeature(op, emit), op.grad_output
    inverse = each.inverse_deviation(op.variance)
    normal = each.scaled(each.centred(op.operand, op.mean), inverse)
    weighted = each.apply("multiply", g, normal)
    along = each.scaled(normal, each.mean(weighted))
    rest = each.apply("subtract", each.centred(g, each.mean(g)), along)
    factor = each.apply("multiply", op.scale, inverse)
    return [each.scaled(rest, factor), each.sum(weighted), each.sum(g)]


RULES: dict[type[Operation], Rule] = {
    stablehlo.BatchNormInferenceOp: _normalized,
    stablehlo.BatchNormTrainingOp: _training,
    stablehlo.BatchNormGradOp: _grad,
    stablehlo.CholeskyOp: partial(on_host, host.CholeskyOp),
    stablehlo.TriangularSolveOp: partial(on_host, host.TriangularSolveOp),
    stablehlo.RngBitGeneratorOp: partial(on_host, host.RngBitGeneratorOp),
}
