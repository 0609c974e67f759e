"""Pieces of text that the dialects share."""

from abc import ABC
from collections.abc import Collection
from typing import Any, ClassVar, TypeVar

from xdsl.ir import Attribute, Data, Region, SSAValue
from xdsl.parser import AttrParser
from xdsl.printer import Printer

WordT = TypeVar("WordT", bound=str)


class Keyword(Data[WordT], ABC):
    """One of a few words, as in `#ttnn.buffer_type<dram>`."""

    CHOICES: ClassVar[Collection[Any]]
    """Strings, or the members of a `StrEnum`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> WordT:
        choices: dict[str, WordT] = {str(choice): choice for choice in cls.CHOICES}
        with parser.in_angle_brackets():
            return choices[parser.parse_keyword_in(cls.CHOICES)]

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def write(printer: Printer, *parts: str | SSAValue | Region | Attribute) -> None:
    """Print each part in turn, with nothing between them."""
    for part in parts:
        if isinstance(part, str):
            printer.print_string(part)
        elif isinstance(part, SSAValue):
            printer.print_operand(part)
        elif isinstance(part, Region):
            printer.print_region(part)
        else:
            printer.print_attribute(part)
