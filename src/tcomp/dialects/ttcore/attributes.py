"""The roles of arguments, what is said of their shards, and tiles."""

import re
from enum import StrEnum
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import TILE, DType, Shape, TensorSpec, format_shape
from tcomp.core.errors import Error
from tcomp.dialects.syntax import Keyword
from tcomp.ir.functions import Marks, argument_attribute
from tcomp.ir.syntax import parse_bracketed_text
from tcomp.ir.types import Encoding, dtype_of


class Role(StrEnum):
    INPUT = "input"
    PARAMETER = "parameter"
    CONSTANT = "constant"
    DEFAULT = "default"
    KV_CACHE = "kv_cache"


@irdl_attr_definition
class ArgumentTypeAttr(Keyword[Role]):
    name = "ttcore.argument_type"

    CHOICES: ClassVar = tuple(Role)


WEIGHT_DTYPE = "ttcore.weight_dtype"
"""On an argument, the type in which matmuls are to read it."""


def role_of(function: FuncOp, index: int) -> Role:
    marked = argument_attribute(function, index, ArgumentTypeAttr.name)
    return marked.data if isinstance(marked, ArgumentTypeAttr) else Role.DEFAULT


def is_weight(function: FuncOp, index: int) -> bool:
    return role_of(function, index) in (Role.PARAMETER, Role.CONSTANT)


def is_cache(function: FuncOp, index: int) -> bool:
    """By its role, or by an attribute of its own beside the role of an input."""
    has_mark = argument_attribute(function, index, "ttcore.kv_cache") is not None
    return has_mark or role_of(function, index) is Role.KV_CACHE


SHARD_MARKS = ("ttcore.shard_status", "ttcore.local_shape", "ttcore.runtime_tensor_sharding")
"""On an argument or a result. For a while, the last held the other two."""


def _said_of_shards(marks: Marks) -> str:
    return " ".join(str(marks[key]) for key in SHARD_MARKS if key in marks)


def is_presharded(marks: Marks) -> bool:
    return "presharded" in _said_of_shards(marks)


def local_shape(marks: Marks) -> Shape | None:
    found = re.search(r"tensor<((?:\d{1,18}x)*)", _said_of_shards(marks))
    return tuple(map(int, found[1].split("x")[:-1])) if found else None


class _NamingMesh(Data[str], Encoding):
    """An encoding that says which mesh a tensor is on. A program has one, so it is dropped."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parse_bracketed_text(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    def logical(self, written: TensorType) -> TensorType:
        return TensorType(written.element_type, written.shape)

    def check(self, spec: TensorSpec) -> None:
        pass


@irdl_attr_definition
class TensorMeshAttr(_NamingMesh):
    name = "ttcore.tensor_mesh"


@irdl_attr_definition
class TensorMeshShardingAttr(_NamingMesh):
    """Until August 2025."""

    name = "ttcore.mesh_sharding"


class Tile(NamedTuple):
    height: int
    width: int
    dtype: DType
    packing: str | None = None
    """A block float. Its values are all bf16's."""


PACKINGS = {"bfp_bf8": "bfp8", "bfp_bf4": "bfp4"}


def dtype_keyword(dtype: DType, packing: str | None) -> str:
    """
    >>> [dtype_keyword(*each) for each in ((DType.U16, None), (DType.BF16, "bfp8"))]
    ['u16', 'bfp_bf8']
    """
    keyword = "si32" if dtype is DType.I32 else dtype.replace("ui", "u")
    return next((name for name in PACKINGS if PACKINGS[name] == packing), keyword)


@irdl_attr_definition
class TileType(Data[Tile], TypeAttribute):
    name = "ttcore.tile"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Tile:
        with parser.in_angle_brackets():
            shape = parser.parse_dimension_list()
            if len(shape) != 2:
                parser.raise_error("expected a tile's height and width, as in 32x32")
            parser.parse_punctuation(",")
            if (name := parser.parse_identifier()) in PACKINGS:
                return Tile(shape[0], shape[1], DType.BF16, PACKINGS[name])
            try:
                return Tile(shape[0], shape[1], DType.of(name))
            except Error as error:
                parser.raise_error(error.message)

    def print_parameter(self, printer: Printer) -> None:
        height, width, dtype, packing = self.data
        printer.print_string(f"<{height}x{width}, {dtype_keyword(dtype, packing)}>")


def cell_of(element: Attribute) -> Tile:
    """What one element of a shard is: a tile, or a scalar as a tile of 1x1."""
    if not isinstance(element, TileType):
        return Tile(1, 1, dtype_of(element))
    if element.data[:2] != (TILE, TILE):
        raise Error(f"tiles must be {TILE}x{TILE}, got {format_shape(element.data[:2])}")
    return element.data
