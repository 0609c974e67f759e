"""linalg's enumerations."""

from abc import ABC
from functools import lru_cache
from typing import ClassVar

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


class Keyword(Data[str], ABC):
    CHOICES: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_keyword_in(cls.CHOICES)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class IteratorTypeAttr(Keyword):
    name = "linalg.iterator_type"
    CHOICES: ClassVar = ("parallel", "reduction")


@irdl_attr_definition
class TypeFnAttr(Keyword):
    name = "linalg.type_fn"
    CHOICES: ClassVar = ("cast_signed", "cast_unsigned")


@lru_cache(maxsize=4096)
def iterators_attribute(loops: int, reduced: tuple[int, ...]) -> ArrayAttr[IteratorTypeAttr]:
    kinds = ("reduction" if loop in reduced else "parallel" for loop in range(loops))
    return ArrayAttr(map(IteratorTypeAttr, kinds))


def reductions_in(iterators: ArrayAttr[IteratorTypeAttr]) -> tuple[int, ...]:
    return tuple(loop for loop, kind in enumerate(iterators) if kind.data == "reduction")
