"""What all of the methods of `Tensor` build on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape, TensorSpec
from tcomp.core.errors import Error
from tcomp.ir.attributes import whole
from tcomp.ir.types import spec_of

if TYPE_CHECKING:
    from tcomp.frontend.graph import Graph
    from tcomp.frontend.graph.tensor import Tensor

Operand: TypeAlias = "Handle | ArrayLike"
Axes: TypeAlias = int | Sequence[int] | None


def integers(arguments: Sequence[Any]) -> list[int]:
    """Integers given either one by one or as a single sequence."""
    sizes = arguments[0] if len(arguments) == 1 and np.iterable(arguments[0]) else arguments
    return list(map(whole, sizes))


class Handle:
    """A value, and the graph that it is in."""

    __array_ufunc__ = None  # So that `array + tensor` comes to us, not to numpy.

    def __init__(self, graph: Graph, value: SSAValue) -> None:
        self._graph = graph
        self._value = value

    @property
    def _spec(self) -> TensorSpec:
        return spec_of(self._value)

    @property
    def shape(self) -> Shape:
        return self._spec.shape

    @property
    def ndim(self) -> int:
        return self._spec.rank

    @property
    def dtype(self) -> str:
        return self._spec.dtype.value

    def __repr__(self) -> str:
        return f"Tensor<{self._spec}>"

    def __bool__(self) -> bool:
        raise Error("a tensor has no value until the program runs; choose with Graph.where")

    def _apply(self, op: Callable[..., Operation], *attributes: Any) -> Tensor:
        return self._graph._add(lambda: op(self._value, *attributes))

    def _apply_with(
        self, op: Callable[..., Operation], operands: Sequence[Operand | None], *attributes: Any
    ) -> Tensor:
        return self._apply_multi_result(op, operands, *attributes)[0]

    def _apply_multi_result(
        self, op: Callable[..., Operation], operands: Sequence[Operand | None], *attributes: Any
    ) -> tuple[Tensor, ...]:
        def value(operand: Operand | None) -> SSAValue | None:
            return None if operand is None else self._graph._values(self, operand)[1]

        return self._graph._add_multi_result(
            lambda: op(self._value, *map(value, operands), *attributes)
        )

    def _tensor(self, operand: Operand, dtype: DTypeLike | None = None) -> Tensor:
        """`dtype` is for an operand that is no tensor yet."""
        return self._graph._tensor(operand, dtype)

    def _axis(self, axis: int) -> int:
        return axis + self.ndim * (axis < 0)
