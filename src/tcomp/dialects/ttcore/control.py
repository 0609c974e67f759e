"""Loops and branches that tt-mlir's runtime steers from the host, as of October 2026.

`transforms.ttnn.control` turns them into the host's own.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr, SymbolRefAttr, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Data, SSAValue
from xdsl.irdl import irdl_attr_definition, opt_prop_def, prop_def, var_operand_def, var_result_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.dialects.base import DialectOp
from tcomp.ir.attributes import plain
from tcomp.ir.functions import function_named, return_of
from tcomp.ir.types import spec_of


class Bound(NamedTuple):
    constant: int
    input: int | None = None
    """The position of the loop's operand that holds it instead."""


@irdl_attr_definition
class LoopBoundAttr(Data[Bound]):
    name = "ttcore.loop_bound"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Bound:
        with parser.in_angle_brackets():
            constant = parser.parse_integer()
            if not parser.parse_optional_punctuation(","):
                return Bound(constant)
            if not isinstance(position := parser.parse_attribute(), IntegerAttr):
                parser.raise_error("expected the position of an operand")
        return Bound(constant, position.value.data)

    def print_parameter(self, printer: Printer) -> None:
        constant, position = self.data
        printer.print_string(f"<{constant}{'' if position is None else f', {position} : i32'}>")


class Steering(DialectOp):
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    def program(self, name: SymbolRefAttr, given: Sequence[SSAValue]) -> FuncOp:
        function = function_named(name, self)
        if function is None or function.get_return_op() is None:
            raise self.error(f"{name} is not defined in this module")
        if function.function_type.inputs.data != tuple(value.type for value in given):
            raise self.error(f"the operands are not those of {name}")
        return function

    def require_results(self, function: FuncOp) -> None:
        if return_of(function).operand_types != self.result_types:
            raise self.error(f"the results are not those of @{function.sym_name.data}")


class WhileLoopOp(Steering):
    """The body takes every operand, and gives new values for those at `output_indices`.

    With no condition, it runs once for each of `range(initial, limit, step)`.
    """

    name = "ttcore.while_loop"
    body_program = prop_def(SymbolRefAttr)
    condition_program = opt_prop_def(SymbolRefAttr)
    output_indices = prop_def(DenseArrayBase)
    state_count = prop_def(IntegerAttr)
    initial = opt_prop_def(LoopBoundAttr)
    limit = opt_prop_def(LoopBoundAttr)
    step = opt_prop_def(LoopBoundAttr)

    def bounds(self) -> list[Bound]:
        return [bound.data for bound in (self.initial, self.limit, self.step) if bound is not None]

    def verify_(self) -> None:
        self.require_results(self.program(self.body_program, self.inputs))
        updated, places = plain(self.output_indices), range(len(self.inputs))
        carried = tuple(self.inputs[i].type for i in dict.fromkeys(updated) if i in places)
        if carried != tuple(self.result_types) or len(carried) != len(updated):
            raise self.error(f"the results are not of the types of operands {list(updated)}")
        if self.condition_program is not None:
            given = return_of(self.program(self.condition_program, self.inputs)).operands
            if [spec_of(value).size for value in given] != [1]:
                raise self.error("the condition must give one element")
        elif len(bounds := self.bounds()) != 3:
            raise self.error("needs a condition, or an initial value, a limit and a step")
        elif bounds[2].input is None and bounds[2].constant < 1:
            raise self.error(f"the step must be positive, got {bounds[2].constant}")
        for constant, i in self.bounds():
            if i is not None and (i not in places or spec_of(self.inputs[i]).shape):
                raise self.error(f"operand {i} is no scalar, so it cannot be a bound")
            if abs(constant) >= 2**31:
                raise self.error(f"a bound must fit 32 bits, got {constant:,}")


class CaseOp(Steering):
    """The first operand picks a branch, which takes the others."""

    name = "ttcore.case"
    branch_programs = prop_def(ArrayAttr[SymbolRefAttr])

    def verify_(self) -> None:
        if not (self.branch_programs and self.inputs) or spec_of(self.inputs[0]).shape:
            raise self.error("needs a branch, and a scalar to pick it")
        for name in self.branch_programs:
            self.require_results(self.program(name, self.inputs[1:]))
