"""The indices that a program stores: `(constant, tensor, factor...)` or `(operator, a, b)`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from tcomp.core.errors import Error
from tcomp.runtime.kernels.linalg.generic import AFFINE_OPERATORS

Index = Callable[[Mapping[int, int | None]], int | None]
"""From the values of tensors. None stands for what depends on an argument that is not given."""


def _toward_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **AFFINE_OPERATORS,
    "div": _toward_zero,
    "rem": lambda a, b: a - b * _toward_zero(a, b),
    "udiv": lambda a, b: (a % 2**64) // (b % 2**64),
    "urem": lambda a, b: (a % 2**64) % (b % 2**64),
    "min": min,
    "max": max,
}


def read_index(stored: Any) -> Index:
    if isinstance(stored[0], str):
        return _combination(_OPERATORS[stored[0]], *map(read_index, stored[1:]))
    constant, *numbers = map(operator.index, stored)
    terms = list(zip(numbers[::2], numbers[1::2], strict=True))

    def linear(values: Mapping[int, int | None]) -> int | None:
        total: int = constant
        for tensor, factor in terms:
            if (value := values.get(tensor)) is None:
                return None
            total += value * factor
        return total

    return linear


def _combination(combine: Callable[[int, int], int], left: Index, right: Index) -> Index:
    def combined(values: Mapping[int, int | None]) -> int | None:
        a, b = left(values), right(values)
        try:
            return None if a is None or b is None else (combine(a, b) + 2**63) % 2**64 - 2**63
        except ZeroDivisionError:
            raise Error(f"an index divides {a} by zero") from None

    return combined
