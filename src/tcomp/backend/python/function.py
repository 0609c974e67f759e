"""One program as a Python function from arrays to arrays, with a statement for each op.

A tensor on the host is a numpy array, whatever its layout, and one on the device is the library's.
The library frees a buffer with the last reference to it, so a result takes over the name of an
operand that is not needed again, and `del` stands for any other `ttnn.deallocate`.

    %1 = ttnn.add(%0, %b)           t0 = ttnn.add(t0, t1)
    ttnn.deallocate(%0)       ->    del t1
    ttnn.deallocate(%b)
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import PurePath
from typing import Any

from tcomp.backend.python import formula, host, spelling
from tcomp.backend.python.spelling import INDENT, WIDTH, Listing, call, filled, literal
from tcomp.backend.python.weights import Weights
from tcomp.binary.conversions import with_conversions
from tcomp.binary.globals import state_ports
from tcomp.binary.model import ABSENT, Op, Port, Program, TensorType
from tcomp.core import blockfloat
from tcomp.core.dtypes import DType, TensorSpec, convert
from tcomp.core.errors import Error, Location
from tcomp.layout.placement import Layout, Space
from tcomp.targets.ttnn import IN_PLACE, ROWS, has_spelling
from tcomp.targets.ttnn.row import Call, Code, Row, Site


class FunctionWriter:
    def __init__(self, program: Program, name: str, weights: Weights) -> None:
        self._program = with_conversions(program)
        self._name = name
        self._weights = weights
        self._names: dict[int, Code] = {}
        self._fresh = (Code(f"t{n}") for n in count())
        self._called: list[str] = []
        self._same: dict[int, int] = {}
        """For a host tensor that differs from another in layout alone, that other."""
        self._updated: dict[int, str] = {}
        """The tensors that are a state's own buffer, as it comes in and after each update."""

    def definitions(self, shared: dict[int, Code] | None = None) -> list[str]:
        """The function, the one that loads its weights, and those that it calls.

        `shared` says where the other programs' weights are, by global. This one's are added.
        """
        program = self._program
        setup, ops = self._computing(program.setup), self._computing(program.ops)
        outputs = [self._same.get(port.tensor, port.tensor) for port in program.outputs]
        used = {*outputs, *(tensor for op in ops for tensor in op.operands)}
        loaded = [tensor for op in setup for tensor in op.results if tensor in used]
        loader = [self._loader(setup, loaded, {} if shared is None else shared)] if loaded else []
        self._names = {tensor: Code(f"weights[{i}]") for i, tensor in enumerate(loaded)}
        self._fresh = (Code(f"t{n}") for n in count())
        self._updated = self._state_buffers(ops)

        passed = [port for port in program.inputs if not port.state]
        arguments = {port.tensor: Code(f"arg{i}") for i, port in enumerate(passed)}
        leading = ["device", "state"] if state_ports(program) else ["device"]
        lines = filled(f"def {self._name}(", [*leading, *arguments.values()], "):", indent="")
        lines += self._opening()
        lines += [f"{INDENT}weights = {self._name}_weights(device)"] if loaded else []
        self._names |= arguments
        for port in program.inputs:
            lines += self._taking(port) if port.tensor in used else ()
        lines += self._statements(ops, [*outputs, *loaded])
        ports = list(zip(program.outputs, outputs, strict=True))
        for port, tensor in (pair for pair in ports if pair[0].state):
            lines.append(f"{INDENT}state[{port.state!r}] = {literal(self._kept(port, tensor))}")
        given = [literal(self._given(port, tensor)) for port, tensor in ports if not port.state]
        return ["\n".join([*lines, *filled("return [", given, "]")]), *loader, *self._called]

    def _opening(self) -> list[str]:
        return []

    def _state_buffers(self, ops: Sequence[Op]) -> dict[int, str]:
        """An update keeps to its buffer unless numpy may hold a view of that, as a slice is."""
        buffers = {port.tensor: port.state for port in self._program.inputs if port.state}
        viewed: set[int] = set()
        for op in ops:
            if op.name not in IN_PLACE:
                viewed.update(() if "attention" in op.name else op.operands)
            elif op.operands[0] in buffers and op.operands[0] not in viewed:
                buffers[op.results[0]] = buffers[op.operands[0]]
        return buffers

    def _loader(self, setup: Sequence[Op], loaded: Sequence[int], shared: dict[int, Code]) -> str:
        numbers, function = self._program.globals, f"{self._name}_weights"
        self._names = {tensor: shared[n] for tensor, n in numbers.items() if n in shared}
        wanted, ops = set(loaded), list[Op]()
        for op in reversed(setup):
            if any(t in wanted and t not in self._names for t in op.results):
                wanted.update(op.operands)
                ops.append(op)
        lines = ["@cache", f"def {function}(device):"]
        lines += self._statements(ops[::-1], [*loaded, *self._names])
        lines += filled("return [", [self._names[tensor] for tensor in loaded], "]")
        for i, tensor in enumerate(loaded):
            if tensor in numbers:
                shared.setdefault(numbers[tensor], Code(f"{function}(device)[{i}]"))
        return "\n".join(lines)

    def _taking(self, port: Port) -> list[str]:
        if port.state:
            name = self._names[port.tensor] = next(self._fresh)
            return [f"{INDENT}{name} = state[{port.state!r}]"]
        taken = self._taken(port, argument := self._names[port.tensor])
        if self._on_device(port.tensor):
            taken = self._sent(taken, port.tensor)
        if not isinstance(taken, Call):
            return []
        name = self._names[port.tensor] = next(self._fresh)
        return _assignment([name], taken, port.name if port.name != argument else "")

    def _taken(self, port: Port, argument: Code) -> Code | Call:
        """What the caller passes, as a tensor on the host."""
        return argument

    def _given(self, port: Port, tensor: int) -> Code | Call:
        return self._fetched(tensor) if self._on_device(tensor) else self._names[tensor]

    def _kept(self, port: Port, tensor: int) -> Code | Call:
        """An array may be a view of an argument or a weight, which no update must write to."""
        name, is_own = self._names[tensor], self._updated.get(tensor) == port.state
        return name if is_own or self._on_device(tensor) else Call("np.array", name)

    def _sent(self, array: Code | Call, tensor: int) -> Call:
        return spelling.upload(array, self._program.tensors[tensor])

    def _fetched(self, tensor: int) -> Call:
        return Call("download", self._names[tensor])

    def _handed_over(self, tensor: int) -> Call:
        """An operand that the library takes in host memory."""
        dtype = spelling.library_type(self._program.tensors[tensor])
        return Call("host_tensor", self._names[tensor], dtype, Layout.ROW_MAJOR)

    def _expression(self, op: Op) -> Call:
        return (HAND_WRITTEN.get(op.name) or FunctionWriter._call)(self, op)

    def _computing(self, ops: Sequence[Op]) -> list[Op]:
        kept = []
        for op in ops:
            operands = tuple(self._same.get(tensor, tensor) for tensor in op.operands)
            if op.name == "ttnn.to_layout" and not self._on_device(operands[0]):
                self._same[op.results[0]] = operands[0]
            elif op.name != "ttnn.deallocate":
                kept.append(replace(op, operands=operands))
        return kept

    def _statements(self, ops: Sequence[Op], kept: Sequence[int]) -> Iterator[str]:
        last_use = {tensor: op for op in ops for tensor in (*op.operands, *op.results)}
        for tensor in (ABSENT, *kept):
            last_use.pop(tensor, None)
        for op in ops:
            try:
                expression = self._expression(op)
            except Error as error:
                message = f"{op.name} cannot be emitted as Python: {error.message}"
                raise Error(message, error.location or op.location) from None
            dying = (self._names[t] for t in dict.fromkeys(op.operands) if last_use.get(t) is op)
            free = [name for name in dying if not name.startswith("arg")]
            for tensor in op.results:
                self._names[tensor] = free.pop(0) if free else next(self._fresh)
            results = [self._names[tensor] for tensor in op.results]
            if len(results) == 1 and isinstance(expression, Listing):
                results = [Code(f"({results[0]},)")]
            yield from _assignment(results, expression, _note(op.location, op.host_reason))
            free += [self._names[tensor] for tensor in op.results if last_use.get(tensor) is op]
            if free:
                yield f"{INDENT}del {', '.join(free)}"

    def _on_device(self, tensor: int) -> bool:
        return self._program.tensors[tensor].placement.on_device

    def _result(self, op: Op) -> TensorType:
        return self._program.tensors[op.results[0]]

    def _dtype(self, tensor: int) -> DType:
        return self._program.tensors[tensor].spec.dtype

    def _stored_spec(self, op: Op) -> TensorSpec:
        """That of a constant's values. On a mesh they may be a stack."""
        shape, dtype = self._result(op).spec
        return TensorSpec((*op.attributes.get("chips", ()), *shape), dtype)

    def _placed(self, array: Call, op: Op) -> Call:
        return self._sent(array, op.results[0]) if self._on_device(op.results[0]) else array

    def constant(self, op: Op) -> Call:
        return self._placed(self._weights.spell(op.attributes["value"], self._stored_spec(op)), op)

    def packed_constant(self, op: Op) -> Call:
        """The library takes no packed bytes. It packs these values back into the very same ones."""
        shape, dtype = self._stored_spec(op)
        values = blockfloat.unpack(op.attributes["data"], shape, op.attributes["format"])
        return self._placed(Call("stored", self._weights.add(convert(values, dtype))), op)

    def full(self, op: Op) -> Call:
        # Not ttnn.full, which takes its value as an f32 and so cannot give every integer.
        return self._placed(spelling.full(op.attributes["fill_value"], self._result(op).spec), op)

    def to_device(self, op: Op) -> Call:
        return self._sent(self._names[op.operands[0]], op.results[0])

    def from_device(self, op: Op) -> Call:
        return self._fetched(op.operands[0])

    def to_layout(self, op: Op) -> Call:
        source, layout = self._names[op.operands[0]], self._result(op).placement.layout
        return Call("ttnn.to_layout", source, layout, memory_config=self._memory(op))

    def to_memory_config(self, op: Op) -> Call:
        memory = spelling.memory_config(self._result(op).placement)
        return Call("ttnn.to_memory_config", self._names[op.operands[0]], memory)

    def typecast(self, op: Op) -> Call:
        source, (spec, placement) = self._names[op.operands[0]], self._result(op)
        if not (placement.on_device or placement.packing):
            return Call("cast", source, spec.dtype)
        dtype = spelling.library_type(self._result(op))
        if not placement.on_device:
            return Call("block_rounded", source, dtype)
        return Call("ttnn.typecast", source, dtype, memory_config=self._memory(op))

    def _memory(self, op: Op, always: bool = False) -> Code | None:
        """Ops keep to their operands' memory, which goes without saying where all is in DRAM."""
        placements = [
            self._program.tensors[t].placement for t in (*op.operands, *op.results) if t != ABSENT
        ]
        if always or any(each.shards or each.space is Space.L1 for each in placements):
            return spelling.memory_config(self._result(op).placement)
        return None

    def _call(self, op: Op) -> Call:
        row = ROWS.get(op.name)
        if any(map(self._on_device, op.results)) and not has_spelling(op.name, op.attributes):
            raise Error("scripts have no such op")
        if row and self._on_device(op.results[0]):
            return self._library_call(op, row)
        widens = row is not None and not row.copies

        def operand(tensor: int) -> Code:
            name = self._names[tensor]
            return spelling.widened(name, self._dtype(tensor)) if widens else name

        specs = [self._program.tensors[tensor].spec for tensor in op.results]
        if row and row.on_host:
            result = self._spelt(op, row, row.on_host, operand)
            is_typed = row.copies and all(self._dtype(t) is specs[0].dtype for t in op.operands)
            return result if is_typed else Call("cast", result, specs[0].dtype)
        attributes = {name: self._attribute(op, value) for name, value in op.keywords.items()}
        if not self._updated.keys().isdisjoint(op.results):
            attributes["out"] = self._names[op.operands[0]]
        operands = [None if tensor == ABSENT else operand(tensor) for tensor in op.operands]
        return host.spell(op.name, operands, attributes, specs)

    def _attribute(self, op: Op, value: Any) -> Any:
        """A program or a formula becomes a function of the script's."""
        name = f"{self._name}_{len(self._called)}"
        match value:
            case tuple():
                return tuple(self._attribute(op, item) for item in value)
            case Program():
                self._called += FunctionWriter(value, name, self._weights).definitions()
                return call("callee", name, "device")
            case {"steps": _}:
                text, bound = formula.define(name, value, [self._names[t] for t in op.operands])
                self._called.append(text)
                return bound
        return value

    def _spelt(
        self, op: Op, row: Row, function: str, operand: Callable[[int], Code | Call]
    ) -> Call:
        spec, placement = self._result(op)
        operands = [None if tensor == ABSENT else operand(tensor) for tensor in op.operands]
        shapes = [self._program.tensors[t].spec.shape for t in op.operands if t != ABSENT]
        return row.spell(Site(function, operands, shapes, op.keywords, spec, placement))

    def _library_call(self, op: Op, row: Row) -> Call:
        def operand(tensor: int) -> Code | Call:
            return self._names[tensor] if self._on_device(tensor) else self._handed_over(tensor)

        result, needs = self._spelt(op, row, row.on_device, operand), row.needs
        result.keywords.update(row.device_only)
        if not row.in_place and (memory := self._memory(op, always=row.names_memory)):
            result.keywords["memory_config"] = memory
        dtypes = [spelling.library_type(self._program.tensors[tensor]) for tensor in op.results]
        if len(dtypes) > 1:
            return Call("typecast_each", result, *dtypes)
        data = [t for i, t in enumerate(op.operands) if t != ABSENT and not needs.holds_indices(i)]
        given = needs.result_dtype or self._dtype(data[-1])
        if needs.converts or given is self._dtype(op.results[0]):
            return result
        return Call("ttnn.typecast", result, *dtypes)


