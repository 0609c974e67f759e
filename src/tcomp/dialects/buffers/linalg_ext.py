"""The pack and unpack that IREE had before linalg took them. They are read as linalg's.

iree_linalg_ext.pack %a inner_dims_pos = [0] inner_tiles = [4] into %b : (A B)
"""

from typing import Any, ClassVar

from xdsl.ir import Operation
from xdsl.parser import Parser

from tcomp.dialects import linalg
from tcomp.dialects.linalg.packing import Tiling, parse_tiling


class _Older(Operation):
    TODAY: ClassVar[type[Tiling]]

    @classmethod
    def create(cls, **parts: Any) -> Any:
        """For generic syntax. With static tiles, the operands are in today's order."""
        written = {**parts.pop("attributes", {}), **parts.pop("properties", {})}
        own = cls.TODAY.get_irdl_definition().properties.keys() - {"operandSegmentSizes"}
        properties = {name: value for name, value in written.items() if name in own}
        return cls.TODAY.create(properties=properties, **parts)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes, source = parser.parse_optional_attr_dict(), parser.parse_unresolved_operand()
        tiling = parse_tiling(parser)
        written = source, parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        with parser.in_parens():
            first, second = (parser.resolve_operand(each, parser.parse_type()) for each in written)
        if parser.parse_optional_punctuation("->"):
            parser.parse_type()
        op = cls.TODAY(first, second, *tiling)
        op.attributes |= attributes
        return op


class OlderPackOp(_Older):
    name = "iree_linalg_ext.pack"
    TODAY = linalg.PackOp


class OlderUnpackOp(_Older):
    name = "iree_linalg_ext.unpack"
    TODAY = linalg.UnpackOp
