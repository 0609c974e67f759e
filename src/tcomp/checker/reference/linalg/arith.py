"""arith and math, on scalars or on whole arrays of them."""

import re
from typing import Any

import numpy as np
from xdsl.ir import Operation

from tcomp.checker.reference import scalar
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules, widened
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import linalg

_TYPED = re.compile(r"^(?:arith\.(\w+?)|math\.(abs|f?pow))(f|si|ui|i)$")
"""The end of such a name says how it reads its operands, as in `arith.divui`."""
_CONVERSIONS = ("extsi", "extui", "trunci", "index_cast", "sitofp", "uitofp")


def _signed(x: Array) -> Any:
    return -x.astype(np.int64) if x.dtype == bool else x.astype(np.int64)


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}").astype(np.uint64)


def _compare(how: str, a: Array, b: Array) -> Any:
    """`how` is a relation, after "o" if NaN makes it false, or "u" if true."""
    unordered = np.isnan(a) | np.isnan(b)
    if how in ("false", "true", "ord", "uno"):
        return np.where(unordered, how in ("true", "uno"), how in ("true", "ord"))
    return np.where(unordered, how[0] == "u", scalar.evaluate(how[1:], a, b))


def evaluate(op: Operation, run: Run, *operands: Any) -> Any:
    if isinstance(op, linalg.ConstantOp):
        return run.arithmetic.literal(op.array())
    name, dtype = op.name.partition(".")[2], linalg.scalar_dtype(op.results[0])
    types = list(map(linalg.scalar_dtype, op.operands))
    if name in ("bitcast", "unrealized_conversion_cast"):
        return convert(operands[0], types[0]).view(dtype.numpy)
    xs = list(map(widened, operands, types))
    match name:
        case "extf":
            return xs[0]
        case "select":
            return np.where(*xs)
        case "fptosi" | "fptoui" if dtype is DType.BOOL:  # It drops the fraction, and is no test.
            return convert(xs[0], DType.I64 if name == "fptosi" else DType.U64) % 2 == 1
        case "truncf" | "fptosi":
            return run.arithmetic.converted(xs[0], dtype)
        case "fptoui":
            return convert(convert(xs[0], DType.U64), dtype)
        case "cmpf":
            return _compare(linalg.predicate_of(op), *xs)
        case "cmpi":
            how = linalg.predicate_of(op)
            return scalar.evaluate(how[-2:], *map(_unsigned if how[0] == "u" else _signed, xs))
    function = typed[1] or typed[2] if (typed := _TYPED.match(op.name)) else name
    if types[0].is_float:
        value = scalar.evaluate(function, *xs)
        return run.arithmetic.result(value, dtype) if scalar.rounds(function) else value
    integers = map(_unsigned if "ui" in name else _signed, xs)
    value = scalar.evaluate("convert" if name in _CONVERSIONS else function, *integers)
    return run.arithmetic.converted(value & 1 if dtype is DType.BOOL else value, dtype)


def _rule(op: Operation, run: Run, *operands: Any) -> list[Any]:
    value = np.asarray(evaluate(op, run, *operands))
    return [value if value.ndim else value[()]]


rules = Rules(dict.fromkeys(linalg.SCALAR_OPS.values(), _rule))
