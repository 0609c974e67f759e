"""Ops that make a tensor, or rearrange one by static rules.

A `dynamic_` op takes its sizes as tensors. Its result's type is static here, and so are they.
"""

from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def, var_operand_def
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.core.dtypes import DType, Shape, TensorSpec, format_shape
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.movement import concatenated
from tcomp.dialects.stablehlo.base import FLOATS, INTEGERS, Ints, OneResult
from tcomp.dialects.stablehlo.syntax import Properties, integer, integers
from tcomp.ir.attributes import i64_array
from tcomp.ir.dense import DenseAttr
from tcomp.ir.types import spec_of, tensor_type


class Constant(OneResult):
    value = prop_def(DenseAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
        if not isinstance(value, DenseAttr):
            parser.raise_error("expected a dense constant")
        result = tensor_type(value.data.spec)
        return cls.create(result_types=[result], properties={"value": value}, attributes=attributes)

    def infer(self) -> TensorSpec:
        return self.value.data.spec


class ConstantOp(Constant):
    name = "stablehlo.constant"


def require_sizes(op: OneResult, count: int, *lists: SSAValue) -> None:
    for value in lists:
        op.require_dtype("a list of sizes", value, INTEGERS)
        op.require("a list of sizes", value, TensorSpec((count,), spec_of(value).dtype))


class Iota(OneResult):
    CLAUSES: ClassVar = {"dim": integer("iota_dimension")}
    iota_dimension = prop_def(IntegerAttr)

    def infer(self) -> TensorSpec:
        self.axis("iota_dimension", self.spec.rank)
        self.require_dtype("the result", self.result, INTEGERS + FLOATS)
        require_sizes(self, self.spec.rank, *self.operands)
        return self.spec


class IotaOp(Iota):
    name = "stablehlo.iota"


class DynamicIotaOp(Iota):
    name = "stablehlo.dynamic_iota"
    output_shape = operand_def(TensorType)


class GetDimensionSizeOp(OneResult):
    name = "stablehlo.get_dimension_size"
    CLAUSES: ClassVar = {"dim": integer("dimension")}
    operand = operand_def(TensorType)
    dimension = prop_def(IntegerAttr)

    def size(self) -> int:
        return shape_of(self.operand)[self.axis("dimension", spec_of(self.operand).rank)]

    def infer(self) -> TensorSpec:
        self.size()
        return TensorSpec((), DType.I32)


class Movement(OneResult):
    """Gives elements of its first operand."""

    @property
    def source(self) -> TensorSpec:
        return spec_of(self.operands[0])

    def infer_shape(self) -> Shape:
        return self.spec.shape

    def infer(self) -> TensorSpec:
        return TensorSpec(self.infer_shape(), self.source.dtype)


class Reshape(Movement):
    def infer_shape(self) -> Shape:
        if self.source.size != self.spec.size:
            raise self.error(
                f"{self.source} has {self.source.size:,} elements, "
                f"and {self.spec} {self.spec.size:,}"
            )
        require_sizes(self, self.spec.rank, *self.operands[1:])
        return self.spec.shape


class ReshapeOp(Reshape):
    name = "stablehlo.reshape"
    operand = operand_def(TensorType)


class DynamicReshapeOp(Reshape):
    name = "stablehlo.dynamic_reshape"
    operand = operand_def(TensorType)
    output_shape = operand_def(TensorType)


class BroadcastInDim(Movement):
    """Axis i of the operand becomes axis `dims[i]` of the result."""

    CLAUSES: ClassVar = {"dims": integers("broadcast_dimensions")}
    broadcast_dimensions = prop_def(Ints)

    def infer_shape(self) -> Shape:
        dims, shape = self.ints("broadcast_dimensions", self.source.rank), self.spec.shape
        if len(set(dims)) != len(dims) or not set(dims) <= set(range(len(shape))):
            raise self.error(f"dims {list(dims)} must be distinct axes of {format_shape(shape)}")
        for axis, (size, dim) in enumerate(zip(self.source.shape, dims, strict=True)):
            if size not in (1, shape[dim]):
                raise self.error(
                    f"the operand's dimension {axis} must be 1 or {shape[dim]}, "
                    f"the result's dimension {dim}, but is {size}"
                )
        require_sizes(self, len(shape), *self.operands[1:])
        return shape


class BroadcastInDimOp(BroadcastInDim):
    name = "stablehlo.broadcast_in_dim"
    operand = operand_def(TensorType)


class DynamicBroadcastInDimOp(BroadcastInDim):
    name = "stablehlo.dynamic_broadcast_in_dim"
    operand = operand_def(TensorType)
    output_shape = operand_def(TensorType)
    known_expanding_dimensions = opt_prop_def(Ints)
    known_nonexpanding_dimensions = opt_prop_def(Ints)


class BroadcastOp(Movement):
    """Adds leading axes."""

    name = "stablehlo.broadcast"
    CLAUSES: ClassVar = {"sizes": integers("broadcast_sizes")}
    operand = operand_def(TensorType)
    broadcast_sizes = prop_def(Ints)

    def infer_shape(self) -> Shape:
        return self.ints("broadcast_sizes") + self.source.shape


class TransposeOp(Movement):
    name = "stablehlo.transpose"
    CLAUSES: ClassVar = {"dims": integers("permutation")}
    operand = operand_def(TensorType)
    permutation = prop_def(Ints)

    def infer_shape(self) -> Shape:
        order = self.ints("permutation", self.source.rank)
        self.require_axes("the permutation", order, self.source.rank)
        return tuple(self.source.shape[axis] for axis in order)


class ReverseOp(Movement):
    name = "stablehlo.reverse"
    CLAUSES: ClassVar = {"dims": integers("dimensions")}
    operand = operand_def(TensorType)
    dimensions = prop_def(Ints)

    def infer_shape(self) -> Shape:
        self.require_axes("dimensions", self.ints("dimensions"), self.source.rank)
        return self.source.shape


class ConcatenateOp(Movement):
    name = "stablehlo.concatenate"
    CLAUSES: ClassVar = {"dim": integer("dimension")}
    inputs = var_operand_def(TensorType)
    dimension = prop_def(IntegerAttr)

    def infer_shape(self) -> Shape:
        if not self.inputs:
            raise self.error("takes at least 1 operand, got 0")
        self.common_dtype(*self.inputs)
        return concatenated(self, self.axis("dimension", self.source.rank))


class SliceOp(Movement):
    name = "stablehlo.slice"
    operand = operand_def(TensorType)
    start_indices = prop_def(Ints)
    limit_indices = prop_def(Ints)
    strides = prop_def(Ints)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        def bounds() -> Shape:
            start = parser.parse_integer()
            parser.parse_punctuation(":")
            limit, strided = parser.parse_integer(), parser.parse_optional_punctuation(":")
            return start, limit, parser.parse_integer() if strided else 1

        operand = parser.parse_unresolved_operand()
        rows = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, bounds)
        for column, name in enumerate(("start_indices", "limit_indices", "strides")):
            properties[name] = i64_array(row[column] for row in rows)
        return [operand]

    def ranges(self) -> list[range]:
        rank = self.source.rank
        starts, limits = self.ints("start_indices", rank), self.ints("limit_indices", rank)
        return list(map(range, starts, limits, self.positive("strides", rank)))

    def infer_shape(self) -> Shape:
        ranges = self.ranges()
        for axis, (taken, size) in enumerate(zip(ranges, self.source.shape, strict=True)):
            if not 0 <= taken.start <= taken.stop <= size:
                raise self.error(
                    f"{taken.start}:{taken.stop} is no range within dimension {axis}, "
                    f"of size {size}"
                )
        return tuple(map(len, ranges))


