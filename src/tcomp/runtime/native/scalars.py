"""The functions of `tcomp.scalar` on vectors. Each gives what numpy's kernel for it would."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from tcomp.core.dtypes import DType
from tcomp.runtime.native import elementary, exact, floats, trigonometry
from tcomp.runtime.native.ir import Builder, Vector, element_type
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Accuracy, Definition, Function
from tcomp.scalar.tracing import Tracer

Build = Callable[..., Vector]
Attributes = tuple[tuple[str, float], ...]


class Unsupported(NotImplementedError):
    """There is no generated code for this, so numpy's kernel runs."""


def _op(name: str, dtype: DType | None = None) -> Build:
    return lambda a, b: a.op(name, b, dtype)


def _call(intrinsic: str, *flags: str) -> Build:
    return lambda x, *others: x.call(intrinsic, *others, *flags)


def _comparisons(
    instruction: str, equality: str, order: str, inequality: str
) -> dict[Function, Build]:
    predicates = {m.eq: f"{equality}eq", m.ne: inequality}
    predicates |= {each: order + each.name for each in (m.lt, m.le, m.gt, m.ge)}
    return {key: _op(f"{instruction} {name}", DType.BOOL) for key, name in predicates.items()}


def _extremum(beats: str, a: Vector, b: Vector) -> Vector:
    """A NaN wins, and of two zeros the second, as in numpy. Against a number, that is cheap."""
    wins = b.op(f"fcmp {beats}{'t' if b.number else 'e'}", a, DType.BOOL)
    if b.number is None or math.isnan(b.number):
        wins = wins.op("or", b.op("fcmp uno", b, DType.BOOL))
    return wins.where(b, a)


def _shift(name: str, a: Vector, b: Vector) -> Vector:
    """By too much or by a negative amount, every bit moves out."""
    if name == "ashr":
        return a.op(name, b.call("umin", b.like(a.dtype.bits - 1)))
    return _select(b.op("icmp ult", a.dtype.bits, DType.BOOL), a.op(name, b), a.like(0))


def _select(condition: Vector, a: Vector, b: Vector) -> Vector:
    """LLVM 22's NVPTX back end aborts on a choice of 1 or 0 in four bytes, so bytes are widened."""
    if a.dtype.bits != 8:
        return condition.where(a, b)
    return converted(condition.where(converted(a, DType.I32), converted(b, DType.I32)), a.dtype)


def _quotient(a: Vector, b: Vector) -> Vector:
    """A division of bytes by a constant may become such a choice."""
    x, y = (converted(each, DType.I32) if a.dtype.bits == 8 else each for each in (a, b))
    return converted(x.op("sdiv" if a.dtype.is_signed else "udiv", y), a.dtype)


def _copysign(x: Vector, sign: Vector) -> Vector:
    """On the intrinsic with one lane, LLVM 22's AMDGPU back end aborts."""
    top = 1 << x.dtype.bits - 1
    return _from_bits(_as_bits(x).op("and", top - 1).op("or", _as_bits(sign).op("and", top)))


def _as_bits(x: Vector) -> Vector:
    return x.cast("bitcast", DType.of(f"i{x.dtype.bits}"))


def _from_bits(x: Vector) -> Vector:
    """Of 16 bits, an f16."""
    value = x.cast("bitcast", DType.of(f"f{x.dtype.bits}"))
    return value.cast("fpext", DType.F32) if value.dtype is DType.F16 else value


_ON_FLOATS: Mapping[Function, Build] = {
    m.add: _op("fadd"),
    m.subtract: _op("fsub"),
    m.multiply: _op("fmul"),
    m.divide: _op("fdiv"),
    formulas.negate: lambda x: x.new(f"fneg {x}"),
    m.maximum: partial(_extremum, "og"),
    m.minimum: partial(_extremum, "ol"),
    m.abs: _call("fabs"),
    m.round_nearest_even: _call("roundeven"),
    **{each: _call(each.name) for each in (m.sqrt, m.floor, m.ceil, formulas.trunc)},
    m.copysign: _copysign,
    **_comparisons("fcmp", "o", "o", "une"),
    m.fma: _call("fma"),
    floats.as_bits: _as_bits,
    floats.as_f16_bits: lambda x: x.cast("fptrunc", DType.F16).cast("bitcast", DType.I16),
}
_ON_BOOLS: Mapping[Function, Build] = {
    **{each: _op(each.name) for each in (m.and_, m.or_, m.xor)},
    m.maximum: _call("umax"),
    m.minimum: _call("umin"),
    **_comparisons("icmp", "", "u", "ne"),
}
_ON_UNSIGNED: Mapping[Function, Build] = {
    **_ON_BOOLS,
    m.add: _op("add"),
    m.subtract: _op("sub"),
    m.multiply: _op("mul"),
    exact.quotient: _quotient,
    floats.from_bits: _from_bits,
    m.shift_left: partial(_shift, "shl"),
    m.shift_right_logical: partial(_shift, "lshr"),
    m.shift_right_arithmetic: partial(_shift, "ashr"),
}
_ON_SIGNED: Mapping[Function, Build] = {
    **_ON_UNSIGNED,
    m.maximum: _call("smax"),
    m.minimum: _call("smin"),
    m.abs: _call("abs", "i1 false"),
    **_comparisons("icmp", "", "s", "ne"),
}


def _instructions(dtype: DType) -> Mapping[Function, Build]:
    if dtype.is_float:
        return _ON_FLOATS
    return _ON_BOOLS if dtype is DType.BOOL else _ON_SIGNED if dtype.is_signed else _ON_UNSIGNED


