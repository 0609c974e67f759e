"""Finished IR to a `Package`. Any op is stored as its operands and its properties."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tcomp.backend.globals import Numbering, initial_state
from tcomp.binary.model import (
    ABSENT,
    STANDARD_NORMAL,
    Distribution,
    Op,
    Package,
    Port,
    Program,
    TensorType,
)
from tcomp.core import blockfloat
from tcomp.core.errors import Location, located
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.attributes import plain
from tcomp.ir.dense import DenseAttr, Elided
from tcomp.ir.functions import (
    function_named,
    input_names,
    output_names,
    outputs_of,
    programs,
    return_of,
)
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import argument_port, mesh_of, result_port
from tcomp.ir.state import hidden_results, states
from tcomp.ir.types import passed_spec
from tcomp.layout.placement import ON_HOST

Distributions = Sequence[Sequence[Distribution]]
"""One for each argument of each program."""
Operands = Sequence[SSAValue | None]
Results = Sequence[SSAValue] | None


def _where(subject: Operation | BlockArgument) -> Location | None:
    """An argument written in generic syntax has no position of its own."""
    parent = subject.parent_op() if isinstance(subject, Operation) else subject.block.parent_op()
    return location_of(subject) or (_where(parent) if parent else None)


def place_of(subject: Operation | BlockArgument) -> Location:
    return _where(subject) or Location("<unknown>")


def completes(op: Operation) -> tuple[str, ...] | None:
    names: tuple[str, ...] | None = plain(op.attributes.get(ttir.COMPLETES))
    return names


def in_blocks(op: Op, format: str, value: Attribute | None = None) -> Op:
    """A constant or a cast, whose result is block floats."""
    if op.name != "ttnn.constant":
        return replace(op, name="bfp.round", attributes={"format": format})
    if isinstance(value, DenseAttr) and isinstance(value.data, Elided):
        data = np.broadcast_to(np.uint8(0), blockfloat.packed_bytes(value.data.spec.shape, format))
    else:
        data = blockfloat.pack(op.attributes["value"], format)
    chips = {"chips": op.attributes["chips"]} if "chips" in op.attributes else {}
    return replace(op, name="bfp.constant", attributes={"format": format, "data": data, **chips})


def _holding(state: str, port: Port, is_hidden: bool) -> Port:
    return replace(port, name=state if is_hidden else port.name, state=state, is_hidden=is_hidden)


class Serializer:
    """Writes one program. A target whose ops have regions or other types overrides what differs."""

    def __init__(self) -> None:
        self.numbers: dict[SSAValue, int] = {}
        self.tensors: list[TensorType] = []
        self.setup: list[Op] = []
        self._weights = Numbering({})

    @classmethod
    def package(cls, module: ModuleOp, target: str, distributions: Distributions) -> Package:
        pairs, table = zip(programs(module), distributions, strict=True), dict[Hashable, int]()
        written = tuple(cls()._with_globals(*pair, table) for pair in pairs)
        return Package(target, written, state=initial_state(programs(module)), mesh=mesh_of(module))

    def _with_globals(
        self, function: FuncOp, distributions: Sequence[Distribution], table: dict[Hashable, int]
    ) -> Program:
        self._weights = Numbering(table)
        program = self.program(function, distributions)
        inputs, outputs = list(program.inputs), list(program.outputs)
        if mesh_of(function).size > 1:
            for ports, port_of in ((inputs, argument_port), (outputs, result_port)):
                for i, port in enumerate(ports):
                    _, sharding, presharded = port_of(function, i)
                    ports[i] = replace(port, sharding=sharding, presharded=presharded)
        hidden = hidden_results(function)
        for name, argument, result, _, is_hidden in states(function):
            inputs[argument.index] = _holding(name, inputs[argument.index], is_hidden)
            outputs[result] = _holding(name, outputs[result], result in hidden)
        numbers = self._weights.numbers
        return replace(program, inputs=tuple(inputs), outputs=tuple(outputs), globals=numbers)

    def program(self, function: FuncOp, distributions: Sequence[Distribution]) -> Program:
        arguments = zip(input_names(function), function.args, distributions, strict=True)
        inputs = tuple(
            Port(name, self.define(arg), place_of(arg), how) for name, arg, how in arguments
        )
        ops, end = self.body(function), place_of(function.get_return_op() or function)
        results = zip(output_names(function), outputs_of(function), strict=True)
        return Program(
            function.sym_name.data,
            tuple(self.tensors),
            inputs,
            tuple(Port(name, self.numbers[value], end) for name, value in results),
            tuple(self.setup),
            tuple(ops),
            place_of(function),
        )

    def tensor_type(self, value: SSAValue) -> TensorType:
        return TensorType(passed_spec(value), placement_of(value) if has_layout(value) else ON_HOST)

    def define(self, value: SSAValue) -> int:
        self.numbers[value] = len(self.tensors)
        self.tensors.append(self.tensor_type(value))
        return self.numbers[value]

    def body(self, function: FuncOp) -> list[Op]:
        ops = []
        for op in function.body.block.ops:
            if isinstance(op, LoadCachedOp):
                self.setup += self.body(callee := op.function())
                cached = zip(op.results, return_of(callee).operands, strict=True)
                self.numbers.update({result: self.numbers[value] for result, value in cached})
            elif not isinstance(op, ReturnOp | ttnn.GetDeviceOp):  # A binary has just one device.
                with located(place_of(op)):
                    ops.append(self.op(op))
                self._weights.add(ops[-1], op.properties.values(), self.tensors)
        return ops

    def op(self, op: Operation) -> Op:
        operands = op.slots() if isinstance(op, TensorOp) else op.operands
        written = self.stored(op, operands, **self.attributes(op))
        if isinstance(op, ttnn.ShardedConstantOp):
            attributes = {**written.attributes, "chips": op.chips}
            written = replace(written, name="ttnn.constant", attributes=attributes)
        packs = written.name in ("ttnn.constant", "ttnn.typecast")
        if packs and (packing := self.tensors[written.results[0]].placement.packing):
            return in_blocks(written, packing, op.properties.get("value"))
        return written

    def stored(
        self, op: Operation, operands: Operands = (), results: Results = None, /, **attributes: Any
    ) -> Op:
        """Numbers the results, which are the op's own unless others are given."""
        return Op(
            name=op.name,
            operands=tuple(ABSENT if value is None else self.numbers[value] for value in operands),
            results=tuple(map(self.define, op.results if results is None else results)),
            attributes=attributes,
            location=place_of(op),
            host_reason=plain(op.attributes.get(ttnn.ON_HOST_BECAUSE)),
            completes=completes(op),
        )

    def attributes(self, op: Operation) -> dict[str, Any]:
        return {
            name: self._attribute(op, value)
            for name, value in op.properties.items()
            if name != "operandSegmentSizes"
        }

    def _attribute(self, op: Operation, value: Attribute) -> Any:
        """A function that the op names is stored inside it, as a program."""
        if isinstance(value, ArrayAttr):
            return tuple(self._attribute(op, item) for item in value)
        if isinstance(value, SymbolRefAttr) and (function := function_named(value, op)):
            return type(self)().program(function, [STANDARD_NORMAL] * len(function.args))
        return plain(value)
