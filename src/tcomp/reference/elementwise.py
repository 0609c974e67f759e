"""Elementwise formulas."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tcomp.dialects import ttir, ttnn
from tcomp.dtypes import Array
from tcomp.reference.rule import Rule, Rules


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _exactly(function: Callable[[int, int], int], a: Array, b: Array) -> Array:
    """In Python's integers, which never overflow, and then wrapped."""
    wrapped = np.frompyfunc(lambda x, y: function(int(x), int(y)) % 2**64, 2, 1)(a, b)
    return np.asarray(wrapped, np.uint64).astype(a.dtype)


def _quotient(x: int, y: int) -> int:
    return -1 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def _power(x: int, y: int) -> int:
    return pow(x, abs(y), 2**64) if y >= 0 or abs(x) == 1 else 0


def _sigmoid(x: Array) -> Any:
    return np.exp(-np.logaddexp(0, -x))


_FORMULAS: dict[type, Callable[..., Any]] = {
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
    ttir.ErfOp: lambda x: _each(math.erf, x),
    ttir.SigmoidOp: _sigmoid,
    ttir.SiluOp: lambda x: x * _sigmoid(x),
    ttir.GeluOp: lambda x: x * _each(math.erfc, -x / math.sqrt(2)) / 2,
    ttir.LogicalNotOp: lambda x: x == 0,
    ttir.IsFiniteOp: np.isfinite,
    ttir.AddOp: operator.add,
    ttir.SubtractOp: operator.sub,
    ttir.MultiplyOp: operator.mul,
    ttir.DivOp: lambda a, b: a / b if a.dtype.kind == "f" else _exactly(_quotient, a, b),
    ttir.PowOp: lambda a, b: np.power(a, b) if a.dtype.kind == "f" else _exactly(_power, a, b),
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


rules = Rules({op: _ignoring_op(formula) for op, formula in _FORMULAS.items()})
