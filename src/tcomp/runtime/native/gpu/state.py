"""State in a device's memory: each piece keeps one place, in which runs update it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, TensorSpec, convert
from tcomp.runtime.native.gpu.device import Device, room
from tcomp.runtime.native.views import Buffer


@dataclass(eq=False)
class State(Buffer):
    """What kernels know of a piece. Its address is a session's."""

    name: str


class Resident:
    """A session's piece. `np.asarray` downloads it, and its memory is freed when it is dropped."""

    def __init__(self, device: Device, spec: TensorSpec, value: Any) -> None:
        self._device, self._spec = device, spec
        self.memory = device.allocate(room(spec.nbytes))
        self.recorded: dict[Hashable, Callable[[], None]] = {}
        """Calls that have its address, and so go when it does."""
        if spec.size:
            device.upload(self.memory.address, np.ascontiguousarray(convert(value, spec.dtype)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = np.empty(self._spec.shape, self._spec.dtype.numpy)
        if array.size:
            self._device.download(self.memory.address, array)
        return np.asarray(array, dtype)
