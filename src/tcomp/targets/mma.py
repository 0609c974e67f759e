"""Matrix instructions, and the tile layouts that follow from them.

The lanes of a subgroup run one instruction together, each holding a few elements of each operand.
A tile is stored in the order in which the lanes load it, so that every load is contiguous.
The fragments are those of IREE's IREEGPUAttrs.cpp, and `wgmma`'s those of the PTX ISA. Its subgroup
is four warps, and it reads its factors from shared memory, as 8x8 core matrices.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from tcomp.core.errors import Error
from tcomp.layout.swizzle import Packing

LHS, RHS, ACC = range(3)
"""The operands, whose axes are (M, K), (N, K) and (M, N)."""

Pair = tuple[int, int]

_NAME = re.compile(
    r"(MFMA|WMMAR3|WMMAR4|NV_MMA_SYNC|NV_WGMMA)"
    r"_([A-Z]+\d+)_(\d+)x(\d+)x(\d+)_([A-Z]+\d\w*?)(?:_(F8\w+))?"
)


class Fragment(NamedTuple):
    """How each of an operand's two axes is shared out. Its size is the product of the parts."""

    lanes: Pair
    lane_strides: Pair
    """What one step along the axis adds to the number of the lane."""
    elements: Pair
    """Neighbours that one lane holds."""
    outer: Pair = (1, 1)
    """How often that pattern repeats, in further registers."""
    warps: Pair = (1, 1)
    """How often all of that repeats, in further warps."""


