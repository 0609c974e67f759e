"""Pieces of text that several of these ops share."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer


def listed(values: Iterable[object]) -> str:
    return f"[{', '.join(map(str, values))}]"


def parse_integers(parser: AttrParser) -> list[int]:
    def integer() -> int:
        return parser.parse_integer(allow_boolean=False, context_msg=", since shapes are static")

    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, integer)


def parse_assigned(parser: AttrParser, keyword: str) -> list[int]:
    """`keyword = [1, 2]`."""
    parser.parse_keyword(keyword)
    parser.parse_punctuation("=")
    return parse_integers(parser)


def parse_maps(parser: Parser) -> dict[str, Attribute]:
    """`indexing_maps = [...]`, if it is there."""
    if not parser.parse_optional_keyword("indexing_maps"):
        return {}
    parser.parse_punctuation("=")
    return {"indexing_maps": parser.parse_attribute()}


def maps_attribute(maps: Iterable[AffineMap]) -> ArrayAttr[AffineMapAttr]:
    return _maps_attribute(tuple(maps))


@lru_cache(maxsize=4096)
def _maps_attribute(maps: tuple[AffineMap, ...]) -> ArrayAttr[AffineMapAttr]:
    return ArrayAttr(map(AffineMapAttr, maps))


def parse_group(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """`ins(%a, %b : A, B)`, or nothing."""
    if not parser.parse_optional_keyword(keyword):
        return []
    with parser.in_parens():
        start = parser.pos
        names = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        if not names:
            return []
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return parser.resolve_operands(names, types, start)


def print_group(printer: Printer, keyword: str, values: Sequence[SSAValue]) -> None:
    if values:
        printer.print_string(f" {keyword}(")
        printer.print_list(values, printer.print_operand)
        printer.print_string(" : ")
        printer.print_list((value.type for value in values), printer.print_attribute)
        printer.print_string(")")


def parse_results(parser: Parser) -> list[Attribute]:
    """`-> T`, `-> (T, U)`, or nothing."""
    if not parser.parse_optional_punctuation("->"):
        return []
    several = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if several is None else list(several)


def print_results(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        printer.print_string(" -> (" if len(types) > 1 else " -> ")
        printer.print_list(types, printer.print_attribute)
        printer.print_string(")" if len(types) > 1 else "")
