"""How MLIR's arith and math spell the functions: read one way to compile, and the other to run.

Their integers have no sign, so each op says how it reads them. A comparison's predicate follows its
name. What MLIR leaves undefined is as for the function.
"""

from typing import NamedTuple

from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Definition, Function

_ORDERINGS = (m.lt, m.le, m.gt, m.ge)

ON_FLOATS: dict[str, Function] = {
    "arith.addf": m.add,
    "arith.subf": m.subtract,
    "arith.mulf": m.multiply,
    "arith.divf": m.divide,
    "arith.remf": m.remainder,
    "arith.negf": formulas.negate,
    "arith.maximumf": m.maximum,
    "arith.minimumf": m.minimum,
    "arith.maxnumf": m.maximum_number,
    "arith.minnumf": m.minimum_number,
    "arith.select": m.select,
    "arith.cmpf une": m.ne,
    **{f"arith.cmpf o{each.name}": each for each in (m.eq, *_ORDERINGS)},
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.fptosi"), m.convert),
    "math.absf": m.abs,
    "math.powf": m.power,
    "math.fpowi": m.power,
    "math.roundeven": m.round_nearest_even,
    "math.round": m.round_nearest_afz,
    "math.exp": m.exponential,
    "math.expm1": m.exponential_minus_one,
    "math.log1p": m.log_plus_one,
    "math.sin": m.sine,
    "math.cos": m.cosine,
    **{
        f"math.{each.name}": each
        for each in (
            *(m.floor, m.ceil, formulas.trunc, m.copysign, m.fma, m.sqrt, formulas.rsqrt, m.cbrt),
            *(formulas.exp2, m.log, m.log2, m.log10, m.tan, m.asin, m.acos, m.atan, m.atan2),
            *(formulas.sinh, formulas.cosh, m.tanh, m.asinh, m.acosh, m.atanh, m.erf, m.erfc),
        )
    },
}

ON_EITHER: dict[str, Function] = {
    "arith.addi": m.add,
    "arith.subi": m.subtract,
    "arith.muli": m.multiply,
    "arith.andi": m.and_,
    "arith.ori": m.or_,
    "arith.xori": m.xor,
    "arith.shli": m.shift_left,
    "arith.select": m.select,
    "arith.cmpi eq": m.eq,
    "arith.cmpi ne": m.ne,
}
"""On integers, with the same bits for a result however they are read."""

ON_SIGNED: dict[str, Function] = {
    "arith.divsi": m.divide,
    "arith.remsi": m.remainder,
    "arith.floordivsi": m.floor_divide,
    "arith.ceildivsi": m.ceil_divide,
    "arith.maxsi": m.maximum,
    "arith.minsi": m.minimum,
    "arith.shrsi": m.shift_right_arithmetic,
    "math.absi": m.abs,
    **{f"arith.cmpi s{each.name}": each for each in _ORDERINGS},
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast", "arith.sitofp"), m.convert),
}

ON_UNSIGNED: dict[str, Function] = {
    "arith.divui": m.divide,
    "arith.remui": m.remainder,
    "arith.ceildivui": m.ceil_divide,
    "arith.maxui": m.maximum,
    "arith.minui": m.minimum,
    "arith.shrui": m.shift_right_logical,
    **{f"arith.cmpi u{each.name}": each for each in _ORDERINGS},
    **dict.fromkeys(("arith.extui", "arith.uitofp"), m.convert),
}

_OTHER_PREDICATES: dict[str, Definition] = {
    "one": lambda a, b: (a < b) | (a > b),
    "ueq": lambda a, b: ~((a < b) | (a > b)),
    "ult": lambda a, b: ~(a >= b),
    "ule": lambda a, b: ~(a > b),
    "ugt": lambda a, b: ~(a <= b),
    "uge": lambda a, b: ~(a < b),
    "ord": lambda a, b: (a == a) & (b == b),
    "uno": lambda a, b: (a != a) | (b != b),
    "false": lambda a, b: (a < b) & (a > b),
    "true": lambda a, b: ~((a < b) & (a > b)),
}
"""Those of `arith.cmpf` that are none of the six comparisons."""

FUNCTIONS: dict[str, Function] = {
    **(ON_FLOATS | ON_EITHER | ON_SIGNED | ON_UNSIGNED),
    **{
        f"arith.cmpf {name}": Function(name, accuracy=m.EXACT, formula=definition)
        for name, definition in _OTHER_PREDICATES.items()
    },
    "arith.fptoui": m.convert,
}
"""All that a body may compute, but for `arith.bitcast`."""

_COUNTING = (m.add, m.subtract, m.multiply, m.shift_left)
"""Truth values have none of these."""


class Meaning(NamedTuple):
    """An op is its function on operands in some type, rounded or wrapped to the result's."""

    function: Function
    reads: DType | None = None
    """What the operands are converted to first, if anything. As signed, a set i1 is -1."""


def meaning(name: str, predicate: str, source: DType, result: DType) -> Meaning:
    """`source` is the type of the first operand. Integers are held signed, and an i1 as a bool.

    >>> function, reads = meaning("arith.cmpi", "ult", DType.I16, DType.BOOL)
    >>> print(function, reads, meaning("arith.addi", "", DType.BOOL, DType.BOOL).reads)
    lt ui16 i8
    """
    if (function := FUNCTIONS.get(spelt := f"{name} {predicate}".strip())) is None:
        raise Error(f"this tcomp has no kernel for {spelt}")
    if name == "arith.fptoui":
        return Meaning(function, DType.U64)
    if name == "arith.fptosi" and result is DType.BOOL:
        return Meaning(function, DType.I64)
    if spelt in ON_UNSIGNED and not (source is DType.BOOL and function in (m.maximum, m.minimum)):
        return Meaning(function, DType.of(f"ui{8 * source.itemsize}"))
    if source is DType.BOOL and (spelt in ON_SIGNED or function in _COUNTING):
        return Meaning(function, DType.I8)
    return Meaning(function)
