"""The loop that tt-mlir leaves to its runtime."""

from xdsl.dialects.builtin import IntegerAttr, SymbolRefAttr, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition, opt_prop_def, prop_def, var_operand_def, var_result_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.dialects.base import DialectOp
from tcomp.ir.attributes import IntList, plain
from tcomp.ir.functions import function_named
from tcomp.ir.syntax import parse_bracketed_text


@irdl_attr_definition
class LoopBoundAttr(Data[str]):
    """`<4>` is a number, and `<0, 2 : i32>` the value of operand 2."""

    name = "ttcore.loop_bound"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parse_bracketed_text(parser).strip()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class WhileLoopOp(DialectOp):
    """Calls its body on the operands again and again. The first of them are what it last gave.

    Only a loop with numbers for bounds is supported, and it is unrolled.
    """

    name = "ttcore.while_loop"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body_program = prop_def(SymbolRefAttr)
    condition_program = opt_prop_def(SymbolRefAttr)
    initial = opt_prop_def(LoopBoundAttr)
    limit = opt_prop_def(LoopBoundAttr)
    step = opt_prop_def(LoopBoundAttr)
    state_count = prop_def(IntegerAttr)
    output_indices = prop_def(IntList)

    def body(self) -> FuncOp:
        function = function_named(self.body_program, self)
        if function is None or function.get_return_op() is None:
            raise self.error(f"{self.body_program} is not defined in this module")
        return function

    def trips(self) -> int:
        bounds = [bound.data if bound else "" for bound in (self.initial, self.limit, self.step)]
        if self.condition_program or not all(b.removeprefix("-").isdecimal() for b in bounds):
            raise self.error("a loop is supported only if its count of trips is a constant")
        initial, limit, step = map(int, bounds)
        if step < 1:
            raise self.error(f"the step must be at least 1, got {step}")
        return max(-((initial - limit) // step), 0)

    def verify_(self) -> None:
        self.trips()
        wanted, given = self.body().function_type, tuple(self.operand_types)
        state = given[: plain(self.state_count)]
        if (wanted.inputs.data, wanted.outputs.data) != (given, state):
            raise self.error(f"its operands, and the first {len(state)} of them, must fit {wanted}")
        chosen = [state[i] if 0 <= i < len(state) else None for i in plain(self.output_indices)]
        if chosen != list(self.result_types):
            raise self.error("the results must be those of the body that output_indices names")
