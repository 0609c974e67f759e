"""Plans made ready to run on a device: their weights uploaded, and their buffers placed."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, Shape
from tcomp.core.errors import located
from tcomp.layout.allocator import Allocator
from tcomp.runtime.kernels.kernel import Kernel, working_type
from tcomp.runtime.kernels.linalg.scalars import checked
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.gpu.device import ALIGNMENT, Call, Device, Memory, room
from tcomp.runtime.native.gpu.partition import Plan, dense
from tcomp.runtime.native.views import Buffer, Weight
from tcomp.runtime.watcher import TIMINGS, WATCHER


def segment_kernel(ops: Sequence[Op], device: Device, narrow: Collection[int]) -> Kernel:
    """For the segments among a program's ops. The tensors in `narrow` are not widened."""
    shared = _Shared(device, [op.attributes["plan"] for op in ops if op.name == SEGMENT])
    return Kernel(lambda op, program: Segment(op, program, shared, narrow), binds=True)


class _Workspace(NamedTuple):
    memory: Memory
    recorded: dict[int, Callable[[], None]]
    """Each plan's calls, with their addresses in this memory."""


class _Shared:
    """A program's weights, and a workspace for each thread that is running it."""

    def __init__(self, device: Device, plans: Sequence[Plan]) -> None:
        self.device, self._idle = device, list[_Workspace]()
        placed = {id(plan): _placed(plan) for plan in plans}
        self.offsets = {key: offsets for key, (offsets, _) in placed.items()}
        self._size = max((size for _, size in placed.values()), default=0)
        used = (buffer for plan in plans for each in _uses(plan) for buffer in each)
        weights = dict.fromkeys(buffer for buffer in used if isinstance(buffer, Weight))
        self.weights: dict[Buffer, int] = {}
        if weights:
            self._memory = device.allocate(sum(room(each.nbytes) for each in weights))
            address = self._memory.address
            for weight in weights:
                device.upload(
                    address, weight.source() if callable(weight.source) else weight.source
                )
                self.weights[weight], address = address, address + room(weight.nbytes)

    @contextmanager
    def borrowed(self) -> Iterator[_Workspace]:
        """After an exception it is not lent again, since kernels may still be writing to it."""
        try:
            space = self._idle.pop()
        except IndexError:
            space = _Workspace(self.device.allocate(room(self._size)), {})
        yield space
        self._idle.append(space)


class Segment:
    """From its operands to new arrays. A run changes nothing here, so threads may share it."""

    def __init__(self, op: Op, program: Program, shared: _Shared, narrow: Collection[int]) -> None:
        self._plan: Plan = op.attributes["plan"]
        self._program, self._shared, self._device = program, shared, shared.device
        self._results = [(program.tensors[t].spec.shape, t in narrow) for t in op.results]

    def __call__(self, *operands: Array) -> list[Array]:
        plan, results = self._plan, []
        with self._shared.borrowed() as space:
            for array, buffer in zip(operands, plan.operands, strict=True):
                if array.size != buffer.size:
                    raise ValueError(f"an operand is {array.shape}, not as declared")
                if array.size:
                    self._device.upload(self._address(space, buffer), dense(array, buffer.dtype))
            self._start(space)
            farthest = [self._read(space, bound.farthest, ()) for bound in plan.bounds]
            for buffer, (shape, is_narrow) in zip(plan.results, self._results, strict=True):
                x = self._read(space, buffer, shape)
                results.append(x if is_narrow else np.asarray(x, working_type(buffer.dtype)))
        for index, bound in zip(farthest, plan.bounds, strict=True):
            with located(bound.op.location):
                checked(bound.step, bound.axis, index.view(np.int64), bound.size)
        if (watcher := WATCHER.get()) and len(plan.ops) == 1:
            watcher.computed(self._program, plan.ops[0], results)
        return results

    def _address(self, space: _Workspace, buffer: Buffer) -> int:
        weights, offsets = self._shared.weights, self._shared.offsets[id(self._plan)]
        return weights[buffer] if buffer in weights else space.memory.address + offsets[buffer]

    def _calls(self, space: _Workspace) -> list[Call]:
        return [
            Call(launch.entry, [self._address(space, each) for each in launch.buffers])
            for launch in self._plan.launches
        ]

    def _start(self, space: _Workspace) -> None:
        if (timings := TIMINGS.get()) is not None:
            for launch, call in zip(self._plan.launches, self._calls(space), strict=True):
                run, start = self._device.record([call]), time.perf_counter()
                run()
                self._device.download(call.arguments[0], np.empty(1, np.uint8))
                timings.append((launch.op, time.perf_counter() - start))
        elif self._plan.launches:
            if (key := id(self._plan)) not in space.recorded:
                space.recorded[key] = self._device.record(self._calls(space))
            space.recorded[key]()

    def _read(self, space: _Workspace, buffer: Buffer, shape: Shape) -> Array:
        array = np.empty(shape, buffer.dtype.numpy)
        if array.size:
            self._device.download(self._address(space, buffer), array)
        return array


def _uses(plan: Plan) -> list[Iterable[Buffer]]:
    """In order of time: the uploads, each launch, and the downloads."""
    last = [*plan.results, *(bound.farthest for bound in plan.bounds)]
    return [plan.operands, *(launch.buffers for launch in plan.launches), last]


def _placed(plan: Plan) -> tuple[dict[Buffer, int], int]:
    """The offset of each buffer but the weights, and the size of the workspace."""
    uses = [[x for x in each if not isinstance(x, Weight)] for each in _uses(plan)]
    ends = {buffer: time for time, each in enumerate(uses) for buffer in each}
    arena, offsets = Allocator(0, ALIGNMENT), dict[Buffer, int]()
    for now, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in offsets:
                offsets[buffer] = arena.take(buffer.nbytes)
        for buffer in buffers:
            if ends[buffer] == now:
                arena.release(offsets[buffer])
    return offsets, arena.end
