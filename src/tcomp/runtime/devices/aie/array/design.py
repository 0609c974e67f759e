"""A design as a binary stores it, and where its FIFOs keep their objects.

A design is a `Program` whose setup ops are its FIFOs, links, buffers and cores, and whose other ops
are the runtime sequence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, DType, TensorSpec
from tcomp.core.errors import Error, Location, located
from tcomp.layout.access import Access
from tcomp.targets.aie import CORE, MEM, SHIM, TileKind


class Tile(NamedTuple):
    column: int
    row: int

    @property
    def kind(self) -> TileKind:
        return SHIM if self.row in SHIM.rows else MEM if self.row in MEM.rows else CORE

    def reaches(self, other: "Tile") -> bool:
        """A core addresses its own memory, and that of the cores north, south and west of it."""
        step = (other.column - self.column, other.row - self.row)
        return self.kind is other.kind is CORE and step in ((0, 0), (0, 1), (0, -1), (-1, 0))

    def __str__(self) -> str:
        name = "memory tile" if self.kind is MEM else self.kind.name
        return f"{name} ({self.column}, {self.row})"


@dataclass(frozen=True, eq=False)
class Pool:
    """Objects in one tile's memory, used in turn."""

    tile: Tile
    spec: TensorSpec
    depth: int
    location: Location


class End(NamedTuple):
    """Where a FIFO starts or stops: some bytes of each object of a pool, or on a shim, the host."""

    tile: Tile
    pool: Pool | None
    part: range
    walk: Access | None
    """Over `part`, in the FIFO's elements. None is from first to last."""


@dataclass(frozen=True, eq=False)
class Fifo:
    name: str
    spec: TensorSpec
    producer: End
    consumers: tuple[End, ...]
    repeats: int
    shared: bool
    """Whether its two cores use one pool, so that no DMA takes part."""
    location: Location

    @property
    def ends(self) -> tuple[End, ...]:
        return (self.producer, *self.consumers)

    @property
    def shim(self) -> Tile:
        (tile,) = (end.tile for end in self.ends if end.pool is None)
        return tile

    @property
    def reaches_host(self) -> bool:
        return self.producer.pool is not None


class Buffer(NamedTuple):
    tile: Tile
    spec: TensorSpec
    initial: Array | None
    location: Location


class Core(NamedTuple):
    """Its body's ops number `fifos` from 0, and take `buffers` as its inputs."""

    tile: Tile
    body: Program
    fifos: tuple[Fifo, ...]
    buffers: tuple[int, ...]
    stack_bytes: int
    location: Location


class Transfer(NamedTuple):
    fifo: Fifo
    argument: int
    dtype: DType
    walk: Access
    """Four dimensions. The outermost runs the descriptor again."""
    descriptor: int
    issues_token: bool
    location: Location


class Wait(NamedTuple):
    fifo: Fifo
    location: Location


