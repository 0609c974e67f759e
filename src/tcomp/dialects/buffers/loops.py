"""The loops that xDSL lacks or cannot read, and one way to ask any loop for its ranges."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IndexType, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from tcomp.dialects.base import DialectOp
from tcomp.dialects.buffers.indices import Index, mixed, unmixed
from tcomp.ir.verify import error_at


class Range(NamedTuple):
    start: Index
    stop: Index
    step: Index


class ParallelOp(scf.ParallelOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = _parse_variables(parser)
        bounds = _parse_ranges(parser)
        if parser.parse_optional_keyword("init"):
            parser.raise_error("scf.parallel with reductions is not supported")
        starts, stops, steps = ([i for i in part if not isinstance(i, int)] for part in bounds)
        op = cls(starts, stops, steps, _parse_body(parser, variables, scf.ReduceOp()))
        op.attributes |= parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        _print_indices(printer, "", self.body.block.args)
        _print_ranges(printer, ranges_of(self))
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if self.results:
            raise error_at(self, "reductions are not supported")
        super().verify_()


class InParallelOp(DialectOp):
    """On memrefs it is empty, and need not be written."""

    name = "scf.forall.in_parallel"

    region = region_def()

    traits = traits_def(IsTerminator(), NoTerminator())
    assembly_format = "$region attr-dict"


class ForallOp(DialectOp):
    name = "scf.forall"

    starts = var_operand_def(IndexType)
    stops = var_operand_def(IndexType)
    steps = var_operand_def(IndexType)
    outputs = var_operand_def()
    static_starts = prop_def(DenseArrayBase.constr(i64), prop_name="staticLowerBound")
    static_stops = prop_def(DenseArrayBase.constr(i64), prop_name="staticUpperBound")
    static_steps = prop_def(DenseArrayBase.constr(i64), prop_name="staticStep")
    mapping = opt_prop_def(ArrayAttr)
    """Which processors share the iterations, such as `#gpu.thread<y>`. It changes no result."""
    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def of(cls, bounds: Sequence[Sequence[Index]], body: Region, mapping: Attribute | None) -> Self:
        """`bounds` are the starts, the stops and the steps."""
        static, dynamic = zip(*map(unmixed, bounds), strict=True)
        names = ("staticLowerBound", "staticUpperBound", "staticStep", "mapping")
        properties = dict(zip(names, (*static, mapping), strict=True))
        return cls.build(operands=[*dynamic, []], properties=properties, regions=[body])

    @classmethod
    def over(cls, sizes: Sequence[int]) -> Self:
        """With an empty body."""
        body = Block(
            [InParallelOp(regions=[Region(Block())])], arg_types=[IndexType()] * len(sizes)
        )
        return cls.of([[0] * len(sizes), sizes, [1] * len(sizes)], Region(body), None)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = _parse_variables(parser)
        if parser.parse_optional_keyword("in"):
            stops = _parse_indices(parser)
            bounds: list[list[Index]] = [[0] * len(stops), stops, [1] * len(stops)]
        else:
            bounds = _parse_ranges(parser)
        if parser.parse_optional_keyword("shared_outs"):
            parser.raise_error("scf.forall on tensors is not supported; bufferize it first")
        body = _parse_body(parser, variables, InParallelOp(regions=[Region(Block())]))
        attributes = dict(parser.parse_optional_attr_dict())
        op = cls.of(bounds, body, attributes.pop("mapping", None))
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        ranges = ranges_of(self)
        _print_indices(printer, "", self.body.block.args)
        if all((start, step) == (0, 1) for start, _, step in ranges):
            _print_indices(printer, " in", [stop for _, stop, _ in ranges])
        else:
            _print_ranges(printer, ranges)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_block_terminators=False)
        mapping = {} if self.mapping is None else {"mapping": self.mapping}
        printer.print_op_attributes({**mapping, **self.attributes})

    def verify_(self) -> None:
        block, bounds = self.body.block, (self.static_starts, self.static_stops, self.static_steps)
        if (
            self.outputs
            or not isinstance(end := block.last_op, InParallelOp)
            or any(end.region.walk())
        ):
            raise self.error("must be on memrefs, and end in an empty scf.forall.in_parallel")
        if {len(part) for part in bounds} != {len(block.args)} or not all(
            isinstance(variable.type, IndexType) for variable in block.args
        ):
            raise self.error("needs one index variable for each lower bound, upper and step")
        if self.mapping is not None and len(self.mapping) != len(block.args):
            raise self.error(f"maps {len(self.mapping)} of its {len(block.args)} variables")
        ranges_of(self)


Loop = scf.ForOp | ParallelOp | ForallOp
"""The first arguments of its body's block count through `ranges_of` it, the last fastest."""


def ranges_of(loop: Loop) -> list[Range]:
    if isinstance(loop, scf.ForOp):
        return [Range(loop.lb, loop.ub, loop.step)]
    if isinstance(loop, ParallelOp):
        return list(map(Range, loop.lowerBound, loop.upperBound, loop.step))
    starts, stops = mixed(loop.static_starts, loop.starts), mixed(loop.static_stops, loop.stops)
    return list(map(Range, starts, stops, mixed(loop.static_steps, loop.steps)))


def _parse_variables(parser: Parser) -> list[Parser.Argument]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def _parse_indices(parser: Parser) -> list[Index]:
    def index() -> Index:
        value: SSAValue | None = parser.parse_optional_operand(IndexType())
        return parser.parse_integer() if value is None else value

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, index)


def _parse_ranges(parser: Parser) -> list[list[Index]]:
    bounds = []
    for word in ("=", "to", "step"):
        parser.parse_characters(word)
        bounds.append(_parse_indices(parser))
    return bounds


def _parse_body(parser: Parser, variables: Sequence[Parser.Argument], end: Operation) -> Region:
    body = parser.parse_region(variables)
    if not body.blocks:
        body.add_block(Block())
    if not isinstance(body.blocks[-1].last_op, type(end)):
        body.blocks[-1].add_op(end)
    return body


def _print_indices(printer: Printer, word: str, indices: Sequence[Index]) -> None:
    printer.print_string(f"{word} ")
    with printer.in_parens():
        printer.print_list(
            indices,
            lambda i: printer.print_int(i) if isinstance(i, int) else printer.print_ssa_value(i),
        )


def _print_ranges(printer: Printer, ranges: Sequence[Range]) -> None:
    for position, word in enumerate((" =", " to", " step")):
        _print_indices(printer, word, [bounds[position] for bounds in ranges])