HAND_WRITTEN: dict[str, Callable[[FunctionWriter, Op], Call]] = {
    "ttnn.constant": FunctionWriter.constant,
    "ttnn.full": FunctionWriter.full,
    "ttnn.to_device": FunctionWriter.to_device,
    "ttnn.from_device": FunctionWriter.from_device,
    "ttnn.to_layout": FunctionWriter.to_layout,
    "ttnn.to_memory_config": FunctionWriter.to_memory_config,
    "ttnn.typecast": FunctionWriter.typecast,
    "bfp.constant": FunctionWriter.packed_constant,
    "bfp.round": FunctionWriter.typecast,
}


def _note(location: Location, host_reason: str | None) -> str:
    short = location.shortened()
    place = PurePath(short.file).name + (f":{short.line}" if short.line else "")
    notes = (short.module, place, short.provenance, host_reason and f"on the host: {host_reason}")
    return "; ".join(filter(None, notes))


def _assignment(names: Sequence[str], expression: Call, note: str) -> list[str]:
    target = f"{', '.join(names)} = " if names else ""
    first, *rest = filled(f"{target}{expression.function}(", spelling.arguments(expression), ")")
    if not note:
        return [first, *rest]
    if len(beside := f"{first}  {spelling.comment(note)}") <= WIDTH:
        return [beside, *rest]
    return [INDENT + spelling.comment(note), first, *rest]
