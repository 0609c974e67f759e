"""The tensor ops that take part of a tensor, or make it part of another."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import plural
from tcomp.dialects.base import PureOp
from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.scalar import element_of
from tcomp.dialects.linalg.structured import extents, tensor_of
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import plain
from tcomp.ir.definition import initialize
from tcomp.ir.rewrite import retype
from tcomp.ir.verify import error_at


def _arrays(**lists: Sequence[int]) -> dict[str, Attribute]:
    return {f"static_{key}": DenseArrayBase.from_list(i64, each) for key, each in lists.items()}


class Resizing(PureOp):
    """Its result has elements of its first operand's type, in a shape that its bounds give."""

    result = result_def(TensorType)

    def check_ranks(self, **lists: Shape) -> None:
        rank = len(extents(self.operands[0]))
        for name, each in lists.items():
            if len(each) != rank:
                raise self.error(f"the source has rank {rank}, but {name} is {list(each)}")

    def check_result(self, shape: Shape) -> None:
        element = element_of(self.operands[0])
        if (extents(self.result), element_of(self.result)) != (shape, element):
            wanted = tensor_of(element, shape)
            raise self.error(f"the result must be {wanted}, but is {self.result.type}")


class ExtractSliceOp(Resizing):
    name = "tensor.extract_slice"
    source = operand_def(TensorType)
    static_offsets = prop_def(DenseArrayBase)
    static_sizes = prop_def(DenseArrayBase)
    static_strides = prop_def(DenseArrayBase)
    operandSegmentSizes = opt_prop_def(DenseArrayBase)
    """Only in MLIR's generic syntax, and never read."""

    def __init__(
        self, source: SSAValue, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
    ) -> None:
        bounds = _arrays(offsets=offsets, sizes=sizes, strides=strides)
        initialize(self, [source], [tensor_of(element_of(source), tuple(sizes))], bounds)

    def bounds(self) -> dict[str, Shape]:
        keys = ("offsets", "sizes", "strides")
        return {key: tuple(plain(self.properties[f"static_{key}"])) for key in keys}

    def verify_(self) -> None:
        self.check_ranks(**(bounds := self.bounds()))
        shape = extents(self.source)
        for axis, (offset, size, stride) in enumerate(zip(*bounds.values(), strict=True)):
            if stride < 1 or size < 0:
                rule = "a stride of at least 1 and a size of at least 0"
                raise self.error(f"axis {axis} needs {rule}, got {stride} and {size}")
            if offset < 0 or (size and offset + (size - 1) * stride >= shape[axis]):
                raise self.error(
                    f"{plural(size, 'element')} from {offset} in steps of {stride} "
                    f"would leave axis {axis} of {format_shape(shape)}"
                )
        self.check_result(bounds["sizes"])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        offsets, sizes, strides = (syntax.parse_integers(parser) for _ in range(3))
        attributes = parser.parse_optional_attr_dict()
        source, result = _parse_types(parser, name)
        return cls.create(
            operands=[source],
            result_types=[result],
            properties=_arrays(offsets=offsets, sizes=sizes, strides=strides),
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, " ".join(map(syntax.listed, self.bounds().values())))
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type, " to ", self.result.type)


def _parse_types(parser: Parser, source: Any) -> tuple[SSAValue, Attribute]:
    """`: A to B`."""
    parser.parse_punctuation(":")
    value = parser.resolve_operand(source, parser.parse_type())
    parser.parse_keyword("to")
    return value, parser.parse_type()


@irdl_op_definition
class TensorYieldOp(AbstractYieldOperation[Attribute]):
    name = "tensor.yield"

    def verify_(self) -> None:
        raise error_at(self, "must be all of the body of a tensor.pad")


