"""TTNN's own ops for a mesh. The twins of TTIR's collectives are in `dialects.ops`."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import FloatAttr, TensorType
from xdsl.ir import Data, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    prop_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import TILE, Shape, format_shape
from tcomp.dialects.ops import collectives, sharding
from tcomp.dialects.ops.attributes import DeviceType
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.dialects.ops.collectives import DistributedNorm, MeshOp
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.sharding import AlongAxesOfMesh, MeshShard
from tcomp.dialects.ttnn.memory import ToDeviceOp, ToTensorSpecOp, Transfer
from tcomp.ir.attributes import IntList, PlainAttribute, i64_array, plain
from tcomp.ir.rewrite import users
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Mesh

_KEEPING_PLACES = (Transfer, ToDeviceOp, ToTensorSpecOp, Typecast)


def later_forms(value: SSAValue) -> list[SSAValue]:
    """`value`, and what it becomes in other memories, layouts and types."""
    forms = [value]
    for form in forms:
        forms += (op.result for op in users(form) if isinstance(op, _KEEPING_PLACES))
    return forms


def earlier_forms(value: SSAValue) -> Iterator[SSAValue]:
    """`value`, and what it was in other memories, layouts and types."""
    yield value
    while isinstance(value.owner, _KEEPING_PLACES):
        yield (value := value.owner.operands[0])


class Arrangement(NamedTuple):
    dims: tuple[int | None, ...]
    """For each axis of the chips, the dimension that it cuts or joins, or None for a copy."""
    chips: Shape = ()
    """The sizes of those axes, if they are given. A single axis runs through the whole mesh."""

    def cuts(self) -> tuple[int | None, ...]:
        """For the two axes of a mesh.

        >>> Arrangement((3, 2), (1, 4)).cuts(), Arrangement((0,)).cuts()
        ((None, 2), (0, 0))
        """
        sizes = self.chips or (None,) * len(self.dims)
        dims = [None if size == 1 else dim for dim, size in zip(self.dims, sizes, strict=True)]
        return dims[0], dims[-1]


class _Config(Data[Arrangement], PlainAttribute):
    """`<KEY = [ENTRY, ...][, mesh_shape_override = [2 : ui32, 4 : ui32]]>`"""

    KEY: ClassVar[str]

    @classmethod
    def parse_entry(cls, parser: AttrParser) -> int | None:
        number = parser.parse_integer(allow_boolean=False)
        if parser.parse_optional_punctuation(":"):
            parser.parse_type()
        return number

    def entry(self, dim: int | None) -> str:
        return f"{dim} : i32"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Arrangement:
        def entries(key: str, kind: type[_Config]) -> tuple[int | None, ...]:
            parser.parse_keyword(key)
            parser.parse_punctuation("=")
            brackets = parser.Delimiter.SQUARE
            return (*parser.parse_comma_separated_list(brackets, lambda: kind.parse_entry(parser)),)

        with parser.in_angle_brackets():
            dims, has_more = entries(cls.KEY, cls), parser.parse_optional_punctuation(",")
            chips = entries("mesh_shape_override", _Config) if has_more else ()
        if len(dims) not in (1, 2) or len(chips) not in (0, len(dims)):
            parser.raise_error(f"{cls.KEY} needs an entry for each of a mesh's one or two axes")
        return Arrangement(dims, tuple(size or 0 for size in chips))

    def print_parameter(self, printer: Printer) -> None:
        dims, chips = self.data
        sizes = ", ".join(f"{size} : ui32" for size in chips)
        override = f", mesh_shape_override = [{sizes}]" if chips else ""
        printer.print_string(f"<{self.KEY} = [{', '.join(map(self.entry, dims))}]{override}>")

    def plain(self) -> tuple[int, ...]:
        """As a `mesh_shard`'s `shard_dims`."""
        return tuple(-1 if dim is None else dim for dim in self.data.cuts())


@irdl_attr_definition
class MapperConfigAttr(_Config):
    name = "ttnn.mesh_mapper_config"

    KEY: ClassVar = "placements"

    @classmethod
    def parse_entry(cls, parser: AttrParser) -> int | None:
        parser.parse_optional_characters("#ttnn.placement")
        with parser.in_angle_brackets():
            is_cut = parser.parse_keyword_in({"shard", "replicate"}) == "shard"
            dim = _Config.parse_entry(parser) if parser.parse_optional_punctuation(",") else None
        if is_cut and dim is None:
            parser.raise_error("a shard placement needs its dimension")
        return dim if is_cut else None

    def entry(self, dim: int | None) -> str:
        return "<replicate>" if dim is None else f"<shard, {dim} : i64>"


