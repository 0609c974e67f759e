"""The graph that rules build on, and the values in it that are known at import."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Array, DType, TensorSpec, convert, unbroadcast
from tcomp.core.errors import Error, Location
from tcomp.dialects import host, ttir
from tcomp.frontend.graph import Graph
from tcomp.frontend.graph.builder import location_attribute
from tcomp.frontend.graph.tensor import Tensor
from tcomp.ir.dense import DenseAttr, Elements, Elided
from tcomp.ir.forms import form_of
from tcomp.ir.functions import functions
from tcomp.ir.types import tensor_type

HALVES = (DType.BF16, DType.F16)


class Builder(Graph):
    """A graph whose ops stand at `place`, and not at the line of Python that adds them."""

    def __init__(self, place: Location) -> None:
        super().__init__()
        self._location, self.place = replace(place, origin=""), place
        self._branches: list[Builder] = []
        """Those of its `case` ops, and of theirs. Each becomes a private function."""
        self._verified: set[Hashable] = set()

    def branch(self) -> "Builder":
        branch = Builder(self.place)
        branch._branches = self._branches
        branch._name = f"main_branch_{len(self._branches)}"
        self._branches.append(branch)
        return branch

    def case(
        self, index: Tensor, branches: Sequence["Builder"], operands: Sequence[Tensor]
    ) -> list[Tensor]:
        """The outputs of the one branch that `index` picks, which takes `operands`."""
        types = [[value.type for value, _ in branch._outputs] for branch in branches]
        if any(given != types[0] for given in types):
            raise Error("the branches must give the same shapes")
        op = host.CaseOp.create(
            operands=[x._value for x in (index, *operands)],
            result_types=types[0],
            properties={"branches": ArrayAttr(SymbolRefAttr(each._name) for each in branches)},
        )
        return list(self._append(op))

    def argument(self, spec: TensorSpec, name: str | None = None) -> Tensor:
        tensor = self.input(*spec, name=name)
        self._block.args[len(self._input_names) - 1].location = location_attribute(self.place)
        return tensor

    def constant(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> Tensor:
        array = np.asarray(values)
        return Known(self, array if dtype is None else convert(array, DType.of(dtype)))

    def named(self, elements: Elements, name: str) -> Tensor:
        """A constant, whose origin is `name` if it has one."""
        types, value = [tensor_type(elements.spec)], DenseAttr(elements)
        op = ttir.ConstantOp.create(result_types=types, properties={"value": value})
        (tensor,) = self._append(op)
        if name:
            op.location = location_attribute(replace(self.place, origin=name))
        return tensor

    def kept(self, name: str, initial: Elements) -> Tensor:
        return self._keep(name, initial, self.place)

    def _add_multi_result(self, build: Callable[[], Operation]) -> tuple[Tensor, ...]:
        if (form := form_of(op := build())) not in self._verified:
            op.verify_()
            self._verified.add(form)
        return self._append(op)

    def _append(self, op: Operation) -> tuple[Tensor, ...]:
        op.location = location_attribute(self.place)
        self._block.add_op(op)
        return tuple(Tensor(self, result) for result in op.results)

    def _module(self) -> ModuleOp:
        module = super()._module()
        for branch in self._branches:
            (function,) = functions(Graph._module(branch))
            function.detach()
            function.sym_visibility = StringAttr("private")
            module.body.block.add_op(function)
        return module


class Stored(Tensor):
    """An array that is shared, not copied. It enters the graph only if an op reads it."""

    _graph: Builder  # type: ignore[assignment]

    def __init__(self, graph: Builder, array: Array, name: str = "") -> None:
        self._graph, self.array, self._name = graph, array, name

    def within(self, graph: Builder) -> "Stored":
        return type(self)(graph, self.array, self._name)

    @property
    def _spec(self) -> TensorSpec:
        return TensorSpec.of(self.array)

    @cached_property
    def _value(self) -> SSAValue:  # type: ignore[override]
        compact = unbroadcast(self.array) if any(self.array.strides) else self.array
        return expand(self._graph.named(Elements(compact), self._name), self.shape)._value


class Known(Stored):
    """A value that owes nothing to inputs or trained weights: a mask, a position, a table."""

    def typecast(self, dtype: DTypeLike) -> "Known":
        converted = convert(unbroadcast(self.array), DType.of(dtype))
        return Known(self._graph, np.broadcast_to(converted, self.shape), self._name)


class Hollow(Tensor):
    """A meta or fake tensor of the model's. No rule sees values, so none is misled by them."""

    _graph: Builder  # type: ignore[assignment]

    def __init__(self, graph: Builder, elements: Elided, name: str) -> None:
        self._graph, self._elements, self._name = graph, elements, name

    def within(self, graph: Builder) -> "Hollow":
        return Hollow(graph, self._elements, self._name)

    @property
    def _spec(self) -> TensorSpec:
        return self._elements.spec

    @cached_property
    def _value(self) -> SSAValue:  # type: ignore[override]
        return self._graph.named(self._elements, self._name)._value


Constant = Stored | Hollow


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
