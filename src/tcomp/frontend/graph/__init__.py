"""Building a program in Python."""

import operator
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FileLineColLoc,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from tcomp.core.dtypes import DType, TensorSpec, convert, promote
from tcomp.core.errors import Error, Location, located
from tcomp.core.interop import as_array
from tcomp.core.limits import check_shape
from tcomp.dialects import ttir
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.graph.tensor.handle import Handle, Operand
from tcomp.frontend.text import to_text
from tcomp.ir.functions import NAME
from tcomp.ir.locations import maker_of, position, with_origin
from tcomp.ir.types import spec_of, tensor_type

_PACKAGE = str(Path(__file__).parents[2] / "_")[:-1]


def _caller() -> Location:
    """The line of the user's code that is building the graph."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno, 1)


def _attribute(here: Location) -> FileLineColLoc:
    return position(here.file, here.line, here.column)


class Graph:
    """One program, built op by op. Each op is checked as it is added, and remembers its line.

    >>> g = Graph()
    >>> x = g.input((4, 8), "f32", name="x")
    >>> y = (x @ g.constant(np.ones((8, 2), np.float32))).relu()
    >>> g.output(y)
    >>> y
    Tensor<4x2xf32>
    """

    def __init__(self, name: str = "main") -> None:
        self._name = name
        self._location = _caller()
        self._block = Block()
        self._input_names: list[str | None] = []
        self._outputs: list[tuple[SSAValue, str | None]] = []

    def input(
        self, shape: Sequence[int], dtype: DTypeLike = "f32", *, name: str | None = None
    ) -> Tensor:
        """The program's next argument."""
        with located(here := _caller()):
            sizes = tuple(shape) if np.iterable(shape) else (shape,)
            if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
                raise Error(f"shapes must be static, with sizes of 0 or more, got {sizes}")
            _check_name(name)
            if name is not None and name in self._input_names:
                raise Error(f"there is already an input named {name!r}")
            spec = TensorSpec(tuple(map(operator.index, sizes)), DType.of(dtype))
            check_shape(spec.shape)
        self._input_names.append(name)
        return Tensor(
            self, self._block.insert_arg(tensor_type(spec), len(self._block.args), _attribute(here))
        )

    def constant(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> Tensor:
        """A copy of `values`, stored in the binary: in their own type, or converted to `dtype`.

        Reports and `weight_dtype` know it by `name`.
        """

        def build() -> Operation:
            _check_name(name)
            array = np.array(as_array(values), order="C")
            own = DType.of(array.dtype)
            return ttir.ConstantOp(convert(array, own if dtype is None else DType.of(dtype)))

        tensor, here = self._add(build), _attribute(_caller())
        if name:
            origin = NameLoc(StringAttr(name), NoneAttr())
            maker_of(tensor._value).location = with_origin(here, origin)
        return tensor

    def full(self, shape: Sequence[int], value: float, dtype: DTypeLike = "f32") -> Tensor:
        return self.constant(value, dtype).broadcast_to(shape)

    def zeros(self, shape: Sequence[int], dtype: DTypeLike = "f32") -> Tensor:
        return self.full(shape, 0, dtype)

    def ones(self, shape: Sequence[int], dtype: DTypeLike = "f32") -> Tensor:
        return self.full(shape, 1, dtype)

    def arange(
        self, start: int, end: int | None = None, step: int = 1, dtype: DTypeLike = "i32"
    ) -> Tensor:
        """The numbers of Python's `range`."""

        def build() -> Operation:
            if step == 0:
                raise Error("the step cannot be 0")
            numbers = range(0, start, step) if end is None else range(start, end, step)
            spec = TensorSpec((len(numbers),), DType.of(dtype))
            if not numbers:
                return ttir.ConstantOp(np.empty(0, spec.dtype.numpy))
            return ttir.ArangeOp(spec, 0, numbers.start, step)

        return self._add(build)

    def concat(self, tensors: Sequence[Operand], axis: int = 0) -> Tensor:
        return self._add(lambda: ttir.ConcatOp(self._values(*tensors), axis))

    def where(self, condition: Operand, if_true: Operand, if_false: Operand) -> Tensor:
        return self._add(
            lambda: ttir.WhereOp(*self._values(condition), *self._values(if_true, if_false))
        )

    def output(self, *tensors: Tensor, name: str | None = None) -> None:
        """Add results to the program. `name` names a single one."""
        with located(_caller()):
            _check_name(name)
            if name is not None and (len(tensors) != 1 or name in dict(self._outputs).values()):
                raise Error(f"the name {name!r} must belong to exactly one output")
            self._outputs += [(value, name) for tensor in tensors for value in self._values(tensor)]

    def __str__(self) -> str:
        """The graph as TTIR."""
        return to_text(self._module())

    def _add(self, build: Callable[[], Operation]) -> Tensor:
        return self._add_multi_result(build)[0]

    def _add_multi_result(self, build: Callable[[], Operation]) -> tuple[Tensor, ...]:
        with located(here := _caller()):
            op = build()
            op.verify_()
            for result in op.results:
                check_shape(spec_of(result).shape)
        op.location = _attribute(here)
        self._block.add_op(op)
        return tuple(Tensor(self, result) for result in op.results)

    def _tensor(self, operand: Operand, dtype: DTypeLike | None = None) -> Tensor:
        if isinstance(operand, Handle):
            return Tensor(operand._graph, operand._value)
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

    def _module(self) -> ModuleOp:
        """A fresh copy, for passes to change."""
        copies: dict[SSAValue, SSAValue] = {}
        block = Block()
        for argument in self._block.args:
            copies[argument] = block.insert_arg(argument.type, argument.index, argument.location)
        block.add_ops(op.clone(copies) for op in self._block.ops)
        block.add_op(done := ReturnOp(*(copies[value] for value, _ in self._outputs)))
        function = FuncOp(
            self._name,
            (block.arg_types, done.operand_types),
            Region(block),
            arg_attrs=_named(self._input_names),
            res_attrs=_named([name for _, name in self._outputs]),
        )
        module = ModuleOp([function])
        module.location = function.location = done.location = _attribute(self._location)
        return module


def _check_name(name: object) -> None:
    if not isinstance(name, str | None):
        raise Error(f"a name must be a string, got {name!r}")


def _named(names: Sequence[str | None]) -> ArrayAttr[DictionaryAttr] | None:
    entries = [DictionaryAttr({NAME: StringAttr(name)} if name else {}) for name in names]
    return ArrayAttr(entries) if any(names) else None


def _type_for(number: float, company: DType) -> DType:
    if company.is_float or isinstance(number, bool):
        return company
    if isinstance(number, float):
        return promote(company, DType.F32)
    dtype = DType.I32 if company is DType.BOOL else company
    if not np.iinfo(dtype.numpy).min <= number <= np.iinfo(dtype.numpy).max:
        raise Error(f"{number} is out of range for {dtype}; cast the tensor first")
    return dtype
