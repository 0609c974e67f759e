"""A structured op is a nest of loops, a map from them to each operand's indices, and a body.

`linalg.generic` spells out all three, and a named op implies them. On tensors, the results are
the new values of `outs`; on memrefs there are none, and `outs` are written in place.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, EnumAttribute, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.type import get_element_type_or_self

from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.scalar import Scalars, is_scalar_op, is_signless, scalar_dtype
from tcomp.dtypes import Shape, format_shape
from tcomp.errors import plural
from tcomp.ir.attributes import plain
from tcomp.ir.printer import format_map
from tcomp.ir.types import is_memref, is_tensor
from tcomp.ir.verify import error_at

Axes = tuple[int | None, ...]
"""The commonest kind of map: for each axis of an operand, its loop, or None for index 0."""


def map_of(loops: int, axes: Iterable[int | None]) -> AffineMap:
    results = (AffineExpr.constant(0) if a is None else AffineExpr.dimension(a) for a in axes)
    return AffineMap(loops, 0, tuple(results))


def axes_of(affine: AffineMap) -> Axes | None:
    """None if the map computes an index, or uses a loop twice."""
    loops = [e.position if isinstance(e, AffineDimExpr) else None for e in affine.results]
    zeros = affine.results.count(AffineConstantExpr(0))
    return tuple(loops) if len({*loops} - {None}) + zeros == len(loops) else None


def extents(value: SSAValue) -> Shape:
    """The shape of a tensor or memref. A scalar has none."""
    return value.type.get_shape() if isinstance(value.type, TensorType | MemRefType) else ()


def element_of(value: SSAValue) -> Attribute:
    return get_element_type_or_self(value.type)


class IteratorType(StrEnum):
    PARALLEL = "parallel"
    REDUCTION = "reduction"


@irdl_attr_definition
class IteratorTypeAttr(EnumAttribute[IteratorType]):
    name = "linalg.iterator_type"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> IteratorType:
        with parser.in_angle_brackets():
            return super().parse_parameter(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class TypeFn(StrEnum):
    SIGNED = "cast_signed"
    UNSIGNED = "cast_unsigned"


@irdl_attr_definition
class TypeFnAttr(EnumAttribute[TypeFn]):
    name = "linalg.type_fn"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TypeFn:
        with parser.in_angle_brackets():
            return super().parse_parameter(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def iterators_attribute(loops: int, reduced: Sequence[int]) -> ArrayAttr[IteratorTypeAttr]:
    kinds = (
        IteratorType.REDUCTION if i in reduced else IteratorType.PARALLEL for i in range(loops)
    )
    return ArrayAttr(map(IteratorTypeAttr, kinds))


def reductions_in(iterators: ArrayAttr[IteratorTypeAttr]) -> tuple[int, ...]:
    return tuple(i for i, kind in enumerate(iterators) if kind.data is IteratorType.REDUCTION)


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "linalg.yield"
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), Structured) or self.next_op:
            raise error_at(self, "must end the body of a linalg op")


@irdl_op_definition
class IndexOp(IRDLOperation):
    """The counter of one loop."""

    name = "linalg.index"
    dim = prop_def(IntegerAttr[i64])  # type: ignore[valid-type]
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$dim attr-dict `:` type($result)"

    def __init__(self, loop: int) -> None:
        super().__init__(properties={"dim": IntegerAttr(loop, i64)}, result_types=[IndexType()])

    @property
    def loop(self) -> int:
        return int(plain(self.dim))

    def verify_(self) -> None:
        if not isinstance(parent := self.parent_op(), GenericOp):
            raise error_at(self, "must be in the body of a linalg.generic")
        if self.loop not in range(count := len(parent.iterator_types)):
            raise error_at(self, f"there is no loop {self.loop} among {plural(count, 'loop')}")


class Structured(IRDLOperation, ABC):
    """It is not `Pure`, since on memrefs it has effects."""

    inputs = var_operand_def()
    outputs = var_operand_def(TensorType | MemRefType)
    res = var_result_def(TensorType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        regions: Sequence[Region] = (),
        **properties: Attribute | None,
    ) -> None:
        super().__init__(
            operands=[inputs, outputs],
            result_types=[[value.type for value in outputs if is_tensor(value)]],
            properties=properties,
            regions=regions,
        )

    @abstractmethod
    def maps(self) -> list[AffineMap]:
        """One for each operand."""

    @abstractmethod
    def body(self) -> Block:
        """From an element of each operand to a `linalg.yield` of one for each output."""

    def reduced(self) -> tuple[int, ...]:
        """The loops that are not parallel."""
        return ()

    def loops(self) -> Shape:
        """The trip counts: each is the size of the first axis that the loop alone indexes."""
        maps, sizes = self.maps(), dict[int, int]()
        for value, affine in zip(self.operands, maps, strict=True):
            for size, index in zip(extents(value), affine.results, strict=True):
                if isinstance(index, AffineDimExpr):
                    sizes.setdefault(index.position, size)
        for loop in set(range(maps[0].num_dims)) - sizes.keys():
            raise error_at(self, f"loop d{loop} has no bound: it alone indexes no operand's axis")
        return tuple(size for _, size in sorted(sizes.items()))

    def verify_(self) -> None:
        if not self.outputs:
            raise error_at(self, "needs at least one operand in outs")
        if any(map(is_tensor, self.operands)) and any(map(is_memref, self.operands)):
            raise error_at(self, "takes tensors or memrefs, but has both")
        written = [value.type for value in self.outputs if is_tensor(value)]
        if list(self.result_types) != written:
            raise error_at(
                self,
                f"the results must have the types of the tensors in outs, "
                f"{syntax.listed(written)}, but are {syntax.listed(self.result_types)}",
            )
        for value in self.operands:
            scalar_dtype(value)
        check_maps(self, self.maps(), list(map(extents, self.operands)))
        self._check_bounds()

    def _check_bounds(self) -> None:
        loops = self.loops()
        counters = np.indices(loops, sparse=True) if self._computes_indices() else ()
        for position, (value, affine) in enumerate(zip(self.operands, self.maps(), strict=True)):
            for axis, (size, index) in enumerate(zip(extents(value), affine.results, strict=True)):
                where = f"axis {axis} of operand {position} ({format_shape(extents(value))})"
                if isinstance(index, AffineDimExpr):
                    if size != (trips := loops[index.position]):
                        message = f"{where} must have the size of loop {index}, which is {trips}"
                        raise error_at(self, message)
                elif all(loops):
                    reached = np.asarray(index.eval(counters, ()))  # type: ignore[arg-type]
                    if reached.min() < 0 or reached.max() >= size:
                        span = f"{reached.min()} to {reached.max()}"
                        raise error_at(self, f"{index} runs from {span}, and leaves {where}")
        for affine in self.maps()[len(self.inputs) :]:
            kept = [loop for loop in range(len(loops)) if loop not in self.reduced()]
            axes = axes_of(affine)
            if axes is None or sorted(loop for loop in axes if loop is not None) != kept:
                raise error_at(
                    self,
                    f"an output's map must use each parallel loop once and no other, "
                    f"got {format_map(affine)}",
                )

    def _computes_indices(self) -> bool:
        return any(axes_of(affine) is None for affine in self.maps())


def check_maps(op: IRDLOperation, maps: Sequence[AffineMap], shapes: Sequence[Shape]) -> None:
    if len(maps) != len(shapes):
        raise error_at(op, f"has {plural(len(shapes), 'operand')} but {plural(len(maps), 'map')}")
    for position, (affine, shape) in enumerate(zip(maps, shapes, strict=True)):
        if affine.num_symbols or affine.num_dims != maps[0].num_dims:
            loops = plural(maps[0].num_dims, "loop")
            raise error_at(op, f"each map must take {loops} and no symbol, got {affine}")
        if len(affine.results) != len(shape):
            raise error_at(
                op,
                f"operand {position} ({format_shape(shape)}) has rank {len(shape)}, "
                f"but is indexed by {format_map(affine)}",
            )


@irdl_op_definition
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
            iterator_types=iterators_attribute(maps[0].num_dims, reduced),
        )

    def maps(self) -> list[AffineMap]:
        return [affine.data for affine in self.indexing_maps]

    def body(self) -> Block:
        return self.region.block

    def reduced(self) -> tuple[int, ...]:
        return reductions_in(self.iterator_types)

    def verify_(self) -> None:
        count = len(self.iterator_types)
        if any(affine.num_dims != count for affine in self.maps()):
            raise error_at(self, f"has {plural(count, 'iterator type')}, so each map needs as many")
        super().verify_()
        body, elements = self.body(), list(map(element_of, self.operands))
        if list(body.arg_types) != elements:
            wanted, got = syntax.listed(elements), syntax.listed(body.arg_types)
            raise error_at(self, f"the body must take an element of each operand, {wanted}: {got}")
        end, stored = body.last_op, elements[len(self.inputs) :]
        if not isinstance(end, YieldOp) or list(end.operand_types) != stored:
            raise error_at(self, f"the body must end in a linalg.yield of {syntax.listed(stored)}")
        for op in body.ops:
            on_scalars = not any(is_tensor(v) or is_memref(v) for v in (*op.operands, *op.results))
            if not on_scalars or not (is_scalar_op(op) or isinstance(op, IndexOp | YieldOp)):
                raise error_at(op, "a generic's body may hold only arith and math ops on scalars")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = parser.parse_optional_attr_dict()
        kinds = properties.get("iterator_types")
        if isinstance(kinds, ArrayAttr):
            known = {StringAttr(kind): IteratorTypeAttr(kind) for kind in IteratorType}
            properties["iterator_types"] = ArrayAttr(known.get(kind, kind) for kind in kinds)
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
        printer.print_string(" ")
        printer.print_region(self.region)
        syntax.print_results(printer, self.result_types)


class Named(Structured, ABC):
    """An op with one output, whose name implies its maps and body."""

    ARITY: ClassVar[int] = 1

    @abstractmethod
    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        """From an element of each operand, the output's last."""

    def body(self) -> Block:
        block = Block(arg_types=map(element_of, self.operands))
        block.add_op(YieldOp(self.compute(Scalars(block), *block.args)))
        return block

    def converted(self, scalars: Scalars, element: SSAValue) -> SSAValue:
        """To the output's type."""
        unsigned = self.attributes.get("cast") == TypeFnAttr(TypeFn.UNSIGNED)
        return scalars.cast(element, element_of(self.outputs[0]), unsigned)

    def verify_(self) -> None:
        if (len(self.inputs), len(self.outputs)) != (self.ARITY, 1):
            raise error_at(
                self,
                f"takes {plural(self.ARITY, 'input')} and 1 output, "
                f"got {len(self.inputs)} and {len(self.outputs)}",
            )
        super().verify_()
        *ops, end = self.body().ops
        types = syntax.listed(map(element_of, self.operands))
        if end.operands[0].type != element_of(self.outputs[0]):
            raise error_at(self, f"does not convert between element types, but has {types}")
        for op in ops:
            try:
                op.verify_()
                fits = all(is_signless(value.type) for value in (*op.operands, *op.results))
            except VerifyException:
                fits = False
            if not fits:
                raise error_at(self, f"is not defined on the element types {types}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties, attributes = syntax.parse_maps(parser), parser.parse_optional_attr_dict()
        operands = [syntax.parse_group(parser, "ins"), syntax.parse_group(parser, "outs")]
        attributes |= parser.parse_optional_attr_dict()
        if "indexing_maps" in attributes:
            properties["indexing_maps"] = attributes.pop("indexing_maps")
        return cls.build(
            operands=operands,
            properties=properties,
            attributes=attributes,
            result_types=[syntax.parse_results(parser)],
        )

    def print(self, printer: Printer) -> None:
        if (maps := self.properties.get("indexing_maps")) is not None:
            printer.print_string(" indexing_maps = ")
            printer.print_attribute(maps)
        printer.print_op_attributes(self.attributes)
        syntax.print_group(printer, "ins", self.inputs)
        syntax.print_group(printer, "outs", self.outputs)
        syntax.print_results(printer, self.result_types)
