"""linalg's named ops that are parallel in every loop."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.scalar import Scalars
from tcomp.dialects.linalg.structured import Named, extents, map_of
from tcomp.dialects.signatures.base import Precision
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.types import is_tensor
from tcomp.ir.verify import error_at


class Pointwise(Named, ABC):
    def maps(self) -> list[AffineMap]:
        return [AffineMap.identity(len(extents(self.outputs[0])))] * len(self.operands)


@irdl_op_definition
class CopyOp(Pointwise):
    name = "linalg.copy"

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return self.converted(scalars, elements[0])


@irdl_op_definition
class FillOp(Named):
    name = "linalg.fill"

    def maps(self) -> list[AffineMap]:
        rank = len(extents(self.outputs[0]))
        return [map_of(rank, ()), AffineMap.identity(rank)]

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return self.converted(scalars, elements[0])


class Rearranging(Named, ABC):
    """Written `ins(...) outs(...) KEYWORD = [1, 0]`, with no result type."""

    KEYWORD: ClassVar[str]

    def __init__(self, input: SSAValue, output: SSAValue, axes: Sequence[int]) -> None:
        super().__init__([input], [output], (), **{self.KEYWORD: i64_array(axes)})

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return elements[0]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inputs, outputs = syntax.parse_group(parser, "ins"), syntax.parse_group(parser, "outs")
        return cls.build(
            operands=[inputs, outputs],
            properties={cls.KEYWORD: i64_array(syntax.parse_assigned(parser, cls.KEYWORD))},
            attributes=parser.parse_optional_attr_dict(),
            result_types=[[value.type for value in outputs if is_tensor(value)]],
        )

    def print(self, printer: Printer) -> None:
        syntax.print_group(printer, "ins", self.inputs)
        syntax.print_group(printer, "outs", self.outputs)
        axes = syntax.listed(plain(self.properties[self.KEYWORD]))
        printer.print_string(f" {self.KEYWORD} = {axes}")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class TransposeOp(Rearranging):
    """Axis i of the output is axis `permutation[i]` of the input."""

    name = "linalg.transpose"
    KEYWORD: ClassVar = "permutation"
    permutation = prop_def(DenseArrayBase)

    def maps(self) -> list[AffineMap]:
        order, rank = plain(self.permutation), len(extents(self.outputs[0]))
        if sorted(order) != list(range(rank)):
            raise error_at(self, f"{list(order)} is not a permutation of {rank} axes")
        return [map_of(rank, map(order.index, range(rank))), AffineMap.identity(rank)]


@irdl_op_definition
class BroadcastOp(Rearranging):
    """`dimensions` are the axes of the output that the input lacks."""

    name = "linalg.broadcast"
    KEYWORD: ClassVar = "dimensions"
    dimensions = prop_def(DenseArrayBase)

    def maps(self) -> list[AffineMap]:
        added, rank = plain(self.dimensions), len(extents(self.outputs[0]))
        kept = [axis for axis in range(rank) if axis not in added]
        if len(kept) + len(added) != rank:
            raise error_at(self, f"{list(added)} must be distinct axes of an output of rank {rank}")
        return [map_of(rank, kept), AffineMap.identity(rank)]


class Unary(Pointwise, ABC):
    PRECISION: ClassVar = Precision.ROUNDS
    SCALAR: ClassVar[str]

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return scalars(self.SCALAR, elements[0])


class Binary(Pointwise, ABC):
    PRECISION: ClassVar = Precision.ROUNDS
    ARITY: ClassVar = 2
    SCALAR: ClassVar[tuple[str, str]]
    """For floats, and for integers."""

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return scalars.by_type(*self.SCALAR, *elements[:2])


@irdl_op_definition
class AbsOp(Unary):
    name = "linalg.abs"
    SCALAR: ClassVar = "math.absf"


@irdl_op_definition
class CeilOp(Unary):
    name = "linalg.ceil"
    SCALAR: ClassVar = "math.ceil"


@irdl_op_definition
class FloorOp(Unary):
    name = "linalg.floor"
    SCALAR: ClassVar = "math.floor"


@irdl_op_definition
class RoundOp(Unary):
    name = "linalg.round"
    SCALAR: ClassVar = "math.round"


@irdl_op_definition
class NegFOp(Unary):
    name = "linalg.negf"
    SCALAR: ClassVar = "arith.negf"


@irdl_op_definition
class ExpOp(Unary):
    name = "linalg.exp"
    SCALAR: ClassVar = "math.exp"


@irdl_op_definition
class LogOp(Unary):
    name = "linalg.log"
    SCALAR: ClassVar = "math.log"


@irdl_op_definition
class SqrtOp(Unary):
    name = "linalg.sqrt"
    SCALAR: ClassVar = "math.sqrt"


@irdl_op_definition
class RsqrtOp(Unary):
    name = "linalg.rsqrt"
    SCALAR: ClassVar = "math.rsqrt"


@irdl_op_definition
class TanhOp(Unary):
    name = "linalg.tanh"
    SCALAR: ClassVar = "math.tanh"


@irdl_op_definition
class ErfOp(Unary):
    name = "linalg.erf"
    SCALAR: ClassVar = "math.erf"


@irdl_op_definition
class AddOp(Binary):
    name = "linalg.add"
    SCALAR: ClassVar = ("arith.addf", "arith.addi")


@irdl_op_definition
class SubOp(Binary):
    name = "linalg.sub"
    SCALAR: ClassVar = ("arith.subf", "arith.subi")


@irdl_op_definition
class MulOp(Binary):
    name = "linalg.mul"
    SCALAR: ClassVar = ("arith.mulf", "arith.muli")


@irdl_op_definition
class DivOp(Binary):
    name = "linalg.div"
    SCALAR: ClassVar = ("arith.divf", "arith.divsi")


@irdl_op_definition
class MaxOp(Binary):
    name = "linalg.max"
    SCALAR: ClassVar = ("arith.maximumf", "arith.maxsi")


@irdl_op_definition
class MinOp(Binary):
    name = "linalg.min"
    SCALAR: ClassVar = ("arith.minimumf", "arith.minsi")


@irdl_op_definition
class PowFOp(Binary):
    name = "linalg.powf"
    SCALAR: ClassVar = ("math.powf", "math.powf")


@irdl_op_definition
class SquareOp(Unary):
    name = "linalg.square"

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return scalars("arith.mulf", elements[0], elements[0])


@irdl_op_definition
class ReciprocalOp(Unary):
    name = "linalg.reciprocal"

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return scalars("arith.divf", scalars.constant(1, elements[0].type), elements[0])


@irdl_op_definition
class SelectOp(Pointwise):
    name = "linalg.select"
    ARITY: ClassVar = 3

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return scalars("arith.select", *elements[:3])
