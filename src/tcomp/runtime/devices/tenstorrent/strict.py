"""Strict mode: between ops, a tensor on the device is only the bytes at its address.

A kernel gets its operands by reading those bytes through their layouts, and its results are written
back through theirs. Padding and freed memory hold poison, and a reshape that the library does with
no copy is only a new type on the old bytes. So a wrong layout, alias or lifetime will show.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tcomp.binary.conversions import with_conversions
from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, convert
from tcomp.core.errors import located
from tcomp.layout.allocator import Allocator
from tcomp.layout.placement import Space
from tcomp.runtime.devices.tenstorrent.audit import is_view
from tcomp.runtime.devices.tenstorrent.kernels import kernels_for
from tcomp.runtime.devices.tenstorrent.memory import POISON, Buffer, Memory
from tcomp.runtime.frames import Frame
from tcomp.runtime.kernels.kernel import working_type
from tcomp.runtime.steps import bound, finished, read_only
from tcomp.runtime.watcher import WATCHER
from tcomp.targets.tenstorrent import Device

Values = dict[int, Array | Buffer]
"""By tensor: the values of one on the host, or the place of one on the device."""


class OnDevice(ABC):
    """What strict TTNN and ttmetal share: ops that compute, and arguments and results."""

    def __init__(self, program: Program, device: Device) -> None:
        self.program = program
        self.device = device
        known = kernels_for(program)
        self._calls: dict[int, Callable[..., Any]] = {
            id(op): bound(program, op, known, lambda body: Strict(body, device))
            for op in (*program.setup, *program.ops)
            if op.name in known
        }

    @abstractmethod
    def execute(self, inputs: Sequence[Array]) -> Values: ...

    def __call__(self, *inputs: Array, spare: int = 0) -> list[Array]:
        """As an `Executable` is called, but nothing is ever overwritten."""
        working = (working_type(self.program.spec(port).dtype) for port in self.program.inputs)
        if watcher := WATCHER.get():
            watcher.entered(self.program)
        values = self.execute(list(map(np.array, inputs, working)))
        results = [np.array(logical(values[port.tensor])) for port in self.program.outputs]
        if watcher:
            watcher.left(self.program, results)
        return results

    def run(self, inputs: Sequence[Array], *, in_place: bool = False) -> list[Array]:
        pairs = zip(self(*inputs), self.program.outputs, strict=True)
        return [np.asarray(convert(x, self.program.spec(p).dtype), order="C") for x, p in pairs]

    def compute(self, op: Op, values: Values) -> list[Array]:
        operands = [logical(values[tensor]) if tensor in values else None for tensor in op.operands]
        with located(op.location), np.errstate(all="ignore"):
            given = self._calls[id(op)](*operands)
            results = given if isinstance(given, tuple | list) else [given][: len(op.results)]
            specs = (self.program.tensors[tensor].spec for tensor in op.results)
            return [finished(op, *pair) for pair in zip(results, specs, strict=True)]


def logical(value: Array | Buffer) -> Array:
    return read_only(value.read() if isinstance(value, Buffer) else value)


class _Plan:
    """The addresses that the library's allocator would give, and when each is free again."""

    def __init__(self, program: Program, device: Device, given: Sequence[int], ops: Sequence[Op]):
        self.addresses: dict[int, int] = {}
        self.views: set[int] = set()
        self.last_holders: set[int] = set()
        self._types, self._device = program.tensors, device
        self._holders: dict[int, set[int]] = {}
        self._spaces = {
            space: Allocator(device.base(space), device.alignment(space))
            for space in (Space.L1, Space.DRAM)
        }
        for tensor in given:
            self._take(tensor)
        for op in ops:
            self._step(op)
        self.ends = {space: allocator.end for space, allocator in self._spaces.items()}

    def _take(self, tensor: int) -> None:
        if (placement := self._types[tensor].placement).on_device:
            size = self._device.bank_bytes(*self._types[tensor])
            self.addresses[tensor] = self._spaces[placement.space].take(size)
            self._holders[tensor] = {tensor}

    def _step(self, op: Op) -> None:
        source = op.operands[0] if op.operands else None
        if op.name == "ttnn.deallocate":
            if "retained" not in op.attributes:
                self._drop(op.operands[0], op.attributes.get("force", False))
        elif op.name == "ttnn.reshape" and self._is_view(op.operands[0], op.results[0]):
            self.views.add(op.results[0])
            if source in self._holders:
                self._holders[op.results[0]] = self._holders[source]
                self._holders[source].add(op.results[0])
                self.addresses[op.results[0]] = self.addresses[source]
        else:
            for tensor in op.results:
                self._take(tensor)

    def _is_view(self, source: int, result: int) -> bool:
        types = self._types[source], self._types[result]
        return types[0].placement.on_device and is_view(*types)

    def _drop(self, tensor: int, force: bool) -> None:
        if (holders := self._holders.get(tensor)) is not None:
            holders.remove(tensor)
            if force or not holders:
                self._spaces[self._types[tensor].placement.space].release(self.addresses[tensor])
                self.last_holders.add(tensor)


class _DeviceFrame(Frame):
    """One chip's memory. Weights have one of their own, which runs only read."""

    def __init__(self, program: Program, device: Device, plan: _Plan, loaded: Frame | None) -> None:
        super().__init__(loaded)
        self._types, self._plan, self._memory = program.tensors, plan, Memory(device, plan.ends)

    def read(self, tensor: int) -> Array | None:
        return logical(self.values[tensor]) if tensor in self.values else None

    def write(self, tensor: int, array: Array) -> None:
        self.values[tensor] = array
        if (address := self._plan.addresses.get(tensor)) is not None:
            self.values[tensor] = buffer = Buffer(self._memory, self._types[tensor], address)
            buffer.set_bytes(POISON)
            buffer.write(array)

    def takes_care_of(self, op: Op) -> bool:
        first = self.values.get(op.operands[0]) if op.operands else None
        if isinstance(first, Buffer) and self._plan.views.intersection(op.results):
            (view,) = op.results
            self.values[view] = Buffer(first.memory, self._types[view], first.address)
            return True
        is_freed = super().takes_care_of(op)
        if is_freed and isinstance(first, Buffer) and op.operands[0] in self._plan.last_holders:
            first.set_bytes(POISON)
        return is_freed


def frames_on(
    device: Device, program: Program, given: Sequence[int], ops: Sequence[Op]
) -> Callable[[Frame | None], Frame]:
    return partial(_DeviceFrame, program, device, _Plan(program, device, given, ops))


class Strict(OnDevice):
    def __init__(self, program: Program, device: Device) -> None:
        super().__init__(program := with_conversions(program), device)
        self._loaded = frames_on(device, program, [], program.setup)(None)
        self._follow(program.setup, self._loaded)
        arguments = [port.tensor for port in program.inputs]
        self._new_frame = frames_on(device, program, arguments, program.ops)

    def execute(self, inputs: Sequence[Array]) -> Values:
        frame = self._new_frame(self._loaded)
        for port, x in zip(self.program.inputs, inputs, strict=True):
            frame.write(port.tensor, x)
        self._follow(self.program.ops, frame)
        return frame.values

    def _follow(self, ops: Sequence[Op], frame: Frame) -> None:
        for op in ops:
            if not frame.takes_care_of(op):
                for tensor, array in zip(op.results, self.compute(op, frame.values), strict=True):
                    frame.write(tensor, array)
            if op.name != "ttnn.deallocate" and (watcher := WATCHER.get()):
                watcher.computed(self.program, op, [logical(frame.values[t]) for t in op.results])
