"""A device, its tiles, and the buffers and programs that they hold."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Self, TypeVar

from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike, IsTerminator, NoTerminator
from xdsl.utils.type import get_element_type_or_self

from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error
from tcomp.dialects.base import DialectOp
from tcomp.dialects.ops.base import Precision
from tcomp.dialects.syntax import write
from tcomp.ir import dense
from tcomp.ir.attributes import i32, plain
from tcomp.ir.definition import initialize
from tcomp.ir.dense import DenseAttr
from tcomp.ir.syntax import resume_at
from tcomp.ir.types import element_type, spec_of
from tcomp.ir.verify import VerifiesItsBody, error_at, verify_block, verify_op
from tcomp.targets.aie import CORE, NPUS, SHIM

OpT = TypeVar("OpT", bound=Operation)

PRIVATE = StringAttr("private")
_INDEX = IndexType()
_DEVICE = re.compile(r"(npu\d)(?:_([1-9])col)?")


@lru_cache(maxsize=1024)
def memref_type(spec: TensorSpec) -> MemRefType:
    return MemRefType(element_type(spec.dtype), spec.shape)


def storage_spec(type_: Attribute) -> TensorSpec:
    """The contents of a memref that owns its memory, and so is dense and not empty."""
    if not isinstance(type_, MemRefType) or not isinstance(type_.layout, NoneAttr):
        raise Error(f"expected a memref with no layout, got {type_}")
    if not (spec := spec_of(type_)).size:
        raise Error(f"{type_} holds no elements")
    return spec


def parse_count(parser: Parser) -> int:
    return parser.parse_integer(allow_boolean=False, allow_negative=False)


def parse_properties(parser: Parser, op: OpT) -> OpT:
    """Read `{...}`, where upstream prints properties and attributes together."""
    assert isinstance(op, IRDLOperation)
    for name, value in parser.parse_optional_attr_dict().items():
        known = name in op.get_irdl_definition().properties
        (op.properties if known else op.attributes)[name] = value
    return op


def print_properties(printer: Printer, op: Operation, *names: str) -> None:
    chosen = {name: op.properties[name] for name in names if name in op.properties}
    printer.print_op_attributes(dict(sorted({**chosen, **op.attributes}.items())))


def enclosing(op: Operation, kind: type[OpT]) -> OpT | None:
    parent = op.parent_op()
    return parent if parent is None or isinstance(parent, kind) else enclosing(parent, kind)


def device_of(op: Operation) -> "DeviceOp":
    if (device := enclosing(op, DeviceOp)) is None:
        raise error_at(op, "must be inside an aie.device")
    return device


def require_in_device(op: Operation) -> None:
    if not isinstance(op.parent_op(), DeviceOp):
        raise error_at(op, "must stand directly inside an aie.device")


def tile_of(value: SSAValue) -> "TileOp":
    if not isinstance(value.owner, TileOp):
        raise Error("an operand that names a tile must be the result of an aie.tile")
    return value.owner


def _rounds(op: Operation) -> bool:
    if op.dialect_name() == "linalg":
        computes = getattr(op, "PRECISION", None) is Precision.ROUNDS
    else:
        computes = op.dialect_name() in ("arith", "math") and not op.has_trait(ConstantLike)
    values = (*op.operands, *op.results)
    return computes and any(isinstance(get_element_type_or_self(v.type), AnyFloat) for v in values)


class DeviceOp(DialectOp):
    """A design. Its runtime sequences are programs, unless it is private: then it is launched."""

    name = "aie.device"

    device = prop_def(StringAttr)
    sym_name = opt_prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), VerifiesItsBody())

    def __init__(self, device: str, name: str | None = None, body: Region | None = None) -> None:
        super().__init__(
            properties={
                "device": StringAttr(device),
                "sym_name": StringAttr(name) if name else None,
            },
            regions=[body if body and body.blocks else Region(Block())],
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            device = parser.parse_identifier()
        name = parser.parse_optional_symbol_name()
        op = parse_properties(parser, cls(device, plain(name), parser.parse_region()))
        for function in op.all(FuncOp):
            drives = any(inner.dialect_name() == "aiex" for inner in function.walk())
            if op.sym_visibility == PRIVATE or (type(function) is FuncOp and not drives):
                function.sym_visibility = PRIVATE
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f"({self.device.data}) ")
        if self.sym_name:
            write(printer, SymbolRefAttr(self.sym_name), " ")
        printer.print_region(self.body)
        print_properties(printer, self, "sym_visibility")

    def shape(self) -> tuple[str, int]:
        """The target, and how many of its columns the design may use."""
        match = _DEVICE.fullmatch(self.device.data)
        if not match or match[1] not in NPUS or int(match[2] or 0) > NPUS[match[1]].columns:
            known = " and ".join(f"{n.name} (to {n.name}_{n.columns}col)" for n in NPUS.values())
            raise self.error(f"{self.device.data} is not supported; the devices are {known}")
        return match[1], int(match[2] or NPUS[match[1]].columns)

    def all(self, kind: type[OpT]) -> Iterator[OpT]:
        return (op for op in self.body.ops if isinstance(op, kind))

    def lookup(self, name: str, kind: type[OpT], user: Operation) -> OpT:
        # A design names its FIFOs thousands of times, so what has been found is remembered.
        found: dict[tuple[str, type], Operation] = vars(self).setdefault("_found", {})
        if (name, kind) not in found or found[name, kind].parent is not self.body.block:
            named = ((plain(op.properties.get("sym_name")), op) for op in self.all(kind))
            found.update({(symbol, kind): op for symbol, op in named})
        if not isinstance(op := found.get((name, kind)), kind) or op.parent is None:
            raise error_at(user, f"this device has no {kind.name} called @{name}")
        return op

    def precision(self) -> Precision:
        """Whether any core computes with floats. If none does, the results are exact."""
        return Precision.ROUNDS if any(map(_rounds, self.walk())) else Precision.EXACT

    def verify_(self) -> None:
        self.shape()
        defined: set[SSAValue] = set()
        names: set[Attribute] = set()
        for op in self.body.ops:
            is_declaration = op.dialect_name() == "aie" or op.name == "memref.global"
            if not (is_declaration or isinstance(op, FuncOp) or op.has_trait(ConstantLike)):
                raise error_at(op, "must be inside a core or a runtime sequence")
            if not defined.issuperset(op.operands):
                raise error_at(op, "uses a value that is not defined above it in this device")
            verify_op(op)
            defined.update(op.results)
            # Older designs declare a memref.global of the same name beside each FIFO.
            if (name := op.properties.get("sym_name")) and op.name != "memref.global":
                if name in names:
                    raise error_at(op, f"{name} is defined twice in one device")
                names.add(name)
        for core in self.all(CoreOp):
            self._verify_calls(core, ())
        functions = {function.sym_name.data: function for function in self.all(FuncOp)}
        for op in self.body.ops:
            for block in (block for region in op.regions for block in region.blocks):
                verify_block(block, set() if isinstance(op, FuncOp) else defined, functions)

    def _verify_calls(self, caller: Operation, active: tuple[Operation, ...]) -> None:
        for call in (op for op in caller.walk() if isinstance(op, CallOp)):
            callee = self.lookup(name := call.callee.string_value(), FuncOp, call)
            if callee.is_declaration:
                raise error_at(call, f"@{name} is machine code, which is not run; give it a body")
            if callee in active:
                raise error_at(call, f"recursion is not supported, but @{name} calls itself")
            self._verify_calls(callee, (*active, callee))


class TileOp(DialectOp):
    name = "aie.tile"

    col = prop_def(IntegerAttr)
    row = prop_def(IntegerAttr)
    result = result_def(IndexType)

    def __init__(self, column: int, row: int) -> None:
        initialize(self, properties={"col": i32(column), "row": i32(row)}, result_types=[_INDEX])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            column = parse_count(parser)
            parser.parse_punctuation(",")
            row = parse_count(parser)
        return parse_properties(parser, cls(column, row))

    def print(self, printer: Printer) -> None:
        printer.print_string(str(self.place))
        print_properties(printer, self)

    @property
    def place(self) -> tuple[int, int]:
        return self.col.value.data, self.row.value.data

    @property
    def is_shim(self) -> bool:
        return self.row.value.data in SHIM.rows

    def verify_(self) -> None:
        require_in_device(self)
        device, (column, row) = device_of(self), self.place
        _, columns = device.shape()
        if not (0 <= column < columns and 0 <= row < CORE.rows.stop):
            raise self.error(
                f"{device.device.data} has columns 0 to {columns - 1} and rows 0 to "
                f"{CORE.rows[-1]}, but this is {self.place}"
            )


class BufferOp(DialectOp):
    """Memory on a tile. With no initial value, it starts as zeros."""

    name = "aie.buffer"

    tile = operand_def(IndexType)
    sym_name = opt_prop_def(StringAttr)
    initial_value = opt_prop_def(DenseAttr)
    result = result_def(MemRefType)

    def __init__(self, tile: SSAValue, type_: Attribute, initial: Attribute | None = None) -> None:
        super().__init__(
            operands=[tile], properties={"initial_value": initial}, result_types=[type_]
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            tile = parser.parse_operand(IndexType())
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type_ = parser.parse_type()
        initial = parser.parse_optional_punctuation("=") and _parse_initial(parser, type_)
        op = cls(tile, type_, initial or attributes.pop("initial_value", None))
        if "sym_name" in attributes:
            op.properties["sym_name"] = attributes.pop("sym_name")
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        write(printer, "(", self.tile, ")")
        print_properties(printer, self, "sym_name", "initial_value")
        write(printer, " : ", self.result.type)

    def verify_(self) -> None:
        require_in_device(self)
        spec = storage_spec(self.result.type)
        if tile_of(self.tile).is_shim:
            raise self.error("a shim has no memory of its own")
        if self.initial_value and self.initial_value.data.spec != spec:
            given = self.initial_value.data.spec
            raise self.error(f"the buffer holds {spec}, but its initial value is {given}")


def _parse_initial(parser: Parser, type_: Attribute) -> DenseAttr:
    """`dense<...>` with no type after it: it has the buffer's."""
    parser.parse_keyword("dense")
    text, start = parser.lexer.input.content, parser.pos
    if not text.startswith("<", start) or (end := text.find(">", start)) < 0:
        parser.raise_error("expected '<' and '>' around the initial value")
    value = DenseAttr(dense.decode(text[start + 1 : end], spec_of(type_)))
    resume_at(parser, end + 1)
    return value


