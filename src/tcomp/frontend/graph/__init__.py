"""Building a program in Python."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from tcomp.core.dtypes import DType, TensorSpec, convert, unbroadcast
from tcomp.core.errors import Error, Location, located
from tcomp.core.interop import as_array
from tcomp.core.limits import check_shape
from tcomp.dialects import ttir
from tcomp.frontend.graph.builder import OpBuilder, caller, check_name, location_attribute
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.text import to_text
from tcomp.ir.dense import Elements
from tcomp.ir.functions import NAME
from tcomp.ir.state import keep_buffer
from tcomp.ir.types import spec_of, tensor_type


class _State(NamedTuple):
    name: str
    initial: Elements
    following: SSAValue


class Graph(OpBuilder[Tensor]):
    """One program, built op by op. Each op is checked as it is added, and remembers its line.

    >>> g = Graph()
    >>> x = g.input((4, 8), "f32", name="x")
    >>> y = (x @ g.constant(np.ones((8, 2), np.float32))).relu()
    >>> g.output(y)
    >>> y
    Tensor<4x2xf32>
    """

    def __init__(self, name: str = "main") -> None:
        super().__init__()
        self._name = name
        self._location = caller()
        self._input_names: list[str | None] = []
        self._states: dict[BlockArgument, _State] = {}
        self._outputs: list[tuple[SSAValue, str | None]] = []

    def input(
        self, shape: Sequence[int], dtype: DTypeLike = "f32", *, name: str | None = None
    ) -> Tensor:
        """The program's next argument."""
        with located(here := caller()):
            sizes = tuple(shape) if np.iterable(shape) else (shape,)
            if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
                raise Error(f"shapes must be static, with sizes of 0 or more, got {sizes}")
            check_name(name)
            if name is not None and name in self._input_names:
                raise Error(f"there is already an input named {name!r}")
            spec = TensorSpec(tuple(map(operator.index, sizes)), DType.of(dtype))
            check_shape(spec.shape)
        index, location = len(self._input_names), location_attribute(here)
        self._input_names.append(name)
        return Tensor(self, self._block.insert_arg(tensor_type(spec), index, location))

    def state(
        self, initial: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> Tensor:
        """What a session holds as a run starts. Programs that are compiled together share a name's.

        >>> g = Graph()
        >>> total = g.state(np.zeros(4, np.float32), name="total")
        >>> g.assign(total, new := total + g.input((4,)))
        >>> g.output(new)
        """
        with located(here := caller()):
            check_name(name)
            name = name or f"state{len(self._states)}"
            if any(name == other.name for other in self._states.values()):
                raise Error(f"there is already a state named {name!r}")
            array = as_array(initial)
            spec = TensorSpec(array.shape, DType.of(array.dtype if dtype is None else dtype))
            check_shape(spec.shape)
            copy = np.broadcast_to(np.array(convert(unbroadcast(array), spec.dtype)), spec.shape)
        return self._keep(name, Elements(copy), here)

    def _keep(self, name: str, initial: Elements, place: Location) -> Tensor:
        index, location = len(self._block.args), location_attribute(place)
        argument = self._block.insert_arg(tensor_type(initial.spec), index, location)
        self._states[argument] = _State(name, initial, argument)
        return Tensor(self, argument)

    def assign(self, state: Tensor, value: Tensor) -> None:
        """What the run leaves in `state`. That tensor itself still stands for the old value."""
        with located(caller()):
            old, new = self._values(state, value)
            if not isinstance(old, BlockArgument) or old not in self._states:
                raise Error(f"only what Graph.state gave can be assigned to, got {state!r}")
            if new.type != old.type:
                name = self._states[old].name
                raise Error(f"state {name!r} is {spec_of(old)}, and cannot take {spec_of(new)}")
            self._states[old] = self._states[old]._replace(following=new)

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

    def output(self, *tensors: Tensor, name: str | None = None) -> None:
        """Add results to the program. `name` names a single one."""
        with located(caller()):
            check_name(name)
            if name is not None and (len(tensors) != 1 or name in dict(self._outputs).values()):
                raise Error(f"the name {name!r} must belong to exactly one output")
            self._outputs += [(value, name) for tensor in tensors for value in self._values(tensor)]

    def __str__(self) -> str:
        """The graph as TTIR."""
        return to_text(self._module())

    def _handle(self, value: SSAValue) -> Tensor:
        return Tensor(self, value)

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
            arg_attrs=_named([*self._input_names, *(None for _ in self._states)]),
            res_attrs=_named([name for _, name in self._outputs]),
        )
        for argument, (name, initial, following) in self._states.items():
            keep_buffer(function, name, block.args[argument.index], copies[following], initial)
        module = ModuleOp([function])
        module.location = function.location = done.location = location_attribute(self._location)
        return module


def _named(names: Sequence[str | None]) -> ArrayAttr[DictionaryAttr] | None:
    entries = [DictionaryAttr({NAME: StringAttr(name)} if name else {}) for name in names]
    return ArrayAttr(entries) if any(names) else None
