"""A `Package` to bytes. The same package always gives the same bytes."""

import struct
import zlib
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, partial
from typing import IO, Any, TypeVar

import flatbuffers
import numpy as np
from flatbuffers.number_types import Int32Flags

from tcomp.binary import schema_generated as schema
from tcomp.binary.header import FORMAT_VERSION, HEADER_SIZE, MAGIC, PREFIX, SIZES, padding
from tcomp.binary.model import Op, Package, Port, Program, TensorType
from tcomp.binary.pages import release
from tcomp.binary.weights import to_bytes
from tcomp.core.dtypes import Array, DType, round_up
from tcomp.core.errors import Location

Key = TypeVar("Key", bound=Hashable)

_A_WEIGHT = 64
"""Elements, from which a binary without weights stores only a constant's first."""


def write(package: Package, file: IO[bytes], *, short_paths: bool = False) -> None:
    """A file that may be passed on needs `short_paths`, which leave out everybody's folders."""
    encoder = _Encoder(package.has_weights, short_paths)
    builder = _Builder()
    builder.Finish(encoder.package(package).Pack(builder))
    table = bytes(builder.Output())

    body = [table, bytes(padding(len(table))), *encoder.weights]
    parts = [SIZES.pack(len(table), HEADER_SIZE + sum(map(len, body))), *body]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
        release(part)
    file.write(PREFIX.pack(MAGIC, FORMAT_VERSION, checksum))
    for part in parts:
        file.write(part)
        release(part)


class _Builder(flatbuffers.Builder):  # type: ignore[misc]
    """The same bytes, with one call for a number where the library makes eight."""

    head: int

    def Prepend(self, flags: Any, number: float) -> None:
        if (size := flags.bytewidth) > self.minalign or self.head < size:
            self.Prep(size, 0)
        # The buffer starts as zeros and its length is a power of two, so to pad is to round down.
        self.head = (self.head - size) & -size
        flags.packer_type.pack_into(self.Bytes, self.head, number)

    def PrependUOffsetTRelative(self, target: int) -> None:
        self.Prepend(Int32Flags, round_up(self.Offset(), 4) + 4 - target)

    PrependSOffsetTRelative = PrependUOffsetTRelative


class _Shared:
    """A table that is written once, however many others refer to it."""

    def __init__(self, kind: type, *fields: Hashable, **named: Hashable) -> None:
        self.Pack = cache(kind(*fields, **named).Pack)


def _number(table: dict[Key, int], key: Key) -> int:
    return table.setdefault(key, len(table))


class _Encoder:
    def __init__(self, has_weights: bool, short_paths: bool) -> None:
        self._as_stored = cache(Location.shortened) if short_paths else lambda at: at
        self._has_weights = has_weights
        self.weights: list[bytes | memoryview] = []
        self._weights_size = 0
        self._offsets: dict[bytes, int] = {}
        self._opcodes: dict[tuple[str, int], int] = {}
        self._types: dict[TensorType, int] = {}
        self._shared = cache(_Shared)

    def package(self, package: Package) -> Any:
        programs = [self._program(program) for program in package.programs]
        return schema.PackageT(
            target=package.target,
            opcodes=[schema.OpcodeT(name, version) for name, version in self._opcodes],
            types=list(map(_tensor_type, self._types)),
            programs=programs,
            device=self._record(package.device),
            state=self._record(package.state) or None,
            metadata=self._record(package.metadata) or None,
            weightless=not package.has_weights,
            mesh=list(package.mesh) if package.mesh.size > 1 else None,
        )

    def _program(self, program: Program) -> Any:
        return schema.ProgramT(
            name=program.name,
            tensors=[_number(self._types, tensor) for tensor in program.tensors],
            inputs=list(map(self._port, program.inputs)),
            outputs=list(map(self._port, program.outputs)),
            setup=list(map(self._op, program.setup)),
            ops=list(map(self._op, program.ops)),
            location=self._location(program.location),
            residents=list(program.residents) or None,
            globals=[schema.GlobalT(*pair) for pair in program.globals.items()] or None,
        )

    def _op(self, op: Op) -> Any:
        return schema.OpT(
            opcode=_number(self._opcodes, (op.name, op.version)),
            operands=op.operands,
            results=op.results,
            attributes=self._record(op.attributes),
            location=self._location(op.location),
            hostReason=op.host_reason,
            completes=op.completes,
        )

    def _port(self, port: Port) -> Any:
        location = self._location(port.location)
        state = port.state or None, port.is_hidden
        boxes = port.sharding and schema.BoxesT(port.sharding.shape, port.sharding.edges())
        on_mesh = bool(port.presharded), boxes
        return schema.PortT(port.name, port.tensor, location, *port.distribution, *state, *on_mesh)

    def _location(self, at: Location) -> Any:
        at = self._as_stored(at)
        return self._shared(schema.LocationT, at.file, at.line, at.column, at.origin or None)

    def _record(self, fields: Mapping[str, Any]) -> list[Any]:
        return [self._attribute(fields[name], name) for name in sorted(fields)]

    def _attribute(self, value: Any, name: str | None = None) -> Any:
        kind, leaf = schema.Kind, partial(self._shared, schema.AttributeT, name)
        match value:
            case bool() | int():
                return leaf(kind.Bool if isinstance(value, bool) else kind.Int, ints=(value,))
            case float():
                return leaf(kind.Float, bits=struct.unpack("<Q", struct.pack("<d", value))[0])
            case str():
                return leaf(kind.String, text=value)
            case np.ndarray():
                return schema.AttributeT(name, kind.Weight, weight=self._weight(value))
            case Program():
                return schema.AttributeT(name, kind.Program, program=self._program(value))
            case Mapping():
                return schema.AttributeT(name, kind.Record, items=self._record(value))
            case Sequence() if all(type(item) is int for item in value):
                return leaf(kind.Ints, ints=tuple(value))
        return schema.AttributeT(name, kind.List, items=list(map(self._attribute, value)))

    def _weight(self, array: Array) -> Any:
        from hashlib import sha256  # It loads OpenSSL, which would slow the opening of a binary.

        data = to_bytes(array if self._has_weights or array.size < _A_WEIGHT else array.flat[:1])
        digest = sha256(data).digest()
        release(data)
        if digest not in self._offsets:
            self._offsets[digest] = self._weights_size
            self.weights += [data, bytes(padding(len(data)))]
            self._weights_size += len(data) + padding(len(data))
        return schema.WeightT(
            array.shape, DType.of(array.dtype).value, self._offsets[digest], len(data)
        )


def _tensor_type(tensor: TensorType) -> Any:
    spec, placement = tensor
    encoded = schema.TensorTypeT(
        spec.shape, spec.dtype.value, placement.space.value, placement.layout.value
    )
    encoded.packing = placement.packing
    encoded.linear = list(map(schema.RowT, placement.linear or ())) or None
    if shards := placement.shards:
        corners = [index for corners in shards.core_ranges for core in corners for index in core]
        encoded.shards = schema.ShardsT(shards.kind.value, shards.grid, shards.shape, corners)
    return encoded
