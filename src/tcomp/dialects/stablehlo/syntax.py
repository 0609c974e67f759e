"""StableHLO's custom syntax. Ops print in generic syntax, which MLIR reads too.

Nearly every op is written as operands, then clauses, then attributes, then types:

    stablehlo.pad %x, %zero, low = [0], high = [1], interior = [0] {...} : (T, S) -> U

An op lists its clauses in a table. The few that are written otherwise override one step.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self

from xdsl.ir import Attribute, Region
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.dialects.base import DialectOp
from tcomp.dialects.stablehlo.attributes import parse_integers
from tcomp.ir.attributes import boolean, i64, i64_array
from tcomp.ir.syntax import parse_bracketed_text, peek

Properties = dict[str, Attribute]
Clause = Callable[[Parser], Properties]
"""Reads what follows `keyword =`."""
Types = Sequence[Attribute]


def integers(name: str) -> Clause:
    return lambda parser: {name: i64_array(parse_integers(parser))}


def integer(name: str) -> Clause:
    return lambda parser: {name: i64(parser.parse_integer())}


def flag(name: str) -> Clause:
    return lambda parser: {name: boolean(parser.parse_boolean())}


def ignored(parser: Parser) -> Properties:
    """Skips `[...]` or `<...>` that says only how a device should go about the op."""
    if (
        parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_identifier)
        is None
    ):
        skip_angle_brackets(parser)
    return {}


def skip_angle_brackets(parser: Parser) -> None:
    if peek(parser) != "<":
        parser.raise_error("expected '<'")
    parse_bracketed_text(parser)


def parse_clause(parser: Parser, clauses: Mapping[str, Clause]) -> Properties:
    keyword = parser.parse_optional_keyword_in(clauses.keys())
    if keyword is None:
        wanted = (f"'{keyword} ='" for keyword in clauses)
        parser.raise_error(f"expected {' or '.join(wanted) or 'an operand'}")
    parser.parse_punctuation("=")
    return clauses[keyword](parser)


def parse_types(parser: Parser) -> list[Attribute]:
    """Separated by commas, with or without parentheses."""
    read: Callable[[], Attribute] = parser.parse_type
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, read)
    return (
        parser.parse_comma_separated_list(parser.Delimiter.NONE, read) if types is None else types
    )


def parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    parser.parse_optional_location()
    return argument


class CustomSyntax(DialectOp):
    CLAUSES: ClassVar[Mapping[str, Clause]] = {}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: Properties = {}
        operands = cls.parse_arguments(parser, properties)
        attributes = cls.parse_attributes(parser)
        parser.parse_punctuation(":")
        start, types = parser.pos, parse_types(parser)
        inputs, outputs = (
            (types, parse_types(parser))
            if parser.parse_optional_punctuation("->")
            else cls.expand_types(types, len(operands))
        )
        return cls.assemble(parser, operands, inputs, outputs, properties | attributes, start)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operands = []
        if peek(parser) in (":", "{", ")"):
            return []
        while True:
            if (operand := parser.parse_optional_unresolved_operand()) is not None:
                operands.append(operand)
            else:
                properties.update(parse_clause(parser, cls.CLAUSES))
            if not parser.parse_optional_punctuation(","):
                return operands

    @classmethod
    def parse_attributes(cls, parser: Parser) -> Properties:
        return parser.parse_optional_attr_dict()

    @classmethod
    def expand_types(cls, types: Types, count: int) -> tuple[Types, Types]:
        """The types of `count` operands and of the results, from a list with no arrow."""
        return [*types] * count, types

    @classmethod
    def assemble(
        cls,
        parser: Parser,
        operands: Sequence[UnresolvedOperand],
        inputs: Types,
        outputs: Types,
        named: Properties,
        start: int,
        regions: Sequence[Region] = (),
    ) -> Self:
        """Custom syntax writes properties and other attributes in one dictionary, `named`."""
        own = cls.get_irdl_definition().properties
        return cls.create(
            operands=parser.resolve_operands(operands, inputs, start),
            result_types=outputs,
            properties={key: value for key, value in named.items() if key in own},
            attributes={key: value for key, value in named.items() if key not in own},
            regions=regions,
        )
