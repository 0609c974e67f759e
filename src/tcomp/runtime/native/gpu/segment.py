"""A program's segments, ready to run on a device."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, Shape
from tcomp.core.errors import located
from tcomp.runtime.kernels.kernel import Kernel, working_type
from tcomp.runtime.kernels.linalg.scalars import checked
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.gpu.device import Call, Device, Memory, room
from tcomp.runtime.native.gpu.memory import Placement, dense, weights_of
from tcomp.runtime.native.gpu.partition import Plan, partition, plans_of
from tcomp.runtime.native.gpu.schedule import Launch
from tcomp.runtime.native.views import Buffer, Weight
from tcomp.runtime.watcher import TIMINGS, WATCHER
from tcomp.runtime.weights import Stored


class _Workspace(NamedTuple):
    memory: Memory
    recorded: dict[int, Callable[[], None]]
    """Each plan's calls, with their addresses in this memory."""


class Segments:
    """The weights are uploaded now. Each thread that is running has a workspace of its own."""

    def __init__(
        self,
        program: Program,
        ops: Sequence[Op],
        loaded: Sequence[Stored | None],
        device: Device,
        chip: str,
    ) -> None:
        self.ops = partition(program, ops, weights_of(program, loaded), chip)
        self.for_numpy = {t for op in self.ops if op.name != SEGMENT for t in op.operands}
        """Only these tensors need be widened to their working types."""
        self._program, self._device, self._placed = program, device, Placement(plans_of(self.ops))
        self._idle, self._own = list[_Workspace](), threading.local()
        if self._placed.weights:
            self._weights = device.allocate(self._placed.weight_bytes)
        for weight in self._placed.weights:
            assert callable(weight.source)  # So that the host keeps no packed copy.
            device.upload(self._address(weight), weight.source())

    @property
    def kernel(self) -> Kernel:
        return Kernel(lambda op, _: partial(self._run, op), binds=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around a run. After an exception, kernels may still write to its workspace."""
        try:
            self._own.space = self._idle.pop()
        except IndexError:
            with located(self._program.location):
                memory = self._device.allocate(room(self._placed.workspace_bytes))
            self._own.space = _Workspace(memory, {})
        try:
            yield
            self._idle.append(self._own.space)
        finally:
            del self._own.space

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
            if id(plan) not in (recorded := self._own.space.recorded):
                recorded[id(plan)] = self._device.record(list(map(self._call, plan.launches)))
            recorded[id(plan)]()

    def _timed(self, launch: Launch) -> float:
        run, start = self._device.record([self._call(launch)]), time.perf_counter()
        run()
        self._read(launch.buffers[0], (1,))
        return time.perf_counter() - start

    def _call(self, launch: Launch) -> Call:
        return Call(launch.entry, list(map(self._address, launch.buffers)))

    def _address(self, buffer: Buffer) -> int:
        if isinstance(buffer, Weight):
            return self._weights.address + self._placed.weights[buffer]
        space: _Workspace = self._own.space
        return space.memory.address + self._placed.offsets[buffer]

    def _read(self, buffer: Buffer, shape: Shape) -> Array:
        array = np.empty(shape, buffer.dtype.numpy)
        if array.size:
            self._device.download(self._address(buffer), array)
        return array
