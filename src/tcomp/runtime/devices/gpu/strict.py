"""The kernels that differ in strict mode, where memory is in the order that the types say."""

import math
from collections.abc import Callable

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, Shape
from tcomp.layout.execution import execute
from tcomp.layout.maps import Layout
from tcomp.layout.planner import plan_copy
from tcomp.layout.swizzle import Packing
from tcomp.runtime.devices.gpu.lanes import core_matrix_offset, registers
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.kernels.linalg.tiled import TiledMatmul
from tcomp.targets.mma import ACC, LHS, RHS, TiledMMA


def loads(mma: TiledMMA, operand: int) -> Array:
    """For each element of a tile, the offset in the tile's memory from which its lane loads it.

    Subgroups, and then their instructions, each take a block. Within a block, load follows load,
    and lane follows lane. One load of a factor serves every instruction along K.

    This instruction has element (m, k) of its left operand in lane `16 * k + m`. With two of them
    along K, a lane loads (m, k) and (m, k + 4) together, from offset `2 * lane`:

    >>> loads(TiledMMA.of("MFMA_F32_16x16x4_F32", intrinsics_k=2), LHS)[:2].tolist()
    [[0, 32, 64, 96, 1, 33, 65, 97], [2, 34, 66, 98, 3, 35, 67, 99]]
    """
    if mma.intrinsic.family == "NV_WGMMA" and operand != ACC:
        return _core_matrices(mma.tile[operand], mma.tile[2])
    intrinsic, held = mma.intrinsic, registers(mma.intrinsic, operand)
    m, n = (mma.subgroups_m, mma.intrinsics_m), (mma.subgroups_n, mma.intrinsics_n)
    height = intrinsic.n if operand == RHS else intrinsic.m
    width = intrinsic.n if operand == ACC else intrinsic.k
    per_lane = height * width // held.lanes // held.run
    if operand == ACC:
        walk = np.indices((m[0], n[0], m[1], n[1], per_lane, held.lanes, held.run))
        group_m, group_n, step_m, step_n, load, lane, item = walk.reshape(len(walk), -1)
        down, across = group_m * m[1] + step_m, group_n * n[1] + step_n
    else:
        blocks = math.prod(m if operand == LHS else n)
        walk = np.indices((blocks, per_lane, held.lanes, mma.intrinsics_k, held.run))
        down, load, lane, across, item = walk.reshape(len(walk), -1)
    row, column = held.element(lane, load * held.run + item)
    row, column = down * height + row, across * width + column
    offsets = np.empty((row.max() + 1, column.max() + 1), np.intp)
    offsets[row, column] = np.arange(len(row))
    return offsets


def _core_matrices(rows: int, depth: int) -> Array:
    """No lane loads a factor of `wgmma`. The tile is copied to shared memory as it is, and read
    there as 8x8 core matrices, of which those along K are side by side."""
    row, k = np.indices((rows, depth))
    return np.asarray(core_matrix_offset(row, k, leading=8 * 8, stride=8 * depth))


class LaneMatmul(TiledMatmul):
    """Takes a tile as flat memory, so a swizzle that is not the hardware's gives a wrong answer."""

    def __init__(self, op: Op, program: Program) -> None:
        super().__init__(op.attributes)
        self._loads = [loads(self.mma, operand) for operand in (LHS, RHS, ACC)]
        self._stores = np.argsort(self._loads[ACC], axis=None)  # For each offset, its element.

    def unswizzled(self, stored: Array, operand: int, outer_rank: int) -> Array:
        memory = stored.reshape(*stored.shape[:outer_rank], -1)
        return memory.take(self._loads[operand], axis=-1)

    def swizzled(self, sums: Array) -> Array:
        elements = sums.reshape(*sums.shape[:-2], -1)
        return elements.take(self._stores, axis=-1)


def _copier(source: Layout, destination: Layout, stored: Shape) -> Callable[..., Array]:
    plan = plan_copy(source, destination)

    def copy(x: Array, dest: Array | None = None, padding: Array | int = 0) -> Array:
        result = np.full(stored, padding, x.dtype)
        execute(plan, x.ravel(), result.reshape(-1))
        return result

    return copy


def _shapes(op: Op, program: Program) -> tuple[Shape, Shape]:
    return program.tensors[op.operands[0]].spec.shape, program.tensors[op.results[0]].spec.shape


def _pack(op: Op, program: Program) -> Callable[..., Array]:
    shape, stored = _shapes(op, program)
    return _copier(Layout(shape), Packing(**op.attributes["packing"]).layout(shape), stored)


def _unpack(op: Op, program: Program) -> Callable[..., Array]:
    _, shape = _shapes(op, program)
    return _copier(Packing(**op.attributes["packing"]).layout(shape), Layout(shape), shape)


def _repack(op: Op, program: Program) -> Callable[..., Array]:
    shape, (_, stored) = op.attributes["shape"], _shapes(op, program)
    before, after = (Packing(**op.attributes[side]).layout(shape) for side in ("before", "after"))
    return _copier(before, after, stored)


def _transpose(op: Op, program: Program) -> Callable[..., Array]:
    shape, stored = _shapes(op, program)
    return _copier(Layout(shape).transpose(op.attributes["permutation"]), Layout(stored), stored)


KERNELS = {
    "iree_codegen.inner_tiled": Kernel(LaneMatmul, binds=True),
    "linalg.pack": Kernel(_pack, binds=True, exact=True),
    "linalg.unpack": Kernel(_unpack, binds=True, exact=True),
    "linalg.transpose": Kernel(_transpose, binds=True, exact=True),
    "tcomp.repack": Kernel(_repack, binds=True, exact=True),
}
