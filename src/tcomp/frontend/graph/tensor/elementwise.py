"""The elementwise methods of `Tensor`, and its operators."""

from collections.abc import Callable
from typing import Self

from numpy.typing import DTypeLike
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, promote
from tcomp.core.errors import Error
from tcomp.dialects import ttir
from tcomp.dialects.ops.elementwise import Binary, Unary
from tcomp.frontend.graph.builder import Handle, HandleT, Operand


def _unary(op: type[Unary]) -> Callable[[HandleT], HandleT]:
    def method(self: HandleT) -> HandleT:
        return self._apply(op)

    return method


def _binary(op: type[Binary], *, reflected: bool = False) -> Callable[[HandleT, Operand], HandleT]:
    def method(self: HandleT, other: Operand) -> HandleT:
        operands = (other, self) if reflected else (self, other)
        return self._graph._add(lambda: op(*self._graph._values(*operands)))

    return method


def _fits_attribute(bound: Operand, dtype: DType) -> bool:
    """Whether `bound` is a number that an f32 or an i32 holds as well as `dtype` would."""
    if type(bound) is int:
        return abs(bound) <= 2**24
    return type(bound) is float and dtype.is_float and dtype is not DType.F64


class Elementwise(Handle):
    abs = _unary(ttir.AbsOp)
    neg = _unary(ttir.NegOp)
    sign = _unary(ttir.SignOp)
    floor = _unary(ttir.FloorOp)
    ceil = _unary(ttir.CeilOp)
    relu = _unary(ttir.ReluOp)
    exp = _unary(ttir.ExpOp)
    expm1 = _unary(ttir.Expm1Op)
    log = _unary(ttir.LogOp)
    log1p = _unary(ttir.Log1pOp)
    sqrt = _unary(ttir.SqrtOp)
    rsqrt = _unary(ttir.RsqrtOp)
    reciprocal = _unary(ttir.ReciprocalOp)
    sin = _unary(ttir.SinOp)
    cos = _unary(ttir.CosOp)
    tan = _unary(ttir.TanOp)
    tanh = _unary(ttir.TanhOp)
    erf = _unary(ttir.ErfOp)
    asin = _unary(ttir.AsinOp)
    acos = _unary(ttir.AcosOp)
    atan = _unary(ttir.AtanOp)
    asinh = _unary(ttir.AsinhOp)
    cbrt = _unary(ttir.CbrtOp)
    erfc = _unary(ttir.ErfcOp)
    exp2 = _unary(ttir.Exp2Op)
    trunc = _unary(ttir.TruncOp)
    frac = _unary(ttir.FracOp)
    square = _unary(ttir.SquareOp)
    sigmoid = _unary(ttir.SigmoidOp)
    silu = _unary(ttir.SiluOp)
    relu6 = _unary(ttir.Relu6Op)
    hardsigmoid = _unary(ttir.HardsigmoidOp)
    mish = _unary(ttir.MishOp)
    softsign = _unary(ttir.SoftsignOp)
    signbit = _unary(ttir.SignbitOp)
    bitwise_not = _unary(ttir.BitwiseNotOp)
    logical_not = _unary(ttir.LogicalNotOp)
    isfinite = _unary(ttir.IsFiniteOp)

    add = _binary(ttir.AddOp)
    subtract = _binary(ttir.SubtractOp)
    multiply = _binary(ttir.MultiplyOp)
    div = _binary(ttir.DivOp)
    pow = _binary(ttir.PowOp)
    remainder = _binary(ttir.RemainderOp)
    atan2 = _binary(ttir.Atan2Op)
    maximum = _binary(ttir.MaximumOp)
    minimum = _binary(ttir.MinimumOp)
    eq = _binary(ttir.EqualOp)
    ne = _binary(ttir.NotEqualOp)
    lt = _binary(ttir.LessThanOp)
    le = _binary(ttir.LessEqualOp)
    gt = _binary(ttir.GreaterThanOp)
    ge = _binary(ttir.GreaterEqualOp)
    logical_and = _binary(ttir.LogicalAndOp)
    logical_or = _binary(ttir.LogicalOrOp)
    logical_xor = _binary(ttir.LogicalXorOp)
    bitwise_and = _binary(ttir.BitwiseAndOp)
    bitwise_or = _binary(ttir.BitwiseOrOp)
    bitwise_xor = _binary(ttir.BitwiseXorOp)
    logical_left_shift = _binary(ttir.LogicalLeftShiftOp)
    logical_right_shift = _binary(ttir.LogicalRightShiftOp)
    right_shift = _binary(ttir.RightShiftOp)

    __abs__, __neg__, __invert__ = abs, neg, bitwise_not
    __add__, __radd__ = add, _binary(ttir.AddOp, reflected=True)
    __sub__, __rsub__ = subtract, _binary(ttir.SubtractOp, reflected=True)
    __mul__, __rmul__ = multiply, _binary(ttir.MultiplyOp, reflected=True)
    __pow__, __rpow__ = pow, _binary(ttir.PowOp, reflected=True)
    __lt__, __le__, __gt__, __ge__ = lt, le, gt, ge
    __eq__, __ne__ = eq, ne  # type: ignore[assignment]
    __hash__ = object.__hash__
    __and__ = __rand__ = _binary(ttir.BitwiseAndOp)
    __or__ = __ror__ = _binary(ttir.BitwiseOrOp)
    __xor__ = __rxor__ = _binary(ttir.BitwiseXorOp)
    __lshift__, __rlshift__ = logical_left_shift, _binary(ttir.LogicalLeftShiftOp, reflected=True)
    __rshift__, __rrshift__ = right_shift, _binary(ttir.RightShiftOp, reflected=True)

    def __truediv__(self, other: Operand) -> Self:
        """True division, as in Python; `div` truncates integers."""
        return self._as_float().div(other)

    def __rtruediv__(self, other: Operand) -> Self:
        return _binary(ttir.DivOp, reflected=True)(self._as_float(), other)

    def _as_float(self) -> Self:
        dtype = self._spec.dtype
        return self if dtype.is_float else self.typecast(promote(dtype, DType.F32))

    def typecast(self, dtype: DTypeLike) -> Self:
        return self._graph._add(lambda: ttir.TypecastOp(self._value, DType.of(dtype)))

    astype = typecast

    def bitcast_convert(self, dtype: DTypeLike) -> Self:
        """The same bits as another type, which must be as wide."""
        return self._graph._add(lambda: ttir.BitcastConvertOp(self._value, DType.of(dtype)))

    def round(self) -> Self:
        """To the nearest whole number, and from halfway to the even one."""
        if not self._spec.dtype.is_float:
            return self
        below = self.floor()
        is_odd = ((below * 0.5).floor() * 2).ne(below)
        return is_odd.where(self - below >= 0.5, self - below > 0.5).where(self.ceil(), below)

    def gelu(self, approximate: str = "none") -> Self:
        """With erf, or if `approximate` is `tanh`, with that."""

        def gelu(value: SSAValue) -> Operation:
            if approximate not in ("none", "tanh"):
                raise Error(f"approximate must be 'none' or 'tanh', got {approximate!r}")
            return ttir.GeluOp(value) if approximate == "none" else ttir.GeluTanhOp(value)

        return self._apply(gelu)

    def leaky_relu(self, slope: float = 0.01) -> Self:
        return self._apply(ttir.LeakyReluOp, slope)

    def selu(self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772) -> Self:
        return self._apply(ttir.SeluOp, scale, alpha)

    def clamp(self, min: Operand, max: Operand) -> Self:
        """For one bound alone, use `maximum` or `minimum`."""
        if min is None or max is None:
            raise Error("clamp takes both bounds; for one alone, use maximum or minimum")
        if _fits_attribute(min, self._spec.dtype) and _fits_attribute(max, self._spec.dtype):
            return self._apply(ttir.ClampScalarOp, min, max)
        return self._apply_with(ttir.ClampTensorOp, [min, max])

    def where(self, if_true: Operand, if_false: Operand) -> Self:
        """With this tensor as the condition."""
        return self._graph.where(self, if_true, if_false)
