"""Encodings. Each leaves a tensor's shape alone, and says how it is used or how it is stored."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    TensorType,
    i16,
)
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error
from tcomp.dialects.linalg.structured import tensor_of
from tcomp.dialects.linalg.syntax import listed
from tcomp.ir.attributes import i64, plain
from tcomp.ir.printer import Aliased
from tcomp.ir.types import Encoding, spec_of
from tcomp.layout.swizzle import Packing


def parse_fields(parser: AttrParser, readers: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """`<key = value, ...>`, with a reader for each key that may be there."""

    def field() -> tuple[str, Any]:
        start, key = parser.pos, parser.parse_identifier()
        if key not in readers:
            parser.raise_error(
                f"'{key}' is not supported; the keys are {', '.join(readers)}", start
            )
        parser.parse_punctuation("=")
        return key, readers[key]()

    return dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, field))


def print_fields(printer: Printer, fields: Mapping[str, object]) -> None:
    """Attributes go through the printer, which gives maps their aliases."""
    with printer.in_angle_brackets():
        for index, (key, value) in enumerate(fields.items()):
            printer.print_string(f"{', ' if index else ''}{key} = ")
            if isinstance(value, Attribute):
                printer.print_attribute(value)
            else:
                printer.print_string(str(value))


@dataclass(frozen=True)
class Use:
    """That a tensor is an operand of a matmul, or is made from one or into one."""

    operand_index: int
    element_types: tuple[Attribute, ...]
    """The matmul's, which choose the layout. The tensor's own may differ."""
    user_indexing_maps: tuple[tuple[AffineMap, ...], ...] = ()
    """For each operand, the matmul's map, and then any that lead on to this tensor's axes."""
    iteration_sizes: tuple[int | None, ...] = ()
    original_element_type: Attribute | None = None
    """If the tensor is a bitcast, what it held before."""


@irdl_attr_definition
class EncodingAttr(Data[Use], Encoding, Aliased):
    name = "iree_encoding.encoding"

    def alias(self) -> str:
        return "encoding"

    def check(self, spec: TensorSpec) -> None:
        use, maps = self.data, self.data.user_indexing_maps
        if use.operand_index not in range(3):
            raise Error(f"a matmul's operand_index is 0, 1 or 2, got {use.operand_index}")
        if len(use.element_types) != 3 or len(maps) not in (0, 3):
            raise Error(
                f"a matmul has 3 element_types and user_indexing_maps, "
                f"got {len(use.element_types)} and {len(maps)}"
            )
        if not maps:
            return
        loops = maps[0][0].num_dims
        if len(sizes := use.iteration_sizes) not in (0, loops):
            raise Error(f"iteration_sizes needs one size for each of {loops} loops: {len(sizes)}")
        for operand, chain in enumerate(maps):
            rank = loops
            for affine in chain:
                if affine.num_dims != rank:
                    raise Error(f"in user_indexing_maps, {affine} must take {rank} dimensions")
                rank = len(affine.results)
            if operand == use.operand_index and rank != spec.rank:
                raise Error(f"the encoding's maps give operand {operand} rank {rank}, not {spec}")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Use:
        def each(read: Callable[[], Any]) -> Callable[[], tuple[Any, ...]]:
            return lambda: tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, read))

        def index() -> int:
            number = parser.parse_integer()
            if parser.parse_optional_punctuation(":"):
                parser.parse_type()
            return number

        def size() -> int | None:
            if parser.parse_optional_punctuation("?"):
                return None
            return parser.parse_integer(allow_negative=False)

        def chain() -> tuple[AffineMap, ...]:
            at, written = parser.pos, parser.parse_attribute()
            maps: Any = written.data if isinstance(written, ArrayAttr) else [written]
            if not maps or not all(isinstance(affine, AffineMapAttr) for affine in maps):
                parser.raise_error(f"expected an affine map or a list of them, got {written}", at)
            return tuple(affine.data for affine in maps)

        start = parser.pos
        readers: dict[str, Callable[[], Any]] = {
            "operand_index": index,
            "op_type": parser.parse_identifier,
            "element_types": each(parser.parse_type),
            "original_element_type": parser.parse_type,
            "user_indexing_maps": each(chain),
            "iteration_sizes": each(size),
        }
        fields = parse_fields(parser, readers)
        if (kind := fields.pop("op_type", "matmul")) != "matmul":
            parser.raise_error(f"op_type {kind} is not supported; only matmul is", start)
        for key in sorted({"operand_index", "element_types"} - fields.keys()):
            parser.raise_error(f"an encoding needs its {key}", start)
        return Use(**fields)

    def print_parameter(self, printer: Printer) -> None:
        use = self.data
        chains = ([AffineMapAttr(each) for each in chain] for chain in use.user_indexing_maps)
        maps = [ArrayAttr(chain) if len(chain) > 1 else chain[0] for chain in chains]
        fields = {
            "operand_index": f"{use.operand_index} : index",
            "op_type": "matmul",
            "element_types": listed(use.element_types),
            "original_element_type": use.original_element_type,
            "user_indexing_maps": ArrayAttr(maps) if maps else None,
            "iteration_sizes": listed("?" if n is None else n for n in use.iteration_sizes),
        }
        print_fields(printer, {k: v for k, v in fields.items() if v not in (None, "[]")})


@irdl_attr_definition
class IdentityAttr(ParametrizedAttribute, Encoding):
    """Stored as if it had no encoding."""

    name = "iree_encoding.identity"

    def check(self, spec: TensorSpec) -> None:
        pass


@irdl_attr_definition
class ResolverAttr(Data[DictionaryAttr]):
    name = "iree_gpu.gpu_encoding_resolver"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> DictionaryAttr:
        fields = parse_fields(parser, {"configuration": parser.parse_optional_dictionary_attr_dict})
        return DictionaryAttr(fields.get("configuration", {}))

    def print_parameter(self, printer: Printer) -> None:
        print_fields(printer, {"configuration": self.data} if self.data.data else {})


@irdl_attr_definition
class LayoutAttr(Data[ResolverAttr], Encoding, Aliased):
    """An explicit layout. Such a tensor is passed in its stored shape."""

    name = "iree_encoding.layout"

    @staticmethod
    def of(packing: Packing) -> "LayoutAttr":
        split = (ArrayAttr(map(_factor, factors)) for factors in packing.expand_shape)
        order = ArrayAttr(map(i64, packing.permutation))
        info = {
            "innerDimsPos": ArrayAttr(map(i64, packing.inner_dims_pos)),
            "innerTileSizes": ArrayAttr(map(i64, packing.inner_tiles)),
            "outerDimsPerm": ArrayAttr(map(i64, packing.outer_dims_perm)),
            "swizzle": DictionaryAttr({"expandShape": ArrayAttr(split), "permutation": order}),
        }
        return LayoutAttr(ResolverAttr(DictionaryAttr({"encoding_info": DictionaryAttr(info)})))

    def packing(self, rank: int) -> Packing:
        if (written := self.data.data.data.get("encoding_info")) is None:
            return Packing.plain(rank)
        try:
            info = plain(written)
            axes, tiles = _integers(info["innerDimsPos"]), _integers(info["innerTileSizes"])
            order = _integers(info.get("outerDimsPerm") or tuple(range(rank)))
            if not (swizzle := info.get("swizzle")):
                return Packing.tiled(axes, tiles, order)
            # Each factor is a kind, such as "CrossThread", and a size. Only the size matters.
            split = tuple(_integers([f[1] for f in factors]) for factors in swizzle["expandShape"])
            return Packing(axes, tiles, order, split, _integers(swizzle["permutation"]))
        except (LookupError, TypeError, AttributeError):
            raise Error(
                "encoding_info needs the lists innerDimsPos and innerTileSizes, and its swizzle "
                f"needs expandShape and permutation; got {written}"
            ) from None

    def alias(self) -> str:
        return "layout"

    def check(self, spec: TensorSpec) -> None:
        self.passed_as(spec)

    def passed_as(self, spec: TensorSpec) -> TensorSpec:
        return TensorSpec(self.packing(spec.rank).stored_shape(spec.shape), spec.dtype)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ResolverAttr:
        with parser.in_angle_brackets(), parser.in_square_brackets():
            start, layout = parser.pos, parser.parse_attribute()
            if not isinstance(layout, ResolverAttr):
                parser.raise_error(f"a layout must be a #{ResolverAttr.name}", start)
            return layout

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<[{self.data}]>")


def _factor(size: int) -> Attribute:
    """IREE's sizes are 16 bits, into which xDSL would wrap a larger one."""
    return ArrayAttr([StringAttr("Internal"), IntegerAttr(size, i16 if size < 2**15 else 64)])


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, values))


Tiled = EncodingAttr | LayoutAttr | IdentityAttr
_TILED = get_args(Tiled)


def encoding_of(subject: SSAValue | Attribute) -> Tiled | None:
    type_ = subject.type if isinstance(subject, SSAValue) else subject
    encoding: Any = type_.encoding if type(type_) is TensorType else None
    return encoding if type(encoding) in _TILED else None


def with_encoding(type_: Attribute, encoding: Tiled | None) -> TensorType:
    assert isinstance(type_, TensorType)
    element, shape = type_.element_type, spec_of(type_).shape
    return tensor_of(element, shape, encoding) if encoding else tensor_of(element, shape)
