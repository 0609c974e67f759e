"""arith and math on arrays, and a body made of them.

Integers are held signed, and an i1 as a bool. What MLIR leaves undefined is as in XLA: dividing by
zero gives all ones, and a float that is out of an integer type's range saturates.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import Error
from tcomp.runtime.kernels import special
from tcomp.runtime.kernels.kernel import stored_as, working_type

Function = Callable[..., Any]


def _divide(a: Array, b: Array) -> Any:
    return np.where(b == 0, ~np.zeros((), a.dtype), (a - np.fmod(a, b)) // b)


def _remainder(a: Array, b: Array) -> Any:
    return np.where(b == 0, a, np.fmod(a, b))


def _divide_up(a: Array, b: Array) -> Any:
    quotient, rest = np.divmod(a, b)
    return quotient + (rest != 0)


def _erfc(x: Array) -> Any:
    tail = special.erfc(np.abs(x))
    return np.where(x < 0, 2 - tail, tail)


def _round(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _power(a: Array, b: Array) -> Any:
    return np.square(a) if b.size == 1 and b.flat[0] == 2 and b.ndim <= a.ndim else np.power(a, b)


def _as_unsigned(function: Function) -> Function:
    return lambda *operands: function(*(x.view(f"u{x.itemsize}") for x in operands))


def _as_signed(function: Function) -> Function:
    """As a signed number, a set bit is -1."""
    return lambda *xs: function(*(-x.view(np.int8) if x.dtype == bool else x for x in xs))


def _same(x: Array) -> Array:
    return x


# fmt: off
_EXACT: dict[str, Function] = {
    "arith.negf": np.negative, "math.absf": np.abs, "math.copysign": np.copysign,
    "arith.maximumf": np.maximum, "arith.minimumf": np.minimum, "arith.remf": np.fmod,
    "arith.maxnumf": np.fmax, "arith.minnumf": np.fmin, "arith.select": np.where,
    "math.floor": np.floor, "math.ceil": np.ceil, "math.trunc": np.trunc,
    "math.roundeven": np.rint, "math.round": _round, "arith.extf": _same,
    "arith.andi": np.bitwise_and, "arith.ori": np.bitwise_or, "arith.xori": np.bitwise_xor,
}
_ROUNDING: dict[str, Function] = {
    "arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply,
    "arith.divf": np.divide, "math.powf": _power, "math.fpowi": np.power,
    "math.fma": lambda a, b, c: a.astype(np.float64) * b + c,
    "math.sqrt": np.sqrt, "math.rsqrt": lambda x: 1 / np.sqrt(x), "math.cbrt": np.cbrt,
    "math.exp": np.exp, "math.exp2": np.exp2, "math.expm1": np.expm1,
    "math.log": np.log, "math.log2": np.log2, "math.log10": np.log10, "math.log1p": np.log1p,
    "math.sin": np.sin, "math.cos": np.cos, "math.tan": np.tan, "math.atan2": np.arctan2,
    "math.asin": np.arcsin, "math.acos": np.arccos, "math.atan": np.arctan,
    "math.sinh": np.sinh, "math.cosh": np.cosh, "math.tanh": np.tanh,
    "math.asinh": np.arcsinh, "math.acosh": np.arccosh, "math.atanh": np.arctanh,
    "math.erf": special.erf, "math.erfc": _erfc, "arith.truncf": _same, "arith.fptosi": _same,
    "arith.fptoui": lambda x: convert(x, DType.U64),
}
_SIGNED: dict[str, Function] = {
    "arith.addi": np.add, "arith.subi": np.subtract, "arith.muli": np.multiply,
    "arith.divsi": _divide, "arith.remsi": _remainder, "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": _divide_up, "arith.maxsi": np.maximum, "arith.minsi": np.minimum,
    "arith.shli": np.left_shift, "arith.shrsi": np.right_shift, "math.absi": np.abs,
    "arith.extsi": _same, "arith.trunci": _same, "arith.index_cast": _same, "arith.sitofp": _same,
}
_UNSIGNED: dict[str, Function] = {
    "arith.divui": _divide, "arith.remui": _remainder, "arith.ceildivui": _divide_up,
    "arith.maxui": np.maximum, "arith.minui": np.minimum, "arith.shrui": np.right_shift,
    "arith.extui": _same, "arith.uitofp": _same,
}
_RELATIONS: dict[str, Function] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
}
_ORDERED: dict[str, Function] = {
    **{f"o{name}": relation for name, relation in _RELATIONS.items()},
    "one": lambda a, b: (a < b) | (a > b), "ord": lambda a, b: (a == a) & (b == b),
    "false": lambda a, b: (a < b) & (a > b),
}
_OPPOSITES = {
    "ueq": "one", "une": "oeq", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt",
    "uno": "ord", "true": "false",
}
# fmt: on

NAMES = (*_EXACT, *_ROUNDING, *_SIGNED, *_UNSIGNED, "arith.cmpf", "arith.cmpi", "arith.bitcast")


def _function(step: Mapping[str, Any], source: DType, result: DType) -> Function:
    name, how = step["op"], step.get("predicate", "")
    if name == "arith.cmpf":
        return _ORDERED.get(how) or (lambda a, b: ~_ORDERED[_OPPOSITES[how]](a, b))
    if name == "arith.cmpi":
        return (_as_unsigned if how[0] == "u" else _as_signed)(_RELATIONS[how[-2:]])
    if name == "arith.bitcast":
        return lambda x: convert(x, source).view(result.numpy)
    if name in _UNSIGNED:
        return _as_unsigned(_UNSIGNED[name])
    if name in _SIGNED:
        return _as_signed(_SIGNED[name]) if source is DType.BOOL else _SIGNED[name]
    if name not in NAMES:
        raise Error(f"this tcomp has no kernel for {name}")
    return _EXACT.get(name) or _ROUNDING[name]


class Step(NamedTuple):
    name: str
    operands: tuple[int, ...]
    function: Function | None
    """None for the counter of a loop."""
    loop: int = 0


class Body:
    """Steps on numbered values: first the arguments, then each step's result."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self.types = [DType.of(name) for name in attributes["types"]]
        self.yielded: tuple[int, ...] = tuple(attributes["yielded"])
        self.arity = len(self.types) - len(attributes["steps"])
        numbered = enumerate(attributes["steps"], self.arity)
        self.steps = {number: self._step(number, step) for number, step in numbered}

    def _step(self, number: int, step: Mapping[str, Any]) -> Step:
        name, operands, result = step["op"], tuple(step["operands"]), self.types[number]
        if "loop" in step:
            return Step(name, (), None, step["loop"])
        if "value" in step:
            return Step(name, (), partial(_same, stored_as(step["value"], result)))
        return Step(name, operands, _function(step, self.types[operands[0]], result))

    def needed_for(self, wanted: Iterable[int]) -> set[int]:
        needed = set(wanted)
        for number in reversed(self.steps):
            if number in needed:
                needed.update(self.steps[number].operands)
        return needed

    def evaluator(self, wanted: Sequence[int]) -> Callable[..., list[Array]]:
        """A function from the arguments and the loops' counters, to the values in `wanted`."""
        needed = self.needed_for(wanted)
        steps = {number: step for number, step in self.steps.items() if number in needed}
        last_use = {value: number for number, step in steps.items() for value in step.operands}
        last_use.update(dict.fromkeys(wanted, -1))
        # Results of ufuncs are our own, so one that dies may hold the next, unless it has a view.
        viewed = {v for s in steps.values() if not _is_ufunc(s) for v in s.operands}
        spare = {number for number, step in steps.items() if _is_ufunc(step)} - viewed

        def evaluate(arguments: Sequence[Array], counters: Sequence[Array] = ()) -> list[Array]:
            values = dict(enumerate(arguments))
            for number, step in steps.items():
                operands, dtype = [values[value] for value in step.operands], self.types[number]
                dead = {v: values.pop(v) for v in {*step.operands} if last_use[v] == number}
                if step.function is None:
                    result = counters[step.loop]
                elif _is_ufunc(step) and (free := [dead[v] for v in dead if v in spare]):
                    result = _into(free[0], step.function, operands, dtype)
                else:
                    result = step.function(*operands)
                values[number] = _rounded(np.asarray(result), dtype, step.name)
            return [values[value] for value in wanted]

        return evaluate


def _is_ufunc(step: Step) -> bool:
    return isinstance(step.function, np.ufunc)


def _into(buffer: Array, ufunc: Function, operands: Sequence[Array], dtype: DType) -> Any:
    fits = buffer.dtype == working_type(dtype) and buffer.shape == np.broadcast(*operands).shape
    return ufunc(*operands, out=buffer if fits else None)


def _rounded(x: Array, dtype: DType, name: str) -> Array:
    if dtype is DType.BOOL and x.dtype.kind in "iu":
        return np.asarray(x & 1, bool)
    exact = name in _EXACT or name == "arith.constant"
    return x if exact and x.dtype == working_type(dtype) else stored_as(x, dtype)
