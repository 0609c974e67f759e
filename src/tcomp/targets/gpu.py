"""GPUs with matrix units, and how far each unrolls its instruction.

The AMD figures, and how tiles follow from them, are IREE's (KnownTargets.cpp). IREE leaves NVIDIA's
untiled. Their figures are from the CUDA programming guide's table of compute capabilities.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from tcomp.core.dtypes import ceil_div
from tcomp.core.errors import Error
from tcomp.targets.mma import ACC, LHS, RHS, Intrinsic, TiledMMA, find_intrinsic

_WORKGROUPS = 512
"""IREE keeps tiles small enough that a matmul has this many to share out, if it can."""
_LOAD_COST = 100
"""A multiprocessor does some 2,048 multiply-adds in the time that it gets 20 elements from L2."""
_LARGE = 1 << 14


@dataclass(frozen=True)
class GPU:
    name: str
    intrinsics: tuple[str, ...]
    """Of those for one set of types, tiling takes the deepest, and of those the last."""
    register_bits: int
    """For one lane."""
    memory: int = 0
    """On one card of this architecture."""
    shared_bytes: int = 64 * 1024
    load_bits: int = 128
    simds: int = 4

    def tiled_mma(
        self,
        types: Sequence[str],
        rows: int | None = None,
        columns: int | None = None,
        batch: int = 1,
    ) -> TiledMMA | None:
        """For `batch` matmuls of these three element types; None if no instruction takes them.

        A size that is None is not known, and taken to be large.

        >>> GPUS["gfx942"].tiled_mma(["f32"] * 3).fields()
        {'intrinsic': 'MFMA_F32_16x16x4_F32', 'intrinsics_m': 4, 'subgroups_m': 2, \
'intrinsics_n': 4, 'subgroups_n': 2, 'intrinsics_k': 4}
        """
        wanted, known = tuple(map(str.lower, types)), map(find_intrinsic, self.intrinsics)
        if not (able := [each for each in known if each and each.types == wanted]):
            return None
        return self._tiled(max(reversed(able), key=lambda each: each.k), rows, columns, batch)

    def _tiled(
        self, intrinsic: Intrinsic, rows: int | None, columns: int | None, batch: int
    ) -> TiledMMA:
        depth = max(1, self.load_bits // min(map(intrinsic.lane_bits, (LHS, RHS))))
        m, n = self._unrolled(intrinsic, depth, rows, columns)
        splits = [(sm, min(self.simds // sm, n)) for sm in _powers(min(m, self.simds))]
        shares = [(1, 1, 1, 1), *((m // sm, sm, n // sn, sn) for sm, sn in splits)]
        return TiledMMA(intrinsic, *max(shares, key=lambda s: _reuse(s[0], s[2])), depth)

    def _unrolled(
        self, intrinsic: Intrinsic, depth: int, rows: int | None, columns: int | None
    ) -> tuple[int, int]:
        """The instructions along M and N that make the most of the registers."""
        a, b, c = map(intrinsic.lane_bits, (LHS, RHS, ACC))
        most = self.register_bits // c
        most_m = most if rows is None else ceil_div(rows, intrinsic.m)
        most_n = most if columns is None else ceil_div(columns, intrinsic.n)
        if rows is not None and columns is not None:
            most = ceil_div(rows * columns, _WORKGROUPS * intrinsic.m * intrinsic.n)
        fitting = (
            (m, n)
            for m in _powers(most_m)
            for n in _powers(most_n)
            if m * n <= most
            and (loaded := depth * (m * a + n * b)) <= 8 * self.shared_bytes
            and loaded + m * n * c <= self.register_bits
        )
        return max(fitting, key=lambda unrolled: _reuse(*unrolled), default=(1, 1))


@dataclass(frozen=True)
class _Nvidia(GPU):
    """Tiles go through shared memory, 64 deep. That gives a lane of `mma.sync` 128-bit loads."""

    multiprocessors: int = 1

    def _tiled(
        self, intrinsic: Intrinsic, rows: int | None, columns: int | None, batch: int
    ) -> TiledMMA:
        """Whichever the busiest multiprocessor is done with soonest.

        >>> [GPUS["sm_90a"].tiled_mma(["bf16", "bf16", "f32"], m, 768).tile for m in (128, 4096)]
        [(64, 16, 64), (128, 256, 64)]
        """

        def time(mma: TiledMMA) -> int:
            m, n, _ = mma.tile
            tiles = batch * ceil_div(rows or _LARGE, m) * ceil_div(columns or _LARGE, n)
            return ceil_div(tiles, self.multiprocessors) * (m * n + _LOAD_COST * (m + n))

        return min(self._tiles(intrinsic), key=time)

    def _tiles(self, intrinsic: Intrinsic) -> Iterator[TiledMMA]:
        """Up to 128x256. A lane then has 128 sums, which is half of its registers."""
        depth = 64 // intrinsic.k
        for m in _powers(128 // intrinsic.m):
            for n in _powers(256 // intrinsic.n):
                if intrinsic.family == "NV_WGMMA":  # One instruction spans the tile's width.
                    yield TiledMMA(intrinsic, 1, m, n, 1, depth)
                else:
                    down = min(m, 2)
                    across = max(min(n, self.simds // down), n // 8)
                    yield TiledMMA(intrinsic, m // down, down, n // across, across, depth)


def _reuse(m: int, n: int) -> Fraction:
    """Instructions run for each fragment that is loaded."""
    return Fraction(m * n, m + n)


def _powers(limit: int) -> list[int]:
    return [1 << exponent for exponent in range(limit.bit_length())]


def _f8(stem: str, first: str, second: str) -> tuple[str, ...]:
    return tuple(f"{stem}_{t}" for t in (first, second, f"{first}_{second}", f"{second}_{first}"))


def _wmma(family: str) -> tuple[str, ...]:
    pairs = (("F32", "F16"), ("F16", "F16"), ("F32", "BF16"), ("BF16", "BF16"), ("I32", "I8"))
    return tuple(f"{family}_{total}_16x16x16_{factor}" for total, factor in pairs)


_MFMA = ("MFMA_F32_16x16x4_F32", "MFMA_F32_16x16x16_F16", "MFMA_F32_32x32x8_F16")
_CDNA1 = (*_MFMA, "MFMA_I32_16x16x16_I8", "MFMA_I32_32x32x8_I8")
_CDNA2 = (*_CDNA1, "MFMA_F32_16x16x8_BF16", "MFMA_F32_32x32x4_BF16", "MFMA_F64_16x16x4_F64")
_SINCE_CDNA3 = (
    *(*_MFMA, "MFMA_F64_16x16x4_F64", "MFMA_F32_16x16x16_BF16", "MFMA_F32_32x32x8_BF16"),
    *("MFMA_I32_16x16x32_I8", "MFMA_I32_32x32x16_I8"),
)
_CDNA3 = (*_SINCE_CDNA3, *_f8("MFMA_F32_16x16x32", "F8E5M2FNUZ", "F8E4M3FNUZ"))
_CDNA4 = (
    *(*_SINCE_CDNA3, "MFMA_F32_16x16x32_F16", "MFMA_F32_16x16x32_BF16", "MFMA_I32_16x16x64_I8"),
    *_f8("MFMA_F32_16x16x128", "F8E5M2", "F8E4M3FN"),
)
_RDNA4 = (*_wmma("WMMAR4"), *_f8("WMMAR4_F32_16x16x16", "F8E5M2", "F8E4M3FN"))
_AMPERE = tuple(
    f"NV_MMA_SYNC_{t}" for t in ("F32_16x8x16_F16", "F16_16x8x16_F16", "F32_16x8x16_BF16")
)
_A100, _H100 = 38 << 30, 78 << 30
"""The 40 and 80 GB cards offer a little over 39 and 79 GiB, of which a context takes some."""
_HOPPER = tuple(f"NV_WGMMA_F32_64x8x16_{t}" for t in ("F16", "BF16"))

GPUS = {
    gpu.name: gpu
    for gpu in (
        GPU("gfx908", _CDNA1, 256 * 32, memory=32 << 30),  # Instinct MI100
        GPU("gfx90a", _CDNA2, 256 * 32, memory=64 << 30),  # Instinct MI210
        GPU("gfx942", _CDNA3, 512 * 32, memory=192 << 30),  # Instinct MI300X
        GPU("gfx950", _CDNA4, 512 * 32, 288 << 30, shared_bytes=160 * 1024),  # Instinct MI355X
        GPU("gfx1100", _wmma("WMMAR3"), 256 * 32, memory=24 << 30),  # Radeon RX 7900 XTX
        GPU("gfx1201", _RDNA4, 256 * 32, memory=16 << 30),  # Radeon RX 9070
        # An A100, but with the shared memory of the least GPU that runs its code.
        _Nvidia("sm_80", _AMPERE, 256 * 32, _A100, 99 * 1024, multiprocessors=108),
        _Nvidia("sm_90", _AMPERE, 256 * 32, _H100, 227 * 1024, multiprocessors=132),
        _Nvidia("sm_90a", (*_AMPERE, *_HOPPER), 256 * 32, _H100, 227 * 1024, multiprocessors=132),
    )
}
DEFAULT = "gfx942"


def gpu_named(name: str) -> GPU:
    if name not in GPUS:
        raise Error(f"unknown GPU target {name!r}; the targets are {', '.join(GPUS)}")
    return GPUS[name]
