"""Ops that apply a body, a function on scalars: reductions, sort and map."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, TensorType, UnknownLoc
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
    region_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.core.dtypes import DType, Shape, TensorSpec
from tcomp.core.errors import plural
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.stablehlo.attributes import parse_integers
from tcomp.dialects.stablehlo.base import BOOLEANS, Ints, Op, Signature
from tcomp.dialects.stablehlo.control import ReturnOp
from tcomp.dialects.stablehlo.syntax import parse_argument
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.dense import DenseAttr
from tcomp.ir.syntax import op_named
from tcomp.ir.types import spec_of


class HasBodies(Op):
    """The type rules here serve the `host` dialect too, which holds bodies in another way."""

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    @abstractmethod
    def data(self, count: int) -> Sequence[SSAValue]:
        """The operands, which must be `count`."""

    @abstractmethod
    def body_type(self, index: int) -> Signature: ...

    def require_body(self, index: int, takes: Sequence[DType], gives: Sequence[DType]) -> None:
        self.require_signature(
            "the body", self.body_type(index), Signature.on_scalars(takes, gives)
        )

    def combined(self, index: int, dtypes: Sequence[DType]) -> Sequence[DType]:
        """The types in which a body combines two of each of `dtypes`: those, or wider ones."""
        wide = list(dtypes)
        for i, (dtype, (_, own)) in enumerate(
            zip(dtypes, self.body_type(index).takes, strict=False)
        ):
            if own.is_float == dtype.is_float and own.bits >= dtype.bits > 1:
                wide[i] = own
        self.require_body(index, wide * 2, wide)
        return wide

    def reduced(self) -> tuple[Shape, Sequence[DType]]:
        """For operands that are inputs and then initial values: their shape, the results' types."""
        count = len(self.results)
        data = self.data(2 * count)
        shape, dtypes = self.common_shape(*data[:count]), [spec_of(v).dtype for v in data[:count]]
        for initial, dtype in zip(data[count:], dtypes, strict=True):
            self.require("the initial value", initial, TensorSpec((), dtype))
        return shape, self.combined(0, dtypes)


class InRegions(HasBodies):
    def data(self, count: int) -> Sequence[SSAValue]:
        if len(self.operands) != count:
            raise self.error(
                f"takes {plural(count, 'operand')} for {plural(len(self.results), 'result')}, "
                f"got {len(self.operands)}"
            )
        return self.operands

    def body_type(self, index: int) -> Signature:
        return self.region_type("the body", self.regions[index])


class Reduce(HasBodies):
    dimensions = prop_def(Ints)

    def infer(self) -> list[TensorSpec]:
        (shape, dtypes), axes = self.reduced(), self.ints("dimensions")
        self.require_axes("dimensions", axes, len(shape))
        kept = tuple(size for axis, size in enumerate(shape) if axis not in axes)
        return [TensorSpec(kept, dtype) for dtype in dtypes]


class ReduceOp(InRegions, Reduce):
    name = "stablehlo.reduce"
    body = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """`(%x init: %zero) [applies OP] across dimensions = [1] : TYPE [reducer(...) {...}]`"""

        def pair() -> tuple[UnresolvedOperand, UnresolvedOperand]:
            with parser.in_parens():
                operand = parser.parse_unresolved_operand()
                parser.parse_keyword("init")
                parser.parse_punctuation(":")
                return operand, parser.parse_unresolved_operand()

        inputs, initial = zip(
            *parser.parse_comma_separated_list(parser.Delimiter.NONE, pair), strict=True
        )
        applied = parser.parse_identifier() if parser.parse_optional_keyword("applies") else None
        for text in ("across", "dimensions", "="):
            parser.parse_characters(text)
        named = {"dimensions": i64_array(parse_integers(parser))}
        named |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, signature = parser.pos, parser.parse_function_type()
        takes, gives = signature.inputs.data, signature.outputs.data
        parser.resolve_operands(inputs + initial, takes, start)
        body = _applying(parser, applied, takes[-1]) if applied else _parse_reducer(parser)
        return cls.assemble(parser, inputs + initial, takes, gives, named, start, [body])

    def verify_(self) -> None:
        for op in self.body.ops:
            if isinstance(op.location, UnknownLoc):  # That of `applies`, which has no line.
                op.location = self.location
        super().verify_()


def _applying(parser: Parser, name: str, scalar: Attribute) -> Region:
    block = Block(arg_types=[scalar, scalar])
    op = op_named(parser, name).create(operands=block.args, result_types=[scalar])
    block.add_ops([op, ReturnOp.create(operands=op.results)])
    return Region(block)