class PadOp(Resizing):
    """MLIR has a body here, for each new element. We read one that yields a scalar from outside,
    and hold that as an operand."""

    name = "tensor.pad"
    source = operand_def(TensorType)
    value = operand_def()
    static_low = prop_def(DenseArrayBase)
    static_high = prop_def(DenseArrayBase)

    def __init__(
        self, source: SSAValue, value: SSAValue, low: Sequence[int], high: Sequence[int]
    ) -> None:
        padded = tensor_of(element_of(source), _padded(low, extents(source), high))
        initialize(self, [source, value], [padded], _arrays(low=low, high=high))

    def bounds(self) -> dict[str, Shape]:
        return {"low": tuple(plain(self.static_low)), "high": tuple(plain(self.static_high))}

    def verify_(self) -> None:
        self.check_ranks(**(bounds := self.bounds()))
        low, high = bounds.values()
        if min(low + high, default=0) < 0:
            raise self.error(f"padding cannot be negative, got low{list(low)} high{list(high)}")
        if self.value.type != element_of(self.source):
            raise self.error(f"cannot pad {self.source.type} with {self.value.type}")
        self.check_result(_padded(low, extents(self.source), high))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, bounds = parser.parse_unresolved_operand(), {}
        parser.parse_optional_keyword("nofold")
        for key in ("low", "high"):
            parser.parse_keyword(key)
            bounds[key] = syntax.parse_integers(parser)
        start, body = parser.pos, parser.parse_region()
        end = body.blocks[0].first_op if len(body.blocks) == 1 else None
        if not isinstance(end, TensorYieldOp) or end.next_op or len(end.operands) != 1:
            parser.raise_error("the body must only yield a scalar from outside it", start)
        (value,), attributes = end.operands, parser.parse_optional_attr_dict()
        if value in body.block.args:
            parser.raise_error("the body must only yield a scalar from outside it", start)
        body.drop_all_references()
        source, result = _parse_types(parser, name)
        return cls.create(
            operands=[source, value],
            result_types=[result],
            properties=_arrays(**bounds),
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        low, high = map(syntax.listed, self.bounds().values())
        write(printer, " ", self.source, f" low{low} high{high} {{\n^bb0(")
        indices = Block(arg_types=[IndexType()] * len(extents(self.source))).args
        printer.print_list(indices, printer.print_block_argument)
        write(printer, "):\n  tensor.yield ", self.value, " : ", self.value.type, "\n}")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type, " to ", self.result.type)


def _padded(low: Sequence[int], shape: Shape, high: Sequence[int]) -> Shape:
    return tuple(map(sum, zip(low, shape, high, strict=True)))


class ConcatOp(Resizing):
    name = "tensor.concat"
    inputs = var_operand_def(TensorType)
    dim = prop_def(IntegerAttr[i64])  # type: ignore[valid-type]
    assembly_format = "`dim` `(` $dim `)` $inputs attr-dict `:` functional-type($inputs, $result)"

    def __init__(self, inputs: Sequence[SSAValue], axis: int) -> None:
        initialize(self, inputs, [inputs[0].type], {"dim": IntegerAttr(axis, i64)})
        retype(self.result, tensor_of(element_of(inputs[0]), self._joined()))

    @property
    def axis(self) -> int:
        return int(plain(self.dim))

    def _joined(self) -> Shape:
        first, total = extents(self.inputs[0]), sum(extents(x)[self.axis] for x in self.inputs)
        return (*first[: self.axis], total, *first[self.axis + 1 :])

    def verify_(self) -> None:
        if not self.inputs:
            raise self.error("needs at least one operand")
        axis, shapes = self.axis, list(map(extents, self.inputs))
        if any(axis not in range(len(shape)) for shape in shapes):
            raise self.error(f"dim({axis}) is not an axis of each of {self._listed()}")
        across = {shape[:axis] + shape[axis + 1 :] for shape in shapes}
        if len(across) > 1 or len({*map(element_of, self.inputs)}) > 1:
            raise self.error(f"the operands may differ only along axis {axis}: {self._listed()}")
        self.check_result(self._joined())

    def _listed(self) -> str:
        return syntax.listed(self.operand_types)


