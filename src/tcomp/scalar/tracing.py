"""Calling a function on values of some IR, so that it builds that IR.

A tracer says which functions its IR has. Any other is replaced by its formula, and so on down.

>>> class Text(Tracer[str]):
...     def dtype(self, value): return DType.F32
...     def typed_as(self, like, given): return str(given)
...     def builder(self, function, dtype):
...         if function.formula is None or function is formulas.negate:
...             return lambda *operands: f"{function.name}({', '.join(operands)})"
>>> Text().trace(formulas.silu, "x")
'multiply(x, divide(1, add(1, exponential(negate(x)))))'
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from tcomp.core.dtypes import DType
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Definition, Function, Symbol

Value = TypeVar("Value")


class Tracer(ABC, Generic[Value]):
    @abstractmethod
    def dtype(self, value: Value) -> DType: ...

    @abstractmethod
    def typed_as(self, like: Value, given: Any) -> Value:
        """A number or a value, in the type of `like`."""

    @abstractmethod
    def builder(self, function: Function, dtype: DType) -> Callable[..., Value] | None:
        """What makes the one op that computes `function` on that type, if there is such an op."""

    def trace(self, function: Definition, *operands: Value, **attributes: Any) -> Value:
        result = function(*(Traced(self, value, value) for value in operands), **attributes)
        value: Value = result.value
        return value


def _operator(function: Function, reflected: bool = False) -> Callable[..., Any]:
    return (lambda a, b: function(b, a)) if reflected else lambda *operands: function(*operands)


class Traced(Symbol, Generic[Value]):
    """A value of the IR, with Python's operators."""

    __array_ufunc__ = None  # So that `numpy_number * traced` comes to us.

    def __init__(self, tracer: Tracer[Value], value: Value, like: Value) -> None:
        """A number that meets it takes the type of `like`: for a comparison, what was compared."""
        self._tracer = tracer
        self.value = value
        self._like = like

    @property
    def dtype(self) -> DType:
        return self._tracer.dtype(self.value)

    def call(
        self, function: Function, operands: Sequence[Any], attributes: Mapping[str, Any]
    ) -> Any:
        tracer, conditions = self._tracer, []
        if function is m.select:
            conditions, operands = [(operands[0] != 0).value], operands[1:]
        traced = [x for x in operands if isinstance(x, Traced)]
        like = next((x.value for x in traced if x.dtype is not DType.BOOL), None)
        if like is None:  # In arithmetic, a truth value counts as 1 or 0.
            like = traced[0].value if traced and function.accuracy is m.EXACT else self._like
        if (build := tracer.builder(function, tracer.dtype(like))) is None:
            if function.formula is None:
                raise NotImplementedError(f"{type(tracer).__name__} has no op for {function.name}")
            return function.formula(*operands, **attributes)
        given = (x.value if isinstance(x, Traced) else x for x in operands)
        value = build(*conditions, *(tracer.typed_as(like, x) for x in given))
        if tracer.dtype(value) is not DType.BOOL:
            return Traced(tracer, value, value)
        return Traced(tracer, value, self._like if tracer.dtype(like) is DType.BOOL else like)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on an operand; use m.select")

    def __ne__(self, other: object) -> Any:
        is_truth = self.dtype is DType.BOOL and isinstance(other, int) and other == 0
        return self if is_truth else m.ne(self, other)

    __add__, __radd__ = _operator(m.add), _operator(m.add, reflected=True)
    __sub__, __rsub__ = _operator(m.subtract), _operator(m.subtract, reflected=True)
    __mul__, __rmul__ = _operator(m.multiply), _operator(m.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(m.divide), _operator(m.divide, reflected=True)
    __pow__, __rpow__ = _operator(m.power), _operator(m.power, reflected=True)
    __neg__, __abs__ = _operator(formulas.negate), _operator(m.abs)
    __and__, __or__ = _operator(m.and_), _operator(m.or_)
    __xor__, __invert__ = _operator(m.xor), _operator(formulas.not_)
    __lt__, __le__ = _operator(m.lt), _operator(m.le)
    __gt__, __ge__ = _operator(m.gt), _operator(m.ge)
    __eq__ = _operator(m.eq)