def _parse_reducer(parser: Parser) -> Region:
    """Its arguments are written in pairs, one for each input: `(%a0, %b0) (%a1, %b1)`."""
    parser.parse_keyword("reducer")
    firsts, seconds = [], []
    while parser.parse_optional_punctuation("("):
        firsts.append(parse_argument(parser))
        parser.parse_punctuation(",")
        seconds.append(parse_argument(parser))
        parser.parse_punctuation(")")
    return parser.parse_region(firsts + seconds)


class Window(NamedTuple):
    """How a window moves along one axis, once that is dilated and padded."""

    size: int
    stride: int = 1
    dilation: int = 1
    base_dilation: int = 1
    """The distance between the input's elements: StableHLO's base dilation."""
    low: int = 0
    high: int = 0

    def positions(self, length: int) -> int:
        """
        >>> Window(3, stride=2, base_dilation=2, low=1).positions(4)
        3
        """
        padded = self.low + max((length - 1) * self.base_dilation + 1, 0) + self.high
        reach = max((self.size - 1) * self.dilation + 1, 0)
        return (padded - reach) // self.stride + 1 if padded >= max(reach, 1) else 0


def padding_of(op: Op, count: int) -> tuple[Shape, Shape]:
    """The low and the high side of each axis."""
    sides = op.ints("padding", 2 * count, default=0)
    return sides[::2], sides[1::2]


class Windowed(HasBodies):
    window_dimensions = prop_def(Ints)
    window_strides = opt_prop_def(Ints)
    padding = opt_prop_def(DenseAttr)

    def windows(self) -> list[Window]:
        rank = spec_of(self.operands[0]).rank
        names = ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
        columns = (*(self.positive(name, rank) for name in names), *padding_of(self, rank))
        return [Window(*row) for row in zip(*columns, strict=True)]

    def positions(self) -> Shape:
        return tuple(map(Window.positions, self.windows(), shape_of(self.operands[0])))


class ReduceWindow(Windowed):
    """Padding and holes hold the initial values."""

    base_dilations = opt_prop_def(Ints)
    window_dilations = opt_prop_def(Ints)

    def infer(self) -> list[TensorSpec]:
        return [TensorSpec(self.positions(), dtype) for dtype in self.reduced()[1]]


class ReduceWindowOp(InRegions, ReduceWindow):
    name = "stablehlo.reduce_window"
    body = region_def()


class SelectAndScatter(Windowed):
    """Each window selects one position of the operand, and sends its element of `source` there."""

    def infer(self) -> TensorSpec:
        operand, source, initial = self.data(3)
        dtype = self.common_dtype(operand, source)
        self.require("the source", source, TensorSpec(self.positions(), dtype))
        self.require("the initial value", initial, TensorSpec((), dtype))
        self.require_body(0, [dtype, dtype], BOOLEANS)
        return TensorSpec(shape_of(operand), self.combined(1, [dtype])[0])


class SelectAndScatterOp(InRegions, SelectAndScatter):
    name = "stablehlo.select_and_scatter"
    select = region_def()
    scatter = region_def()


class Sort(HasBodies):
    """Always stable. The comparator takes two elements of each input in turn."""

    dimension = prop_def(IntegerAttr, default_value=IntegerAttr(-1, 64))
    is_stable = opt_prop_def(BoolAttr)

    def sorted_axis(self) -> int:
        axis, rank = int(plain(self.dimension)), spec_of(self.operands[0]).rank
        return axis + rank if -rank <= axis < 0 else self.axis("dimension", rank)

    def infer(self) -> list[TensorSpec]:
        self.common_shape(*(data := self.data(len(self.results))))
        self.sorted_axis()
        self.require_body(0, [spec_of(v).dtype for v in data for _ in range(2)], BOOLEANS)
        return list(map(spec_of, data))


class SortOp(InRegions, Sort):
    name = "stablehlo.sort"
    comparator = region_def()


class MapOp(InRegions):
    name = "stablehlo.map"
    dimensions = prop_def(Ints)
    computation = region_def()

    def infer(self) -> TensorSpec:
        shape = self.common_shape(*self.inputs)
        if (dims := self.ints("dimensions")) != tuple(range(len(shape))):
            raise self.error(f"dimensions must list all {len(shape)} axes, got {list(dims)}")
        dtype = spec_of(self.results[0]).dtype if self.results else DType.F32
        self.require_body(0, [spec_of(value).dtype for value in self.inputs], [dtype])
        return TensorSpec(shape, dtype)
