"""What the host does: it starts the shims' transfers and waits for them."""

import operator
from collections.abc import Sequence
from typing import Self

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    BoolAttr,
    DenseArrayBase,
    FlatSymbolRefAttrConstr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Region, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike

from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error
from tcomp.dialects.aie.device import (
    DeviceOp,
    TileOp,
    device_of,
    enclosing,
    parse_properties,
    print_properties,
    require_in_device,
    storage_spec,
)
from tcomp.dialects.aie.fifos import ObjectFifoOp, symbol
from tcomp.dialects.base import DialectOp, PureOp
from tcomp.dialects.buffers.indices import constant_of
from tcomp.dialects.ops.base import Precision
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import boolean, i64, i64_array, plain
from tcomp.ir.definition import initialize
from tcomp.ir.functions import function_named
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.layout.access import Access

_RANK = 4


class RuntimeSequenceOp(FuncOp):
    """A function of the host's buffers, with no return."""

    name = "aie.runtime_sequence"

    @classmethod
    def parse(cls, parser: Parser) -> "RuntimeSequenceOp":
        name = parser.parse_optional_symbol_name() or StringAttr("sequence")
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
        types = [argument.type for argument in arguments]
        body = parser.parse_region(arguments)
        return RuntimeSequenceOp(name.data, (types, ()), body if body.blocks else Region(Block()))

    def print(self, printer: Printer) -> None:
        write(printer, " ", SymbolRefAttr(self.sym_name))
        with printer.in_parens():
            printer.print_list(self.args, printer.print_block_argument)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    def verify_(self) -> None:
        super().verify_()
        require_in_device(self)
        for type_ in self.function_type.inputs:
            storage_spec(type_)
        for op in self.body.ops:
            if not isinstance(op, _ShimOp) and not op.has_trait(ConstantLike):
                raise error_at(op, "a runtime sequence holds only transfers, waits and constants")


class OldRuntimeSequenceOp(RuntimeSequenceOp):
    """Read as today's."""

    name = "aiex.runtime_sequence"


class _ShimOp(DialectOp):
    """An op on the shim's end of a FIFO."""

    def shim(self, name: SymbolRefAttr) -> TileOp:
        if not isinstance(self.parent_op(), FuncOp):
            raise self.error("must stand directly inside a runtime sequence")
        fifo = device_of(self).lookup(name.string_value(), ObjectFifoOp, self)
        if len(shims := [tile for tile in fifo.tiles if tile.is_shim]) != 1:
            raise self.error(f"{name} must have one end on a shim, but has {len(shims)}")
        return shims[0]


class DmaMemcpyNdOp(_ShimOp):
    """Start a transfer with descriptor `id`. The FIFO in `metadata` gives its direction."""

    name = "aiex.npu.dma_memcpy_nd"

    memref = operand_def(MemRefType)
    static_offsets = prop_def(DenseArrayBase)
    static_sizes = prop_def(DenseArrayBase)
    static_strides = prop_def(DenseArrayBase)
    metadata = prop_def(FlatSymbolRefAttrConstr)
    id = prop_def(IntegerAttr)
    issue_token = opt_prop_def(BoolAttr)
    burst_length = opt_prop_def(IntegerAttr)

    @staticmethod
    def can_spell(walk: Access) -> bool:
        return _spelled(walk) is not None

    @classmethod
    def of(cls, memref: SSAValue, walk: Access, fifo: str, descriptor: int) -> Self:
        """A transfer that issues a token."""
        if (spelled := _spelled(walk)) is None:
            raise Error(f"offsets count steps of their strides, and no stride fits {walk}")
        offsets, sizes, strides = zip(*spelled, strict=True)
        return cls.create(
            operands=[memref],
            properties={
                "static_offsets": i64_array(offsets),
                "static_sizes": i64_array(sizes),
                "static_strides": i64_array(strides),
                "metadata": symbol(fifo),
                "id": i64(descriptor),
                "issue_token": boolean(True),
            },
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def entry() -> int:
            if (value := parser.parse_optional_operand(builtin.i64)) is None:
                return parser.parse_integer(allow_boolean=False)
            if (constant := constant_of(value)) is None:
                parser.raise_error("offsets, sizes and strides must be integer constants")
            return constant

        op = cls.create()
        with parser.in_parens():
            while parser.parse_optional_integer() is not None:  # In 2024, a tile came first.
                parser.parse_punctuation(",")
            memref = parser.parse_unresolved_operand()
            for name in ("static_offsets", "static_sizes", "static_strides"):
                entries = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, entry)
                op.properties[name] = i64_array(entries)
        parse_properties(parser, op)
        parser.parse_punctuation(":")
        op.operands = [parser.resolve_operand(memref, parser.parse_type())]
        return op

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            write(printer, self.memref, "".join(str(list(values)) for values in self.lists))
        print_properties(printer, self, "burst_length", "id", "issue_token", "metadata")
        write(printer, " : ", self.memref.type)

    @property
    def PRECISION(self) -> Precision:
        is_float = spec_of(self.memref).dtype.is_float
        return device_of(self).precision() if is_float else Precision.EXACT

    @property
    def lists(self) -> list[tuple[int, ...]]:
        return list(map(plain, (self.static_offsets, self.static_sizes, self.static_strides)))

    @property
    def access(self) -> Access:
        offsets, sizes, strides = self.lists
        return Access(sum(map(operator.mul, offsets, strides)), sizes, strides)

    def verify_(self) -> None:
        self.shim(self.metadata)
        for name in self.attributes:
            raise self.error(f"{name} is not supported")
        if not isinstance(self.memref, BlockArgument):
            raise self.error("the buffer must be an argument of the runtime sequence")
        _, sizes, _ = lists = self.lists
        if {*map(len, lists)} != {_RANK} or min(map(min, lists)) < 0 or 0 in sizes:
            raise self.error(
                f"needs {_RANK} offsets, sizes and strides, none negative and no size 0, got "
                + "".join(str(list(values)) for values in lists)
            )
        if (last := self.access.end - 1) >= (spec := spec_of(self.memref)).size:
            raise self.error(f"reaches element {last:,}, but {spec} has {spec.size:,}")


