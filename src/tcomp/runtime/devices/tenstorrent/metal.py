"""Auditing and running ttmetal, where the binary gives every address and every read."""

from collections.abc import Sequence

import numpy as np

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, Location, located
from tcomp.layout.placement import Space
from tcomp.runtime.devices.tenstorrent.memory import POISON, Buffer, Memory
from tcomp.runtime.devices.tenstorrent.noc import Located, Work, work_of
from tcomp.runtime.devices.tenstorrent.strict import OnDevice, Values, logical
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.tenstorrent import STORABLE, Device

_FORMS = {
    # Whether each operand and each result is on the device; None if it may be either.
    "ttmetal.alloc": ((), (True,)),
    "ttmetal.arg_alloc": ((True,), ()),
    "ttmetal.dealloc": ((True,), ()),
    "ttmetal.host_write": ((False, True), (True,)),
    "ttmetal.host_read": ((None,), (False,)),
    "ttmetal.dispatch": ((True, True), (True,)),
}


class Audit:
    """One walk with no data. It follows addresses, and shares nothing with what chose them."""

    def __init__(self, program: Program, device: Device) -> None:
        self._program, self._device = program, device
        self._live: dict[int, tuple[Located, Allocation]] = {}
        self._on_host = {p.tensor for p in program.inputs if not self._on_device(p.tensor)}
        self._unplaced = {port.tensor for port in program.inputs}
        self.work: dict[int, Work] = {}
        self.ends = {Space.L1: 0, Space.DRAM: 0}
        self.usage = Usage.of(dram=device.dram_capacity, l1=device.l1_capacity)
        for index, op in enumerate(program.ops):
            with located(op.location):
                self._check_form(op)
                self._step(index, op)
        for port in program.outputs:
            if port.tensor not in (*self._live, *self._on_host):
                raise Error(f"result '{port.name}' is not allocated", port.location)
        ports = {port.tensor for port in (*program.inputs, *program.outputs)}
        for tensor in self._live.keys() - ports:
            leak = self._live[tensor][1]
            raise Error(f"this {leak.tensor.spec} buffer is never deallocated", leak.location)

    def _on_device(self, tensor: int) -> bool:
        return self._program.tensors[tensor].placement.on_device

    def _check_form(self, op: Op) -> None:
        if op.name.startswith("ttmetal.") and op.name not in _FORMS:
            raise Error(f"{op.name} cannot stand outside a ttmetal.dispatch")
        operands = [tensor for tensor in op.operands if tensor != ABSENT]
        takes, gives = _FORMS.get(op.name, ((False,) * len(operands), (False,) * len(op.results)))
        tensors, wanted = (*operands, *op.results), (*takes, *gives)
        if (len(operands), len(op.results)) != (len(takes), len(gives)):
            raise Error(f"{op.name}: has {len(operands)} operands and {len(op.results)} results")
        for tensor, on_device in zip(tensors, wanted, strict=True):
            spec, placement = self._program.tensors[tensor]
            if on_device not in (None, placement.on_device):
                where = "device" if on_device else "host"
                raise Error(f"{op.name}: its {spec} tensor must be on the {where}, not {placement}")
        for tensor in operands if op.name != "ttmetal.arg_alloc" else ():
            if tensor not in self._live and tensor not in self._on_host:
                spec = self._program.tensors[tensor].spec
                raise Error(f"{op.name}: its {spec} operand is deallocated, or never was allocated")
        if op.name in _FORMS and len({self._program.tensors[t].spec for t in tensors}) > 1:
            raise Error(f"{op.name}: its tensors must have one shape and type")

    def _step(self, index: int, op: Op) -> None:
        usage, types = self.usage, self._program.tensors
        if op.name in ("ttmetal.alloc", "ttmetal.arg_alloc"):
            tensor = (*op.results, *op.operands)[0]
            if op.operands and tensor not in self._unplaced:
                raise Error(f"{op.name}: this is no argument, or it has its place already")
            self._unplaced.discard(tensor)
            self._allocate(tensor, op.attributes["address"], op.attributes["size"], op.location)
        elif op.name == "ttmetal.dealloc":
            del self._live[op.operands[0]]
        elif op.name == "ttmetal.dispatch":
            if op.operands[0] == op.operands[1]:
                raise Error(f"{op.name}: it cannot write the buffer that it reads")
            sides = (self._live[tensor][0] for tensor in op.operands)
            work = self.work[index] = work_of(op.attributes, self._device, *sides)
            usage.descriptors += sum(read.bursts for read in work.reads)
            usage.transferred += sum(read.copy.source.count for read in work.reads)
        else:
            self._on_host.update(tensor for tensor in op.results if not self._on_device(tensor))
            for tensor in filter(self._on_device, op.operands):
                usage.descriptors += 1
                usage.transferred += self._device.stored_bytes(*types[tensor])
        if op.name in ("ttmetal.dispatch", "ttmetal.host_write"):
            if types[op.results[0]] != types[op.operands[1]]:
                raise Error(f"{op.name}: the result must have the destination's layout")
            self._live[op.results[0]] = self._live.pop(op.operands[1])

    def _allocate(self, number: int, address: int, size: int, location: Location) -> None:
        device, tensor = self._device, self._program.tensors[number]
        space, banks = tensor.placement.space, set(device.banks(tensor.placement))
        if (stored := tensor.placement.packing or tensor.spec.dtype) not in STORABLE:
            raise Error(f"ttmetal moves {', '.join(STORABLE)}, not {stored}")
        if size != (needed := device.bank_bytes(*tensor)):
            raise Error(f"{tensor.spec} takes {needed:,} bytes of each bank, not {size:,}")
        if address < device.base(space) or address % device.alignment(space):
            raise Error(
                f"{space.upper()} addresses start at {device.base(space):,} and are multiples of "
                f"{device.alignment(space)}, got {address:,}"
            )
        beside = [live for live in self._live.values() if live[0].tensor.placement.space is space]
        for (other, start), allocation in beside:
            overlaps = start < address + size and address < start + device.bank_bytes(*other)
            if overlaps and banks.intersection(device.banks(other.placement)):
                raise Error(
                    f"the buffer at {address:,} overlaps the one from {allocation.location}"
                )
        allocation = Allocation(tensor, device.stored_bytes(*tensor), location)
        self._live[number] = Located(tensor, address), allocation
        self.usage.allocations.append(allocation)
        self.ends[space] = max(self.ends[space], address + size)
        copies = device.dram_channels if space is Space.DRAM else 1
        used = (address + size - device.base(space)) * copies
        self.usage.peaks[space].reach(used, location, [*(live for _, live in beside), allocation])


