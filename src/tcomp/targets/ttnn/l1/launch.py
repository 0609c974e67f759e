"""One call into the library, as the rules for its L1 see it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tcomp.core.dtypes import TILE, Shape, TensorSpec, round_up
from tcomp.layout.placement import Layout, Placement
from tcomp.targets.tenstorrent import Device
from tcomp.targets.ttnn.needs import Attributes

Typed = tuple[TensorSpec, Placement]

WIDE_TILE = TILE * TILE * 4
"""A tile of f32, in which kernels accumulate whatever their operands hold."""


class Launch(NamedTuple):
    device: Device
    operands: Sequence[Typed | None]
    """An optional operand that is absent is None."""
    results: Sequence[Typed]
    attributes: Attributes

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


def ceil_div(amount: int, parts: int) -> int:
    return -(-amount // parts)


def tiles(elements: int) -> int:
    return ceil_div(elements, TILE)
