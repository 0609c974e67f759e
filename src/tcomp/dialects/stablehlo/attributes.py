"""The attributes that change what an op computes. Others, such as precisions, are kept as text."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from xdsl.ir import Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape
from tcomp.ir.attributes import PlainAttribute


def parse_integers(parser: AttrParser) -> Shape:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer))


class Choice(Data[str], SpacedOpaqueSyntaxAttribute, PlainAttribute):
    """One of a few words, as in `#stablehlo<transpose ADJOINT>`."""

    WORDS: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        word = parser.parse_optional_keyword_in(cls.WORDS)
        return word or parser.raise_error(f"expected one of {', '.join(cls.WORDS)}")

    @classmethod
    def read(cls, parser: AttrParser) -> Self:
        return cls(cls.parse_parameter(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)

    def plain(self) -> str:
        return self.data


@irdl_attr_definition
class Direction(Choice):
    name = "stablehlo.comparison_direction"
    WORDS: ClassVar = ("EQ", "NE", "LT", "LE", "GT", "GE")


@irdl_attr_definition
class Order(Choice):
    name = "stablehlo.comparison_type"
    WORDS: ClassVar = ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED")


@irdl_attr_definition
class ChloDirection(Choice):
    name = "chlo.comparison_direction"
    WORDS: ClassVar = Direction.WORDS


@irdl_attr_definition
class ChloOrder(Choice):
    name = "chlo.comparison_type"
    WORDS: ClassVar = Order.WORDS


@irdl_attr_definition
class Transposition(Choice):
    name = "stablehlo.transpose"
    WORDS: ClassVar = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")


@irdl_attr_definition
class Algorithm(Choice):
    name = "stablehlo.rng_algorithm"
    WORDS: ClassVar = ("DEFAULT", "THREE_FRY", "PHILOX")


class Dimensions(Data[tuple[int | Shape, ...]], PlainAttribute):
    """Axes by their role, as in `#stablehlo.gather<offset_dims = [1], index_vector_dim = 1>`."""

    DEFAULTS: ClassVar[Mapping[str, int | Shape]]

    @classmethod
    def of(cls, **fields: int | Shape) -> Self:
        return cls(tuple({**cls.DEFAULTS, **fields}.values()))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int | Shape, ...]:
        def field() -> tuple[str, int | Shape]:
            key = parser.parse_optional_keyword_in(cls.DEFAULTS.keys())
            if key is None:
                parser.raise_error(f"expected one of {', '.join(cls.DEFAULTS)}")
            parser.parse_punctuation("=")
            is_list = isinstance(cls.DEFAULTS[key], tuple)
            return key, parse_integers(parser) if is_list else parser.parse_integer()

        return cls.of(**dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, field))).data

    def print_parameter(self, printer: Printer) -> None:
        fields = (
            f"{key} = {list(value) if isinstance(value, tuple) else value}"
            for key, value in self.plain().items()
            if value != ()
        )
        printer.print_string(f"<{', '.join(fields)}>")

    def plain(self) -> dict[str, Any]:
        return dict(zip(self.DEFAULTS, self.data, strict=True))


@irdl_attr_definition
class DotDimensions(Dimensions):
    name = "stablehlo.dot"
    DEFAULTS: ClassVar = {
        "lhs_batching_dimensions": (),
        "rhs_batching_dimensions": (),
        "lhs_contracting_dimensions": (),
        "rhs_contracting_dimensions": (),
    }


@irdl_attr_definition
class RaggedDotDimensions(Dimensions):
    name = "chlo.ragged_dot"
    DEFAULTS: ClassVar = {
        **DotDimensions.DEFAULTS,
        "lhs_ragged_dimensions": (),
        "rhs_group_dimensions": (),
    }


@irdl_attr_definition
class GatherDimensions(Dimensions):
    name = "stablehlo.gather"
    DEFAULTS: ClassVar = {
        "offset_dims": (),
        "collapsed_slice_dims": (),
        "operand_batching_dims": (),
        "start_indices_batching_dims": (),
        "start_index_map": (),
        "index_vector_dim": 0,
    }


@irdl_attr_definition
class ScatterDimensions(Dimensions):
    """Its fields are a gather's under other names, in the same order."""

    name = "stablehlo.scatter"
    DEFAULTS: ClassVar = {
        "update_window_dims": (),
        "inserted_window_dims": (),
        "input_batching_dims": (),
        "scatter_indices_batching_dims": (),
        "scatter_dims_to_operand_dims": (),
        "index_vector_dim": 0,
    }


_ROLES = (("b", "f"), ("o", "i"), ("b", "f"))


@irdl_attr_definition
class ConvolutionDimensions(Data[tuple[Shape, ...]]):
    """For the input, the kernel and the output, its axes in the order of NCHW and OIHW.

    `[b, 0, 1, f]` is held as (0, 3, 1, 2).
    """

    name = "stablehlo.conv"

    @classmethod
    def read(cls, parser: AttrParser) -> Self:
        def label() -> str:
            return parser.parse_optional_identifier() or str(parser.parse_integer())

        orders = []
        for roles, separator in zip(_ROLES, ("x", "->", ""), strict=True):
            start = parser.pos
            written = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, label)
            labels = [*roles, *map(str, range(len(written) - 2))]
            if sorted(written) != sorted(labels):
                parser.raise_error(f"this layout must name {', '.join(labels)} once each", start)
            orders.append(tuple(map(written.index, labels)))
            if separator:
                parser.parse_characters(separator)
        return cls(tuple(orders))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Shape, ...]:
        with parser.in_angle_brackets():
            return cls.read(parser).data

    def print_parameter(self, printer: Printer) -> None:
        layouts = []
        for roles, order in zip(_ROLES, self.data, strict=True):
            labels = [*roles, *map(str, range(len(order) - 2))]
            layouts.append(", ".join(labels[order.index(axis)] for axis in range(len(order))))
        printer.print_string("<[{}]x[{}]->[{}]>".format(*layouts))
