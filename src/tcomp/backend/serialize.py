"""Finished TTNN to a `Package`. Any op is stored as its operands and its properties."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from tcomp.binary.model import ABSENT, Distribution, Op, Package, Port, Program, TensorType
from tcomp.dialects import ttnn
from tcomp.dialects.signatures.base import TensorOp
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dialects.ttnn.attributes import placement_of
from tcomp.errors import Location, located
from tcomp.ir.attributes import plain, plain_properties
from tcomp.ir.functions import input_names, output_names, programs, return_of
from tcomp.ir.locations import location_of
from tcomp.ir.types import spec_of


def serialize(
    module: ModuleOp, target: str, distributions: Sequence[Sequence[Distribution]]
) -> Package:
    """`distributions` has one entry for each argument of each program."""
    pairs = zip(programs(module), distributions, strict=True)
    return Package(target, tuple(_Serializer().program(*pair) for pair in pairs))


def _where(subject: Operation | BlockArgument) -> Location | None:
    """An argument written in generic syntax has no position of its own."""
    parent = subject.parent_op() if isinstance(subject, Operation) else subject.block.parent_op()
    return location_of(subject) or (_where(parent) if parent else None)


def _place(subject: Operation | BlockArgument) -> Location:
    return _where(subject) or Location("<unknown>")


class _Serializer:
    def __init__(self) -> None:
        self._numbers: dict[SSAValue, int] = {}
        self._tensors: list[TensorType] = []
        self._setup: list[Op] = []

    def program(self, function: FuncOp, distributions: Sequence[Distribution]) -> Program:
        arguments = zip(input_names(function), function.args, distributions, strict=True)
        inputs = tuple(
            Port(name, self._define(arg), _place(arg), how) for name, arg, how in arguments
        )
        ops, done = self._body(function), return_of(function)
        results = zip(output_names(function), done.operands, strict=True)
        outputs = tuple(Port(name, self._numbers[value], _place(done)) for name, value in results)
        return Program(
            function.sym_name.data,
            tuple(self._tensors),
            inputs,
            outputs,
            tuple(self._setup),
            tuple(ops),
            _place(function),
        )

    def _define(self, value: SSAValue) -> int:
        self._numbers[value] = len(self._tensors)
        self._tensors.append(TensorType(spec_of(value), placement_of(value)))
        return self._numbers[value]

    def _body(self, function: FuncOp) -> list[Op]:
        ops = []
        for op in function.body.block.ops:
            if isinstance(op, LoadCachedOp):
                self._setup += self._body(callee := op.function())
                cached = zip(op.results, return_of(callee).operands, strict=True)
                self._numbers.update({result: self._numbers[value] for result, value in cached})
            elif not isinstance(op, ReturnOp | ttnn.GetDeviceOp):  # A binary has just one device.
                with located(_place(op)):
                    ops.append(self._op(op))
        return ops

    def _op(self, op: Operation) -> Op:
        operands = op.slots() if isinstance(op, TensorOp) else op.operands
        attributes = plain_properties(op)
        attributes.pop("operandSegmentSizes", None)
        return Op(
            name=op.name,
            operands=tuple(ABSENT if value is None else self._numbers[value] for value in operands),
            results=tuple(map(self._define, op.results)),
            attributes=attributes,
            location=_place(op),
            host_reason=plain(op.attributes.get(ttnn.ON_HOST_BECAUSE)),
        )
