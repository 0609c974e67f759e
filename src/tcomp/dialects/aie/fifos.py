"""Object FIFOs: bounded queues of equal objects, from one tile to others."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    ArrayAttr,
    BoolAttr,
    FlatSymbolRefAttrConstr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    base,
    irdl_attr_definition,
    irdl_to_attr_constraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import plural
from tcomp.dialects.aie.device import (
    CoreOp,
    TileOp,
    device_of,
    enclosing,
    memref_type,
    parse_count,
    parse_properties,
    print_properties,
    require_in_device,
    storage_spec,
    tile_of,
)
from tcomp.dialects.base import DialectOp
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import i32, i32_list, i64, plain
from tcomp.ir.definition import initialize
from tcomp.targets.aie import MEM

Dims = Sequence[tuple[int, int]]
"""A walk over an object, as (size, stride) pairs in elements, outermost first."""


class Port(StrEnum):
    PRODUCE = "Produce"
    CONSUME = "Consume"


@irdl_attr_definition
class ObjectFifoType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifo"

    element: MemRefType


@irdl_attr_definition
class SubviewType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifosubview"

    element: MemRefType


def _parse_dim(parser: Parser) -> tuple[int, int]:
    def field(name: str) -> int:
        if parser.parse_optional_keyword(name):
            parser.parse_punctuation("=")
        return parse_count(parser)

    with parser.in_angle_brackets():
        size = field("size")
        parser.parse_punctuation(",")
        return size, field("stride")


def _parse_end(parser: Parser, *keywords: str) -> tuple[SSAValue, Dims]:
    tile = parser.parse_operand(IndexType())
    if not any(map(parser.parse_optional_keyword, keywords)):
        return tile, ()
    return tile, parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: _parse_dim(parser)
    )


def _print_end(printer: Printer, tile: SSAValue, keyword: str, dims: Dims) -> None:
    printer.print_operand(tile)
    if dims:
        listed = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dims)
        printer.print_string(f" {keyword} [{listed}]")


@lru_cache(maxsize=1024)
def _fifo_type(spec: TensorSpec) -> ObjectFifoType:
    return ObjectFifoType(memref_type(spec))


@lru_cache(maxsize=1024)
def _dimensions(ends: tuple[Dims, ...]) -> Attribute:
    return ArrayAttr(ArrayAttr(map(i32_list, dims)) for dims in ends)


class ObjectFifoOp(DialectOp):
    """Every consumer gets every object. Each tile walks its copy in an order of its own."""

    name = "aie.objectfifo"

    producer = operand_def(IndexType)
    consumers = var_operand_def(IndexType)
    sym_name = prop_def(StringAttr)
    elemNumber = prop_def(base(IntegerAttr) | irdl_to_attr_constraint(ArrayAttr[IntegerAttr]))
    elemType = prop_def(ObjectFifoType)
    dimensions = prop_def(ArrayAttr[ArrayAttr[ArrayAttr[IntegerAttr]]])
    """For the producer and then for each consumer."""
    repeat_count = opt_prop_def(IntegerAttr)
    via_DMA = opt_prop_def(BoolAttr)

    def __init__(
        self,
        name: str,
        ends: Sequence[tuple[SSAValue, Dims]],
        element: TensorSpec | Attribute,
        depth: int | Attribute,
    ) -> None:
        """`ends` has the producer first."""
        tiles, dimensions = zip(*ends, strict=True)
        if isinstance(element, TensorSpec):
            element = _fifo_type(element)
        properties = {
            "sym_name": StringAttr(name),
            "elemNumber": i32(depth) if isinstance(depth, int) else depth,
            "elemType": element,
            "dimensions": _dimensions(tuple(map(tuple, dimensions))),
        }
        initialize(self, tiles, properties=properties)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name().data
        with parser.in_parens():
            producer = _parse_end(parser, "dimensionsToStream", "toStream")
            parser.parse_punctuation(",")
            consumers = parser.parse_comma_separated_list(
                parser.Delimiter.BRACES,
                lambda: _parse_end(parser, "dimensionsFromStream", "fromStream"),
            )
            parser.parse_punctuation(",")
            depth = parser.parse_attribute()
        op = parse_properties(parser, cls(name, [producer, *consumers], IndexType(), depth))
        parser.parse_punctuation(":")
        op.properties["elemType"] = parser.parse_type()
        return op

    def print(self, printer: Printer) -> None:
        write(printer, " ", SymbolRefAttr(self.sym_name))
        to_stream, *from_stream = plain(self.dimensions)
        with printer.in_parens():
            _print_end(printer, self.producer, "dimensionsToStream", to_stream)
            printer.print_string(", {")
            printer.print_list(
                zip(self.consumers, from_stream, strict=True),
                lambda end: _print_end(printer, end[0], "dimensionsFromStream", end[1]),
            )
            write(printer, "}, ", self.elemNumber)
        print_properties(printer, self, "repeat_count", "via_DMA")
        write(printer, " : ", self.elemType)

    @property
    def spec(self) -> TensorSpec:
        return storage_spec(self.elemType.element)

    @property
    def tiles(self) -> list[TileOp]:
        return list(map(tile_of, self.operands))

    @property
    def places(self) -> list[tuple[int, int]]:
        return [tile.place for tile in self.tiles]

    @property
    def depths(self) -> tuple[int, ...]:
        depth = plain(self.elemNumber)
        return (depth,) * len(self.operands) if isinstance(depth, int) else depth

    @property
    def repeats(self) -> int:
        return 1 if self.repeat_count is None else self.repeat_count.value.data

    def verify_(self) -> None:
        require_in_device(self)
        storage_spec(self.elemType.element)
        ends, consumers = len(self.operands), self.places[1:]
        # Upstream's other attributes change what a FIFO does, so none can be passed over.
        for name in self.attributes:
            raise self.error(f"{name} is not supported; repeat_count and via_DMA are")
        if not consumers or len(set(consumers)) < len(consumers):
            raise self.error(f"needs one or more different consumers, got {consumers}")
        if len(self.depths) != ends or min(self.depths) < 1:
            wanted = f"one depth or {ends}, each at least 1"
            raise self.error(f"needs {wanted}, got {plain(self.elemNumber)}")
        if self.repeats < 1 or (self.repeats > 1 and self.tiles[0].is_shim):
            raise self.error(
                f"repeat_count must be positive, and 1 on a shim, but is {self.repeats}"
            )
        walks = plain(self.dimensions)
        if len(walks) != ends or any(len(dim) != 2 for dims in walks for dim in dims):
            raise self.error(f"needs a list of sizes and strides for each of its {ends} tiles")
        if any(dims and tile.is_shim for tile, dims in zip(self.tiles, walks, strict=True)):
            raise self.error("a shim takes no dimensions here; npu.dma_memcpy_nd gives them")


class LinkOp(DialectOp):
    """FIFOs that share their objects on one tile: it forwards, distributes or joins them."""

    name = "aie.objectfifo.link"

    fifoIns = prop_def(ArrayAttr[SymbolRefAttr])
    fifoOuts = prop_def(ArrayAttr[SymbolRefAttr])
    src_offsets = prop_def(ArrayAttr[IntegerAttr])
    dst_offsets = prop_def(ArrayAttr[IntegerAttr])

    def __init__(
        self, ins: Sequence[str], outs: Sequence[str], offsets: Sequence[int] = ()
    ) -> None:
        """`offsets` are in elements of the whole, for the side that has several FIFOs."""
        listed, none = ArrayAttr(map(i64, offsets)), ArrayAttr[Attribute](())
        properties = {
            "fifoIns": ArrayAttr(map(symbol, ins)),
            "fifoOuts": ArrayAttr(map(symbol, outs)),
            "src_offsets": listed if len(ins) > 1 else none,
            "dst_offsets": none if len(ins) > 1 else listed,
        }
        initialize(self, properties=properties)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls((), ())
        op.properties["fifoIns"] = parser.parse_attribute()
        parser.parse_punctuation("->")
        op.properties["fifoOuts"] = parser.parse_attribute()
        with parser.in_parens():  # Older designs give no offsets: the parts follow one another.
            if (first := parser.parse_optional_attribute()) is not None:
                op.properties.update(src_offsets=first, dst_offsets=parser.parse_attribute())
        return parse_properties(parser, op)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.fifoIns)
        printer.print_string(" -> ")
        printer.print_attribute(self.fifoOuts)
        printer.print_string(f"({list(plain(self.src_offsets))} {list(plain(self.dst_offsets))})")
        print_properties(printer, self)

    @property
    def names(self) -> list[str]:
        return [name.string_value() for name in (*self.fifoIns, *self.fifoOuts)]

    def sides(self) -> tuple[list[ObjectFifoOp], list[ObjectFifoOp]]:
        fifos = [device_of(self).lookup(name, ObjectFifoOp, self) for name in self.names]
        return fifos[: len(self.fifoIns)], fifos[len(self.fifoIns) :]

    def place(self) -> tuple[int, int]:
        return self.sides()[1][0].places[0]

    def whole(self) -> ObjectFifoOp:
        """The FIFO whose objects the tile holds."""
        ins, outs = self.sides()
        if len(ins) == len(outs):
            return max(*ins, *outs, key=lambda fifo: fifo.spec.nbytes)
        return min(ins, outs, key=len)[0]

    def parts(self) -> dict[ObjectFifoOp, range]:
        """The bytes of the whole that each FIFO moves."""
        (ins, outs), whole = self.sides(), self.whole().spec
        parts = dict.fromkeys((*ins, *outs), range(whole.nbytes))
        if len(several := max(ins, outs, key=len)) > 1:
            offsets = plain(self.src_offsets) + plain(self.dst_offsets)
            starts = [offset * whole.dtype.itemsize for offset in offsets] or accumulate(
                (fifo.spec.nbytes for fifo in several[:-1]), initial=0
            )
            bounds = pairwise([*starts, whole.nbytes])
            parts.update(zip(several, (range(*pair) for pair in bounds), strict=True))
        return parts

    def verify_(self) -> None:
        require_in_device(self)
        ins, outs = self.sides()
        if min(len(ins), len(outs)) != 1:
            counts = f"{len(ins)} to {len(outs)}"
            raise self.error(f"must link one FIFO to some, or some to one, but links {counts}")
        linked = [name for link in device_of(self).all(LinkOp) for name in link.names]
        for name in self.names:
            if linked.count(name) > 1:
                raise self.error(f"@{name} is linked twice; a FIFO may be linked once")
        place = self.place()
        if any(place not in f.places[1:] for f in ins) or any(place != f.places[0] for f in outs):
            raise self.error("needs one tile that consumes each input and produces each output")
        if outs[0].tiles[0].is_shim or (len(self.names) > 2 and place[1] not in MEM.rows):
            raise self.error(
                f"only a memory tile joins or distributes and no shim links, but this is {place}"
            )
        for side, offsets in ((ins, self.src_offsets), (outs, self.dst_offsets)):
            if offsets and (len(side) == 1 or len(offsets) != len(side)):
                given = f"{plural(len(offsets), 'offset')} for {plural(len(side), 'FIFO')}"
                raise self.error(f"takes one offset for each of several FIFOs, got {given}")
        for fifo, part in self.parts().items():
            if not part or part.start < 0:
                raise self.error(
                    f"offsets must rise within the {self.whole().spec} of "
                    f"@{self.whole().sym_name.data}, but leave nothing for @{fifo.sym_name.data}"
                )


_PORTS = {port: StringAttr(port.value) for port in Port}
symbol = lru_cache(maxsize=1024)(SymbolRefAttr)


class _PortOp(DialectOp):
    objFifo_name = prop_def(FlatSymbolRefAttrConstr)
    port = prop_def(StringAttr)
    size = prop_def(IntegerAttr)

    def __init__(self, fifo: str, port: Port, size: int, *types: Attribute) -> None:
        properties = {"objFifo_name": symbol(fifo), "port": _PORTS[port], "size": i32(size)}
        initialize(self, properties=properties, result_types=types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        fifo = parser.parse_symbol_name().data
        with parser.in_parens():
            port = parser.parse_str_enum(Port)
            parser.parse_punctuation(",")
            size = parse_count(parser)
        types = [parser.parse_type()] if parser.parse_optional_punctuation(":") else []
        return cls(fifo, port, size, *types)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.objFifo_name, f"({self.port.data}, {self.count})")
        for type_ in self.result_types:
            write(printer, " : ", type_)

    @property
    def count(self) -> int:
        return self.size.value.data

    @property
    def produces(self) -> bool:
        return self.port.data == Port.PRODUCE

    def fifo(self) -> ObjectFifoOp:
        return device_of(self).lookup(self.objFifo_name.string_value(), ObjectFifoOp, self)

    def verify_(self) -> None:
        if self.port.data not in list(Port) or self.count < 0:
            raise self.error("takes Produce or Consume, and a count of 0 or more")
        if (core := enclosing(self, CoreOp)) is None:
            raise self.error("must be inside an aie.core")
        producer, *consumers = self.fifo().places
        if core.place not in ([producer] if self.produces else consumers):
            raise self.error(
                f"{self.objFifo_name} goes from {producer} to {', '.join(map(str, consumers))}, "
                f"so the core on {core.place} cannot {self.port.data.lower()} its objects"
            )


class AcquireOp(_PortOp):
    """Wait until the core holds `size` objects in all, counting those that it holds already."""

    name = "aie.objectfifo.acquire"

    subview = result_def(SubviewType)

    def verify_(self) -> None:
        super().verify_()
        if (held := self.fifo().elemType.element) != self.subview.type.element:
            declared = self.subview.type.element
            raise self.error(f"{self.objFifo_name} holds {held}, but this says {declared}")


class ReleaseOp(_PortOp):
    """Pass on the `size` objects that the core has held longest."""

    name = "aie.objectfifo.release"


class SubviewAccessOp(DialectOp):
    name = "aie.objectfifo.subview.access"

    subview = operand_def(SubviewType)
    index = prop_def(IntegerAttr[I32])
    output = result_def(MemRefType)

    assembly_format = "$subview `[` $index `]` attr-dict `:` type($subview) `->` type($output)"

    def __init__(self, subview: SSAValue, index: int) -> None:
        assert isinstance(subview.type, SubviewType)
        initialize(
            self,
            operands=[subview],
            properties={"index": i32(index)},
            result_types=[subview.type.element],
        )

    def verify_(self) -> None:
        if not isinstance(acquire := self.subview.owner, AcquireOp):
            raise self.error("its operand must come straight from an aie.objectfifo.acquire")
        if not 0 <= (index := self.index.value.data) < acquire.count:
            raise self.error(f"takes object {index} of {acquire.count} acquired")
        if (held := acquire.subview.type.element) != self.output.type:
            raise self.error(f"the objects are {held}, but this says {self.output.type}")