class CoreOp(DialectOp):
    name = "aie.core"

    tile = operand_def(IndexType)
    stack_size = opt_prop_def(IntegerAttr)
    body = region_def()
    result = result_def(IndexType)

    def __init__(self, tile: SSAValue, body: Region | None = None) -> None:
        initialize(self, [tile], [_INDEX], regions=[body or Region(Block([EndOp.create()]))])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            tile = parser.parse_operand(IndexType())
        return parse_properties(parser, cls(tile, parser.parse_region()))

    def print(self, printer: Printer) -> None:
        write(printer, "(", self.tile, ") ", self.body)
        print_properties(printer, self, "stack_size")

    @property
    def place(self) -> tuple[int, int]:
        return tile_of(self.tile).place

    def verify_(self) -> None:
        require_in_device(self)
        if self.place[1] not in CORE.rows:
            rows = f"{CORE.rows[0]} to {CORE.rows[-1]}"
            raise self.error(f"cores are in rows {rows}, but the tile is {self.place}")
        if next(c for c in device_of(self).all(CoreOp) if c.place == self.place) is not self:
            raise self.error(f"tile {self.place} has a core already")
        if self.stack_size is not None and (size := self.stack_size.value.data) < 1:
            raise self.error(f"stack_size must be positive, got {size}")
        if not self.body.blocks or not isinstance(self.body.blocks[-1].last_op, EndOp):
            raise self.error("the body must end in aie.end")


class EndOp(DialectOp):
    name = "aie.end"

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        if self.next_op or not isinstance(self.parent_op(), CoreOp | DeviceOp):
            raise self.error("must be the last op of a core or a device")
