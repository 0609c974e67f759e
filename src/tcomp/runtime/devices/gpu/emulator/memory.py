"""The emulator's global and shared memory. Both start as poison."""

from collections.abc import Iterable

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.runtime.devices.gpu.emulator.state import POISON, SHARED_BASE
from tcomp.runtime.native.gpu.device import ALIGNMENT


class Buffer:
    """Global memory. Its address on the device is the one on the host."""

    def __init__(self, size: int) -> None:
        padded = np.full(size + ALIGNMENT, POISON, np.uint8)
        self.bytes: Array = padded[-padded.ctypes.data % ALIGNMENT :][:size]
        self.address: int = self.bytes.ctypes.data

    def room(self, address: int) -> int:
        """The bytes from there to its end, or 0 for an address outside it."""
        offset = address - self.address
        return len(self.bytes) - offset if 0 <= offset < len(self.bytes) else 0


def global_bytes(buffers: Iterable[Buffer], address: int, size: int) -> Array | None:
    """None unless they lie in one buffer."""
    for buffer in buffers:
        if buffer.room(address) >= max(size, 1):
            return buffer.bytes[address - buffer.address :][:size]
    return None


class Shared:
    def __init__(self, size: int) -> None:
        self.bytes = np.empty(size, np.uint8)
        self.warps = np.zeros((2, size + 16), np.uint8)
        """Who has written each byte, and who has read it. A routine looks at 16 at a time."""

    def reset(self) -> None:
        self.bytes.fill(POISON)

    def synchronize(self) -> None:
        """What has been done so far races with nothing that follows."""
        self.warps.fill(0)

    def at(self, address: int, size: int, alignment: int) -> Array:
        offset = address - SHARED_BASE
        if not 0 <= offset <= len(self.bytes) - size:
            span = f"bytes {offset} to {offset + size}"
            raise Error(f"is out of bounds at {span} of {len(self.bytes)} shared ones")
        if address % alignment:
            raise Error(f"is misaligned: shared byte {offset} is not a multiple of {alignment}")
        return self.bytes[offset : offset + size]
