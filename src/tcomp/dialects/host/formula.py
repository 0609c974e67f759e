"""A function on scalars, held as data so that a kernel can apply it to whole arrays.

    #host.formula<(f32, f32) [gt(0, 1) : i1, select(2, 0, 1) : f32] -> (3)>

Values are numbered: the arguments, then one for each step. A step is one of StableHLO's and CHLO's
elementwise functions; or `constant[BITS]`; or `operand[I]`, the scalar that is the op's operand I.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Array, DType, Shape
from tcomp.dialects import stablehlo
from tcomp.ir.attributes import PlainAttribute
from tcomp.ir.types import dtype_of

_OPS = {
    op.function_name(): op
    for op in (*stablehlo.StableHLO.operations, *stablehlo.CHLO.operations)
    if issubclass(op, stablehlo.Elementwise) and not op.FUNCTION and "compare" not in op.name
} | {
    order + word.lower(): stablehlo.CompareOp
    for order in ("", "total_")
    for word in stablehlo.Direction.WORDS
}
_SYMMETRIC = ("add", "multiply", "maximum", "minimum", "and", "or", "xor")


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

    def takes(self, dtypes: Sequence[DType]) -> bool:
        """Whether its function exists for these parameters, and for operands of these types."""
        if self.function in ("constant", "operand"):
            return len(self.parameters) == 1 and not dtypes
        if (op := _OPS.get(self.function)) is None:
            return False
        lowest = (1, 0) if op is stablehlo.ReducePrecisionOp else ()
        return (
            len(self.parameters) == len(lowest)
            and all(map(operator.ge, self.parameters, lowest))
            and len(dtypes) == len(op.get_irdl_definition().operands)
            and set(dtypes) <= set(op.DTYPES)
            and (op is not stablehlo.BitcastConvertOp or dtypes[0].bits == self.dtype.bits)
        )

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

    def combiners(self) -> list[str] | None:
        """If it combines each pair of arguments by one symmetric function, those."""
        count, names = len(self.results), []
        for i, result in enumerate(self.results):
            step = self.steps[result - 2 * count] if result >= 2 * count else None
            if not step or step.function not in _SYMMETRIC or set(step.operands) != {i, i + count}:
                return None
            names.append(step.function)
        return names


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
            parser.parse_punctuation(":")
            steps.append(Step(function, tuple(operands), dtype(), tuple(given)))
            dtypes = Formula(tuple(arguments), tuple(steps), ()).dtypes()
            if not steps[-1].takes([dtypes[number] for number in operands]):
                parser.raise_error(f"no function '{function}' takes what is given here", start)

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
