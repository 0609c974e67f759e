"""Contractions and convolutions. They sum in the result's type, or a wider one."""

import re
from abc import abstractmethod
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, StringAttr, TensorType
from xdsl.irdl import operand_def, opt_prop_def, prop_def
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.core.dtypes import Shape, TensorSpec, format_shape
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.stablehlo.attributes import (
    ConvolutionDimensions,
    DotDimensions,
    RaggedDotDimensions,
    parse_integers,
)
from tcomp.dialects.stablehlo.base import INTEGERS, Ints, OneResult
from tcomp.dialects.stablehlo.reduction import Window, padding_of
from tcomp.dialects.stablehlo.syntax import Clause, Properties, ignored, integers, parse_clause
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.types import spec_of

Pair = tuple[Shape, Shape]


class Contraction(OneResult):
    """The result's axes: the batch, the left's free ones, the right's."""

    CLAUSES: ClassVar[dict[str, Clause]] = {"precision": ignored}
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    precision_config = opt_prop_def()

    @abstractmethod
    def roles(self) -> tuple[Pair, Pair]:
        """The contracted axes of each operand, then the batch axes."""

    def contracted_shape(self, dropped: Shape = ()) -> Shape:
        """`dropped` are further axes of `rhs` that the result lacks."""
        contracted, batch = self.roles()
        shapes, free = [shape_of(self.lhs), shape_of(self.rhs)], []
        named = batch[0] + contracted[0], batch[1] + contracted[1] + dropped
        for shape, axes in zip(shapes, named, strict=True):
            self.require_axes("batch and contracting dimensions", axes, len(shape))
            free += [size for axis, size in enumerate(shape) if axis not in axes]
        for role, pair in (("contracting", contracted), ("batch", batch)):
            left, right = ([s[axis] for axis in axes] for s, axes in zip(shapes, pair, strict=True))
            if left != right:
                raise self.error(
                    f"{role} dimensions must match, but {format_shape(shapes[0])} has {left} "
                    f"and {format_shape(shapes[1])} has {right}"
                )
        return (*left, *free)

    def infer(self) -> TensorSpec:
        return TensorSpec(self.contracted_shape(), self.spec.dtype)


def _pair(role: str) -> Clause:
    def read(parser: Parser) -> Properties:
        left = i64_array(parse_integers(parser))
        parser.parse_characters("x")
        right = i64_array(parse_integers(parser))
        return {f"lhs_{role}_dimensions": left, f"rhs_{role}_dimensions": right}

    return read


class DotGeneralOp(Contraction):
    name = "stablehlo.dot_general"
    CLAUSES: ClassVar = {
        "batching_dims": _pair("batching"),
        "contracting_dims": _pair("contracting"),
        "precision": ignored,
        "algorithm": ignored,
    }
    dot_dimension_numbers = prop_def(DotDimensions)
    algorithm = opt_prop_def()

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        fields: Properties = {}
        operands = super().parse_arguments(parser, fields)
        lists = {key: plain(value) for key, value in fields.items()}
        properties["dot_dimension_numbers"] = DotDimensions.of(**lists)
        return operands

    def roles(self) -> tuple[Pair, Pair]:
        left, right, *contracted = self.dot_dimension_numbers.plain().values()
        return (contracted[0], contracted[1]), (left, right)


class DotOp(Contraction):
    name = "stablehlo.dot"

    def roles(self) -> tuple[Pair, Pair]:
        left, right = map(spec_of, self.operands)
        if not {left.rank, right.rank} <= {1, 2}:
            raise self.error(f"takes vectors and matrices, got {left} and {right}")
        return ((left.rank - 1,), (0,)), ((), ())


