"""Ops that say where and when functions run."""

import re
from typing import Self

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    opt_prop_def,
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
from tcomp.ir.functions import HoldsNoPrograms, siblings
from tcomp.ir.syntax import braced_text, parse_bracketed_text, peek, resume_at

_LOWERED = re.compile(r'^\s*(?:%\S+ = )?"?(llvm|memref|tosa|bufferization)\.', re.MULTILINE)


class DeviceModuleOp(DialectOp):
    """Wraps the module whose functions run on the device."""

    name = "ttcore.device_module"
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolTable())
    assembly_format = "attr-dict-with-keyword $body"


class CPUModuleOp(DialectOp):
    """Wraps the module of the functions that tt-mlir has hoisted to the CPU."""

    name = "ttcore.cpu_module"
    body = region_def("single_block")
    lowered_to = opt_prop_def(StringAttr)
    """The dialect of functions that are past reading as ops on tensors, and so were left out."""
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolTable(), HoldsNoPrograms())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_optional_attr_dict_with_keyword()
        text = braced_text(parser) if peek(parser) == "{" else ""
        if not (found := _LOWERED.search(text)):
            return cls.create(regions=[parser.parse_region()])
        resume_at(parser, parser.pos + len(text))
        dialect = "LLVM" if "llvm.func" in text else found[1]
        return cls.create(regions=[Region(Block())], properties={"lowered_to": StringAttr(dialect)})

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.body)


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


class RuntimeCall(DialectOp):
    """A call that tt-mlir's runtime makes once, and remembers."""

    def defined(self, callee: SymbolRefAttr) -> FuncOp:
        caller, name = self.parent_op(), callee.string_value()
        if not isinstance(caller, FuncOp):
            raise self.error("must stand directly inside a function")
        function = siblings(caller).get(name)
        if function is None or function.get_return_op() is None:
            raise self.error(f"@{name} is not defined in this module")
        if any(isinstance(op, RuntimeCall) for op in function.body.ops):
            raise self.error("a cached or traced function cannot load or trace another")
        return function


class LoadCachedOp(RuntimeCall, PureOp):
    """The results of a function that runs again only when its inputs change.

    With none, it runs when the program is loaded.
    """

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
        return self.defined(self.callee)

    def verify_(self) -> None:
        wanted = self.function().function_type
        if wanted.inputs.data != tuple(self.operand_types):
            raise self.error(f"the inputs are not those of {wanted}")
        if wanted.outputs.data != tuple(self.result_types):
            raise self.error(f"the results are not those of {wanted}")
