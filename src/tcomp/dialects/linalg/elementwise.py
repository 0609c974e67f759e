"""Elementwise functions by name: `linalg.elementwise <add>`, and the older `linalg.add`."""

from abc import ABC
from typing import ClassVar, Self

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, i1
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_attr_definition, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.dialects.linalg.named import Pointwise
from tcomp.dialects.linalg.scalar import Scalars, element_of
from tcomp.dialects.ops.base import Precision
from tcomp.dialects.syntax import Keyword

_UNARY = {
    **{name: f"math.{name}" for name in ("ceil", "floor", "round", "sqrt", "rsqrt")},
    **{name: f"math.{name}" for name in ("exp", "log", "tanh", "erf", "sin", "cos", "tan")},
    "abs": "math.absf",
    "negf": "arith.negf",
}
_BINARY = {
    "add": ("arith.addf", "arith.addi"),
    "sub": ("arith.subf", "arith.subi"),
    "mul": ("arith.mulf", "arith.muli"),
    "div": ("arith.divf", "arith.divsi"),
    "div_unsigned": ("arith.divui", "arith.divui"),
    "max_signed": ("arith.maximumf", "arith.maxsi"),
    "min_signed": ("arith.minimumf", "arith.minsi"),
    "max_unsigned": ("arith.maxui", "arith.maxui"),
    "min_unsigned": ("arith.minui", "arith.minui"),
    "powf": ("math.powf", "math.powf"),
}
"""For floats, and for integers."""
_ARITY = {
    **dict.fromkeys((*_UNARY, "square", "reciprocal"), 1),
    **dict.fromkeys(_BINARY, 2),
    "select": 3,
}


@irdl_attr_definition
class KindAttr(Keyword[str]):
    name = "linalg.elementwise_kind"
    CHOICES: ClassVar = tuple(_ARITY)


class Function(Pointwise, ABC):
    PRECISION: ClassVar = Precision.ROUNDS

    def function(self) -> str:
        name = self.name.removeprefix("linalg.")
        return f"{name}_signed" if name in ("max", "min") else name

    def arity(self) -> int:
        return _ARITY[self.function()]

    def verify_(self) -> None:
        super().verify_()
        if self.function() in ("sub", "div", "div_unsigned") and element_of(self.inputs[0]) == i1:
            raise self.error("is not defined on i1")

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        x = elements[0]
        match name := self.function():
            case "select":
                return scalars("arith.select", *elements[:3])
            case "add" if x.type == i1:
                return scalars("arith.ori", *elements[:2])
            case "square":
                return scalars("arith.mulf", x, x)
            case "reciprocal":
                return scalars("arith.divf", scalars.constant(1, x.type), x)
        if name in _UNARY:
            return scalars(_UNARY[name], x)
        return scalars.by_type(*_BINARY[name], *elements[:2])


class ElementwiseOp(Function):
    name = "linalg.elementwise"
    kind = prop_def(KindAttr)
    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])

    def function(self) -> str:
        return self.kind.data

    def maps(self) -> list[AffineMap]:
        written = self.indexing_maps
        return super().maps() if written is None else [affine.data for affine in written]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if parser.parse_optional_keyword("kind"):  # The older spelling.
            parser.parse_punctuation("=")
            parser.parse_characters("#linalg.elementwise_kind")
        return cls.parse_with(parser, {"kind": KindAttr(KindAttr.parse_parameter(parser))})

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.function()}>")
        super().print(printer)


class AbsOp(Function):
    name = "linalg.abs"


class CeilOp(Function):
    name = "linalg.ceil"


class FloorOp(Function):
    name = "linalg.floor"


class RoundOp(Function):
    name = "linalg.round"


class NegFOp(Function):
    name = "linalg.negf"


class ExpOp(Function):
    name = "linalg.exp"


class LogOp(Function):
    name = "linalg.log"


class SqrtOp(Function):
    name = "linalg.sqrt"


class RsqrtOp(Function):
    name = "linalg.rsqrt"


class TanhOp(Function):
    name = "linalg.tanh"


class ErfOp(Function):
    name = "linalg.erf"


class SquareOp(Function):
    name = "linalg.square"


class ReciprocalOp(Function):
    name = "linalg.reciprocal"


class AddOp(Function):
    name = "linalg.add"


class SubOp(Function):
    name = "linalg.sub"


class MulOp(Function):
    name = "linalg.mul"


class DivOp(Function):
    name = "linalg.div"


class MaxOp(Function):
    name = "linalg.max"


class MinOp(Function):
    name = "linalg.min"


class PowFOp(Function):
    name = "linalg.powf"


class SelectOp(Function):
    name = "linalg.select"
