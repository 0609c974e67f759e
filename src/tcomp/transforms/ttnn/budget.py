"""How much memory one tensor may take, with its padding."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects.ops.movement import Repeat
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.targets.tenstorrent import Device

_TIMES_THE_LARGEST = 8
_TRIFLE = 32 * 1024
"""Eight tiles of f32, which are not worth an op to save."""


def tensors_of(op: Operation) -> Iterator[SSAValue]:
    return filter(is_tensor, (*op.operands, *op.results))


@dataclass(frozen=True)
class Budget:
    device: Device
    limit: int
    _sizes: dict[tuple[TensorSpec, Layout], int] = field(default_factory=dict)

    @staticmethod
    def of(block: Block, device: Device) -> "Budget":
        """Repeats do not count: lowering adds some, which are larger than any in the source."""
        ops = (op for op in block.ops if not isinstance(op, Repeat))
        values = (*block.args, *(result for op in ops for result in op.results))
        largest = max((spec_of(value).nbytes for value in filter(is_tensor, values)), default=0)
        return Budget(device, max(_TIMES_THE_LARGEST * largest, _TRIFLE))

    def stored(self, spec: TensorSpec, layout: Layout) -> int:
        """A type that the device computes in only once widened counts as the widest it may get."""
        if (spec, layout) not in self._sizes:
            held = spec if spec.dtype is DType.BF16 else TensorSpec(spec.shape, DType.F32)
            size = self.device.stored_bytes(held, Placement(Space.DRAM, layout))
            self._sizes[spec, layout] = size
        return self._sizes[spec, layout]

    def allows(self, spec: TensorSpec, layout: Layout) -> bool:
        return self.stored(spec, layout) <= self.limit

    def allows_all(self, op: Operation, layout: Layout) -> bool:
        return all(self.allows(spec_of(value), layout) for value in tensors_of(op))

    def waste(self, spec: TensorSpec) -> int:
        """What a tensor takes in tiles, if that is several times what it would in row major."""
        tiled = self.stored(spec, Layout.TILE)
        return tiled if tiled > max(4 * self.stored(spec, Layout.ROW_MAJOR), _TRIFLE) else 0
