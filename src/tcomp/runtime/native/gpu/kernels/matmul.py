"""A block makes one tile of a product on the matrix unit, and applies the epilogue to its sums.

It never asks how a tile is swizzled. Subgroups and instructions each take a block of the tile's
memory, load follows load, and lane follows lane. So a layout that is not that gives wrong sums.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar

from tcomp.core.dtypes import DType, Shape
from tcomp.core.errors import Error
from tcomp.runtime.native.gpu.affine import Affine, flattened, unflattened
from tcomp.runtime.native.gpu.fetches import Element
from tcomp.runtime.native.gpu.kernels import feeds
from tcomp.runtime.native.gpu.kernels.kernel import Kernel, start_of
from tcomp.runtime.native.gpu.kernels.points import Points, point
from tcomp.runtime.native.gpu.vendors.nvidia import CORE_BYTES, Nvidia
from tcomp.runtime.native.gpu.vendors.thread import LOAD_BYTES, ROLLED, Thread
from tcomp.runtime.native.ir import Number, Pointer, Vector
from tcomp.targets.gpu import GPUS
from tcomp.targets.mma import ACC, LHS, RHS, TiledMMA

_BAND = 8
"""Blocks go down so many rows of tiles before they move across, to share both factors in L2."""
_EPILOGUE = 8
"""The sums that are finished at once."""
_MOST_THREADS = 1024


def summed_as(mma: TiledMMA) -> DType:
    """Sums of f16 are kept in f32, and rounded once."""
    return DType.of(mma.intrinsic.types[ACC].replace("f16", "f32"))


@dataclass(frozen=True)
class Matmul(Kernel):
    """`value` has one axis, over the stored sums, and `Running` stands for them."""

    mma: TiledMMA
    tiles: Shape
    """How many there are along each of the result's axes, and last the steps along K."""
    factors: tuple[Element, Element]
    """Where each factor's tile starts, in terms of those."""
    _LAG: ClassVar[int] = 0

    def __post_init__(self) -> None:
        if self.threads > _MOST_THREADS:
            raise Error(f"a tile needs {self.threads} threads, and a block has {_MOST_THREADS}")

    @property
    def _lanes(self) -> int:
        """In a subgroup."""
        return self.vendor.LANES * math.prod(self.mma.intrinsic.fragments[ACC].warps)

    @property
    def threads(self) -> int:
        return self.mma.subgroups_m * self.mma.subgroups_n * self._lanes

    @property
    def blocks(self) -> int:
        return math.prod(self.tiles[:-1])

    @property
    def shared_bytes(self) -> int:
        return self._ring.nbytes if self._ring else 0

    @cached_property
    def _ring(self) -> feeds.Ring | None:
        """With none, each lane loads its own fragments from global memory."""
        if self.vendor is not Nvidia:
            return None
        (m, n, k), size = self.mma.tile, self.factors[LHS].dtype.itemsize
        room = GPUS[self.chip].shared_bytes
        return feeds.Ring.of((m * k * size, n * k * size), self.tiles[-1], self._LAG, room)

    def emit(self, fn: Thread) -> None:
        tile = self._tile(fn)

        def in_memory(step: Affine) -> list[Pointer]:
            starts = (fn.moved(start_of(fn, x), x.at([*tile, step]).index) for x in self.factors)
            return [replace(each, dtype=DType.I8) for each in starts]

        feed: feeds.Feed = in_memory
        if self._ring and isinstance(fn, Nvidia):
            staging = feeds.by_every_thread if self.chip == "sm_80" else feeds.in_bulk
            feed = staging(fn, self._ring, in_memory)
        self._finish(fn, flattened(tile, self.tiles[:-1]), self._sums(fn, feed))

    def _tile(self, fn: Thread) -> list[Affine]:
        *batch, rows, columns = (1, 1, *self.tiles[:-1])
        band = math.gcd(rows, _BAND)
        *outer, high, column, low = unflattened(fn.block, (*batch, rows // band, columns, band))
        return [*outer, high * band + low, column][2:]

    def _subgroup(self, fn: Thread) -> tuple[Affine, Affine]:
        """Along M and N."""
        return divmod(fn.thread // self._lanes, self.mma.subgroups_n)

    def _sums(self, fn: Thread, feed: feeds.Feed) -> list[Vector]:
        """This lane's, for each instruction along M, and within that along N."""
        mma, steps = self.mma, self.tiles[-1]
        width = mma.intrinsic.m * mma.intrinsic.n // self._lanes

        def step(k: Number, sums: list[Vector]) -> list[Vector]:
            return self._multiplied(fn, feed(fn.variable(k, steps)), sums)

        zero = fn.constant(0, summed_as(mma), width)
        return fn.fold(steps, step, [zero] * (mma.intrinsics_m * mma.intrinsics_n), ROLLED)

    def _multiplied(self, fn: Thread, tiles: Sequence[Pointer], sums: list[Vector]) -> list[Vector]:
        """One load gives a register for each instruction along K.

        An `mma.sync` takes two registers' worth of K. Any two will do if both factors agree, so it
        takes two from one load, and half as many loads are live at a time.
        """
        mma, depth = self.mma, self.mma.intrinsics_k
        counts, subgroup = (mma.intrinsics_m, mma.intrinsics_n), self._subgroup(fn)

        bits = mma.intrinsic.lane_bits(LHS) // math.prod(mma.intrinsic.fragments[LHS].outer)
        width = math.gcd(depth, 8 * LOAD_BYTES // bits)

        @cache
        def loaded(operand: int, instruction: int, load: int, part: int) -> Vector:
            loads = math.prod(mma.intrinsic.fragments[operand].outer)
            block = subgroup[operand] * counts[operand] + instruction
            at = ((block * loads + load) * self._lanes + fn.thread % self._lanes) * depth
            start = replace(tiles[operand], dtype=DType.of(f"i{bits}"))
            return fn.moved(start, at + part * width).load(width)

        def registers(operand: int, instruction: int, slabs: list[tuple[int, int]]) -> list[str]:
            rows = mma.intrinsic.fragments[operand].outer[0]
            return [
                loaded(operand, instruction, half * rows + row, k // width).lane(k % width)
                for half, k in slabs
                for row in range(rows)
            ]

        halves = mma.intrinsic.fragments[RHS].outer[1]
        slabs = [(half, k) for half in range(halves) for k in range(depth)]
        for first in range(0, len(slabs), halves):
            for i, total in enumerate(sums):
                taken, (down, across) = slabs[first : first + halves], divmod(i, mma.intrinsics_n)
                a, b = registers(LHS, down, taken), registers(RHS, across, taken)
                sums[i] = fn.mma(mma.intrinsic, a, b, total)
        return sums

    def _finish(self, fn: Thread, tile: Affine, sums: Sequence[Vector]) -> None:
        run, lanes = math.prod(self.mma.intrinsic.fragments[ACC].elements), self._lanes
        held = [each.lane(i) for each in sums for i in range(each.width)]
        subgroup, lane = divmod(tile * self.threads + fn.thread, lanes)
        for first in range(0, len(held), width := math.gcd(len(held), _EPILOGUE)):
            store, item = divmod(point(width) + first, run)
            place = (subgroup * (len(held) // run) + store) * lanes * run + lane * run + item
            running = fn.vector(held[first : first + width], sums[0].dtype)
            points = Points(fn, [place], width, [running])
            points.store(self.result, points.evaluate(self.value))


@dataclass(frozen=True)
class WarpgroupMatmul(Matmul):
    """On `wgmma`, which reads its factors from the ring, a step behind the threads."""

    _LAG = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        m, n, k = self.mma.tile
        if self.mma.intrinsics_n > 32 or not self._ring:
            limit = f"256 columns at once, from three stages in {self.chip}'s shared memory"
            raise Error(f"wgmma cannot take tiles of {m}x{n}x{k}: it takes at most {limit}")

    def _sums(self, fn: Thread, feed: feeds.Feed) -> list[Vector]:
        assert isinstance(fn, Nvidia)
        mma, steps, (down, across) = self.mma, self.tiles[-1], self._subgroup(fn)
        cores = 2 * mma.intrinsics_k  # Along K.

        def step(k: Number, sums: list[Vector]) -> list[Vector]:
            lhs, rhs = feed(fn.variable(k, steps))
            columns = fn.moved(rhs, across * mma.intrinsics_n * cores * CORE_BYTES)
            for i, total in enumerate(sums):
                rows = fn.moved(lhs, (down * mma.intrinsics_m + i) * 8 * cores * CORE_BYTES)
                pairs = zip(*(fn.descriptors(each, cores) for each in (rows, columns)), strict=True)
                sums[i] = fn.wgmma(mma.intrinsic.types[LHS], list(pairs), total)
            fn.await_wgmma(pending=len(sums))
            return sums

        zero = fn.constant(0, DType.F32, 4 * mma.intrinsics_n)
        sums = fn.fold(steps, step, [fn.pinned(zero) for _ in range(mma.intrinsics_m)])
        fn.await_wgmma(pending=0)
        return list(map(fn.pinned, sums))
