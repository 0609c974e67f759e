"""A rule is a function from an op and its operands' arrays to the result's.

Floats come as float64, unless the op only moves them; integers come in the type that the op
computes in. The interpreter converts the result.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tcomp.core.dtypes import Array

Rule = Callable[..., Any]
RuleT = TypeVar("RuleT", bound=Rule)


class Rules(dict[type, Rule]):
    def of(self, *ops: type) -> Callable[[RuleT], RuleT]:
        def register(rule: RuleT) -> RuleT:
            self.update(dict.fromkeys(ops, rule))
            return rule

        return register


def extremes(x: Array) -> tuple[Any, Any]:
    """The least and the greatest value of the array's type."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype.kind == "b" else (-np.inf, np.inf)


def each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """A function of `math`, on every element."""

    def apply(x: Array) -> Array:
        return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)

    return apply


def quotient(x: int, y: int) -> int:
    """Toward zero. As in XLA, dividing by zero gives all ones."""
    return -1 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