class EinsumOp(Contraction):
    name = "stablehlo.einsum"
    CLAUSES: ClassVar = {"config": lambda p: {"einsum_config": StringAttr(p.parse_str_literal())}}
    einsum_config = prop_def(StringAttr)

    def labels(self) -> tuple[str, str, str]:
        match = re.fullmatch(r"(\w*),(\w*)->(\w*)", self.einsum_config.data.replace(" ", ""))
        left, right, out = match.groups() if match else ("", "", "?")
        ranks = [len(shape_of(operand)) for operand in self.operands]
        if (
            [len(left), len(right)] != ranks
            or any(len(set(labels)) != len(labels) for labels in (left, right, out))
            or not set(left) ^ set(right) <= set(out) <= set(left + right)
        ):
            raise self.error(
                f"'{self.einsum_config.data}' must label {ranks[0]} and {ranks[1]} axes, with "
                "each label once in two or three of its parts"
            )
        return left, right, out

    def roles(self) -> tuple[Pair, Pair]:
        left, right, out = self.labels()
        summed, batch = ([c for c in left if c in right and (c in out) == kept] for kept in (0, 1))
        return (
            (tuple(map(left.index, summed)), tuple(map(right.index, summed))),
            (tuple(map(left.index, batch)), tuple(map(right.index, batch))),
        )

    def order(self) -> Shape:
        """The axis of the product for each axis of the result."""
        left, right, out = self.labels()
        product = [left[axis] for axis in self.roles()[1][0]]
        product += [c for c in left + right if (c in left) != (c in right)]
        return tuple(map(product.index, out))

    def infer(self) -> TensorSpec:
        shape = self.contracted_shape()
        return TensorSpec(tuple(shape[axis] for axis in self.order()), self.spec.dtype)


class RaggedDotOp(Contraction):
    """A contraction in which one axis of `lhs` is cut into runs, of the lengths in `group_sizes`.

    If that axis is free, each run meets its own matrix of `rhs`. If it is contracted, each run
    gives its own product, along a new first axis. If it is of the batch, the runs change nothing.
    """

    name = "chlo.ragged_dot"
    lhs = operand_def(TensorType)  # Again, since a class's own operands come before its base's.
    rhs = operand_def(TensorType)
    group_sizes = operand_def(TensorType)
    ragged_dot_dimension_numbers = prop_def(RaggedDotDimensions)

    def roles(self) -> tuple[Pair, Pair]:
        left, right, *contracted = self.ragged_dot_dimension_numbers.plain().values()
        return (contracted[0], contracted[1]), (left, right)

    def grouped(self) -> tuple[int, Shape]:
        """The ragged axis, and the axis of `rhs` that runs over the groups, if it has one."""
        *_, ragged, groups = self.ragged_dot_dimension_numbers.plain().values()
        self.require_axes("lhs_ragged_dimensions", ragged, spec_of(self.lhs).rank)
        (summed, _), (batch, _) = self.roles()
        if len(ragged) != 1 or len(groups) != (ragged[0] not in summed + batch):
            raise self.error(
                "needs one ragged dimension, and one group dimension just if that is free, "
                f"got {list(ragged)} and {list(groups)}"
            )
        return ragged[0], groups

    def leading(self) -> Shape:
        """The axes of `lhs` along which the sizes of the groups differ."""
        ((summed, _), (batch, _)), (ragged, _) = self.roles(), self.grouped()
        free = (axis for axis in range(spec_of(self.lhs).rank) if axis not in summed + batch)
        order = (*batch, *(summed if ragged in summed else free))
        return order[: order.index(ragged)] if spec_of(self.group_sizes).rank > 1 else ()

    def infer(self) -> TensorSpec:
        ragged, groups = self.grouped()
        shape, sizes = self.contracted_shape(groups), shape_of(self.group_sizes)
        count = [shape_of(self.rhs)[axis] for axis in groups] or sizes[-1:] or [1]
        wanted = (*(shape_of(self.lhs)[axis] for axis in self.leading()), *count)
        self.require_dtype("group_sizes", self.group_sizes, INTEGERS)
        self.require(
            "group_sizes", self.group_sizes, spec_of(self.group_sizes)._replace(shape=wanted)
        )
        return TensorSpec(sizes[-1:] * (ragged in self.roles()[0][0]) + shape, self.spec.dtype)


def _padding(parser: Parser) -> Properties:
    start = parser.pos
    rows = parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parse_integers(parser)
    )
    if any(len(row) != 2 for row in rows):
        parser.raise_error("padding is written as a pair [low, high] for each axis", start)
    return {"padding": DenseAttr(Elements(np.array(rows, np.int64).reshape(-1, 2)))}


