"""Shardy's attributes: meshes with named axes, and which of those cut each dimension of a tensor.

sdy.mesh @mesh = <["x"=2, "y"=4]>
#sdy.sharding<@mesh, [{"y", "x"}, {?}]>     rows in 8 pieces, "y" the major; columns left open
"""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Data, OpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Array, Shape
from tcomp.core.errors import Error, plural
from tcomp.core.limits import CHIPS
from tcomp.dialects.stablehlo.attributes import parse_integers
from tcomp.ir.syntax import peek


def _commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _clause(parser: AttrParser, keyword: str) -> bool:
    """Reads `keyword=`, if that is next."""
    return bool(parser.parse_optional_keyword(keyword) and parser.parse_punctuation("="))


class DeviceMesh(NamedTuple):
    """With no axes it is a placeholder, or else the one device that it names."""

    names: tuple[str, ...] = ()
    shape: Shape = ()
    device_ids: Shape = ()
    """In row-major order. If there are none, they count from 0."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def verify(self) -> None:
        if len(set(self.names)) != len(self.names) or min(self.shape, default=1) < 1:
            raise Error(f"a mesh's axes need distinct names and positive sizes, got {self}")
        if self.size > CHIPS:
            raise Error(f"a mesh may have {CHIPS} devices, and this one has {self.size:,}")
        if self.names and self.device_ids and sorted(self.device_ids) != list(range(self.size)):
            raise Error(
                f"a mesh must list each device from 0 to {self.size - 1} once, "
                f"got {list(self.device_ids)}"
            )

    @classmethod
    def read(cls, parser: AttrParser) -> Self:
        def axis() -> tuple[str, int]:
            name = parser.parse_str_literal()
            parser.parse_punctuation("=")
            return name, parser.parse_integer()

        with parser.in_angle_brackets():
            axes = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, axis) or []
            parser.parse_optional_punctuation(",")
            ids = parse_integers(parser) if _clause(parser, "device_ids") else ()
        mesh = cls(tuple(name for name, _ in axes), tuple(size for _, size in axes), ids)
        mesh.verify()
        return mesh

    def __str__(self) -> str:
        axes = (f"{StringAttr(x)}={size}" for x, size in zip(self.names, self.shape, strict=True))
        ids = f", device_ids={list(self.device_ids)}" if self.device_ids else ""
        return f"<[{_commas(axes)}]{ids}>"


class MeshAxis(NamedTuple):
    """An axis, or a factor of one: `"x":(2)4` is the middle of "x" reshaped to [2, 4, rest]."""

    name: str
    before: int = 1
    size: int | None = None

    @classmethod
    def read(cls, parser: AttrParser) -> Self:
        name = parser.parse_str_literal()
        if not parser.parse_optional_punctuation(":"):
            return cls(name)
        with parser.in_parens():
            before = parser.parse_integer()
        return cls(name, before, parser.parse_integer())

    def __str__(self) -> str:
        return (
            f"{StringAttr(self.name)}{'' if self.size is None else f':({self.before}){self.size}'}"
        )


def parse_axes(parser: AttrParser) -> tuple[MeshAxis, ...]:
    return tuple(
        parser.parse_comma_separated_list(parser.Delimiter.BRACES, lambda: MeshAxis.read(parser))
    )


class DimensionSharding(NamedTuple):
    axes: tuple[MeshAxis, ...] = ()
    """From major to minor."""
    is_open: bool = False
    """Whether the compiler may cut it further."""
    priority: str = ""

    @classmethod
    def read(cls, parser: AttrParser) -> Self:
        def entry() -> MeshAxis | None:
            return None if parser.parse_optional_punctuation("?") else MeshAxis.read(parser)

        entries = parser.parse_comma_separated_list(parser.Delimiter.BRACES, entry)
        has_priority = peek(parser)[:1] == "p" and peek(parser)[1:].isdigit()
        priority = parser.parse_identifier() if has_priority else ""
        return cls(tuple(filter(None, entries)), None in entries, priority)

    def __str__(self) -> str:
        return f"{{{_commas([*self.axes, *'?' * self.is_open])}}}{self.priority}"


class TensorSharding(NamedTuple):
    mesh: str | DeviceMesh
    """A symbol's name, or the mesh itself."""
    dims: tuple[DimensionSharding, ...] = ()
    replicated: tuple[MeshAxis, ...] = ()
    unreduced: tuple[MeshAxis, ...] = ()
    """Along these, devices hold terms of a sum."""

    @classmethod
    def read(cls, parser: AttrParser) -> Self:
        with parser.in_angle_brackets():
            is_inline = parser.parse_optional_keyword("mesh")
            mesh = DeviceMesh.read(parser) if is_inline else parser.parse_symbol_name().data
            parser.parse_punctuation(",")
            dims = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: DimensionSharding.read(parser)
            )
            lists = {}
            while parser.parse_optional_punctuation(","):
                key = next((x for x in ("replicated", "unreduced") if _clause(parser, x)), None)
                if key is None:
                    parser.raise_error("expected 'replicated=' or 'unreduced='")
                lists[key] = parse_axes(parser)
        return cls(mesh, tuple(dims), **lists)

    def __str__(self) -> str:
        mesh = SymbolRefAttr(self.mesh) if isinstance(self.mesh, str) else f"mesh{self.mesh}"
        lists = {"replicated": self.replicated, "unreduced": self.unreduced}
        clauses = (f"{key}={{{_commas(axes)}}}" for key, axes in lists.items() if axes)
        return f"<{_commas([mesh, f'[{_commas(self.dims)}]', *clauses])}>"

    @property
    def devices(self) -> DeviceMesh:
        assert isinstance(self.mesh, DeviceMesh), "its name has been looked up"
        return self.mesh

    def along(self, names: Collection[str]) -> "TensorSharding":
        """What it says of these axes of the mesh alone."""

        def kept(axes: Sequence[MeshAxis]) -> tuple[MeshAxis, ...]:
            return tuple(axis for axis in axes if axis.name in names)

        dims = tuple(DimensionSharding(kept(dim.axes)) for dim in self.dims)
        return TensorSharding(self.mesh, dims, kept(self.replicated), kept(self.unreduced))

    def tiles(self, rank: int) -> Array:
        """The devices' ids, by their piece of each dimension, their term of a sum, and their copy.

        >>> mesh, x, y = DeviceMesh(("x", "y"), (2, 4)), MeshAxis("x"), MeshAxis("y", 1, 2)
        >>> tiles = TensorSharding(mesh, (DimensionSharding((y, x)),)).tiles(1)
        >>> tiles.shape, tiles[:, 0].tolist()
        ((4, 1, 2), [[0, 1], [4, 5], [2, 3], [6, 7]])
        """
        mesh = self.devices
        if len(self.dims) != rank and (mesh.names or self.dims):
            raise Error(f"{self} has {plural(len(self.dims), 'dimension')}, and its tensor {rank}")
        if not mesh.names:
            return np.zeros((1,) * (rank + 2), int)
        roles = [*(dim.axes for dim in self.dims), self.unreduced]
        sizes, factors = self._factors([*(x for axes in roles for x in axes), *self.replicated])
        chosen = [[i for axis in axes for i in factors[axis]] for axes in roles]
        order = [i for role in chosen for i in role]
        rest = [i for i in range(len(sizes)) if i not in order]
        ids = np.reshape(mesh.device_ids or np.arange(mesh.size), sizes).transpose(order + rest)
        return ids.reshape(*(math.prod(sizes[i] for i in role) for role in chosen), -1)

    def _factors(self, axes: Sequence[MeshAxis]) -> tuple[list[int], dict[MeshAxis, range]]:
        """A shape for the mesh in which each of `axes` is a run of whole axes, and those runs."""
        mesh = self.devices
        if unknown := [axis for axis in axes if axis.name not in mesh.names]:
            raise Error(f"the mesh {mesh} has no axis {unknown[0]}")
        sizes: list[int] = []
        factors = {}
        for name, size in zip(mesh.names, mesh.shape, strict=True):
            own = [axis for axis in axes if axis.name == name]
            spans = [(x.before, size if x.size is None else x.before * x.size) for x in own]
            ends = sorted({1, size, *(end for span in spans for end in span)})
            if ends[0] < 1 or ends[-1] > size or any(b % a for a, b in pairwise(ends)):
                raise Error(f"{_commas(own)} must be factors of an axis of {size}")
            if any(start < end for (_, end), (start, _) in pairwise(sorted(spans))):
                raise Error(f"a sharding may use each axis once, got {_commas(own)}")
            for axis, span in zip(own, spans, strict=True):
                factors[axis] = range(*(len(sizes) + ends.index(end) for end in span))
            sizes += [b // a for a, b in pairwise(ends)]
        return sizes, factors


@irdl_attr_definition
class DeviceMeshAttr(Data[DeviceMesh]):
    name = "sdy.mesh"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> DeviceMesh:
        return DeviceMesh.read(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@irdl_attr_definition
class TensorShardingAttr(Data[TensorSharding]):
    name = "sdy.sharding"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TensorSharding:
        return TensorSharding.read(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@irdl_attr_definition
class ShardingPerValueAttr(Data[tuple[TensorSharding, ...]]):
    name = "sdy.sharding_per_value"

    @classmethod
    def read(cls, parser: AttrParser) -> Self:
        shardings = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: TensorSharding.read(parser)
        )
        return cls(tuple(shardings))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[TensorSharding, ...]:
        with parser.in_angle_brackets():
            return cls.read(parser).data

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<[{_commas(self.data)}]>")


@irdl_attr_definition
class ManualAxesAttr(Data[tuple[str, ...]], OpaqueSyntaxAttribute):
    name = "sdy.manual_axes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        names = parser.parse_comma_separated_list(parser.Delimiter.BRACES, parser.parse_str_literal)
        return tuple(names)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"{{{_commas(map(StringAttr, self.data))}}}")
