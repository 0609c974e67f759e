"""Bytes to a `Package`. Weights are views of those bytes, not copies.

Python's flatbuffers has no verifier, and decodes about half of all flipped bits to other data with
no error. So the checksum comes first, and every index is checked here before it is used.
"""

import os
import shutil
import struct
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from tcomp.binary import schema_generated as schema
from tcomp.binary.globals import require_consistent
from tcomp.binary.header import FORMAT_VERSION, HEADER_SIZE, MAGIC, PREFIX, SIZES, padding
from tcomp.binary.model import ABSENT, Distribution, Family, Op, Package, Port, Program, TensorType
from tcomp.binary.pages import release, snapshot
from tcomp.binary.weights import from_bytes
from tcomp.core.dtypes import Array, DType, TensorSpec
from tcomp.core.errors import Error, Location, located
from tcomp.core.files import PathLike, reporting
from tcomp.core.limits import LOWERED_RANK, check_shape, within_memory
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.layout.placement import Layout, Placement, Sharding, Shards, Space


def is_binary(path: PathLike) -> bool:
    """Whether the file starts as a binary does. A pipe is never one: looking would consume it."""
    with reporting("read", path):
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return file.read(4) == MAGIC[:4] or Path(path).suffix == ".tcb"


def read_file(path: PathLike) -> Package:
    """The file as it is now. What becomes of it afterwards changes nothing."""

    def copy(into: IO[bytes]) -> None:
        file.seek(0)
        shutil.copyfileobj(file, into, 1 << 16)  # Linux maps at once what was written at once.

    with located(Location(str(path))), reporting("read", path), Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _header(file.read(min(size, HEADER_SIZE)), size)  # Before a wrong file is copied.
        with within_memory():
            return replace(read(snapshot(copy, size)), file=str(path))


def _header(data: bytes | memoryview, size: int) -> tuple[int, int]:
    """The checksum and the table's length, of a file of `size` bytes that starts with `data`."""
    if data[: len(MAGIC)] != MAGIC:
        raise Error("this is not a tcomp binary, or its first bytes are damaged")
    if len(data) < HEADER_SIZE:
        raise Error(f"the binary is cut short at {len(data)} bytes")
    _, version, checksum = PREFIX.unpack_from(data)
    table_size, file_size = SIZES.unpack_from(data, PREFIX.size)
    if not 1 <= version <= FORMAT_VERSION:
        reads = f"this tcomp reads 1 to {FORMAT_VERSION}"
        raise Error(f"the binary has format {version}, and {reads}; upgrade tcomp")
    if file_size != size:
        raise Error(f"the binary is damaged: it should have {file_size:,} bytes, and has {size:,}")
    return checksum, table_size


