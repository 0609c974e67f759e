"""arith and math, on scalars or on whole arrays of them."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.ir import Operation

from tcomp.checker.reference.rule import Rules, each
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import linalg

if TYPE_CHECKING:
    from tcomp.checker.reference.interpreter import Run

Formulas = dict[str, Callable[..., Any]]


def _quotient(a: Array, b: Array) -> Any:
    """Toward zero. As in XLA, dividing by zero gives all ones, and leaves all as the remainder."""
    floor = a // b
    return np.where(b == 0, ~np.zeros_like(a), floor + ((floor < 0) & (floor * b != a)))


def _remainder(a: Array, b: Array) -> Any:
    return a - _quotient(a, b) * b


def _ceiling(a: Array, b: Array) -> Any:
    return a // b + (a % b != 0)


_ROUNDING: Formulas = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": operator.truediv,
    "fma": lambda a, b, c: a * b + c,
    "powf": np.power,
    "fpowi": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": each(math.erf),
    "erfc": each(math.erfc),
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "sqrt", "cbrt")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "atan2")},
    **{name: getattr(np, name) for name in ("asinh", "acosh", "atanh")},
}
_EXACT: Formulas = {
    "negf": operator.neg,
    "absf": abs,
    "copysign": np.copysign,
    "remf": np.fmod,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "round": lambda x: np.copysign(np.floor(abs(x)) + (abs(x) % 1 >= 0.5), x),
    "extf": lambda x: x,
}
_SIGNED: Formulas = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "divsi": _quotient,
    "remsi": _remainder,
    "floordivsi": operator.floordiv,
    "ceildivsi": _ceiling,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "absi": abs,
    **dict.fromkeys(("extsi", "trunci", "index_cast", "sitofp"), lambda x: x),
}
_UNSIGNED: Formulas = {
    "shrui": operator.rshift,
    "divui": _quotient,
    "remui": _remainder,
    "ceildivui": _ceiling,
    "maxui": np.maximum,
    "minui": np.minimum,
    **dict.fromkeys(("extui", "uitofp"), lambda x: x),
}


def _signed(x: Array) -> Any:
    return -x.astype(np.int64) if x.dtype == bool else x.astype(np.int64)


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}").astype(np.uint64)


def _compare(how: str, a: Array, b: Array) -> Any:
    """`how` is a relation, after "o" if NaN makes it false, or "u" if true."""
    unordered = np.isnan(a) | np.isnan(b)
    if how in ("false", "true", "ord", "uno"):
        return np.where(unordered, how in ("true", "uno"), how in ("true", "ord"))
    return np.where(unordered, how[0] == "u", getattr(operator, how[1:])(a, b))


def evaluate(op: Operation, run: "Run", *operands: Any) -> Any:
    if isinstance(op, linalg.ConstantOp):
        return run.arithmetic.literal(op.array())
    name, dtype = op.name.partition(".")[2], linalg.scalar_dtype(op.results[0])
    types = list(map(linalg.scalar_dtype, op.operands))
    if name == "bitcast":
        return convert(operands[0], types[0]).view(dtype.numpy)
    xs = [convert(x, DType.F64 if t.is_float else t) for x, t in zip(operands, types, strict=True)]
    if name in _ROUNDING:
        return run.arithmetic.result(np.asarray(_ROUNDING[name](*xs)), dtype)
    if name in _EXACT:
        return _EXACT[name](*xs)
    match name:
        case "select":
            return np.where(*xs)
        case "truncf" | "fptosi":
            return run.arithmetic.converted(xs[0], dtype)
        case "fptoui":
            return convert(convert(xs[0], DType.U64), dtype)
        case "cmpf":
            return _compare(linalg.predicate_of(op), *xs)
        case "cmpi":
            how = linalg.predicate_of(op)
            return getattr(operator, how[-2:])(*map(_unsigned if how[0] == "u" else _signed, xs))
    formula, read = (_SIGNED[name], _signed) if name in _SIGNED else (_UNSIGNED[name], _unsigned)
    value = formula(*map(read, xs))
    return run.arithmetic.converted(value & 1 if dtype is DType.BOOL else value, dtype)


def _rule(op: Operation, run: "Run", *operands: Any) -> list[Any]:
    value = np.asarray(evaluate(op, run, *operands))
    return [value if value.ndim else value[()]]


rules = Rules(dict.fromkeys(linalg.SCALAR_OPS.values(), _rule))
