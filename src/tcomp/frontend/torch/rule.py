"""The table of rules, and what a rule is told of its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from torch.fx import Node

from tcomp.dtypes import DType, Shape, TensorSpec
from tcomp.frontend.tensor import Tensor
from tcomp.frontend.torch.values import Builder, cast

Operand: TypeAlias = Tensor | float
Results: TypeAlias = Tensor | Sequence[Tensor]


@dataclass(frozen=True)
class Call:
    graph: Builder
    node: Node
    results: list[TensorSpec]
    """As PyTorch inferred them, so that no rule works out a shape or a promotion again."""

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def dtype(self) -> DType:
        return self.results[0].dtype

    def operand(self, value: Operand, dtype: DType | None = None) -> Tensor:
        """A tensor or a Python number, in `dtype` or else the result's type."""
        dtype = dtype or self.dtype
        return (
            cast(value, dtype) if isinstance(value, Tensor) else self.graph.constant(value, dtype)
        )

    def is_used(self, result: int) -> bool:
        return any(user.args[1] == result and user.users for user in self.node.users)


Rule: TypeAlias = Callable[..., Results]
"""From a `Call` and the op's arguments, its results, which are then given their types.

Trailing results that nothing uses may be left out.
"""


RuleT = TypeVar("RuleT", bound=Rule)


class Rules(dict[str, Rule]):
    """By the full name of an overload, since those of one op may have nothing in common."""

    def add(self, names: str) -> Callable[[RuleT], RuleT]:
        """For ops such as "relu add.Tensor": aten.relu.default and aten.add.Tensor."""

        def register(rule: RuleT) -> RuleT:
            for name in names.split():
                self[f"aten.{name}" if "." in name else f"aten.{name}.default"] = rule
            return rule

        return register


def per_axis(sizes: Any, count: int) -> list[int]:
    """
    >>> per_axis(3, 2), per_axis([3], 2), per_axis([3, 1], 2)
    ([3, 3], [3, 3], [3, 1])
    """
    listed = [sizes] if isinstance(sizes, int) else list(sizes)
    return listed * (count // len(listed))
