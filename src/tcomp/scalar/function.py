"""What a function on scalars is, and how to define one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from inspect import signature
from typing import Any

import numpy as np

Definition = Callable[..., Any]


class Accuracy(Enum):
    EXACT = auto()
    """It gives only values of its operands' type, or truth values, so nothing is rounded."""
    ROUNDED = auto()
    """It is one step of arithmetic, which rounds once."""
    APPROXIMATE = auto()


class Symbol(ABC):
    """Stands for a number that is not known yet, and sees to any function called on it."""

    @abstractmethod
    def call(
        self, function: "Function", operands: Sequence[Any], attributes: Mapping[str, Any]
    ) -> Any: ...


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    numpy: Definition | None = None
    """How it runs on arrays. With none, the formula does."""
    accuracy: Accuracy = Accuracy.APPROXIMATE
    op: str | None = None
    """The TTIR op that computes it, if that has another name."""
    formula: Definition | None = None
    """The same in terms of other functions, for whatever lacks this one."""
    on_bits: bool = False
    """Whether it needs bf16 and f16 as they are stored, and not widened to f32."""

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *operands: Any, **attributes: Any) -> Any:
        for operand in operands:
            if isinstance(operand, Symbol):
                return operand.call(self, operands, attributes)
        return self.on_arrays(*operands, **attributes)

    @property
    def on_arrays(self) -> Definition:
        definition = self.numpy or self.formula
        assert definition is not None
        return definition

    @property
    def in_scripts(self) -> str:
        """`on_arrays` as Python source: numpy's function, or one that the script gets a copy of."""
        name = self.on_arrays.__name__
        return f"np.{name}" if getattr(np, name, None) is self.on_arrays else name

    @property
    def takes_out(self) -> bool:
        """Whether `on_arrays` can write its result into an array `out`, and never gives a view."""
        return isinstance(self.numpy, np.ufunc) or "out" in signature(self.on_arrays).parameters

    def needs_f32(self, attributes: Mapping[str, Any]) -> bool:
        """Whether a narrower float would round its formula twice, or round an attribute."""
        return self.accuracy is Accuracy.APPROXIMATE or bool(attributes)


def formula(
    accuracy: Accuracy = Accuracy.APPROXIMATE,
    *,
    op: str | None = None,
    numpy: Definition | None = None,
) -> Callable[[Definition], Function]:
    """`numpy` is a faster way to the same values."""

    def define(body: Definition) -> Function:
        return Function(body.__name__.removesuffix("_"), numpy, accuracy, op, body)

    return define