class Design:
    def __init__(self, program: Program) -> None:
        self.arguments = [program.spec(port) for port in program.inputs]
        self.location = program.location
        self.buffers: dict[int, Buffer] = {}
        self.cores: list[Core] = []
        declared: dict[str, list[Op]] = {name: [] for name in _DECLARATIONS}
        for op in program.setup:
            declared[_known(op, _DECLARATIONS)].append(op)
        self.fifos = _fifos(declared["aie.objectfifo"], declared["aie.objectfifo.link"])
        for op in declared["aie.buffer"]:
            spec, initial = program.tensors[op.results[0]].spec, op.attributes.get("initial_value")
            tile = Tile(*op.attributes["tile"])
            self.buffers[op.results[0]] = Buffer(tile, spec, initial, op.location)
        for op in declared["aie.core"]:
            self.cores.append(self._core(op))
        arguments = {port.tensor: number for number, port in enumerate(program.inputs)}
        self.sequence = [self._step(op, arguments) for op in program.ops]

    @property
    def pools(self) -> list[Pool]:
        ends = (end for fifo in self.fifos.values() for end in fifo.ends)
        return list(dict.fromkeys(end.pool for end in ends if end.pool))

    @property
    def transfers(self) -> list[Transfer]:
        return [step for step in self.sequence if isinstance(step, Transfer)]

    def _core(self, op: Op) -> Core:
        given = op.attributes
        body = given["body"] if "body" in given else self.cores[given["same_as"]].body
        fifos = tuple(self.fifos[name] for name in given["fifos"])
        return Core(Tile(*given["tile"]), body, fifos, op.operands, given["stack"], op.location)

    def _step(self, op: Op, arguments: dict[int, int]) -> Transfer | Wait:
        given, fifo = op.attributes, self.fifos[op.attributes["fifo"]]
        if _known(op, _STEPS) == "aiex.npu.dma_wait":
            return Wait(fifo, op.location)
        with located(op.location):
            walk = Access(given["offset"], given["sizes"], given["strides"])
        argument = arguments[op.operands[0]]
        # A transfer to the host always issues a token: see `dma_memcpy_nd` in mlir-aie's AIEX.td.
        token = given["issue_token"] or fifo.reaches_host
        dtype = self.arguments[argument].dtype
        return Transfer(fifo, argument, dtype, walk, given["id"], token, op.location)


_DECLARATIONS = ("aie.objectfifo", "aie.objectfifo.link", "aie.buffer", "aie.core")
_STEPS = ("aiex.npu.dma_memcpy_nd", "aiex.npu.dma_wait")


def is_design(program: Program) -> bool:
    return any(op.name in _DECLARATIONS for op in program.setup)


def _known(op: Op, names: Sequence[str]) -> str:
    if op.name not in names or op.version != 1:
        raise Error(f"this tcomp cannot run version {op.version} of {op.name} here", op.location)
    return op.name


def _pool(fifo: Op, end: int) -> Pool:
    column, row, depth = fifo.attributes["ends"][end][:3]
    spec = TensorSpec(fifo.attributes["shape"], DType.of(fifo.attributes["dtype"]))
    return Pool(Tile(column, row), spec, depth, fifo.location)


def _fifos(declared: Sequence[Op], links: Sequence[Op]) -> dict[str, Fifo]:
    ops = {op.attributes["name"]: op for op in declared}
    linked: dict[str, dict[int, tuple[Pool, range]]] = {name: {} for name in ops}
    for link in (op.attributes for op in links):
        pool = _pool(ops[link["fifos"][link["whole"]]], link["ends"][link["whole"]])
        parts = map(range, link["starts"], link["stops"])
        for name, end, part in zip(link["fifos"], link["ends"], parts, strict=True):
            linked[name][end] = pool, part
    return {name: _fifo(op, linked[name]) for name, op in ops.items()}


def _fifo(op: Op, linked: dict[int, tuple[Pool, range]]) -> Fifo:
    given, ends = op.attributes, []
    for number, (_, _, _, *dims) in enumerate(given["ends"]):
        own = _pool(op, number)
        pool, part = linked.get(number, (own, range(own.spec.nbytes)))
        with located(op.location):
            walk = Access(0, tuple(dims[::2]), tuple(dims[1::2])) if dims else None
        ends.append(End(own.tile, None if own.tile.kind is SHIM else pool, part, walk))
    (first, second, *others), repeats = ends, given.get("repeat_count", 1)
    holders = [a.tile for a, b in ((first, second), (second, first)) if b.tile.reaches(a.tile)]
    needs_dma = others or linked or given.get("via_DMA") or first.walk or second.walk
    if shared := bool(holders) and not needs_dma and repeats == 1:
        pool = replace(_pool(op, 0), tile=holders[0])
        first, second = first._replace(pool=pool), second._replace(pool=pool)
    return Fifo(given["name"], own.spec, first, (second, *others), repeats, shared, op.location)