def _spelled(walk: Access) -> list[tuple[int, int, int]] | None:
    """Four offsets, sizes and strides. An offset counts steps of its own stride.

    So the start needs a stride that divides it, or a dimension of size 1 to give a stride of 1.

    >>> _spelled(Access(70, (8, 8), (1, 8)))
    [(0, 1, 0), (0, 1, 0), (70, 8, 1), (0, 8, 8)]
    """
    dims = [(0, *dim) for dim in [(1, 0)] * (_RANK - len(walk.dims)) + walk.dims]
    if not walk.offset:
        return dims
    for axis, (_, size, stride) in reversed(list(enumerate(dims))):
        if (step := 1 if size == 1 else stride) and walk.offset % step == 0:
            dims[axis] = (walk.offset // step, size, step)
            return dims
    return None


class DmaWaitOp(_ShimOp):
    """Wait for the next token of the FIFO's transfers."""

    name = "aiex.npu.dma_wait"

    symbol = prop_def(FlatSymbolRefAttrConstr)

    def __init__(self, fifo: str) -> None:
        initialize(self, properties={"symbol": symbol(fifo)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_properties(parser, cls.create())

    def print(self, printer: Printer) -> None:
        print_properties(printer, self, "symbol")

    def verify_(self) -> None:
        self.shim(self.symbol)


class LaunchOp(PureOp):
    """Run a private design from a function on tensors. This op is ours, not mlir-aie's.

    The sequence gets a buffer of zeros for each operand and then for each result. A tensor stands
    in the first corner of its buffer, which may be larger: that is how ragged shapes are padded.
    `meaning` names a function of the ops that the design was made from, to check it against.
    """

    name = "aiex.launch"

    inputs = var_operand_def(TensorType)
    design = prop_def(FlatSymbolRefAttrConstr)
    meaning = opt_prop_def(FlatSymbolRefAttrConstr)
    outputs = var_result_def(TensorType)

    assembly_format = (
        "$design `(` $inputs `)` (`for` $meaning^)? attr-dict "
        "`:` functional-type($inputs, $outputs)"
    )

    def __init__(self, design: str, meaning: FuncOp, inputs: Sequence[SSAValue]) -> None:
        properties = {"design": symbol(design), "meaning": symbol(meaning.sym_name.data)}
        initialize(self, inputs, meaning.function_type.outputs.data, properties)

    @property
    def PRECISION(self) -> Precision:
        return device_of(self.sequence()).precision()

    def sequence(self) -> FuncOp:
        function = enclosing(self, FuncOp)
        for op in function.parent.ops if function and function.parent else ():
            if isinstance(op, DeviceOp) and op.sym_name == self.design.root_reference:
                sequences = list(op.all(RuntimeSequenceOp))
                if len(sequences) == 1:
                    return sequences[0]
        raise self.error(f"this module has no aie.device {self.design} with one sequence")

    def verify_(self) -> None:
        if self.meaning is not None:
            function = function_named(self.meaning, self)
            own = FunctionType.from_lists(self.operand_types, self.result_types)
            if function is None or function.is_declaration or function.function_type != own:
                raise self.error(f"this module has no function {self.meaning} of type {own}")
        tensors = [spec_of(value) for value in (*self.inputs, *self.outputs)]
        buffers = [spec_of(type_) for type_ in self.sequence().function_type.inputs]
        if len(tensors) != len(buffers) or not all(map(_fits, tensors, buffers)):
            raise self.error(
                f"each tensor must fit a buffer of its type and rank, but {self.design} has "
                f"{', '.join(map(str, buffers))} for {', '.join(map(str, tensors))}"
            )


def _fits(tensor: TensorSpec, buffer: TensorSpec) -> bool:
    alike = (tensor.dtype, tensor.rank) == (buffer.dtype, buffer.rank)
    return alike and all(a <= b for a, b in zip(tensor.shape, buffer.shape, strict=True))
