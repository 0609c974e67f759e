"""How a matmul's tiles reach its threads. A packed tile is contiguous, and is copied as it lies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tcomp.core.dtypes import DType, ceil_div
from tcomp.runtime.native.gpu.affine import Affine
from tcomp.runtime.native.gpu.vendors.nvidia import Nvidia
from tcomp.runtime.native.gpu.vendors.thread import LOAD_BYTES
from tcomp.runtime.native.ir import Pointer

Feed = Callable[[Affine], Sequence[Pointer]]
"""For a step along K, where the two factors' tiles are, as bytes."""

_MOST_STAGES = 8
_IN_FLIGHT = 96 << 10
"""Bytes of stages that hide the latency of memory, and leave room for a second block."""
_MBARRIER = 8


class Ring(NamedTuple):
    """Stages in shared memory, each with a tile of both factors."""

    tile_bytes: tuple[int, int]
    steps: int
    stages: int
    ahead: int
    """How many steps before its use a stage is fetched."""

    @staticmethod
    def of(tile_bytes: tuple[int, int], steps: int, lag: int, room: int) -> "Ring | None":
        """The matrix unit may still be reading `lag` stages. None if there is no room for a ring.

        >>> Ring.of((16384, 32768), steps=64, lag=1, room=227 << 10)[2:]
        (4, 2)
        """
        size = sum(tile_bytes)
        stages = min(max(_IN_FLIGHT // size, 3 + lag), _MOST_STAGES, room // (size + _MBARRIER))
        if steps <= stages:
            return Ring(tile_bytes, steps, steps, steps)
        return Ring(tile_bytes, steps, stages, stages - 1 - lag) if stages > 1 + lag else None

    @property
    def nbytes(self) -> int:
        return self.stages * (sum(self.tile_bytes) + _MBARRIER)

    def tiles(self, fn: Nvidia, step: Affine) -> list[Pointer]:
        stage = fn.moved(fn.shared(DType.I8), step % self.stages * sum(self.tile_bytes))
        return [stage, stage.at(self.tile_bytes[0])]

    def mbarrier(self, fn: Nvidia, step: Affine) -> Pointer:
        first = fn.shared(DType.I8, self.stages * sum(self.tile_bytes))
        return fn.moved(first, step % self.stages * _MBARRIER)


def by_every_thread(fn: Nvidia, ring: Ring, source: Feed) -> Feed:
    """Ampere's way. A step's copies are one group, which is empty past the last step."""

    def fetch(step: Affine) -> None:
        for _ in fn.when(fn.below(step, ring.steps)):
            copies = zip(ring.tiles(fn, step), source(step), ring.tile_bytes, strict=True)
            for to, tile, size in copies:
                own = [fn.moved(each, fn.thread * LOAD_BYTES) for each in (to, tile)]
                for turn in range(ceil_div(size, chunk := fn.threads * LOAD_BYTES)):
                    for _ in fn.when(fn.below(fn.thread * LOAD_BYTES + turn * chunk, size)):
                        fn.copy_async(*(each.at(turn * chunk) for each in own))
        fn.commit_copies()

    def feed(step: Affine) -> list[Pointer]:
        fn.await_copies(pending=ring.ahead - 1)
        fn.barrier()
        fetch(step + ring.ahead)
        return ring.tiles(fn, step)

    for first in fn.range(ring.ahead):
        fetch(fn.variable(first, ring.ahead))
    return feed


def in_bulk(fn: Nvidia, ring: Ring, source: Feed) -> Feed:
    """Hopper's way: one thread asks for whole tiles, and the others wait at the stage's barrier."""

    def fetch(step: Affine) -> None:
        copies = zip(ring.tiles(fn, step), source(step), ring.tile_bytes, strict=True)
        fn.copy_bulk(ring.mbarrier(fn, step), list(copies))

    def feed(step: Affine) -> list[Pointer]:
        fn.barrier()  # Every warp is done with the stage that is filled next.
        for _ in fn.when(fn.below(fn.thread, 1)):
            for _ in fn.when(fn.below(step + ring.ahead, ring.steps)):
                fetch(step + ring.ahead)
        fn.await_phase(ring.mbarrier(fn, step), fn.number(step // ring.stages % 2))
        return ring.tiles(fn, step)

    for _ in fn.when(fn.below(fn.thread, 1)):
        fn.init_mbarriers([ring.mbarrier(fn, Affine((), each)) for each in range(ring.stages)])
        for first in fn.range(ring.ahead):
            fetch(fn.variable(first, ring.ahead))
    return feed
