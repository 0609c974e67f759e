"""How much memory one tensor may take, with its padding."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from xdsl.ir import Block, Operation, SSAValue

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects.ops.movement import Repeat
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.targets.tenstorrent import Device

USUAL = 0
"""As a budget's `padding`: no bound on it but the `limit`."""

_TIMES_THE_LARGEST = 8
_TRIFLE = 32 * 1024
"""Eight tiles of f32, which are not worth an op to save."""
_ROWS_IN_L1 = 7
"""More than a kernel holds at once: that of a reshape has up to six, and some bytes to spare."""


def tensors_of(op: Operation) -> Iterator[SSAValue]:
    return filter(is_tensor, (*op.operands, *op.results))


def _held(spec: TensorSpec) -> TensorSpec:
    """A type that the device computes in only once widened counts as the widest it may get."""
    return spec if spec.dtype is DType.BF16 else TensorSpec(spec.shape, DType.F32)


@dataclass(frozen=True)
class Budget:
    device: Device
    limit: int = 0
    padding: int = USUAL
    """The most that padding may add to one tensor, in a program that is short of memory."""
    _sizes: dict[tuple[TensorSpec, Layout], int] = field(default_factory=dict)

    @staticmethod
    def of(block: Block, device: Device, padding: int = USUAL) -> "Budget":
        """Repeats do not count: lowering adds some, which are larger than any in the source."""
        ops = (op for op in block.ops if not isinstance(op, Repeat))
        values = (*block.args, *(result for op in ops for result in op.results))
        largest = max((spec_of(value).nbytes for value in filter(is_tensor, values)), default=0)
        return Budget(device, max(_TIMES_THE_LARGEST * largest, _TRIFLE), padding)

    def and_looser(self) -> Iterator["Budget"]:
        """Itself, then those to settle for, of which the usual is the last."""
        padding = self.padding
        while USUAL < padding < self.limit:
            yield replace(self, padding=padding)
            padding *= 2
        yield replace(self, padding=USUAL)

    def stored(self, spec: TensorSpec, layout: Layout) -> int:
        if (spec, layout) not in self._sizes:
            size = self.device.stored_bytes(_held(spec), Placement(Space.DRAM, layout))
            self._sizes[spec, layout] = size
        return self._sizes[spec, layout]

    def allows(self, spec: TensorSpec, layout: Layout) -> bool:
        stored = self.stored(spec, layout)
        if self.padding == USUAL:
            return stored <= self.limit
        if layout is Layout.ROW_MAJOR and self.has_long_rows(spec):
            return False
        return stored <= min(self.limit, _held(spec).nbytes + self.padding)

    def has_long_rows(self, spec: TensorSpec) -> bool:
        """Whether L1 may be too small for them, so that an op on it has to run in tiles."""
        row = TensorSpec(spec.shape[-1:], spec.dtype)
        return _ROWS_IN_L1 * self.stored(row, Layout.ROW_MAJOR) > self.device.l1_capacity

    def allows_all(self, op: Operation, layout: Layout) -> bool:
        return all(self.allows(spec_of(value), layout) for value in tensors_of(op))

    def is_far_over(self, spec: TensorSpec, layout: Layout) -> bool:
        """Whether it is over the budget, and an eighth or more of it is padding."""
        is_sparse = 7 * self.stored(spec, layout) >= 8 * _held(spec).nbytes
        return is_sparse and not self.allows(spec, layout)

    def waste(self, spec: TensorSpec) -> int:
        """What a tensor takes in tiles, if that is several times what it would in row major."""
        tiled = self.stored(spec, Layout.TILE)
        return tiled if tiled > max(4 * self.stored(spec, Layout.ROW_MAJOR), _TRIFLE) else 0