def _reversal(parser: Parser) -> Properties:
    flags = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
    return {"window_reversal": DenseAttr(Elements(np.array(flags, np.bool_)))}


_WINDOW = {
    "stride": integers("window_strides"),
    "pad": _padding,
    "lhs_dilate": integers("lhs_dilation"),
    "rhs_dilate": integers("rhs_dilation"),
    "reverse": _reversal,
}


def _window(parser: Parser) -> Properties:
    parts = parser.parse_comma_separated_list(
        parser.Delimiter.BRACES, lambda: parse_clause(parser, _WINDOW)
    )
    return {key: value for part in parts for key, value in part.items()}


class Convolution(OneResult):
    """Over any number of spatial axes, in any layout."""

    window_strides = opt_prop_def(Ints)
    lhs_dilation = opt_prop_def(Ints)
    rhs_dilation = opt_prop_def(Ints)
    window_reversal = opt_prop_def(Ints)
    dimension_numbers = prop_def(ConvolutionDimensions)
    feature_group_count = prop_def(IntegerAttr)
    batch_group_count = prop_def(IntegerAttr)
    precision_config = opt_prop_def()

    def shapes(self) -> list[Shape]:
        """Of the input, the kernel and the result, as NCHW and OIHW."""
        values, orders = (*self.operands[:2], self.result), self.dimension_numbers.data
        if len({len(shape_of(value)) for value in values} | set(map(len, orders))) != 1:
            raise self.error(
                f"the layouts have {', '.join(str(len(order)) for order in orders)} axes, for "
                f"{', '.join(str(spec_of(value)) for value in values)}; all must have one rank"
            )
        return [tuple(map(shape_of(v).__getitem__, o)) for v, o in zip(values, orders, strict=True)]

    def windows(self, low: Shape, high: Shape) -> list[Window]:
        sizes = self.shapes()[1][2:]
        steps = (
            self.positive(n, len(sizes)) for n in ("window_strides", "rhs_dilation", "lhs_dilation")
        )
        return [Window(*row) for row in zip(sizes, *steps, low, high, strict=True)]

    def convolved(self, low: Shape, high: Shape) -> TensorSpec:
        (batch, features, *image), (outputs, inputs, *_), _ = self.shapes()
        groups, batches = plain(self.feature_group_count), plain(self.batch_group_count)
        self.ints("window_reversal", len(image), default=0)
        if min(groups, batches) != 1:
            raise self.error(
                f"one group count must be 1 and the other positive, got {groups} and {batches}"
            )
        if batch % batches or outputs % (groups * batches):
            raise self.error(
                f"a batch of {batch} and {outputs} output features do not divide into "
                f"{batches} batch groups and {groups} feature groups"
            )
        if inputs * groups != features:
            raise self.error(
                f"the kernel takes {inputs} features in each of {groups} groups, "
                f"but the input has {features}"
            )
        sizes = (batch // batches, outputs, *map(Window.positions, self.windows(low, high), image))
        order = self.dimension_numbers.data[2]
        return TensorSpec(tuple(sizes[order.index(i)] for i in range(len(order))), self.spec.dtype)


class ConvolutionOp(Convolution):
    name = "stablehlo.convolution"
    CLAUSES: ClassVar = {
        "dim_numbers": lambda parser: {"dimension_numbers": ConvolutionDimensions.read(parser)},
        "window": _window,
    }
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    padding = opt_prop_def(DenseAttr)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        return parser.parse_op_args_list() + super().parse_arguments(parser, properties)

    def sides(self) -> Pair:
        return padding_of(self, len(self.shapes()[0]) - 2)

    def infer(self) -> TensorSpec:
        return self.convolved(*self.sides())


class DynamicConvOp(Convolution):
    name = "stablehlo.dynamic_conv"
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    padding = operand_def(TensorType)

    def infer(self) -> TensorSpec:
        pairs = TensorSpec((len(self.shapes()[0]) - 2, 2), spec_of(self.padding).dtype)
        self.require_dtype("the padding", self.padding, INTEGERS)
        self.require("the padding", self.padding, pairs)
        return self.spec
