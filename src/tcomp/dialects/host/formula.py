"""A function on scalars, held as data so that a kernel can apply it to whole arrays.

    #host.formula<(f32, f32) [gt(0, 1) : i1, select(2, 0, 1) : f32] -> (3)>

Values are numbered: the arguments, then one for each step. A step is one of StableHLO's and CHLO's
elementwise functions; or `constant[BITS]`; or `operand[I]`, the scalar that is the op's operand I.
"""

from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.dialects import stablehlo
from tcomp.dtypes import Array, DType, Shape
from tcomp.ir.attributes import PlainAttribute
from tcomp.ir.types import dtype_of

_COMPARISONS = [
    order + word.lower() for order in ("", "total_") for word in stablehlo.Direction.WORDS
]
_ARITY = {
    op.function_name(): len(op.get_irdl_definition().operands)
    for op in (*stablehlo.StableHLO.operations, *stablehlo.CHLO.operations)
    if issubclass(op, stablehlo.Elementwise) and not issubclass(op, stablehlo.Comparison)
} | {"constant": 0, "operand": 0, **dict.fromkeys(_COMPARISONS, 2)}
_PARAMETERS = {"constant": 1, "operand": 1, "reduce_precision": 2}


class Step(NamedTuple):
    function: str
    operands: Shape
    dtype: DType
    parameters: Shape = ()

    @staticmethod
    def constant(element: Array) -> "Step":
        bits = int(element.view(f"i{element.itemsize}").item())
        return Step("constant", (), DType.of(element.dtype), (bits,))

    def element(self) -> Array:
        """The value of a constant."""
        return np.array(self.parameters[0]).astype(f"i{self.dtype.itemsize}").view(self.dtype.numpy)

    def __str__(self) -> str:
        parameters = str(list(self.parameters)) if self.parameters else ""
        return f"{self.function}{parameters}({', '.join(map(str, self.operands))}) : {self.dtype}"


class Formula(NamedTuple):
    arguments: tuple[DType, ...]
    steps: tuple[Step, ...]
    results: Shape

    def dtypes(self) -> list[DType]:
        """Of every value."""
        return [*self.arguments, *(step.dtype for step in self.steps)]


@irdl_attr_definition
class FormulaAttr(Data[Formula], PlainAttribute):
    name = "host.formula"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Formula:
        round_, square = parser.Delimiter.PAREN, parser.Delimiter.SQUARE

        def dtype() -> DType:
            return dtype_of(parser.parse_type())

        def value() -> int:
            start, number = parser.pos, parser.parse_integer(allow_negative=False)
            if number >= len(arguments) + len(steps):
                parser.raise_error(f"value {number} is not defined yet", start)
            return number

        def step() -> None:
            start, function = parser.pos, parser.parse_identifier()
            given = parser.parse_optional_comma_separated_list(square, parser.parse_integer) or ()
            operands = parser.parse_comma_separated_list(round_, value)
            if (len(operands), len(given)) != (_ARITY.get(function), _PARAMETERS.get(function, 0)):
                parser.raise_error(f"no function '{function}' takes what is given here", start)
            parser.parse_punctuation(":")
            steps.append(Step(function, tuple(operands), dtype(), tuple(given)))

        steps: list[Step] = []
        with parser.in_angle_brackets():
            arguments = parser.parse_comma_separated_list(round_, dtype)
            parser.parse_comma_separated_list(square, step)
            parser.parse_punctuation("->")
            results = parser.parse_comma_separated_list(round_, value)
        return Formula(tuple(arguments), tuple(steps), tuple(results))

    def print_parameter(self, printer: Printer) -> None:
        parts = (", ".join(map(str, part)) for part in self.data)
        printer.print_string("<({}) [{}] -> ({})>".format(*parts))

    def plain(self) -> dict[str, Any]:
        arguments, steps, results = self.data
        return {
            "arguments": tuple(map(str, arguments)),
            "steps": tuple((s.function, s.operands, str(s.dtype), s.parameters) for s in steps),
            "results": results,
        }
