"""Elementwise formulas."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tcomp.checker.reference.rule import Rule, Rules, each, quotient
from tcomp.core.dtypes import Array, convert
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.elementwise import Bitcast, ClampScalar
from tcomp.dialects.ops.unary import LeakyRelu
from tcomp.ir.attributes import plain


def _exactly(function: Callable[[int, int], int], a: Array, b: Array) -> Array:
    """In Python's integers, which never overflow, and then wrapped."""
    wrapped = np.frompyfunc(lambda x, y: function(int(x), int(y)) % 2**64, 2, 1)(a, b)
    return np.asarray(wrapped, np.uint64).astype(a.dtype)


def _power(x: int, y: int) -> int:
    return pow(x, abs(y), 2**64) if y >= 0 or abs(x) == 1 else 0


def _remainder(x: int, y: int) -> int:
    return x - y * quotient(x, y)


def _shift(shift: Callable[[int, int], int], signed: bool) -> Callable[[Array, Array], Array]:
    def formula(a: Array, b: Array) -> Array:
        bits = 8 * a.itemsize
        return _exactly(
            lambda x, n: shift(x if signed else x % 2**bits, n if 0 <= n < bits else bits), a, b
        )

    return formula


def _sigmoid(x: Array) -> Any:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


FORMULAS: dict[type, Callable[..., Any]] = {
    ttir.AbsOp: abs,
    ttir.NegOp: operator.neg,
    ttir.SignOp: np.sign,
    ttir.FloorOp: np.floor,
    ttir.CeilOp: np.ceil,
    ttir.ReluOp: lambda x: np.where(x < 0, 0, x),
    ttir.ExpOp: np.exp,
    ttir.Expm1Op: np.expm1,
    ttir.LogOp: np.log,
    ttir.Log1pOp: np.log1p,
    ttir.SqrtOp: np.sqrt,
    ttir.RsqrtOp: lambda x: 1 / np.sqrt(x),
    ttir.ReciprocalOp: lambda x: 1 / x,
    ttir.SinOp: np.sin,
    ttir.CosOp: np.cos,
    ttir.TanOp: np.tan,
    ttir.TanhOp: np.tanh,
    ttir.ErfOp: each(math.erf),
    ttir.SigmoidOp: _sigmoid,
    ttir.SiluOp: lambda x: x * _sigmoid(x),
    ttir.GeluOp: lambda x: x * each(math.erfc)(-x / math.sqrt(2)) / 2,
    ttir.GeluTanhOp: lambda x: x * _sigmoid(2 * math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x**2)),
    ttir.AsinOp: np.arcsin,
    ttir.AcosOp: np.arccos,
    ttir.AtanOp: np.arctan,
    ttir.AsinhOp: np.arcsinh,
    ttir.CbrtOp: np.cbrt,
    ttir.ErfcOp: each(math.erfc),
    ttir.Exp2Op: np.exp2,
    ttir.TruncOp: np.trunc,
    ttir.FracOp: lambda x: x - np.trunc(x),
    ttir.SquareOp: lambda x: x * x,
    ttir.Relu6Op: lambda x: np.where(x < 0, 0, np.where(x > 6, 6, x)),
    ttir.HardsigmoidOp: lambda x: np.clip((x + 3) / 6, 0, 1),
    ttir.MishOp: lambda x: x * np.tanh(np.logaddexp(0, x)),
    ttir.SoftsignOp: lambda x: x / (1 + abs(x)),
    ttir.SignbitOp: np.signbit,
    ttir.LogicalNotOp: lambda x: x == 0,
    ttir.IsFiniteOp: np.isfinite,
    ttir.AddOp: operator.add,
    ttir.SubtractOp: operator.sub,
    ttir.MultiplyOp: operator.mul,
    ttir.DivOp: lambda a, b: a / b if a.dtype.kind == "f" else _exactly(quotient, a, b),
    ttir.PowOp: lambda a, b: np.power(a, b) if a.dtype.kind == "f" else _exactly(_power, a, b),
    ttir.RemainderOp: lambda a, b: (
        np.fmod(a, b) if a.dtype.kind == "f" else _exactly(_remainder, a, b)
    ),
    ttnn.RemainderOp: lambda a, b: (
        a % b if a.dtype.kind == "f" else _exactly(lambda x, y: x % y if y else x, a, b)
    ),
    ttir.Atan2Op: np.arctan2,
    ttir.BitwiseNotOp: operator.invert,
    ttir.BitwiseAndOp: operator.and_,
    ttir.BitwiseOrOp: operator.or_,
    ttir.BitwiseXorOp: operator.xor,
    ttir.LogicalLeftShiftOp: _shift(operator.lshift, signed=False),
    ttir.LogicalRightShiftOp: _shift(operator.rshift, signed=False),
    ttir.RightShiftOp: _shift(operator.rshift, signed=True),
    ttir.ClampTensorOp: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    ttir.MaximumOp: np.maximum,
    ttir.MinimumOp: np.minimum,
    ttir.EqualOp: operator.eq,
    ttir.NotEqualOp: operator.ne,
    ttir.LessThanOp: operator.lt,
    ttir.LessEqualOp: operator.le,
    ttir.GreaterThanOp: operator.gt,
    ttir.GreaterEqualOp: operator.ge,
    ttir.LogicalAndOp: lambda a, b: (a != 0) & (b != 0),
    ttir.LogicalOrOp: lambda a, b: (a != 0) | (b != 0),
    ttir.LogicalXorOp: lambda a, b: (a != 0) != (b != 0),
    ttir.WhereOp: lambda condition, a, b: np.where(condition != 0, a, b),
    ttir.TypecastOp: lambda x: x,
    ttnn.ToTensorSpecOp: lambda x: x,
}


def _ignoring_op(formula: Callable[..., Any]) -> Rule:
    return lambda _, *operands: formula(*operands)


rules = Rules({op: _ignoring_op(formula) for op, formula in FORMULAS.items()})


@rules.of(ttir.LeakyReluOp)
def leaky_relu(op: LeakyRelu, x: Array) -> Array:
    return np.where(x < 0, plain(op.parameter) * x, x)


@rules.of(ttir.SeluOp)
def selu(op: ttir.SeluOp, x: Array) -> Any:
    return plain(op.scale) * np.where(x > 0, x, plain(op.alpha) * np.expm1(x))


@rules.of(ttir.ClampScalarOp)
def clamp_scalar(op: ClampScalar, x: Array) -> Any:
    return FORMULAS[ttir.ClampTensorOp](x, *(bound.astype(x.dtype) for bound in op.bounds()))


@rules.of(ttir.BitcastConvertOp)
def bitcast(op: Bitcast, x: Array) -> Array:
    return convert(x, op.operand_dtype()).view(op.spec.dtype.numpy)
