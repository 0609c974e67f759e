"""A program's segments, ready to run on a device."""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, Shape
from tcomp.core.errors import located
from tcomp.runtime.kernels.kernel import Kernel, working_type
from tcomp.runtime.kernels.linalg.scalars import checked
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.gpu.device import Call, Device, Memory, room
from tcomp.runtime.native.gpu.fetches import elements
from tcomp.runtime.native.gpu.memory import Placement, dense, weights_of
from tcomp.runtime.native.gpu.partition import Plan, for_host, partition, plans_of
from tcomp.runtime.native.gpu.schedule import Launch
from tcomp.runtime.native.gpu.state import Resident, State
from tcomp.runtime.native.views import Buffer, Weight
from tcomp.runtime.watcher import TIMINGS, WATCHER
from tcomp.runtime.weights import Shared, Stored


class _Workspace(NamedTuple):
    memory: Memory
    size: int
    recorded: dict[Hashable, Callable[[], None]]
    """The calls of programs that have no state, with their addresses in this memory."""


class _Workspaces:
    """Those that are idle. A binary's programs take turns with one, which grows to suit them."""

    def __init__(self) -> None:
        self._idle, self._lock = list[_Workspace](), threading.Lock()

    def take(self, device: Device, size: int) -> _Workspace:
        with self._lock:
            self._idle.sort(key=lambda each: each.size)
            if (fit := bisect_left(self._idle, size, key=lambda each: each.size)) < len(self._idle):
                return self._idle.pop(fit)
            del self._idle[-1:]
        return _Workspace(device.allocate(size), size, {})

    def give_back(self, space: _Workspace) -> None:
        with self._lock:
            self._idle.append(space)


@dataclass
class _Home:
    """Where a weight is, once the first of the programs that read it has uploaded it."""

    memory: Memory | None = None
    address: int = 0


class Segments:
    """The weights are uploaded now. Each thread that is running has a workspace of its own."""

    def __init__(
        self,
        program: Program,
        ops: Sequence[Op],
        loaded: Sequence[Stored | None],
        device: Device,
        chip: str,
        shared: Shared,
    ) -> None:
        weights = weights_of(program, loaded)
        self.ops = partition(program, ops, weights, chip)
        self.for_numpy = {t for op in self.ops if op.name != SEGMENT for t in op.operands}
        """Only these tensors need be widened to their working types."""
        self.unseen = {port.tensor for port in program.inputs if port.state} - for_host(
            program, ops
        )
        """The inputs that are state which the host does not read."""
        self._program, self._device, self._placed = program, device, Placement(plans_of(self.ops))
        self._spaces, self._own = shared.once(_Workspaces, _Workspaces), threading.local()
        numbers = {
            x.buffer: shared.number(program, t) for t in weights for x in elements(weights[t])
        }
        self._homes = {x: shared.form(numbers[x], _Home, _Home) for x in self._placed.weights}
        self._upload([weight for weight, home in self._homes.items() if home.memory is None])

    def _upload(self, weights: Sequence[Weight]) -> None:
        if not weights:
            return
        memory = self._device.allocate(sum(room(weight.nbytes) for weight in weights))
        address = memory.address
        for weight in weights:
            assert callable(weight.source)  # So that the host keeps no packed copy.
            self._device.upload(address, weight.source())
            self._homes[weight].memory, self._homes[weight].address = memory, address
            address += room(weight.nbytes)

    @property
    def kernel(self) -> Kernel:
        return Kernel(lambda op, _: partial(self._run, op), binds=True)

    @contextmanager
    def running(
        self, inputs: Sequence[Any], owned: Collection[int]
    ) -> Iterator[dict[str, Resident]]:
        """Around a run, which updates the state that this gives: the inputs', if they are `owned`.

        After an exception, kernels may still write to the run's workspace.
        """
        program, device, state = self._program, self._device, dict[str, Resident]()
        with located(program.location):
            for i, (port, x) in enumerate(zip(program.inputs, inputs, strict=True)):
                if port.state:
                    stays = i in owned and isinstance(x, Resident)
                    state[port.state] = (
                        x if stays else Resident(device, program.spec(port), np.asarray(x))
                    )
            self._own.space = self._spaces.take(device, room(self._placed.workspace_bytes))
        self._own.state = state
        try:
            yield state
            self._spaces.give_back(self._own.space)
        finally:
            del self._own.space, self._own.state

    def _run(self, op: Op, *operands: Array) -> list[Array]:
        plan: Plan = op.attributes["plan"]
        for array, buffer in zip(operands, plan.operands, strict=True):
            if array.size != buffer.size:
                raise ValueError(f"an operand is {array.shape}, not as declared")
            if array.size:
                self._device.upload(self._address(buffer), dense(array, buffer.dtype))
        self._start(plan)
        for bound in plan.bounds:
            index = self._read(bound.farthest, ()).view(np.int64)
            with located(bound.op.location):
                checked(bound.step, bound.axis, index, bound.size)
        watcher, results = WATCHER.get(), []
        for tensor, buffer in zip(op.results, plan.results, strict=True):
            x = self._read(buffer, self._program.tensors[tensor].spec.shape)
            is_wide = watcher or tensor in self.for_numpy
            results.append(np.asarray(x, working_type(buffer.dtype)) if is_wide else x)
        if watcher and len(plan.ops) == 1:
            watcher.computed(self._program, plan.ops[0], results)
        return results

    def _start(self, plan: Plan) -> None:
        if (timings := TIMINGS.get()) is not None:
            timings += ((launch.op, self._timed(launch)) for launch in plan.launches)
        elif plan.launches:
            holders = [*self._own.state.values(), self._own.space]
            key = (plan, *(each.memory.address for each in holders))
            if key not in (recorded := holders[0].recorded):
                recorded[key] = self._device.record(list(map(self._call, plan.launches)))
            recorded[key]()

    def _timed(self, launch: Launch) -> float:
        run, start = self._device.record([self._call(launch)]), time.perf_counter()
        run()
        self._read(launch.buffers[0], (1,))
        return time.perf_counter() - start

    def _call(self, launch: Launch) -> Call:
        return Call(launch.entry, list(map(self._address, launch.buffers)))

    def _address(self, buffer: Buffer) -> int:
        if isinstance(buffer, Weight):
            return self._homes[buffer].address
        if isinstance(buffer, State):
            piece: Resident = self._own.state[buffer.name]
            return piece.memory.address
        space: _Workspace = self._own.space
        return space.memory.address + self._placed.offsets[buffer]

    def _read(self, buffer: Buffer, shape: Shape) -> Array:
        array = np.empty(shape, buffer.dtype.numpy)
        if array.size:
            self._device.download(self._address(buffer), array)
        return array