class Metal(OnDevice):
    def __init__(self, program: Program, device: Device) -> None:
        super().__init__(program, device)
        self._audit = Audit(program, device)

    def execute(self, inputs: Sequence[Array]) -> Values:
        program, memory = self.program, Memory(self.device, self._audit.ends)
        values: Values = {port.tensor: x for port, x in zip(program.inputs, inputs, strict=True)}
        for index, op in enumerate(program.ops):
            match op.name, [values.get(tensor) for tensor in op.operands]:
                case "ttmetal.alloc", _:
                    values[op.results[0]] = self._buffer(memory, op.results[0], op)
                case "ttmetal.arg_alloc", [np.ndarray() as argument]:
                    values[op.operands[0]] = placed = self._buffer(memory, op.operands[0], op)
                    placed.write(argument)
                case "ttmetal.dealloc", [Buffer() as buffer]:
                    buffer.set_bytes(POISON)
                case "ttmetal.dispatch", [Buffer() as source, Buffer() as destination]:
                    self._audit.work[index].run(source, destination)
                    values[op.results[0]] = destination
                case "ttmetal.host_write", [np.ndarray() as array, Buffer() as destination]:
                    if "fill" in op.attributes:
                        destination.fill(op.attributes["fill"])
                    destination.write(array)
                    values[op.results[0]] = destination
                case "ttmetal.host_read", _:
                    values[op.results[0]] = logical(values[op.operands[0]])
                case _:
                    values.update(zip(op.results, self.compute(op, values), strict=True))
        return values

    def _buffer(self, memory: Memory, tensor: int, op: Op) -> Buffer:
        buffer = Buffer(memory, self.program.tensors[tensor], op.attributes["address"])
        buffer.set_bytes(POISON)
        return buffer