_CASTS = {function: dtype for dtype, function in floats.CASTS.items()}
_FLOAT_FORMULAS = elementary.FORMULAS | trigonometry.FORMULAS | exact.ON_FLOATS

_CHEAP = {m.round_nearest_afz, m.maximum_number, m.minimum_number, m.divide, m.ceil_divide}
_ON_CPU = {
    **dict.fromkeys(DType, _CHEAP | {m.remainder}),
    DType.F32: {*_CHEAP, m.remainder, *elementary.COMMON},
    DType.F64: _CHEAP,
}
"""The formulas that are faster there than numpy's kernels, and about as close."""


def _formulas(dtype: DType) -> Mapping[Function, Definition]:
    return _FLOAT_FORMULAS if dtype.is_float else {} if dtype is DType.BOOL else exact.ON_INTEGERS


class _Vectors(Tracer[Vector]):
    def dtype(self, value: Vector) -> DType:
        return value.dtype

    def typed_as(self, like: Vector, given: Any) -> Vector:
        if isinstance(given, Vector):
            return converted(given, like.dtype)
        if not (like.dtype.is_float or float(given).is_integer()):
            raise Unsupported
        return like.like(given)

    def builder(self, function: Function, dtype: DType) -> Build | None:
        if function is m.select:
            return _select
        if function in _CASTS:
            return partial(converted, dtype=_CASTS[function])
        if definition := _formulas(dtype).get(function):
            return partial(self.trace, definition)
        if function in (instructions := _instructions(dtype)):
            return instructions[function]
        if function.numpy and function.accuracy is Accuracy.APPROXIMATE:
            raise Unsupported  # If it has a formula, numpy's function is closer than that.
        return None


class _OnCpu(_Vectors):
    """There numpy has the C library, and often vector code, for the rarer functions."""

    def builder(self, function: Function, dtype: DType) -> Build | None:
        if function in _formulas(dtype) and function not in _ON_CPU[dtype]:
            raise Unsupported
        return super().builder(function, dtype)


def applied(function: Function, *operands: Vector, attributes: Attributes = ()) -> Vector:
    return _Vectors().trace(function, *operands, **dict(attributes))


class Outline(NamedTuple):
    dtype: DType
    instructions: int


@lru_cache(4096)
def outline(function: Function, dtypes: tuple[DType, ...], attributes: Attributes) -> Outline:
    """Of what `applied` would write. It raises `NotImplementedError` if that would."""
    fn = Builder()
    value = applied(function, *(fn.constant(0, t, 1) for t in dtypes), attributes=attributes)
    return Outline(value.dtype, len(fn.lines))


@lru_cache(4096)
def suits_cpu(function: Function, dtypes: tuple[DType, ...], attributes: Attributes = ()) -> bool:
    """Whether its generated code is as fast on a CPU as numpy's kernel, and as close."""
    if function is m.convert:
        return True
    fn = Builder()
    try:
        _OnCpu().trace(function, *(fn.constant(0, t, 1) for t in dtypes), **dict(attributes))
    except NotImplementedError:
        return False
    return True


def converted(x: Vector, dtype: DType) -> Vector:
    """As `stored_as`: bf16 and f16 are rounded, and stay f32."""
    source, sign = x.dtype, "s" if x.dtype.is_signed else "u"
    if source is dtype:
        return x
    if dtype is DType.BOOL:
        return x.op("fcmp une" if source.is_float else "icmp ne", 0, dtype)
    if dtype is DType.F16:
        return _rounded_to_odd(x).cast("fptrunc", dtype).cast("fpext", DType.F32)
    if dtype is DType.BF16:
        return _rounded_to_bf16(_rounded_to_odd(x))
    if source.is_float and dtype.is_float:
        return x.cast("fpext" if dtype.bits > source.bits else "fptrunc", dtype)
    if dtype.is_float:
        return x.cast(f"{sign}itofp", dtype)
    if source.is_float:
        saturating = f"@llvm.fpto{'s' if dtype.is_signed else 'u'}i.sat"
        return x.new(f"call <{x.width} x {element_type(dtype)}> {saturating}({x})", dtype)
    if dtype.bits > source.bits:
        return x.cast("sext" if source.is_signed else "zext", dtype)
    return x.cast("trunc" if dtype.bits < source.bits else "bitcast", dtype)


def _rounded_to_odd(x: Vector) -> Vector:
    """An f32 whose last bit is set if any was lost, so that rounding it is as rounding `x`."""
    if DType.F32.holds(x.dtype):
        return converted(x, DType.F32)
    if not DType.F64.holds(x.dtype):
        lost = x.op("and", 0x7FF).op("add", 0x7FF)
        is_long = converted(x, DType.F64).call("fabs").op("fcmp oge", 2.0**53, DType.BOOL)
        x = is_long.where(x.op("or", lost).op("and", ~0x7FF), x)
    nearest = converted(x := converted(x, DType.F64), DType.F32)
    size, given = converted(nearest, DType.F64).call("fabs"), x.call("fabs")
    grew, differs = (
        size.op(f"fcmp {how}", given, DType.BOOL).cast("zext", DType.I32) for how in ("ogt", "one")
    )
    return (
        nearest.cast("bitcast", DType.I32)
        .op("sub", grew)
        .op("or", differs)
        .cast("bitcast", DType.F32)
    )


def _rounded_to_bf16(x: Vector) -> Vector:
    bits = x.cast("bitcast", DType.I32)
    nearest = bits.op("add", 0x7FFF).op("add", bits.op("lshr", 16).op("and", 1))  # Ties go to even.
    kept = x.op("fcmp uno", x, DType.BOOL).where(bits.op("or", 0x400000), nearest)
    return kept.op("and", 0xFFFF0000).cast("bitcast", DType.F32)
