"""Elementwise ops, each as a formula on scalars."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import AnyFloat, bf16, f16, f32, i1
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Axes, Scalars
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.transforms.linalg.building import Formula, empty, generic


def aligned(operand: Shape, result: Shape) -> Axes:
    """How numpy broadcasts.

    >>> aligned((1, 5), (2, 3, 5))
    (None, 2)
    """
    first = len(result) - len(operand)
    return tuple(loop if n == result[loop] else None for loop, n in enumerate(operand, first))


def pointwise(
    emit: Emitter, operands: Sequence[SSAValue], shape: Shape, element: Attribute, formula: Formula
) -> SSAValue:
    """A generic on operands that broadcast to `shape`. A splat becomes a constant in its body."""
    splats = {
        value: op.value.data.stored
        for value in operands
        if isinstance(op := value.owner, ttir.ConstantOp) and op.value.data.is_splat
    }
    tensors = [value for value in dict.fromkeys(operands) if value not in splats]

    def body(s: Scalars, *elements: SSAValue) -> SSAValue:
        known = dict(zip(tensors, elements, strict=False))
        known |= {v: s.constant(number, linalg.element_of(v)) for v, number in splats.items()}
        return formula(s, *map(known.__getitem__, operands))

    inputs = [(value, aligned(shape_of(value), shape)) for value in tensors]
    output = empty(emit, shape, element), aligned(shape, shape)
    return generic(emit, len(shape), inputs, output, body)


def wide(element: Attribute) -> Attribute:
    return f32 if element in (bf16, f16) else element


def _widened(formula: Formula) -> Formula:
    """For a formula of several steps, which must round only once."""
    return lambda s, x: s.cast(formula(s, s.cast(x, wide(x.type))), x.type)


def _op(name: str, for_integers: str | None = None) -> Formula:
    return lambda s, *operands: s.by_type(name, for_integers or name, *operands)


def extremum(which: str) -> Formula:
    """`which` is max or min. True is the greater truth value, but as a signed bit it is -1."""

    def formula(s: Scalars, a: SSAValue, b: SSAValue) -> SSAValue:
        sign = "u" if a.type == i1 else "s"
        return s.by_type(f"arith.{which}imumf", f"arith.{which}{sign}i", a, b)

    return formula


def _relation(how: str) -> Formula:
    def formula(s: Scalars, a: SSAValue, b: SSAValue) -> SSAValue:
        sign = "" if how in ("eq", "ne") else "u" if a.type == i1 else "s"
        return s.compare("une" if how == "ne" else f"o{how}", sign + how, a, b)

    return formula


def _with(number: float, formula: Formula) -> Formula:
    return lambda s, x: formula(s, x, s.constant(number, x.type))


def _truth(s: Scalars, x: SSAValue) -> SSAValue:
    return x if x.type == i1 else _with(0, _relation("ne"))(s, x)


def _logical(name: str) -> Formula:
    return lambda s, a, b: s(name, _truth(s, a), _truth(s, b))


def _negate(s: Scalars, x: SSAValue) -> SSAValue:
    if isinstance(x.type, AnyFloat):
        return s("arith.negf", x)
    return s("arith.subi", s.constant(0, x.type), x)


def _sign(s: Scalars, x: SSAValue) -> SSAValue:
    below = s("arith.select", _with(0, _relation("lt"))(s, x), s.constant(-1, x.type), x)
    return s("arith.select", _with(0, _relation("gt"))(s, x), s.constant(1, x.type), below)


def _reciprocal(s: Scalars, x: SSAValue) -> SSAValue:
    return s("arith.divf", s.constant(1, x.type), x)


def _sigmoid(s: Scalars, x: SSAValue) -> SSAValue:
    return _reciprocal(s, s("arith.addf", s.constant(1, x.type), s("math.exp", _negate(s, x))))


def _gelu(s: Scalars, x: SSAValue) -> SSAValue:
    # With erfc, since 1 + erf cancels where x is negative.
    tail = s("math.erfc", s("arith.mulf", x, s.constant(-math.sqrt(0.5), x.type)))
    return s("arith.mulf", x, s("arith.mulf", tail, s.constant(0.5, x.type)))


def _gelu_tanh(s: Scalars, x: SSAValue) -> SSAValue:
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
    cubic = multiply(s, x, _with(1, add)(s, _with(0.044715, multiply)(s, multiply(s, x, x))))
    return multiply(s, x, _sigmoid(s, _with(math.sqrt(8 / math.pi), multiply)(s, cubic)))


def _is_finite(s: Scalars, x: SSAValue) -> SSAValue:
    if not isinstance(x.type, AnyFloat):
        return s.constant(True, i1)
    return _with(math.inf, _relation("lt"))(s, s("math.absf", x))


def _clamp(s: Scalars, x: SSAValue, low: SSAValue, high: SSAValue) -> SSAValue:
    return extremum("min")(s, extremum("max")(s, x, low), high)


def _between(low: Any, high: Any) -> Formula:
    return lambda s, x: _clamp(s, x, s.constant(low, x.type), s.constant(high, x.type))


def _hardsigmoid(s: Scalars, x: SSAValue) -> SSAValue:
    return _between(0, 1)(s, _with(6, _op("arith.divf"))(s, _with(3, add)(s, x)))


def _mish(s: Scalars, x: SSAValue) -> SSAValue:
    return multiply(s, x, s("math.tanh", s("math.log1p", s("math.exp", x))))


def _softsign(s: Scalars, x: SSAValue) -> SSAValue:
    return s("arith.divf", x, _with(1, add)(s, s("math.absf", x)))


def _below_zero(formula: Formula) -> Formula:
    """`formula` for what is negative, and the rest as it is."""
    return lambda s, x: s("arith.select", _with(0, _relation("lt"))(s, x), formula(s, x), x)


add = _op("arith.addf", "arith.addi")
multiply = _op("arith.mulf", "arith.muli")

_FORMULAS: dict[type[Operation], Formula] = {
    ttir.AbsOp: _op("math.absf", "math.absi"),
    ttir.NegOp: _negate,
    ttir.SignOp: _sign,
    ttir.ReluOp: _with(0, extremum("max")),
    ttir.ReciprocalOp: _reciprocal,
    ttir.SigmoidOp: _widened(_sigmoid),
    ttir.SiluOp: _widened(lambda s, x: s("arith.mulf", x, _sigmoid(s, x))),
    ttir.GeluOp: _widened(_gelu),
    ttir.GeluTanhOp: _widened(_gelu_tanh),
    ttir.Relu6Op: _between(0, 6),
    ttir.HardsigmoidOp: _widened(_hardsigmoid),
    ttir.MishOp: _widened(_mish),
    ttir.SoftsignOp: _widened(_softsign),
    ttir.SquareOp: lambda s, x: multiply(s, x, x),
    ttir.RemainderOp: _op("arith.remf", "arith.remsi"),
    ttir.ClampTensorOp: _clamp,
    ttir.BitwiseNotOp: _with(-1, _op("arith.xori")),
    ttir.BitwiseAndOp: _op("arith.andi"),
    ttir.BitwiseOrOp: _op("arith.ori"),
    ttir.BitwiseXorOp: _op("arith.xori"),
    ttir.LogicalNotOp: _with(0, _relation("eq")),
    ttir.IsFiniteOp: _is_finite,
    ttir.AddOp: add,
    ttir.SubtractOp: _op("arith.subf", "arith.subi"),
    ttir.MultiplyOp: multiply,
    ttir.DivOp: _op("arith.divf", "arith.divsi"),
    ttir.MaximumOp: extremum("max"),
    ttir.MinimumOp: extremum("min"),
    ttir.EqualOp: _relation("eq"),
    ttir.NotEqualOp: _relation("ne"),
    ttir.LessThanOp: _relation("lt"),
    ttir.LessEqualOp: _relation("le"),
    ttir.GreaterThanOp: _relation("gt"),
    ttir.GreaterEqualOp: _relation("ge"),
    ttir.LogicalAndOp: _logical("arith.andi"),
    ttir.LogicalOrOp: _logical("arith.ori"),
    ttir.LogicalXorOp: _logical("arith.xori"),
    ttir.WhereOp: lambda s, condition, a, b: s("arith.select", _truth(s, condition), a, b),
}

_ON_FLOATS: dict[type[Operation], str] = {
    ttir.FloorOp: "math.floor",
    ttir.CeilOp: "math.ceil",
    ttir.ExpOp: "math.exp",
    ttir.Expm1Op: "math.expm1",
    ttir.LogOp: "math.log",
    ttir.Log1pOp: "math.log1p",
    ttir.SqrtOp: "math.sqrt",
    ttir.RsqrtOp: "math.rsqrt",
    ttir.SinOp: "math.sin",
    ttir.CosOp: "math.cos",
    ttir.TanOp: "math.tan",
    ttir.TanhOp: "math.tanh",
    ttir.ErfOp: "math.erf",
    ttir.PowOp: "math.powf",
    ttir.AsinOp: "math.asin",
    ttir.AcosOp: "math.acos",
    ttir.AtanOp: "math.atan",
    ttir.Atan2Op: "math.atan2",
    ttir.AsinhOp: "math.asinh",
    ttir.CbrtOp: "math.cbrt",
    ttir.ErfcOp: "math.erfc",
    ttir.Exp2Op: "math.exp2",
    ttir.TruncOp: "math.trunc",
}


def apply(formula: Formula, op: TensorOp, emit: Emitter) -> SSAValue:
    return pointwise(emit, op.operands, op.spec.shape, linalg.element_of(op.result), formula)


def _on_floats(op: TensorOp, emit: Emitter) -> SSAValue | None:
    return apply(_op(_ON_FLOATS[type(op)]), op, emit) if op.spec.dtype.is_float else None


def _typecast(op: ttir.TypecastOp, emit: Emitter) -> SSAValue:
    to = linalg.element_of(op.result)
    return apply(_truth if to == i1 else lambda s, x: s.cast(x, to, x.type == i1), op, emit)


def _leaky_relu(op: ttir.LeakyReluOp, emit: Emitter) -> SSAValue:
    return apply(_widened(_below_zero(_with(plain(op.parameter), multiply))), op, emit)


def _selu(op: ttir.SeluOp, emit: Emitter) -> SSAValue:
    alpha, scale = (_with(plain(factor), multiply) for factor in (op.alpha, op.scale))
    elu = _below_zero(lambda s, x: alpha(s, s("math.expm1", x)))
    return apply(_widened(lambda s, x: scale(s, elu(s, x))), op, emit)


def _bitcast(op: TensorOp, emit: Emitter) -> SSAValue:
    return apply(lambda s, x: s("arith.bitcast", x, to=linalg.element_of(op.result)), op, emit)


RULES: dict[type[Operation], Rule] = {
    **{op: partial(apply, formula) for op, formula in _FORMULAS.items()},
    **dict.fromkeys(_ON_FLOATS, _on_floats),
    ttir.TypecastOp: _typecast,
    ttir.BitcastConvertOp: _bitcast,
    ttir.LeakyReluOp: _leaky_relu,
    ttir.SeluOp: _selu,
    ttir.ClampScalarOp: lambda op, emit: apply(_between(*op.bounds()), op, emit),
}
