"""The emulator as a `Device`. A call is done when what starts it returns."""

import threading
from collections.abc import Callable, Sequence
from weakref import WeakSet

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, byte_size, plural
from tcomp.runtime.devices.gpu.emulator.launch import Kernel, Launch, load
from tcomp.runtime.devices.gpu.emulator.memory import Buffer, global_bytes
from tcomp.runtime.native.gpu.device import Call, Device

_SHARED_KIB = {"sm_80": 163, "sm_90": 227, "sm_90a": 227, "gfx90a": 64, "gfx942": 64}
"""The most that a block can have: from the CUDA Programming Guide's table of compute capabilities,
and the size of the LDS in AMD's guides to CDNA 2 and 3."""


class Emulator(Device):
    def __init__(self) -> None:
        self._buffers, self._lock = WeakSet[Buffer](), threading.Lock()

    def allocate(self, size: int) -> Buffer:
        try:
            buffer = Buffer(size)
        except MemoryError:
            raise Error(f"the host has no room for {byte_size(size)} of the emulator's") from None
        with self._lock:
            self._buffers.add(buffer)
        return buffer

    def upload(self, address: int, array: Array) -> None:
        if array.size:
            self._bytes(address, array.nbytes)[:] = array.reshape(-1).view(np.uint8)

    def download(self, address: int, array: Array) -> None:
        if array.size:
            array[...] = self._bytes(address, array.nbytes).view(array.dtype).reshape(array.shape)

    def record(self, calls: Sequence[Call]) -> Callable[[], None]:
        steps = [(_kernel(call), list(call.arguments)) for call in calls]

        def start() -> None:
            live = self._live()
            for kernel, arguments in steps:
                Launch(kernel, arguments, _buffers(kernel, arguments, live)).run()

        return start

    def _live(self) -> list[Buffer]:
        with self._lock:
            return list(self._buffers)

    def _bytes(self, address: int, size: int) -> Array:
        if (found := global_bytes(self._live(), address, size)) is None:
            raise Error(f"no buffer of the emulator holds {plural(size, 'byte')} at {address:#x}")
        return found


def _kernel(call: Call) -> Kernel:
    entry = call.entry
    if entry.chip not in _SHARED_KIB:
        raise Error(f"the emulator runs kernels for {', '.join(_SHARED_KIB)}, not {entry.chip}")
    for what, count, least, most in (
        ("blocks", entry.blocks, 1, 2**31 - 1),
        ("threads in a block", entry.threads, 1, 1024),
        ("shared bytes", entry.shared_bytes, 0, _SHARED_KIB[entry.chip] << 10),
    ):
        if not least <= count <= most:
            allowed = f"{entry.chip} allows {least} to {most:,}"
            raise Error(f"kernel {entry.name} has {count:,} {what}, and {allowed}")
    kernel = load(entry)
    if len(call.arguments) != kernel.parameters:
        wanted = plural(kernel.parameters, "argument")
        raise Error(f"kernel {entry.name} takes {wanted}, and is given {len(call.arguments)}")
    return kernel


def _buffers(kernel: Kernel, arguments: Sequence[int], live: Sequence[Buffer]) -> list[Buffer]:
    """The only memory that the kernel may touch."""
    found = []
    for position, address in enumerate(arguments):
        if not (buffer := next((each for each in live if each.room(address)), None)):
            raise Error(f"kernel {kernel.entry.name}: argument {position} points into no buffer")
        found.append(buffer)
    return list(dict.fromkeys(found))
