"""Ops that say where and when functions run."""

from typing import Self

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.irdl import (
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator, Pure, SymbolTable

from tcomp.ir.definition import BaseOp
from tcomp.ir.functions import siblings
from tcomp.ir.syntax import parse_bracketed_text
from tcomp.ir.verify import error_at


class DeviceModuleOp(BaseOp):
    """Wraps the module whose functions run on the device."""

    name = "ttcore.device_module"
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolTable())
    assembly_format = "attr-dict-with-keyword $body"


class DeviceOp(BaseOp):
    """tt-mlir's description of the device it compiled for. Ours comes from `--target`."""

    name = "ttcore.device"
    sym_name = prop_def(StringAttr)
    description = prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        parser.parse_punctuation("=")
        text = StringAttr(parse_bracketed_text(parser))
        return cls.create(properties={"sym_name": name, "description": text})

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        printer.print_string(f" = <{self.description.data}>")


class LoadCachedOp(BaseOp):
    """The results of a function that runs once, when the program is loaded."""

    name = "ttcore.load_cached"
    inputs = var_operand_def(TensorType)
    callee = prop_def(SymbolRefAttr)
    outputs = var_result_def()
    traits = traits_def(Pure())
    assembly_format = (
        "`(` $callee `,` `[` $inputs `]` `)` attr-dict `:` functional-type($inputs, $outputs)"
    )

    def __init__(self, callee: FuncOp) -> None:
        inputs: list[SSAValue] = []
        super().__init__(
            operands=[inputs],
            result_types=[callee.function_type.outputs.data],
            properties={"callee": SymbolRefAttr(callee.sym_name)},
        )

    def function(self) -> FuncOp:
        caller, name = self.parent_op(), self.callee.string_value()
        if not isinstance(caller, FuncOp):
            raise error_at(self, "must stand directly inside a function")
        callee = siblings(caller).get(name)
        if callee is None or callee.is_declaration:
            raise error_at(self, f"@{name} is not defined in this module")
        return callee

    def verify_(self) -> None:
        callee = self.function()
        if self.inputs or callee.args:
            raise error_at(self, "arguments change from run to run here, so they cannot be cached")
        if any(isinstance(op, LoadCachedOp) for op in callee.body.ops):
            raise error_at(self, "a cached function cannot load another")
        if callee.function_type.outputs.data != tuple(self.result_types):
            raise error_at(self, f"the results are not those of {callee.function_type}")
