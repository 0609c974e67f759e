"""The emulator as a `Device`. A call is done when what starts it returns."""

import re
import threading
from collections.abc import Callable, Sequence
from weakref import WeakSet

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, plural
from tcomp.core.limits import require_memory
from tcomp.runtime.devices.gpu.emulator.launch import Kernel, Launch, load
from tcomp.runtime.devices.gpu.emulator.memory import Buffer, global_bytes
from tcomp.runtime.native.gpu.device import Call, Device
from tcomp.targets import ASSEMBLY
from tcomp.targets.gpu import GPUS

_LAUNCH_BOUND = re.compile(r'"(?:nvvm\.maxntid"="|amdgpu-flat-work-group-size"="(\d+),)(\d+)"')


class Emulator(Device):
    def __init__(self) -> None:
        self._buffers, self._lock = WeakSet[Buffer](), threading.Lock()

    def allocate(self, size: int) -> Buffer:
        require_memory(size, "the GPU emulator")
        buffer = Buffer(size)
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
    if entry.chip not in ASSEMBLY:
        raise Error(f"the emulator runs kernels for {', '.join(ASSEMBLY)}, not {entry.chip}")
    bound = _LAUNCH_BOUND.search(entry.ir)
    threads = (int(bound[1] or 1), min(int(bound[2]), 1024)) if bound else (1, 1024)
    for what, count, least, most in (
        ("blocks", entry.blocks, 1, 2**31 - 1),
        ("threads in a block", entry.threads, *threads),
        ("shared bytes", entry.shared_bytes, 0, GPUS[entry.chip].shared_bytes),
    ):
        if not least <= count <= most:
            allowed = f"on {entry.chip} it may have {least} to {most:,}"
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
