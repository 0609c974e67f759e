"""One walk over a program, with no data, that refuses what the device would.

It follows buffers and not tensors, since a reshape may share its input's. It shares no code with
the compiler's passes: it is the check on them, and on TTNN written by hand.
"""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tcomp.binary.globals import state_ports
from tcomp.binary.model import ABSENT, Op, Package, Program, TensorType
from tcomp.core.dtypes import TILE, DType, TensorSpec
from tcomp.core.errors import Error, Location, located
from tcomp.layout.mesh import ONE_CHIP, Mesh
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.runtime.devices.tenstorrent.kernel_memory import is_dump, kernel_of, with_tables
from tcomp.runtime.devices.tenstorrent.rules import check_op
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.tenstorrent import IN_DRAM, STORABLE, Device
from tcomp.targets.ttnn import IN_PLACE, NEEDS
from tcomp.targets.ttnn.collectives import SCRATCH


@dataclass(eq=False)
class _Buffer:
    allocation: Allocation
    per_core: dict[int, int]
    holders: set[int]
    may_outlive: bool = False
    """An argument or a loaded weight: not a leak if it is never freed."""
    is_resident: bool = False
    """It holds a weight or state, so its memory counts even once it is freed."""


def audit(program: Program, device: Device, mesh: Mesh = ONE_CHIP) -> Usage:
    """Of one chip, as all hold tensors of the same types.

    Raises `Error` for a broken rule. Too little memory is not one: see `Usage.require_fit`.
    """
    return with_tables(_Walk(program, device, mesh).run(), program, device)


def require_one_placement(package: Package) -> None:
    """A run starts from the buffers that the last left, whichever program that was."""
    first: dict[str, tuple[Program, Placement]] = {}
    for program in package.programs:
        for port in state_ports(program):
            placement = program.tensors[port.tensor].placement
            other, expected = first.setdefault(port.state, (program, placement))
            if placement != expected:
                raise Error(
                    f"state '{port.state}' must have one placement, but is {expected} as "
                    f"@{other.name} starts, and {placement} here in @{program.name}",
                    port.location,
                )


