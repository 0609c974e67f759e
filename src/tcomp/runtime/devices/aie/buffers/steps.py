"""A program's ops as a tree of steps, each checked for all that needs no index's value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from operator import index
from typing import Any, NamedTuple

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, TensorSpec
from tcomp.core.errors import Error, Location, located
from tcomp.layout.access import Access
from tcomp.runtime.devices.aie.buffers.indices import Index, read_index
from tcomp.runtime.kernels.linalg import KERNELS
from tcomp.runtime.steps import bound
from tcomp.targets.aie import Npu, TileKind


class Buffer(NamedTuple):
    tensor: int
    spec: TensorSpec
    tile: TileKind
    location: Location
    argument: int | None
    """The tensor that it starts as a copy of."""


class Free(NamedTuple):
    buffer: Buffer
    location: Location


class Part(NamedTuple):
    """Of a buffer: what a descriptor walks over, or a memref that is computed on."""

    buffer: Buffer
    offset: Index
    access: Access
    """From offset 0."""


class Transfer(NamedTuple):
    target: Part
    source: Part
    location: Location


class Compute(NamedTuple):
    operands: list[Part | Index | int]
    """A number is a tensor that holds a scalar."""
    kernel: Callable[..., Sequence[Array]]
    outputs: list[Part | int]
    location: Location


class Assign(NamedTuple):
    tensor: int
    value: Index
    location: Location


class Bounds(NamedTuple):
    axes: list[list[Index]]
    """The first and last index that a subview takes, and how many there are."""
    location: Location


class Loop(NamedTuple):
    variables: tuple[int, ...]
    ranges: list[list[Index]]
    body: "list[Step]"
    location: Location


Step = Buffer | Free | Transfer | Compute | Assign | Bounds | Loop


def read_steps(program: Program, npu: Npu) -> list[Step]:
    reader = _Reader(program, npu)
    for op in (*program.setup, *program.ops):
        with located(op.location):
            reader.read(op)
    if len(reader.open) != 1:
        raise Error("a loop has no end in this binary", program.location)
    return reader.open[0]


@dataclass
class _Reader:
    program: Program
    npu: Npu
    open: list[list[Step]] = field(default_factory=lambda: [[]])
    """The program's steps, then the body of each loop that has not ended."""
    buffers: dict[int, Buffer] = field(default_factory=dict)

    def read(self, op: Op) -> None:
        steps, given, place = self.open[-1], op.attributes, op.location
        match op.name if op.version == 1 else None:
            case "memref.argument" | "memref.alloc" | "memref.alloca":
                steps.append(self._buffer(op))
            case "memref.dealloc":
                steps.append(Free(self.buffers[op.operands[0]], place))
            case "amdaie.dma_cpy_nd":
                steps.append(self._transfer(op))
            case "memref.subview":
                steps.append(Bounds(_triples(given["axes"]), place))
            case "scf.for" | "scf.parallel" | "scf.forall":
                ranges = [
                    each for each, _ in zip(_triples(given["ranges"]), op.results, strict=True)
                ]
                steps.append(loop := Loop(op.results, ranges, [], place))
                self.open.append(loop.body)
            case "scf.yield":
                self.open.pop()
            case str() if "views" in given:
                steps.append(self._compute(op))
            case str() if "index" in given:
                steps.append(Assign(op.results[0], read_index(given["index"]), place))
            case _:
                raise Error(f"this tcomp has no kernel for version {op.version} of {op.name}")

    def _buffer(self, op: Op) -> Buffer:
        (tensor,), tile = op.results, self.npu.holding(op.attributes["space"])
        spec, argument = self.program.tensors[tensor].spec, next(iter(op.operands), None)
        inputs = {port.tensor: self.program.spec(port) for port in self.program.inputs}
        if argument is not None and inputs[argument] != spec:
            raise Error(f"a buffer of {spec} cannot hold an argument of {inputs[argument]}")
        self.buffers[tensor] = Buffer(tensor, spec, tile, op.location, argument)
        return self.buffers[tensor]

    def _transfer(self, op: Op) -> Transfer:
        target, source = (
            self._descriptor(name, self.buffers[tensor], op.attributes[name])
            for name, tensor in zip(("target", "source"), op.operands, strict=True)
        )
        writes, reads = (f"{d.access.count:,} of {d.buffer.spec.dtype}" for d in (target, source))
        if reads != writes:
            raise Error(f"a transfer reads {reads}, but writes {writes}")
        return Transfer(target, source, op.location)

    def _descriptor(self, name: str, buffer: Buffer, fields: Any) -> Part:
        part = _part(buffer, fields)
        if problem := buffer.tile.limits.violation(part.access, buffer.spec.dtype):
            raise Error(f"the {name} does not fit a {buffer.tile.name} descriptor: {problem}")
        return part

    def _compute(self, op: Op) -> Compute:
        given = dict(op.attributes)
        operands = list(map(self._operand, op.operands, given.pop("views")))
        parts = {i: each for i, each in enumerate(operands) if isinstance(each, Part)}
        if {part.buffer.tile.name for part in parts.values()} not in ({"core"}, {"shim"}, set()):
            raise Error(f"{op.name} must have all its buffers on a core, or all on the host")
        if op.name == "memref.load":
            return Compute(operands, lambda element: [element.copy()], [*op.results], op.location)
        if op.name == "memref.store":
            return Compute(operands, lambda _, value: [value], [parts[0]], op.location)
        kernel = bound(self.program, replace(op, attributes=given), KERNELS)
        if op.results:
            return Compute(
                operands, lambda *scalars: [kernel(*scalars)], [*op.results], op.location
            )
        return Compute(operands, kernel, [parts[i] for i in given["outputs"]], op.location)

    def _operand(self, tensor: int, fields: Any) -> Part | Index | int:
        if "index" in fields:
            return read_index(fields["index"])
        return _part(self.buffers[tensor], fields) if fields else tensor


def _part(buffer: Buffer, fields: Any) -> Part:
    access = Access(0, *(tuple(map(index, fields[each])) for each in ("sizes", "strides")))
    return Part(buffer, read_index(fields["offset"]), access)


def _triples(stored: Any) -> list[list[Index]]:
    return [[read_index(a), read_index(b), read_index(c)] for a, b, c in stored]