class ScatterOp(Resizing):
    """`dest`, with slices of `source` written at the places that `indices` lists.

    The last axis of `indices` has a coordinate for each of `scatter_dims`. `source` has the other
    axes of `indices`, and then those of `dest`, with the scattered ones left out or of size 1.
    A place outside `dest` is an error, and no two may be the same.
    """

    name = "tensor.scatter"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    indices = operand_def(TensorType)
    scatter_dims = prop_def(DenseArrayBase)
    unique = opt_prop_def(UnitAttr)

    def __init__(self, source: SSAValue, dest: SSAValue, indices: SSAValue, axes: Shape) -> None:
        properties = {"scatter_dims": DenseArrayBase.from_list(i64, axes), "unique": UnitAttr()}
        initialize(self, [source, dest, indices], [dest.type], properties)

    @property
    def axes(self) -> Shape:
        return tuple(plain(self.scatter_dims))

    def verify_(self) -> None:
        shape, axes, indices = extents(self.dest), self.axes, extents(self.indices)
        if not axes or list(axes) != sorted({*axes} & {*range(len(shape))}):
            rule = f"some axes of {format_shape(shape)}, in order"
            raise self.error(f"scatter_dims must be {rule}, got {list(axes)}")
        if indices[-1:] != (len(axes),) or not isinstance(element_of(self.indices), IntegerType):
            rule = f"{plural(len(axes), 'integer')} for each place"
            raise self.error(f"the indices must hold {rule}, got {self.indices.type}")
        if self.unique is None:
            raise self.error("must be marked `unique`")
        reduced = (*indices[:-1], *(n for axis, n in enumerate(shape) if axis not in axes))
        whole = (*indices[:-1], *(1 if axis in axes else n for axis, n in enumerate(shape)))
        wanted = [tensor_of(element_of(self.dest), each) for each in (reduced, whole)]
        if self.source.type not in wanted:
            raise self.error(f"the source must be {wanted[0]}, but is {self.source.type}")
        self.check_result(shape)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, source = parser.pos, parser.parse_unresolved_operand()
        parser.parse_keyword("into")
        dest = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            indices = parser.parse_unresolved_operand()
        parser.parse_keyword("scatter_dims")
        with parser.in_parens():
            axes = DenseArrayBase.from_list(i64, syntax.parse_integers(parser))
        unique = {"unique": UnitAttr()} if parser.parse_optional_keyword("unique") else {}
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands([source, dest, indices], types.inputs.data, start),
            result_types=types.outputs.data,
            properties={"scatter_dims": axes, **unique},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, " into ", self.dest, "[", self.indices, "]")
        printer.print_string(f" scatter_dims({list(self.axes)}) unique")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)


class ExtractOp(PureOp):
    """One element of a tensor that a generic's body names. An index outside it is an error."""

    name = "tensor.extract"
    source = operand_def(TensorType)
    indices = var_operand_def(IndexType)
    result = result_def()

    COUNTS: ClassVar = "tcomp.counts"
    """An attribute, for that error to say what the indices count: "rows of the table"."""

    def __init__(self, source: SSAValue, indices: Sequence[SSAValue]) -> None:
        initialize(self, [source, *indices], [element_of(source)])

    @property
    def counts(self) -> str | None:
        return str(plain(self.attributes[self.COUNTS])) if self.COUNTS in self.attributes else None

    def verify_(self) -> None:
        if (parent := self.parent_op()) is None or parent.name != "linalg.generic":
            raise self.error("must be in the body of a linalg.generic")
        if len(self.indices) != (rank := len(extents(self.source))):
            raise self.error(f"needs an index for each of {rank} axes, got {len(self.indices)}")
        if self.result.type != element_of(self.source):
            raise self.error(f"{self.result.type} is not an element of {self.source.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, square = parser.parse_unresolved_operand(), parser.Delimiter.SQUARE
        names = parser.parse_comma_separated_list(square, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(name, parser.parse_type())
        op = cls(source, [parser.resolve_operand(each, IndexType()) for each in names])
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, "[")
        printer.print_list(self.indices, printer.print_operand)
        printer.print_string("]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type)
