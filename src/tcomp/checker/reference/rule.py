"""A rule is a function from an op and its operands' arrays to the result's.

Floats come as float64, unless the op only moves them; integers come in the type that the op
computes in. The interpreter converts the result.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tcomp.core.dtypes import Array, DType, convert

Rule = Callable[..., Any]
RuleT = TypeVar("RuleT", bound=Rule)


class Rules(dict[type, Rule]):
    def of(self, *ops: type) -> Callable[[RuleT], RuleT]:
        def register(rule: RuleT) -> RuleT:
            self.update(dict.fromkeys(ops, rule))
            return rule

        return register


def widened(x: Any, dtype: DType) -> Array:
    """A value of that type, as a rule computes with it."""
    return convert(x, DType.F64 if dtype.is_float else dtype)


def extremes(x: Array) -> tuple[Any, Any]:
    """The least and the greatest value of the array's type."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype.kind == "b" else (-np.inf, np.inf)
