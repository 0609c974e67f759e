"""Adding checked ops to a block, and holding their results: what `Graph` and `Tensor` share."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import LocationAttr, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from tcomp.core.dtypes import DType, Shape, TensorSpec, convert, promote
from tcomp.core.errors import Error, Location, located
from tcomp.core.interop import as_array
from tcomp.core.limits import check_shape
from tcomp.dialects import ttir
from tcomp.ir.attributes import whole
from tcomp.ir.locations import maker_of, position, with_origin
from tcomp.ir.types import spec_of

_PACKAGE = str(Path(__file__).parents[2] / "_")[:-1]

Axes: TypeAlias = int | Sequence[int] | None


def caller() -> Location:
    """The line of the user's code that is building the graph."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno, 1)


@lru_cache(maxsize=256)
def location_attribute(place: Location) -> LocationAttr:
    here = position(place.file, place.line, place.column)
    if not place.origin:
        return here
    return with_origin(here, NameLoc(StringAttr(place.origin), NoneAttr()))


def check_name(name: object) -> None:
    if not isinstance(name, str | None):
        raise Error(f"a name must be a string, got {name!r}")


def integers(arguments: Sequence[Any]) -> list[int]:
    """Integers given either one by one or as a single sequence."""
    sizes = arguments[0] if len(arguments) == 1 and np.iterable(arguments[0]) else arguments
    return list(map(whole, sizes))


class Handle:
    """A value, and the graph that it is in. What all of the methods of `Tensor` build on.

    `Self` stands for `Tensor`, which is put together above this module.
    """

    __array_ufunc__ = None  # So that `array + tensor` comes to us, not to numpy.

    def __init__(self, graph: OpBuilder[Self], value: SSAValue) -> None:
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

    def _apply(self, op: Callable[..., Operation], *attributes: Any) -> Self:
        return self._graph._add(lambda: op(self._value, *attributes))

    def _apply_with(
        self, op: Callable[..., Operation], operands: Sequence[Operand | None], *attributes: Any
    ) -> Self:
        return self._apply_multi_result(op, operands, *attributes)[0]

    def _apply_multi_result(
        self, op: Callable[..., Operation], operands: Sequence[Operand | None], *attributes: Any
    ) -> tuple[Self, ...]:
        def value(operand: Operand | None) -> SSAValue | None:
            return None if operand is None else self._graph._values(self, operand)[1]

        return self._graph._add_multi_result(
            lambda: op(self._value, *map(value, operands), *attributes)
        )

    def _tensor(self, operand: Operand, dtype: DTypeLike | None = None) -> Self:
        """`dtype` is for an operand that is no tensor yet."""
        return self._graph._tensor(operand, dtype)

    def _axis(self, axis: int) -> int:
        return axis + self.ndim * (axis < 0)


Operand: TypeAlias = Handle | ArrayLike
HandleT = TypeVar("HandleT", bound=Handle)


class OpBuilder(ABC, Generic[HandleT]):
    """The part of a `Graph` that the methods of its tensors call."""

    def __init__(self) -> None:
        self._block = Block()

    @abstractmethod
    def _handle(self, value: SSAValue) -> HandleT: ...

    def constant(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> HandleT:
        """A copy of `values`, stored in the binary: in their own type, or converted to `dtype`.

        Reports and `weight_dtype` know it by `name`.
        """

        def build() -> Operation:
            check_name(name)
            array = np.array(as_array(values), order="C")
            own = DType.of(array.dtype)
            return ttir.ConstantOp(convert(array, own if dtype is None else DType.of(dtype)))

        tensor = self._add(build)
        if name:
            maker_of(tensor._value).location = location_attribute(replace(caller(), origin=name))
        return tensor

    def concat(self, tensors: Sequence[Operand], axis: int = 0) -> HandleT:
        return self._add(lambda: ttir.ConcatOp(self._values(*tensors), axis))

    def where(self, condition: Operand, if_true: Operand, if_false: Operand) -> HandleT:
        return self._add(
            lambda: ttir.WhereOp(*self._values(condition), *self._values(if_true, if_false))
        )

    def _add(self, build: Callable[[], Operation]) -> HandleT:
        return self._add_multi_result(build)[0]

    def _add_multi_result(self, build: Callable[[], Operation]) -> tuple[HandleT, ...]:
        with located(here := caller()):
            op = build()
            op.verify_()
            for result in op.results:
                check_shape(spec_of(result).shape)
        op.location = location_attribute(here)
        self._block.add_op(op)
        return tuple(self._handle(result) for result in op.results)

    def _tensor(self, operand: Operand, dtype: DTypeLike | None = None) -> HandleT:
        if isinstance(operand, Handle):
            return cast(HandleT, operand._graph._handle(operand._value))
        return self.constant(operand, dtype)

    def _values(self, *operands: Any) -> list[SSAValue]:
        """Arrays become constants of their own type; Python numbers take that of their company."""
        tensors = {
            i: self._tensor(operand)
            for i, operand in enumerate(operands)
            if type(operand) not in (bool, int, float)
        }
        if any(tensor._graph is not self for tensor in tensors.values()):
            raise Error("this tensor belongs to another graph")
        company = next((tensor._spec.dtype for tensor in tensors.values()), DType.BOOL)
        return [
            (
                tensors[i] if i in tensors else self.constant(operand, _type_for(operand, company))
            )._value
            for i, operand in enumerate(operands)
        ]


def _type_for(number: float, company: DType) -> DType:
    if company.is_float or isinstance(number, bool):
        return company
    if isinstance(number, float):
        return promote(company, DType.F32)
    dtype = DType.I32 if company is DType.BOOL else company
    if not np.iinfo(dtype.numpy).min <= number <= np.iinfo(dtype.numpy).max:
        raise Error(f"{number} is out of range for {dtype}; cast the tensor first")
    return dtype
