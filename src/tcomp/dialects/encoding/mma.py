"""The matmul of packed operands, tile by tile, on a matrix unit."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import ClassVar, Self

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseArrayBase, TensorType
from xdsl.ir import Data, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error
from tcomp.dialects import linalg
from tcomp.dialects.base import PureOp
from tcomp.dialects.encoding.attributes import encoding_of, parse_fields, print_fields
from tcomp.dialects.linalg import IteratorTypeAttr, syntax
from tcomp.dialects.ops.base import Precision
from tcomp.ir.definition import initialize
from tcomp.targets.mma import TiledMMA

_FACTORS = ("intrinsics_m", "subgroups_m", "intrinsics_n", "subgroups_n", "intrinsics_k")
_INTERLEAVED = "operands_interleaving_intrinsics_k"


@irdl_attr_definition
class MMALayoutAttr(Data[TiledMMA]):
    name = "iree_gpu.data_tiled_mma_layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TiledMMA:
        start = parser.pos
        readers: dict[str, Callable[[], object]] = {
            "intrinsic": parser.parse_identifier,
            **dict.fromkeys(_FACTORS, parser.parse_integer),
            _INTERLEAVED: lambda: syntax.parse_integers(parser),
        }
        fields = parse_fields(parser, readers)
        # Before IREE had this key, both factors were always interleaved.
        if fields.pop(_INTERLEAVED, [0, 1]) != [0, 1]:
            parser.raise_error(f"{_INTERLEAVED} must be [0, 1]", start)
        if "intrinsic" not in fields or any(fields.get(name, 1) < 1 for name in _FACTORS):
            parser.raise_error("a layout needs an intrinsic, and factors of at least 1", start)
        try:
            return TiledMMA.of(**fields)
        except Error as error:
            parser.raise_error(f"{error}", start)

    def print_parameter(self, printer: Printer) -> None:
        fields = {name: value for name, value in self.data.fields().items() if value != 1}
        print_fields(printer, {**fields, _INTERLEAVED: [0, 1]})


@irdl_attr_definition
class MMASemanticsAttr(Data[tuple[bool, bool]]):
    """Whether the operands are one lane's share, and whether their tiles' shapes are free."""

    name = "iree_gpu.mma_semantics"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[bool, bool]:
        fields = parse_fields(
            parser, dict.fromkeys(("distributed", "opaque"), parser.parse_boolean)
        )
        return fields.get("distributed", False), fields.get("opaque", False)

    def print_parameter(self, printer: Printer) -> None:
        distributed, opaque = (str(flag).lower() for flag in self.data)
        print_fields(printer, {"distributed": distributed, "opaque": opaque})


_KEYS = ("indexing_maps", "iterator_types", "kind", "semantics")
_WHOLE_TILES = MMASemanticsAttr((False, False))
_layout = lru_cache(maxsize=256)(MMALayoutAttr)


class InnerTiledOp(PureOp):
    """`acc + lhs @ rhs`. The maps index the axes that count tiles, and `kind` lays out the rest."""

    name = "iree_codegen.inner_tiled"
    PRECISION: ClassVar = Precision.ROUNDS

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    acc = operand_def(TensorType)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    kind = prop_def(MMALayoutAttr)
    semantics = prop_def(MMASemanticsAttr, default_value=_WHOLE_TILES)
    segments = opt_prop_def(DenseArrayBase, prop_name="operandSegmentSizes")
    """Only in MLIR's generic syntax, and never read."""
    result = result_def(TensorType)

    def __init__(
        self, operands: Sequence[SSAValue], maps: Sequence[AffineMap], kind: TiledMMA
    ) -> None:
        roles = linalg.Roles.of(maps)
        assert roles is not None
        properties = {
            "indexing_maps": syntax.maps_attribute(maps),
            "iterator_types": linalg.iterators_attribute(maps[0].num_dims, roles.k),
            "kind": _layout(kind),
            "semantics": _WHOLE_TILES,
        }
        initialize(self, operands, [operands[2].type], properties)

    def maps(self) -> list[AffineMap]:
        return [affine.data for affine in self.indexing_maps]

    def outer_loops(self) -> list[Shape]:
        """For each operand, the loop of each axis that counts tiles."""
        every = (linalg.axes_of(affine) or () for affine in self.maps())
        return [tuple(loop for loop in axes if loop is not None) for axes in every]

    def depth(self) -> int:
        """The terms of each sum, with those of the padding."""
        (left, _, sums), counts = self.outer_loops(), linalg.extents(self.lhs)
        steps = math.prod(n for loop, n in zip(left, counts, strict=False) if loop not in sums)
        return steps * self.kind.data.tile[2]

    def verify_(self) -> None:
        mma, outer = self.kind.data, self.outer_loops()
        if self.semantics.data[0]:
            raise self.error("distributed operands are not supported")
        if self.result.type != self.acc.type or any(map(encoding_of, self.operands)):
            raise self.error("takes no encodings, and its result has the type of outs")
        roles = linalg.Roles.of(self.maps())
        if (
            roles is None
            or [len(each.results) for each in self.maps()] != list(map(len, outer))
            or linalg.iterators_attribute(self.maps()[0].num_dims, roles.k) != self.iterator_types
        ):
            raise self.error("its maps and iterator types must be those of a matmul")
        types = tuple(str(linalg.element_of(value)) for value in self.operands)
        if types != mma.intrinsic.types:
            wanted, got = syntax.listed(mma.intrinsic.types), syntax.listed(types)
            raise self.error(f"{mma.intrinsic.name} takes {wanted}, got {got}")
        trips: dict[int, int] = {}
        for operand, (value, loops) in enumerate(zip(self.operands, outer, strict=True)):
            shape = linalg.extents(value)
            tile = tuple(place.size for place in mma.packing(operand).tile_places())
            counts = tuple(trips.setdefault(*pair) for pair in zip(loops, shape, strict=False))
            if (*shape[: len(loops)], *(n for n in shape[len(loops) :] if n != 1)) != counts + tile:
                raise self.error(
                    f"operand {operand} must be {format_shape(counts)} tiles of "
                    f"{format_shape(tile)}, got {format_shape(shape)}"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, names = parser.pos, []
        for keyword in ("ins", "outs"):
            parser.parse_keyword(keyword)
            names += parser.parse_op_args_list()
        properties = parser.parse_optional_attr_dict()  # In braces, before they were properties.
        properties = properties or parse_fields(
            parser, dict.fromkeys(_KEYS, parser.parse_attribute)
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        parser.parse_keyword("into")
        types.append(parser.parse_type())
        return cls.create(
            operands=parser.resolve_operands(names, types, start),
            result_types=types[-1:],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        for keyword, values in (("ins", self.operands[:2]), ("outs", self.operands[2:])):
            printer.print_string(f" {keyword}")
            printer.print_operands(values)
        printer.print_string(" ")
        print_fields(printer, {key: self.properties[key] for key in _KEYS})
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.lhs.type}, {self.rhs.type} into {self.acc.type}")
