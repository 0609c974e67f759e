"""How MLIR's arith and math spell the functions: read one way to compile, and the other to run.

Their integers have no sign, so each op says how it reads them. A comparison's predicate follows its
name. What MLIR leaves undefined is as for the function.
"""

from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Function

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
