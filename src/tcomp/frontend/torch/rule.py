"""The table of rules, and what a rule is told of its node."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from tcomp.core.dtypes import DType, Shape, TensorSpec, convert, unbroadcast
from tcomp.core.errors import Error
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.arrays import torch_dtype
from tcomp.frontend.torch.assertions import require_within
from tcomp.frontend.torch.values import Builder, Known, cast, type_of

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

    @property
    def examples(self) -> Any:
        """The positional arguments as they were traced: tensors have strides, but no values."""
        return map_arg(self.node.args, lambda node: node.meta["val"])

    def operand(self, value: Operand, dtype: DType | None = None) -> Tensor:
        """A tensor or a Python number, in `dtype` or else the result's type."""
        dtype = dtype or self.dtype
        return (
            cast(value, dtype) if isinstance(value, Tensor) else self.graph.constant(value, dtype)
        )

    def fitting(self, value: Operand, dtype: DType | None = None) -> Tensor:
        """As `operand`, for a bound, a fill or another setting whose range PyTorch checks."""
        dtype = dtype or self.dtype
        least, most = _range_of(dtype)
        if not isinstance(value, Tensor):
            if not (least <= value <= most or (dtype.is_float and not math.isfinite(value))):
                raise Error(f"{value} is out of range for {dtype}")
        elif most < 2**32 and not dtype.holds(type_of(value)):
            finite = value.isfinite().where(value, 0) if type_of(value).is_float else value
            require_within(finite, int(least), int(most), f"the value must fit {dtype}")
        return self.operand(value, dtype)

    def holds(self, value: Operand) -> bool:
        """Whether the result's type, a float, is as good as f32 for the value."""
        if isinstance(value, Tensor) and not isinstance(value, Known):
            return self.dtype.holds(type_of(value))
        single = convert(unbroadcast(value.array) if isinstance(value, Known) else value, DType.F32)
        return bool((convert(single, self.dtype) == single).all())

    def takes_as_f32(self, setting: float) -> bool:
        """Whether the result loses nothing if the setting is an attribute of TTIR's, an f32."""
        return self.dtype is not DType.F64 or float(convert(setting, DType.F32)) == setting

    def is_used(self, result: int) -> bool:
        return any(user.args[1] == result and user.users for user in self.node.users)


def _range_of(dtype: DType) -> tuple[float, float]:
    """An unsigned type also takes the negatives of its values, which wrap around."""
    if dtype is DType.BOOL:
        return -math.inf, math.inf
    limits = (torch.finfo if dtype.is_float else torch.iinfo)(torch_dtype(dtype))
    return limits.min or -limits.max, limits.max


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