def read(data: memoryview) -> Package:
    checksum, table_size = _header(data, len(data))
    if _checksum(data[PREFIX.size :]) != checksum:
        raise Error("the binary is damaged: its checksum does not match")
    table_end = HEADER_SIZE + table_size
    try:
        table = schema.PackageT.InitFromPackedBuf(bytes(data[HEADER_SIZE:table_end]))
        return _Decoder(table, data[table_end + padding(table_size) :]).package()
    except (
        struct.error,
        AttributeError,
        LookupError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise Error(f"the binary is malformed: {error}") from None


def _checksum(data: memoryview) -> int:
    checksum, step = 0, 16 << 20
    for start in range(0, len(data), step):
        checksum = zlib.crc32(part := data[start : start + step], checksum)
        release(part)
    return checksum


def _ints(values: Iterable[int] | None) -> tuple[int, ...]:
    return () if values is None else tuple(map(int, values))


def _sizes(values: Iterable[int] | None) -> tuple[int, ...]:
    if min(sizes := _ints(values), default=0) < 0:
        raise ValueError(f"sizes {sizes} are negative")
    return sizes


def _text(text: bytes | str | None) -> str:
    return text.decode() if isinstance(text, bytes) else text or ""


class _Decoder:
    def __init__(self, table: Any, weights: memoryview) -> None:
        self._table = table
        self._weights = weights
        self._types = list(map(_tensor_type, table.types))
        self._mesh = Mesh.of(_sizes(table.mesh))

    def package(self) -> Package:
        table = self._table
        package = Package(
            _text(table.target),
            tuple(map(self._program, table.programs)),
            device=self._record(table.device),
            state=self._record(table.state),
            metadata=self._record(table.metadata),
            has_weights=not table.weightless,
            mesh=self._mesh,
        )
        require_consistent(package)
        return package

    def _program(self, encoded: Any) -> Program:
        program = Program(
            name=_text(encoded.name),
            tensors=tuple(self._types[index] for index in _ints(encoded.tensors)),
            inputs=tuple(_port(each, self._mesh) for each in encoded.inputs or ()),
            outputs=tuple(_port(each, self._mesh) for each in encoded.outputs or ()),
            setup=tuple(map(self._op, encoded.setup or ())),
            ops=tuple(map(self._op, encoded.ops or ())),
            location=_location(encoded.location),
            residents=tuple(_ints(encoded.residents)),
            globals={each.tensor: each.number for each in encoded.globals or ()},
        )
        ops = (*program.setup, *program.ops)
        named = {port.tensor for port in (*program.inputs, *program.outputs)}
        named.update(program.residents, program.globals)
        named.update(*(op.results for op in ops), *({*op.operands} - {ABSENT} for op in ops))
        if not named <= set(range(len(program.tensors))):
            raise IndexError(f"@{program.name} names a tensor that it does not have")
        for port in (*program.inputs, *program.outputs):
            if port.sharding and port.sharding.local != program.tensors[port.tensor].spec.shape:
                raise ValueError(f"'{port.name}' does not have the shape of its shards")
        return program

    def _op(self, encoded: Any) -> Op:
        opcode = self._table.opcodes[encoded.opcode]
        return Op(
            name=_text(opcode.name),
            operands=_ints(encoded.operands),
            results=_ints(encoded.results),
            attributes=self._record(encoded.attributes),
            location=_location(encoded.location),
            host_reason=_text(encoded.hostReason) or None,
            version=opcode.version,
            completes=None if encoded.completes is None else tuple(map(_text, encoded.completes)),
        )

    def _record(self, fields: Iterable[Any] | None) -> dict[str, Any]:
        return {_text(field.name): self._attribute(field) for field in fields or ()}

    def _attribute(self, encoded: Any) -> Any:
        match encoded.kind:
            case schema.Kind.Bool:
                return bool(encoded.ints[0])
            case schema.Kind.Int:
                return int(encoded.ints[0])
            case schema.Kind.Float:
                return struct.unpack("<d", struct.pack("<Q", encoded.bits))[0]
            case schema.Kind.String:
                return _text(encoded.text)
            case schema.Kind.Ints:
                return _ints(encoded.ints)
            case schema.Kind.List:
                return tuple(map(self._attribute, encoded.items or ()))
            case schema.Kind.Weight:
                return self._weight(encoded.weight)
            case schema.Kind.Record:
                return self._record(encoded.items)
            case schema.Kind.Program:
                return self._program(encoded.program)
        raise ValueError(f"attribute kind {encoded.kind} is unknown")

    def _weight(self, encoded: Any) -> Array:
        spec = TensorSpec(_sizes(encoded.shape), DType.of(_text(encoded.dtype)))
        start, end = encoded.offset, encoded.offset + encoded.size
        if end > len(self._weights) or encoded.size not in (spec.nbytes, spec.dtype.itemsize):
            raise ValueError(
                f"bytes {start:,} to {end:,} of {len(self._weights):,} do not hold {spec}"
            )
        return from_bytes(self._weights[start:end], spec)


def _tensor_type(encoded: Any) -> TensorType:
    shards = None
    if (cut := encoded.shards) is not None:
        edges = iter(_sizes(cut.coreRanges))
        ranges = tuple(
            ((a, b), (c, d)) for a, b, c, d in zip(edges, edges, edges, edges, strict=True)
        )
        shards = Shards(Sharding(_text(cut.kind)), _sizes(cut.grid), _sizes(cut.shape), ranges)
    linear = tuple(_sizes(row.coefficients) for row in encoded.linear or ()) or None
    check_shape(shape := _sizes(encoded.shape), LOWERED_RANK)
    return TensorType(
        TensorSpec(shape, DType.of(_text(encoded.dtype))),
        Placement(
            Space(_text(encoded.space)),
            Layout(_text(encoded.layout)),
            shards,
            linear,
            _text(encoded.packing) or None,
        ),
    )


def _sharding(encoded: Any, mesh: Mesh) -> MeshSharding:
    check_shape(shape := _sizes(encoded.shape), LOWERED_RANK)
    (sharding := MeshSharding.from_edges(mesh, shape, _sizes(encoded.ranges))).verify()
    return sharding


def _port(encoded: Any, mesh: Mesh) -> Port:
    family, first, second = Family(encoded.family), encoded.first, encoded.second
    is_empty = family is Family.INTEGERS and int(first) >= int(second)
    if not abs(first) + abs(second) < 2**62 or is_empty:
        raise ValueError(f"no values can be drawn from {first} and {second}")
    return Port(
        _text(encoded.name),
        encoded.tensor,
        _location(encoded.location),
        Distribution(family, first, second),
        _text(encoded.state),
        encoded.hidden,
        encoded.sharding and _sharding(encoded.sharding, mesh),
        mesh if encoded.presharded else None,
    )


def _location(encoded: Any) -> Location:
    return Location(_text(encoded.file), encoded.line, encoded.column, _text(encoded.origin))