def _fragments(family: str, m: int, n: int, k: int, acc: str) -> tuple[Fragment, ...] | None:
    match family, m, n, k:
        case "MFMA", 16, 16, _ if k % 4 == 0:
            factor = Fragment((16, 4), (1, 16), (1, k // 4))
            if acc == "f64":
                return factor, factor, Fragment((4, 16), (16, 1), (1, 1), outer=(4, 1))
            return factor, factor, Fragment((4, 16), (16, 1), (4, 1))
        case "MFMA", 32, 32, _ if k % 2 == 0:
            factor = Fragment((32, 2), (1, 32), (1, k // 2))
            return factor, factor, Fragment((2, 32), (32, 1), (4, 1), outer=(4, 1))
        case "WMMAR3", 16, 16, 16:
            factor = Fragment((16, 1), (1, 0), (1, 16))
            return factor, factor, Fragment((2, 16), (16, 1), (1, 1), outer=(8, 1))
        case "WMMAR4", 16, 16, 16:
            factor = Fragment((16, 2), (1, 16), (1, 8))
            return factor, factor, Fragment((2, 16), (16, 1), (8, 1))
        case "NV_MMA_SYNC", 16, 8, 16:
            return tuple(Fragment((8, 4), (4, 1), (1, 2), o) for o in ((2, 2), (1, 2), (2, 1)))
        case "NV_WGMMA", 64, 8, 16:
            lhs, rhs, sums = (Fragment((8, 4), (4, 1), (1, 2), o) for o in ((8, 2), (1, 2), (2, 1)))
            return lhs, rhs, sums._replace(warps=(4, 1))
    return None


@dataclass(frozen=True)
class Intrinsic:
    name: str
    family: str
    types: tuple[str, str, str]
    """Of the three operands, in lower case."""
    m: int
    n: int
    k: int
    fragments: tuple[Fragment, ...]

    def lane_bits(self, operand: int) -> int:
        """How much of an operand one lane holds."""
        fragment, width = self.fragments[operand], re.search(r"\d+", self.types[operand])
        assert width is not None
        return math.prod((*fragment.outer, *fragment.elements)) * int(width[0])


@cache
def find_intrinsic(name: str) -> Intrinsic | None:
    """From IREE's name for it, which gives the accumulator's type, M x N x K, and the factors'."""
    if not (match := _NAME.fullmatch(name)) or int(match[5]) == 0:
        return None
    family, (m, n, k) = match[1], map(int, match.group(3, 4, 5))
    types = match[6].lower(), (match[7] or match[6]).lower(), match[2].lower()
    fragments = _fragments(family, m, n, k, types[ACC])
    return Intrinsic(name, family, types, m, n, k, fragments) if fragments else None


@dataclass(frozen=True)
class TiledMMA:
    """An instruction, unrolled to a tile: each lane runs more of them, and more subgroups join."""

    intrinsic: Intrinsic
    intrinsics_m: int = 1
    subgroups_m: int = 1
    intrinsics_n: int = 1
    subgroups_n: int = 1
    intrinsics_k: int = 1

    @staticmethod
    def of(intrinsic: str, **factors: int) -> "TiledMMA":
        if (found := find_intrinsic(intrinsic)) is None:
            raise Error(f"the matrix instruction {intrinsic} is not supported")
        return TiledMMA(found, **factors)

    def fields(self) -> dict[str, Any]:
        """What `of` takes."""
        return {**vars(self), "intrinsic": self.intrinsic.name}

    @property
    def tile(self) -> tuple[int, int, int]:
        """M, N and K."""
        return (
            self.intrinsic.m * self.intrinsics_m * self.subgroups_m,
            self.intrinsic.n * self.intrinsics_n * self.subgroups_n,
            self.intrinsic.k * self.intrinsics_k,
        )

    def for_rows(self, rows: int) -> "TiledMMA":
        """With no more along M than so many rows need. The right operand is stored as before.

        >>> tall = TiledMMA.of("MFMA_F32_16x16x4_F32", intrinsics_m=4, subgroups_m=2)
        >>> tall.tile, tall.for_rows(40).tile, tall.for_rows(1).tile
        ((128, 16, 4), (64, 16, 4), (16, 16, 4))
        """
        needed = 1 << (max(rows - 1, 0) // self.intrinsic.m).bit_length()
        subgroups = min(self.subgroups_m, needed)
        each = min(self.intrinsics_m, needed // subgroups)
        return replace(self, subgroups_m=subgroups, intrinsics_m=each)

    def packing(self, operand: int) -> Packing:
        """For a matrix with that operand's two axes.

        Each axis splits into subgroup, instruction, warp, outer, lane and element. The instructions
        along K are stored inside the lanes, so that one load feeds several. Here M is 2 subgroups
        x 4 instructions x 16 lanes, and K is 4 instructions x 4 lanes:

        >>> print(TiledMMA.of("MFMA_F32_16x16x4_F32", subgroups_m=2, intrinsics_m=4,
        ...                   intrinsics_k=4).packing(LHS))
        tiles [128, 16] of axes [0, 1], outer order [0, 1], split [[2, 4, 16], [4, 4]], \
permuted [0, 1, 4, 2, 3]
        """
        m, n = (self.subgroups_m, self.intrinsics_m), (self.subgroups_n, self.intrinsics_n)
        unrolled = ((m, (1, self.intrinsics_k)), (n, (1, self.intrinsics_k)), (m, n))[operand]
        lanes, strides, elements, outer, warps = self.intrinsic.fragments[operand]
        sizes = {
            f"{kind}{axis}": size
            for axis in (0, 1)
            for kind, size in zip(
                "SIWOLE",
                (*unrolled[axis], warps[axis], outer[axis], lanes[axis], elements[axis]),
                strict=True,
            )
            if size > 1
        }
        by_lane = "L0 L1" if strides[0] > strides[1] else "L1 L0"
        if operand == ACC:
            order = f"S0 S1 I0 I1 O1 O0 W0 {by_lane}"
        elif self.intrinsic.family == "NV_WGMMA":
            order = f"S0 I0 O0 I1 O1 {by_lane}"
        else:
            order = f"S0 I0 O1 O0 {by_lane} I1"
        factors = tuple(tuple(n for name, n in sizes.items() if name[1] == axis) for axis in "01")
        stored = (list(sizes).index(name) for name in f"{order} E0 E1".split() if name in sizes)
        return Packing((0, 1), tuple(map(math.prod, factors)), (0, 1), factors, tuple(stored))
