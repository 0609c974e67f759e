"""One call into the library, as the rules for its L1 see it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tcomp.core.blockfloat import tile_bytes
from tcomp.core.dtypes import TILE, Shape, TensorSpec, ceil_div, round_up
from tcomp.layout.placement import Layout, Placement, Shards, Space
from tcomp.targets.tenstorrent import Device
from tcomp.targets.ttnn.needs import Attributes

Typed = tuple[TensorSpec, Placement]

WIDE_TILE = TILE * TILE * 4
"""A tile of f32, in which kernels accumulate whatever their operands hold."""
BF16_TILE = WIDE_TILE // 2

CONFIG = "tcomp.config"
"""The attribute in which an op that was read keeps what its configs say. A binary has `config`."""


class Launch(NamedTuple):
    device: Device
    operands: Sequence[Typed | None]
    """An optional operand that is absent is None."""
    results: Sequence[Typed]
    attributes: Attributes
    config: Attributes | None = None
    """The fields of its configs. With None, it is called as our scripts call it."""
    held: int = 0
    """The bytes of tensors on the fullest core, its operands and results among them."""

    def setting(self, field: str, default: Any = None) -> Any:
        return (self.config or {}).get(field, default)

    def get(self, attribute: str, default: Any = None) -> Any:
        value = self.attributes.get(attribute)
        return default if value is None else value

    def tensors(self) -> list[Typed]:
        return [*filter(None, self.operands), *self.results]

    @property
    def runs_on_cores(self) -> bool:
        """It takes no kernel to make a tensor, or to move it to or from the host."""
        if not (any(self.operands) and self.results):
            return False
        on_device = self.tensors()[0][1].on_device and self.results[0][1].on_device
        return on_device and all(spec.size for spec, _ in self.tensors())

    def has(self, position: int) -> bool:
        return position < len(self.operands) and self.operands[position] is not None

    def shape(self, position: int = 0) -> Shape:
        """An operand's. A scalar counts as a vector."""
        operand = self.operands[position]
        assert operand is not None
        return operand[0].shape or (1,)

    def typed(self, position: int) -> Typed:
        """An operand, or at -1 the first result. So it is for the methods below."""
        tensor = self.results[0] if position < 0 else self.operands[position]
        assert tensor is not None
        return tensor

    def shards(self, position: int) -> Shards | None:
        return self.typed(position)[1].shards

    def shard_tiles(self, position: int) -> tuple[int, int]:
        shards = self.shards(position)
        assert shards is not None
        *rows, columns = shards.shape
        return tiles(math.prod(rows)), tiles(columns)

    def tile_of(self, position: int) -> int:
        """The bytes of a tile as it is stored, or 0 for an operand that is absent."""
        if position >= 0 and not self.has(position):
            return 0
        spec, placement = self.typed(position)
        packing = placement.packing
        return tile_bytes(packing) if packing else TILE * TILE * spec.dtype.itemsize

    def l1_bytes(self, position: int) -> int:
        spec, placement = self.typed(position)
        return self.device.bank_bytes(spec, placement) if placement.space is Space.L1 else 0

    @property
    def result_bytes(self) -> int:
        return self.l1_bytes(-1)

    @property
    def room(self) -> int:
        """What is free of L1 as the op is called, and has yet to allocate its result."""
        return self.device.l1_capacity - self.held + self.result_bytes

    @property
    def sums_in_f32(self) -> bool:
        by_default = self.config is None or self.tile_of(-1) == WIDE_TILE
        return bool(self.setting("fp32_dest_acc_en", by_default))

    @property
    def is_result_tiled(self) -> bool:
        return self.results[0][1].layout is Layout.TILE

    @property
    def result(self) -> Shape:
        return self.results[0][0].shape or (1,)

    @property
    def itemsize(self) -> int:
        """That of the first tensor."""
        return self.tensors()[0][0].dtype.itemsize

    @property
    def is_tiled(self) -> bool:
        return self.tensors()[0][1].layout is Layout.TILE

    @property
    def tile(self) -> int:
        return TILE * TILE * self.itemsize

    @property
    def unreserved(self) -> int:
        """What the library takes a core to have when it does not look: it forgets L1-small."""
        return self.device.l1_size - self.device.l1_base

    def row(self, elements: int) -> int:
        """The bytes of a buffer for a row of so many elements, which is aligned as DRAM is."""
        return round_up(elements * self.itemsize, self.device.dram_alignment)


Rule = Callable[[Launch], int]


def divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return small + [number // n for n in small]


def tiles(elements: int) -> int:
    return ceil_div(elements, TILE)
