"""IR to MLIR text, with long attributes named once at the top, as MLIR prints them."""

from abc import ABC, abstractmethod
from collections import Counter
from io import StringIO
from typing import TypeGuard

from xdsl.dialects.builtin import (
    AffineMapAttr,
    FileLineColLoc,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.printer import Printer

from tcomp.core.paths import short_path, without_folders
from tcomp.ir.locations import position
from tcomp.ir.types import Encoding


class Aliased(ABC):
    """An attribute that prints as `#alias`, `#alias1`, ... wherever it is used."""

    @abstractmethod
    def alias(self) -> str: ...


class _Printer(Printer):
    def __init__(self, stream: StringIO, *, locations: bool, aliases: bool) -> None:
        super().__init__(stream, print_debuginfo=locations)
        self.definitions: list[str] = []
        self._is_aliasing = aliases
        self._aliases: dict[Attribute, str] = {}
        self._uses = Counter[str]()

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, FileLineColLoc):  # Text is passed on, so it has nobody's folders.
            file = short_path(attribute.filename.data)
            attribute = position(file, attribute.line.data, attribute.column.data)
        elif self.printing_location and isinstance(attribute, StringAttr):
            attribute = StringAttr(without_folders(attribute.data))
        if isinstance(attribute, TensorType) and isinstance(attribute.encoding, Encoding):
            attribute = attribute.encoding.written(attribute)
        if isinstance(attribute, MemRefType) and _is_i64(space := attribute.memory_space):
            plain = MemRefType(attribute.element_type, attribute.shape, attribute.layout)
            return self.print_string(f"{str(plain)[:-1]}, {space.value.data}>")
        if not (self._is_aliasing and isinstance(attribute, Aliased | AffineMapAttr)):
            return self._print_in_full(attribute)
        if attribute not in self._aliases:
            outer, self.stream = self.stream, StringIO()
            self._print_in_full(attribute)
            text, self.stream = self.stream.getvalue(), outer
            stem = attribute.alias() if isinstance(attribute, Aliased) else "map"
            self._aliases[attribute] = f"#{stem}{self._uses[stem] or ''}"
            self._uses[stem] += 1
            self.definitions.append(f"{self._aliases[attribute]} = {text}\n")
        return self.print_string(self._aliases[attribute])

    def _print_in_full(self, attribute: Attribute) -> None:
        if isinstance(attribute, AffineMapAttr):
            return self.print_string(f"affine_map<{format_map(attribute.data)}>")
        return super().print_attribute(attribute)

    def print_ssa_value(self, value: SSAValue) -> str:
        """As in MLIR, whatever the source called them: %argN, %N, and %c8 for the index 8."""
        if value not in self._ssa_values and (number := _index_constant(value)) is not None:
            count = self.ssa_names.get(stem := f"c{number}", 0)
            self.ssa_names[stem] = count + 1
            self._ssa_values[value] = f"{stem}_{count - 1}" if count else stem
        if value not in self._ssa_values:
            is_argument = not isinstance(value.owner, Operation)
            count = self.ssa_names.get("arg", 0)
            self.ssa_names["arg"] = count + is_argument
            self._ssa_values[value] = (
                f"arg{count}" if is_argument else self._get_new_valid_name_id()
            )
        return super().print_ssa_value(value)


def _is_i64(attribute: Attribute) -> TypeGuard[IntegerAttr]:
    return isinstance(attribute, IntegerAttr) and attribute.type == i64


def _index_constant(value: SSAValue) -> int | None:
    if not isinstance(op := value.owner, Operation) or op.name != "arith.constant":
        return None
    held = op.properties.get("value")
    return held.value.data if isinstance(held, IntegerAttr) and held.type == IndexType() else None


def to_text(module: ModuleOp, *, locations: bool = False, aliases: bool = True) -> str:
    body = StringIO()
    printer = _Printer(body, locations=locations, aliases=aliases)
    printer.print_op(module)
    return f"{''.join(printer.definitions)}{body.getvalue()}\n"


def format_map(affine: AffineMap) -> str:
    """As MLIR writes it; xDSL puts every operation in parentheses.

    >>> format_map(AffineMap.from_callable(lambda i, j: ((i * 4 + j) // 2, i - j * 3 - 1)))
    '(d0, d1) -> ((d0 * 4 + d1) floordiv 2, d0 - d1 * 3 - 1)'
    """
    dimensions = ", ".join(f"d{i}" for i in range(affine.num_dims))
    symbols = ", ".join(f"s{i}" for i in range(affine.num_symbols))
    results = ", ".join(map(_format_sum, affine.results))
    return f"({dimensions}){symbols and f'[{symbols}]'} -> ({results})"


def _format_sum(expression: AffineExpr) -> str:
    match expression:
        case AffineBinaryOpExpr(Kind.Add, left, AffineConstantExpr(n)) if n < 0:
            return f"{_format_sum(left)} - {-n}"
        case AffineBinaryOpExpr(
            Kind.Add, left, AffineBinaryOpExpr(Kind.Mul, right, AffineConstantExpr(n))
        ) if n < 0:
            is_sum = isinstance(right, AffineBinaryOpExpr) and right.kind is Kind.Add
            term = _format_factor(right) if is_sum or n < -1 else _format_sum(right)
            return f"{_format_sum(left)} - {term}{f' * {-n}' if n < -1 else ''}"
        case AffineBinaryOpExpr(Kind.Add, left, right):
            return f"{_format_sum(left)} + {_format_sum(right)}"
        case AffineBinaryOpExpr(Kind.Mul, left, AffineConstantExpr(-1)):
            return f"-{_format_factor(left)}"
        case AffineBinaryOpExpr(kind, left, right):
            return f"{_format_factor(left)} {kind.get_token()} {_format_factor(right)}"
    return str(expression)


def _format_factor(expression: AffineExpr) -> str:
    text = _format_sum(expression)
    return f"({text})" if isinstance(expression, AffineBinaryOpExpr) else text
