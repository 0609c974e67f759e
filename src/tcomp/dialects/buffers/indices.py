"""Index values, and the lists such as `[0, %i, 4]` that mix them with constants."""

from collections.abc import Sequence
from typing import Self, TypeAlias, TypeVar

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.core.errors import Error, plural
from tcomp.dialects.linalg.structured import bad_divisor
from tcomp.ir.attributes import i64_array
from tcomp.ir.verify import error_at

Index: TypeAlias = int | SSAValue
Value = TypeVar("Value")


def mixed(static: DenseArrayBase[IntegerType], dynamic: Sequence[Value]) -> list[int | Value]:
    """One list from the two in which MLIR stores it."""
    entries = static.get_values()
    if (wanted := entries.count(DYNAMIC_INDEX)) != len(dynamic):
        raise Error(
            f"a list of indices leaves room for {plural(wanted, 'value')}, got {len(dynamic)}"
        )
    values = iter(dynamic)
    return [next(values) if entry == DYNAMIC_INDEX else entry for entry in entries]


def unmixed(indices: Sequence[Index]) -> tuple[Attribute, list[SSAValue]]:
    static = i64_array(index if isinstance(index, int) else DYNAMIC_INDEX for index in indices)
    return static, [index for index in indices if not isinstance(index, int)]


def constant_of(index: Index) -> int | None:
    """The number, if it is written as one or as an `arith.constant`."""
    if isinstance(index, int):
        return index
    if isinstance(op := index.owner, Operation) and op.name == "arith.constant":
        value = op.properties.get("value")
        return value.value.data if isinstance(value, IntegerAttr) else None
    return None


class ApplyOp(affine.ApplyOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        mapping, operands = parser.parse_attribute(), []
        if not isinstance(mapping, AffineMapAttr):
            parser.raise_error("expected an affine map")
        for brackets in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE):
            written = parser.parse_optional_comma_separated_list(
                brackets, lambda: parser.parse_operand(IndexType())
            )
            operands += written or []
        return cls(operands, mapping)

    def print(self, printer: Printer) -> None:
        """As MLIR does; xDSL leaves a space after the map."""
        printer.print_string(" ")
        printer.print_attribute(self.map)
        dimensions = self.map.data.num_dims
        printer.print_operands(self.operands[:dimensions])
        if symbols := self.operands[dimensions:]:
            with printer.in_square_brackets():
                printer.print_list(symbols, printer.print_operand)

    def verify_(self) -> None:
        super().verify_()
        if (divisor := bad_divisor(self.map.data)) is not None:
            raise error_at(self, f"a divisor must be a positive constant, got {divisor}")
