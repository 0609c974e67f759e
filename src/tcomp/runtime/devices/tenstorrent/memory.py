"""A device's memory, as the bytes of each core's L1 and of each DRAM channel."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tcomp.binary.model import TensorType
from tcomp.core import blockfloat
from tcomp.core.dtypes import Array, convert, round_up
from tcomp.layout.banks import gather, scatter
from tcomp.layout.placement import Space
from tcomp.runtime.kernels.kernel import working_type
from tcomp.targets.tenstorrent import Device

POISON = 0xFF
"""In every byte, a float is NaN and an integer is -1."""


class Memory:
    def __init__(self, device: Device, ends: Mapping[Space, int]) -> None:
        """Each memory reaches as far as `ends`. The host spends none on what is never touched."""
        self.device = device
        counts = {Space.L1: len(device.cores), Space.DRAM: device.dram_channels}
        self.banks = {
            space: np.empty((count, round_up(ends.get(space, 0), 64)), np.uint8)
            for space, count in counts.items()
        }


@dataclass(frozen=True)
class Buffer:
    """A tensor at an address. A view of it is the same address with another type."""

    memory: Memory
    tensor: TensorType
    address: int

    @property
    def _place(self) -> tuple[slice | list[int], slice]:
        device = self.memory.device
        banks = device.banks(self.tensor.placement)
        rows = slice(len(banks)) if isinstance(banks, range) else list(banks)
        return rows, slice(self.address, self.address + device.bank_bytes(*self.tensor))

    def bytes(self) -> Array:
        """A row for each bank. It may be a copy: changes count once given to `set_bytes`."""
        return self.memory.banks[self.tensor.placement.space][self._place]

    def set_bytes(self, data: Array | int) -> None:
        self.memory.banks[self.tensor.placement.space][self._place] = data

    def elements(self, data: Array) -> Array:
        """`bytes` as the tensor's type, less the alignment at the end of each bank."""
        size = self.memory.device.storage(*self.tensor).bank_size
        return data.view(self.tensor.spec.dtype.numpy)[:, :size]

    def fill(self, value: float) -> None:
        self.elements(data := self.bytes())[...] = convert(value, self.tensor.spec.dtype)
        self.set_bytes(data)

    def write(self, values: Array) -> None:
        """Padding keeps what it had."""
        (spec, placement), data = self.tensor, self.bytes()
        if placement.packing:
            self._tiles(data)[self._dealt()] = self._packed(values)
        elif spec.size:
            storage = self.memory.device.storage(spec, placement)
            scatter(convert(values, spec.dtype), storage, self.elements(data))
        if data.base is None:
            self.set_bytes(data)

    def read(self) -> Array:
        (spec, placement), data = self.tensor, self.bytes()
        if placement.packing:
            tiles = self._tiles(data)[self._dealt()]
            return blockfloat.unpack(tiles.ravel(), spec.shape, placement.packing)
        if not spec.size:
            return np.empty(spec.shape, working_type(spec.dtype))
        values = gather(self.memory.device.storage(spec, placement), self.elements(data))
        return values.astype(working_type(spec.dtype), copy=False)

    # Block floats have no address for an element, so they move a tile at a time.

    def _packed(self, values: Array) -> Array:
        assert self.tensor.placement.packing
        tiles = blockfloat.pack(values, self.tensor.placement.packing)
        return tiles.reshape(self.memory.device.pages(*self.tensor)[0], -1)

    def _tiles(self, data: Array) -> Array:
        return data.reshape(len(data), -1, self.memory.device.pages(*self.tensor)[1])

    def _dealt(self) -> tuple[Array, Array]:
        """The bank of each tile, and its place there."""
        device = self.memory.device
        numbers = np.arange(device.pages(*self.tensor)[0])
        place, bank = np.divmod(numbers, len(device.banks(self.tensor.placement)))
        return bank, place