@irdl_attr_definition
class ComposerConfigAttr(_Config):
    name = "ttnn.mesh_composer_config"

    KEY: ClassVar = "dims"


class Configured(AlongAxesOfMesh):
    """Both sides are in host memory."""

    TWIN: ClassVar = sharding.MeshShardOp

    input = operand_def(TensorType)
    device = operand_def(DeviceType)

    def arrangement(self) -> Arrangement:
        (config,) = (each for each in self.properties.values() if isinstance(each, _Config))
        return config.data

    def cuts(self) -> Sequence[int | None]:
        return self.arrangement().cuts()

    def verify_on(self, mesh: Mesh) -> None:
        """To aggregate a copied tensor, one chip along that axis is enough."""
        sizes = self.arrangement().chips
        wanted = (mesh.size,) if len(sizes) == 1 else mesh
        if any(size not in (1, full) for size, full in zip(sizes, wanted, strict=False)) or (
            self.to_shards and sizes and math.prod(sizes) != mesh.size
        ):
            raise self.error(f"it is for {format_shape(sizes)} chips, and the mesh is {mesh}")
        super().verify_on(mesh)


class DistributeTensorOp(Configured):
    name = "ttnn.distribute_tensor"

    mapper_config = prop_def(MapperConfigAttr)

    @classmethod
    def along(cls, x: SSAValue, device: SSAValue, mesh: Mesh, dims: Sequence[int | None]) -> Self:
        """Each axis of the mesh cuts the dimension that `dims` names for it. None copies."""
        local = list(shape_of(x))
        for dim, count in zip(dims, mesh, strict=True):
            if dim is not None:
                local[dim] //= count
        config = MapperConfigAttr(Arrangement(tuple(dims), tuple(mesh)))
        return cls(x, device, declared=spec_of(x)._replace(shape=(*local,)), mapper_config=config)

    @property
    def to_shards(self) -> bool:
        return True


class AggregateTensorOp(Configured):
    name = "ttnn.aggregate_tensor"

    composer_config = prop_def(ComposerConfigAttr)

    @classmethod
    def along(cls, x: SSAValue, device: SSAValue, mesh: Mesh, dims: Sequence[int | None]) -> Self:
        """Undoes `DistributeTensorOp.along`."""
        whole = list(shape_of(x))
        for dim, count in zip(dims, mesh, strict=True):
            if dim is not None:
                whole[dim] *= count
        config = ComposerConfigAttr(joining(mesh, dims, len(whole)))
        return cls(x, device, declared=spec_of(x)._replace(shape=(*whole,)), composer_config=config)

    @property
    def to_shards(self) -> bool:
        return False


def joining(mesh: Mesh, dims: Sequence[int | None], rank: int) -> Arrangement:
    """A composer has no word for a copy: it joins one chip, along a dimension that is spare.

    >>> joining(Mesh(2, 4), (None, 2), 3)
    Arrangement(dims=(1, 2), chips=(1, 4))
    """
    if all(dim is None for dim in dims):
        return Arrangement((0,), (1,))
    spare = max(set(range(rank)).difference(dims), default=-1)
    pairs = ((spare, 1) if dim is None else (dim, n) for dim, n in zip(dims, mesh, strict=True))
    return Arrangement(*zip(*pairs, strict=True))


class MeshShardOp(MeshShard):
    """Until early 2026. Only one of type `identity` outlasts the reading of the text."""

    name = "ttnn.mesh_shard"
    TWIN: ClassVar = sharding.MeshShardOp

    input = operand_def(TensorType)
    device = opt_operand_def(DeviceType)


