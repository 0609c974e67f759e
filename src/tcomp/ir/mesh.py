"""A module's mesh, and how its programs' arguments and results lie on it.

One program runs on every chip. A port with none of the marks here is the same on all of them.

    func.func @f(%w: tensor<4x8xf32> {tcomp.sharding = #ttir.sharding<1x2, 8x8, [0:4, 0:8], ...>})
"""

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Data, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, TensorSpec
from tcomp.core.errors import Error, located
from tcomp.ir.attributes import PlainAttribute
from tcomp.ir.functions import Marks, argument_marks, outputs_of, result_marks
from tcomp.ir.locations import location_of
from tcomp.ir.types import passed_spec
from tcomp.layout.mesh import ONE_CHIP, Box, Mesh, MeshSharding, outer_spec

MESHES = "ttcore.meshes"
WANTED = "tcomp.wanted"
"""On an argument, a result or a constant op that is still whole: how the user wants it cut."""
OPEN_DIMS = "tcomp.open_dims"
"""On a `ttir.sharding_constraint`: the dimensions that may be cut further."""
SHARDING = "tcomp.sharding"
"""On an argument or a result whose type is one chip's. Callers pass or get the whole."""
PRESHARDED = "tcomp.presharded"
"""Likewise, but nothing says how it was cut, so callers pass or get each chip's part."""


@irdl_attr_definition
class MeshesAttr(Data[tuple[tuple[str, Shape], ...]]):
    """`<[<"mesh" = 2x4>]>`"""

    name = MESHES

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[str, Shape], ...]:
        def mesh() -> tuple[str, Shape]:
            with parser.in_angle_brackets():
                name = parser.parse_str_literal()
                parser.parse_punctuation("=")
                return name, tuple(parser.parse_dimension_list())

        with parser.in_angle_brackets():
            return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, mesh))

    def print_parameter(self, printer: Printer) -> None:
        def mesh(entry: tuple[str, Shape]) -> None:
            with printer.in_angle_brackets():
                printer.print_string_literal(entry[0])
                printer.print_string(f" = {'x'.join(map(str, entry[1]))}")

        with printer.in_angle_brackets(), printer.in_square_brackets():
            printer.print_list(self.data, mesh)


@irdl_attr_definition
class ShardingAttr(Data[MeshSharding], PlainAttribute):
    """`<1x2, 3x8, [0:2, 0:8], [2:3, 0:8]>`: the mesh, the whole shape, and each chip's box."""

    name = "ttir.sharding"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> MeshSharding:
        def part() -> range:
            start = parser.parse_integer(allow_boolean=False, allow_negative=False)
            parser.parse_punctuation(":")
            return range(start, parser.parse_integer(allow_boolean=False, allow_negative=False))

        with parser.in_angle_brackets():
            mesh, boxes = parser.parse_dimension_list(), list[Box]()
            parser.parse_punctuation(",")
            shape = [] if parser.parse_optional_keyword("scalar") else parser.parse_dimension_list()
            while parser.parse_optional_punctuation(","):
                boxes.append((*parser.parse_comma_separated_list(parser.Delimiter.SQUARE, part),))
        try:
            (sharding := MeshSharding(Mesh.of(mesh), tuple(shape), tuple(boxes))).verify()
        except Error as error:
            parser.raise_error(error.message)
        return sharding

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    def plain(self) -> MeshSharding:
        return self.data


def declared_mesh(module: Operation) -> Mesh | None:
    """This module's own. As in tt-mlir, the first of several is the one that programs run on."""
    for written in module.attributes.values():
        if isinstance(written, MeshesAttr) and written.data:
            with located(location_of(module)):
                return Mesh.of(written.data[0][1])
    return None


def mesh_of(op: Operation | None) -> Mesh:
    """That of the nearest module which declares one."""
    if op is None:
        return ONE_CHIP
    return (isinstance(op, ModuleOp) and declared_mesh(op)) or mesh_of(op.parent_op())


def set_mesh(module: Operation, mesh: Mesh) -> None:
    for key in [key for key, value in module.attributes.items() if isinstance(value, MeshesAttr)]:
        del module.attributes[key]
    module.attributes[MESHES] = MeshesAttr((("mesh", tuple(mesh)),))


def sharding_in(marks: Mapping[str, Attribute], key: str = SHARDING) -> MeshSharding | None:
    return written.data if isinstance(written := marks.get(key), ShardingAttr) else None


class Port(NamedTuple):
    """An argument or a result, as it lies on the mesh."""

    local: TensorSpec
    sharding: MeshSharding | None
    presharded: Mesh | None

    @property
    def outer(self) -> TensorSpec:
        """What callers pass or get."""
        return outer_spec(*self)


def argument_port(function: FuncOp, index: int) -> Port:
    return _port(function, function.args[index], argument_marks(function, index))


def result_port(function: FuncOp, index: int) -> Port:
    return _port(function, outputs_of(function)[index], result_marks(function, index))


def _port(function: FuncOp, value: SSAValue, marks: Marks) -> Port:
    presharded = mesh_of(function) if PRESHARDED in marks else None
    return Port(passed_spec(value), sharding_in(marks), presharded)


def outer_specs(function: FuncOp) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """Of the arguments and of the results."""
    return (
        [argument_port(function, i).outer for i in range(len(function.args))],
        [result_port(function, i).outer for i in range(len(outputs_of(function)))],
    )
