"""The graph that rules build on, and the values in it that are known at import."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import ttir
from tcomp.dtypes import Array, DType, TensorSpec, convert
from tcomp.errors import Location
from tcomp.frontend.graph import Graph
from tcomp.frontend.tensor import Tensor
from tcomp.frontend.torch.places import attribute


class Builder(Graph):
    """A graph whose ops stand at `place`, and not at the line of Python that adds them."""

    def __init__(self, place: Location) -> None:
        super().__init__()
        self._location = self.place = place

    def argument(self, spec: TensorSpec, name: str) -> Tensor:
        tensor = self.input(*spec, name=name)
        self._block.args[-1].location = attribute(self.place)
        return tensor

    def constant(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> Tensor:
        array = np.asarray(values)
        return Known(self, array if dtype is None else convert(array, DType.of(dtype)))

    def _add_several(self, build: Callable[[], Operation]) -> tuple[Tensor, ...]:
        op = build()
        op.verify_()
        op.location = attribute(self.place)
        self._block.add_op(op)
        return tuple(Tensor(self, result) for result in op.results)


class Stored(Tensor):
    """An array that is shared, not copied. It enters the graph only if an op reads it."""

    _graph: Builder

    def __init__(self, graph: Builder, array: Array, name: str = "") -> None:
        self._graph, self.array, self._name = graph, array, name

    @property
    def _spec(self) -> TensorSpec:
        return TensorSpec.of(self.array)

    @cached_property
    def _value(self) -> SSAValue:  # type: ignore[override]
        compact = unbroadcast(self.array) if any(self.array.strides) else self.array
        op = ttir.ConstantOp(compact)
        tensor = self._graph._add(lambda: op)
        if self._name:
            op.location = attribute(replace(self._graph.place, origin=self._name))
        return expand(tensor, self.shape)._value


class Known(Stored):
    """A value that owes nothing to inputs or trained weights: a mask, a position, a table."""

    def typecast(self, dtype: DTypeLike) -> Tensor:
        converted = convert(unbroadcast(self.array), DType.of(dtype))
        return Known(self._graph, np.broadcast_to(converted, self.shape), self._name)


def unbroadcast(array: Array) -> Array:
    """
    >>> unbroadcast(np.broadcast_to([1, 2], (3, 2)))
    array([[1, 2]])
    """
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def type_of(x: Tensor) -> DType:
    return x._spec.dtype


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if type_of(x) is dtype else x.typecast(dtype)


def reshape(x: Tensor, shape: ArrayLike) -> Tensor:
    sizes = tuple(np.asarray(shape, int).tolist())
    if x.shape == sizes:
        return x
    return x._graph.constant(x.array.reshape(sizes)) if isinstance(x, Known) else x.reshape(sizes)


def expand(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    if x.shape == shape:
        return x
    if isinstance(x, Known):
        return x._graph.constant(np.broadcast_to(x.array, shape))
    return reshape(x, shape) if x._spec.size == math.prod(shape) else x.broadcast_to(shape)


def restored(x: Tensor, order: list[int], shape: tuple[int, ...]) -> Tensor:
    """Undoes a permute by `order` of a tensor of `shape`, and any reshape after it."""
    x = reshape(x, [shape[axis] for axis in order])
    return x if order == sorted(order) else x.permute(np.argsort(order).tolist())


def widened(x: Tensor) -> Tensor:
    """PyTorch computes on 16-bit floats in f32, and rounds once. So do rules of several steps."""
    return x if type_of(x) is DType.F64 else cast(x, DType.F32)