class PointToPointOp(MeshOp):
    """The second operand, in its own buffer, but that the receiver has the sender's `input`.

    Without that operand the library leaves the other chips' values undefined. Here they are zeros.
    """

    name = "ttnn.point_to_point"
    PRECISION: ClassVar = Precision.COPIES

    input = operand_def(TensorType)
    optional_output_tensor = opt_operand_def(TensorType)
    sender_coord = prop_def(IntList)
    receiver_coord = prop_def(IntList)

    def __init__(
        self, input: SSAValue, into: SSAValue | None, sender: Shape, receiver: Shape
    ) -> None:
        """The chips are given by row and column."""
        super().__init__(
            input, into, sender_coord=i64_array(sender), receiver_coord=i64_array(receiver)
        )

    def coordinates(self) -> tuple[Shape, Shape]:
        return plain(self.sender_coord), plain(self.receiver_coord)

    def chips(self, mesh: Mesh) -> list[int]:
        """The numbers of the sender and of the receiver."""
        return [row * mesh.columns + column for row, column in self.coordinates()]

    def infer_shape(self) -> Shape:
        return shape_of(self.input)

    def verify_(self) -> None:
        super().verify_()
        if len(specs := {*map(spec_of, (*self.operands, self.result))}) > 1:
            raise self.error(
                f"its tensors must be alike, got {' and '.join(sorted(map(str, specs)))}"
            )
        sender, receiver = self.coordinates()
        if len(sender) != 2 or len(receiver) != 2:
            raise self.error(f"a chip is a row and a column, got {[*sender]} and {[*receiver]}")
        if sender == receiver and self.optional_output_tensor is not None:
            raise self.error(f"chip {list(sender)} cannot send to itself")

    def verify_on(self, mesh: Mesh) -> None:
        for place in self.coordinates():
            if not all(0 <= at < size for at, size in zip(place, mesh, strict=True)):
                raise self.error(f"it names chip {list(place)}, and the mesh is {mesh}")


class LibraryNorm(DistributedNorm):
    """The weight may be in rows of 32."""

    def require_parameter(self, what: str, value: SSAValue, width: int) -> None:
        if spec_of(value).size != width:
            raise self.error(f"the {what} must have {width} elements, got {spec_of(value)}")


class DistributedRMSNormOp(LibraryNorm):
    """`stats` is room for the kernel to work in. Semaphores are dropped as the text is read."""

    name = "ttnn.distributed_rms_norm"
    TWIN: ClassVar = collectives.DistributedRMSNormOp

    input = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    residual = opt_operand_def(TensorType)
    stats = opt_operand_def(TensorType)
    semaphore = opt_operand_def()
    device = operand_def(DeviceType)
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-12, 32))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def slots(self) -> list[SSAValue | None]:
        return [self.input, self.weight, self.residual, self.stats]

    def is_data(self, position: int) -> bool:
        return super().is_data(position) and self.operands[position] is not self.stats


class DistributedLayerNormOp(LibraryNorm):
    name = "ttnn.distributed_layer_norm"
    TWIN: ClassVar = collectives.DistributedLayerNormOp

    input = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    residual = opt_operand_def(TensorType)
    device = operand_def(DeviceType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)


class PreAllGather(TensorOp):
    """A chip's own sums along the last axis of `input + residual`, each leading a tile of zeros.

    The first is of squares.
    """

    FLOAT_ONLY: ClassVar = True
    ADDS_TERMS: ClassVar = True
    SUMS: ClassVar[int]

    input = operand_def(TensorType)
    residual = opt_operand_def(TensorType)

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 2)
        if self.residual is not None:
            self.require_shape("residual", self.residual, shape_of(self.input))
        return (*shape_of(self.input)[:-1], self.SUMS * TILE)


class RMSNormPreAllGatherOp(PreAllGather):
    name = "ttnn.rms_norm_pre_all_gather"
    SUMS: ClassVar = 1


class LayerNormPreAllGatherOp(PreAllGather):
    """The second is of the elements. `recip` is a table that only speeds the kernel up."""

    name = "ttnn.layer_norm_pre_all_gather"
    SUMS: ClassVar = 2

    input = operand_def(TensorType)
    residual = opt_operand_def(TensorType)
    recip = opt_operand_def(TensorType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def is_data(self, position: int) -> bool:
        return self.operands[position] is not self.recip


class LayerNormPostAllGatherOp(TensorOp):
    """A chip's part of a layer norm, from the gathered sums of all that share its last axis."""

    name = "ttnn.layer_norm_post_all_gather"
    FLOAT_ONLY: ClassVar = True

    input = operand_def(TensorType)
    stats = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-12, 32))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 2)
        shape, stats = shape_of(self.input), shape_of(self.stats)
        if stats[:-1] != shape[:-1] or not stats[-1] or stats[-1] % (2 * TILE):
            raise self.error(
                f"for each row of {format_shape(shape)}, the stats must have {2 * TILE} columns "
                f"from each chip, got {format_shape(stats)}"
            )
        for what, value in (("weight", self.weight), ("bias", self.bias)):
            if value is not None and spec_of(value).size != shape[-1]:
                raise self.error(f"the {what} must have {shape[-1]} elements, got {spec_of(value)}")
        return shape
