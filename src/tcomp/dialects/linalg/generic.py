"""The structured op that spells everything out."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IndexType, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    prop_def,
    region_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.core.errors import plural
from tcomp.dialects.base import DialectOp, PureOp
from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.attributes import IteratorTypeAttr, iterators_attribute, reductions_in
from tcomp.dialects.linalg.scalar import (
    SCALAR_OPS,
    Scalars,
    check_scalar_op,
    element_of,
    is_scalar_op,
    is_sign_cast,
)
from tcomp.dialects.linalg.slicing import ExtractOp
from tcomp.dialects.linalg.structured import Structured, YieldOp, extents, map_of
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import plain
from tcomp.ir.types import is_memref, is_tensor
from tcomp.ir.verify import error_at
from tcomp.ir.walk import ops_in


class IndexOp(PureOp):
    """The counter of one loop."""

    name = "linalg.index"
    dim = prop_def(IntegerAttr[i64])  # type: ignore[valid-type]
    result = result_def(IndexType)
    assembly_format = "$dim attr-dict `:` type($result)"

    def __init__(self, loop: int) -> None:
        super().__init__(properties={"dim": IntegerAttr(loop, i64)}, result_types=[IndexType()])

    @property
    def loop(self) -> int:
        return int(plain(self.dim))

    def verify_(self) -> None:
        if not isinstance(parent := self.parent_op(), GenericOp):
            raise self.error("must be in the body of a linalg.generic")
        if self.loop not in range(count := len(parent.iterator_types)):
            raise self.error(f"there is no loop {self.loop} among {plural(count, 'loop')}")


class GenericOp(Structured):
    name = "linalg.generic"
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    region = region_def("single_block")

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        maps: Sequence[AffineMap],
        body: Block,
        reduced: Sequence[int] = (),
    ) -> None:
        super().__init__(
            inputs,
            outputs,
            [Region(body)],
            indexing_maps=syntax.maps_attribute(maps),
            iterator_types=iterators_attribute(maps[0].num_dims, tuple(reduced)),
        )

    def maps(self) -> list[AffineMap]:
        return [affine.data for affine in self.indexing_maps]

    def body(self) -> Block:
        return self.region.block

    def reduced(self) -> tuple[int, ...]:
        return reductions_in(self.iterator_types)

    def extracts(self) -> bool:
        """Whether its body reads a tensor for itself, at indices that it computes."""
        return any(type(op) is ExtractOp for op in ops_in(self.body()))

    def verify_(self) -> None:
        count = len(self.iterator_types)
        if any(affine.num_dims != count for affine in self.maps()):
            raise self.error(f"has {plural(count, 'iterator type')}, so each map needs as many")
        super().verify_()
        body, elements = self.body(), list(map(element_of, self.operands))
        if list(body.arg_types) != elements:
            wanted, got = syntax.listed(elements), syntax.listed(body.arg_types)
            raise self.error(f"the body must take an element of each operand, {wanted}: {got}")
        end, stored = body.last_op, elements[len(self.inputs) :]
        if not isinstance(end, YieldOp) or list(end.operand_types) != stored:
            raise self.error(f"the body must end in a linalg.yield of {syntax.listed(stored)}")
        for op in body.ops:
            if (isinstance(op, ExtractOp) and self.results) or is_sign_cast(op):
                continue
            on_scalars = not any(is_tensor(v) or is_memref(v) for v in (*op.operands, *op.results))
            if not on_scalars or not (is_scalar_op(op) or isinstance(op, IndexOp | YieldOp)):
                raise error_at(op, "a generic's body may hold only arith and math ops on scalars")
            if is_scalar_op(op):
                check_scalar_op(op)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = parser.parse_optional_attr_dict()
        kinds = properties.get("iterator_types")
        if isinstance(kinds, ArrayAttr):
            known: dict[Attribute, Attribute] = {
                StringAttr(kind): IteratorTypeAttr(kind) for kind in IteratorTypeAttr.CHOICES
            }
            properties["iterator_types"] = ArrayAttr([known.get(kind) or kind for kind in kinds])
        inputs, outputs = syntax.parse_group(parser, "ins"), syntax.parse_group(parser, "outs")
        own = ("indexing_maps", "iterator_types")
        attributes = {key: properties.pop(key) for key in list(properties) if key not in own}
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes |= parser.parse_optional_attr_dict()
        return cls.build(
            operands=[inputs, outputs],
            properties=properties,
            attributes=attributes,
            regions=[parser.parse_region()],
            result_types=[syntax.parse_results(parser)],
        )

    def print(self, printer: Printer) -> None:
        kinds = ArrayAttr(StringAttr(kind.data) for kind in self.iterator_types)
        printer.print_op_attributes({"indexing_maps": self.indexing_maps, "iterator_types": kinds})
        syntax.print_group(printer, "ins", self.inputs)
        syntax.print_group(printer, "outs", self.outputs)
        if self.attributes:
            printer.print_string(" attrs =")
            printer.print_op_attributes(self.attributes)
        write(printer, " ", self.region)
        syntax.print_results(printer, self.result_types)


def _parse_shorthand(parser: Parser, reduces: bool) -> GenericOp:
    """`{ arith.addf } ins(...) outs(...)`, or the same with a body after it."""
    start, name = parser.pos, None
    if parser.parse_optional_punctuation("{"):
        if (name := parser.parse_identifier()) not in SCALAR_OPS:
            parser.raise_error(f"op '{name}' is not supported", start)
        parser.parse_optional_attr_dict()
        parser.parse_punctuation("}")
    inputs, outputs = syntax.parse_group(parser, "ins"), syntax.parse_group(parser, "outs")
    reduced = syntax.parse_assigned(parser, "dimensions") if reduces else []
    if not outputs:
        parser.raise_error("expected 'outs'")
    loops = range(len(extents((*inputs, *outputs)[0])))
    if len(set(reduced).intersection(loops)) < len(reduced):
        parser.raise_error(f"dimensions {reduced} must be distinct axes of the input", start)
    if name is None:
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
        body = parser.parse_region(arguments).detach_block(0)
        for output in outputs[max(len(arguments) - len(inputs), 0) :]:
            body.insert_arg(element_of(output), len(body.args))
    else:
        body = Block(arg_types=map(element_of, (*inputs, *outputs)))
        operands = (body.args[-1], *body.args[:-1]) if reduces else body.args[:-1]
        body.add_op(YieldOp(Scalars(body)(name, *operands, to=body.args[-1].type)))
    kept = map_of(len(loops), (loop for loop in loops if loop not in reduced))
    maps = [map_of(len(loops), loops)] * len(inputs) + [kept] * len(outputs)
    return GenericOp(inputs, outputs, maps, body, reduced)


class MapOp(DialectOp):
    """Read as the generic that it stands for."""

    name = "linalg.map"

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return _parse_shorthand(parser, reduces=False)


class ReduceOp(DialectOp):
    """Read as the generic that it stands for."""

    name = "linalg.reduce"

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return _parse_shorthand(parser, reduces=True)
