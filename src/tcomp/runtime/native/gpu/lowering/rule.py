"""What a rule is: from a `Site`, the operands and the attributes, to the op's rounded results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tcomp.binary.model import Op
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.schedule import Schedule
from tcomp.runtime.native.views import Buffer

Rule = Callable[..., Expression | list[Expression]]
Lower = TypeVar("Lower", bound=Rule)


class Bound(NamedTuple):
    """A run fails unless what it leaves in the buffer is an index into that axis."""

    op: Op
    farthest: Buffer
    step: Mapping[str, Any]
    axis: int
    size: int


class Site(NamedTuple):
    schedule: Schedule
    types: Sequence[DType]
    """Of the operands."""
    results: Sequence[TensorSpec]
    bounds: list[Bound]
    checked: set[tuple[Expression, int]]
    """Each index that has a bound already, with the size."""
    may_overwrite: bool
    """Whether the first operand's memory is read by nothing else, before this op or after."""

    @property
    def result(self) -> TensorSpec:
        return self.results[0]


class Rules(dict[str, Rule]):
    def add(self, *names: str) -> Callable[[Lower], Lower]:
        def register(lower: Lower) -> Lower:
            self.update(dict.fromkeys(names, lower))
            return lower

        return register