class _Walk:
    def __init__(
        self, program: Program, device: Device, mesh: Mesh, lent: Collection[int] = ()
    ) -> None:
        """The caller of this program has counted the `lent` arguments already."""
        self._program = program
        self._lent = lent
        self._device, self._mesh = device, mesh
        self._is_dump = is_dump(program)
        """Whether tt-mlir made it, for a release of the library that it does not name."""
        self._live: dict[int, _Buffer] = {}
        self._freed: dict[int, Op] = {}
        self._stale: dict[int, Op] = {}
        """Tensors that are yet to be deallocated, but whose buffer an op has written into."""
        self._loaded: set[int] = set()
        self._reserved: dict[int, _Buffer] = {}
        self._events: list[_Buffer] = []
        self._peak_times: dict[str, int] = {}
        self._dram = 0
        self._l1 = Counter[int]()
        self._usage = Usage.of(dram=device.dram_capacity, l1=device.l1_capacity)

    def run(self) -> Usage:
        program = self._program
        for op in program.setup:
            self._step(op)
        self._loaded = set(self._live)
        for buffer in self._live.values():
            buffer.may_outlive = True
        for port in program.inputs:
            with located(port.location):
                self._allocate(port.tensor, port.location).may_outlive = True
        self._reserve_for_weights()
        self._note_globals()
        for port in program.inputs:
            self._live[port.tensor].is_resident |= bool(port.state)
        for op in program.ops:
            self._step(op)
            self._usage.history.append(self._in_use())
        for port in program.outputs:
            with located(port.location):
                self._require_fresh([port.tensor])
                self._buffer(port.tensor, f"result '{port.name}'").may_outlive = True
        for buffer in self._live.values():
            tensor, _, location = buffer.allocation
            if tensor.placement.on_device and not buffer.may_outlive:
                raise Error(
                    f"this {tensor.spec} tensor leaks: it is neither returned nor deallocated "
                    "(tcomp opt --ttnn-deallocate adds what is missing)",
                    location,
                )
        self._count_transfers()
        self._recall_peaks()
        return self._usage

    def _reserve_for_weights(self) -> None:
        """From the start, room for each that is not on the device yet."""
        program = self._program
        places = {t: op.location for op in (*program.setup, *program.ops) for t in op.results}
        places |= {port.tensor: port.location for port in program.inputs}
        for number in program.residents:
            tensor = program.tensors[number]
            if number in self._live and tensor.placement.on_device:
                self._live[number].is_resident = True
            elif tensor.placement.space is not Space.L1:
                held = tensor if tensor.placement.on_device else _as_prepared(tensor.spec)
                size = self._device.stored_bytes(*held)
                allocation = Allocation(held, size, places.get(number, program.location))
                self._reserved[number] = _Buffer(allocation, {}, set())
                self._count(self._reserved[number], +1)

    def _note_globals(self) -> None:
        live, usage = self._live, self._usage
        lasting = (b for t, b in live.items() if t in self._loaded or b.is_resident)
        on_device = (buffer for buffer in lasting if buffer.allocation.tensor.placement.on_device)
        usage.weights = {min(buffer.holders): buffer.allocation for buffer in on_device}
        usage.weights |= {tensor: buffer.allocation for tensor, buffer in self._reserved.items()}
        usage.state = {p.state: live[p.tensor].allocation for p in self._program.inputs if p.state}

    def _count_transfers(self) -> None:
        program = self._program
        crossing = [port.tensor for port in (*program.inputs, *program.outputs) if not port.state]
        crossing += [op.results[0] for op in program.ops if op.name == "ttnn.to_device"]
        crossing += [op.operands[0] for op in program.ops if op.name == "ttnn.from_device"]
        for tensor in map(program.tensors.__getitem__, crossing):
            if tensor.placement.on_device:
                self._usage.descriptors += 1
                self._usage.transferred += self._device.stored_bytes(*tensor)

    def _in_use(self) -> dict[str, int]:
        return {Space.DRAM: self._dram, Space.L1: max(self._l1.values(), default=0)}

    def _recall_peaks(self) -> None:
        for space, time in self._peak_times.items():
            events = Counter(self._events[:time])  # Once if it is live, and twice if it was freed.
            live = (buffer.allocation for buffer, count in events.items() if count == 1)
            self._usage.peaks[space].live += [a for a in live if a.tensor.placement.space == space]

    def _call(self, op: Op, called: Program) -> None:
        """A loop's body needs its memory on top of what is live around it."""
        in_use = self._in_use()
        carried = len(op.results) if op.name == "host.while" else 0
        passed = zip(called.inputs[carried:][::-1], op.operands[::-1], strict=False)
        lent = {port.tensor for port, t in passed if self._program.tensors[t].placement.on_device}
        for space, inner in _Walk(called, self._device, self._mesh, lent).run().peaks.items():
            peak = self._usage.peaks[space]
            if peak.reach(in_use[space] + inner.bytes, inner.location, inner.live, inner.kernel):
                self._peak_times[space] = len(self._events)

    def _buffer(self, tensor: int, role: str) -> _Buffer:
        if tensor in self._live:
            return self._live[tensor]
        if (op := self._freed.get(tensor)) is None:
            raise Error(f"{role} is used before it is defined")
        how = "deallocated" if op.name == "ttnn.deallocate" else f"overwritten by {op.name}"
        raise Error(f"{role}, {self._program.tensors[tensor].spec}, was {how} at {op.location}")

    def _step(self, op: Op) -> None:
        with located(op.location):
            given = [(i, tensor) for i, tensor in enumerate(op.operands) if tensor != ABSENT]
            buffers = [self._buffer(tensor, f"{op.name}: operand {i}") for i, tensor in given]
            types = self._program.tensors
            operands, results = [types[t] for _, t in given], [types[r] for r in op.results]
            if op.name != "ttnn.deallocate":
                self._require_fresh([tensor for _, tensor in given])
            check_op(op, operands, results, any_release=self._is_dump)
            for called in op.programs:
                self._call(op, called)
            if op.name == "ttnn.deallocate":
                buffers[0].is_resident |= "retained" in op.attributes
                doomed = buffers[0].holders if is_forced(op) else op.operands
                self._release(op, sorted(doomed))
            elif op.name in IN_PLACE:
                if len(buffers[0].holders) > 1:
                    raise Error(
                        f"{op.name}: a reshape that is still live shares the cache's buffer"
                    )
                self._share(op.results[0], buffers[0])
                self._release(op, [op.operands[0]])
            elif op.name == "ttnn.point_to_point" and len(buffers) > 1:
                self._require_own(op, buffers[1].holders)
                self._stale |= dict.fromkeys(buffers[1].holders, op)
                self._share(op.results[0], buffers[1])
            elif op.name == "ttnn.reshape" and is_view(types[op.operands[0]], types[op.results[0]]):
                self._share(op.results[0], buffers[0])
            else:
                for tensor in op.results:
                    self._allocate(tensor, op.location)
            self._count_sent_weights(op)
            self._count_scratch(op)
            self._run_kernel(op)

    def _require_fresh(self, tensors: list[int]) -> None:
        for tensor in tensors:
            if writer := self._stale.get(tensor):
                spec = self._program.tensors[tensor].spec
                raise Error(f"this {spec} was overwritten by {writer.name} at {writer.location}")

    def _count_scratch(self, op: Op) -> None:
        """A collective keeps what is on its way in DRAM, while it runs."""
        if op.name not in SCRATCH or op.host_reason:
            return
        spec, placement = self._program.tensors[op.operands[0]]
        count = self._mesh[op.attributes.get("cluster_axis", 1)]
        dim = op.attributes.get("all_gather_dim", 0)
        if times := SCRATCH[op.name](spec.shape, placement.layout, dim, count):
            held = TensorType(
                spec, Placement(Space.DRAM, placement.layout, packing=placement.packing)
            )
            size = math.ceil(times * self._device.stored_bytes(*held))
            self._count_briefly([Allocation(held, size, op.location)])

    def _count_briefly(self, allocations: list[Allocation]) -> None:
        buffers = [_Buffer(allocation, {}, set()) for allocation in allocations]
        for sign in (+1, -1):
            for buffer in buffers:
                self._count(buffer, sign)

    def _count_sent_weights(self, op: Op) -> None:
        """A convolution keeps on the device, while it runs, what it is handed on the host."""
        if not (self._is_dump and op.name in NEEDS and NEEDS[op.name].weights_on_host):
            return
        given = (self._program.tensors[tensor] for tensor in op.operands[1:] if tensor != ABSENT)
        sent = [_as_prepared(spec) for spec, placement in given if not placement.on_device]
        if not op.host_reason:
            sizer = self._device.stored_bytes
            self._count_briefly([Allocation(held, sizer(*held), op.location) for held in sent])

    def _run_kernel(self, op: Op) -> None:
        """Its buffers are in L1 together with its operands and its results."""
        held = self._in_use()[Space.L1]
        kernel = kernel_of(op, self._program, self._device, held, self._is_dump)
        if self._usage.peaks[Space.L1].reach(held + kernel.bytes, op.location, kernel=kernel):
            self._peak_times[Space.L1] = len(self._events)

    def _share(self, tensor: int, buffer: _Buffer) -> _Buffer:
        if tensor in self._live or tensor in self._freed:
            raise Error(f"tensor {tensor} is defined twice")
        buffer.holders.add(tensor)
        self._live[tensor] = buffer
        if tensor in self._reserved and buffer.allocation.tensor.placement.on_device:
            self._count(self._reserved.pop(tensor), -1)
            buffer.is_resident = True
        return buffer

    def _allocate(self, number: int, location: Location) -> _Buffer:
        tensor = self._program.tensors[number]
        spec, placement = tensor
        is_theirs = self._is_dump and spec.dtype is DType.F16  # tt-mlir's devices list it too.
        if placement.on_device and spec.dtype not in STORABLE and not is_theirs:
            raise Error(f"the device stores {', '.join(STORABLE)}, not {spec.dtype}")
        allocation = Allocation(tensor, self._device.stored_bytes(spec, placement), location)
        buffer = self._share(number, _Buffer(allocation, self._per_core(tensor), set()))
        self._usage.allocations.append(allocation)
        if number in self._lent:
            buffer.is_resident = True
        else:
            self._count(buffer, +1)
        return buffer

    def _per_core(self, tensor: TensorType) -> dict[int, int]:
        banks = self._device.banks(tensor.placement)
        if tensor.placement.space is not Space.L1:
            return {}
        return dict.fromkeys(banks, self._device.bank_bytes(*tensor))

    def _require_own(self, op: Op, tensors: Collection[int]) -> None:
        if self._loaded.intersection(tensors):
            raise Error(
                f"{op.name}: this tensor is loaded once, and the next run needs it as it is"
            )

    def _release(self, op: Op, tensors: list[int]) -> None:
        self._require_own(op, tensors)
        for tensor in tensors:
            buffer = self._live.pop(tensor)
            buffer.holders.remove(tensor)
            self._freed[tensor] = op
            if not (buffer.holders or buffer.is_resident):
                self._count(buffer, -1)

    def _count(self, buffer: _Buffer, sign: int) -> None:
        space = buffer.allocation.tensor.placement.space
        if space is Space.HOST:
            return
        self._dram += sign * buffer.allocation.stored_bytes * (space is Space.DRAM)
        for core, size in buffer.per_core.items():
            self._l1[core] += sign * size
        self._events.append(buffer)
        if self._usage.peaks[space].reach(self._in_use()[space], buffer.allocation.location):
            self._peak_times[space] = len(self._events)


def is_forced(deallocate: Op) -> bool:
    """Whether it frees the buffer under every tensor that shares it."""
    return bool(deallocate.attributes.get("force")) and "retained" not in deallocate.attributes


def _as_prepared(spec: TensorSpec) -> TensorType:
    """A weight that is handed over on the host, in tiles. A convolution's becomes one matrix."""
    shape = (spec.shape[0], math.prod(spec.shape[1:])) if spec.rank == 4 else spec.shape
    return TensorType(spec._replace(shape=shape), IN_DRAM)


def is_view(source: TensorType, result: TensorType) -> bool:
    """Whether a reshape leaves every page as it is, so that the library shares the buffer."""
    (rows, columns), (new_rows, new_columns) = (
        (1, 1, *t.spec.shape)[-2:] for t in (source, result)
    )
    whole_tiles = rows == new_rows or rows % TILE == new_rows % TILE == 0
    return (
        source.placement == result.placement
        and source.spec.dtype is result.spec.dtype
        and columns == new_columns
        and (whole_tiles or source.placement.layout is Layout.ROW_MAJOR)
    )
