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
from xdsl.traits import IsolatedFromAbove, NoTerminator, SymbolTable

from tcomp.dialects.base import DialectOp, PureOp
from tcomp.dialects.syntax import write
from tcomp.ir.functions import siblings
from tcomp.ir.syntax import parse_bracketed_text


class DeviceModuleOp(DialectOp):
    """Wraps the module whose functions run on the device."""

    name = "ttcore.device_module"
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolTable())
    assembly_format = "attr-dict-with-keyword $body"


class DeviceOp(DialectOp):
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
        write(printer, " ", SymbolRefAttr(self.sym_name), f" = <{self.description.data}>")


class LoadCachedOp(PureOp):
    """The results of a function that runs once, when the program is loaded."""

    name = "ttcore.load_cached"
    inputs = var_operand_def(TensorType)
    callee = prop_def(SymbolRefAttr)
    outputs = var_result_def()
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
            raise self.error("must stand directly inside a function")
        callee = siblings(caller).get(name)
        if callee is None or callee.is_declaration:
            raise self.error(f"@{name} is not defined in this module")
        return callee

    def verify_(self) -> None:
        callee = self.function()
        if self.inputs or callee.args:
            raise self.error("arguments change from run to run here, so they cannot be cached")
        if any(isinstance(op, LoadCachedOp) for op in callee.body.ops):
            raise self.error("a cached function cannot load another")
        if callee.function_type.outputs.data != tuple(self.result_types):
            raise self.error(f"the results are not those of {callee.function_type}")