class Pad(Movement):
    """Puts `interior` values between elements, then adds edges, or cuts them if negative."""

    def require_value(self) -> None:
        self.require("the padding value", self.operands[1], TensorSpec((), self.source.dtype))

    def padded_shape(self, low: Shape, high: Shape, interior: Shape) -> Shape:
        if min(interior, default=0) < 0:
            raise self.error(f"interior padding cannot be negative, got {list(interior)}")
        rows = zip(self.source.shape, low, high, interior, strict=True)
        return tuple(before + n + max(n - 1, 0) * gap + after for n, before, after, gap in rows)


class PadOp(Pad):
    name = "stablehlo.pad"
    CLAUSES: ClassVar = {
        "low": integers("edge_padding_low"),
        "high": integers("edge_padding_high"),
        "interior": integers("interior_padding"),
    }
    operand = operand_def(TensorType)
    padding_value = operand_def(TensorType)
    edge_padding_low = prop_def(Ints)
    edge_padding_high = prop_def(Ints)
    interior_padding = prop_def(Ints)

    def amounts(self) -> list[Shape]:
        names = ("edge_padding_low", "edge_padding_high", "interior_padding")
        return [self.ints(name, self.source.rank) for name in names]

    def infer_shape(self) -> Shape:
        self.require_value()
        return self.padded_shape(*self.amounts())


class DynamicPadOp(Pad):
    name = "stablehlo.dynamic_pad"
    operand = operand_def(TensorType)
    padding_value = operand_def(TensorType)
    edge_padding_low = operand_def(TensorType)
    edge_padding_high = operand_def(TensorType)
    interior_padding = operand_def(TensorType)

    def infer_shape(self) -> Shape:
        self.require_value()
        require_sizes(self, self.source.rank, *self.operands[2:])
        return self.spec.shape
