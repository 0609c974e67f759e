"""What a rule is: numpy's kernel for the op, said again on expressions.

It takes a `Site`, the operands, and the attributes by their names, and gives the exact result,
which its caller rounds. To leave the op to numpy, it raises `Unsupported`.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.scalars import Unsupported
from tcomp.runtime.native.schedule import Schedule

Lower = TypeVar("Lower", bound=Callable[..., Expression])


class Site(NamedTuple):
    schedule: Schedule
    result: TensorSpec


class Rule(NamedTuple):
    lower: Callable[..., Expression]
    is_lazy: bool
    """Whether the result is an expression on its operands, which need not be stored."""
    indices_from: int | None = None
    """The operands from this one on only say where, so their types call for no rounding."""


class Rules(dict[str, Rule]):
    def add(
        self, *names: str, is_lazy: bool = False, indices_from: int | None = None
    ) -> Callable[[Lower], Lower]:
        def register(lower: Lower) -> Lower:
            self.update(dict.fromkeys(names, Rule(lower, is_lazy, indices_from)))
            return lower

        return register


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def require_f32(*operands: Expression | None) -> None:
    """Which holds bf16 and f16 too."""
    require(all(x is None or x.dtype is DType.F32 for x in operands))
